"""Input checks, predictions and scores for the estimators that take Dask arrays and data frames."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.errors import ALL_WEIGHTS_ZERO, InputError
from eout.distributed.chunked_rows import ChunkedRows
from eout.distributed.chunks import (
    as_dask_array,
    compute,
    finite_numbers,
    held,
    map_rows,
    with_same_chunks,
)
from eout.estimators.checks import ClassWeight, class_weights, require_two_classes
from eout.estimators.inputs import check_features


def check_chunked_features(estimator: Any, X: Any, *, fitting: bool = False) -> Any:
    """Return a Dask array or data frame as an array of float64 or float32 chunks of whole rows.

    Its width and column names get the usual checks, on a stand-in row. No cell is read.
    """
    if X.ndim != 2:
        raise InputError(f"Expected a 2D array, got a {X.ndim}D Dask collection. Reshape your data.")
    if hasattr(X, "to_dask_array"):
        if others := [name for name, kind in X.dtypes.items() if not _holds_numbers(kind)]:
            raise InputError(
                f"Column {others[0]!r} of X holds {X.dtypes[others[0]]}, not numbers. Convert or drop it."
            )
        dtype: Any = np.float32 if all(kind == np.float32 for kind in X.dtypes) else np.float64
        stand_in = type(X._meta)(np.zeros((1, len(X.columns)), dtype), columns=X.columns)
        X = X.astype(dtype)
    elif math.isnan(X.shape[1]):
        raise InputError("The number of columns of X is unknown. Call X.compute_chunk_sizes() first.")
    elif type(X._meta) is not np.ndarray:
        raise InputError(f"The chunks of a Dask array must be NumPy arrays, not {type(X._meta).__name__}.")
    else:
        stand_in = np.zeros((1, X.shape[1]), X.dtype if X.dtype.kind in "cf" else np.float64)
    dtype = check_features(estimator, stand_in, fitting=fitting).dtype
    return as_dask_array(X).astype(dtype)


def check_chunked_rows(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    numeric_y: bool = False,
    several_targets: bool = False,
    hold: bool = False,
) -> ChunkedRows:
    """Return the rows to fit to. y and the weights may be Dask's or in memory, and chunked in any way.

    A bad target or weight is refused by the first pass that reads it. X's cells are not checked: call
    `require_finite` on the rows if the solver would not notice. `hold` is for fits of many passes.
    """
    if y is None and estimator.__sklearn_tags__().target_tags.required:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    X, y, weights = with_same_chunks(check_chunked_features(estimator, X, fitting=True), y, sample_weight)
    if y is not None and y.ndim != 1 and not (several_targets and y.ndim == 2):
        column_or_1d(np.zeros((1, *y.shape[1:])), warn=True)
        y = y[:, 0]
    if numeric_y:
        y = y.map_blocks(finite_numbers, "y", meta=np.empty((0,) * y.ndim))
    return ChunkedRows(*(held(X, y, weights) if hold else (X, y, weights)))


def encode_chunked_classes(
    rows: ChunkedRows, class_weight: ClassWeight, context: Context, *, by_rows: bool = False
) -> tuple[Array, ChunkedRows]:
    """Return the sorted classes, and rows of class positions with `class_weight` in their weights.

    It takes one pass over y and the weights. With `by_rows`, "balanced" counts rows whatever their weights.
    """
    counts, weights = rows.count_labels(context)
    is_text = any(isinstance(label, str) for label in counts)
    classes = np.unique(np.array(list(counts), object if is_text and rows.y.dtype == object else None))
    check_classification_targets(classes[:2])
    require_two_classes(classes)
    totals = np.array([[by_label[label] for label in classes] for by_label in (counts, weights)], np.float64)
    if not totals[1].any():
        raise InputError(ALL_WEIGHTS_ZERO)
    factors = None
    if class_weight is not None:
        factors = class_weights(class_weight, classes, np.arange(len(classes)), totals[0 if by_rows else 1])
        if not 0 < factors @ totals[1] < np.inf:
            raise InputError("class_weight must leave the rows a finite total weight above zero.")
    return classes, rows.encoded(classes, totals, factors)


def predict_lazily(estimator: Any, X: Any, function: Callable[..., Array], *model: Any) -> Any:
    """Return the Dask array of `function(chunk, *model, context)`. Keep `function` clear of scikit-learn."""
    return map_rows(function, check_chunked_features(estimator, X), *model)


class ChunkedClassifierMixin(ClassifierMixin):
    """Scores a Dask array where it lies. `predict` must return a Dask array for one."""

    _takes_dask = True
    predict: Callable[[Any], Any]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the weighted share of rows that are classified correctly."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        predicted, y, weights = with_same_chunks(self.predict(X), y, sample_weight)
        return float(_mean(predicted == _shaped_like(predicted, y), weights).compute())


class ChunkedRegressorMixin(RegressorMixin):
    """Scores a Dask array where it lies. `predict` must return a Dask array for one."""

    _takes_dask = True
    predict: Callable[[Any], Any]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R squared, averaged over the targets."""
        if not is_dask(X):
            return super().score(X, y, sample_weight)
        predicted, y, weights = with_same_chunks(self.predict(X), y, sample_weight)
        y = _shaped_like(predicted, y.map_blocks(finite_numbers, "y", meta=np.empty((0,) * y.ndim)))
        squares = (y - predicted) ** 2, (y - _mean(y, weights)) ** 2
        error, spread = np.sqrt(compute(*(_mean(each, weights) for each in squares))).reshape(2, -1)
        # Two rows with this error and spread leave the conventions for a constant target to scikit-learn.
        return r2_score([-spread, spread], [error - spread, error + spread])


def _holds_numbers(dtype: Any) -> bool:
    """Objects and categories may be numbers too, which converting them will show."""
    return dtype.kind not in "mMSU" and not str(dtype).startswith("str")


def _shaped_like(predicted: Any, y: Any) -> Any:
    if y.size != predicted.size:
        raise InputError(f"y has shape {y.shape}, but the predictions have shape {predicted.shape}.")
    return y if y.ndim == predicted.ndim else y[:, 0] if y.ndim == 2 else y[:, None]


def _mean(values: Any, weights: Any) -> Any:
    if weights is None:
        return values.mean(axis=0)
    return (values.T * weights).sum(axis=-1) / weights.sum()
