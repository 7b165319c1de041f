"""Scoring a finished model on labelled rows that it has never seen: the sealed ones, or a later file.

The rows come in batches, whose outcomes wait on disk. A table that fits in memory is a single batch.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import counted, listed
from eout.model.batches import Reader, overlapped
from eout.model.inputs import NO_INPUTS, Inputs
from eout.model.model import Model
from eout.study.data.duplicates import first_occurrences
from eout.study.data.records import is_training_record, text_digests
from eout.study.data.roles import Roles, record_columns
from eout.study.evaluation.assess import DELTA, Assessment, Json
from eout.study.evaluation.scored_rows import Costs, Marks, ScoredRows, drawing_marks
from eout.study.findings import Finding
from eout.table.columns import Column, infer_columns
from eout.table.parse import ParsedOnDemand
from eout.table.table import Table
from eout.table.target import parse_target
from eout.tasks.metrics import Metric, pinball, share_at_most

MOST_LABELS = 1000


@dataclass(frozen=True)
class HoldoutEvaluation:
    """New rows, parsed as new data, each record once, with the model's predictions."""

    model: Model
    scored: Assessment
    notes: list[str]
    n_training_copies: int
    coverage: float | None  # In regression, the share of the true values within their prediction intervals.
    quantiles: dict[float, Assessment]  # By level.
    rows: ScoredRows

    def findings(self) -> list[Finding]:
        count = self.n_training_copies
        message = f"{counted(count, 'test row')} only duplicated a training record, and did not count."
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
        if self.coverage is not None:
            summary["coverage"] = self.coverage
        if self.quantiles:
            summary["quantiles"] = [_quantile_summary(*each, delta) for each in self.quantiles.items()]
        return summary


def _quantile_summary(level: float, scored: Assessment, delta: float) -> Json:
    measure = replace(scored, delta=delta).measure
    return {
        "level": level,
        "pinball": measure(Metric(lambda rows: pinball(rows, level))),
        "share_at_most": measure(Metric(share_at_most, is_share=True, counts_rows=True)),
    }


class LabelledRows(NamedTuple):
    """A batch of labelled rows, as a model reads them."""

    table: Table
    inputs: Inputs
    y: Array
    is_known: Array  # Which rows duplicate a training record.

    @classmethod
    def read(cls, model: Model, reader: Reader, table: Table, may_be_known: bool = True) -> "LabelledRows":
        values = ParsedOnDemand(reader.parser, table)
        inputs, y = reader.noted(model.schema.inputs(values, table.n_rows)), parse_target(table, model.target)
        records = model.profile.records[: None if may_be_known else 0]
        return cls(
            table, inputs, y, is_training_record(records, inputs, y, text_digests(model.schema, values))
        )


def evaluate_holdout(
    model: Model,
    table: Table,
    roles: Roles,
    costs: Costs,
    is_duplicate: Array | None,
    context: Context,
    keep_inputs: bool = True,
    more_marks: Callable[[LabelledRows], Marks] = lambda rows: {},
) -> HoldoutEvaluation:
    """`is_duplicate` marks the rows that do not count. Without it they are looked for, as are training records.

    The inputs take more memory than all the rest, and scores do not need them.
    """
    rows = LabelledRows.read(
        model, reader := Reader(model.schema, model.ensemble), table, may_be_known=is_duplicate is None
    )
    if is_duplicate is None:
        is_duplicate = first_occurrences(table, record_columns(table, roles)) != np.arange(table.n_rows)
    scorer = Scorer(model, roles, time_column(model, table, roles.time), context)
    scorer.score(iter([rows]), lambda rows: model_predictions(model, context, rows) | more_marks(rows))
    scorer.leave_out([is_duplicate])
    inputs = rows.inputs if keep_inputs else NO_INPUTS
    if keep_inputs and not (counts := scorer.rows.batches[0]["counts"]()).all():
        inputs = inputs.take(counts)
    return scorer.evaluation(costs, reader.notes(), inputs)


def model_predictions(model: Model, context: Context, rows: LabelledRows) -> Marks:
    """Return the predictions and, in regression, whether each one's interval holds the true value."""
    predicted = model.ensemble.predict(rows.inputs, context)
    if model.conformal_interval is None:
        return {"predicted": predicted}
    low, high = model.interval(rows.inputs, predicted, context).T
    marks = {"predicted": predicted, "covered": (low <= rows.y) & (rows.y <= high)}
    if model.quantile_models:
        quantiles = model.quantiles(rows.inputs, predicted, context).T
        marks |= {
            f"quantile {each.level}": q for each, q in zip(model.quantile_models, quantiles, strict=True)
        }
    return marks


def time_column(model: Model, table: Table, name: str | None) -> Column | None:
    """Return how to read the times: as training did, or else as these rows suggest."""
    if name is None:
        return None
    column = next((column for column in model.schema.columns if column.name == name), None)
    return column or infer_columns(table, [table.find(name, "--time")], {})[0]


class Scorer:
    """Scores batches, then leaves out the duplicates, which only all the batches together reveal."""

    def __init__(self, model: Model, roles: Roles, times: Column | None, context: Context) -> None:
        self.model, self.roles, self.time_column, self.context = model, roles, times, context
        self.rows = ScoredRows(model.task)
        self.unseen: dict[str, None] = {}
        self.n_known = self.n_duplicates = 0

    def score(self, batches: Iterator[LabelledRows], predict: Callable[[LabelledRows], Marks]) -> None:
        """`predict` returns a batch's "predicted", and any other marks. "is_known" adds to the batch's own."""
        overlapped(batches, lambda rows: (rows, predict(rows)), lambda done: self._keep(*done), self.context)

    def _keep(self, rows: LabelledRows, marks: Marks) -> None:
        table, inputs, y, is_known = rows
        is_known = is_known | marks.pop("is_known", False)
        marks |= {"y": y, "counts": ~is_known, **drawing_marks(table, self.roles, self.time_column)}
        if (exposures := self.model.ensemble.exposures(inputs)) is not None:
            marks["exposures"] = exposures.copy()
        if self.model.decision and (y < 0).any() and len(self.unseen) < MOST_LABELS:
            cells = table.take(y < 0).cells(table.find(self.roles.target, "target"))
            self.unseen |= dict.fromkeys(repr(str(cell)) for cell in cells)
        self.n_known += int(is_known.sum())
        self.rows.add(marks)

    def leave_out(self, are_duplicates: Iterable[Array]) -> None:
        """Take back each batch's duplicates."""
        self.n_duplicates += self.rows.leave_out(are_duplicates)

    def evaluation(self, costs: Costs, notes: list[str], inputs: Inputs = NO_INPUTS) -> HoldoutEvaluation:
        model, rows = self.model, self.rows
        scored = replace(rows.assessment("predicted", model.decision, costs), inputs=inputs)
        levels = [each.level for each in model.quantile_models if rows.n_rows]
        quantiles = {level: rows.assessment(f"quantile {level}", None, None) for level in levels}
        return HoldoutEvaluation(
            model, scored, notes + self._notes(), self.n_known, self._coverage(), quantiles, rows
        )

    def _coverage(self) -> float | None:
        if not self.rows.n_rows or "covered" not in self.rows.batches[0]:
            return None
        sums = np.zeros(2)
        for covered, weights in self.rows.counted("covered", "weights"):
            sums += np.bincount(covered, weights / self.rows.heaviest, 2)
        return float(sums[1] / sums.sum())

    def _notes(self) -> list[str]:
        n_unseen = sum(int((y < 0).sum()) for (y,) in self.rows.counted("y")) if self.unseen else 0
        duplicates = f"Each record counts once, so {counted(self.n_duplicates, 'duplicate')} did not count."
        rows = f"{counted(n_unseen, 'row')} of {listed(list(self.unseen))}"
        unseen = f"A class that training never saw counts as an error: {rows}."
        return [note for note, count in ((duplicates, self.n_duplicates), (unseen, n_unseen)) if count]
