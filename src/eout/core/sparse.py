"""A check on sparse matrices from outside."""

import copy
from typing import Any

import numpy as np
from scipy import sparse

from eout.core.arrays import Array
from eout.core.errors import InputError


def well_formed(X: Any) -> Any:
    """Return X, unless it is a sparse matrix with indices outside its shape or its cells.

    SciPy builds such a matrix without complaint, and both its loops and ours would run out of bounds on it.
    """
    if not sparse.issparse(X) or X.ndim != 2:
        return X
    if X.format in ("csr", "csc", "bsr"):
        lines, length = np.floor_divide(X.shape, getattr(X, "blocksize", 1))[
            :: -1 if X.format == "csc" else 1
        ]
        starts = X.indptr
        is_sound = (
            starts.shape == (lines + 1,)
            and starts[0] == 0
            and starts[-1] <= len(X.indices) == len(X.data)
            and (starts[:-1] <= starts[1:]).all()
            and _are_below(X.indices, length)
        )
        if is_sound and starts[-1] < len(X.indices):  # Cells after the last line belong to none.
            (X := copy.copy(X)).prune()
    elif X.format == "coo":
        is_sound = all(
            positions.shape == X.data.shape and _are_below(positions, length)
            for positions, length in zip(X.coords, X.shape, strict=True)
        )
    elif X.format == "lil":
        is_sound = len(X.rows) == X.shape[0] and list(map(len, X.rows)) == list(map(len, X.data))
        X = well_formed(X.tocsr()) if is_sound else X
    else:
        is_sound = True
    if not is_sound:
        raise InputError(f"The indices of this sparse matrix do not fit its cells and its shape, {X.shape}.")
    return X


def _are_below(positions: Array, limit: int) -> bool:
    # Read without their sign, negative numbers are huge, so one pass finds both faults.
    return positions.dtype.kind == "i" and positions.view(f"u{positions.itemsize}").max(initial=0) < max(
        limit, 1
    )
