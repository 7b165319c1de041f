"""What logistic regression, the perceptrons and gradient descent share."""

import copy
import dataclasses
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import unique_labels
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.estimators.checks import check_weights, encode_classes, require_two_classes, weigh_classes
from eout.estimators.inputs import check_features, check_training_rows
from eout.estimators.linear.base import LinearClassifier
from eout.learners.linear.gram import dense
from eout.learners.linear.least_squares.solve import least_squares
from eout.learners.linear.predictor import LinearPredictor, Link, log_softmax
from eout.learners.links import softmax

STARTS = ("zero", "least_squares")


def labelled_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, known: Array | None = None, is_first: bool = True
) -> tuple[Array, Rows]:
    """Return the classes, and rows of class positions. Fit to them inside `naming_bad_cells`.

    The `known` classes are those of a model that learns in parts.
    """
    X, y = check_batch(estimator, X, y, is_first)
    classes, codes = encode_classes(y)
    if known is not None:
        if len(new := np.setdiff1d(classes, known)):
            raise InputError(f"y holds labels that are not among the classes {known}: {new}.")
        classes, codes = known, np.searchsorted(known, classes)[codes]
    require_two_classes(classes)
    return classes, Rows(X, codes, check_weights(sample_weight, len(codes)))


def check_batch(estimator: Any, X: Any, y: Any, is_first: bool, numeric_y: bool = False) -> tuple[Any, Array]:
    """Check all but the cells' values. Rows after the first lot must have the same columns."""
    if not is_first:
        X, estimator = check_features(estimator, X, sparse=True, finite=False), BaseEstimator()
    return check_training_rows(estimator, X, y, numeric_y=numeric_y, sparse=True, finite=False)


def weighted_rows(estimator: Any, classes: Array, rows: Rows, *, by_rows: bool = False) -> Rows:
    """Return the rows with the estimator's `class_weight` in their weights."""
    weights = weigh_classes(estimator.class_weight, classes, rows.y, rows.weights, by_rows=by_rows)
    return Rows(rows.X, rows.y, weights)


def classes_of_stream(estimator: Any, classes: Any) -> Array:
    """Return the classes for `partial_fit`: those given on its first call."""
    if estimator.class_weight == "balanced":
        raise InputError(
            "partial_fit cannot balance classes that it sees only part of. Give class_weight as a dict."
        )
    known = getattr(estimator, "classes_", None)
    if known is None and classes is None:
        raise InputError("classes must be passed on the first call to partial_fit.")
    if known is not None and classes is not None and not np.array_equal(known, unique_labels(classes)):
        raise InputError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    return unique_labels(classes) if known is None else known


def least_squares_start(rows: Rows, n_classes: int, fit_intercept: bool, context: Context) -> LinearPredictor:
    """Return the linear regression on labels of -1 and 1: for the second of two classes, or for each class."""
    signs = np.where(rows.y[:, None] == np.arange(n_classes)[int(n_classes == 2) :], 1.0, -1.0)
    return least_squares(dataclasses.replace(rows, y=signs), context, fit_intercept=fit_intercept)


class SparsifiableClassifier(LinearClassifier):
    def sparsify(self) -> Self:
        """Store `coef_` as a sparse matrix."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Store `coef_` as an array again."""
        check_is_fitted(self)
        self.coef_ = dense(self.coef_)
        return self

    def _scores(self, X: Any, link: Link | None = None) -> Array:
        if isinstance(getattr(self, "coef_", None), np.ndarray | None):
            return super()._scores(X, link)
        return copy.copy(self).densify()._scores(X, link)


class LogisticModel(SparsifiableClassifier):
    """A linear classifier whose scores are log odds."""

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class."""
        return self._scores(X, softmax)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of the probabilities, finite also where those round to zero."""
        return self._scores(X, log_softmax)
