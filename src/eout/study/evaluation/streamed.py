"""The exam for rows that are too many to hold. They are read once, and their outcomes wait on disk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.batches import Reader, overlapped
from eout.model.inputs import NO_INPUTS, Inputs
from eout.model.model import Model
from eout.study.evaluation.assess import Assessment
from eout.study.evaluation.holdout import (
    TIME_BLOCKS,
    HoldoutEvaluation,
    holdout_notes,
    in_training,
    is_covered,
    unseen_labels,
)
from eout.study.evaluation.labelled import Labelled
from eout.study.evaluation.pooled import N_POOLS, Batch, Pooled
from eout.study.evaluation.repeats import Repeats
from eout.study.split import enough_units, time_blocks
from eout.table.columns import Column, infer_columns
from eout.table.keys import group_hashes, time_axis
from eout.table.readers.source import Source
from eout.table.spool import Kept, Spool
from eout.table.table import Table
from eout.table.target import parse_target
from eout.tasks.metrics import Outcomes

SAMPLED_TIMES = 200_000  # From these the edges of the blocks of time are found.
MOST_LABELS = 1000


class _Rows(NamedTuple):
    table: Table
    inputs: Inputs
    y: Array
    weights: Array


class Sitting(NamedTuple):
    """An exam on new rows, with what else is reported of them."""

    exam: HoldoutEvaluation
    table_notes: list[str]
    cell_counts: Array  # As in the model's profile.
    n_independent: int  # Groups, or else rows.


class LongExam:
    def __init__(self, model: Model, head: Table, labelled: Labelled, context: Context) -> None:
        """`head` is the table's first rows, from which the columns that are not inputs are understood."""
        self.model, self.labelled, self.roles, self.context = model, labelled, labelled.roles, context
        self.spool, self.reader, self.title = Spool(), Reader(model.schema), head.title
        picked = Labelled(model.target, self.roles, labelled.only_known_classes).pick(head)[0]
        self.repeats = Repeats(picked if picked.n_rows else head, self.roles, self.spool)
        self.time_column = next(
            (column for column in model.schema.columns if column.name == self.roles.time), None
        )
        if self.roles.time is not None and self.time_column is None:
            (self.time_column,) = infer_columns(head, [self.roles.time], {})
        self.marked: list[dict[str, Kept]] = []
        self.cell_counts = np.zeros_like(model.profile.counts)  # Of the rows that are no training record.
        self.unseen: dict[str, None] = {}
        self.heaviest = 0.0

    def sit(self, source: Source, costs: tuple[float, float] | None) -> Sitting:
        overlapped(self._rows(source), self._mark, self._keep, self.context)
        self.repeats.compare()
        is_used = np.zeros(N_POOLS, bool)
        for units in self._units():
            is_used[units] = True
        by_unit = enough_units(np.flatnonzero(is_used)) is not None
        batches = list(self._pooled(self._units() if by_unit else None))
        n_rows = sum(len(batch.y()) for batch in batches)
        n_unseen = sum(int((batch.y() < 0).sum()) for batch in batches) if self.model.decision else 0
        n_known = sum(int(marks["is_known"]().sum()) for marks in self.marked)
        n_repeats = self.repeats.n_rows - n_known - n_rows
        notes = self.reader.parser.sentences() + holdout_notes(n_repeats, n_unseen, self.unseen)
        outcomes = (
            Pooled(batches, self.model.decision, costs).first() if n_rows else Outcomes(*np.empty((3, 0)))
        )
        # Too few units to measure their spread are given as a single one, and the pools of rows stand in.
        pool_units = np.arange(N_POOLS) * by_unit if is_used.any() else None
        scored = Assessment(self.model.task, NO_INPUTS, outcomes, pool_units, None)
        exam = HoldoutEvaluation(self.model, scored, notes, n_known, self._coverage() if n_rows else None)
        n_independent = n_rows if self.roles.group is None else int(is_used.sum())
        return Sitting(exam, self.reader.table_notes, self.cell_counts, n_independent)

    def _rows(self, source: Source) -> Iterator[_Rows]:
        target = self.model.target
        as_column = [] if target.classes else [Column(target.name, "number", numbers=target.numbers)]
        for batch in self.reader.tables(source, len(target.classes), as_column):
            table, weights = self.labelled.pick(batch)
            if table.n_rows:
                table = replace(table, memo=batch.memo)
                yield _Rows(table, self.reader.inputs(table), parse_target(table, target), weights)
        self.labelled.refuse_if_none(self.title)

    def _mark(self, rows: _Rows) -> tuple[_Rows, dict[str, Array]]:
        is_known = in_training(self.model, rows.inputs, rows.y)
        self.cell_counts += self.model.profile.count(
            rows.inputs.take(~is_known) if is_known.any() else rows.inputs
        )
        predicted = self.model.ensemble.predict(rows.inputs, self.context)
        marks = {"y": rows.y, "weights": rows.weights, "predicted": predicted, "is_known": is_known}
        if (covered := is_covered(self.model, rows.inputs, rows.y, predicted, self.context)) is not None:
            marks["covered"] = covered
        return rows, marks

    def _keep(self, marked: tuple[_Rows, dict[str, Array]]) -> None:
        (table, _, y, weights), marks = marked
        self.heaviest = max(self.heaviest, weights.max())
        self.repeats.add(table)
        if len(self.unseen) < MOST_LABELS:
            self.unseen |= unseen_labels(self.model, table, self.roles.target, y)
        if self.roles.time is not None:
            marks["times"] = time_axis(table, self.roles.time, self.time_column)
        if self.roles.group is not None:
            marks["groups"] = (group_hashes(table, self.roles.group) % np.uint64(N_POOLS)).astype(np.uint16)
        self.marked.append({name: self.spool.keep(values) for name, values in marks.items()})

    def _counted(self, *names: str) -> Iterator[list[Array]]:
        """Yield some marks of each batch's rows that count: those that repeat no other."""
        for index, marks in enumerate(self.marked):
            if (counts := ~(self.repeats.is_duplicate(index) | marks["is_known"]())).any():
                yield [marks[name]()[counts] for name in names]

    def _units(self) -> Iterator[Array]:
        """Yield the pool of each counted row's group or block of time, if the study had those."""
        if self.roles.group is not None:
            yield from (groups for (groups,) in self._counted("groups"))
        elif self.roles.time is not None:
            step = 1 + self.repeats.n_rows // SAMPLED_TIMES
            some = (times[::step].copy() for (times,) in self._counted("times"))
            sample = np.sort(np.concatenate([[], *some]))
            blocks = time_blocks(sample, TIME_BLOCKS) if len(sample) else sample
            for (times,) in self._counted("times"):
                yield blocks[np.maximum(0, sample.searchsorted(times, "right") - 1)]

    def _pooled(self, units: Iterator[Array] | None) -> Iterator[Batch]:
        """Without `units`, the rows are dealt into the pools in turn."""
        decision, keep, n_done = self.model.decision, self.spool.keep, 0
        for y, predicted, weights in self._counted("y", "predicted", "weights"):
            pools = np.arange(n_done, n_done := n_done + len(y)) % N_POOLS if units is None else next(units)
            decided = None if decision is None else keep(decision.decide(predicted))
            weights /= self.heaviest
            yield Batch(keep(y), keep(predicted), decided, keep(weights), keep(pools.astype(np.uint16)))

    def _coverage(self) -> float | None:
        if self.model.conformal_interval is None:
            return None
        sums = np.zeros(2)
        for covered, weights in self._counted("covered", "weights"):
            sums += np.bincount(covered, weights / self.heaviest, 2)
        return float(sums[1] / sums.sum())
