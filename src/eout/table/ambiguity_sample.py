"""A few rows of a long table, from which its ambiguities are settled as all its rows would settle them.

The table is read once more to find them, and only if some batch holds a cell that reads two ways.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.table.cells import Cell, Coded, Coder
from eout.table.columns import Column
from eout.table.inference.ambiguities import WHOLE_TABLE
from eout.table.inference.amounts import read_amount
from eout.table.inference.dates import date_kinds
from eout.table.parse import parse_columns
from eout.table.readers.source import TableSource, join_batches
from eout.table.table import Table

SAMPLE_ROWS, SAMPLE_CELLS = 20_000, 2**21
ROWS_OF_A_KIND = 100  # One cell such as 13/01/2024 can settle a column, and a sample would miss it.
_ONES = bytes.maketrans(b"23456789", b"11111111")


class AmbiguitySample:
    def __init__(self, source: TableSource, columns: Sequence[Column]) -> None:
        self.source = source
        self.columns = [column for column in columns if column.kind in ("number", "date")]

    def attend(self, batch: Table) -> Table:
        """Return a batch whose ambiguities are settled by the whole table."""
        return replace(batch, memo={WHOLE_TABLE: lambda: self._decisions})

    @cached_property
    def _decisions(self) -> dict[Any, Any]:
        rows = join_batches(self._chosen_rows, SAMPLE_ROWS)
        parse_columns(rows, self.columns)
        return dict(rows.memo)

    @cached_property
    def _step(self) -> int:
        return 1 + self.source.expected_rows() // min(SAMPLE_ROWS, 1 + SAMPLE_CELLS // len(self.columns))

    def _chosen_rows(self) -> Iterator[Table]:
        n_done, n_seen = 0, Counter[Hashable]()
        for batch in self.source.batches():
            chosen = (np.arange(batch.n_rows) + n_done) % self._step == 0
            found = batch.match([column.name for column in self.columns])
            for column in self.columns:
                if isinstance(cells := batch.column(found[column.name]), Coded):
                    for kind, rows in _rows_by_kind(cells, column.kind):
                        chosen[rows[: max(0, ROWS_OF_A_KIND - n_seen[column.name, kind])]] = True
                        n_seen[column.name, kind] += len(rows)
            n_done += batch.n_rows
            if chosen.any():
                yield batch.take(chosen)


def _rows_by_kind(cells: Coded, holds: str) -> Iterator[tuple[Hashable, Array]]:
    """Group the rows by the ways in which their cells can be read."""
    kinds = date_kinds(cells) if holds == "date" else map(_number_kind, map(_shape, cells.distinct))
    codes = cells.spread((coder := Coder()).encode(kinds), np.int32)
    return ((kind, np.flatnonzero(codes == code)) for kind, code in coder.items())


def _shape(cell: Cell) -> Cell:
    """How a number reads depends only on its marks and its zeros, so few shapes stand for many cells."""
    return cell.encode(errors="replace").translate(_ONES).decode() if isinstance(cell, str) else cell and 1


@lru_cache(4096)
def _number_kind(shape: Cell) -> Hashable:
    numeral = read_amount(shape)
    return numeral and numeral.mark
