"""Checks on arrays that come out of a model file. Kernels do not check bounds, so these must."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import DTypeLike

from eout.core.arrays import Array, as_input
from eout.core.errors import InputError


def require(condition: object, fault: str) -> None:
    """Raise `InputError(fault)` unless `condition` holds. The loader adds the file's name."""
    if not condition:
        raise InputError(fault)


def stored_array(
    arrays: Mapping[str, Array],
    name: str,
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    *,
    within: tuple[float, float] | None = None,
    finite: bool = True,
) -> Array:
    """Return `arrays[name]`, read-only, once it has this dtype and shape (None is any length).

    Every value must lie `within` the two bounds, both included.
    """
    require(name in arrays, f"the array {name!r} is missing")
    array = arrays[name]
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    require(array.dtype == dtype and fits, f"the array {name!r} has the wrong type or size")
    require(not finite or np.isfinite(array).all(), f"the array {name!r} is not finite")
    if within is not None and array.size:
        require(within[0] <= array.min() and array.max() <= within[1], f"the array {name!r} is out of range")
    return as_input(array, dtype).reshape(array.shape)
