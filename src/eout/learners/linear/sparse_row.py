"""What kernels do with a row of a CSR matrix, whose cells run from `start` to `stop`."""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.simd.vectors import item, prefetch

MOST_FETCHED = 512  # Cells. On longer rows the processor soon fetches ahead by itself.


@kernel_part(inline=True)
def sparse_fetch(values: Array, columns: Array, start: int, usual: int) -> None:
    """Ask early for a row of the `usual` length. A loop of its own length would end in a mispredicted branch."""
    for k in range(start, start + min(usual + 16, MOST_FETCHED), 16):
        prefetch(values, k)
        prefetch(values, k + 8)
        prefetch(columns, k)


@kernel_part(inline=True)
def sparse_dot(values: Array, columns: Array, start: int, stop: int, w: Array, first: int) -> float:
    """Return the row's product with the weights that begin at `w[first]`.

    Four sums hide the wait for each addition. Gathering into vectors is slower on rows as short as texts.
    """
    a = b = c = d = 0.0
    while start + 4 <= stop:
        a += item(values, start) * item(w, first + item(columns, start))
        b += item(values, start + 1) * item(w, first + item(columns, start + 1))
        c += item(values, start + 2) * item(w, first + item(columns, start + 2))
        d += item(values, start + 3) * item(w, first + item(columns, start + 3))
        start += 4
    for k in range(start, start + (stop - start & 3)):
        a += item(values, k) * item(w, first + item(columns, k))
    return a + b + (c + d)


@kernel_part(inline=True)
def sparse_add(
    values: Array, columns: Array, start: int, stop: int, size: float, w: Array, first: int
) -> None:
    for k in range(start, stop):
        w[np.uintp(first + item(columns, k))] += size * item(values, k)
