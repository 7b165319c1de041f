"""Gradient descent on a linear model's cost, by whole batches, mini-batches or single rows.

`theta` is laid out as in `logloss`. The cost is the mean loss plus penalty * w'w / (2 * total weight).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import BLOCK_CELLS, Block, Rows
from eout.core.threads import map_tasks
from eout.learners.linear.columns import ColumnSummary, summarise_columns
from eout.learners.linear.gram import Moments, moments_of, require_squarable
from eout.learners.linear.logistic.logloss import LogLoss, Point, column_sums, pieces, squared, to_gradients
from eout.learners.linear.online.row_steps import descent_steps, shuffled, stretches
from eout.learners.linear.predictor import CACHED_CELLS, linear_scores

MOST_CUTS = 6  # An automatic rate for rows is cut to a quarter whenever an epoch gains too little.
RUNAWAY = 1e6


@dataclass(frozen=True)
class DescentSettings:
    rate: float | None = None  # None finds one.
    batch_size: int | None = None
    max_epochs: int = 1000
    tol: float | None = None
    shuffle: bool = True
    weight_tol: float = 0.0  # Stop once an epoch moves the weights less far.


class DescentFit(NamedTuple):
    theta: Array
    costs: list[float]  # At the start, and after each epoch.
    rate: float
    converged: bool


class Cost:
    """Half the mean squared error if `n_classes` is 0, and otherwise the mean log loss, with the penalty."""

    def __init__(
        self, rows: Rows, n_classes: int, penalty: float, fit_intercept: bool, context: Context
    ) -> None:
        self.rows, self.fit_intercept, self.context = rows, fit_intercept, context
        self.shape = rows.n_features + 1, n_classes if n_classes > 2 else 1
        self.weight = float(len(rows) if rows.weights is None else rows.weights.sum())
        self.l2, self.is_logistic = penalty / self.weight, n_classes > 0
        self.log_loss = LogLoss(rows, self.shape[1], fit_intercept, context) if n_classes else None
        self.moments: Moments | None = None

    def expect_steps(self, count: int) -> None:
        """Replace the rows by their moments, where that makes so many steps of least squares cheaper."""
        d = self.rows.n_features
        if not self.is_logistic and d < 30 * count and 4 * d * d <= self.rows.X.size:
            self.moments = moments_of(self.rows, self.context)

    def at(self, theta: Array) -> Point:
        loss, gradient = self.log_loss.at(theta)[1:] if self.log_loss else self._squares(theta)
        gradient /= self.weight
        gradient[-1] *= self.fit_intercept
        if self.l2:
            gradient[:-1] += self.l2 * theta[:-1]
        return Point(theta, self._mean_with_penalty(loss, theta), gradient)

    def value(self, theta: Array) -> float:
        """Return the cost alone. On sparse rows, or a few, the gradient would be most of the work."""
        if self.moments is not None or (
            isinstance(self.rows.X, np.ndarray) and self.rows.X.size > CACHED_CELLS
        ):
            return self.at(theta).loss
        _, X, y, weights = (self.log_loss or self).rows.whole()
        if not np.count_nonzero(theta):
            scores = np.zeros((theta.shape[1], len(y)))
        elif X.size * theta.shape[1] < 2 * BLOCK_CELLS:  # Another thread would first have to fetch the rows.
            scores = np.ascontiguousarray((X @ theta[:-1]).T)
        else:
            scores = np.ascontiguousarray(linear_scores(X, theta[:-1].T, 0.0, self.context).T)
        if self.log_loss:
            return self._mean_with_penalty(to_gradients(scores, theta[-1], y, weights), theta)
        errors = scores[0] + theta[-1, 0] - y
        return self._mean_with_penalty(errors @ (errors if weights is None else errors * weights) / 2, theta)

    def _mean_with_penalty(self, loss: float, theta: Array) -> float:
        return float(loss / self.weight + (self.l2 and self.l2 / 2 * np.vdot(theta[:-1], theta[:-1])))

    def _squares(self, theta: Array) -> tuple[float, Array]:
        if (moments := self.moments) is None:
            return self.rows.reduce(_block_squares, theta, context=self.context)
        self.context.check()
        w, gradient = theta[:-1, 0], np.empty(theta.shape)
        bias, negative_gradient = (
            moments.x_mean @ w + theta[-1, 0] - moments.y_mean[0],
            moments.xx @ w - moments.xy[:, 0],
        )
        gradient[-1] = self.weight * bias
        gradient[:-1, 0] = negative_gradient + self.weight * bias * moments.x_mean
        return (
            max(moments.yy[0] + w @ (negative_gradient - moments.xy[:, 0]), 0.0) + self.weight * bias**2
        ) / 2, gradient


@np.errstate(all="ignore")
def _block_squares(block: Block, theta: Array) -> tuple[float, Array]:
    loss, gradient = 0.0, np.zeros(theta.shape)
    for _, X, y, weights in pieces(block, len(theta)):
        errors = X @ theta[:-1, 0] + (theta[-1, 0] - y)
        gradients = errors if weights is None else errors * weights
        loss += gradients @ errors / 2
        gradient[:-1, 0] += gradients @ X
        gradient[-1] += gradients.sum()
    return loss, gradient


class Scaling(NamedTuple):
    """What makes steps on the raw columns equal steps on standardised ones."""

    mean: Array
    rates: Array  # One over each column's variance.

    @classmethod
    def of(cls, cost: Cost, summary: ColumnSummary | None = None) -> "Scaling":
        if isinstance(cost.rows.X, np.ndarray):
            summary = summary or summarise_columns(cost.rows, cost.context)
            mean, variance = summary.mean, summary.scatter / summary.weight
        else:
            mean, squares = (
                part / cost.weight for part in cost.rows.reduce(column_sums, context=cost.context)
            )
            variance = np.maximum(squares - mean**2, 1e-14 * squares)
        if not cost.fit_intercept:
            mean, variance = np.zeros(len(mean)), variance + mean**2
        require_squarable(variance)
        spread = variance + cost.l2
        return cls(mean, np.divide(1.0, spread, out=np.zeros(len(mean)), where=variance > 1e-280))

    def step_against(self, gradient: Array) -> Array:
        step = -gradient
        step[:-1] = self.rates[:, None] * (step[:-1] - self.mean[:, None] * step[-1])
        step[-1] -= self.mean @ step[:-1]
        return step


PLAIN = Scaling(np.empty(0), np.empty(0))


@np.errstate(all="ignore")
def descend(cost: Cost, theta: Array, settings: DescentSettings, seed: int) -> DescentFit:
    if settings.batch_size is not None and settings.batch_size < len(cost.rows):
        return _descend_by_rows(cost, theta, settings, seed)
    cost.expect_steps(settings.max_epochs)
    if settings.rate is None:
        return _descend_with_found_rates(cost, theta, settings)
    point = cost.at(theta)
    ceiling = _ceiling(cost, theta, point.loss)
    costs, converged = [point.loss], False
    while len(costs) <= settings.max_epochs and not converged:
        step = settings.rate * point.gradient
        point = cost.at(point.theta - step)
        costs.append(point.loss)
        # A quadratic never rises under a rate that converges.
        _require_below(
            costs, RUNAWAY * ceiling if cost.is_logistic else costs[-2] + 1e-9 * ceiling, settings.rate
        )
        converged = _has_settled(costs, settings.tol) or _is_short(step, settings)
    _require_below(costs, costs[0] + 1e-9 * ceiling, settings.rate)
    return DescentFit(point.theta, costs, settings.rate, converged)


@np.errstate(all="ignore")
def descend_once(
    cost: Cost,
    theta: Array,
    settings: DescentSettings,
    seed: int,
    summary: ColumnSummary | None,
    n_earlier: int,
) -> DescentFit:
    """Make one pass over new rows. `summary` covers all rows so far, which came in `n_earlier` other passes."""
    batch_size, scaling, rate = (
        min(settings.batch_size or len(cost.rows), len(cost.rows)),
        PLAIN,
        settings.rate,
    )
    if rate is None:
        scaling = PLAIN if summary is None else Scaling.of(cost, summary)
        rate = _safe_rate(cost, scaling, batch_size) / math.sqrt(1 + n_earlier / 10)
    order = np.arange(len(cost.rows))
    if settings.shuffle:
        order = shuffled(order, np.random.default_rng([seed, n_earlier]))
    costs, ceiling = [cost.value(theta)], _at_zero(cost)
    if settings.rate is None and not n_earlier:
        theta = _levelled(cost, theta)
    theta = _run_epoch(cost, theta, order, batch_size, rate, scaling)
    costs.append(cost.value(theta))
    if settings.rate is not None:
        _require_below(costs, RUNAWAY * max(ceiling, 1.0), rate)
    return DescentFit(theta, costs, rate, True)


def _descend_with_found_rates(cost: Cost, theta: Array, settings: DescentSettings) -> DescentFit:
    """Take each rate from the curvature along the last step (Barzilai and Borwein, 1988), halved until it gains."""
    scaling, point, rate = Scaling.of(cost), cost.at(theta), 1.0
    costs, floor = [point.loss], 1e-16 * _at_zero(cost)
    while len(costs) <= settings.max_epochs:
        step = scaling.step_against(point.gradient)
        slope = float(np.vdot(step, point.gradient))
        # These rates work because they overshoot now and then, so the bar is the worst recent cost.
        while (
            not (trial := cost.at(point.theta + rate * step)).loss <= max(costs[-10:]) + 1e-4 * rate * slope
        ):
            rate /= 4
            if not -slope * rate > floor:
                return DescentFit(point.theta, costs, rate, True)
        curvature = float(np.vdot(step, trial.gradient)) - slope
        point = trial
        costs.append(point.loss)
        recent = costs[-10:]
        if (
            not slope
            or max(recent) - min(recent) <= (settings.tol or 0) * point.loss + floor
            or point.loss <= floor
            or _is_short(rate * step, settings)
        ):
            return DescentFit(point.theta, costs, rate, True)
        rate *= -slope / curvature if curvature > 0 else 2.0
    return DescentFit(point.theta, costs, rate, False)


def _descend_by_rows(cost: Cost, theta: Array, settings: DescentSettings, seed: int) -> DescentFit:
    is_automatic, batch_size = settings.rate is None, settings.batch_size or 1
    scaling = Scaling.of(cost) if is_automatic and isinstance(cost.rows.X, np.ndarray) else PLAIN
    rate = settings.rate or _safe_rate(cost, scaling, batch_size)
    if cost.rows.X.size > CACHED_CELLS:  # On fewer, a pass takes less than setting up the moments.
        cost.expect_steps(min(settings.max_epochs, 10))
    random, order = np.random.default_rng(seed), np.arange(len(cost.rows))
    costs, n_cuts, converged = [cost.value(theta)], 0, False
    ceiling = _ceiling(cost, theta, costs[0])
    theta = _levelled(cost, theta) if is_automatic else theta

    def advance(theta: Array) -> Array:
        turns = shuffled(order, random) if settings.shuffle else order
        return _run_epoch(cost, theta, turns, batch_size, rate, scaling)

    # Where no cost steers the next pass, another thread measures it meanwhile.
    is_steered = is_automatic or settings.tol is not None or settings.weight_tol > 0
    overlaps = not is_steered and cost.moments is None and cost.rows.X.size > CACHED_CELLS
    ahead = None
    while len(costs) <= settings.max_epochs and not converged:
        before, theta, ahead = theta, advance(theta) if ahead is None else ahead, None
        if overlaps and len(costs) < settings.max_epochs:
            ahead, value = _side_by_side(advance, cost.value, theta, cost.context)
        else:
            value = cost.value(theta)
        costs.append(value)
        _require_below(costs, RUNAWAY * ceiling, rate)
        if not is_automatic:
            converged = _has_settled(costs, settings.tol)
        elif costs[-1] >= costs[-2] * (1 - (settings.tol or 0)) - 1e-16 * ceiling:
            rate, n_cuts = rate / 4, n_cuts + 1
            converged = n_cuts == MOST_CUTS
        converged = converged or _is_short(theta - before, settings)
    _require_below(costs, 3 * ceiling, rate)
    return DescentFit(theta, costs, rate, converged)


def _side_by_side(
    advance: Callable[[Array], Array], measure: Callable[[Array], float], theta: Array, context: Context
) -> list[Any]:
    return map_tasks(np.errstate(all="ignore")(lambda step: step(theta)), (advance, measure), context)


def _levelled(cost: Cost, theta: Array) -> Array:
    """Step in the intercept alone, so that a target far from zero does not shake the other weights."""
    theta = theta.copy()
    theta[-1] -= cost.at(theta).gradient[-1]
    return theta


def _run_epoch(
    cost: Cost, theta: Array, order: Array, batch_size: int, rate: float, scaling: Scaling
) -> Array:
    rows, w, gradients = cost.rows, theta.T.flatten(), np.empty(batch_size * theta.shape[1])
    weights = None if rows.weights is None else rows.weights * (len(rows) / cost.weight)
    rule = batch_size, rate, cost.l2, cost.is_logistic, cost.fit_intercept
    for stretch in stretches(rows.X, rows.y, weights, order, cost.context, batch_size):
        descent_steps(stretch, *rule, as_input(scaling.mean), as_input(scaling.rates), w, gradients)
    return w.reshape(theta.shape[::-1]).T.copy()


def _safe_rate(cost: Cost, scaling: Scaling, batch_size: int) -> float:
    """Return a rate at which no batch can overshoot by much, from the longest row and the mean one."""
    lengths = np.array(cost.rows.map(_row_lengths, scaling, context=cost.context))
    require_squarable(lengths)
    longest, mean = lengths[:, 0].max() * len(cost.rows) / cost.weight, lengths[:, 1].sum() / cost.weight
    bend = (longest + (batch_size - 1) * mean) / batch_size * (0.5 if cost.is_logistic else 1.0)
    return float(1 / (bend + cost.l2 * (scaling.rates.max() if len(scaling.rates) else 1.0)))


def _row_lengths(block: Block, scaling: Scaling) -> tuple[float, float]:
    """Return the largest and the sum of the rows' weighted squared lengths."""
    longest = total = 0.0
    for _, X, _, weights in pieces(block, 2 * block.X.shape[1]):
        lengths = (
            squared(X - scaling.mean) @ scaling.rates
            if len(scaling.rates)
            else squared(X) @ np.ones(X.shape[1])
        )
        lengths = (lengths + 1) * (1.0 if weights is None else weights)
        longest, total = max(longest, lengths.max()), total + lengths.sum()
    return longest, total


def _ceiling(cost: Cost, theta: Array, at_theta: float) -> float:
    """Return the higher of the costs at `theta` and at zero."""
    require_squarable(np.array(at_theta))
    return max(at_theta, _at_zero(cost)) if theta.any() else at_theta


def _at_zero(cost: Cost) -> float:
    require_squarable(np.array(value := cost.value(np.zeros(cost.shape))))
    return value


def _has_settled(costs: list[float], tol: float | None) -> bool:
    return tol is not None and abs(costs[-2] - costs[-1]) <= tol * costs[-1]


def _is_short(step: Array, settings: DescentSettings) -> bool:
    return settings.weight_tol > 0 and bool(np.linalg.norm(step) < settings.weight_tol)


def _require_below(costs: list[float], limit: float, rate: float) -> None:
    if not costs[-1] <= limit:
        raise InputError(
            f"Gradient descent diverges at a learning rate of {rate:g}: the cost rose from {min(costs[:-1]):.6g} "
            f'to {costs[-1]:.6g} by pass {len(costs) - 1}. Lower learning_rate, set it to "auto", or scale the columns.'
        )
