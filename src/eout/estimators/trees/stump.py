"""The decision stump."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from eout.core.arrays import Array
from eout.estimators.base import Estimator
from eout.estimators.checks import check_weights, context_for, encode_classes
from eout.estimators.inputs import check_features, check_training_rows
from eout.learners.trees.adaboost.sparse_stump import search_stumps
from eout.learners.trees.adaboost.stump import Stump


class DecisionStump(ClassifierMixin, Estimator):
    """One threshold on one feature, with the least weighted 0/1 error (Iba and Langley, 1992).

    The search is exact. Thresholds lie midway between neighbouring values, or at minus infinity for a
    constant. Of equally good stumps a constant wins, then the first feature, then the lowest threshold.
    NaN is missing, and goes to the side that gives the lower error.

    Parameters
    ----------
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    feature_, threshold_ : int, float
    left_class_, right_class_
        The predictions for `x[feature_] <= threshold_` and for `x[feature_] > threshold_`.
    sign_ : int
        With two classes, the s of `s * sign(x[feature_] - threshold_)`, where +1 is `classes_[1]`.
    missing_go_to_left_ : bool
    error_ : float
        The weighted share of training rows that it gets wrong.
    classes_, feature_importances_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> stump = DecisionStump().fit([[1], [2], [3], [4], [5]], [1, 1, -1, -1, 1])
    >>> stump.threshold_, stump.sign_, round(stump.error_, 2)
    (2.5, -1, 0.2)
    """

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = check_training_rows(self, X, y, sparse=True, finite="allow-nan")
        classes, codes = encode_classes(y)
        X, codes, weights = rows_with_weight(X, codes, check_weights(sample_weight, len(y)))
        stump, _ = search_stumps(X, codes, len(classes), context_for(self.n_jobs)).fit(weights)
        return self._adopt(stump, classes, X.shape[1])

    def _adopt(self, stump: Stump, classes: Array, n_features: int) -> Self:
        self.classes_, self.n_features_in_ = classes, n_features
        self.feature_, self.threshold_, self.error_ = stump.feature, stump.threshold, stump.error
        self.left_class_, self.right_class_ = classes[stump.classes[0]], classes[stump.classes[-1]]
        self.missing_go_to_left_, self._is_constant = stump.missing_left, len(stump.classes) == 1
        self._sides = classes[[stump.classes[0], stump.classes[-1]]]
        return self

    @property
    def sign_(self) -> int:
        if len(self.classes_) != 2:
            raise AttributeError("sign_ exists only for two classes.")
        return 1 if self.right_class_ == self.classes_[1] else -1

    @property
    def feature_importances_(self) -> Array:
        return (np.arange(self.n_features_in_) == self.feature_) * float(not self._is_constant)

    def predict(self, X: Any) -> Array:
        X = check_features(self, X, sparse=True, finite="allow-nan")
        x = X[:, self.feature_] if isinstance(X, np.ndarray) else X[:, [self.feature_]].toarray().ravel()
        threshold = np.float64(self.threshold_)  # A Python float would be rounded to the column's type.
        return self._sides.take(x > threshold if self.missing_go_to_left_ else ~(x <= threshold))


def rows_with_weight(X: Any, codes: Array, weights: Array | None) -> tuple[Any, Array, Array]:
    """Leave out the rows of weight 0, which must not move a threshold."""
    if weights is None or weights.all():
        return X, codes, np.ones(len(codes)) if weights is None else weights
    rows = np.flatnonzero(weights)
    return X[rows], codes[rows], weights[rows]
