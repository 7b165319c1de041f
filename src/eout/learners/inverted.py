"""Sparse rows stored by column, to compare one other row with all of them at once."""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel_entry, kernel_part

COMMON = 0.08  # From this share of the rows on, vector steps over a whole column beat visiting its cells.


class CompressedMatrix(NamedTuple):
    """The arrays of a CSR or CSC matrix."""

    starts: Array
    places: Array
    values: Array


class InvertedIndex(NamedTuple):
    """A sparse matrix's cells, listed by column."""

    by_column: CompressedMatrix
    slots: Array  # Each column's line in `common`, or -1.
    common: Array  # The common columns in full. In text a few words make nearly all the work.


def cells_of(X: Any) -> CompressedMatrix:
    return CompressedMatrix(as_input(X.indptr, np.int64), as_input(X.indices, np.uint32), as_input(X.data))


def invert(X: Any) -> InvertedIndex:
    """Index the rows of a CSR matrix."""
    by_column = cells_of(X.tocsc())
    chosen = np.flatnonzero(np.diff(by_column.starts) > max(COMMON * X.shape[0], 8))
    slots, common = np.full(X.shape[1], -1, np.int32), np.zeros((len(chosen), X.shape[0]))
    slots[chosen] = np.arange(len(chosen))
    _spread(by_column, chosen, common)
    return InvertedIndex(by_column, slots, common)


def products(X: Any, index: InvertedIndex, start: int, stop: int) -> Array:
    """Return the products of the CSR rows of X with the index's rows from `start` to `stop`."""
    out = np.empty((X.shape[0], stop - start))
    _fill_products(cells_of(X), index, start, out)
    return out


@kernel_entry
def _spread(by_column: CompressedMatrix, chosen: Array, common: Array) -> None:
    for slot, column in enumerate(chosen):
        for cell in range(by_column.starts[column], by_column.starts[column + 1]):
            common[slot, by_column.places[cell]] += by_column.values[cell]


@kernel_part(inline=True)
def _overlap(value: float, other: float, power: float) -> float:
    return value * other if power == 2 else 0.5 * (abs(value) + abs(other) - abs(value - other))


@kernel_part(inline=True)
def add_overlaps(
    index: InvertedIndex, column: int, value: float, weight: float, power: float, start: int, out: Array
) -> None:
    """Add `weight * (|value|^power + |cell|^power - |gap|^power) / 2` for one column's cells from row `start` on.

    The power is 1, or 2, for which that is the weighted product.
    """
    if index.slots[column] >= 0:
        others = index.common[index.slots[column]][start:]
        for i in range(len(out)):
            out[i] += weight * _overlap(value, others[i], power)
        return
    starts, rows, values = index.by_column
    low, high = starts[column], starts[column + 1] if start else 0
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rows[middle] < start else (low, middle)
    for cell in range(np.uint64(low), np.uint64(starts[column + 1])):
        if rows[cell] - start >= len(out):
            break
        out[np.uint64(rows[cell] - start)] += weight * _overlap(value, values[cell], power)


@kernel_entry
def _fill_products(X: CompressedMatrix, index: InvertedIndex, start: int, out: Array) -> None:
    for row in range(len(out)):
        line = out[row]
        for i in range(len(line)):
            line[i] = 0.0
        for cell in range(X.starts[row], X.starts[row + 1]):
            add_overlaps(index, X.places[cell], X.values[cell], 1.0, 2.0, start, line)
