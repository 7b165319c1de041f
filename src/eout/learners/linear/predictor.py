"""A fitted linear model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import BLOCK_CELLS, row_range
from eout.core.stored import stored_array
from eout.core.threads import run_blocks, serial_blas

CACHED_CELLS = 2**16  # So many cells, converted to float64, stay in a core's own cache.


@dataclass(frozen=True)
class LinearPredictor:
    """Scores are `X @ coef.T + intercept`."""

    kind: ClassVar[str] = "linear"
    coef: Array  # outputs x features
    intercept: Array  # outputs

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def scores(self, X: Any, context: Context) -> Array:
        return linear_scores(X, self.coef, self.intercept, context).astype(np.float64, copy=False)

    def to_arrays(self) -> dict[str, Array]:
        return {"coef": self.coef, "intercept": self.intercept}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        coef = stored_array(arrays, "coef", np.float64, (None, n_features))
        return cls(coef, stored_array(arrays, "intercept", np.float64, (len(coef),)))


def linear_scores(X: Any, coef: Array, intercept: Array | float, context: Context | None = None) -> Array:
    """Return `X @ coef.T + intercept` for a dense or CSR `X`, on all cores unless `context` says less."""
    if X.size <= CACHED_CELLS:  # The size of a sparse matrix is the number of its stored cells.
        return X @ coef.T + intercept
    out = np.empty((X.shape[0], *coef.shape[:-1]), np.result_type(X.dtype, coef.dtype))
    weights = np.ascontiguousarray(coef.T, out.dtype)
    block_rows = max(1, BLOCK_CELLS * X.shape[0] // X.size)
    with serial_blas():
        arguments = X, weights, intercept, out
        run_blocks(_score_rows, len(out), *arguments, block_rows=block_rows, context=context or Context())
    return out


def _score_rows(start: int, stop: int, X: Any, weights: Array, intercept: Array | float, out: Array) -> None:
    X, out = row_range(X, start, stop), out[start:stop]
    if isinstance(X, np.ndarray):
        step = len(X) if X.dtype == out.dtype else max(1, CACHED_CELLS // X.shape[1])
        for first in range(0, len(X), step):
            part = slice(first, first + step)
            np.matmul(X[part].astype(out.dtype, copy=False), weights, out=out[part])
    else:
        out[:] = X @ weights
    out += intercept
