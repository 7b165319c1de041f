"""Arrays for kernels that load whole vectors."""

import math

import numpy as np

from eout.core.arrays import Array

LEAST_CELLS = 256  # With fewer, finding the address takes longer than it saves.


def aligned(shape: tuple[int, ...], dtype: type) -> Array:
    """Return an empty array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    if size <= LEAST_CELLS:
        return np.empty(shape, dtype)
    cells: Array = np.empty(size + 16, dtype)
    first = -cells.ctypes.data % 64 // cells.itemsize
    return cells[first : first + size].reshape(shape)
