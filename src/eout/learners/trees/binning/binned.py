"""Turn a table into small whole numbers once, for every tree that will be grown on it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.aligned import aligned
from eout.core.simd.vectors import item
from eout.core.threads import run_blocks
from eout.learners.trees.binning.edges import (
    BLOCK_CELLS,
    SET_LEVELS,
    TILE_ROWS,
    BinnedColumns,
    encode_block,
    new_columns,
)

BYTE_BINS = 255  # The most that boosting takes.
MAX_BINS = 2**16 - 2
MAX_CATEGORIES = 16 * SET_LEVELS
MAX_ROWS = 2**30 - 1
SAMPLE_ROWS = 200_000
GAP_SHARE = 0.125


@dataclass(frozen=True)
class Binned:
    """A table as the numbers of its bins."""

    n_features: int
    columns: BinnedColumns
    codes: Array  # columns x rows

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @property
    def has_missing(self) -> bool:
        return bool(self.codes.min() == 0)

    @cached_property
    def codes_by_row(self) -> Array:
        """The codes again, rows x columns, for boosting's histograms."""
        n_columns = len(self.codes)
        # A little padding keeps a row from straddling two cache lines.
        padded = 1 << (n_columns - 1).bit_length()
        by_row = aligned(
            (self.n_rows, padded if 4 * padded <= 5 * n_columns <= 320 else n_columns), np.uint8, zeroed=True
        )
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
    weights: Array | None = None,
    appended: Sequence[Any] = (),
) -> Binned:
    """Bin a dense or CSR matrix in which NaN is missing.

    `n_categories` is 0 for a feature that holds numbers, and n for one that holds codes 0 to n - 1.
    Only those of `rows` that have weight have a say in where bins end.
    The rows of the `appended` matrices follow those of X.
    """
    levels = np.zeros(X.shape[1], np.int64) if n_categories is None else np.asarray(n_categories, np.int64)
    _check_size(sum(part.shape[0] for part in (X, *appended)), levels, context)
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights) if rows is None else rows[weights[rows] > 0]
    picks = sample_rows(X.shape[0] if rows is None else len(rows))
    columns = plan_columns(X, levels, max_bins, context, picks if rows is None else rows[picks])
    return encode_rows(
        [(part.__getitem__, part.shape[0]) for part in (X, *appended)], columns, context, max_bins
    )


def bin_blocks(
    features_of: Callable[[Any], Array],
    n_rows: int,
    n_categories: ArrayLike,
    context: Context,
    *,
    max_bins: int = BYTE_BINS,
) -> Binned:
    """Do as `bin_features` does for a matrix that is never whole: `features_of` gives a slice or an index of rows."""
    levels = np.asarray(n_categories, np.int64)
    _check_size(n_rows, levels, context)
    sample = features_of(sample_rows(n_rows))
    columns = plan_columns(sample, levels, max_bins, context)
    source = sample.__getitem__ if len(sample) == n_rows else features_of
    return encode_rows([(source, n_rows)], columns, context, max_bins, block_cells=8 * BLOCK_CELLS)


def check_limits(n_rows: int, levels: Array) -> None:
    if levels.max() > MAX_CATEGORIES or n_rows > MAX_ROWS:
        raise InputError(f"Trees take at most {MAX_CATEGORIES:,} categories a column and {MAX_ROWS:,} rows.")


def _check_size(n_rows: int, levels: Array, context: Context) -> None:
    check_limits(n_rows, levels)
    context.require_memory(2 * n_rows * len(levels), "Binning the table", "Use fewer rows or columns.")


def sample_rows(n_rows: int) -> Array | slice:
    """Pick one row from each of SAMPLE_ROWS equal stretches, so that no order of rows misleads."""
    if n_rows <= SAMPLE_ROWS:
        return slice(0, n_rows)
    bounds = np.arange(SAMPLE_ROWS + 1) * n_rows // SAMPLE_ROWS
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def encode_rows(
    sources: Sequence[tuple[Callable[[slice], Any], int]],
    columns: BinnedColumns,
    context: Context,
    max_bins: int = BYTE_BINS,
    block_cells: int = BLOCK_CELLS,
) -> Binned:
    """Bin the rows of one source after another. Each is a way to get a slice of rows, and their number."""
    dtype, n_features = np.uint8 if max_bins <= BYTE_BINS else np.uint16, int(columns.features[-1]) + 1
    codes, first = np.empty((len(columns.features), sum(n_rows for _, n_rows in sources)), dtype), 0

    def encode(start: int, stop: int, rows_of: Callable[[slice], Any], first: int) -> None:
        encode_block(0, stop - start, rows_of(slice(start, stop)), columns, codes, first + start)

    for rows_of, n_rows in sources:
        run_blocks(
            encode, n_rows, rows_of, first, block_rows=max(64, block_cells // n_features), context=context
        )
        first += n_rows
    return Binned(n_features, columns, as_input(codes, dtype))


def plan_columns(
    X: Any, levels: Array, max_bins: int, context: Context, sample: Array | slice = slice(None)
) -> BinnedColumns:
    """Decide where the bins end, from all rows of X or an index of some."""
    n_sampled = X.shape[0] if isinstance(sample, slice) else len(sample)
    if not isinstance(X, np.ndarray):
        X, sample = X[sample].tocsc(), slice(None)

    def plan(start: int, stop: int) -> tuple[Array, Array, Array]:
        block = X[sample, start:stop]
        ordered = np.array(
            (block if isinstance(block, np.ndarray) else block.toarray()).T, np.float64, order="C"
        )
        ordered.sort()
        starts = np.arange(len(ordered) + 1) * n_sampled
        return place_edges(ordered.ravel(), starts, np.zeros(len(ordered)), levels[start:stop], max_bins)

    parts = run_blocks(
        plan, len(levels), block_rows=max(2, BLOCK_CELLS // max(n_sampled, 256)), context=context
    )
    counts, edges, centres = map(np.concatenate, zip(*parts, strict=True))
    features = np.repeat(np.arange(len(levels)), np.maximum(1, -(-levels // SET_LEVELS)))
    first_codes = SET_LEVELS * (np.arange(len(features)) - np.searchsorted(features, features))
    is_category = levels[features] > 0
    n_bins = np.where(is_category, np.minimum(levels[features] - first_codes, SET_LEVELS), counts[features])
    return new_columns(features, np.where(is_category, first_codes, -1), n_bins, edges, centres)


def place_edges(
    ordered: Array, starts: Array, n_zeros: Array, levels: Array, max_bins: int
) -> tuple[Array, Array, Array]:
    """Return each feature's number of bins, and their edges and centres end to end.

    The features' sorted values follow each other in `ordered`, which is overwritten. Where a feature has
    `n_zeros`, one zero stands for so many.
    """
    lengths, counts = np.diff(starts), np.empty(len(levels), np.int64)
    edges, centres = np.zeros((2, (np.minimum(lengths, max_bins) + 2 + 2 * levels).sum()))
    starts, n_zeros, levels = (as_input(each, np.int64) for each in (starts, n_zeros, levels))
    used = _place_edges(
        ordered, starts, n_zeros, levels, max_bins, np.empty(lengths.max()), counts, edges, centres
    )
    return counts, edges[:used].copy(), centres[:used].copy()


@kernel_part(inline=True)
def midpoint(low: float, high: float) -> float:
    """Return a threshold that `low` does not exceed and `high` does."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@kernel_part(inline=True)
def _weigh_values(values: Array, more_zeros: int, masses: Array) -> Any:
    """Keep one of each of the sorted values, give each a claim to bins, and return their number.

    The claim is its count, plus a little for the gap before it, so that a long tail is not one bin.
    """
    n = len(values)
    while n and np.isnan(values[n - 1]):
        n -= 1
    if not n:
        return 0
    per_gap = GAP_SHARE * (n + more_zeros) / (values[n - 1] - values[0])
    last, previous, mass = np.uint64(0), values[0], 0.0
    for i in range(n):
        value = values[i]
        if value != previous:
            mass = (value - previous) * per_gap
            last, mass = (
                last + np.uint64(1),
                mass if mass <= n + more_zeros else 0.0,
            )  # Infinities make no claim.
        mass, previous = mass + (1 + more_zeros * (value == 0)), value
        values[last], masses[last] = value, mass
    return np.int64(last) + 1


@kernel_part(inline=True)
def _cut_column(values: Array, masses: Array, max_bins: int, edges: Array, centres: Array) -> int:
    """Give each value a bin if there are enough. Otherwise heavy values get one, and the rest share evenly."""
    n, total = len(values), 0.0
    for i in range(n):
        total += masses[i]
    heavy, heavy_left, light_left = max(2.0, total / max_bins), 0, 0.0
    for i in range(n):
        heavy_left, light_left = (
            heavy_left + (masses[i] >= heavy),
            light_left + masses[i] * (masses[i] < heavy),
        )
    n_bins = start = 0
    while start < n:
        bins_left, end, mass = max_bins - n_bins, start + 1, masses[start]
        if bins_left == 1:
            end = n
        elif mass >= heavy:
            heavy_left -= 1
        else:
            share = light_left / max(1, bins_left - heavy_left)
            while n - end >= bins_left and item(masses, end) < min(heavy, 2 * (share - mass)):
                end, mass = end + 1, mass + item(masses, end)
            light_left -= mass
        n_bins += 1
        centres[n_bins], edges[n_bins] = (
            values[(start + end) // 2],
            midpoint(values[end - 1], values[min(end, n - 1)]),
        )
        start = end
    edges[max(1, n_bins)] = np.inf
    return max(1, n_bins)


@kernel_entry
def _place_edges(
    ordered: Array,
    starts: Array,
    n_zeros: Array,
    levels: Array,
    max_bins: int,
    masses: Array,
    counts: Array,
    edges: Array,
    centres: Array,
) -> int:
    used = 0
    for feature in range(len(levels)):
        if levels[feature]:
            used += levels[feature] - (-levels[feature] // SET_LEVELS)
        else:
            values = ordered[starts[feature] : starts[feature + 1]]
            values = values[: _weigh_values(values, max(0, n_zeros[feature] - 1), masses)]
            counts[feature] = _cut_column(values, masses, max_bins, edges[used:], centres[used:])
            used += counts[feature] + 1
    return used


@kernel_entry
def _transpose(source: Array, target: Array) -> None:
    for tile in range(0, len(target), TILE_ROWS):
        rows = target[tile : tile + TILE_ROWS]
        for column in range(len(source)):
            for row in range(len(rows)):
                rows[row, column] = item(source, column * len(target) + tile + row)
