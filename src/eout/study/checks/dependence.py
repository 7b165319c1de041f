"""Rows that are not independent, though the study was not told: hidden groups and time order."""

import dataclasses
import re
from collections.abc import Iterator

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.hashing import uniform_hash
from eout.study.checks.ablation import Ablation
from eout.study.data.prepare import TIME_BLOCKS, Training
from eout.study.data.problem import Problem
from eout.study.findings import Finding
from eout.study.objective import Objective
from eout.study.selection.probe import PROBE_FOLDS, PROBE_ROWS
from eout.study.split import Split, time_blocks
from eout.table.keys import value_codes

KEY_NAME = re.compile(
    r"(?i:(?<![a-z])(id|key|patient|subject|participant|person|user|customer|client|account|member|household"
    r"|student|employee|player|speaker|device|machine|session|batch|group)s?(?![a-z]))|[a-z]I[Dd]\b"
)
TRAIT_NAME = re.compile(r"birth|born|built|founded|(?<![a-z])dob(?![a-z])", re.IGNORECASE)  # Ages, not times.
LEAST_NAMED_KEYS = 10
LEAST_KEYS = 30  # Fewer levels, without a telling name, are more likely an ordinary category.
MOST_KEY_SHARE = 0.2
MOST_ALIKE = 0.85  # Rows of one key must differ in the target less than this, relative to rows of two.
MOST_PROBED_KEYS = 2
MOST_PROBED_DATES = 2
LEAST_TIMES = 10
LEAST_ROWS = 60


def find_hidden_groups(
    training: Training, problem: Problem, objective: Objective, context: Context
) -> list[Finding]:
    """Find a repeated key whose rows give one another away across folds."""
    likeness = {
        name: (_likeness(keys, problem, is_ordered), keys)
        for name, keys, is_ordered in _keys(training, problem)
    }
    suspects = sorted(
        (name for name in likeness if likeness[name][0] <= MOST_ALIKE), key=lambda n: likeness[n][0]
    )
    for name in suspects[:MOST_PROBED_KEYS]:
        keys = likeness[name][1]
        n_keys = len(np.unique(keys))
        # Whole keys are sampled, or their rows would no longer meet; long ones are subsampled instead.
        key_share = max(PROBE_ROWS / len(keys), min(1.0, 200 / n_keys))
        row_share = PROBE_ROWS / len(keys) / key_share
        rows = np.flatnonzero(
            (uniform_hash(keys) < key_share) & (uniform_hash(-np.arange(len(keys))) < row_share)
        )
        fewer = problem.take(rows)
        ablation = Ablation(fewer.refolded(fewer.split, PROBE_FOLDS), objective, context)
        by_key = Split(ablation.problem.weights, keys[rows])
        if (strict := ablation.if_clearly_worse(by_key, {name})) is not None:
            message = (
                f"{name!r} repeats: {n_keys:,} values over {len(keys):,} rows, and rows that share one are alike. "
                f"If the model will meet new values of {name!r}, this score is too good."
            )
            evidence = {"keys": n_keys, "rows": len(keys)}
            return [
                Finding(
                    "hidden-groups", (name,), message, evidence, ("--group", name), ablation.doubt(strict)
                )
            ]
    return []


def find_time_order(ablation: Ablation) -> list[Finding]:
    """Find a date under which predicting the future is clearly harder than filling in the past."""
    problem = ablation.problem
    dates = {c.name for c in problem.schema.columns if c.kind == "date" and not TRAIT_NAME.search(c.name)}
    axes = [
        (name, times)
        for (name, part), times in zip(problem.schema.numbers, problem.inputs.numbers.T, strict=True)
        if name in dates
        and not part
        and np.isnan(times).mean() < 0.05
        and len(np.unique(times)) >= LEAST_TIMES
    ]
    for name, times in axes[:MOST_PROBED_DATES] if len(problem) >= LEAST_ROWS else []:
        times = np.nan_to_num(times, nan=np.nanmin(times))
        forward = dataclasses.replace(problem.split, units=time_blocks(times, TIME_BLOCKS), times=times)
        if (strict := ablation.if_clearly_worse(forward, set())) is not None:
            message = (
                f"Predicting later rows of {name!r} from earlier ones is clearly harder than predicting rows "
                "at random. If the model will predict the future, this score is too good."
            )
            return [Finding("time-order", (name,), message, {}, ("--time", name), ablation.doubt(strict))]
    return []


def _keys(training: Training, problem: Problem) -> Iterator[tuple[str, Array, bool]]:
    """Yield each column that could be a key: its name, its codes, and whether they are in numeric order."""
    positions = {name: position for position, (name, part) in enumerate(problem.schema.numbers) if not part}
    for column in training.columns if len(problem) >= LEAST_ROWS else []:
        is_named = KEY_NAME.search(column.name) is not None
        is_number = column.kind == "number" and column.name in positions
        if is_number:
            if np.any(problem.inputs.numbers[:1000][:, positions[column.name]] % 1 > 0):
                continue
            keys = np.unique(problem.inputs.numbers[:, positions[column.name]], return_inverse=True)[1]
        elif column.kind in ("category", "id") or (column.kind == "number" and is_named):
            keys = value_codes(training.table, column.name)
        else:
            continue
        counts = np.bincount(keys - keys.min())
        counts = counts[counts > 0]
        is_many = len(counts) >= (LEAST_NAMED_KEYS if is_named else LEAST_KEYS)
        if (
            is_many
            and counts[counts > 1].sum() >= len(keys) / 2
            and counts.max() <= MOST_KEY_SHARE * len(keys)
        ):
            yield column.name, keys - keys.min(), is_number and not is_named


def _likeness(keys: Array, problem: Problem, is_ordered: bool) -> float:
    """Return how much the target differs within a key, relative to between keys. 1 is no likeness.

    A measurement also makes rows of equal value alike, but then rows of the next value are too.
    """
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(keys)), keys))
    keys, y, units = keys[order], problem.y[order], problem.split.units[order]
    rows = np.flatnonzero((keys[1:] == keys[:-1]) & (units[1:] != units[:-1]))
    if len(rows) < LEAST_ROWS / 2:
        return 1.0

    def difference(others: Array) -> float:
        return float(np.mean(y[rows] != y[others] if problem.n_classes else np.abs(y[rows] - y[others]) ** 2))

    within, between = difference(rows + 1), difference(rng.integers(len(y), size=len(rows)))
    if is_ordered:
        start = np.searchsorted(keys, keys[rows], "right") % len(keys)
        length = np.searchsorted(keys, keys[start], "right") - start
        if difference(start + rng.integers(length)) < (within + 2 * between) / 3:
            return 1.0
    return within / between if between else 1.0
