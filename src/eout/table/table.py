"""A table of raw cells, and cheap views of some of its rows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import listed
from eout.table.cells import Cell, Cells, Numbers, shown
from eout.table.names import match_names, nearest_name

IN_MEMORY = "the table"  # The title of a table that has no file.


@dataclass(repr=False, eq=False)
class Table:
    """Cells as they were given. What they mean is decided later, from the training rows alone."""

    columns: Mapping[str, Cells]
    n_rows: int
    title: str = IN_MEMORY
    notes: list[str] = field(default_factory=list)
    headerless: bool = False  # The source named no columns.
    untyped: bool = False  # The source does not tell 1 from 1.0 or "1", as a CSV file does not.
    semicolons: bool = False  # Semicolons between cells go with decimal commas.
    categorical: frozenset[str] = frozenset()  # The columns that a data frame declares to be categories.
    binary: frozenset[str] = frozenset()  # The columns that were bytes, and are held as text.
    missing: tuple[str, ...] = ()  # The values that the user declared to be missing. They are blank now.
    lines: Array | None = None  # Where each row is in its file.
    line_word: str = "row"
    training_names: tuple[str, ...] = ()
    rows: Array | None = None  # A view's rows, as positions in `columns`.
    memo: dict[Any, Any] = field(default_factory=dict)  # Findings about these very rows.

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def take(self, rows: ArrayLike) -> "Table":
        """Return a view of the rows at these positions, or under this mask."""
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        return replace(self, rows=rows if self.rows is None else self.rows[rows], n_rows=len(rows), memo={})

    def column(self, name: str) -> Cells:
        cells = self.columns[name]
        return cells if self.rows is None else cells.take(self.rows)

    def at(self, name: str, row: int) -> Cell:
        return self.columns[name].at(row if self.rows is None else self.rows[row])

    def where(self, row: int) -> str:
        """Return a row's place as its owner would look for it, such as "line 17"."""
        row = row if self.rows is None else self.rows[row]
        return f"{self.line_word} {row + 1 if self.lines is None else self.lines[row]}"

    def example(self, name: str, chosen: Array) -> str:
        """Quote the first of a column's chosen cells, with its place."""
        row = int(chosen.argmax())
        return f"{shown(self.at(name, row))} on {self.where(row)}"

    def match(self, wanted: list[str]) -> dict[str, str]:
        """Return this table's name for each of the wanted names that it has."""
        return match_names(wanted, self.columns, self.training_names)

    def find(self, name: str | int, role: str) -> str:
        """Return the column that a user means by a name, a position from 1, "first" or "last"."""
        typed, names = str(name), self.names
        if found := match_names([typed], self.columns):
            return found[typed]
        word = typed.strip().lower()
        if word in ("first", "last", "-1"):
            return names[0 if word == "first" else -1]
        if re.fullmatch("[0-9]{1,9}", word) and 1 <= int(word) <= len(names):
            return names[int(word) - 1]
        if self.headerless:
            hint = f"It has no header: give a position from 1 to {len(names)}, or 'last'."
            hint += " If it has one, give its line with --header."
        elif nearest := nearest_name(typed, names):
            hint = f"Did you mean {shown(nearest)}?"
        else:
            hint = f"Its columns are {listed([shown(other) for other in names[:10]] + names[10:], 10)}."
        if self.untyped and not self.headerless and not nearest_name(typed, names):
            overrides = (
                "--separator, --encoding or --header" if self.line_word == "line" else "--sheet or --header"
            )
            hint += f" If the file was misread, use {overrides}."
        raise InputError(f"There is no column {shown(typed)} ({role}) in {self.title}. {hint}")

    def cells(self, name: str) -> Array:
        """Return a column as it was given. Text becomes numbers only if they all print as it was spelled."""
        cells = self.column(name)
        if isinstance(cells, Numbers) and (not cells.spelling or cells.values.dtype.kind == "i"):
            if cells.given_as == "date":
                return np.round(cells.values * 1e6).astype("M8[us]")
            if cells.given_as == "float" or cells.values.dtype.kind == "i":
                return cells.values
        cells = cells.coded()
        given = [None if cell == "" else cell for cell in cells.distinct]
        if self.untyped:
            given = _numbers_if_exact(given)
        types = set(map(type, given))
        fits = types in ({float}, {bool}) or (types == {int} and max(map(abs, given)) < 2**63)  # type: ignore[arg-type]
        return cells.spread(given, types.pop() if fits else object)


def _numbers_if_exact(cells: list[Any]) -> list[Any]:
    numbers = []
    for cell in cells:
        if isinstance(cell, str):
            if not re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", cell):
                return cells
            number = float(cell) if "." in cell else int(cell)
            if str(number) != cell:
                return cells
            cell = number
        numbers.append(cell)
    return numbers
