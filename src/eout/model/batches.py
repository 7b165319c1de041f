"""From new rows to a model's inputs, a batch at a time."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.model.ensemble import Ensemble
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs, Schema
from eout.table.ambiguity_sample import AmbiguitySample
from eout.table.columns import Column
from eout.table.notes import Notes
from eout.table.parse import ParsedOnDemand, Parser
from eout.table.readers.source import TableSource
from eout.table.table import Table

T = TypeVar("T")
R = TypeVar("R")

RESULT_CELLS = 2**21


class Reader:
    """Reads one table's rows, in any number of batches, and keeps the notes on all of them."""

    def __init__(self, schema: Schema, ensemble: Ensemble | None = None) -> None:
        self.schema, self.parser, self.table_notes = schema, Parser(schema.columns), list[str]()
        self.ensemble, self.forecast_notes = ensemble, Notes()

    def notes(self) -> list[str]:
        return [*self.table_notes, *self.parser.sentences(), *self.forecast_notes.sentences()]

    def inputs(self, table: Table) -> Inputs:
        return self.noted(self.schema.inputs(ParsedOnDemand(self.parser, table), table.n_rows))

    def noted(self, inputs: Inputs) -> Inputs:
        if isinstance(self.ensemble, Forecaster):
            self.ensemble.note(inputs, self.forecast_notes)
        return inputs

    def batches(self, source: TableSource, n_outputs: int) -> Iterator[tuple[Table, Inputs]]:
        return ((table, self.inputs(table)) for table in self.tables(source, n_outputs))

    def tables(self, source: TableSource, n_outputs: int, others: Sequence[Column] = ()) -> Iterator[Table]:
        """Yield batches whose results are small, and whose doubtful cells are read as the whole table's."""
        step, witness = max(1, RESULT_CELLS // max(1, n_outputs, len(self.schema.words) // 8)), None
        for batch, following in itertools.pairwise(itertools.chain(source.batches(), [None])):
            assert batch is not None
            self.table_notes += batch.notes
            if witness is None and (following is not None or batch.n_rows > step):
                witness = AmbiguitySample(source, [*self.schema.columns, *others])
            for start in range(0, batch.n_rows, step):
                part = (
                    batch
                    if batch.n_rows <= step
                    else batch.take(np.arange(start, min(start + step, batch.n_rows)))
                )
                yield witness.attend(part) if witness else part


def overlapped(
    items: Iterator[T], work: Callable[[T], R], deliver: Callable[[R], object], context: Context
) -> None:
    """Deliver the work on each item, in order, while the next is fetched and the last delivered."""
    first, second = next(items), next(items, None)
    if second is None:
        deliver(work(first))
        return
    items, item, done = itertools.chain(iter([second]), items), first, list[R]()
    del first, second
    while item is not None:
        steps: list[Any] = [
            partial(work, item),
            partial(next, items, None),
            *(partial(deliver, r) for r in done),
        ]
        result, item, *_ = map_tasks(lambda step: step(), steps, context)
        done = [result]
    deliver(done[0])
