"""A fitted linear model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.chunks import require_finite_chunk
from eout.core.context import Context
from eout.core.rows import BLOCK_CELLS, row_range
from eout.core.stored import stored_array
from eout.core.threads import run_blocks, serial_blas

CACHED_CELLS = 2**16  # So many cells, converted to float64, stay in a core's own cache.

Link = Callable[[Array], Array]  # From scores to what is predicted.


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


@np.errstate(invalid="ignore")
def predict_chunk(
    X: Array, coef: Array, intercept: Array | float, link: Link | None, context: Context
) -> Array:
    scores = linear_scores(X, coef, intercept, context)
    if not np.isfinite(scores).all():
        require_finite_chunk(X)
    return scores if link is None else link(scores)


def decisions(scores: Array) -> Array:
    return scores.ravel() if scores.shape[1:] == (1,) else scores


def winners(classes: Array, scores: Array) -> Array:
    """Return the class with the highest score, or the second of two where the one score is positive."""
    scores = decisions(scores)
    return classes.take((scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1))


def log_softmax(scores: Array) -> Array:
    if scores.shape[1] == 1:
        return np.minimum(np.hstack([-scores, scores]), 0) - np.log1p(np.exp(-np.abs(scores)))
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))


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
