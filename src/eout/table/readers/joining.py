"""Whole columns from batches of rows: joined once, or read again each time that they are needed."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from eout.core.arrays import Array
from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Coder, Numbers

BATCH_BYTES = 2**23
LAZY_CELLS, LAZY_ROWS = 2**25, 50_000


def rows_per_batch(row_bytes: float) -> int:
    return int(min(max(BATCH_BYTES / max(row_bytes, 1), 256), 2**17))


def is_large(n_rows: int, n_columns: int) -> bool:
    """Say whether a table's columns should be read each time they are needed, rather than held."""
    return n_rows * n_columns > LAZY_CELLS and n_rows > LAZY_ROWS


class LazyColumns(Mapping[str, Cells]):
    """Columns that are read when they are asked for. Only the latest is kept."""

    def __init__(self, readers: Mapping[str, Callable[[], Cells]]) -> None:
        self.readers = readers
        self.latest: tuple[str, Cells] | None = None

    def __getitem__(self, name: str) -> Cells:
        latest = self.latest  # Another thread may replace it.
        if latest is None or latest[0] != name:
            self.latest = latest = None  # Freed before the next is read.
            self.latest = latest = name, self.readers[name]()
        return latest[1]

    def __contains__(self, name: object) -> bool:
        return name in self.readers

    def __iter__(self) -> Iterator[str]:
        return iter(self.readers)

    def __len__(self) -> int:
        return len(self.readers)


def renamed(columns: Mapping[str, Cells], names: Mapping[str, str]) -> Mapping[str, Cells]:
    """Return the columns that `names` gives a new name, without reading any."""
    if isinstance(columns, LazyColumns):
        return LazyColumns({new: columns.readers[old] for old, new in names.items()})
    return {new: columns[old] for old, new in names.items()}


class Joiner:
    """Builds a column in place, so that its batches need not be held beside it."""

    def __init__(self, room: int) -> None:
        """`room` is the number of rows expected. Memory that is never written costs nothing."""
        self.room, self.n_rows = room, 0
        self.values: Array = np.empty(0, np.int8)
        self.given_as = ""
        self.coder: Coder | None = None

    def add(self, cells: Cells) -> None:
        if isinstance(cells, Numbers) and self.stays_numbers(cells):
            self.given_as = cells.given_as if self.given_as in ("", "int") else self.given_as
            self._append(cells.values)
            return
        if self.coder is None:
            earlier = self.joined()
            self.coder, self.n_rows, self.values = Coder(), 0, np.empty(0, np.int32)
            self.add(earlier)
        cells = cells.coded()
        self._append(self.coder.encode(cells.distinct)[cells.codes])

    def joined(self) -> Cells:
        values = self.values[: self.n_rows]
        if self.coder is not None:
            return Coded(values, list(self.coder))
        return Numbers(values, self.given_as or "int")  # type: ignore[arg-type]

    def stays_numbers(self, cells: Cells) -> bool:
        """Whole numbers may lose their digits beside gaps, which only floats can hold."""
        if self.coder is not None or isinstance(cells, Coded):
            return False
        values = cells.values
        if not self.n_rows or np.result_type(self.values, values).kind != "f":
            return True
        whole = [
            part for part in (self.values[: self.n_rows], values) if part.dtype.kind != "f" and len(part)
        ]
        return all(-EXACT_INTEGERS < int(part.min()) <= int(part.max()) < EXACT_INTEGERS for part in whole)

    def _append(self, values: Array) -> None:
        end = self.n_rows + len(values)
        dtype = np.result_type(self.values, values) if self.n_rows else values.dtype
        if dtype != self.values.dtype or end > len(self.values):
            self.room = self.room if end <= self.room else 2 * end
            earlier, self.values = self.values[: self.n_rows], np.empty(self.room, dtype)
            self.values[: self.n_rows] = earlier
        self.values[self.n_rows : end], self.n_rows = values, end


def join(parts: Iterable[Cells], n_rows: int) -> Cells:
    joiner = Joiner(n_rows)
    for cells in parts:
        if len(cells.codes if isinstance(cells, Coded) else cells.values) == n_rows:
            return cells
        joiner.add(cells)
    return joiner.joined()
