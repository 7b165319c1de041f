"""The training rows of a long table, read in batches as its sample was read."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.distributed.past_memory.rows import TRAINING, Choose, LongTable, Marked, drawn, is_training
from eout.model.batches import Reader
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.inputs import Inputs, Schema
from eout.study.data.prepare import TIME_BLOCKS, Training
from eout.study.data.problem import LARGE_ROWS, Problem, SharedWork
from eout.study.data.rates import as_rates
from eout.study.data.roles import given_weights
from eout.study.split import Fold, Split, time_blocks
from eout.table.columns import Column
from eout.table.inference.labels import UNSEEN, label_text
from eout.table.table import Table
from eout.table.target import Target, parse_target

VALIDATION_SHARE = 0.05  # So few can be spared without a refit.
READING_BYTES = 10**8  # For the batches on their way. The validation rows get a third of what else is free.
PATH_STEPS = 30  # Each keeps its predictions.
TEXT_BYTES = 1000
RARE_LABEL_SHARE = 0.005  # Of the sample. With fewer rows of rare labels, the table has few that it lacks.
LABEL_BYTES = 1000  # While it is counted, and in every array with a place for each level.


class TrainingBatch(NamedTuple):
    inputs: Inputs
    y: Array
    weights: Array
    keys: Array


def parsed_tables(table: LongTable, choose: Choose, reader: Reader, target: Target) -> Iterator[Table]:
    as_column = [] if target.classes else [Column(target.name, "number", numbers=target.numbers)]
    return reader.tables(table.chosen(choose), len(target.classes), as_column)


def only(schema: Schema, names: Collection[str | None]) -> Schema:
    return schema.without({column.name for column in schema.columns if column.name not in names})


def is_among(values: Array, ordered: Array) -> Array:
    return ordered.searchsorted(values, "right") > ordered.searchsorted(values)


@dataclass(frozen=True, eq=False)
class AllRows:
    table: LongTable
    sample: Training
    sampled: Marked  # For each row of the sample's problem.
    client: Any  # Of the cluster that boosts, if there is one.

    def __len__(self) -> int:
        return int(self.table.counts[TRAINING])

    def batches(self, choose: Choose, schema: Schema, context: Context) -> Iterator[TrainingBatch]:
        roles, problem, reader = self.sample.roles, self.sample.problem, Reader(schema)
        keys = (rows.keys[mask] for rows in self.table.marks() if (mask := choose(rows)).any())
        waiting = np.empty(0)
        for table in parsed_tables(self.table, choose, reader, self.sample.target):
            context.check()
            own, waiting = np.split(waiting if len(waiting) else next(keys), [table.n_rows])
            inputs, y = reader.inputs(table), parse_target(table, self.sample.target)
            weights = np.ones(len(y)) if roles.weight is None else given_weights(table, roles.weight)
            if problem.n_classes:  # No model can have a class that the sample did not show.
                y, weights = np.maximum(y, 0), weights * (y >= 0)
            if roles.exposure is not None:
                part = replace(problem, schema=schema, inputs=inputs, y=y, split=Split(weights, own))
                part = as_rates(part, table, roles.exposure)
                y, weights = part.y, weights * cast(Array, part.exposures(np.arange(len(y))))
            yield TrainingBatch(inputs, y, weights, own)

    def is_in_analysis(self) -> Choose:
        """Choose the rows that the sample's first fold fitted on."""
        positions = self.sampled.positions[self.sample.problem.folds[0].analysis]
        return lambda rows: is_among(rows.positions, positions)

    def hold_out(self, context: Context) -> tuple[Problem, Choose]:
        """Return validation rows that the sample's first fold stayed away from, and which rows a fit may use.

        They are as many as fit, since a small sample's own would be too few to tell good models apart.
        """
        problem, roles, in_analysis = self.sample.problem, self.table.roles, self.is_in_analysis()
        held, schema = problem.folds[0].assessment, problem.schema
        row_bytes = 8 * len(schema.sources) - 7 * len(schema.words) + TEXT_BYTES * len(schema.texts)
        row_bytes += 8 * PATH_STEPS * max(1, problem.n_classes - 1)
        n_rows = min(0.95 * LARGE_ROWS, (context.memory_allowance() - READING_BYTES) / 3 / row_bytes)
        n_rows = max(
            len(held), n_rows if roles.time or roles.group else min(n_rows, VALIDATION_SHARE * len(self))
        )
        keys = np.unique(self.sampled.keys[held])

        def is_apart(rows: Marked) -> Array:
            if roles.time is not None:
                return is_training(rows) & (rows.keys >= keys[0])
            return is_training(rows) & (is_among(rows.keys, keys) if roles.group else ~in_analysis(rows))

        rate = n_rows / self.table.chosen(is_apart).expected_rows()

        def is_validation(rows: Marked) -> Array:
            return is_apart(rows) & drawn(rows.positions, rate, seed=1)

        def may_fit(rows: Marked) -> Array:
            return is_training(rows) & ~(is_apart if roles.time or roles.group else is_validation)(rows)

        batches = [(*batch.inputs, *batch[1:]) for batch in self.batches(is_validation, schema, context)]
        # One row stands for those fitted on, so that the fold says where they end in time.
        analysis = problem.folds[0].analysis
        last = analysis[[self.sampled.keys[analysis].argmax()]]
        batches.append((*problem.inputs.take(last), problem.y[last], np.zeros(1), self.sampled.keys[last]))
        *inputs, y, weights, own = map(np.concatenate, zip(*batches, strict=True))
        units = time_blocks(own, TIME_BLOCKS // 4) if roles.time else np.unique_inverse(own).inverse_indices
        weights = np.maximum(weights / weights.mean(), 1e-9)
        return replace(
            problem,
            inputs=Inputs(*inputs),
            y=y,
            split=Split(weights, units, own if roles.time else None),
            folds=[Fold(np.array([len(y) - 1]), np.arange(len(y) - 1))],
            shared=SharedWork(),
        ), may_fit

    def with_all_labels(self, context: Context) -> "AllRows":
        """Add to each category the labels that are too rare for the sample, but not for the table."""
        problem, counts = self.sample.problem, dict[Column, Counter[str]]()
        for column, codes in zip(problem.schema.categories, problem.inputs.codes.T, strict=True):
            n_single = np.count_nonzero(np.bincount(codes[codes >= 0]) == 1)
            if n_single + np.count_nonzero(codes == UNSEEN) > RARE_LABEL_SHARE * len(codes):
                counts[column] = Counter()
        if not counts:
            return self
        context.report("Counting the labels of all the rows")
        most = max(1000, context.memory_allowance() // LABEL_BYTES // len(counts) // 2)
        for batch in self.table.chosen(is_training).batches():
            context.check()
            for column, found in counts.items():
                cells = batch.column(column.name).coded()
                for cell, count in zip(cells.distinct, cells.counts().tolist(), strict=True):
                    if (label := label_text(cell)) in found or column.lookup.position(cell) == UNSEEN:
                        found[label] += count
                if len(found) > 2 * most:
                    counts[column] = Counter(dict(found.most_common(most)))
        more = {
            column.name: tuple(label for label, count in found.most_common(most) if count >= LEAST_SHOWN_ROWS)
            for column, found in counts.items()
        }
        if not any(more.values()):
            return self
        columns = (
            replace(column, levels=(*column.levels, *more[column.name])) if column.name in more else column
            for column in problem.schema.columns
        )
        schema = replace(problem.schema, columns=tuple(columns))
        codes = (
            Reader(only(schema, [each.name for each in schema.categories])).inputs(self.sample.table).codes
        )
        problem = replace(
            problem, schema=schema, inputs=problem.inputs._replace(codes=codes), shared=SharedWork()
        )
        return replace(self, sample=replace(self.sample, problem=problem))
