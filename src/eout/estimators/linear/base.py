"""What all linear estimators share: predictions from `coef_` and `intercept_`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from eout.core.arrays import Array
from eout.estimators.inputs import check_features, require_finite
from eout.learners.linear.predictor import linear_scores


class LinearModel(BaseEstimator):
    """An estimator whose `fit` sets `coef_` (features, or outputs x features) and `intercept_`."""

    coef_: Array
    intercept_: Any

    def _scores(self, X: Any) -> Array:
        X = check_features(self, X, sparse=True, finite=False)
        with np.errstate(invalid="ignore"):
            scores = linear_scores(X, self.coef_, self.intercept_)
        if not np.isfinite(scores).all():  # A bad cell spoils its row's score, which saves a pass over X.
            require_finite(self, X)
        return scores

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
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1:] == (1,) else scores

    def predict(self, X: Any) -> Array:
        """Return the class with the highest score. A tie goes to the first, so sign(0) is -1."""
        scores = self.decision_function(X)
        return self.classes_.take((scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1))
