"""What a model remembers of its training rows, in order to notice drift and copies later."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.stored import require, stored_array
from eout.model.coarse import LEAST_SHOWN_ROWS, coarsened
from eout.model.inputs import Inputs, Schema
from eout.model.texts import with_texts

N_CELLS = 11  # Ten for values and the last for gaps.
MOST_SORTED_ROWS = 100_000
MOST_SLICES = 64
MOST_SLICE_CELLS = 2**19


@dataclass(frozen=True)
class Profile:
    """How the rows spread over a few cells of each number and each category."""

    edges: Array  # The deciles of each number, rounded.
    common_levels: Array  # The commonest levels of each category; the others share a cell.
    counts: Array  # Rows in each cell: numbers first, then categories.
    slices: Array  # Each number's means within equal slices of its sorted values; a power of two of them.
    records: Array  # Sorted hashes of the training records; none where equal rows could be chance.

    @classmethod
    def of(cls, inputs: Inputs, records: Array) -> Self:
        edges = np.zeros((inputs.numbers.shape[1], N_CELLS - 2))
        slices = np.zeros((len(edges), _count_slices(len(inputs.numbers), max(1, len(edges)))))
        for position, values in enumerate(inputs.numbers[:: len(inputs.numbers) // MOST_SORTED_ROWS + 1].T):
            if len(known := np.sort(values[~np.isnan(values)])):
                rounded = coarsened(known)
                edges[position] = rounded[np.arange(1, N_CELLS - 1) * len(known) // (N_CELLS - 1)]
                means = _slice_means(known if len(known) >= LEAST_SHOWN_ROWS else rounded, len(edges))
                slices[position] = means.repeat(slices.shape[1] // len(means))
        common_levels = np.empty((inputs.codes.shape[1], N_CELLS - 2), dtype=np.int64)
        for position, codes in enumerate(inputs.codes.T):
            frequencies = np.bincount(codes[codes >= 0], minlength=N_CELLS)
            common_levels[position] = np.argsort(-frequencies, kind="stable")[: N_CELLS - 2]
        return cls(edges, common_levels, _count_cells(inputs, edges, common_levels), slices, records)

    def to_arrays(self) -> dict[str, Array]:
        """Return what a model file may hold."""
        return vars(self) | {"records": self.records[:0]}

    def background(self, schema: Schema, n_rows: int) -> Inputs:
        """Make up rows, a power of two of them, in which each column is spread as in training, and texts are empty."""
        rng, (n_numbers, n_slices) = np.random.default_rng(0), self.slices.shape
        slices = self.slices.repeat(max(1, n_rows // n_slices), axis=1)
        numbers = (slices / (each := slices.shape[1] // n_rows)).reshape(n_numbers, n_rows, each).sum(axis=2)
        shares = self.counts / self.counts.sum(axis=1, keepdims=True).clip(min=1)
        is_gap = np.diff(np.round(shares[:n_numbers, -1:] * np.arange(n_rows + 1))) > 0
        numbers[is_gap] = np.nan
        codes = np.empty((len(schema.categories), n_rows), dtype=np.int32)
        for own, column, common, cells in zip(
            codes, schema.categories, self.common_levels, shares[n_numbers:], strict=True
        ):
            cell = cells.cumsum().searchsorted((np.arange(n_rows) + 0.5) / n_rows).clip(max=N_CELLS - 1)
            own[:] = np.append(np.minimum(common, len(column.levels) - 1), [-2, -1])[cell]
            if len(others := np.setdiff1d(np.arange(len(column.levels)), common)):
                own[own == -2] = np.resize(rng.permutation(others), np.count_nonzero(own == -2))
        texts = np.full((n_rows, len(schema.texts)), "", dtype=object)
        words = with_texts(np.zeros((n_rows, len(schema.words)), dtype=bool), texts)
        return Inputs(rng.permuted(numbers, axis=1).T, rng.permuted(codes, axis=1).T, words)

    def count(self, inputs: Inputs) -> Array:
        """Return the counts of other rows in the same cells."""
        return _count_cells(inputs, self.edges, self.common_levels)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        n_numbers, n_categories = len(schema.numbers), len(schema.categories)
        edges = stored_array(arrays, "edges", np.float64, (n_numbers, N_CELLS - 2))
        slices = np.delete(edges, 4, axis=1)  # Format 1 has only the deciles.
        if "slices" in arrays:
            slices = stored_array(arrays, "slices", np.float64, (n_numbers, None))
            require(slices.shape[1].bit_count() == 1, "its profile is cut wrongly")
        return cls(
            edges,
            stored_array(arrays, "common_levels", np.int64, (n_categories, N_CELLS - 2), within=(0, 2**31)),
            stored_array(arrays, "counts", np.int64, (n_numbers + n_categories, N_CELLS), within=(0, 2**53)),
            slices,
            stored_array(arrays, "records", np.uint64, (None,)),
        )


def _count_slices(n_rows: int, n_numbers: int) -> int:
    most = min(MOST_SLICES, n_rows // LEAST_SHOWN_ROWS, MOST_SLICE_CELLS // n_numbers)
    return 1 << max(0, most.bit_length() - 1)


def _slice_means(ordered: Array, n_numbers: int) -> Array:
    n_slices = _count_slices(len(ordered), n_numbers)
    bounds = np.arange(n_slices + 1) * len(ordered) // n_slices
    first, last, sizes = ordered[bounds[:-1]], ordered[bounds[1:] - 1], np.diff(bounds)
    return np.where(first == last, first, np.add.reduceat(ordered / sizes.repeat(sizes), bounds[:-1]))


def _count_cells(inputs: Inputs, edges: Array, common_levels: Array) -> Array:
    counts = []
    for values, deciles in zip(inputs.numbers.T, edges, strict=True):
        gaps = np.count_nonzero(np.isnan(values))
        up_to = [np.count_nonzero(values <= edge) for edge in deciles]
        counts.append([*np.diff([0, *up_to, len(values) - gaps]), gaps])
    for codes, levels in zip(inputs.codes.T, common_levels, strict=True):
        *common, gaps = (np.count_nonzero(codes == level) for level in (*levels, -1))
        counts.append([*common, len(codes) - sum(common) - gaps, gaps])
    return np.array(counts, dtype=np.int64).reshape(-1, N_CELLS)
