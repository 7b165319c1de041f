"""Gradient-boosted trees."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.estimators.checks import check_choice, check_number, encode_classes, weigh_classes
from eout.estimators.dask_inputs import ChunkedClassifierMixin, ChunkedRegressorMixin
from eout.estimators.trees.boosting_base import BoostingBase
from eout.estimators.trees.options import check_numbers, store_parameters
from eout.estimators.trees.outcomes import by_rows, chances_of, labels_of


class HistGradientBoostingRegressor(ChunkedRegressorMixin, BoostingBase):
    """Add up small trees, each grown on the gradient of the loss that the earlier ones left.

    Missing values need no filling in: each split learns which way they go. X may be a Dask array or data
    frame: the fit then runs on Dask's workers and grows the same trees, and predictions are lazy.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "poisson", "gamma"}
        The last two model the log of the mean, and need targets of at least 0 and above 0.
    quantile : float
        Which quantile the quantile loss estimates.
    learning_rate : float
        The share of each tree that is added.
    max_iter : int
        The most rounds.
    max_leaf_nodes, max_depth : int or None
        Limits on each tree. The leaf with the best split is split first.
    min_samples_leaf : int
        The fewest rows in a leaf.
    l2_regularization : float
        The penalty on squared leaf values.
    max_features : float
        The share of the columns that each node draws.
    max_bins : int
        How many bins a column of numbers may have, up to 255.
    categorical_features : "from_dtype", None, names, positions or a mask
        The columns whose values have no order. Unknown levels count as missing.
    monotonic_cst : list, or dict by column name
        1 where predictions may only rise with a feature, -1 where they may only fall, otherwise 0.
    interaction_cst : "pairwise", "no_interactions" or a list of lists of positions
        The sets of features that may meet in one branch.
    warm_start : bool
        Whether `fit` adds rounds to the fitted model.
    early_stopping : "auto" or bool
        "auto" stops early if there are over 10,000 rows or a validation set is given.
    scoring : "loss", None, str or callable
        What early stopping watches. None is the `score` method.
    validation_fraction : float, int or None
        The rows held out for early stopping. None watches the training rows.
    n_iter_no_change : int
    tol : float
        Stop after this many rounds without a gain of more than `tol`. If a regressor watches its loss and
        the first is below 1, the gain need only be `tol` times that.
    verbose : int
        Whether to say how many rounds were grown.
    random_state : int, RandomState or None
    subsample : float
        The share of the rows that each tree draws.
    splitter : {"best", "random"}
        "random" tries one threshold for each column of numbers.
    n_jobs : int or None
        Threads; None is all cores. The model does not depend on it.

    Attributes
    ----------
    n_iter_, n_trees_per_iteration_ : int
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray
        With early stopping, the score before the first round and after each.
    is_categorical_ : ndarray or None
    feature_importances_ : ndarray
    n_features_in_, feature_names_in_

    References
    ----------
    J. Friedman, "Greedy function approximation: a gradient boosting machine", 2001.

    Examples
    --------
    >>> X = np.arange(200.0).reshape(-1, 1)
    >>> model = HistGradientBoostingRegressor().fit(X, np.where(X[:, 0] < 80, 10, 30))
    >>> model.predict([[20], [150]]).round(2)
    array([10., 30.])
    """

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        subsample: float = 1.0,
        splitter: str = "best",
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def predict(self, X: Any, *, init_score: Any = None) -> Array:
        return self._from_scores(self._raw_scores(X, init_score))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the predictions after each round."""
        return map(self._from_scores, self._staged_scores(X))

    def _from_scores(self, scores: Array) -> Array:
        return np.exp(scores[:, 0]) if self._logarithmic else scores[:, 0]

    def _loss(self) -> dict[str, Any]:
        check_choice(
            "loss", self._loss_name, ("squared_error", "absolute_error", "quantile", "poisson", "gamma")
        )
        if self._loss_name != "quantile":
            return {"loss": self._loss_name}
        return {
            "loss": self._loss_name,
            "quantile": check_number("quantile", self.quantile, 0, 1 - 1e-15, above=True),
        }

    def _targets(self, y: Array, weights: Array | None, fitting: bool) -> tuple[Array, Array | None]:
        y = np.asarray(y, np.float64)
        self._know_range(y.min(), y.max(), fitting)
        return y, weights

    def _know_range(self, least: float, greatest: float, fitting: bool) -> None:
        check_numbers(np.array([least, greatest]))
        if self._loss_name == "poisson" and (least < 0 or (fitting and not greatest)):
            raise InputError("loss='poisson' needs targets that are not negative and not all zero.")
        if self._loss_name == "gamma" and least <= 0:
            raise InputError("loss='gamma' needs targets that are strictly positive.")
        self.n_trees_per_iteration_, self._logarithmic = 1, self._loss_name in ("poisson", "gamma")


class HistGradientBoostingClassifier(ChunkedClassifierMixin, BoostingBase):
    """Boost trees on the log loss: one tree a round for two classes, and otherwise one for each class.

    Parameters
    ----------
    loss : "log_loss"
    class_weight : dict, "balanced" or None
        Multiplies the rows' weights.

    The other parameters are those of `HistGradientBoostingRegressor`.

    Attributes
    ----------
    classes_ : ndarray

    The other attributes are those of `HistGradientBoostingRegressor`.

    References
    ----------
    J. Friedman, T. Hastie and R. Tibshirani, "Additive logistic regression", 2000.

    Examples
    --------
    >>> X = np.append(np.arange(100.0), [np.nan] * 30).reshape(-1, 1)
    >>> y = ["low"] * 50 + ["high"] * 50 + ["unknown"] * 30
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[7], [np.nan]]).tolist()
    ['low', 'unknown']
    """

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "from_dtype",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        subsample: float = 1.0,
        splitter: str = "best",
        n_jobs: int | None = None,
    ) -> None:
        store_parameters(locals())

    def decision_function(self, X: Any, *, init_score: Any = None) -> Array:
        """Return the log odds of the second of two classes, or a score for each of more."""
        return _flat_if_single(self._raw_scores(X, init_score))

    def predict_proba(self, X: Any, *, init_score: Any = None) -> Array:
        return self._chances(self._raw_scores(X, init_score))

    def predict(self, X: Any, *, init_score: Any = None) -> Array:
        return self._labels(self._raw_scores(X, init_score))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        return map(_flat_if_single, self._staged_scores(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        return map(self._chances, self._staged_scores(X))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        return map(self._labels, self._staged_scores(X))

    def _chances(self, scores: Array) -> Array:
        return by_rows(chances_of, scores, self.classes_)

    def _labels(self, scores: Array) -> Array:
        return by_rows(labels_of, scores, self.classes_)

    def _loss(self) -> dict[str, Any]:
        check_choice("loss", self._loss_name, ("log_loss",))
        return {"loss": self._loss_name}

    def _targets(self, y: Array, weights: Array | None, fitting: bool) -> tuple[Array, Array | None]:
        classes, codes = encode_classes(y)
        weights = weigh_classes(self.class_weight, classes, codes, weights, by_rows=True)
        return self._know_classes(classes, fitting)[codes], weights

    def _know_classes(self, classes: Array, fitting: bool) -> Array:
        """Return where each of these is among `classes_`."""
        if fitting:
            self.classes_, self.n_trees_per_iteration_ = classes, len(classes) if len(classes) > 2 else 1
            if len(classes) > 2 and self.monotonic_cst is not None:
                raise InputError("Monotonic constraints are not supported for more than two classes.")
        elif not np.isin(classes, self.classes_).all():
            raise InputError(
                f"The classes {np.setdiff1d(classes, self.classes_).tolist()} were not there at first."
            )
        return np.searchsorted(self.classes_, classes).astype(np.uint16)


def _flat_if_single(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores
