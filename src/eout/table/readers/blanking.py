"""Emptying the cells that the user has declared to be missing."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Coder, Numbers
from eout.table.readers.joining import LazyColumns
from eout.table.table import Table

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]{0,14})([.,]0{1,2}|\.[0-9]+)?([eE][+-]?[0-9]{1,2})?")


def without_marks(table: Table, marks: Sequence[str]) -> Table:
    """A mark that is a number also stands for its other spellings, so -999 finds -999.0."""
    if not marks:
        return table
    keys, blank = set(map(_key, marks)), "" if table.untyped else None
    numbers = [key for key in keys if isinstance(key, float)]

    def coded(cells: Cells) -> Coded:
        cells, coder = cells.coded(), Coder()
        codes = coder.encode(blank if cell is None or _key(cell) in keys else cell for cell in cells.distinct)
        return Coded(codes[cells.codes], list(coder))

    def column(name: str) -> Cells:
        cells = table.columns[name]
        if isinstance(cells, Coded) or cells.given_as == "date":
            return coded(cells)
        if cells.given_as == "int" and (np.abs(cells.values) >= EXACT_INTEGERS).any():
            return coded(cells)
        if not (is_mark := np.isin(cells.values, numbers)).any():
            return cells
        values = np.where(is_mark, np.nan, cells.values)
        return Numbers(values, cells.given_as, partial(coded, cells) if cells.spelling else None)

    readers = LazyColumns({name: partial(column, name) for name in table.columns})
    return replace(table, columns=readers if isinstance(table.columns, LazyColumns) else dict(readers))


def _key(cell: object) -> str | float:
    text = str(cell).strip().removesuffix(" 00:00:00")
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text
