"""What the two boosting estimators share: their settings, the course of a fit, and raw scores."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.chunks import map_rows
from eout.estimators.base import Estimator
from eout.estimators.checks import check_integer, check_number, context_for, draw_seed
from eout.estimators.inputs import check_features
from eout.estimators.trees.boosting_chunks import chunked_features, refuse_start, start_on_chunks
from eout.estimators.trees.boosting_rows import FitInputs, Scorer, check_start, start_in_memory
from eout.estimators.trees.categories import CategoryCoder, as_table
from eout.estimators.trees.options import (
    check_interactions,
    check_limit,
    check_monotonic,
    check_splitter,
    find_categories,
    may_have_categories,
)
from eout.estimators.trees.stopping import rounds_before_stop
from eout.learners.trees.binning.binned import BYTE_BINS
from eout.learners.trees.boosting.booster import BoostedRounds
from eout.learners.trees.boosting.config import BoostingSettings
from eout.learners.trees.flat import Trees
from eout.learners.trees.predict.predictor import TreePredictor

LOSS_OBJECTS = {
    "HalfSquaredError": "squared_error",
    "AbsoluteError": "absolute_error",
    "HalfPoissonLoss": "poisson",
    "HalfGammaLoss": "gamma",
    "HalfBinomialLoss": "log_loss",
    "HalfMultinomialLoss": "log_loss",
}


class BoostingBase(Estimator):
    _predictor: TreePredictor
    _coder: CategoryCoder | None
    _gains: Array
    n_iter_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        init_score: Any = None,
        init_score_val: Any = None,
    ) -> Self:
        """Grow the trees. Early stopping watches `X_val` and `y_val`, if they are given.

        `init_score` holds raw scores to boost from in place of a constant, such as the log of an exposure
        or another model's log odds. The model leaves them out, so pass them again when predicting.
        """
        context, resuming = context_for(self.n_jobs), bool(self.warm_start) and hasattr(self, "_predictor")
        max_iter = check_integer("max_iter", self.max_iter, max(1, self.n_iter_) if resuming else 1)
        check_integer("max_bins", self.max_bins, 2, BYTE_BINS)
        if not resuming:
            self.__dict__.pop("_predictor", None)
            self._random_seed, self.n_iter_ = draw_seed(self.random_state), 0
            self.train_score_, self.validation_score_ = np.empty(0), np.empty(0)
        given = [FitInputs(X, y, sample_weight, init_score)]
        if not (X_val is None and y_val is None and sample_weight_val is None and init_score_val is None):
            if X_val is None or y_val is None or (init_score is None) != (init_score_val is None):
                raise InputError(
                    "A validation set needs X_val and y_val, and init_score_val just if init_score is given."
                )
            given.append(FitInputs(X_val, y_val, sample_weight_val, init_score_val))
        start = start_on_chunks if is_dask(X) else start_in_memory
        with start(self, given, resuming, context) as (booster, scorer):
            if self.do_early_stopping_:
                self._grow_until_stop(booster, max_iter, scorer, context)
            else:
                booster.grow(max_iter - self.n_iter_, context)
        self._predictor = (
            self._predictor.followed_by(booster.predictor()) if resuming else booster.predictor()
        )
        self._gains = booster.gains() + (self._gains if resuming else 0)
        self.n_iter_ += booster.n_rounds
        if self.verbose:
            print(f"Grew {booster.n_rounds} rounds, making {len(self._predictor.trees.sizes)} trees in all.")
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_predictor" in vars(self)

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the gain of all splits."""
        check_is_fitted(self)
        return self._gains / (self._gains.sum() or 1.0)

    @property
    def _loss_name(self) -> Any:
        """scikit-learn takes its loss objects in place of their names."""
        return LOSS_OBJECTS.get(type(self.loss).__name__, self.loss)

    def _learn_categories(self, X: Any, count: Callable[[Any, Array], list[Counter[Any]]]) -> bool:
        """Give codes to the levels that `count` finds in the category columns. Say whether there may be any."""
        self._coder, self.is_categorical_ = None, None
        if not may_have_categories(self.categorical_features, as_table(X)):
            return False
        table = self._table(X, fitting=True)
        positions = find_categories(self, table)
        self._coder = CategoryCoder(count(table, positions), positions, self.n_features_in_)
        self.is_categorical_ = self._coder.n_categories > 0 if len(positions) else None
        return True

    def _levels(self) -> Array:
        return np.zeros(self.n_features_in_, np.int64) if self._coder is None else self._coder.n_categories

    def _table(self, X: Any, fitting: bool = False) -> Any:
        table = as_table(X)
        if hasattr(table, "schema") and len(table):
            validate_data(self, X, reset=fitting, skip_check_array=True)
            return table
        if isinstance(X, np.ndarray) and X.dtype.kind == "f":
            return check_features(self, X, fitting=fitting, finite=False)
        return validate_data(
            self, X, reset=fitting, dtype=object if isinstance(X, list) else None, ensure_all_finite=False
        )

    def _features(self, X: Any) -> Array:
        if self._coder is None:
            return check_features(self, X, finite=False)
        return self._coder.transform(self._table(X))

    def _settings(self) -> BoostingSettings:
        monotonic = check_monotonic(self)
        if monotonic and self.is_categorical_ is not None and np.any(self.is_categorical_ * monotonic):
            raise InputError("Categorical features cannot have monotonic constraints.")
        return BoostingSettings(
            **self._loss(),
            learning_rate=check_number("learning_rate", self.learning_rate, 0, 1e6, above=True),
            max_leaves=check_limit("max_leaf_nodes", self.max_leaf_nodes, 2),
            max_depth=check_limit("max_depth", self.max_depth, 1),
            min_leaf_rows=check_integer("min_samples_leaf", self.min_samples_leaf, 1),
            l2=check_number("l2_regularization", self.l2_regularization, 0, 1e100),
            row_fraction=check_number("subsample", self.subsample, 0, 1, above=True),
            column_fraction=check_number("max_features", self.max_features, 0, 1, above=True),
            random_thresholds=check_splitter(self.splitter),
            monotonic=monotonic,
            **check_interactions(self.interaction_cst, self.n_features_in_),
        )

    def _loss_scorer(self, booster: BoostedRounds, validates: bool) -> Scorer:
        factor = -0.5 if self._loss_name == "squared_error" else -1.0
        return lambda: factor * booster.losses[:, : 1 + validates]

    def _grow_until_stop(
        self, booster: BoostedRounds, max_iter: int, scorer: Scorer, context: Context
    ) -> None:
        patience, tolerance = (
            check_integer("n_iter_no_change", self.n_iter_no_change, 1),
            check_number("tol", self.tol, 0),
        )
        step = 0
        while True:
            booster.grow(step, context)
            scores = scorer()
            train = np.append(self.train_score_[:-1], scores[:, 0])
            validation = (
                np.append(self.validation_score_[:-1], scores[:, 1]) if scores.shape[1] > 1 else np.empty(0)
            )
            watched = validation if len(validation) else train
            # On tiny targets all losses are below any fixed tolerance, so it shrinks with them.
            unit = min(1, abs(watched[0])) if self.scoring == "loss" and self._loss_name != "log_loss" else 1
            step = rounds_before_stop(watched[-patience - 1 :].tolist(), patience, tolerance * unit)
            step = step if booster.n_rounds else max(1, step)  # A warm start tries again where a fit stopped.
            step = min(
                step, max_iter - self.n_iter_ - booster.n_rounds, patience if self.scoring == "loss" else 1
            )
            if not step:
                self.train_score_, self.validation_score_ = train, validation
                return

    def _raw_scores(self, X: Any, start: Any = None) -> Array:
        check_is_fitted(self)
        if is_dask(X):
            refuse_start(start)
            return map_rows(self._predictor.scores, chunked_features(self, X))
        X = self._features(X)
        scores = self._predictor.scores(X, context_for(self.n_jobs))
        return scores if start is None else scores + check_start(start, *scores.shape)

    def _staged_scores(self, X: Any) -> Iterator[Array]:
        check_is_fitted(self)
        lazy, context, predictor = is_dask(X), context_for(self.n_jobs), self._predictor
        X = chunked_features(self, X) if lazy else self._features(X)
        scores, nothing = predictor.baseline, np.zeros(predictor.n_outputs)
        for trees in predictor.trees.split([predictor.n_outputs] * self.n_iter_):
            step = TreePredictor(Trees.join([trees]), nothing).scores
            scores = scores + (map_rows(step, X) if lazy else step(X, context))
            yield scores.copy()
