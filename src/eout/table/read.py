"""Reading a table from a file, a data frame or plain Python values: whole, or in batches of rows."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eout.core.errors import InputError
from eout.core.text import counted, listed
from eout.table.cells import Coded
from eout.table.names import positions
from eout.table.read_options import ReadOptions, WithOptions
from eout.table.readers.blanking import without_marks
from eout.table.readers.frames import from_memory
from eout.table.readers.joining import renamed
from eout.table.readers.layout import Hints
from eout.table.readers.source import TableSource
from eout.table.table import Table


def read_table(source: Any, **options: Any) -> Table:
    """Return all the raw cells of a table. The options are those of `open_table`.

    >>> read_table([{"age": 41, "city": "Oslo"}, {"age": 29}]).names
    ['age', 'city']
    """
    return open_table(source, **options).table()


def open_table(
    source: Any,
    *,
    expected: Sequence[str] = (),
    like: Sequence[str] | None = None,
    target: str | None = None,
    skip_blank_rows: bool = False,
    options: ReadOptions | None = None,
    **overrides: Any,
) -> TableSource:
    """Open a file, a folder or a pattern, "-" for standard input, or a table in memory.

    `expected` holds names that help to find the header: the target as it was typed, or a model's columns.
    For new rows, `like` holds all the training table's names in order and `target` the one among them that
    may be absent. They name the columns of a source that has no header, and say which parts of its lists
    and objects are columns. New rows count even if they are blank, unless `skip_blank_rows` is set.
    The fields of `options` may also be given as keywords, such as `sheet` or `separator`.
    """
    options = options or ReadOptions()
    if overrides:
        options = options.updated(ReadOptions(**overrides))
    if isinstance(source, WithOptions):
        source, options = source.source, options.updated(source.options)
    if isinstance(source, str | os.PathLike):
        from eout.table.readers.files import from_file

        hints = Hints(list(map(str, expected)), like or (), options, like is not None and not skip_blank_rows)
        return _Named(from_file(os.fsdecode(source), hints), like, target, options.missing)
    options.refuse_others([], "this table", "in memory, and not an Excel file or text")
    return _Named(from_memory(source, like=like or ()), like, target, options.missing)


@dataclass
class _Named(TableSource):
    """Refuses an empty table, blanks what is declared missing, and names unnamed columns as in training."""

    source: TableSource
    like: Sequence[str] | None
    target: str | None
    missing: tuple[str, ...]

    def table(self) -> Table:
        table = self.source.table()
        return self._blanked(self._naming(table)(table))

    def batches(self) -> Iterator[Table]:
        name = None
        for batch in self.source.batches():
            name = name or self._naming(batch)
            yield self._blanked(name(batch))

    def expected_rows(self) -> int:
        return self.source.expected_rows()

    def _blanked(self, table: Table) -> Table:
        return replace(without_marks(table, self.missing), missing=self.missing) if self.missing else table

    def _naming(self, first: Table) -> Callable[[Table], Table]:
        if not first.n_rows or not first.columns:
            raise InputError(
                f"There are no {'rows' if first.columns else 'columns or rows'} in {first.title}."
            )
        like = tuple(self.like or ())
        if self.like is None or not _lacks_names(first, like):
            return lambda table: replace(table, training_names=like)
        names, notes = self._names_by_position(first, like), []
        if list(like) != positions(len(like)) or not first.headerless:
            order = listed(list(names.values()))
            notes = [f"The columns of {first.title} were taken in the training order: {order}."]

        def name(table: Table) -> Table:
            columns, said = renamed(table.columns, names), [*table.notes, *notes]
            notes.clear()
            return replace(table, columns=columns, notes=said, headerless=False, training_names=like)

        return name

    def _names_by_position(self, table: Table, like: Sequence[str]) -> dict[str, str]:
        """The number of columns says whether the target is there."""
        inputs, columns = [name for name in like if name != self.target], table.names

        def is_blank(name: str) -> bool:
            return _is_blank(table, name) and all(_is_blank(batch, name) for batch in self.source.batches())

        while len(columns) > len(like) and is_blank(columns[-1]):
            columns.pop()  # Left by a separator at the end of each line.
        if len(inputs) < len(columns) == len(like) and like[-1] != self.target and is_blank(columns[-1]):
            raise InputError(
                f"The last column of {table.title} is empty. Without a header there is no telling whether that "
                "is a missing value, or a separator that ends each line of a file without the target. "
                "Add a header, write missing values as NA, or remove the last separator."
            )
        if len(columns) < len(inputs) or len(columns) > len(like):
            without = f", or {len(inputs)} without its target" if len(inputs) < len(like) else ""
            raise InputError(
                f"There are {counted(len(columns), 'column')} in {table.title}, and no names to match them by. "
                f"The training table had {len(like)}{without}. Give the same columns in the same order"
                + ("." if list(like) == positions(len(like)) else f", or add a header: {listed(like)}.")
                + (" If the file was misread, use --separator or --header." if table.untyped else "")
            )
        names = like if len(columns) == len(like) else inputs
        return dict(zip(columns, names, strict=True))


def _lacks_names(table: Table, like: Sequence[str]) -> bool:
    if table.headerless:
        return True
    if not like or like[0] != "1" or list(like) != positions(len(like)):
        return False
    # The training table had no header. Names help only if they are its positions, counted from 1.
    return not any(name.isdigit() for name in table.columns) or "0" in table.columns


def _is_blank(table: Table, name: str) -> bool:
    return isinstance(cells := table.columns[name], Coded) and all(cell == "" for cell in cells.distinct)
