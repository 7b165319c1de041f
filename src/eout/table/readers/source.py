"""A table that is read in batches of rows, and the whole table that they make together."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from eout.table.cells import Cells, Coded, Numbers
from eout.table.limits import require_room
from eout.table.readers.joining import Joiner
from eout.table.table import Table

Batches = Callable[[], Iterable[Table]]

_BYTES_PER_LABEL = 160  # A Python string and its places in a dict and a list, apart from its letters.


class TableSource(ABC):
    @abstractmethod
    def batches(self) -> Iterator[Table]:
        """Yield the rows from the start, as often as asked, in at least one batch.

        Batches have the same columns, and know their rows' places in the whole. No note is in two.
        """

    @abstractmethod
    def expected_rows(self) -> int:
        """Return about how many rows there are."""

    def table(self) -> Table:
        """Return all the rows, unless the first batch shows that they cannot fit in memory."""
        first = next(rest := self.batches())
        if (second := next(rest, None)) is None:
            return first
        n_rows = self.expected_rows()
        require_room(
            n_rows * (8 + sum(map(_bytes_per_row, first.columns.values()))),
            first.title,
            "Save it as Parquet, which is read one column at a time, or take a sample of its rows.",
        )
        started = itertools.chain(iter([first, second]), rest)
        del first, second
        return join_batches(self.batches, int(1.1 * n_rows), _one_ahead(started))

    def first_rows(self, n_bytes: int, more_per_row: int) -> tuple[Table, bool]:
        """Return the first batches that fit, with `more_per_row` bytes for each row, and whether that is all."""
        held, rest = [], self.batches()
        while n_bytes > 0 and (batch := next(rest, None)):
            held.append(batch)
            n_bytes -= int(batch.n_rows * (more_per_row + sum(map(_bytes_per_row, batch.columns.values()))))
        is_all, count = next(rest, None) is None, len(held)
        if count == 1:
            return held[0], is_all
        n_rows, started = sum(batch.n_rows for batch in held), (held.pop(0) for _ in range(count))
        return join_batches(lambda: itertools.islice(self.batches(), count), n_rows, started), is_all


class WholeSource(TableSource):
    """A table that is small, or can only be read in one piece."""

    def __init__(self, table: Table) -> None:
        self.whole = table

    def batches(self) -> Iterator[Table]:
        yield self.whole

    def expected_rows(self) -> int:
        return self.whole.n_rows


def _one_ahead(batches: Iterator[Table]) -> Iterator[Table]:
    """Read each batch while the one before is being joined."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch


def _bytes_per_row(cells: Cells) -> float:
    if isinstance(cells, Numbers):
        return 8
    if 2 * len(cells.distinct) < len(cells.codes):  # These labels repeat, so later batches add few.
        return 4
    return 4 + sum(_BYTES_PER_LABEL + len(str(cell)) for cell in cells.distinct) / len(cells.codes)


def join_batches(batches: Batches, n_rows: int, started: Iterable[Table] | None = None) -> Table:
    """Join about `n_rows` rows. How numbers were spelled is not kept, but read again if it matters."""
    joiners: dict[str, Joiner] = {}
    lines, notes, spelled, mixed = Joiner(n_rows), [], set(), set()
    for batch in started or batches():
        joiners = joiners or {name: Joiner(n_rows) for name in batch.columns}
        for name in (name for name in joiners if name not in mixed):
            cells = batch.column(name)
            if name in spelled and not joiners[name].stays_numbers(cells):
                mixed.add(name)
                joiners[name] = Joiner(0)
                continue
            if isinstance(cells, Numbers) and cells.spelling and joiners[name].stays_numbers(cells):
                spelled.add(name)
            joiners[name].add(cells)
        places = (
            np.arange(lines.n_rows, lines.n_rows + batch.n_rows) + 1 if batch.lines is None else batch.lines
        )
        lines.add(Numbers(places if batch.rows is None else places[batch.rows], "int"))
        notes += batch.notes
    columns = {name: joiner.joined() for name, joiner in joiners.items()}
    columns.update(_spellings(batches, mixed, lines.n_rows) if mixed else {})
    for name, cells in columns.items():
        if name in spelled and isinstance(cells, Numbers):
            cells.spelling = partial(_spelling, batches, name, lines.n_rows)
    places = lines.values[: lines.n_rows]
    return replace(batch, columns=columns, n_rows=len(places), notes=notes, lines=places, rows=None, memo={})


def _spellings(batches: Batches, names: Collection[str], n_rows: int) -> dict[str, Coded]:
    joiners = {name: Joiner(n_rows) for name in names}
    for batch in batches():
        for name, joiner in joiners.items():
            joiner.add(batch.column(name).coded())
    return {name: joiner.joined().coded() for name, joiner in joiners.items()}


def _spelling(batches: Batches, name: str, n_rows: int) -> Coded:
    return _spellings(batches, [name], n_rows)[name]
