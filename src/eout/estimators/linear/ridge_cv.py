"""Ridge regression with its penalty chosen by cross-validation."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import MetadataRouter

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_penalties,
    context_for,
    warn,
    warn_deprecated,
)
from eout.estimators.linear.base import LinearRegressor
from eout.estimators.linear.ridge import Ridge
from eout.estimators.linear.squares import (
    keep_weights,
    make_splits,
    solve_targets,
    splitter_routing,
    training_rows,
)
from eout.learners.linear.folds import Split, fold_moments
from eout.learners.linear.gram import as_columns, blas_for, with_ones
from eout.learners.linear.least_squares.path import ridge_path
from eout.learners.linear.least_squares.penalty_choice import DIRECT_PATH, leave_one_out, path_of
from eout.learners.linear.least_squares.solve import is_iterative, is_tall
from eout.learners.linear.least_squares.tall import solve_tall
from eout.learners.linear.predictor import linear_scores


class RidgeCV(MultiOutputMixin, LinearRegressor):
    """`Ridge` with the best of several penalties, all tried from one factorisation.

    Parameters
    ----------
    alphas : array of shape (n_alphas,), default=(0.1, 1.0, 10.0)
        Of equally good ones, the first is chosen.
    fit_intercept : bool, default=True
    scoring : str or callable, default=None
        None means minus the mean squared error when leaving one out, and R^2 with folds.
    cv : int, splitter or iterable of splits, default=None
        None leaves one row out at a time, exactly and without refitting.
    gcv_mode : {"auto", "svd", "eigen"}, default=None
        Has no effect: the shape and conditioning of the data pick the method.
    store_cv_results : bool, default=False
    alpha_per_target : bool, default=False
        These two need `cv=None`.
    penalize_intercept : bool, default=False
        Count the intercept among the weights, as the Caltech and NTU courses do.

    Attributes
    ----------
    coef_, intercept_ : as in `Ridge`
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        With `store_cv_results`: each left-out squared error or, with `scoring`, prediction.

    References
    ----------
    Abu-Mostafa, Magdon-Ismail and Lin, Learning From Data, section 4.3.3.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from eout import RidgeCV
    >>> RidgeCV(alphas=[0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    alpha_: float | Array
    best_score_: float | Array

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        penalize_intercept: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target
        self.penalize_intercept = penalize_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and fit all rows with it. `params` may hold `groups` for the splitter."""
        check_flags(self, "fit_intercept", "store_cv_results", "alpha_per_target", "penalize_intercept")
        check_choice("gcv_mode", self.gcv_mode, (None, "auto", "svd", "eigen"))
        if self.cv is not None and (self.store_cv_results or self.alpha_per_target):
            raise InputError("store_cv_results and alpha_per_target need cv=None.")
        if self.cv is None and params:
            raise InputError(f"{', '.join(params)} cannot be used when leaving one row out. Give a cv.")
        context = context_for()
        alphas = check_penalties("alphas", self.alphas, above_zero=self.cv is None)
        with training_rows(self, X, y, sample_weight) as rows, blas_for(rows, context):
            if self.gcv_mode == "svd" and issparse(rows.X):
                warn_deprecated("gcv_mode='svd' on sparse rows", "Leave gcv_mode out.")
            if self.fit_intercept and self.penalize_intercept:
                rows = rows.through(with_ones)
            if self.cv is None:
                coef, intercept = self._fit_leaving_one_out(rows, alphas, context)
            else:
                coef, intercept = self._fit_by_folds(
                    rows, alphas, make_splits(self, rows, params), context_for()
                )
        keep_weights(self, rows, coef, intercept)
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return which metadata `fit` takes, for itself and for the splitter."""
        return splitter_routing(self)

    @property
    def _is_centred(self) -> bool:
        return self.fit_intercept and not self.penalize_intercept

    def _choose(self, alphas: Array, scores: Array) -> Array:
        """Keep the best penalty for each line of scores, and return them."""
        best = np.where(np.isnan(scores), -np.inf, scores).argmax(axis=1)
        chosen, top = alphas[best], scores[np.arange(len(best)), best]
        self.alpha_, self.best_score_ = (float(chosen[0]), float(top[0])) if len(best) == 1 else (chosen, top)
        return chosen

    def _fit_leaving_one_out(self, rows: Rows, alphas: Array, context: Context) -> tuple[Array, Array]:
        if rows.count_weighted(context) < 2:
            raise InputError("Leaving one row out needs more than 1 sample of nonzero weight.")
        keep = self.store_cv_results or self.scoring is not None
        path, errors, results = leave_one_out(rows, alphas, self._is_centred, keep, context)
        scores = -(errors if self.alpha_per_target else errors.mean(axis=0, keepdims=True)) / len(rows)
        if results is not None and self.scoring is not None:
            results = as_columns(rows.y)[:, :, None] - results
            scores = self._score_predictions(rows, results)
        elif results is not None:
            results = np.square(results) * (1.0 if rows.weights is None else rows.weights[:, None, None])
        if results is not None and self.store_cv_results:
            self.cv_results_ = results.reshape(*rows.y.shape, -1).astype(rows.X.dtype, copy=False)
        chosen = self._choose(alphas, scores)
        distinct, which = np.unique(chosen, return_inverse=True)
        coef, intercept = path(distinct)
        targets = np.arange(len(errors))
        return coef[which, targets], intercept[which, targets]

    def _score_predictions(self, rows: Rows, predictions: Array) -> Array:
        scorer = check_scoring(self, self.scoring)
        weights = {} if rows.weights is None else {"sample_weight": rows.weights}
        y = as_columns(rows.y)
        groups = range(y.shape[1]) if self.alpha_per_target or rows.y.ndim == 1 else [slice(None)]
        by_alpha = np.moveaxis(predictions, 2, 0)
        return np.array([[scorer(_Echo(), p[:, t], y[:, t], **weights) for p in by_alpha] for t in groups])

    def _fit_by_folds(
        self, rows: Rows, alphas: Array, splits: list[Split], context: Context
    ) -> tuple[Array, Array]:
        centred, moments = self._is_centred, None
        if is_tall(rows) and not is_iterative(rows, DIRECT_PATH):
            moments, folds = fold_moments(rows, splits, centred, context)
        scores = np.zeros((1, len(alphas)))
        for i, (train, test) in enumerate(splits):
            if moments is None:
                path = path_of(rows.take(train), alphas.min(), centred, context)(alphas)
            else:
                path = ridge_path(folds[i][0], alphas, context, rows.take(train))
            if self.scoring is not None:
                scores += self._score_models(rows, test, *path)
                continue
            if moments is not None:
                errors, spread = folds[i][1].squared_error(*path), folds[i][1].yy
            if moments is None or (errors < 1e-7 * spread).any():  # Moments blur a nearly exact fit.
                errors, spread = _squared_errors(rows.take(test), *path, context)
            scores += _r_squared(errors, spread) if len(test) > 1 else np.nan
        if np.isnan(scores).all():
            warn("No penalty could be scored, so the first is used. R^2 needs two rows a fold: use cv=None.")
            scores[0] = 0.0
        chosen = self._choose(alphas, scores / len(splits))
        if moments is None:
            return solve_targets(rows, chosen, centred, False, context)[:2]
        return solve_tall(rows, moments, chosen[0], centred, False, context)[:2]

    def _score_models(self, rows: Rows, test: Array, coef: Array, intercept: Array) -> list[float]:
        scorer, model = check_scoring(self, self.scoring), Ridge(fit_intercept=self.fit_intercept)
        X, y, model.n_features_in_ = rows.X[test], rows.y[test], rows.X.shape[1]
        weights = {} if rows.weights is None else {"sample_weight": rows.weights[test]}
        scores = []
        for weights_at_alpha in zip(coef, intercept, strict=True):
            keep_weights(model, rows, *weights_at_alpha)
            scores.append(scorer(model, X, y, **weights))
        return scores


class _Echo(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Array) -> Array:
        return X


def _squared_errors(rows: Rows, coef: Array, intercept: Array, context: Context) -> tuple[Array, Array]:
    """Return the weighted sums of squared errors (penalties x targets), and those of the targets' means."""
    _, X, y, weights = rows.whole()
    y, weights = as_columns(y), np.ones(len(y)) if weights is None else weights
    scores = linear_scores(X, coef.reshape(intercept.size, -1), intercept.ravel(), context)
    errors = np.square(scores.reshape(-1, *intercept.shape) - y[:, None])
    return np.tensordot(weights, errors, axes=1), weights @ np.square(y - weights @ y / weights.sum())


def _r_squared(errors: Array, spread: Array) -> Array:
    """Average R^2 over the targets. A constant target scores 1 if it is met, and otherwise 0."""
    return np.where(spread > 0, 1 - errors / np.where(spread > 0, spread, 1.0), errors == 0).mean(axis=1)
