"""Whether a column of some new rows is spread differently from the training rows.

A change counts if it is both large and unlikely to be chance. The tests hold for any number of rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, log_ndtr, stdtr, xlogy

from eout.core.arrays import Array
from eout.core.text import amount, percent
from eout.model.inputs import Inputs, Schema
from eout.model.profile import Profile
from eout.study.evaluation.assess import Json
from eout.study.evaluation.cuts import LEAST_ROWS
from eout.table.columns import Column

FALSE_ALARM = 0.02  # Over all the columns together.
# Long tables make smaller changes than these significant.
LEAST_SHIFT = 0.07  # The share of rows that would have to move.
LEAST_MEAN_SHIFT = 0.2  # In standard deviations. For a normal column, that moves about as many.
LEAST_GAIN = 0.35  # Of a rare value's share, in standard deviations. That one goes missing is no news.
LEAST_VARIANCE = 0.003


class Change(NamedTuple):
    size: float  # In multiples of the least that counts.
    shift: float  # The share of the rows that moved.
    p_value: float
    words: str

    def to_json(self) -> Json:
        return {"shift": self.shift, "p_value": self.p_value, "change": self.words}


def strongest(changes: Sequence[Change]) -> Change:
    """Make one change of several views of a column, allowing for their number."""
    large = [change for change in changes if change.size >= 1] or changes
    surest = min(large, key=lambda change: change.p_value)
    size, shift = max(change.size for change in changes), max(change.shift for change in changes)
    clearest = next(change for change in large if change.p_value <= max(surest.p_value, 1e-4))
    return Change(size, shift, min(1.0, surest.p_value * len(changes)), clearest.words)


def drifted_columns(schema: Schema, profile: Profile, inputs: Inputs, independent_share: float) -> list[Json]:
    """Return the columns that differ, the most shifted first.

    `independent_share` is the number of independent units per row, which is 1 without groups or copies.
    """
    changes = dict(changes_in_cells(schema, profile, inputs, independent_share, independent_share))
    drifted = [{"column": name, **changes[name].to_json()} for name in significant(changes, FALSE_ALARM, {})]
    return sorted(drifted, key=lambda column: -column["shift"])


def significant(changes: Mapping[str, Change], false_alarm: float, usual: Mapping[str, float]) -> list[str]:
    """`usual` holds the size of the changes that some columns also went through in training."""
    return [
        name
        for name, change in changes.items()
        if change.size >= 1 + usual.get(name, 0.0) and change.p_value * len(changes) < false_alarm
    ]


def changes_in_cells(
    schema: Schema, profile: Profile, inputs: Inputs, old_share: float, new_share: float
) -> Iterator[tuple[str, Change]]:
    """Compare each number's deciles and each category's common labels. Dates are left aside: they always move on."""
    columns, n_numbers = {column.name: column for column in schema.columns}, len(schema.numbers)
    for at, (name, old, new) in enumerate(
        zip(schema.sources, profile.counts, profile.count(inputs), strict=False)
    ):
        if columns[name].is_unused:
            continue
        is_whole_column = at >= n_numbers or not schema.numbers[at].part
        if is_whole_column and columns[name].kind != "date" and old.any() and new.any():
            marks = profile.edges[at] if at < n_numbers else profile.common_levels[at - n_numbers]
            yield name, _change_in_cells(columns[name], marks, old, new, (old_share, new_share))


def _change_in_cells(
    column: Column, marks: Array, old: Array, new: Array, shares: tuple[float, float]
) -> Change:
    counts, n_marks = np.array([old, new], dtype=np.float64), len(marks)
    totals = counts.sum(axis=1, keepdims=True)
    before, after = counts / totals
    shift = float(np.abs(after - before).sum() / 2)
    gain = float(((after - before) / np.sqrt(np.maximum(before * (1 - before), LEAST_VARIANCE))).max())
    sets = counts if column.levels else np.hstack([counts, counts.cumsum(axis=1)[:, :n_marks]])
    scale = np.array(shares)[:, None]
    log_p = _log_p_values(sets * scale, totals * scale)
    n_levels = len(column.levels)
    if n_levels and old[n_marks]:
        # These labels were picked for being common in training, so they tend to be rarer in any other rows.
        n, picked = (
            n_levels + old[n_marks],
            min(n_levels, n_marks),
        )  # At most so many labels were there.
        picks = gammaln(n + 1) - gammaln(picked + 1) - gammaln(n - picked + 1)
        log_p[:n_marks] += np.log(n) * (after < before)[:n_marks]
        log_p[n_marks] += picks * (after > before)[n_marks]
    at = int(log_p.argmin())
    if at == n_marks + 1:
        what = "missing"
    elif column.levels:
        is_named = at < n_marks and marks[at] < n_levels and old[at] >= LEAST_ROWS
        what = repr(column.levels[marks[at]]) if is_named else "rare or new labels"
    else:
        at = n_marks + 2 + int(log_p[n_marks + 2 :].argmin())
        what = f"up to {amount(marks[at - n_marks - 2], 3)}"
    words = f"{what}: {percent(sets[0, at] / old.sum())} of rows, now {percent(sets[1, at] / new.sum())}"
    p_value = float(np.exp(min(0.0, log_p.min() + np.log(len(log_p)))))
    return Change(max(shift / LEAST_SHIFT, gain / LEAST_GAIN), shift, p_value, words)


def _log_p_values(counts: Array, totals: Array) -> Array:
    """Compare pairs of shares by likelihood ratio. With half a row's correction, it is close to Fisher's exact test."""
    expected = totals * counts.sum(axis=0) / totals.sum()
    counts = counts - np.clip(counts - expected, -0.5, 0.5)
    statistic = sum(
        xlogy(seen.clip(0), seen.clip(1e-300) / due.clip(1e-300)).sum(axis=0)
        for seen, due in ((counts, expected), (totals - counts, totals - expected))
    )
    return np.log(2) + log_ndtr(-np.sqrt(np.maximum(2 * statistic, 0)))


def change_in_mean(what: str, old: Sequence[float], values: Array, new_share: float) -> Change:
    """`old` holds the mean, the deviation and the number of independent rows behind them."""
    mean, deviation, n_old = old
    if len(values := values[~np.isnan(values)]) < 2 or not deviation > 0:
        return Change(0.0, 0.0, 1.0, "")
    standard, n_new = np.clip((values - mean) / deviation, -1e100, 1e100), len(values) * new_share
    size = abs(float(standard.mean()))
    # Whichever side has missed a long tail, the other's spread allows for it.
    error = max(1.0, float(standard.std(ddof=1))) * (1 / n_old + 1 / n_new) ** 0.5
    p_value = 2 * float(stdtr(max(1.0, min(n_old, n_new) - 1), -size / error))
    shift = float(1 - 2 * np.exp(log_ndtr(-size / 2)))  # As if the values were normal.
    words = f"{what}: {amount(mean, 3)}, now {amount(mean + deviation * standard.mean(), 3)}"
    return Change(size / LEAST_MEAN_SHIFT, shift, p_value, words)
