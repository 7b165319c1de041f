"""Scoring a finished model on labelled rows that it has never seen: the sealed ones, or a later file.

The rows come in batches, whose outcomes wait on disk. A table that fits in memory is a single batch.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import counted, listed
from eout.model.batches import Reader, overlapped
from eout.model.inputs import NO_INPUTS, Inputs
from eout.model.model import Model
from eout.study.data.duplicates import first_occurrences, held
from eout.study.data.records import is_training_record, text_digests
from eout.study.data.roles import Roles, given_weights, record_columns
from eout.study.evaluation.assess import DELTA, Assessment, Json
from eout.study.evaluation.drift import drift_in_counts
from eout.study.evaluation.pooled import N_POOLS, Batch, Pooled
from eout.study.findings import Finding
from eout.study.split import enough_units, time_blocks
from eout.table.columns import Column, infer_columns
from eout.table.keys import group_hashes, time_axis
from eout.table.parse import ParsedOnDemand
from eout.table.spool import Kept, Spool
from eout.table.table import Table
from eout.table.target import parse_target
from eout.tasks.metrics import Metric, Outcomes, pinball, share_at_most

TIME_BLOCKS = 5  # Few and long, so that errors in one block say little about the next.
SAMPLED_TIMES = 200_000  # From these the edges of the blocks of time are found.
MOST_LABELS = 1000

Marks = dict[str, Array]  # Some named values for each row of a batch.
Costs = tuple[float, float] | None


@dataclass(frozen=True)
class HoldoutEvaluation:
    """New rows, parsed as new data, each record once, with the model's predictions."""

    model: Model
    scored: Assessment
    notes: list[str]
    n_training_copies: int
    coverage: float | None  # In regression, the share of the true values within their prediction intervals.
    drift: list[Json]
    quantiles: dict[float, Assessment]  # By level.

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


class Rows(NamedTuple):
    """A batch of labelled rows, as a model reads them."""

    table: Table
    inputs: Inputs
    y: Array
    is_known: Array  # Which rows duplicate a training record.

    @classmethod
    def read(cls, model: Model, reader: Reader, table: Table, may_be_known: bool = True) -> "Rows":
        values = ParsedOnDemand(reader.parser, table)
        inputs, y = model.schema.inputs(values, table.n_rows), parse_target(table, model.target)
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
) -> HoldoutEvaluation:
    """`is_duplicate` marks the rows that do not count. Without it they are looked for, as are training records.

    The inputs take more memory than all the rest, and scores do not need them.
    """
    rows = Rows.read(model, reader := Reader(model.schema), table, may_be_known=is_duplicate is None)
    if is_duplicate is None:
        is_duplicate = first_occurrences(table, record_columns(table, roles)) != np.arange(table.n_rows)
    scorer = Scorer(model, roles, time_column(model, table, roles.time), context)
    scorer.score(iter([rows]), partial(model_predictions, model, context))
    scorer.leave_out([is_duplicate], [rows])
    inputs = rows.inputs if keep_inputs else NO_INPUTS
    if keep_inputs and (is_left_out := is_duplicate | rows.is_known).any():
        inputs = inputs.take(~is_left_out)
    return scorer.evaluation(costs, reader.notes(), inputs)


def model_predictions(model: Model, context: Context, rows: Rows) -> Marks:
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
        self.spool, self.batches = Spool(), list[dict[str, Kept]]()
        self.cell_counts = np.zeros_like(model.profile.counts)
        self.unseen: dict[str, None] = {}
        self.n_rows = self.n_known = self.n_duplicates = 0
        self.heaviest = 0.0

    def score(self, batches: Iterator[Rows], predict: Callable[[Rows], Marks]) -> None:
        """`predict` returns a batch's "predicted", and may add "covered"."""
        overlapped(batches, lambda rows: (rows, predict(rows)), lambda done: self._keep(*done), self.context)

    def _keep(self, rows: Rows, marks: Marks) -> None:
        table, inputs, y, is_known = rows
        target, group, time, weight = self.roles.target, self.roles.group, self.roles.time, self.roles.weight
        weights = np.ones(len(y)) if weight is None else given_weights(table, table.find(weight, "--weight"))
        marks |= {"y": y, "weights": weights, "counts": ~is_known}
        if (exposures := self.model.ensemble.exposures(inputs)) is not None:
            marks["exposures"] = exposures.copy()
        if time is not None:
            marks["times"] = time_axis(table, table.find(time, "--time"), self.time_column)
        if group is not None:
            marks["groups"] = group_hashes(table, table.find(group, "--group"))
        if self.model.decision and (y < 0).any() and len(self.unseen) < MOST_LABELS:
            cells = table.take(y < 0).cells(table.find(target, "target"))
            self.unseen |= dict.fromkeys(repr(str(cell)) for cell in cells)
        self.cell_counts += self.model.profile.count(inputs.take(~is_known) if is_known.any() else inputs)
        self.heaviest = max(self.heaviest, weights.max())
        self.n_known += int(is_known.sum())
        self.n_rows += int(marks["counts"].sum())
        keep = self.spool.keep if self.batches else held
        self.batches.append({name: keep(values) for name, values in marks.items()})

    def leave_out(self, are_duplicates: Iterable[Array], again: Iterable[Rows]) -> None:
        """Take back each batch's duplicates. `again` yields the batches anew, and is read as far as needed."""
        unread = enumerate(again)
        for index, (marks, is_duplicate) in enumerate(zip(self.batches, are_duplicates, strict=True)):
            if len(rows := np.flatnonzero(is_duplicate & marks["counts"]())):
                inputs = next(batch.inputs for position, batch in unread if position == index)
                self.cell_counts -= self.model.profile.count(inputs.take(rows))
                marks["counts"]()[rows] = False
                self.n_rows, self.n_duplicates = self.n_rows - len(rows), self.n_duplicates + len(rows)

    def evaluation(self, costs: Costs, notes: list[str], inputs: Inputs = NO_INPUTS) -> HoldoutEvaluation:
        model, n_independent = self.model, self.n_rows
        if not self.n_rows:
            scored = Assessment(model.task, NO_INPUTS, Outcomes(*np.empty((3, 0))), None, None)
        else:
            scored = replace(self._assessment("predicted", costs), inputs=inputs)
        levels = [each.level for each in model.quantile_models if self.n_rows]
        quantiles = {level: self._assessment(f"quantile {level}", None) for level in levels}
        if self.roles.group is not None:
            n_independent = int(self._pools_in_use().sum())
        drift = drift_in_counts(
            model.schema, model.profile, self.cell_counts, n_independent / (self.n_rows or 1)
        )
        return HoldoutEvaluation(
            model, scored, notes + self._notes(), self.n_known, self._coverage(), drift, quantiles
        )

    def _counted(self, *names: str) -> Iterator[list[Array]]:
        """Yield some marks of each batch's rows that count."""
        for marks in self.batches:
            if (counts := marks["counts"]()).any():
                yield [marks[name]() if counts.all() else marks[name]()[counts] for name in names]

    def _units(self) -> Iterator[Array]:
        """Yield a number for each counted row's group or block of time, if the study had those."""
        if self.roles.group is not None:
            yield from (groups for (groups,) in self._counted("groups"))
        elif self.roles.time is not None:
            step = 1 + self.n_rows // SAMPLED_TIMES
            sample = np.sort(np.concatenate([times[::step].copy() for (times,) in self._counted("times")]))
            blocks = time_blocks(sample, TIME_BLOCKS)
            for (times,) in self._counted("times"):
                yield blocks[np.maximum(0, sample.searchsorted(times, "right") - 1)]

    def _assessment(self, prediction: str, costs: Costs) -> Assessment:
        names = ["y", prediction, "weights", *self.batches[0].keys() & {"exposures"}]
        return (self._whole if len(self.batches) == 1 else self._pooled)(self._counted(*names), costs)

    def _whole(self, scored: Iterator[list[Array]], costs: Costs) -> Assessment:
        y, predicted, weights, *exposures = next(scored)
        outcomes = Outcomes(
            y, predicted, weights / self.heaviest, self.model.decision, costs, None, *exposures
        )
        units = next((np.unique_inverse(units).inverse_indices for units in self._units()), None)
        times = None if self.roles.time is None else next(self._counted("times"))[0]
        return Assessment(self.model.task, NO_INPUTS, outcomes, units, times)

    def _pools_in_use(self) -> Array:
        is_used = np.zeros(N_POOLS, bool)
        for units in self._units():
            is_used[units % N_POOLS] = True
        return is_used

    def _pooled(self, scored: Iterator[list[Array]], costs: Costs) -> Assessment:
        is_used, units = self._pools_in_use(), self._units()
        by_unit = enough_units(np.flatnonzero(is_used)) is not None
        decision, keep, batches, n_done = self.model.decision, self.spool.keep, [], 0
        for y, predicted, weights, *exposures in scored:
            pools = (next(units) if by_unit else np.arange(n_done, n_done := n_done + len(y))) % N_POOLS
            decided = None if decision is None else keep(decision.decide(predicted))
            rest = keep(weights / self.heaviest), keep(pools.astype(np.uint16))
            batches.append(Batch(keep(y), keep(predicted), decided, *rest, next(map(keep, exposures), None)))
        # Too few units to measure their spread are given as a single one, and the pools of rows stand in.
        pool_units = np.arange(N_POOLS) * by_unit if is_used.any() else None
        return Assessment(
            self.model.task, NO_INPUTS, Pooled(batches, decision, costs).first(), pool_units, None
        )

    def _coverage(self) -> float | None:
        if not self.n_rows or "covered" not in self.batches[0]:
            return None
        sums = np.zeros(2)
        for covered, weights in self._counted("covered", "weights"):
            sums += np.bincount(covered, weights / self.heaviest, 2)
        return float(sums[1] / sums.sum())

    def _notes(self) -> list[str]:
        n_unseen = sum(int((y < 0).sum()) for (y,) in self._counted("y")) if self.unseen else 0
        duplicates = f"Each record counts once, so {counted(self.n_duplicates, 'duplicate')} did not count."
        rows = f"{counted(n_unseen, 'row')} of {listed(list(self.unseen))}"
        unseen = f"A class that training never saw counts as an error: {rows}."
        return [note for note, count in ((duplicates, self.n_duplicates), (unseen, n_unseen)) if count]
