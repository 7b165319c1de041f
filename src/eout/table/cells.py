"""The two ways in which a column's raw cells are held.

`Coded` can hold anything, and each distinct cell is interpreted once. `Numbers` is a shortcut for a
column of plain numbers: whatever reads it must give what it would give for the same cells as `Coded`.
"""

import datetime
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from eout.core.arrays import Array
from eout.table.binary import binary_text

Cell = str | int | float | bool | datetime.date | None

EXACT_INTEGERS = 2**53  # Beyond this a float64 no longer tells whole numbers apart.
_ONE_ROW = np.zeros(1, np.int32)


@dataclass(slots=True)
class Coded:
    """Row i holds `distinct[codes[i]]`. Every entry is used; their order means nothing."""

    codes: Array
    distinct: list[Any]

    def take(self, rows: Array) -> "Coded":
        codes = self.codes[rows]
        used = np.zeros(len(self.distinct), bool)
        used[codes] = True
        if used.all():
            return Coded(codes, self.distinct)
        renumbered = np.cumsum(used, dtype=np.int32) - 1
        return Coded(renumbered[codes], list(itertools.compress(self.distinct, used.tolist())))

    def coded(self) -> "Coded":
        return self

    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.distinct))

    def spread(self, per_distinct: Sequence[Any] | Array, dtype: Any) -> Array:
        """Return one value for each row, given one for each distinct cell."""
        return np.asarray(per_distinct, dtype).take(self.codes)

    def at(self, row: int) -> Cell:
        return self.distinct[self.codes[row]]


@dataclass(slots=True)
class Numbers:
    """Plain numbers: int64, or float64 with NaN for a missing value. Dates are seconds since 1970.

    For a text file, `spelling` reads the column again as it was written.
    """

    values: Array
    given_as: Literal["int", "float", "date"]
    spelling: Callable[[], Coded] | None = None

    def take(self, rows: Array) -> "Numbers":
        spelling = self.spelling
        return Numbers(self.values.take(rows), self.given_as, spelling and (lambda: spelling().take(rows)))

    def coded(self) -> Coded:
        if self.spelling:
            return self.spelling()
        distinct, codes = factorize(self.values)
        return Coded(codes, [self._cell(value) for value in distinct.tolist()])

    def at(self, row: int) -> Cell:
        return self._cell(self.values[row].item())

    def _cell(self, value: float) -> Cell:
        if value != value:
            return None
        if self.given_as == "date":
            return datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=value)
        return int(value) if self.given_as == "int" else value


Cells = Coded | Numbers


def factorize(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each row's position among them."""
    if values.dtype.kind == "i" and len(values):
        low = int(values.min())
        if int(values.max()) - low <= 4 * len(values):  # Counting beats sorting.
            offsets = values - low
            used = np.bincount(offsets) > 0
            return np.flatnonzero(used) + low, (np.cumsum(used, dtype=np.int32) - 1)[offsets]
    distinct, codes = np.unique(values, return_inverse=True)
    return distinct, codes.astype(np.int32)


class Coder(dict[Any, int]):
    """Numbers cells in the order in which it first meets them."""

    def __missing__(self, cell: Any) -> int:
        self[cell] = code = len(self)
        return code

    def encode(self, cells: Iterable[Any]) -> Array:
        return np.fromiter(map(self.__getitem__, cells), np.int32)


def from_objects(values: Sequence[Any]) -> Cells:
    """Hold a column of any Python objects."""
    if len(values) == 1:
        return Coded(_ONE_ROW, [plain_cell(values[0])])
    types = set(map(type, values))
    if float in types and types <= {float, type(None)}:
        return Numbers(np.array(values, np.float64), "float")
    coder = Coder()
    codes = coder.encode(values if types <= {str, int, type(None)} else map(plain_cell, values))
    return Coded(codes, list(coder))


def from_array(values: Array) -> Cells:
    """Hold a one-dimensional NumPy array, without a copy where its type allows."""
    kind = values.dtype.kind
    if np.ma.isMaskedArray(values):
        return from_objects(values.tolist())
    if kind == "f":
        return Numbers(values.astype(np.float64, copy=False), "float")
    if kind == "i" or (kind == "u" and values.max(initial=0) < 2**63):
        return Numbers(values.astype(np.int64, copy=False), "int")
    if kind == "b":
        return Coded(values.astype(np.int32), [False, True]).take(np.arange(len(values)))
    if kind == "m":  # In hours, as the text 08:30 is.
        return Numbers(values.astype("m8[us]") / np.timedelta64(1, "h"), "float")
    if kind == "M":
        seconds = (values.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")
        seconds[(seconds < -62135596800) | (seconds >= 253402300799)] = np.nan  # Outside the years 1 to 9999.
        return Numbers(seconds, "date")
    return from_objects(values.tolist())


def plain_cell(value: Any) -> Cell:
    """Return any library's scalar as one of Python's own, with None for every kind of missing value."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if value == value else None
    if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, np.generic) and value.dtype.kind in "biufmM":
        return from_array(np.array([value])).at(0)
    if isinstance(value, datetime.date):
        return value
    if isinstance(value, datetime.timedelta):
        return value / datetime.timedelta(hours=1)
    if isinstance(value, Integral) or (isinstance(value, Decimal) and value.as_tuple().exponent == 0):
        return int(value)
    if isinstance(value, Real | Decimal):
        return plain_cell(float(value))
    return binary_text(value) if isinstance(value, bytes) else str(value)


def evenly_spaced(n_rows: int, most: int) -> Array:
    """Return at most `most` row numbers, spread over the whole table."""
    return np.arange(0, n_rows, max(1, -(-n_rows // most)))


def shown(cell: object) -> str:
    """Return a cell or a name as messages quote it."""
    text = str(cell).strip()
    return f"'{text if len(text) <= 60 else text[:57] + '...'}'"
