"""Reading a table from a file, a data frame or plain Python values."""

import os
from collections.abc import Sequence
from typing import Any

from eout.core.errors import InputError
from eout.core.text import counted, listed
from eout.table.cells import Coded
from eout.table.limits import check_cells
from eout.table.names import positions
from eout.table.sources.frames import from_memory
from eout.table.sources.joining import renamed
from eout.table.table import Table


def read_table(
    source: Any,
    *,
    expected: Sequence[str] = (),
    sheet: str | None = None,
    like: Sequence[str] | None = None,
    target: str | None = None,
) -> Table:
    """Return the raw cells of a path, of "-" for standard input, or of a table in memory.

    `expected` holds names that help to find the header: the target as it was typed, or a model's columns.
    For new rows, `like` holds all the training table's names in order and `target` the one among them that
    may be absent. They name the columns of a source that has no header.

    >>> read_table([{"age": 41, "city": "Oslo"}, {"age": 29}]).names
    ['age', 'city']
    """
    if isinstance(source, str | os.PathLike):
        from eout.table.sources.files import from_file

        table = from_file(os.fsdecode(source), [str(name) for name in expected], sheet, like or ())
    elif sheet is not None:
        raise InputError("A sheet can be chosen only in an Excel file.")
    else:
        table = from_memory(source)
    if not table.n_rows or not table.columns:
        raise InputError(f"There are no {'rows' if table.columns else 'columns or rows'} in {table.title}.")
    if isinstance(table.columns, dict):  # Others are checked as they are read.
        for name, cells in table.columns.items():
            check_cells(cells, name, table.title)
    if like is not None:
        table.training_names = tuple(like)
        if _lacks_names(table, like):
            _name_by_position(table, like, target)
    return table


def _lacks_names(table: Table, like: Sequence[str]) -> bool:
    if table.headerless:
        return True
    if not like or like[0] != "1" or list(like) != positions(len(like)):
        return False
    # The training table had no header. Names help only if they are its positions, counted from 1.
    return not any(name.isdigit() for name in table.columns) or "0" in table.columns


def _name_by_position(table: Table, like: Sequence[str], target: str | None) -> None:
    """Give unnamed columns the training table's names. Their number says whether the target is there."""
    inputs = [name for name in like if name != target]
    columns = table.names
    while len(columns) > len(like) and _is_blank(table.columns[columns[-1]]):
        columns.pop()  # Left by a separator at the end of each line.
    if (
        len(inputs) < len(columns) == len(like)
        and like[-1] != target
        and _is_blank(table.columns[columns[-1]])
    ):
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
        )
    names = like if len(columns) == len(like) else inputs
    table.columns = renamed(table.columns, dict(zip(columns, names, strict=True)))
    if list(like) != positions(len(like)) or not table.headerless:
        table.notes.append(f"The columns of {table.title} were taken in the training order: {listed(names)}.")
    table.headerless = False


def _is_blank(cells: object) -> bool:
    return isinstance(cells, Coded) and all(cell == "" for cell in cells.distinct)
