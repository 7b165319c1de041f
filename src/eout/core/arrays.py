"""Array types, and the one form in which kernels receive their inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


def as_input(values: ArrayLike, dtype: DTypeLike = np.float64) -> Array:
    """Return a C-contiguous, read-only view of `values`, copying only if it must.

    Numba compiles once per dtype, layout and read-only flag, so every input gets the same three.
    """
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view


def is_dask(value: Any) -> bool:
    """Tell whether `value` is a Dask array, data frame or series."""
    return hasattr(type(value), "__dask_graph__") and type(value).__module__.startswith("dask.")
