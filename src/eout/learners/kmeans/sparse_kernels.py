"""Distances from CSR rows to centres. Centres are stored by column, so that one cell serves eight at once."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.simd.vectors import choose, item, load, store

TILE = 8


@kernel
def by_columns(centers: Array, used: Array, out: Array) -> None:
    """Fill the first lines of `out` with -2 times the `used` columns of the centres."""
    for first in range(0, len(used), 64):  # So many lines stay in the cache while each centre is visited.
        for c in range(len(centers)):
            for line in range(first, min(first + 64, len(used))):
                out[np.uintp(line), c] = -2 * centers[c, np.uintp(used[np.uintp(line)])]


@kernel
def least(scores: Array, k: int, out: Array) -> bool:
    """Write the position of the least of each row's first k scores, and say whether those are all finite."""
    finite = True
    for row in range(len(out)):
        best, label = scores[row, 0], 0
        for c in range(1, k):
            label = choose(scores[row, c] < best, c, label)
            best = min(best, scores[row, c])
        out[row] = label
        finite &= abs(best) < np.inf
    return finite


@kernel(fuse=True)
def scores(start: int, stop: int, csr: Any, columns: Array, out: Array) -> None:
    """Write each row's squared distances to the centres, less its own squared norm, from `out[0]` on.

    The last line of `columns` holds the centres' squared norms.
    """
    values, indices, pointers = csr
    width = columns.shape[1]
    for row in range(start, stop):
        for first in range(0, width, TILE):
            total = load(columns, columns.size - width + first, TILE)
            for cell in range(pointers[row], pointers[row + 1]):
                total = total + load(columns, item(indices, cell) * width + first, TILE) * item(values, cell)
            store(out, (row - start) * width + first, total)


@kernel(fuse=True)
def transfer(csr: Any, weights: Array, old: Array, new: Array, cluster_sums: Array) -> int:
    """Do what the dense `transfer` does, with no shift."""
    values, indices, pointers = csr
    d, n_moved = cluster_sums.shape[1] - 3, 0
    for row in range(len(old)):
        if old[row] != new[row]:
            weight = weights[row] if len(weights) else 1.0
            for label, sign in (old[row], -1.0), (new[row], 1.0):
                if label >= 0 and weight > 0:
                    norm = 0.0
                    for cell in range(pointers[row], pointers[row + 1]):
                        cluster_sums[label, np.uintp(item(indices, cell))] += (
                            sign * weight * item(values, cell)
                        )
                        norm += item(values, cell) ** 2
                    cluster_sums[label, d] += sign * weight
                    cluster_sums[label, d + 1] += sign
                    cluster_sums[label, d + 2] += sign * weight * norm
            old[row] = new[row]
            n_moved += 1
    return n_moved
