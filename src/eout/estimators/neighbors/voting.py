"""Classes and numbers predicted by the k nearest training rows."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array, column_or_1d

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.sparse import well_formed
from eout.estimators.checks import (
    check_choice,
    check_integer,
    context_for,
    encode_classes,
    require_finite_target,
)
from eout.estimators.neighbors.search import NeighborsBase
from eout.learners.neighbors.models.votes import WEIGHTINGS, Targets, make_targets, vote
from eout.learners.neighbors.search.index import Neighbors, batches


class VotingBase(MultiOutputMixin, NeighborsBase):
    """Combines the targets of each query's neighbours."""

    _targets: list[Targets]  # For a classifier, one for each column of y.

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        check_integer("n_neighbors", self.n_neighbors, 1)
        if not callable(self.weights):
            check_choice("weights", self.weights, (*WEIGHTINGS, None))
        self._fit_rows(X, y)
        return self

    def _fit_rows(self, X: Any, y: Any) -> None:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        self._fit_index(X)
        y = well_formed(y).toarray() if sparse.issparse(y) else y
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
        if y.shape[:1] != (self.n_samples_fit_,):
            sizes = [self.n_samples_fit_, len(y)]
            raise InputError(f"Found input variables with inconsistent numbers of samples: {sizes}")
        self._fit_targets(y)

    def _fit_targets(self, y: Array) -> None:
        raise NotImplementedError

    def _fitted_weighting(self) -> Any:
        return self.weights or "uniform"

    def _scores(self, X: Any) -> Iterator[list[Array]]:
        """Yield, for each batch of queries, the probabilities or means of each target."""
        context = context_for(self.n_jobs)
        queries = self._queries(X, context)
        k, weighting = self._count(queries), self._fitted_weighting()
        n_queries = self.n_samples_fit_ if queries is None else queries.shape[0]
        for batch in batches(n_queries, k + sum(targets.n_outputs for targets in self._targets)):
            near = self._search(queries, batch, k, context)
            if callable(weighting):
                yield [_vote_by(weighting, near, targets) for targets in self._targets]
            else:
                yield [vote(near, targets, [k], context, [weighting])[0, 0] for targets in self._targets]


def _vote_by(function: Any, near: Neighbors, targets: Targets) -> Array:
    weights = np.asarray(function(near.distances), dtype=np.float64)
    if weights.shape != near.rows.shape or not np.isfinite(weights).all() or not weights.sum(axis=1).all():
        raise InputError("The weights function must give each distance a finite weight, and not only zeros.")
    scores = np.zeros((len(weights), targets.n_outputs))
    queries, columns = np.arange(len(weights))[:, None], np.arange(targets.values.shape[1])
    for rows, weight in zip(near.rows.T, weights.T, strict=True):
        scores[queries, targets.offsets[rows, None] + columns] += weight[:, None] * targets.values[rows]
    return scores / weights.sum(axis=1, keepdims=True)


class KNeighborsClassifier(ClassifierMixin, VotingBase):
    """Classify by the votes of the k nearest training rows. A tied vote goes to the first of `classes_`.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        By "distance", a vote counts as 1 / distance, and exact matches share the whole vote. A callable
        turns an array of distances into weights.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    classes_ : array, or a list of arrays if y has several columns
    outputs_2d_ : bool
    effective_metric_, effective_metric_params_, n_samples_fit_
        As in `NearestNeighbors`.

    References
    ----------
    Cover and Hart (1967), Nearest neighbor pattern classification.

    Examples
    --------
    >>> from eout import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["low", "low", "high", "high"])
    >>> model.predict([[0.9]]).tolist(), model.predict_proba([[0.9]]).round(2).tolist()
    (['low'], [[0.33, 0.67]])
    """

    def _fit_targets(self, y: Array) -> None:
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        if y.ndim == 2 and not self.outputs_2d_:
            y = column_or_1d(y, warn=True)
        encoded = [encode_classes(column) for column in y.reshape(len(y), -1).T]
        self._targets = [make_targets(codes, len(classes)) for classes, codes in encoded]
        self.classes_: Any = [classes for classes, _ in encoded] if self.outputs_2d_ else encoded[0][0]

    def predict(self, X: Any) -> Array:
        """Return each row's class. With `X=None`, predict each training row from the others."""
        winners = np.hstack([[votes.argmax(axis=1) for votes in batch] for batch in self._scores(X)])
        if self.outputs_2d_:
            return np.column_stack(
                [classes[codes] for classes, codes in zip(self.classes_, winners, strict=True)]
            )
        return self.classes_[winners[0]]

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the vote; a list of such arrays if y has several columns."""
        shares = [np.concatenate(parts) for parts in zip(*self._scores(X), strict=True)]
        return shares if self.outputs_2d_ else shares[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class KNeighborsRegressor(RegressorMixin, VotingBase):
    """Predict the mean target of the k nearest training rows.

    Parameters
    ----------
    n_neighbors, weights
        As in `KNeighborsClassifier`.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    effective_metric_, effective_metric_params_, n_samples_fit_
        As in `NearestNeighbors`.

    References
    ----------
    Stone (1977), Consistent nonparametric regression.

    Examples
    --------
    >>> from eout import KNeighborsRegressor
    >>> KNeighborsRegressor(2, weights="distance").fit([[0], [1], [5]], [10, 20, 90]).predict([[0.25]])
    array([12.5])
    """

    def _fit_targets(self, y: Array) -> None:
        self._target_shape = y.shape[1:]
        self._targets = [make_targets(y)]
        require_finite_target(self._targets[0].values)

    def predict(self, X: Any) -> Array:
        """Return each row's mean. With `X=None`, predict each training row from the others."""
        return np.concatenate([means for (means,) in self._scores(X)]).reshape(-1, *self._target_shape)
