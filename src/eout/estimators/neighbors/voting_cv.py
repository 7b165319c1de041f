"""Choosing k and the weighting by leave-one-out, from one search."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.estimators.checks import check_choice, check_integer, context_for
from eout.estimators.neighbors.voting import KNeighborsClassifier, KNeighborsRegressor, VotingBase
from eout.learners.neighbors.models.votes import WEIGHTINGS, Targets, vote
from eout.learners.neighbors.search.index import Neighbors, batches

LEAST_PROBABILITY = np.finfo(np.float64).eps


class LeaveOneOutBase(VotingBase):
    _scorings: ClassVar[tuple[str, ...]]  # The first is the default.

    def __init__(
        self,
        n_neighbors: Any = 50,
        *,
        weights: Any = WEIGHTINGS,
        scoring: str | None = None,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.scoring = scoring
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        check_choice("scoring", self.scoring, (*self._scorings, None))
        weightings = np.ravel(self.weights).tolist()
        for weighting in weightings or [self.weights]:
            check_choice("weights", weighting, WEIGHTINGS)
        self._fit_rows(X, y)
        ks = self._candidates()
        scores = self._leave_one_out(ks, weightings).T.ravel()
        self.cv_results_ = {
            "param_n_neighbors": np.repeat(ks, len(weightings)),
            "param_weights": np.tile(weightings, len(ks)),
            "mean_test_score": scores,
        }
        best = int(scores.argmax())
        self.n_neighbors_, self.weights_ = (
            int(ks[best // len(weightings)]),
            weightings[best % len(weightings)],
        )
        self.best_score_ = float(scores[best])
        return self

    def _candidates(self) -> Array:
        asked = [check_integer("n_neighbors", k, 1) for k in np.ravel(self.n_neighbors).tolist()]
        others = self.n_samples_fit_ - 1
        ks = (
            np.arange(1, min(asked[0], others) + 1)
            if isinstance(self.n_neighbors, Integral)
            else np.unique(asked)
        )
        if not (ks <= others).any():
            raise InputError(f"n_neighbors={self.n_neighbors!r} leaves no k below n_samples={others + 1}.")
        return ks[ks <= others]

    def _leave_one_out(self, ks: Array, weightings: list[str]) -> Array:
        """Return the mean score of each weighting and k."""
        context, scoring = context_for(self.n_jobs), self.scoring or self._scorings[0]
        totals = np.zeros((len(weightings), len(ks)))
        for batch in batches(self.n_samples_fit_, ks[-1]):
            near = self._search(None, batch, int(ks[-1]), context)
            positions = np.arange(*batch.indices(self.n_samples_fit_))
            for targets in self._targets:
                for part in batches(len(positions), totals.size * targets.n_outputs):
                    some = Neighbors(near.distances[part], near.rows[part])
                    predicted = vote(some, targets, ks, context, weightings)
                    totals += self._score_rows(scoring, predicted, targets, positions[part]).sum(axis=-1)
        return totals / (self.n_samples_fit_ * len(self._targets))

    def _score_rows(self, scoring: str, predicted: Array, targets: Targets, positions: Array) -> Array:
        raise NotImplementedError

    def _fitted_k(self) -> int:
        return self.n_neighbors_

    def _fitted_weighting(self) -> str:
        return self.weights_


class KNeighborsClassifierCV(LeaveOneOutBase, KNeighborsClassifier):
    """A `KNeighborsClassifier` whose k and weighting have the best leave-one-out score.

    One search serves every candidate. Equal scores go to the smaller k, and then the earlier weighting.

    Parameters
    ----------
    n_neighbors : int or list of int, default=50
        Try every k from 1 to this, or the listed ones. Those above the number of other rows are skipped.
    weights : str or list of str, default=("uniform", "distance")
    scoring : {"accuracy", "balanced_accuracy", "neg_log_loss", "neg_brier_score"}, default="accuracy"
        If y has several columns, their scores are averaged.
    p, metric, metric_params, n_jobs
        As in `NearestNeighbors`.

    Attributes
    ----------
    n_neighbors_, weights_, best_score_
        The winner and its score, which is a little optimistic because it won.
    cv_results_ : dict of arrays
        "param_n_neighbors", "param_weights" and "mean_test_score", with an entry for each candidate.
    classes_, outputs_2d_, effective_metric_, effective_metric_params_, n_samples_fit_
        As in `KNeighborsClassifier`.

    References
    ----------
    Abu-Mostafa, Magdon-Ismail and Lin (2012), Learning From Data, section 4.3.3 and e-chapter 6.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from eout import KNeighborsClassifierCV
    >>> round(KNeighborsClassifierCV().fit(*load_iris(return_X_y=True)).best_score_, 2)
    0.98
    """

    _scorings = ("accuracy", "balanced_accuracy", "neg_log_loss", "neg_brier_score")

    def _score_rows(self, scoring: str, predicted: Array, targets: Targets, positions: Array) -> Array:
        truth = targets.offsets[positions]
        if scoring == "accuracy":
            return predicted.argmax(axis=-1) == truth
        if scoring == "balanced_accuracy":
            class_shares = np.bincount(targets.offsets) / len(targets.offsets)
            return (predicted.argmax(axis=-1) == truth) / (targets.n_outputs * class_shares[truth])
        right = predicted[..., np.arange(len(truth)), truth]
        if scoring == "neg_log_loss":
            return np.log(np.maximum(right, LEAST_PROBABILITY))
        squares = 2 * right - 1 - (predicted**2).sum(axis=-1)
        return squares / 2 if targets.n_outputs == 2 else squares  # scikit-learn's convention.


class KNeighborsRegressorCV(LeaveOneOutBase, KNeighborsRegressor):
    """A `KNeighborsRegressor` whose k and weighting have the best leave-one-out score.

    Parameters
    ----------
    scoring : {"neg_mean_squared_error", "neg_mean_absolute_error", "r2"}, default="neg_mean_squared_error"
    n_neighbors, weights, p, metric, metric_params, n_jobs
        As in `KNeighborsClassifierCV`.

    Attributes
    ----------
    n_neighbors_, weights_, best_score_, cv_results_
        As in `KNeighborsClassifierCV`.

    References
    ----------
    Li (1984), Consistency for cross-validated nearest neighbor estimates in nonparametric regression.

    Examples
    --------
    >>> from eout import KNeighborsRegressorCV
    >>> model = KNeighborsRegressorCV().fit([[x] for x in range(20)], range(20))
    >>> model.n_neighbors_, model.weights_
    (2, 'distance')
    """

    _scorings = ("neg_mean_squared_error", "neg_mean_absolute_error", "r2")

    def _score_rows(self, scoring: str, predicted: Array, targets: Targets, positions: Array) -> Array:
        misses = np.abs(predicted - targets.values[positions])
        if scoring == "r2":
            variances = targets.values.var(axis=0)
            return 1 - (misses**2 / np.where(variances > 0, variances, np.inf)).mean(axis=-1)
        return -(misses**2 if scoring == "neg_mean_squared_error" else misses).mean(axis=-1)
