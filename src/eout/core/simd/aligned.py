"""Arrays for kernels that load whole vectors."""

import math

import numpy as np
from numpy.typing import DTypeLike

from eout.core.arrays import Array

CACHE_LINE = 64
LEAST_CELLS = 256  # With fewer, finding the address of scratch takes longer than it saves.


def aligned(shape: tuple[int, ...], dtype: DTypeLike, *, zeroed: bool = False) -> Array:
    """Return an array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    if size <= LEAST_CELLS and not zeroed:
        return np.empty(shape, dtype)
    cells: Array = (np.zeros if zeroed else np.empty)(size + CACHE_LINE, dtype)
    first = -cells.ctypes.data % CACHE_LINE // cells.itemsize
    return cells[first : first + size].reshape(shape)
