"""A linear support vector machine by Newton steps, whose number hardly depends on scale or on C.

This is the augmented Lagrangian method: each round minimises the primal with the hinge's corner rounded
off around the last multipliers, and the next round sharpens the corner. Only rows inside the corner
enter the Hessian.
"""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Block, Rows
from eout.learners.kernel.functions import central_point

SHARPENING = 5.0
MAX_ROUNDS = 30


class Margin(NamedTuple):
    """A fitted two-class machine."""

    coef: Array  # label * alpha for each row
    intercept: float
    n_steps: int
    converged: bool
    weights: Array | None = None  # Of a linear kernel, if they were found directly: then they are more exact.


def fit_hyperplane(X: Array, labels: Array, costs: Array, tol: float, context: Context) -> Margin:
    """Minimise `|w|^2 / 2 + costs @ max(0, 1 - labels * (X @ w + b))`, for labels of -1 and 1."""
    origin = central_point(X)
    Z = np.ones((len(X), X.shape[1] + 1))
    np.subtract(X, origin, out=Z[:, :-1])
    problem = _RoundedHinge(Z, labels, costs, context)
    shares, converged = np.zeros(len(Z)), False
    for sharpness in SHARPENING ** np.arange(MAX_ROUNDS):
        before = shares
        shares, solved = problem.minimise(shares, sharpness)
        if converged := solved and np.abs(shares - before).max() <= sharpness * tol / 4:
            break
    weights = problem.theta[:-1]
    return Margin(shares * costs, problem.theta[-1] - origin @ weights, problem.n_steps, converged, weights)


class _RoundedHinge:
    """Works in each row's share of its cost, `label * alpha / cost`."""

    def __init__(self, Z: Array, labels: Array, costs: Array, context: Context) -> None:
        self.Z, self.labels, self.costs, self.context = Z, labels, costs, context
        self.low, self.high = np.minimum(labels, 0.0), np.maximum(labels, 0.0)
        self.penalised = np.append(np.ones(Z.shape[1] - 1), 0.0)
        self.theta = np.zeros(Z.shape[1])
        self.n_steps = 0

    def minimise(self, shares: Array, sharpness: float) -> tuple[Array, bool]:
        """Move `theta` to the minimum; return the new shares, and whether it got there."""
        multipliers = shares + sharpness * (self.labels - self.Z @ self.theta)
        for _ in range(100 + 2 * len(self.theta)):
            self.context.check()
            self.n_steps += 1
            sides = self._sides(multipliers)
            gradient = (
                self.penalised * self.theta - (self.costs * multipliers.clip(self.low, self.high)) @ self.Z
            )
            direction = self._direction(gradient, np.flatnonzero(sides == 1), sharpness)
            moves = self.Z @ direction
            crossing = self._sides(multipliers - sharpness * moves) != sides
            length = 1.0
            if crossing.any():
                inside = (sides == 1) & ~crossing
                curvature = (
                    self.penalised @ direction**2 + sharpness * self.costs[inside] @ moves[inside] ** 2
                )
                length = self._search(
                    gradient @ direction, curvature, crossing, multipliers, moves, sharpness
                )
            self.theta += length * direction
            # Recomputing them would lose the digits that `shares` need.
            multipliers -= length * sharpness * moves
            if (not crossing.any() and np.abs(moves).max() < 1e-6) or np.abs(moves).max() < 1e-12:
                return multipliers.clip(self.low, self.high), True
        return multipliers.clip(self.low, self.high), False

    def _sides(self, multipliers: Array) -> Array:
        """Return 0 below the corner, 1 inside it and 2 above."""
        return (multipliers >= self.low).view(np.int8) + (multipliers > self.high).view(np.int8)

    def _direction(self, gradient: Array, inside: Array, sharpness: float) -> Array:
        hessian = np.diag(self.penalised)
        if len(inside):
            rows = Rows(self.Z, self.labels, self.costs, inside)
            hessian += sharpness * rows.reduce(_weighted_gram, context=self.context)[0]
        else:  # The intercept's direction is straight; the search finds how far to go.
            hessian[-1, -1] = self.costs.min()
        scale = 1 / np.sqrt(hessian.diagonal())
        hessian = scale[:, None] * hessian * scale + 1e-14 * np.eye(len(scale))
        return -scale * np.linalg.solve(hessian, scale * gradient)

    def _search(
        self, slope: float, curvature: float, rows: Array, multipliers: Array, moves: Array, sharpness: float
    ) -> float:
        """Return the best length in [0, 1]. Only `rows` bend the derivative on the way."""
        from scipy.optimize import brentq

        low, high, multipliers, pace = (
            self.low[rows],
            self.high[rows],
            multipliers[rows],
            sharpness * moves[rows],
        )
        start, effects = multipliers.clip(low, high), self.costs[rows] * moves[rows]

        def derivative(length: float) -> float:
            return (
                slope + length * curvature + effects @ (start - (multipliers - length * pace).clip(low, high))
            )

        if not slope < 0 < derivative(1.0):
            return 1.0 if slope < 0 else 0.0
        return brentq(derivative, 0.0, 1.0, xtol=1e-300, rtol=1e-8, maxiter=200, disp=False)


def _weighted_gram(block: Block) -> tuple[Array]:
    assert block.weights is not None
    scaled = block.X * np.sqrt(block.weights)[:, None]
    return (scaled.T @ scaled,)
