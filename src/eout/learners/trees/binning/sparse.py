"""Bins for a matrix that is mostly zeros, and how a tree finds a node's other cells. Zeros cost nothing."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vectors import item
from eout.learners.trees.binning.binned import Binned, check_limits, place_edges, sample_rows
from eout.learners.trees.binning.edges import BinnedColumns, new_columns

SPARSE_SHARE = 0.1  # With more cells than this that are not zero, dense bins are faster.
COLUMN_COST = 8  # Trying a column costs about as much as this many of its cells.


class Lists(NamedTuple):
    """The cells that are not in zero's bin, by column (`others` are rows) or by row (`others` are columns)."""

    starts: Array
    others: Array
    codes: Array


@dataclass(frozen=True)
class SparseBinned(Binned):
    """`codes` has no columns in it."""

    zero_codes: Array
    by_column: Lists
    by_row: Lists

    @property
    def has_missing(self) -> bool:
        return not self.by_column.codes.all()


class NodeCells(NamedTuple):
    """A sparse table, and one thread's room to list a node's cells in."""

    zero_codes: Array
    by_column: Lists
    by_row: Lists
    place_of: Array  # For each row of the node, its position there. Anything for other rows.
    present: Array  # The columns in which the node has cells,
    counts: Array  # how many each has,
    ends: Array  # and where they end in the next two.
    places: Array
    codes: Array


def is_sparse(X: Any) -> bool:
    return not isinstance(X, np.ndarray) and X.nnz <= SPARSE_SHARE * X.shape[0] * X.shape[1]


def sorted_columns(X: Any) -> tuple[Any, Array]:
    """Return a matrix in CSC form with each column's cells in rising order, and how many zeros each leaves out.

    A column with zeros has one of them as a cell, in an extra last row.
    """
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    X.eliminate_zeros()
    n_zeros = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
    with_zeros = np.flatnonzero(n_zeros)
    rows = np.repeat(np.arange(X.shape[0] + 1), np.append(np.diff(X.indptr), len(with_zeros)))
    values, columns = np.append(X.data, np.zeros(len(with_zeros))), np.append(X.indices, with_zeros)
    # As the rows of a tall matrix, the sorted cells keep their order when SciPy groups them by column.
    order = values.argsort()
    tall = sparse.csr_array(
        (values[order], columns[order], np.arange(len(order) + 1)), (len(order), X.shape[1])
    )
    ordered = tall.tocsc()
    return sparse.csc_array(
        (ordered.data, rows[order][ordered.indices], ordered.indptr), (X.shape[0] + 1, X.shape[1])
    ), n_zeros


def bin_sparse(X: Any, max_bins: int, weights: Array | None, context: Context) -> SparseBinned:
    """Bin a CSR matrix as `bin_features` would."""
    (n_rows, n_features), no_levels = X.shape, np.zeros(X.shape[1], np.int64)
    check_limits(n_rows, no_levels)
    context.require_memory(80 * (X.nnz + n_features), "Binning the table", "Use fewer rows or columns.")
    rows = np.arange(n_rows) if weights is None else np.flatnonzero(weights)
    rows = rows[sample_rows(len(rows))]
    sample, n_zeros = sorted_columns(X if len(rows) == n_rows else X[rows])
    counts, edges, centres = place_edges(sample.data, sample.indptr, n_zeros, no_levels, max_bins)
    columns = new_columns(np.arange(n_features), np.full(n_features, -1), counts, edges, centres)
    context.check()

    cells = X.tocsc()
    cells.sum_duplicates()
    zero_codes, codes = np.empty(n_features, np.uint16), np.empty(cells.nnz, np.uint16)
    _encode(as_input(cells.indptr, np.int64), as_input(cells.data), columns, zero_codes, codes)
    # Stored as 1 more, so that SciPy drops the cells in zero's bin and keeps the missing ones.
    cells.data = np.where(codes == np.repeat(zero_codes, np.diff(cells.indptr)), 0, codes + 1)
    cells.eliminate_zeros()
    by_column, by_row = (
        Lists(
            as_input(each.indptr, np.int64),
            as_input(each.indices, np.uint32),
            as_input(each.data - 1, np.uint16),
        )
        for each in (cells, cells.tocsr())
    )
    no_codes = as_input(np.empty((0, n_rows)), np.uint16)
    return SparseBinned(n_features, columns, no_codes, zero_codes, by_column, by_row)


def new_node_cells(binned: SparseBinned) -> NodeCells:
    present, counts, ends = np.zeros((3, binned.n_features + 1), np.int64)
    room = len(binned.by_row.codes) + 1
    scratch = np.zeros(binned.n_rows, np.uint32), present, counts, ends, np.empty(room, np.uint32)
    return NodeCells(binned.zero_codes, binned.by_column, binned.by_row, *scratch, np.empty(room, np.uint16))


@kernel_part(inline=True)
def _find_bin(x: float, columns: BinnedColumns, column: int) -> int:
    offset = columns.offsets[column]
    low, high = 1, columns.offsets[column + 1] - offset - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if item(columns.edges, offset + middle) < x else (low, middle)
    return low if x == x else 0


@kernel_entry
def _encode(starts: Array, values: Array, columns: BinnedColumns, zero_codes: Array, codes: Array) -> None:
    for column in range(len(zero_codes)):
        zero_codes[column] = _find_bin(0.0, columns, column)
        for cell in range(starts[column], starts[column + 1]):
            codes[cell] = _find_bin(values[cell], columns, column)


@kernel_part()
def list_columns(rows: Array, n_tried: int, cells: NodeCells) -> int:
    """Prepare to search a node. If that is the quicker way, sort its rows' cells by column.

    Then return how many columns are `present`, and otherwise -1.
    """
    (starts, columns, codes), counts, n_cells = cells.by_row, cells.counts, 0
    for i in range(len(rows)):
        cells.place_of[rows[i]] = i
        n_cells += starts[rows[i] + 1] - starts[rows[i]]
    if 2 * n_cells > n_tried * (len(codes) / len(cells.zero_codes) + COLUMN_COST):
        return -1
    for i in range(cells.present[-1]):
        counts[cells.present[i]] = 0
    n_present = end = 0
    for row in rows:
        for cell in range(starts[row], starts[row + 1]):
            column = columns[np.uint64(cell)]
            if not counts[column]:
                cells.present[n_present], n_present = column, n_present + 1
            counts[column] += 1
    for i in range(n_present):
        cells.ends[cells.present[i]], end = end, end + counts[cells.present[i]]
    for i in range(len(rows)):
        for cell in range(starts[rows[i]], starts[rows[i] + 1]):
            column = columns[np.uint64(cell)]
            place = cells.ends[column]
            cells.places[place], cells.codes[place], cells.ends[column] = i, item(codes, cell), place + 1
    cells.present[-1] = n_present
    return n_present


@kernel_part(inline=True)
def find_cells(rows: Array, column: int, is_listed: bool, cells: NodeCells) -> tuple[Array, Array]:
    """Return the positions in the node, and the codes, of its cells in one column."""
    start, end = 0, 0
    if is_listed:
        start, end = cells.ends[column] - cells.counts[column], cells.ends[column]
    else:
        starts, others, codes = cells.by_column
        for cell in range(starts[column], starts[column + 1]):
            row = item(others, cell)
            place = min(item(cells.place_of, row), len(rows) - 1)
            cells.places[np.uint64(end)], cells.codes[np.uint64(end)] = place, item(codes, cell)
            end += item(rows, place) == row
    return cells.places[start:end], cells.codes[start:end]


@kernel_part(inline=True)
def spread_column(rows: Array, column: int, cells: NodeCells, out: Array) -> None:
    """Write a column's codes into `out`, at least for these rows."""
    starts, others, codes = cells.by_column
    for row in rows:
        out[row] = cells.zero_codes[column]
    for cell in range(starts[column], starts[column + 1]):
        out[others[cell]] = codes[cell]
