"""What a model remembers of its training rows, in order to notice drift and copies later."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.stored import stored_array
from eout.model.coarse import coarsened
from eout.model.inputs import Inputs, Schema

N_CELLS = 11  # Ten for values and the last for gaps.
MOST_SORTED_ROWS = 100_000


@dataclass(frozen=True)
class Profile:
    """How the rows spread over a few cells of each number and each category."""

    edges: Array  # The deciles of each number, rounded.
    common_levels: Array  # The commonest levels of each category; the others share a cell.
    counts: Array  # Rows in each cell: numbers first, then categories.
    records: Array  # Sorted hashes of the training records; none where equal rows could be chance.

    @classmethod
    def of(cls, inputs: Inputs, records: Array) -> Self:
        edges = np.zeros((inputs.numbers.shape[1], N_CELLS - 2))
        for position, values in enumerate(inputs.numbers[:: len(inputs.numbers) // MOST_SORTED_ROWS + 1].T):
            if len(known := np.sort(values[~np.isnan(values)])):
                edges[position] = coarsened(known)[np.arange(1, N_CELLS - 1) * len(known) // (N_CELLS - 1)]
        common_levels = np.empty((inputs.codes.shape[1], N_CELLS - 2), dtype=np.int64)
        for position, codes in enumerate(inputs.codes.T):
            frequencies = np.bincount(codes[codes >= 0], minlength=N_CELLS)
            common_levels[position] = np.argsort(-frequencies, kind="stable")[: N_CELLS - 2]
        return cls(edges, common_levels, _count_cells(inputs, edges, common_levels), records)

    def to_arrays(self) -> dict[str, Array]:
        """Return what a model file may hold."""
        return vars(self) | {"records": self.records[:0]}

    def count(self, inputs: Inputs) -> Array:
        """Return the counts of other rows in the same cells."""
        return _count_cells(inputs, self.edges, self.common_levels)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], schema: Schema) -> Self:
        n_numbers, n_categories = len(schema.numbers), len(schema.categories)
        return cls(
            stored_array(arrays, "edges", np.float64, (n_numbers, N_CELLS - 2)),
            stored_array(arrays, "common_levels", np.int64, (n_categories, N_CELLS - 2), within=(0, 2**31)),
            stored_array(arrays, "counts", np.int64, (n_numbers + n_categories, N_CELLS), within=(0, 2**53)),
            stored_array(arrays, "records", np.uint64, (None,)),
        )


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
