"""What single trees and forests share: reading the input and parameters, and turning scores into answers."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import (
    ClassifierMixin,
    MultiOutputMixin,
    RegressorMixin,
)
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    check_weights,
    class_weights,
    context_for,
    encode_classes,
    warn_deprecated,
    weigh_classes,
)
from eout.estimators.inputs import check_features, check_training_rows
from eout.estimators.trees.options import (
    check_limit,
    check_monotonic,
    check_numbers,
    check_splitter,
)
from eout.learners.trees.binning.binned import MAX_BINS, Binned, bin_features
from eout.learners.trees.binning.sparse import bin_sparse, is_sparse
from eout.learners.trees.cart.grow import Statistics, TreeSettings
from eout.learners.trees.cart.structure import impurity_importances
from eout.learners.trees.predict.predictor import TreePredictor

CELL_BUDGET = 2**22  # Bins times classes.
FEATURE_COUNTS: dict[str | None, Callable[[int], float]] = {None: int, "sqrt": math.sqrt, "log2": math.log2}


class CartBase(MultiOutputMixin, Estimator):
    _predictor: TreePredictor
    _statistics: Statistics
    _class_counts: Array  # For each target; 0 for numbers.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the fall in impurity."""
        check_is_fitted(self)
        return impurity_importances(self._predictor.trees, self._statistics, self.n_features_in_)

    def _read(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, Array | None]:
        """Return X, y as rows x targets (with codes for classes), and the rows' weights."""
        X, y = check_training_rows(self, X, y, several_targets=True, sparse=True, finite="allow-nan")
        y = y.reshape(len(y), -1)
        self.n_outputs_ = y.shape[1]
        y, weights = self._targets(y, check_weights(sample_weight, len(y)))
        if weights is not None and not weights.any():
            raise InputError("With these class weights, every row has a weight of zero.")
        return X, y, weights

    def _bin(self, X: Any, weights: Array | None, default_bins: int, context: Context) -> Binned:
        max_bins = max(255, min(default_bins, CELL_BUDGET // self._n_scores))
        max_bins = (
            max_bins if self.max_bins is None else check_integer("max_bins", self.max_bins, 2, MAX_BINS)
        )
        if is_sparse(X) and self.criterion != "absolute_error":
            return bin_sparse(X, max_bins, weights, context)
        return bin_features(X, None, context, max_bins=max_bins, weights=weights)

    @property
    def _n_scores(self) -> int:
        return int(np.maximum(self._class_counts, 1).sum())

    def _settings(self, n_rows: int) -> TreeSettings:
        monotonic = check_monotonic(self)
        if monotonic is not None and (self.n_outputs_ > 1 or self._n_scores > 2):
            raise InputError(
                "Monotonic constraints are not supported for several targets or more than two classes."
            )
        return TreeSettings(
            criterion="entropy" if self.criterion == "log_loss" else self.criterion,
            max_leaves=check_limit("max_leaf_nodes", self.max_leaf_nodes, 2),
            max_depth=check_limit("max_depth", self.max_depth, 1),
            min_split_rows=_count_of("min_samples_split", self.min_samples_split, 2, n_rows),
            min_leaf_rows=_count_of("min_samples_leaf", self.min_samples_leaf, 1, n_rows),
            min_weight_fraction=check_number(
                "min_weight_fraction_leaf", self.min_weight_fraction_leaf, 0, 0.5
            ),
            min_gain=check_number("min_impurity_decrease", self.min_impurity_decrease, 0),
            column_fraction=self._n_tried() / self.n_features_in_,
            random_thresholds=check_splitter(self.splitter),
            pruning=check_number("ccp_alpha", self.ccp_alpha, 0),
            monotonic=monotonic,
        )

    def _n_tried(self) -> int:
        given, n_features = self.max_features, self.n_features_in_
        if given is None or isinstance(given, str):
            check_choice("max_features", given, FEATURE_COUNTS)
            return max(1, int(FEATURE_COUNTS[given](n_features)))
        if isinstance(given, Integral):
            return min(check_integer("max_features", given, 1), n_features)
        return max(1, int(check_number("max_features", given, 0, 1, above=True) * n_features))

    def _features(self, X: Any) -> tuple[Any, Context]:
        X = check_features(self, X, sparse=True, finite="allow-nan")
        return X, context_for(getattr(self, "n_jobs", None))

    def _scores(self, X: Any) -> Array:
        X, context = self._features(X)
        return self._predictor.scores(X, context)


class CartRegression(RegressorMixin, CartBase):
    def predict(self, X: Any, check_input: bool = True) -> Array:
        return self._from_scores(self._scores(X))

    def _from_scores(self, scores: Array) -> Array:
        return scores if self.n_outputs_ > 1 else scores[:, 0]

    def _targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        check_choice(
            "criterion", self.criterion, ("squared_error", "friedman_mse", "absolute_error", "poisson")
        )
        if self.criterion == "friedman_mse":
            warn_deprecated("criterion='friedman_mse'", "'squared_error' grows the same trees.")
        y, self._class_counts = check_numbers(y), np.zeros(y.shape[1], np.intp)
        if self.criterion == "poisson" and (y.min() < 0 or not y.any()):
            raise InputError("criterion='poisson' needs targets that are not negative and not all zero.")
        return y, weights


class CartClassification(ClassifierMixin, CartBase):
    _balances_rows = True  # Whether "balanced" counts rows, not their weights. scikit-learn's forests differ.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return the classes' shares of the weight in each row's leaf; with several targets, a list."""
        scores = self._scores(X)
        return self._by_target(scores) if self.n_outputs_ > 1 else scores

    def predict_log_proba(self, X: Any) -> Any:
        with np.errstate(divide="ignore"):
            logs = np.log(self._scores(X))
        return self._by_target(logs) if self.n_outputs_ > 1 else logs

    def predict(self, X: Any, check_input: bool = True) -> Array:
        return self._from_scores(self._scores(X))

    def _by_target(self, scores: Array) -> list[Array]:
        return np.split(scores, np.cumsum(self._class_counts)[:-1], axis=1)

    def _from_scores(self, scores: Array) -> Array:
        if self.n_outputs_ == 1:
            return self.classes_[scores.argmax(axis=1)]
        targets = zip(self.classes_, self._by_target(scores), strict=True)
        return np.column_stack([classes[chances.argmax(axis=1)] for classes, chances in targets])

    def _targets(self, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        check_choice("criterion", self.criterion, ("gini", "entropy", "log_loss"))
        classes, codes = zip(*map(encode_classes, y.T), strict=True)
        self._class_counts = np.array([len(each) for each in classes])
        self.classes_: Any = list(classes) if len(classes) > 1 else classes[0]
        self.n_classes_ = self._class_counts if len(classes) > 1 else len(classes[0])
        class_weight = self._fixed_class_weight()
        if len(classes) == 1 and not isinstance(class_weight, list):
            weights = weigh_classes(class_weight, classes[0], codes[0], weights, by_rows=self._balances_rows)
        elif class_weight == "balanced":
            given = None if self._balances_rows else weights
            factors = [
                class_weights("balanced", *each, given)[each[1]] for each in zip(classes, codes, strict=True)
            ]
            weights = np.prod(factors, axis=0) * (1.0 if weights is None else weights)
        elif class_weight is not None:
            weights = compute_sample_weight(class_weight, y) * (1.0 if weights is None else weights)
        return np.column_stack(codes), weights

    def _fixed_class_weight(self) -> Any:
        return self.class_weight


def _count_of(name: str, value: Any, low: int, n_rows: int) -> int:
    """Return a number of rows that is given as itself or as a share of all."""
    if isinstance(value, Integral):
        return check_integer(name, value, low)
    return max(low, math.ceil(check_number(name, value, 0, 1, above=True) * n_rows))
