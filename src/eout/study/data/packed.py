"""The numbers of a large table, each column in as few bytes as it needs."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array

TRIED_ROWS = 20_000
MOST_DECIMALS = 6
FLOAT32_RANGE = 1e30


class PackedColumn(NamedTuple):
    """Stands for `stored / divisor + offset`."""

    stored: Array
    divisor: float = 1.0
    offset: float = 0.0

    def read(self, rows: Array | slice = slice(None)) -> Array:
        values = self.stored[rows].astype(np.float64)
        if self.stored.dtype.kind == "i":  # Its lowest value marks a gap.
            values[values == np.iinfo(self.stored.dtype).min] = np.nan
        if self.divisor != 1:
            values /= self.divisor
        if self.offset:
            values += self.offset
        return values


class PackedNumbers:
    """Reads like a float64 matrix, by `[rows]`, `[:, column]` or `.T`. `[:, columns]` stays packed."""

    def __init__(self, columns: Iterable[PackedColumn], n_rows: int) -> None:
        self.columns = list(columns)
        self.shape = n_rows, len(self.columns)

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, rows: Array) -> "PackedNumbers":
        """Return these rows, still packed."""
        return PackedNumbers(
            (column._replace(stored=column.stored[rows]) for column in self.columns), len(rows)
        )

    @property
    def T(self) -> Iterator[Array]:
        return (column.read() for column in self.columns)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            if np.ndim(chosen := index[1]):
                return PackedNumbers((self.columns[i] for i in np.arange(self.shape[1])[chosen]), len(self))
            return self.columns[chosen].read()
        n_rows = len(range(len(self))[index] if isinstance(index, slice) else index)
        block = np.empty((n_rows, len(self.columns)), order="F")
        for values, column in zip(block.T, self.columns, strict=True):
            values[:] = column.read(index)
        return block


def pack(values: Array) -> PackedColumn:
    """Return the smallest form that keeps every value; or, where no value recurs, as much as features keep."""
    tried = values[:: len(values) // TRIED_ROWS + 1]
    with np.errstate(all="ignore"):
        for divisor in 10.0 ** np.arange(MOST_DECIMALS + 1):
            if _as_decimals(tried, divisor) and (column := _as_decimals(values, divisor)):
                return column
        if _keeps(PackedColumn(tried.astype(np.float32)), tried):
            column = PackedColumn(values.astype(np.float32))
            if _keeps(column, values):
                return column
        return _rounded(values, tried) or PackedColumn(values)


def _keeps(column: PackedColumn, values: Array) -> bool:
    return np.array_equal(column.read(), values, equal_nan=True)


def _as_decimals(values: Array, divisor: float) -> PackedColumn | None:
    whole = np.rint(values * divisor)
    size = np.fmax.reduce(np.abs(whole), initial=0)
    for dtype in np.int8, np.int16, np.int32:
        if size <= np.iinfo(dtype).max:
            whole[np.isnan(whole)] = np.iinfo(dtype).min
            column = PackedColumn(whole.astype(dtype), divisor)
            return column if _keeps(column, values) else None
    return None


def _rounded(values: Array, tried: Array) -> PackedColumn | None:
    """Round to float32 from the end of the range nearest zero, as the trees' features are.

    A value that recurs must stay exact, or its rows would differ from new rows that hold it.
    """
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    offset = float(np.clip(0.0, low, high))
    if not 1 / FLOAT32_RANGE < high - low < FLOAT32_RANGE:
        return None
    distinct, counts = np.unique(tried[~np.isnan(tried)], return_counts=True)
    rounded = (distinct - offset).astype(np.float32)
    recurs, n_merged = counts > 1, len(distinct) - len(np.unique(rounded))
    if n_merged > 0.01 * len(distinct) or not _keeps(
        PackedColumn(rounded[recurs], 1, offset), distinct[recurs]
    ):
        return None
    return PackedColumn((values - offset).astype(np.float32), 1, offset)
