"""Scoring a finished model on labelled rows that it has never seen: the sealed ones, or a later file."""

from dataclasses import dataclass, replace

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import counted, listed
from eout.model.model import Model
from eout.study.assess import DELTA, Assessment, Json
from eout.study.findings import Finding
from eout.study.metrics import Outcomes
from eout.study.records import record_hashes
from eout.study.roles import Roles, find_copies, group_numbers, read_weights
from eout.study.split import time_blocks
from eout.table.keys import time_axis
from eout.table.table import Table
from eout.table.target import parse_target

TIME_BLOCKS = 5  # Few and long, so that errors in one block say little about the next.


@dataclass(frozen=True)
class Exam:
    """New rows, parsed as new data, each record once, with the model's predictions."""

    model: Model
    scored: Assessment
    notes: list[str]
    n_training_copies: int
    covered: Array | None  # In regression, whether each prediction interval held its true value.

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
        if self.covered is not None:
            summary["coverage"] = float(np.average(self.covered, weights=self.scored.outcomes.weights))
        return summary


def sit_exam(
    model: Model,
    table: Table,
    roles: Roles,
    costs: tuple[float, float] | None,
    is_copy: Array | None,
    context: Context,
) -> Exam:
    """`is_copy` marks repeats within the table. Without it they are looked for, as are training records."""
    inputs, parsed = model.parse(table)
    y = parse_target(table, model.target)
    notes = list(parsed.notes)
    is_known = np.zeros(len(y), dtype=bool)
    if is_copy is None:
        is_copy = find_copies(table, roles) != np.arange(len(y))
        is_known = np.isin(record_hashes(inputs, y), model.profile.records)
    if n_repeats := np.count_nonzero(is_copy & ~is_known):
        notes.append(f"Each record counts once, so {counted(int(n_repeats), 'repeat')} did not count.")
    rows = np.flatnonzero(~(is_copy | is_known))
    table, inputs, y = table.take(rows), inputs.take(rows), y[rows]
    if model.decision is not None and len(unseen := np.flatnonzero(y < 0)):
        labels = listed([repr(str(cell)) for cell in dict.fromkeys(table.cells(roles.target)[unseen])])
        notes.append(
            f"A class that training never saw counts as an error: {counted(len(unseen), 'row')} of {labels}."
        )

    predicted = model.ensemble.predict(inputs, context)
    covered = None
    if model.band is not None:
        low, high = model.interval(inputs, predicted, context).T
        covered = (low <= y) & (y <= high)
    weights = read_weights(table, roles.weight) if len(y) else np.ones(0)
    outcomes = Outcomes(y, predicted, weights, model.decision, costs)
    times = None if roles.time is None or not len(y) else times_of(model, table, roles.time)
    units = None if times is None else time_blocks(times, TIME_BLOCKS)
    units = units if roles.group is None else group_numbers(table, roles.group)
    return Exam(model, Assessment(inputs, outcomes, units, times), notes, int(is_known.sum()), covered)


def times_of(model: Model, table: Table, name: str) -> Array:
    column = next((column for column in model.schema.columns if column.name == name), None)
    return time_axis(table, table.find(name, "--time"), column)
