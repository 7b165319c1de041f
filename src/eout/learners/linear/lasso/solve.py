"""The lasso and the elastic net: half the weighted sum of squared errors + l1 |w| + l2 w'w / 2."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.core.threads import serial_blas
from eout.learners.linear.gram import Moments, as_columns, moments_to_fit, require_squarable
from eout.learners.linear.lasso.coordinate import ColumnMajor, DescentResult, solve_columns, solve_gram
from eout.learners.linear.least_squares.solution import LeastSquaresSolution
from eout.learners.linear.predictor import linear_scores

FIRST_WORKING_SET = 100
PATIENCE = 100  # Sweeps over columns, before their products and exact steps take over.
GRAM_COLUMNS = 256  # Up to here, all of X'X costs no more than a few passes over the rows.
GRAM_PATH_COLUMNS = 2048  # A path makes hundreds of passes.


class LassoSettings(NamedTuple):
    tol: float  # The duality gap to reach, as a share of the target's sum of squares.
    max_sweeps: int
    positive: bool
    polish: bool = True  # End each descent with an exact solve, where the products are at hand.


class LassoFit(NamedTuple):
    coef: Array
    intercept: float
    sweeps: int  # Of the longest descent.
    converged: bool
    gap: float = np.nan


def suits_gram(rows: Rows, limit: int) -> bool:
    """Tell whether to multiply all columns by one another at the start, and then leave the rows alone."""
    d = rows.n_features
    return d <= 64 or d <= min(2 * len(rows), limit if isinstance(rows.X, np.ndarray) else limit // 2)


class GramProblem:
    """One target, known by its moments."""

    def __init__(self, moments: Moments, target: int = 0) -> None:
        self.gram = np.ascontiguousarray(moments.xx)
        self.xy, self.yy = moments.xy[:, target].copy(), moments.yy[target]
        self.x_mean, self.y_mean = moments.x_mean, moments.y_mean[target]

    def descend(
        self, w: Array, l1: float, l2: float, tol: float, settings: LassoSettings, context: Context
    ) -> LassoFit:
        limits: dict[str, Any] = settings._asdict() | {"tol": tol}
        descent = solve_gram(self.gram, self.xy - self.gram @ w, w, l1, l2, context, **limits)
        return LassoFit(
            descent.coef, self.y_mean - descent.coef @ self.x_mean, descent.sweeps, descent.converged
        )

    def residual_products(self, w: Array) -> tuple[Array, float]:
        """Return X'r and r'r."""
        negative_gradient = self.xy - self.gram @ w
        return negative_gradient, self.yy - w @ (self.xy + negative_gradient)


class WorkingSetProblem:
    """One target and many columns. Descent sees only those that are nonzero or nearly so.

    A pass over X then shows whether any other column wants in. `X` is dense or CSC.
    """

    def __init__(
        self, X: Any, y: Array, weights: Array | None, fit_intercept: bool, context: Context
    ) -> None:
        self.X, self.y, self.given_weights, self.fit_intercept = X, y, weights, fit_intercept
        self.weights, self.context = np.ones(len(y)) if weights is None else weights, context
        self.crawls = False
        self._move_to(np.empty(0, np.intp), np.empty(0), np.zeros(len(y)))
        require_squarable(self.negative_gradient)
        self.xy, self.yy = self.negative_gradient, self.squared_error

    def descend(
        self, w: Array, l1: float, l2: float, tol: float, settings: LassoSettings, context: Context
    ) -> LassoFit:
        self.residual_products(w)
        chosen, sweeps, is_rough = w != 0, 0, True
        while True:
            want = np.where(
                chosen,
                -np.inf,
                self.negative_gradient if settings.positive else np.abs(self.negative_gradient),
            )
            n_waiting = np.count_nonzero(want > l1)
            if not (n_waiting or (is_rough and chosen.any())):
                return LassoFit(self.w, self.intercept, max(sweeps, 1), True)
            # Columns leave the set only between penalties, so that the rounds must end.
            near, room = np.flatnonzero(want > 0.9 * l1), max(FIRST_WORKING_SET, int(chosen.sum()))
            chosen[near if len(near) <= room else near[np.argpartition(-want[near], room)[:room]]] = True
            is_rough = bool(n_waiting > room)  # A rough answer is enough to rank those still outside.
            if is_rough:
                aim = max(tol, 1e-6 * self.squared_error), settings._replace(polish=False)
            else:
                aim = tol, settings
            descent = self._solve_on(np.flatnonzero(chosen), l1, l2, *aim)
            sweeps = max(sweeps, descent.sweeps)
            if not (descent.converged or is_rough):
                return LassoFit(self.w, self.intercept, sweeps, False)

    def residual_products(self, w: Array) -> tuple[Array, float]:
        """Return X'r and r'r."""
        if not np.array_equal(w, self.w):
            support = np.flatnonzero(w)
            self._move_to(support, w[support], self.X[:, support] @ w[support])
        return self.negative_gradient, self.squared_error

    def _solve_on(
        self, chosen: Array, l1: float, l2: float, tol: float, settings: LassoSettings
    ) -> DescentResult:
        """Descend on the products of dense columns, but on sparse columns themselves until that crawls."""
        is_affordable = len(chosen) <= GRAM_PATH_COLUMNS
        is_quicker = isinstance(self.X, np.ndarray) and len(chosen) <= max(2 * len(self.y), GRAM_COLUMNS)
        if not (is_quicker or (is_affordable and self.crawls)):
            sweeps = min(settings.max_sweeps, PATIENCE) if is_affordable else settings.max_sweeps
            descent = self._descend_on_columns(chosen, l1, l2, tol, settings._replace(max_sweeps=sweeps))
            if descent.converged or sweeps == settings.max_sweeps:
                return descent
            self.crawls = True
        return self._descend_on_products(chosen, l1, l2, tol, settings)

    def _descend_on_columns(
        self, chosen: Array, l1: float, l2: float, tol: float, settings: LassoSettings
    ) -> DescentResult:
        part, residual = self.X[:, chosen], self.weights * self.residual
        problem = ColumnMajor.of(part), self.weights, residual, self.w[chosen], l1, l2, self.context
        limits: dict[str, Any] = {"max_sweeps": settings.max_sweeps, "positive": settings.positive}
        descent = solve_columns(*problem, fit_intercept=self.fit_intercept, tol=tol, **limits)
        self._move_to(chosen, descent.coef, part @ descent.coef)
        return descent

    def _descend_on_products(
        self, chosen: Array, l1: float, l2: float, tol: float, settings: LassoSettings
    ) -> DescentResult:
        if isinstance(self.X, np.ndarray) and len(self.X) > self.X.shape[1]:  # A copy could be large.
            rows = Rows(self.X, self.y, self.given_weights).through(lambda part: part[:, chosen])
        else:
            part = self.X[:, chosen]
            rows = Rows(part if isinstance(part, np.ndarray) else part.tocsr(), self.y, self.given_weights)
        problem = GramProblem(moments_to_fit(rows, self.fit_intercept, self.context))
        coef, _, sweeps, converged, _ = problem.descend(self.w[chosen], l1, l2, tol, settings, self.context)
        self._move_to(
            chosen, coef, np.concatenate(rows.map(lambda block: block.X @ coef, context=self.context))
        )
        return DescentResult(coef, sweeps, converged)

    @np.errstate(all="ignore")
    def _move_to(self, columns: Array, coef: Array, scores: Array) -> None:
        self.w, self.residual, self.intercept = np.zeros(self.X.shape[1]), self.y - scores, 0.0
        self.w[columns] = coef
        if self.fit_intercept:
            self.intercept = self.weights @ self.residual / self.weights.sum()
            self.residual -= self.intercept
        weighted = self.weights * self.residual
        self.negative_gradient = linear_scores(self.X.T, weighted, 0.0, self.context)
        self.squared_error = weighted @ self.residual


Problem = GramProblem | WorkingSetProblem


def problems_of(
    rows: Rows, fit_intercept: bool, context: Context, limit: int = GRAM_COLUMNS
) -> Iterator[Problem]:
    """Yield the problem of each target."""
    if rows.is_chunked or suits_gram(rows, limit):
        moments = moments_to_fit(rows, fit_intercept, context)
        yield from (GramProblem(moments, target) for target in range(len(moments.yy)))
    else:
        X = rows.X if isinstance(rows.X, np.ndarray) else rows.X.tocsc()
        yield from (
            WorkingSetProblem(X, y, rows.weights, fit_intercept, context) for y in as_columns(rows.y).T
        )


def solve_net(
    problem: Problem, w: Array, l1: float, l2: float, settings: LassoSettings, context: Context
) -> LassoFit:
    """Descend from `w`, in ever finer steps, until the duality gap shows that the optimum is near."""
    share, sweeps = _step_share(settings), 0
    while True:
        fit = problem.descend(w, l1, l2, share * problem.yy, settings, context)
        w, sweeps = fit.coef, max(sweeps, fit.sweeps)
        gap = duality_gap(problem, w, l1, l2, settings.positive)
        is_close = gap <= settings.tol * problem.yy
        # Without an L1 penalty to speak of the gap proves nothing, and steps at rounding level must do.
        if is_close or not fit.converged or share < 1e-24:
            return LassoFit(w, fit.intercept, sweeps, is_close or fit.converged, gap)
        share *= 1e-4


def solve_nonnegative(
    rows: Rows, penalty: float, fit_intercept: bool, context: Context
) -> LeastSquaresSolution:
    """Solve ridge regression with no coefficient below zero."""
    settings, start = LassoSettings(1e-12, 10_000, True), np.zeros(rows.n_features)
    with serial_blas():
        fits = [
            problem.descend(start, 0.0, penalty, _step_share(settings) * problem.yy, settings, context)
            for problem in problems_of(rows, fit_intercept, context)
        ]
    coef, intercept, sweeps, converged, _ = map(np.array, zip(*fits, strict=True))
    return LeastSquaresSolution(coef, intercept, None, sweeps, bool(converged.all()))


def _step_share(settings: LassoSettings) -> float:
    """A step then moves the predictions by less than a tenth of `tol`, relative to the target."""
    return max((settings.tol / 10) ** 2, 1e-26)


def duality_gap(problem: Problem, w: Array, l1: float, l2: float, positive: bool) -> float:
    """Return a bound on how far the objective is above its optimum, from the residual as a dual point."""
    negative_gradient, squared_error = problem.residual_products(w)
    penalty = l1 * np.abs(w).sum() + l2 * (w @ w) / 2
    want = np.maximum(negative_gradient, 0) if positive else np.abs(negative_gradient)
    if l2 > 0:
        gap = penalty - w @ negative_gradient + np.square(np.maximum(want - l1, 0)).sum() / (2 * l2)
    else:
        scale = l1 / want.max() if want.max() > l1 else 1.0
        gap = penalty - scale * (w @ negative_gradient) + (1 - scale) ** 2 * squared_error / 2
    return max(float(gap), 0.0)
