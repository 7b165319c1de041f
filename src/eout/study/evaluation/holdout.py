"""Scoring a finished model on labelled rows that it has never seen: the sealed ones, or a later file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import counted, listed
from eout.model.inputs import NO_INPUTS, Inputs
from eout.model.model import Model
from eout.study.data.records import record_hashes
from eout.study.data.roles import Roles, find_duplicates, group_numbers, read_weights
from eout.study.evaluation.assess import DELTA, Assessment, Json
from eout.study.findings import Finding
from eout.study.split import time_blocks
from eout.table.keys import time_axis
from eout.table.table import Table
from eout.table.target import parse_target
from eout.tasks.metrics import Outcomes

TIME_BLOCKS = 5  # Few and long, so that errors in one block say little about the next.


@dataclass(frozen=True)
class HoldoutEvaluation:
    """New rows, parsed as new data, each record once, with the model's predictions."""

    model: Model
    scored: Assessment
    notes: list[str]
    n_training_copies: int
    coverage: float | None  # In regression, the share of the true values within their prediction intervals.

    def findings(self) -> list[Finding]:
        count = self.n_training_copies
        message = f"{counted(count, 'test row')} only repeated a training record, and did not count."
        return [Finding("copied-rows", (), message, {"training_copies": count})] if count else []

    def summary(self, metric: str, constant: Array, may_be_exact: bool, delta: float = DELTA) -> Json:
        if not len(self.scored.outcomes.y):
            nothing = {
                "metric": metric,
                "estimate": None,
                "low": None,
                "high": None,
                "exact": False,
                "rows": 0,
            }
            return {**nothing, "reason": "every row is a copy of a training record", "caveats": []}
        assessment = replace(self.scored, may_be_exact=may_be_exact, delta=delta)
        summary = assessment.summary(metric, constant, self.model.target.classes)
        return summary if self.coverage is None else {**summary, "coverage": self.coverage}


def evaluate_holdout(
    model: Model,
    table: Table,
    roles: Roles,
    costs: tuple[float, float] | None,
    is_duplicate: Array | None,
    context: Context,
    keep_inputs: bool = True,
) -> HoldoutEvaluation:
    """`is_duplicate` marks repeats within the table. Without it they are looked for, as are training records.

    The inputs take more memory than all the rest, and scores do not need them.
    """
    inputs, notes = model.parse(table)
    y = parse_target(table, model.target)
    is_known = np.zeros(len(y), dtype=bool)
    if is_duplicate is None:
        is_duplicate = find_duplicates(table, roles) != np.arange(len(y))
        is_known = in_training(model, inputs, y)
    if len(rows := np.flatnonzero(~(is_duplicate | is_known))) < len(y):
        table, inputs, y = table.take(rows), _keep_in_place(inputs, rows), y[rows]
    n_repeats = int(np.count_nonzero(is_duplicate & ~is_known))
    n_unseen = int(np.count_nonzero(y < 0)) if model.decision else 0
    notes += holdout_notes(n_repeats, n_unseen, unseen_labels(model, table, roles.target, y))

    predicted = model.ensemble.predict(inputs, context)
    weights = read_weights(table, roles.weight) if len(y) else np.ones(0)
    covered = is_covered(model, inputs, y, predicted, context)
    coverage = None if covered is None or not len(y) else float(np.average(covered, weights=weights))
    inputs = inputs if keep_inputs else NO_INPUTS
    outcomes = Outcomes(y, predicted, weights, model.decision, costs)
    times = None if roles.time is None or not len(y) else times_of(model, table, roles.time)
    units = None if times is None else time_blocks(times, TIME_BLOCKS)
    units = units if roles.group is None else group_numbers(table, roles.group)
    return HoldoutEvaluation(
        model, Assessment(model.task, inputs, outcomes, units, times), notes, int(is_known.sum()), coverage
    )


def _keep_in_place(inputs: Inputs, rows: Array) -> Inputs:
    for column in (column for matrix in inputs for column in matrix.T):
        column[: len(rows)] = column[rows]
    return inputs.take(slice(len(rows)))


def in_training(model: Model, inputs: Inputs, y: Array) -> Array:
    """Mark the rows that repeat a training record."""
    if not len(records := model.profile.records):
        return np.zeros(len(y), dtype=bool)
    hashes = record_hashes(inputs, y)
    return records[records.searchsorted(hashes).clip(max=len(records) - 1)] == hashes


def is_covered(model: Model, inputs: Inputs, y: Array, predicted: Array, context: Context) -> Array | None:
    """In regression, mark the rows whose prediction interval holds their true value."""
    if model.conformal_interval is None:
        return None
    low, high = model.interval(inputs, predicted, context).T
    return (low <= y) & (y <= high)


def unseen_labels(model: Model, table: Table, name: str, y: Array) -> dict[str, None]:
    if model.decision is None or not (y < 0).any():
        return {}
    return dict.fromkeys(repr(str(cell)) for cell in table.take(y < 0).cells(name))


def holdout_notes(n_repeats: int, n_unseen: int, labels: Iterable[str]) -> list[str]:
    repeats = f"Each record counts once, so {counted(n_repeats, 'repeat')} did not count."
    rows = f"{counted(n_unseen, 'row')} of {listed(list(labels))}"
    unseen = f"A class that training never saw counts as an error: {rows}."
    return [note for note, count in ((repeats, n_repeats), (unseen, n_unseen)) if count]


def times_of(model: Model, table: Table, name: str) -> Array:
    column = next((column for column in model.schema.columns if column.name == name), None)
    return time_axis(table, table.find(name, "--time"), column)
