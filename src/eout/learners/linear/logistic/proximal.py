"""Minimise the log loss plus l1 * sum|w| + l2 * w'w / 2 by proximal Newton steps.

Each step minimises the loss's quadratic model plus the penalties by coordinate descent (Lee, Sun and
Saunders, 2014): on the Hessian if that is small, and otherwise on the columns that may be nonzero.
"""

from functools import cached_property
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.rows import Rows
from eout.learners.linear.lasso.coordinate import ColumnMajor, solve_columns, solve_gram
from eout.learners.linear.logistic.curvature import Full, doubts, estimate, probabilities
from eout.learners.linear.logistic.logloss import LogLoss, Point, gradients_of
from eout.learners.linear.logistic.quasi_newton import ROUNDING, LogisticSolution, StopReason, search_line

MOST_IN_HESSIAN = 1200
FIRST_COLUMNS = 100
MOST_CYCLES = 12


class ProximalNewton:
    """Solves for one pair of penalties after another, each from where the last one ended."""

    def __init__(self, loss: LogLoss, point: Point, hessian: Full | None) -> None:
        self.loss, self.point = loss, point
        self.hessian = hessian
        n_rows, (width, n_outputs) = len(loss.rows), loss.shape
        is_tall = n_rows >= 2 * width and 4 * loss.rows.X.size >= n_rows * width / n_outputs
        self.takes_all_columns = (is_tall or loss.rows.is_chunked) and point.theta.size <= MOST_IN_HESSIAN
        self.sample_size = 2000 + max(40 * loss.shape[0], 8 * point.theta.size)

    @cached_property
    def by_column(self) -> Any:
        return self.loss.rows.X if self.loss.is_dense else self.loss.rows.X.tocsc()

    def solve(self, l1: float, l2: float, tolerance: float, max_iter: int) -> LogisticSolution:
        def penalty(theta: Array) -> float:
            return float(l1 * np.abs(theta[:-1]).sum() + l2 / 2 * np.vdot(theta[:-1], theta[:-1]))

        earlier_gain = self.point.loss + penalty(self.point.theta)
        errors: list[float] = []
        for n_iter in range(1, max_iter + 1):
            theta, loss, gradient = self.point
            target = tolerance * (loss + penalty(theta)) + ROUNDING * self.loss.weight
            precision = target if self.takes_all_columns else max(target, 1e-3 * earlier_gain)
            step, is_whole = self._step(l1, l2, precision)
            gain = penalty(theta) - penalty(theta + step) - float(np.vdot(gradient, step))
            found = search_line(self.loss, self.point, step, -gain, penalty)
            self.point, share = found or (self.point, 0.0)
            errors += [self.point.loss / self.loss.weight] if found else []
            if (gain <= target or not found) and is_whole and precision <= target:
                return LogisticSolution(self._centred(self.point.theta), n_iter, StopReason.CONVERGED, errors)
            if share < 1 or gain > 0.1 * earlier_gain:
                self.hessian = None
                self.sample_size += self.sample_size // 4
            earlier_gain = gain if found else 0.0
        return LogisticSolution(self._centred(self.point.theta), max_iter, StopReason.UNFINISHED, errors)

    def _centred(self, theta: Array) -> Array:
        theta = theta.copy()
        if self.loss.n_outputs > 1:
            theta[-1] -= theta[-1].mean()
        return theta

    def _step(self, l1: float, l2: float, precision: float) -> tuple[Array, bool]:
        """Return a step that is right to about `precision` in the objective, and whether all columns had a say."""
        loss, (theta, _, gradient) = self.loss, self.point
        width, n_outputs = theta.shape
        if self.takes_all_columns:
            self.hessian = self.hessian or estimate(Full, loss, theta, l2, self.sample_size)
            return self._step_by_hessian(self.hessian, theta, gradient, l1, l2, precision), True
        chosen, is_whole = self._working_set(l1)
        kept, X = np.append(chosen, width - 1), self.by_column[:, chosen]
        step = np.zeros(theta.shape)
        if n_outputs > 1 and len(kept) * n_outputs <= MOST_IN_HESSIAN // 2:
            rows = Rows(X if loss.is_dense else X.tocsr(), loss.rows.y, loss.rows.weights)
            hessian = Full(LogLoss(rows, n_outputs, loss.fit_intercept, loss.context), theta[kept], l2)
            step[kept] = self._step_by_hessian(hessian, theta[kept], gradient[kept], l1, l2, precision)
        else:
            step[kept] = self._step_by_columns(X, theta[kept], l1, l2, precision)
        return step, is_whole

    def _working_set(self, l1: float) -> tuple[Array, bool]:
        """Return the columns in use and those of largest gradient, and whether no other column wants in."""
        theta, _, gradient = self.point
        magnitudes = np.where(theta[:-1] != 0, np.inf, np.abs(gradient[:-1])).max(axis=1)
        size = min(len(magnitudes), max(FIRST_COLUMNS, 2 * int(np.isinf(magnitudes).sum())))
        cut = np.partition(magnitudes, -size)[-size]
        chosen = magnitudes >= max(cut, 0.9 * l1)
        chosen[magnitudes.argmax()] = True
        return np.flatnonzero(chosen), cut <= l1 or bool(chosen.all())

    def _step_by_hessian(
        self, hessian: Full, theta: Array, gradient: Array, l1: float, l2: float, precision: float
    ) -> Array:
        penalised = np.arange(theta.size) < theta[:-1].size
        negative_gradient, start = -hessian.centred(gradient).ravel(), theta.ravel() * penalised
        problem = hessian.matrix, negative_gradient, start, l1 * penalised, l2 * penalised
        best = solve_gram(*problem, self.loss.context, tol=1e-2 * precision / theta.size).coef
        return hessian.uncentred((best - start).reshape(theta.shape))

    def _step_by_columns(self, X: Any, theta: Array, l1: float, l2: float, precision: float) -> Array:
        """Minimise the quadratic model for one class at a time, round after round."""
        loss, y, columns = self.loss, self.loss.rows.y, ColumnMajor.of(X)
        weights = 1.0 if loss.rows.weights is None else loss.rows.weights
        gradients = gradients_of(X, y, None, theta)[1]
        curvatures = (doubts(gradients) + 1e-12) * weights
        p = probabilities(gradients.copy(), y) if loss.n_outputs > 1 else np.zeros_like(gradients)
        best, moved, mean_moved = theta.copy(), np.zeros_like(gradients), np.zeros(len(y))
        options: Any = {
            "fit_intercept": loss.fit_intercept,
            "tol": 0.1 * precision / theta.size,
            "max_sweeps": 200,
        }
        for _ in range(MOST_CYCLES if loss.n_outputs > 1 else 1):
            gain = 0.0
            for k, own in enumerate(curvatures):
                others = mean_moved - p[k] * moved[k]
                residual = weights * (p[k] * others - gradients[k]) - own * moved[k]
                descent = solve_columns(columns, own, residual, best[:-1, k], l1, l2, loss.context, **options)
                change = X @ (descent.coef - best[:-1, k]) + descent.intercept_step
                best[:-1, k] = descent.coef
                best[-1, k] += descent.intercept_step
                moved[k] += change
                mean_moved += p[k] * change
                gain += own @ change**2
            if gain <= precision:
                break
        return best - theta
