"""The forms in which a least-squares model can be shown the target."""

import math
from dataclasses import replace

import numpy as np

from eout.core.arrays import Array
from eout.model.output import ConformalInterval
from eout.study.data.problem import Problem
from eout.study.split import time_blocks
from eout.tasks.link import Link

LEAST_SKEW = 1.0
FARTHEST_GROWTH = 100.0
HEADROOM = 2.0  # A log model may predict up to e^2 times the largest value that it was shown.


def log_offset(problem: Problem) -> float | None:
    """Return what to add to a skewed or growing amount before taking its log; None for other targets."""
    return problem.shared.get(
        log_offset, lambda: None if problem.n_classes or problem.task.power else _log_offset(problem)
    )


def has_trend(problem: Problem) -> bool:
    """Say whether a numeric target rises, or falls, from each quarter of its time to the next."""
    times, y = problem.split.times, problem.y
    if times is None or problem.n_classes or len(np.unique(blocks := time_blocks(times, 4))) < 3:
        return False
    rows = np.bincount(blocks)
    steps = np.diff(np.bincount(blocks, y)[rows > 0] / rows[rows > 0])
    return abs(np.sign(steps).sum()) == len(steps) and abs(steps.sum()) > 4 * y.std() * np.sqrt(8 / len(y))


def in_proportion(interval: ConformalInterval, problem: Problem) -> ConformalInterval:
    """The errors of a growing amount grow with it, also past the largest predictions that validation saw."""
    if problem.y.min() <= 0 or interval.knots[-1] <= 0 or not has_trend(problem):
        return interval
    knots, below, above = (
        np.concatenate([each, FARTHEST_GROWTH * each[-1:]])
        for each in (interval.knots, interval.below, interval.above)
    )
    return replace(interval, knots=knots, below=below, above=above)


def _log_offset(problem: Problem) -> float | None:
    y = problem.y
    may_compound = y.min() > 0 and has_trend(problem)
    if (
        y.min() < 0
        or not np.ptp(y)
        or (np.mean(((y - y.mean()) / y.std()) ** 3) < LEAST_SKEW and not may_compound)
    ):
        return None
    # The offset keeps zeros and tiny amounts, which hardly matter, from dominating the fit.
    return max(0.0, 0.1 * float(np.median(y[y > 0])) - float(np.quantile(y, 0.01))) + 1e-9 * float(
        y.mean()
    ) * (y.min() == 0)


def least_squares_targets(problem: Problem, offset: float | None) -> Array:
    """Return an indicator per class; or the target, and beside it its log if there is an `offset` for that."""
    if problem.n_classes:
        return problem.y[:, None] == np.arange(problem.n_classes)
    if offset is None:
        return problem.y[:, None]
    return np.column_stack([problem.y, np.log(problem.y + offset)])


def log_link(problem: Problem, rows: Array, scores: Array | None, offset: float) -> Link:
    """Return the way back from the log scale. Given these rows' scores, it also corrects their mean."""
    y = problem.y[rows] + offset
    most = math.log(max(y.max(), 1e-300)) + HEADROOM
    if scores is None or problem.task.absolute:
        return Link("log", offset, 1.0, most)
    weights = problem.weights[rows]
    return Link("log", offset, float(weights @ y / (weights @ np.exp(np.minimum(scores, most)))), most)
