"""What all linear estimators share: predictions from `coef_` and `intercept_`."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array, is_dask, require_finite_chunk
from eout.core.context import Context
from eout.core.rows import BLOCK_CELLS
from eout.estimators.base import Estimator
from eout.estimators.checks import context_for
from eout.estimators.dask_inputs import predict_lazily
from eout.estimators.inputs import check_features, require_finite
from eout.learners.linear.predictor import CACHED_CELLS, Link, decisions, places, predictions, winners

NARROW = 128  # With more columns, nearly all the time is in the product, which BLAS does as well.


class LinearModel(Estimator):
    """An estimator whose `fit` sets `coef_` (features, or outputs x features) and `intercept_`."""

    coef_: Array
    intercept_: Any
    _takes_dask = False

    def _scores(self, X: Any, link: Link | None = None) -> Array:
        if self._takes_dask and is_dask(X):
            check_is_fitted(self)
            checked = partial(predictions, require_finite_chunk)
            return predict_lazily(self, X, checked, self.coef_, self.intercept_, link)
        X = check_features(self, X, sparse=True, finite=False)
        context = context_for(getattr(self, "n_jobs", None))
        if X.size > CACHED_CELLS and (found := self._by_kernel(X, link, context)) is not None:
            return found
        return predictions(partial(require_finite, self), X, self.coef_, self.intercept_, link, context)

    def _by_kernel(self, X: Any, link: Link | None, context: Context) -> Array | None:
        """Return what `_scores` should, if a kernel suits these rows and finds nothing wrong with them."""
        coef, is_dense = self.coef_, isinstance(X, np.ndarray)
        if np.result_type(X.dtype, coef.dtype) != X.dtype or coef.shape[-1] != X.shape[1]:
            return None
        is_single = coef.size == X.shape[1]
        if is_dense and not is_single and link is places and X.flags.c_contiguous and X.shape[1] <= NARROW:
            from eout.learners.linear.score_kernels import best_classes  # Small jobs never need Numba.

            return best_classes(X, coef, self.intercept_, context)
        if not is_dense and is_single and X.dtype == np.float64 and X.size > BLOCK_CELLS // 2:
            from eout.learners.linear.score_kernels import sparse_scores

            scores = sparse_scores(X, coef.ravel(), float(np.ravel(self.intercept_)[0]), context)
            if np.isfinite(scores).all():
                scores = scores.reshape(-1, *coef.shape[:-1])
                return scores if link is None else link(scores)
        return None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(RegressorMixin, LinearModel):
    def predict(self, X: Any) -> Array:
        """Return the predicted target, or targets, of each row."""
        return self._scores(X)


class LinearClassifier(ClassifierMixin, LinearModel):
    """A linear model with one score per class, or a single score for the second of two `classes_`."""

    classes_: Array

    def decision_function(self, X: Any) -> Array:
        """Return each row's score per class. With two classes it is one score, positive for the second."""
        return self._scores(X, decisions)

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score. A tie goes to the first, so sign(0) is -1."""
        classes = getattr(self, "classes_", np.empty(0))  # Empty if unfitted.
        # Where NumPy scores the rows, its threads can also name them, unless that means copying objects.
        if (len(classes) == 2 and classes.dtype != object) or (self._takes_dask and is_dask(X)):
            return self._scores(X, partial(winners, classes))
        return classes.take(self._scores(X, places))
