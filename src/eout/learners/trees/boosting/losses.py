"""The losses that boosting lowers: their values, their derivatives and their best constants."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.simd.vecmath import exp64, log64

SQUARED, ABSOLUTE, QUANTILE, LOGISTIC, SOFTMAX, POISSON, GAMMA, TWEEDIE = range(8)
LOSSES = {
    "squared_error": SQUARED,
    "absolute_error": ABSOLUTE,
    "quantile": QUANTILE,
    "log_loss": LOGISTIC,
    "poisson": POISSON,
    "gamma": GAMMA,
    "tweedie": TWEEDIE,  # Of power 1.5.
}
BLOCK_ROWS = 256
RARE_SHARE, RARE_L2 = 0.002, 2.0
ABSENT_CLASS_ROWS = 0.5  # A class that training never saw starts as if it had this many rows.


class BoostingTargets(NamedTuple):
    """What a loss is computed from. The arrays cover all the binned rows."""

    loss: int
    quantile: float
    y: Array  # Empty for log loss,
    labels: Array  # which has these class codes instead, at a quarter of the size.
    weights: Array  # Empty if all are 1.
    scores: Array  # outputs x rows
    normalisers: Array  # For softmax, the log of each row's summed odds when the round began.


class TargetSums(NamedTuple):
    """All that a fit must know of its training targets beforehand. Those of two sets of rows add up."""

    counts: Array  # The rows of each class. Numbers have two: up to 0, and above.
    weights: Array  # Their weights.
    total: float  # The weighted sum of the numbers.


def sum_targets(y: Array, weights: Array | None, n_classes: int) -> TargetSums:
    labels, width = y.astype(np.intp) if n_classes else y > 0, max(2, n_classes)
    counts = np.bincount(labels, minlength=width)
    totals = counts.astype(np.float64) if weights is None else np.bincount(labels, weights, width)
    return TargetSums(counts, totals, 0.0 if n_classes else np.sum(y if weights is None else y * weights))


def best_constant(loss: int, sums: TargetSums) -> Array:
    """Return the scores that are best for rows about which nothing is known, unless they are a quantile."""
    weight = sums.weights.sum()
    if loss in (LOGISTIC, SOFTMAX):
        logs = np.log(
            np.where(sums.weights > 0, sums.weights, ABSENT_CLASS_ROWS * weight / sums.counts.sum())
        )
        return logs[1:] - logs[0] if loss == LOGISTIC else logs - logs.mean()
    mean = sums.total / weight
    return np.array([np.log(max(mean, 1e-300)) if loss in (POISSON, GAMMA, TWEEDIE) else mean])


def least_l2(loss: int, sums: TargetSums) -> float:
    """Return the penalty that very rare events need, and otherwise 0.

    With none, each leaf would close in on a single such row, and do worse than a constant on new ones.
    """
    if loss not in (LOGISTIC, SOFTMAX, POISSON):
        return 0.0
    rarest = 1 if loss == POISSON else np.where(sums.counts > 0, sums.weights, np.inf).argmin()
    one_row = (sums.total if loss == POISSON else sums.weights[rarest]) / max(1, sums.counts[rarest])
    return RARE_L2 * one_row * max(0.0, 1 - sums.weights[rarest] / sums.weights.sum() / RARE_SHARE)


@kernel_part()
def _gather(targets: BoostingTargets, output: int, rows: Array, block: Array) -> None:
    """Copy the rows' scores, targets and weights side by side, where loops over them vectorise."""
    scores = targets.scores[output]
    for i in range(len(rows)):
        block[0, i] = scores[rows[i]]
        block[1, i] = targets.y[rows[i]] if len(targets.y) else targets.labels[rows[i]]
    for i in range(len(rows)):
        block[2, i] = targets.weights[rows[i]] if len(targets.weights) else 1.0


@kernel_part(reorder=True)
def write_derivatives(targets: BoostingTargets, output: int, rows: Array, block: Array, bounds: bool) -> None:
    """Write the rows' gradients into `block[0]` and Hessians into `block[1]`. With `bounds`, their sizes will do."""
    _gather(targets, output, rows, block)
    # The gradient takes the place of the score, and the Hessian that of the target.
    first, second, weights, n = block[0], block[1], block[2], len(rows)
    if bounds and targets.loss in (LOGISTIC, SOFTMAX):
        for i in range(n):
            first[i], second[i] = 1.0, 0.25
    elif targets.loss == SQUARED:
        for i in range(n):
            first[i], second[i] = first[i] - second[i], 1.0
    elif targets.loss == LOGISTIC:
        for i in range(n):
            odds = exp64(min(first[i], 300.0))
            against = 1.0 / (1.0 + odds)
            first[i], second[i] = -against if second[i] else odds * against, odds * against * against
    elif targets.loss == SOFTMAX:
        for i in range(n):
            first[i] -= targets.normalisers[rows[i]]
        for i in range(n):
            chance = exp64(min(first[i], 0.0))
            first[i], second[i] = chance - (1.0 if second[i] == output else 0.0), chance * (1.0 - chance)
    elif targets.loss in (POISSON, GAMMA):
        counts = targets.loss == POISSON
        for i in range(n):
            curvature = exp64(min(first[i] if counts else -first[i], 600.0)) * (1.0 if counts else second[i])
            first[i], second[i] = curvature - second[i] if counts else 1.0 - curvature, curvature
    elif targets.loss == TWEEDIE:
        for i in range(n):
            root = exp64(min(max(first[i], -600.0), 600.0) / 2)
            first[i], second[i] = root - second[i] / root, (root + second[i] / root) / 2
    else:
        # A row that is met exactly pulls neither way, or many equal targets would hide those above them.
        for i in range(n):
            slope = (1.0 if first[i] > second[i] else 0.0) - targets.quantile
            first[i], second[i] = slope if bounds or first[i] != second[i] else 0.0, 1.0
    for i in range(n if len(targets.weights) else 0):
        first[i], second[i] = first[i] * weights[i], second[i] * weights[i]


@kernel_part(inline=True)
def _write_normalisers(targets: BoostingTargets, rows: Array, block: Array) -> None:
    scores, largest, total, n = block[0], block[1], block[2], len(rows)
    for i in range(n):
        largest[i], total[i] = -np.inf, 0.0
    for output in range(len(targets.scores)):
        for i in range(n):
            largest[i] = max(largest[i], targets.scores[output, rows[i]])
    for output in range(len(targets.scores)):
        for i in range(n):
            scores[i] = targets.scores[output, rows[i]] - largest[i]
        for i in range(n):
            total[i] += exp64(scores[i])
    for i in range(n):
        targets.normalisers[rows[i]] = largest[i] + log64(total[i])


@kernel_part(reorder=True)
def assess(targets: BoostingTargets, rows: Array, block: Array, with_loss: bool) -> float:
    """End a round for these rows, and return the weighted sum of their losses if it is wanted.

    The Poisson, gamma and Tweedie losses leave out the terms in y alone.
    """
    if targets.loss == SOFTMAX:
        _write_normalisers(targets, rows, block)
    if not with_loss:
        return 0.0
    _gather(targets, 0, rows, block)
    scores, y, weights, total = block[0], block[1], block[2], 0.0
    if targets.loss == LOGISTIC:
        for i in range(len(rows)):
            against = -scores[i] if y[i] else scores[i]
            total += weights[i] * (max(against, 0.0) + log64(1.0 + exp64(-abs(against))))
    elif targets.loss == SOFTMAX:
        for i in range(len(rows)):
            total += weights[i] * (targets.normalisers[rows[i]] - targets.scores[int(y[i]), rows[i]])
    elif targets.loss in (POISSON, GAMMA):
        for i in range(len(rows)):
            power = exp64(scores[i] if targets.loss == POISSON else -scores[i])
            total += weights[i] * (
                power - y[i] * scores[i] if targets.loss == POISSON else scores[i] + y[i] * power
            )
    elif targets.loss == TWEEDIE:
        for i in range(len(rows)):
            root = exp64(scores[i] / 2)
            total += weights[i] * 2 * (root + y[i] / root)
    else:
        for i in range(len(rows)):
            error = y[i] - scores[i]
            slope = targets.quantile - (1.0 if error < 0 else 0.0)
            slope = error if targets.loss == SQUARED else 2 * slope if targets.loss == ABSOLUTE else slope
            total += weights[i] * slope * error
    return total
