"""What the two boosting estimators share: reading the input, the course of a fit, and raw scores."""

import copy
import math
from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    check_weights,
    context_for,
    draw_seed,
)
from eout.estimators.inputs import check_features, check_training_rows
from eout.estimators.trees.categories import CategoryCoder, as_table, find_categories, may_have_categories
from eout.estimators.trees.options import check_limit, check_monotonic, check_splitter, predicting_context
from eout.estimators.trees.stopping import hold_out, rounds_before_stop
from eout.learners.trees.binning import BYTE_BINS, bin_features
from eout.learners.trees.boosting import Booster, BoostingSettings
from eout.learners.trees.flat import Trees
from eout.learners.trees.predictor import TreePredictor

AUTO_STOPPING_ROWS = 10_000
SCORED_TRAINING_ROWS = 10_000


class _Rows(NamedTuple):
    X: Array
    y: Array
    weights: Array | None
    start: Array | None


class BoostingBase(BaseEstimator):
    _predictor: TreePredictor
    _coder: CategoryCoder | None
    _gains: Array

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
        if not resuming:
            self.__dict__.pop("_predictor", None)
            self._seed = draw_seed(self.random_state)
        X, y = self._read(X, y, fitting=not resuming)
        settings = self._settings()
        parts = [self._rows(X, y, sample_weight, init_score, fitting=not resuming)]
        if not (X_val is None and y_val is None and sample_weight_val is None and init_score_val is None):
            if X_val is None or y_val is None or (init_score is None) != (init_score_val is None):
                raise InputError(
                    "A validation set needs X_val and y_val, and init_score_val just if init_score is given."
                )
            parts.append(self._rows(*self._read(X_val, y_val), sample_weight_val, init_score_val))
        training, validation = self._split(parts)
        booster = self._start(parts, training, validation, settings, context)
        if self.do_early_stopping_:
            self._grow_until_stop(
                booster, max_iter, self._scorer(booster, parts, training, validation), context
            )
        else:
            booster.grow(max_iter - self.n_iter_, context)
        self._predictor = (
            self._predictor.followed_by(booster.predictor()) if resuming else booster.predictor()
        )
        self._gains = self._gains + booster.gains()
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

    def _read(self, X: Any, y: Any, fitting: bool = False) -> tuple[Array, Array]:
        """Return X as numbers, with codes for categories, and y as a flat array."""
        if fitting:
            self._coder, self.is_categorical_ = None, None
            if not may_have_categories(self.categorical_features, as_table(X)):
                return check_training_rows(self, X, y, finite=False)
            table = self._table(X, fitting=True)
            self._coder = CategoryCoder(table, find_categories(self, table))
            self.is_categorical_ = self._coder.n_categories > 0
        return check_training_rows(copy.copy(self), self._features(X), y, finite=False)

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

    def _rows(self, X: Array, y: Array, weights: Any, start: Any, fitting: bool = False) -> _Rows:
        y, weights = self._targets(y, check_weights(weights, len(y)), fitting)
        return _Rows(X, y, weights, self._check_start(start, len(y)))

    def _check_start(self, start: Any, n_rows: int) -> Array | None:
        if start is None:
            return None
        start = check_array(start, ensure_2d=False, dtype=np.float64, input_name="init_score")
        if len(start) != n_rows or start.size != n_rows * self.n_trees_per_iteration_:
            raise InputError(
                f"init_score must hold {self.n_trees_per_iteration_} score(s) for each of the {n_rows} rows."
            )
        return start.reshape(n_rows, -1)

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
            **_check_interactions(self.interaction_cst, self.n_features_in_),
        )

    def _split(self, parts: list[_Rows]) -> tuple[Array | None, Array | None]:
        """Decide on early stopping. Return the training rows (None for all) and the validation rows."""
        check_choice("early_stopping", self.early_stopping, ("auto", True, False))
        n_rows, share = len(parts[0].y), self.validation_fraction
        by_itself = n_rows > AUTO_STOPPING_ROWS or len(parts) > 1
        self.do_early_stopping_ = by_itself if self.early_stopping == "auto" else bool(self.early_stopping)
        if len(parts) > 1:
            if not self.do_early_stopping_:
                raise InputError("X_val and y_val serve early stopping, but early_stopping is False.")
            return np.arange(n_rows, dtype=np.uint32), n_rows + np.arange(len(parts[1].y))
        if share is None:
            return None, None
        if isinstance(share, Integral):
            n_held = check_integer("validation_fraction", share, 1)
        else:
            n_held = math.ceil(check_number("validation_fraction", share, 0, 1, above=True) * n_rows)
        if not self.do_early_stopping_:
            return None, None
        return hold_out(n_rows, n_held, parts[0].y if hasattr(self, "classes_") else None, self._seed)

    def _start(
        self,
        parts: list[_Rows],
        training: Array | None,
        validation: Array | None,
        settings: BoostingSettings,
        context: Context,
    ) -> Booster:
        y, weights, start = _joined(parts)
        if hasattr(self, "_predictor"):
            earlier = np.concatenate([self._predictor.scores(part.X, context) for part in parts])
            start = earlier if start is None else earlier + start
        else:
            self.n_iter_, self._gains = 0, np.zeros(self.n_features_in_)
            self.train_score_, self.validation_score_ = np.empty(0), np.empty(0)
        binned = bin_features(
            parts[0].X,
            None if self._coder is None else self._coder.n_categories,
            context,
            max_bins=check_integer("max_bins", self.max_bins, 2, BYTE_BINS),
            rows=training,
            weights=weights,
            appended=[part.X for part in parts[1:]],
        )
        context.require_memory(
            8 * len(y) * self.n_trees_per_iteration_, "Boosting", "Use fewer rows or classes."
        )
        return Booster(
            binned,
            y,
            settings,
            n_classes=len(getattr(self, "classes_", ())),
            weights=weights,
            training=training,
            validation=validation,
            start=start,
            seed=self._seed,
            rounds_before=self.n_iter_,
            track_training_loss=self.do_early_stopping_ and self.scoring == "loss",
        )

    def _scorer(
        self, booster: Booster, parts: list[_Rows], training: Array | None, validation: Array | None
    ) -> Callable[[], Array]:
        """Return what gives the training and, if any, validation scores: of all rounds so far, or of the last."""
        n_sets = 1 + (validation is not None)
        if self.scoring == "loss":
            factor = -0.5 if self.loss == "squared_error" else -1.0
            return lambda: factor * booster.losses[:, :n_sets]
        scorer, (y, weights, _) = check_scoring(self, self.scoring), _joined(parts)
        labels = self.classes_[y] if hasattr(self, "classes_") else y
        sample = booster.binned.weighted_rows(training, weights)
        if len(sample) > SCORED_TRAINING_ROWS:
            sample = np.random.default_rng(self._seed).choice(sample, SCORED_TRAINING_ROWS, replace=False)
        sets = [(parts[0].X[sample], sample)]
        if validation is not None:
            sets.append((parts[1].X if len(parts) > 1 else parts[0].X[validation], validation))
        # The scorer asks a stand-in, which answers from the scores that the booster keeps.
        stand_in: Any = copy.copy(self)
        stand_in._predictor, history = None, []

        def score(X: Array, rows: Array) -> float:
            stand_in._raw_scores = lambda *_: booster.scores[:, rows].T
            return scorer(
                stand_in, X, labels[rows], **({} if weights is None else {"sample_weight": weights[rows]})
            )

        def score_latest() -> Array:
            history.append([score(X, rows) for X, rows in sets])
            return np.array(history)

        return score_latest

    def _grow_until_stop(
        self, booster: Booster, max_iter: int, scorer: Callable[[], Array], context: Context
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
            step = rounds_before_stop(
                watched[-patience - 1 :].tolist(), patience, tolerance * min(1, abs(watched[0]))
            )
            step = step if booster.n_rounds else max(1, step)  # A warm start tries again where a fit stopped.
            step = min(
                step, max_iter - self.n_iter_ - booster.n_rounds, patience if self.scoring == "loss" else 1
            )
            if not step:
                self.train_score_, self.validation_score_ = train, validation
                return

    def _raw_scores(self, X: Any, start: Any = None) -> Array:
        if "_predictor" not in vars(self):
            check_is_fitted(self)
        X = self._features(X)
        scores = self._predictor.scores(X, predicting_context(len(X), self.n_jobs))
        return scores if start is None else scores + self._check_start(start, len(scores))

    def _staged_scores(self, X: Any) -> Iterator[Array]:
        check_is_fitted(self)
        X, context, predictor = self._features(X), context_for(self.n_jobs), self._predictor
        scores, nothing = predictor.baseline, np.zeros(predictor.n_outputs)
        for trees in predictor.trees.split([predictor.n_outputs] * self.n_iter_):
            scores = scores + TreePredictor(Trees.join([trees]), nothing).scores(X, context)
            yield scores.copy()


def _joined(parts: list[_Rows]) -> tuple[Array, Array | None, Array | None]:
    """Return the targets, weights and starting scores of the parts, end to end."""
    if len(parts) == 1:
        return parts[0][1:]
    weights = [np.ones(len(part.y)) if part.weights is None else part.weights for part in parts]
    return (
        np.concatenate([part.y for part in parts]),
        np.concatenate(weights) if any(part.weights is not None for part in parts) else None,
        None if parts[0].start is None else np.concatenate([part.start for part in parts]),
    )


def _check_interactions(given: Any, n_features: int) -> dict[str, Any]:
    """Return the settings that limit a branch's features. Those that no set names form one more set."""
    if given is None:
        return {}
    if isinstance(given, str):
        check_choice("interaction_cst", given, ("pairwise", "no_interactions"))
        return {"max_interacting": 2 if given == "pairwise" else 1}
    try:
        sets = [
            tuple(check_integer("A feature in interaction_cst", i, 0, n_features - 1) for i in each)
            for each in given
        ]
    except TypeError:
        raise InputError(f"interaction_cst must be a list of lists of features, got {given!r}.") from None
    return {"interactions": (*sets, tuple(set(range(n_features)).difference(*sets)))}
