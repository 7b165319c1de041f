"""Minimise the log loss plus l2 * w'w / 2 by L-BFGS, preconditioned with as much Hessian as pays.

A better Hessian is bought when the steps so far, or those still to come, cost as much as it does. So a
small problem gets Newton's method, and an easy large one never pays for more than a sample or a diagonal.
"""

import enum
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.linear.logistic.curvature import (
    SAMPLING_GAIN,
    Curvature,
    Diagonal,
    Full,
    Inverse,
    Kronecker,
    estimate,
)
from eout.learners.linear.logistic.logloss import LogLoss, Point

STEPS_PER_ITERATION = 30  # An iteration ends with a new Hessian, or after so many steps.
MOST_FACTORED = 3000  # The side of the largest matrix that is factorised.
STEADY_RATE = 0.05  # Gains that fall by this factor at each step can be foreseen.
ROUND_TRIP, CHUNK_TASK = 2e7, 2e6  # Nanoseconds that Dask adds to a pass, and to each of its chunks.
ROUNDING = 1e-15  # Of one row's loss.


class StopReason(enum.Enum):
    CONVERGED = enum.auto()
    UNFINISHED = enum.auto()
    SEPARABLE = enum.auto()
    PARTLY_SEPARABLE = enum.auto()


class LogisticSolution(NamedTuple):
    """The weights for one penalty, and how the solver ended."""

    theta: Array
    n_iter: int
    ending: StopReason
    errors: list[float]  # The mean loss after each update.


class HessianOption(NamedTuple):
    """A form of the Hessian, the rows to take it from, and about how many nanoseconds that takes."""

    form: type[Curvature]
    n_rows: int
    cost: float


def pass_cost(loss: LogLoss) -> float:
    (width, n_outputs), cells = loss.shape, loss.rows.X.size
    per_cell = 0.3 + 0.08 * n_outputs if loss.is_dense else 1.5 + 0.8 * n_outputs
    fixed = ROUND_TRIP + CHUNK_TASK * loss.rows.X.npartitions if loss.rows.is_chunked else 40_000
    return fixed + cells * per_cell + (3 * len(loss.rows) + 15 * width) * n_outputs


def offers_for(loss: LogLoss) -> list[HessianOption]:
    """Return the forms that fit in memory, the roughest first."""
    (width, n_outputs), n_rows, cells = loss.shape, len(loss.rows), loss.rows.X.size
    one_pass = pass_cost(loss)

    def offer(form: type[Curvature], side: int, size: int, factoring: float) -> HessianOption:
        is_sampled = n_rows >= SAMPLING_GAIN * size
        products = (size if is_sampled else n_rows) * side * (1.5 + side / 60)
        return HessianOption(form, size, one_pass + is_sampled * 2 * cells + products + side**3 * factoring)

    offers = [HessianOption(Diagonal, n_rows, 2 * one_pass + cells)]
    if loss.largest_sample < min(n_rows, 4 * width):  # Too few rows fit on a worker to show more.
        return offers
    if 1 < n_outputs <= MOST_FACTORED // 4 and width <= MOST_FACTORED:
        offers.append(offer(Kronecker, width, 2000 + 40 * width, 0.25))
    side = width * n_outputs
    outgrows_tall_table = loss.is_dense and n_rows > 50 * side and 30 * side**2 > max(cells, 2**23)
    if side <= MOST_FACTORED and not (n_outputs > 1 and outgrows_tall_table):
        offers.append(offer(Full, side, 2000 + max(40 * width, 8 * side), 0.015))
    return offers


def search_line(
    loss: LogLoss, point: Point, step: Array, slope: float, penalty: Callable[[Array], float]
) -> tuple[Point, float] | None:
    """Return the first point along `step` that gains enough, and its share of the step."""
    value, share = point.loss + penalty(point.theta), 1.0
    while -slope * share > ROUNDING * (loss.weight + value) and share > 1e-30:
        trial = loss.at(point.theta + share * step)
        change = trial.loss + penalty(trial.theta) - value
        if change <= 1e-4 * share * slope:
            return trial, share
        lowest = slope * share / (2 * (slope * share - change))  # Of the parabola through what is known.
        share *= min(lowest, 0.5) if lowest > 0.02 else 0.02
    return None


class LBFGSMemory:
    """The latest steps and the changes of gradient along them, in the compact form of L-BFGS.

    Byrd, Nocedal and Schnabel (1994). The pairs sit in a ring, so nothing is ever shifted.
    """

    def __init__(self, size: int) -> None:
        depth = 24 if size < 2**13 else 10 if size < 2**16 else 5
        self.steps, self.changes = np.empty((2, depth, size))
        self.curvatures, self.triangle_inverse = np.empty(depth), np.zeros((depth, depth))
        self.count, self.scale = 0, 1.0

    def add(self, step: Array, change: Array, inverse: Inverse) -> None:
        curvature, expected = float(np.vdot(step, change)), float(np.vdot(change, inverse(change)))
        if not (curvature > 0 and expected > 0):
            return
        slot, self.count = self.count % len(self.steps), self.count + 1
        self.steps[slot], self.changes[slot] = step.ravel(), change.ravel()
        self.curvatures[slot], self.scale = curvature, curvature / expected
        triangle = self.triangle_inverse[: self.count, : self.count]
        triangle[slot] = triangle[:, slot] = 0.0
        triangle[:, slot] = triangle @ (self.steps[: self.count] @ self.changes[slot]) / -curvature
        triangle[slot, slot] = 1 / curvature

    def step_against(self, gradient: Array, inverse: Inverse) -> Array:
        if not self.count:
            return -inverse(gradient)
        steps, changes = self.steps[: self.count], self.changes[: self.count]
        triangle = self.triangle_inverse[: self.count, : self.count]
        along = triangle @ (steps @ gradient.ravel())
        step = inverse((along @ changes).reshape(gradient.shape) - gradient).ravel()
        step *= self.scale
        step -= ((self.curvatures[: self.count] * along + changes @ step) @ triangle) @ steps
        return step.reshape(gradient.shape)


class QuasiNewton:
    """Solves for one penalty after another, each from where the last one ended."""

    def __init__(self, loss: LogLoss, point: Point, n_penalties: int = 1) -> None:
        self.loss, self.point = loss, point
        self.offers, self.pass_cost = offers_for(loss), pass_cost(loss)
        self.curvature: Curvature | None = None
        self.memory = LBFGSMemory(point.theta.size)
        self.budget = self.pass_cost * min(8 * n_penalties, 32)  # The most that a Hessian may cost by now.
        self.most_budget = math.inf  # Beyond this, the caller has a better way.
        self.spent = self.spent_on_this_hessian = 0.0
        self.is_trusted = False  # Whether steps land where they aim, so that the last needs no check.
        self.last_step = np.zeros(loss.shape)
        self.loss_at_hessian = point.loss

    def solve(self, l2: float, tolerance: float, max_iter: int, enough: float = 0.0) -> LogisticSolution:
        """Stop within about `tolerance` of the least objective, as a share of it, or at a loss of `enough`."""

        def penalty(theta: Array) -> float:
            return l2 / 2 * float(np.vdot(theta[:-1], theta[:-1]))

        inverse = (self.curvature or self.renew(l2)).inverse(l2)
        gradient = self._gradient(l2)
        gains: list[float] = []
        errors: list[float] = []
        self.memory.count, n_iter, n_steps = 0, 1, 0
        while self.point.loss > enough and self.budget < self.most_budget and max_iter:
            self.last_step = step = self.memory.step_against(gradient, inverse)
            gains.append(-float(np.vdot(gradient, step)) / 2)
            target = tolerance * (self.point.loss + penalty(self.point.theta)) + ROUNDING * self.loss.weight
            rate = _rate(gains)
            if abs(gains[-1]) * self._share_left(gains) <= target * (1 - rate):
                return LogisticSolution(
                    self.point.theta + self.is_trusted * step, n_iter, StopReason.CONVERGED, errors
                )
            found = search_line(self.loss, self.point, step, -2 * gains[-1], penalty)
            if found is None and not self.spent_on_this_hessian:  # Rounding hides what is left to gain.
                return LogisticSolution(self.point.theta, n_iter, StopReason.CONVERGED, errors)
            before, earlier_gradient, share = self.point, gradient, 0.0
            if found is not None:
                self.point, share = found
                gradient = self._gradient(l2)
                errors.append(self.point.loss / self.loss.weight)
            self.is_trusted = share == 1 and rate < 0.25
            n_steps += 1
            steps_to_come = math.log(max(gains[-1] / target, 1)) / -math.log(rate) if len(gains) > 1 else 0
            renews = self._should_renew(steps_to_come, share)
            if renews or n_steps == STEPS_PER_ITERATION:
                if n_iter == max_iter:
                    break
                n_iter, n_steps = n_iter + 1, 0
            if renews:
                inverse, gains = self.renew(l2).inverse(l2), gains[-1:] if self._is_newton() else []
            else:
                self.memory.add(self.point.theta - before.theta, gradient - earlier_gradient, inverse)
        ending = StopReason.SEPARABLE if enough and self.point.loss <= enough else StopReason.UNFINISHED
        return LogisticSolution(self.point.theta, min(n_iter, max_iter), ending, errors)

    def renew(self, l2: float) -> Curvature:
        """Take the best Hessian that the budget allows, at the present point."""
        form, n_rows, _ = self._best_offer()
        theta, self.curvature = self.point.theta, None
        self.curvature = estimate(form, self.loss, theta, l2, n_rows)
        self.memory.count, self.spent_on_this_hessian, self.loss_at_hessian = 0, 0.0, self.point.loss
        return self.curvature

    def _share_left(self, gains: list[float]) -> float:
        """Return the share of its promised gain that the next step is sure enough to leave undone.

        Where gains have fallen fast at every step, measuring the last one would only confirm it. Newton's
        method is left to do that, since its problems are small and its last step doubles the digits.
        """
        if not self.is_trusted or len(gains) < 3 or min(gains[-3:]) <= 0 or self._is_newton():
            return 1.0
        slowest = max(gains[-1] / gains[-2], gains[-2] / gains[-3])
        return slowest if slowest < STEADY_RATE else 1.0

    def _gradient(self, l2: float) -> Array:
        gradient = l2 * self.point.theta
        gradient[-1] = 0.0
        gradient += self.point.gradient
        return gradient

    def _best_offer(self) -> HessianOption:
        return next((offer for offer in self.offers[::-1] if offer.cost <= self.budget), self.offers[0])

    def _is_newton(self) -> bool:
        offer = self.offers[-1]
        return offer.form is Full and offer.cost <= 2.5 * self.pass_cost and not self.loss.rows.is_chunked

    def _should_renew(self, steps_to_come: float, share: float) -> bool:
        spent = self.pass_cost * (1 if share == 1 else 3)
        self.spent += spent
        self.spent_on_this_hessian += spent
        to_come = steps_to_come * self.pass_cost
        self.budget = max(self.budget, self.spent, min(to_come / 2, 4 * self.spent))
        if self._is_newton() or share < 0.01:
            return True
        form, _, cost = self._best_offer()
        if to_come < cost + 4 * self.pass_cost:
            return False
        if form is not type(self.curvature):
            return self.spent_on_this_hessian >= cost / 8
        # A rough form is slow also when it is fresh, and renewing it forgets what L-BFGS has learned.
        is_stale = form is Full or self.point.loss < (0.1 if form is Diagonal else 0.7) * self.loss_at_hessian
        return is_stale and self.spent_on_this_hessian >= cost / 2


def _rate(gains: list[float]) -> float:
    """Return the factor by which the promised gains have lately been falling at each step."""
    span = min(len(gains) - 1, 2 + len(gains) // 4)
    if not span or min(gains[-1], gains[-1 - span]) <= 0:
        return 0.1
    return min(max((gains[-1] / gains[-1 - span]) ** (1 / span), 1e-9), 0.97)
