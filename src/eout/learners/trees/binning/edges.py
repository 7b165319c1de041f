"""Where a table's bins end, and how rows find their bins."""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vectors import choose, count_true, item, load, vector_of

SET_LEVELS = 255
BLOCK_CELLS = 2**16
TILE_ROWS = 512
SEARCH_LANES = 16
LANE_NUMBERS = tuple(range(SEARCH_LANES))


class BinnedColumns(NamedTuple):
    """The binned columns. Bin 0 of each is for missing values.

    A feature makes one column, but categories make one for every SET_LEVELS levels.
    """

    features: Array
    first_codes: Array  # The category code in bin 1, or -1 for numbers.
    offsets: Array  # Where each column's bins begin among all bins, and where the last one's end.
    edges: Array  # The largest number that falls in each bin.
    centres: Array  # A typical number in each bin: the only one, if the column has few values.


def new_columns(
    features: Array, first_codes: Array, n_bins: Array, edges: Array, centres: Array
) -> BinnedColumns:
    offsets = np.append(0, np.cumsum(n_bins + 1))
    edges = np.append(edges, np.zeros(SEARCH_LANES))  # The search reads past the end.
    features, first_codes, offsets = (as_input(array, np.int64) for array in (features, first_codes, offsets))
    return BinnedColumns(features, first_codes, offsets, as_input(edges), as_input(centres))


def dense_rows(X: Any, start: int, stop: int) -> Array:
    """Return rows of a dense or CSR matrix in the form that kernels take."""
    rows = X if stop - start == X.shape[0] else X[start:stop]
    return as_input(rows if isinstance(rows, np.ndarray) else rows.toarray())


@kernel_part(inline=True)
def category_bin(code: float, first_code: float) -> int:
    """Return the bin of a code among the SET_LEVELS that begin at `first_code`, or 0."""
    place = code - first_code + 1.0
    return choose((place >= 1.0) & (place <= SET_LEVELS), np.int64(place), 0)


def encode_block(start: int, stop: int, X: Any, columns: BinnedColumns, codes: Array, first_row: int) -> None:
    _encode(dense_rows(X, start, stop), columns, codes, first_row + start, np.empty(SEARCH_LANES))


@kernel_entry
def _encode(X: Array, columns: BinnedColumns, codes: Array, first_row: int, spaced: Array) -> None:
    """Write the bins of X into `codes`, from `first_row` on."""
    width, edges = X.shape[1], columns.edges
    for tile in range(0, len(X), TILE_ROWS):
        for column in range(len(codes)):
            out = codes[column, first_row + tile : first_row + min(tile + TILE_ROWS, len(X))]
            cell, first_code = tile * width + columns.features[column], columns.first_codes[column]
            offset = columns.offsets[column]
            n_bins = columns.offsets[column + 1] - offset - 1
            if first_code >= 0:
                for row in range(len(out)):
                    found = category_bin(item(X, cell + row * width), float(first_code))
                    out[row] = choose(found <= n_bins, found, 0)
                continue
            # Count the edges below a number: first among evenly spaced ones, and last among neighbours.
            step = (n_bins + SEARCH_LANES - 1) // SEARCH_LANES
            for i in range(SEARCH_LANES):
                spaced[i] = edges[offset + min((i + 1) * step, n_bins)]
            coarse, lanes = load(spaced, 0, SEARCH_LANES), vector_of(LANE_NUMBERS)
            for row in range(len(out)):
                x = item(X, cell + row * width)
                found, reach = 1 + step * count_true(coarse < x), step
                while reach > SEARCH_LANES:
                    half = reach >> 1
                    found = choose(
                        item(edges, offset + min(found + half - 1, n_bins)) < x, found + half, found
                    )
                    reach -= half
                found += count_true(
                    (load(edges, offset + found, SEARCH_LANES) < x) & (lanes < n_bins - found)
                )
                out[row] = choose(x == x, found, 0)
