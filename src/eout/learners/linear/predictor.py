"""A fitted linear model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import BLOCK_CELLS, row_range
from eout.core.stored import stored_array
from eout.core.threads import run_blocks, serial_blas
from eout.learners.small_matmul import Offset, multiply

CACHED_CELLS = 2**16  # So many cells, converted to float64, stay in a core's own cache.
SCORE_CELLS = 4  # A further score takes about as long as reading so many cells.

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

    def size(self) -> dict[str, int]:
        return {"coefficient": self.coef.size}

    @classmethod
    def average(cls, predictors: Sequence[Self]) -> Self:
        return cls(
            np.mean([each.coef for each in predictors], 0),
            np.mean([each.intercept for each in predictors], 0),
        )

    def to_arrays(self) -> dict[str, Array]:
        return {"coef": self.coef, "intercept": self.intercept}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        coef = stored_array(arrays, "coef", np.float64, (None, n_features))
        return cls(coef, stored_array(arrays, "intercept", np.float64, (len(coef),)))


def linear_scores(X: Any, coef: Array, intercept: Array | float, context: Context | None = None) -> Array:
    """Return `X @ coef.T + intercept` for a dense or CSR `X`, on all cores unless `context` says less."""
    return linked_scores(X, coef, intercept, None, context)


def linked_scores(
    X: Any, coef: Array, intercept: Array | float, link: Link | None, context: Context | None = None
) -> Array:
    """Return `link` of the scores, taken of a piece at a time while it is in the cache."""
    n_rows, n_outputs = X.shape[0], len(coef) if coef.ndim == 2 else 1
    work = X.size + SCORE_CELLS * n_rows * (n_outputs - 1)  # A sparse matrix's size counts its stored cells.
    if work <= CACHED_CELLS:
        scores = X @ coef.T + intercept
        return scores if link is None else link(scores)
    weights = np.ascontiguousarray(coef.T, np.result_type(X.dtype, coef.dtype))
    like = np.zeros((1, *weights.shape[1:]), weights.dtype)
    like = like if link is None else link(like)
    out = np.empty((n_rows, *like.shape[1:]), like.dtype)
    is_dense, offset = isinstance(X, np.ndarray), Offset(intercept)
    step = max(1, CACHED_CELLS // max(n_outputs, X.shape[1] * (is_dense and X.dtype != weights.dtype)))

    @np.errstate(invalid="ignore")
    def run(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            last = min(first + step, stop)
            piece = row_range(X, first, last)
            scores = multiply(piece, weights) if is_dense and n_outputs > 1 else piece @ weights
            offset.add(scores, scores)
            out[first:last] = scores if link is None else link(scores)

    # An even number of blocks, which threads share better.
    n_blocks = (work // BLOCK_CELLS + 1) // 2 * 2 or 1
    if not is_dense and 2 * work > BLOCK_CELLS:  # A sparse cell costs more, but so does cutting out a block.
        n_blocks = max(2, n_blocks // 4 * 2)
    with serial_blas() if is_dense else nullcontext():
        run_blocks(run, n_rows, block_rows=-(-n_rows // n_blocks), context=context or Context())
    return out


@np.errstate(invalid="ignore")
def predictions(
    check: Callable[[Any], None],
    X: Any,
    coef: Array,
    intercept: Array | float,
    link: Link | None,
    context: Context | None = None,
) -> Array:
    """Return `linked_scores`. A bad cell spoils its row's scores, so only then must `check` look at X."""
    spoiled = []

    def watched(scores: Array) -> Array:
        if not np.isfinite(scores if scores.ndim == 1 else scores[:, 0]).all():
            spoiled.append(True)
        return scores if link is None else link(scores)

    out = linked_scores(X, coef, intercept, watched, context)
    if spoiled:
        check(X)
    return out


def decisions(scores: Array) -> Array:
    return scores.ravel() if scores.shape[1:] == (1,) else scores


def places(scores: Array) -> Array:
    """Return the position of the highest score, or 1 where the only score is positive."""
    scores = decisions(scores)
    return (scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1)


def winners(classes: Array, scores: Array) -> Array:
    return classes.take(places(scores))


def log_softmax(scores: Array) -> Array:
    if scores.shape[1] == 1:
        return np.minimum(np.hstack([-scores, scores]), 0) - np.log1p(np.exp(-np.abs(scores)))
    scores = scores - scores.max(axis=1, keepdims=True)
    return scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
