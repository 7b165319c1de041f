"""The order in time that the rows may have: a column's, or the file's own."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.study.data.prepare import Training
from eout.study.scenarios.keys import Key, comes_in_runs, crosses
from eout.study.scenarios.survey import MOST_REGRESSORS, Survey, Variable, as_codes, residuals, roughness
from eout.table.inference.numeric_times import time_spelling, to_seconds
from eout.table.keys import time_axis

SORTED = 0.9  # The share of the steps that go one way.
FAR_LAG = 8
WANDERING = 0.75  # How much neighbours differ, relative to rows FAR_LAG apart. Without memory it is 1.
STEPS_ADD_UP = 1.25  # Two steps of a random walk go 1.41 times as far as one.
SMOOTH_ERRORS, SMOOTH_VALUES = 0.6, 0.25  # As roughness.
BLOCKS = 10
FALSE_DRIFT = 1e-3


class Clock(NamedTuple):
    column: str | None  # None is the order of the rows.
    times: Array  # Of all the training rows.
    has_memory: bool = False  # Whether the rows are already known to depend on those before them.
    is_doubtful: bool = False  # Whether the rows may only have been filed by place or by batch.


def candidate_clock(survey: Survey, keys: Sequence[Key]) -> Clock | None:
    """Return the likeliest time axis. `keys` are the groups that were found."""
    numbers = [each for each in survey.variables if each.can_order_rows]
    running = [each for each in numbers if _is_sorted(each.codes, ways=(1,))]
    dates = [each for each in numbers if each.reads_as_time]
    may_be_series = not any(comes_in_runs(key.codes) for key in keys) and not _is_filed_by_class(survey)
    is_series = may_be_series and _wanders(survey, numbers)
    if running_dates := [each for each in dates if _is_sorted(each.codes) or _counts_visits(each, keys)]:
        return _clock(survey, max(running_dates, key=lambda each: each.n_levels), is_series)
    even = [each for each in running if _steps_evenly(each)]
    # A sort by the target or by an input would also make a line's errors drift.
    is_plain = may_be_series and not _is_sorted_by_target(survey)
    is_unsorted = is_plain and not any(
        comes_in_runs(each.codes) or _is_sorted(each.codes) for each in survey.inputs
    )
    drifts = not is_series and is_unsorted and _drifts(survey, numbers)
    if is_series or (is_plain and even) or (drifts and not _is_roughly_sorted_by_target(survey, numbers)):
        clock = (
            _clock(survey, even[0], is_series)
            if even
            else _row_order(survey.training)._replace(has_memory=is_series)
        )
        return clock._replace(is_doubtful=not _moves_smoothly(survey, numbers))
    if dates:  # A birth or a founding comes before the event that a row records.
        return _clock(survey, max(dates, key=_usual_moment))
    visits = [each for each in numbers if _counts_visits(each, keys)]
    return _clock(survey, visits[0]) if visits else None


def _clock(survey: Survey, variable: Variable, is_series: bool = False) -> Clock:
    times = survey.numbers(variable.name)
    assert times is not None
    in_turn = survey.unexplained_targets[np.argsort(variable.codes, kind="stable")]
    return Clock(variable.name, np.nan_to_num(times, nan=np.nanmin(times)), is_series or has_memory(in_turn))


def has_memory(values: Array) -> bool:
    """Say whether each row is clearly like the one before."""
    return roughness(values) < min(WANDERING, 1 - 4 / np.sqrt(len(values)))


def _row_order(training: Training) -> Clock:
    """Name the order by an id that counts along the rows, if there is one: `--time` could be given it."""
    for column in (column for column in training.columns if column.kind == "id"):
        with contextlib.suppress(InputError):
            steps = np.diff(times := time_axis(training.table, column.name))
            if steps.min() >= 0 and np.mean(steps == np.median(steps)) > 0.4:
                return Clock(column.name, times)
    return Clock(None, np.arange(float(len(training.problem))))


def _is_sorted(values: Array, ways: tuple[int, ...] = (1, -1)) -> bool:
    """Say whether the file was sorted by these values, wholly or in runs."""
    steps = np.sign(np.diff(values))
    return any(
        np.count_nonzero(steps == way) >= SORTED * max(1, int(np.count_nonzero(steps))) for way in ways
    )


def _steps_evenly(variable: Variable) -> bool:
    """Say whether it ticks like a clock. Sealing and weekends make some steps longer."""
    assert variable.values is not None
    steps = np.diff(np.unique(variable.values[~np.isnan(variable.values)]))
    is_regular = np.mean(np.isclose(steps, steps.min(), rtol=0.05)) > 0.6
    counts = np.bincount(variable.codes)
    return bool(is_regular and counts.var() <= 0.5 * counts.mean() and (np.diff(variable.codes) >= 0).all())


def _counts_visits(variable: Variable, keys: Sequence[Key]) -> bool:
    """Say whether it comes once in each group, rising as the group's rows go by."""
    for key in keys:
        order = np.argsort(key.codes, kind="stable")
        steps = np.diff(variable.codes[order])[np.diff(key.codes[order]) == 0]
        if (
            (variable.name,) != key.columns
            and crosses(key.codes, variable.codes)
            and np.mean(steps > 0) >= SORTED
        ):
            return True
    return False


def _is_sorted_by_target(survey: Survey) -> bool:
    y = as_codes(survey.y)
    if not survey.training.problem.n_classes:
        return _is_sorted(y)
    return bool(np.count_nonzero(np.diff(y)) < 0.2 * (len(y) - (np.bincount(y) ** 2).sum() / len(y)))


def _is_filed_by_class(survey: Survey) -> bool:
    """Say whether the classes come one after another. In a series, they come back."""
    return bool(np.count_nonzero(np.diff(survey.y)) < survey.training.problem.n_classes)


def _is_roughly_sorted_by_target(survey: Survey, numbers: list[Variable]) -> bool:
    """Say whether the inputs tell a row's place in the file, but only by way of its target."""
    n_rows, inputs = len(survey.rows), [each.codes for each in numbers[:MOST_REGRESSORS]]
    place = (np.arange(n_rows)[:, None] - n_rows / 2) * np.sqrt(12 / n_rows**3)

    def explained(columns: list[Array]) -> float:
        left = residuals(np.column_stack([np.ones(n_rows), *columns]), place)
        return 1 - float((left**2).sum()) * n_rows / max(1, n_rows - len(columns))

    by_inputs, targets = explained(inputs), list(survey.targets.T)
    is_clear = n_rows * by_inputs + len(inputs) > chdtri(max(1, len(inputs)), FALSE_DRIFT)
    return bool(is_clear) and explained(inputs + targets) - explained(targets) < by_inputs / 4


def _moves_smoothly(survey: Survey, numbers: list[Variable]) -> bool:
    """Say whether a line's errors, or a column that is no sort key, stay far closer to their last value than to any."""
    columns = [each.codes for each in numbers] + [as_codes(survey.y)]
    return roughness(survey.unexplained_targets) < SMOOTH_ERRORS or any(
        roughness(codes[:, None]) < SMOOTH_VALUES for codes in columns if _moves_both_ways(codes)
    )


def _wanders(survey: Survey, numbers: list[Variable]) -> bool:
    """Say whether, beyond what a sort explains, some column remembers its last value better than an earlier one."""
    y, is_by_target = as_codes(survey.y), _is_sorted_by_target(survey)
    sorts = [each.codes for each in numbers if _is_sorted(each.codes)][:MOST_REGRESSORS]
    X = np.column_stack([np.ones(len(y)), *sorts, *(survey.targets.T if is_by_target else [])])
    moving = [each.codes for each in numbers if _moves_both_ways(each.codes)]
    moving += [y] if _moves_both_ways(y) and not survey.training.problem.n_classes else []
    if not moving:
        return False
    left = residuals(X, np.column_stack(moving))
    near, second, far = (np.abs(left[lag:] - left[:-lag]).mean(axis=0) for lag in (1, 2, FAR_LAG))
    # What a sort leaves is a smooth curve plus noise, whose steps undo each other. A walk's steps add up.
    most = min(WANDERING, 1 - 4 / np.sqrt(len(left))) ** (
        2 if is_by_target else 1
    )  # A sort is the likelier cause.
    adds_up = (second > STEPS_ADD_UP * near) | (X.shape[1] == 1)
    return bool((adds_up & (near < most * far)).any())


def _moves_both_ways(codes: Array) -> bool:
    return bool(np.mean(np.diff(codes) != 0) > 0.5) and not _is_sorted(codes)


def _drifts(survey: Survey, numbers: list[Variable]) -> bool:
    """Say whether a line's level or slopes change along the rows (after Nyblom, 1989)."""
    X = np.column_stack(
        [each.codes - each.codes.mean() for each in numbers[:MOST_REGRESSORS]] + [survey.rows * 0 + 1]
    )
    scores = X * survey.unexplained_targets[:, :1]
    block_sums = np.array([block.sum(axis=0) for block in np.array_split(scores, BLOCKS)])
    statistics = BLOCKS * (block_sums**2).sum(axis=0) / np.maximum((scores**2).sum(axis=0), 1e-300)
    return bool(statistics.max() > chdtri(BLOCKS - 1, FALSE_DRIFT / X.shape[1]))


def _usual_moment(variable: Variable) -> float:
    assert variable.values is not None
    values = variable.values
    return float(np.nanmedian(values if variable.is_date else to_seconds(values, time_spelling(values))))
