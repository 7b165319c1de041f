"""Turn a table into small whole numbers once, for every tree that will be grown on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks
from eout.learners.trees.compiling import kernel_entry, kernel_part
from eout.learners.trees.predictor import BLOCK_CELLS, SET_LEVELS, category_bin, dense_rows
from eout.learners.trees.vectors import item

BYTE_BINS = 255  # The most that boosting takes.
MAX_BINS = 2**16 - 2
MAX_CATEGORIES = 16 * SET_LEVELS
MAX_ROWS = 2**30 - 1
SAMPLE_ROWS = 200_000
TILE_ROWS = 128


class Columns(NamedTuple):
    """The binned columns. Bin 0 of each is for missing values.

    A feature makes one column, but categories make one for every SET_LEVELS levels.
    """

    features: Array
    first_codes: Array  # The category code in bin 1, or -1 for numbers.
    offsets: Array  # Where each column's bins begin among all bins, and where the last one's end.
    edges: Array  # The largest number that falls in each bin.
    centres: Array  # A typical number in each bin: the only one, if the column has few values.


@dataclass(frozen=True)
class Binned:
    n_features: int
    columns: Columns
    codes: Array  # columns x rows

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @cached_property
    def codes_by_row(self) -> Array:
        """The codes again, rows x columns, for boosting's histograms."""
        by_row = np.empty(self.codes.shape[::-1], self.codes.dtype)
        _transpose(self.codes, by_row)
        return as_input(by_row, by_row.dtype)

    def weighted_rows(self, rows: Array | None, weights: Array | None) -> Array:
        """Return those of `rows` (or of all rows) that have weight, as kernels take them."""
        rows = np.arange(self.n_rows, dtype=np.uint32) if rows is None else as_input(rows, np.uint32)
        return as_input(rows if weights is None else rows[weights[rows] > 0], np.uint32)

    def per_column(self, by_feature: ArrayLike | None) -> Array:
        """Spread small whole numbers, given for each feature along the last axis, over the columns."""
        values = np.zeros(self.n_features) if by_feature is None else np.asarray(by_feature)
        return as_input(values[..., self.columns.features], np.int8)


def bin_features(
    X: Any,
    n_categories: ArrayLike | None,
    context: Context,
    *,
    max_bins: int = BYTE_BINS,
    rows: Array | None = None,
    appended: Sequence[Any] = (),
) -> Binned:
    """Bin a dense or CSR matrix in which NaN is missing.

    `n_categories` is 0 for a feature that holds numbers, and n for one that holds codes 0 to n - 1.
    Only `rows` have a say in where bins end. The rows of the `appended` matrices follow those of X.
    """
    levels = np.zeros(X.shape[1], np.int64) if n_categories is None else np.asarray(n_categories, np.int64)
    n_rows = sum(part.shape[0] for part in (X, *appended))
    if levels.max() > MAX_CATEGORIES or n_rows > MAX_ROWS:
        raise InputError(f"Trees take at most {MAX_CATEGORIES:,} categories a column and {MAX_ROWS:,} rows.")
    context.require_memory(2 * n_rows * len(levels), "Binning the table", "Use fewer rows or columns.")
    columns = _plan_columns(_sample(X, rows), X, levels, max_bins, context)
    dtype = np.uint8 if max_bins <= BYTE_BINS else np.uint16
    codes = np.empty((len(columns.features), n_rows), dtype)
    first_row = 0
    for part in X, *appended:
        block_rows = max(TILE_ROWS, BLOCK_CELLS // len(levels))
        run_blocks(
            _encode_block,
            part.shape[0],
            part,
            columns,
            codes,
            first_row,
            block_rows=block_rows,
            context=context,
        )
        first_row += part.shape[0]
    return Binned(len(levels), columns, as_input(codes, dtype))


def _sample(X: Any, rows: Array | None) -> Array | slice:
    """Pick one row from each of SAMPLE_ROWS equal stretches, so that no order of rows misleads."""
    n_rows = X.shape[0] if rows is None else len(rows)
    if n_rows <= SAMPLE_ROWS:
        return slice(None) if rows is None else rows
    bounds = np.arange(SAMPLE_ROWS + 1) * n_rows // SAMPLE_ROWS
    picks = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return picks if rows is None else rows[picks]


def _plan_columns(sample: Array | slice, X: Any, levels: Array, max_bins: int, context: Context) -> Columns:
    n_sampled = X.shape[0] if isinstance(sample, slice) else len(sample)
    if not isinstance(X, np.ndarray):
        X, sample = X[sample].tocsc(), slice(None)

    def plan(start: int, stop: int) -> tuple[Array, Array, Array]:
        block = X[sample, start:stop]
        ordered = np.array(
            (block if isinstance(block, np.ndarray) else block.toarray()).T, np.float64, order="C"
        )
        ordered.sort()
        counts = np.empty(stop - start, np.int64)
        room = len(counts) * (max(min(max_bins, n_sampled), SET_LEVELS) + 1) + 2 * levels[start:stop].sum()
        edges, centres = np.zeros((2, room))
        used = _place_edges(ordered, as_input(levels[start:stop], np.int64), max_bins, counts, edges, centres)
        return counts, edges[:used].copy(), centres[:used].copy()

    parts = run_blocks(
        plan, len(levels), block_rows=max(2, BLOCK_CELLS // max(n_sampled, 256)), context=context
    )
    counts, edges, centres = map(np.concatenate, zip(*parts, strict=True))
    features = np.repeat(np.arange(len(levels)), np.maximum(1, -(-levels // SET_LEVELS)))
    first_codes = SET_LEVELS * (np.arange(len(features)) - np.searchsorted(features, features))
    is_category = levels[features] > 0
    n_bins = np.where(is_category, np.minimum(levels[features] - first_codes, SET_LEVELS), counts[features])
    integers = features, np.where(is_category, first_codes, -1), np.append(0, np.cumsum(n_bins + 1))
    return Columns(*(as_input(array, np.int64) for array in integers), as_input(edges), as_input(centres))  # type: ignore[call-arg]


@kernel_part(inline=True)
def midpoint(low: float, high: float) -> float:
    """Return a threshold that `low` does not exceed and `high` does."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel_part(inline=True)
def _end_of_run(values: Array, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and item(values, end) == item(values, start):
        end += 1
    return end


@kernel_entry
def _place_edges(
    ordered: Array, levels: Array, max_bins: int, counts: Array, edges: Array, centres: Array
) -> int:
    """Give each value a bin if there are enough. Otherwise frequent values get one, and the rest share evenly."""
    used = 0
    for feature in range(len(ordered)):
        if levels[feature]:
            used += levels[feature] - (-levels[feature] // SET_LEVELS)
            continue
        values, n = ordered[feature], ordered.shape[1]
        while n and np.isnan(values[n - 1]):
            n -= 1
        frequent = max(2.0, n / max_bins)
        values_left = frequent_left = rare_rows_left = start = 0
        while start < n:
            end = _end_of_run(values, start, n)
            values_left += 1
            frequent_left += end - start >= frequent
            rare_rows_left += 0 if end - start >= frequent else end - start
            start = end
        n_bins = start = 0
        while start < n:
            bins_left, end = max_bins - n_bins, start
            share = rare_rows_left / max(1, bins_left - frequent_left)
            while end < n:
                run = _end_of_run(values, end, n) - end
                full = run >= frequent or end - start + run / 2 > share or values_left < bins_left
                if end > start and bins_left > 1 and full:
                    break
                end, values_left = end + run, values_left - 1
                frequent_left -= run >= frequent
                rare_rows_left -= 0 if run >= frequent else run
                if run >= frequent and bins_left > 1:
                    break
            n_bins += 1
            centres[used + n_bins] = values[(start + end) // 2]
            edges[used + n_bins] = midpoint(values[end - 1], values[min(end, n - 1)])
            start = end
        counts[feature] = max(1, n_bins)
        used += counts[feature] + 1
        edges[used - 1] = np.inf
    return used


def _encode_block(start: int, stop: int, X: Any, columns: Columns, codes: Array, first_row: int) -> None:
    encode(dense_rows(X, start, stop), columns, codes, first_row + start)


@kernel_entry
def encode(X: Array, columns: Columns, codes: Array, first_row: int) -> None:
    """Write the bins of X into `codes`, from `first_row` on."""
    width = X.shape[1]
    for tile in range(0, len(X), TILE_ROWS):
        for column in range(len(codes)):
            out = codes[column, first_row + tile : first_row + min(tile + TILE_ROWS, len(X))]
            cell, first_code = tile * width + columns.features[column], columns.first_codes[column]
            offset = columns.offsets[column]
            n_bins = columns.offsets[column + 1] - offset - 1
            for row in range(len(out)):
                x = item(X, cell + row * width)
                found = category_bin(x, float(first_code)) if first_code >= 0 else int(x == x)
                out[row] = found if found <= n_bins else 0
            # One step of a binary search for all the rows, so that no comparison waits for another.
            while first_code < 0 and n_bins > 1:
                half = n_bins // 2
                for row in range(len(out)):
                    edge = item(columns.edges, offset + half - 1 + out[row])
                    out[row] += half * (item(X, cell + row * width) > edge)
                n_bins -= half


@kernel_entry
def _transpose(source: Array, target: Array) -> None:
    for tile in range(0, len(target), TILE_ROWS):
        rows = target[tile : tile + TILE_ROWS]
        for column in range(len(source)):
            for row in range(len(rows)):
                rows[row, column] = item(source, column * len(target) + tile + row)
