"""Array types, and the one form in which kernels receive their inputs."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from eout.core.errors import InputError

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


def require_finite_chunk(values: Array, name: str = "X", *, allow_nan: bool = False) -> None:
    """Refuse NaN and infinity as scikit-learn does, which workers do not import."""
    if np.isfinite(values).all():
        return
    if not allow_nan and np.isnan(values).any():
        raise InputError(f"Input {name} contains NaN.")
    if np.isinf(values).any():
        raise InputError(f"Input {name} contains infinity or a value too large for {values.dtype!r}.")
