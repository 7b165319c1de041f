"""Regression with an L1 penalty, which sets weights to exactly zero."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.core.threads import serial_blas
from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    check_penalties,
    context_for,
    warn,
)
from eout.estimators.linear.base import LinearRegressor
from eout.estimators.linear.squares import (
    keep_weights,
    make_splits,
    solve_targets,
    splitter_routing,
    training_rows,
    warn_unconverged,
)
from eout.learners.linear.gram import as_columns, dense
from eout.learners.linear.lasso.cv import LassoFolds
from eout.learners.linear.lasso.solve import (
    GRAM_PATH_COLUMNS,
    LassoFit,
    LassoSettings,
    Problem,
    duality_gap,
    problems_of,
    solve_net,
)

ADVICE = "Raise max_iter, or use a larger penalty."


def _check_settings(model: Any) -> LassoSettings:
    check_flags(model, "fit_intercept", "copy_X", "positive")
    check_choice("selection", model.selection, ("cyclic", "random"))
    tol, max_sweeps = check_number("tol", model.tol, 0), check_integer("max_iter", model.max_iter, 1)
    return LassoSettings(tol, max_sweeps, bool(model.positive))


def _check_gram(model: Any, rows: Rows) -> None:
    """X'X is computed whatever `precompute` holds, but a matrix of other rows shows a mix-up."""
    if not np.ndim(gram := model.precompute):
        return
    if np.shape(gram) != (rows.n_features,) * 2:
        raise InputError(
            f"precompute must be a Gram matrix of {rows.n_features} columns, got {np.shape(gram)}."
        )
    column = dense(rows.X[:, :1]).ravel()
    if rows.weights is None and not any(
        np.isclose(gram[0][0], x @ x, 1e-3) for x in (column, column - column.mean())
    ):
        raise InputError("precompute is not the Gram matrix of X.")
    warn("The Gram matrix in precompute is not used: it is computed from X.")


def _total_weight(rows: Rows) -> float:
    return float(len(rows) if rows.weights is None else rows.weights.sum())


def _keep_fits(model: Any, rows: Rows, fits: list[LassoFit]) -> None:
    coef, intercept, sweeps, converged, gaps = zip(*fits, strict=True)
    if not all(converged):
        warn_unconverged(ADVICE)
    keep_weights(model, rows, np.array(coef), np.array(intercept))
    scaled = np.array(gaps) / _total_weight(rows)
    model.n_iter_, model.dual_gap_ = (sweeps[0], scaled[0]) if len(fits) == 1 else (list(sweeps), scaled)


def _alpha_grid(alphas: Any, eps: float, problem: Problem, scale: float, positive: bool) -> Array:
    """Return `alphas` in falling order or, for a count, a grid from where every weight is zero."""
    if not isinstance(alphas, Integral):
        return np.sort(check_penalties("alphas", alphas))[::-1]
    count, eps = check_integer("alphas", alphas, 1), check_number("eps", eps, 0, above=True)
    if scale == 0:
        raise InputError("With l1_ratio=0 no penalty makes every weight zero, so give the alphas.")
    top = (problem.xy if positive else np.abs(problem.xy)).max() / scale
    return np.geomspace(top, top * eps, count) if top > 0 else np.full(count, 1e-15)


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = 100,
    coef_init: Any = None,
    return_n_iter: bool = False,
    **settings: Any,
) -> tuple[Any, ...]:
    """Fit one target, without an intercept, at each penalty from the largest down.

    Return the penalties, the coefficients (features x penalties) and the duality gaps. `settings` are
    parameters of `ElasticNet`.
    """
    for hint in ("Xy", "verbose", "check_input"):
        settings.pop(hint, None)
    sample_weight = settings.pop("sample_weight", None)
    model, context = ElasticNet(fit_intercept=False, **settings), context_for()
    limits, ratio = _check_settings(model), check_number("l1_ratio", l1_ratio, 0, 1)
    with training_rows(model, X, y, sample_weight, several_targets=False) as rows, serial_blas():
        (problem,), total = problems_of(rows, False, context, GRAM_PATH_COLUMNS), _total_weight(rows)
        grid = _alpha_grid(100 if alphas is None else alphas, eps, problem, total * ratio, limits.positive)
        w, fits = _starting_weights(coef_init, 1, rows.n_features)[0], []
        for penalty in grid * total:
            fits.append(solve_net(problem, w, penalty * ratio, penalty * (1 - ratio), limits, context))
            w = fits[-1].coef
    _keep_fits(model, rows, fits)
    results = grid, np.array([fit.coef for fit in fits], rows.X.dtype).T, np.atleast_1d(model.dual_gap_)
    return (*results, [fit.sweeps for fit in fits]) if return_n_iter else results


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """Return what `ElasticNet.path` does for `l1_ratio=1`."""
    return enet_path(X, y, **{"l1_ratio": 1.0, **options})


def _solve_from(
    problem: Problem, w: Array, l1: float, l2: float, settings: LassoSettings, context: Context
) -> LassoFit:
    """A warm start that is within `tol` already is polished, but has needed no iteration."""
    is_close = w.any() and duality_gap(problem, w, l1, l2, settings.positive) <= settings.tol * problem.yy
    fit = solve_net(problem, w, l1, l2, settings, context)
    return fit._replace(sweeps=0) if is_close else fit


def _starting_weights(coef: Any, n_targets: int, n_features: int) -> Array:
    if coef is None:
        return np.zeros((n_targets, n_features))
    coef = np.array(coef, np.float64, ndmin=2)
    if coef.shape != (n_targets, n_features) or not np.isfinite(coef).all():
        raise InputError(f"The starting weights must be {n_targets} x {n_features} finite numbers.")
    return coef


class ElasticNet(MultiOutputMixin, LinearRegressor):
    """Minimise half the mean squared error + alpha * (l1_ratio * |w| + (1 - l1_ratio) * w'w / 2).

    Parameters
    ----------
    alpha : float, default=1.0
    l1_ratio : float, default=0.5
    fit_intercept : bool, default=True
    max_iter : int, default=1000
        The most sweeps over one set of columns.
    tol : float, default=1e-4
        The duality gap to reach, as a share of the target's variance. The answer is usually far closer.
    warm_start : bool, default=False
        Start from the last fit's `coef_`.
    positive : bool, default=False
        Allow no coefficient below zero.
    precompute, copy_X, random_state, selection
        Have no effect: X is never changed, and the shape of the data picks the method.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
    intercept_, dual_gap_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int

    References
    ----------
    Friedman, Hastie and Tibshirani, Regularization Paths for Generalized Linear Models via Coordinate
    Descent, 2010.

    Examples
    --------
    >>> from eout import ElasticNet
    >>> ElasticNet().fit([[-1, 0.1], [1, 0.1], [-1, -0.1], [1, -0.1]], [-2, 2, -2, 2]).coef_
    array([1., 0.])
    """

    __metadata_request__fit = {"check_input": UNUSED}  # noqa: RUF012
    path: Any = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Fit one target, or each column of y. The input is checked whatever `check_input` says."""
        check_flags(self, "warm_start")
        settings, context = _check_settings(self), context_for()
        alpha, ratio = (
            check_number("alpha", self.alpha, 0, 1e300),
            check_number("l1_ratio", self.l1_ratio, 0, 1),
        )
        with training_rows(self, X, y, sample_weight) as rows, serial_blas():
            l1, l2 = alpha * _total_weight(rows) * ratio, alpha * _total_weight(rows) * (1 - ratio)
            _check_gram(self, rows)
            if alpha == 0:
                warn("With alpha=0 nothing is penalised: this is LinearRegression.")
            if l1 == 0:
                exact = solve_targets(rows, np.array([l2]), self.fit_intercept, self.positive, context)
                fits = [
                    LassoFit(w, b, 1, True, 0.0) for w, b in zip(exact.coef, exact.intercept, strict=True)
                ]
            else:
                previous = getattr(self, "coef_", None) if self.warm_start else None
                starts = _starting_weights(previous, as_columns(rows.y).shape[1], rows.n_features)
                problems = zip(problems_of(rows, self.fit_intercept, context), starts, strict=True)
                fits = [_solve_from(problem, w, l1, l2, settings, context) for problem, w in problems]
        _keep_fits(self, rows, fits)
        return self

    @property
    def sparse_coef_(self) -> Any:
        return sparse.csr_matrix(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Minimise half the mean squared error + alpha * |w|: `ElasticNet` with `l1_ratio=1`.

    The other parameters and the attributes are those of `ElasticNet`.

    References
    ----------
    Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 3.4.2.

    Examples
    --------
    >>> from eout import Lasso
    >>> Lasso(alpha=0.5).fit([[-1, 0.1], [1, 0.1], [-1, -0.1], [1, -0.1]], [-2, 2, -2, 2]).coef_
    array([1.5, 0. ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
        )


class LassoCV(LinearRegressor):
    """`Lasso` with the penalty that has the least cross-validated squared error.

    Parameters
    ----------
    eps : float, default=1e-3
        The smallest penalty on the grid, as a share of the one that makes every weight zero.
    alphas : int or array, default=100
        The size of that grid, or the penalties themselves.
    cv : int, splitter or iterable of splits, default=None
        None means five folds of consecutive rows.
    n_jobs : int, default=None
        The number of threads; None means all cores.
    fit_intercept, max_iter, tol, positive
        As in `ElasticNet`.
    precompute, copy_X, verbose, random_state, selection
        Have no effect.

    Attributes
    ----------
    alpha_ : float
    alphas_ : ndarray of shape (n_alphas,)
    mse_path_ : ndarray of shape (n_alphas, n_folds)
    coef_, intercept_, dual_gap_, n_iter_ : of the final fit to all rows

    References
    ----------
    Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, sections 3.4.2 and 7.10.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from eout import LassoCV
    >>> round(LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_, 4)
    0.0038
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool | int = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.copy_X = copy_X
        self.cv = cv
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        """Choose the penalty and fit all rows with it. `params` may hold `groups` for the splitter."""
        settings, context = _check_settings(self), context_for(self.n_jobs)
        with training_rows(self, X, y, sample_weight, several_targets=False) as rows, serial_blas():
            folds = LassoFolds(rows, make_splits(self, rows, params), self.fit_intercept, context)
            total = _total_weight(rows)
            self.alphas_ = _alpha_grid(self.alphas, self.eps, folds.whole, total, settings.positive)
            self.mse_path_, converged = folds.errors(self.alphas_, settings)
            self.alpha_ = float(self.alphas_[self.mse_path_.mean(axis=1).argmin()])
            fit = solve_net(
                folds.whole, np.zeros(rows.n_features), self.alpha_ * total, 0.0, settings, context
            )
        _keep_fits(self, rows, [fit._replace(converged=fit.converged and converged)])
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return which metadata `fit` takes, for itself and for the splitter."""
        return splitter_routing(self)
