"""What all linear estimators share: predictions from `coef_` and `intercept_`."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.chunks import is_dask, require_finite_chunk
from eout.estimators.base import Estimator
from eout.estimators.dask_inputs import predict_lazily
from eout.estimators.inputs import check_features, require_finite
from eout.learners.linear.predictor import Link, decisions, places, predictions, winners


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
        return predictions(partial(require_finite, self), X, self.coef_, self.intercept_, link)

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
        if classes.dtype == object and not is_dask(X):  # Threads would take turns at copying objects.
            return classes.take(self._scores(X, places))
        return self._scores(X, partial(winners, classes))
