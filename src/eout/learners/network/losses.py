"""The losses that a network lowers, under the names that boosting gives them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array

ABSENT_CLASS_ROWS = 0.5  # A class that training never saw starts as if it had this many rows.
MOST_LOG_RATIO = 10.0  # Of a mean to the overall mean, in training. One wild row must not overflow.


class ScaledTargets(NamedTuple):
    """Targets of about unit size, and the way back: a score is `offset + scale * the network's output`."""

    values: Array
    offset: Array  # The best constant scores.
    scale: float = 1.0


class NetworkLoss(NamedTuple):
    # From the targets, their weights (whose mean is 1) and the number of classes.
    standardise: Callable[[Array, Array, int], ScaledTargets]
    # From the members' outputs (members x outputs x rows), those rows' values, and the offset.
    gradient: Callable[[Array, Array, Array], Array]


def _around(center: float, y: Array, weights: Array, power: int) -> ScaledTargets:
    size = np.abs(y - center).max() or 1.0  # Squares of the values themselves could overflow.
    scale = size * (np.mean(weights * np.abs((y - center) / size) ** power) ** (1 / power) or 1.0)
    return ScaledTargets(((y - center) / scale).astype(np.float32), np.array([center]), float(scale))


def _around_mean(y: Array, weights: Array, n_classes: int) -> ScaledTargets:
    return _around(np.mean(weights * y), y, weights, 2)


def _around_median(y: Array, weights: Array, n_classes: int) -> ScaledTargets:
    return _around(float(np.quantile(y, 0.5, weights=weights, method="inverted_cdf")), y, weights, 1)


def _over_mean(y: Array, weights: Array, n_classes: int) -> ScaledTargets:
    mean = max(np.mean(weights * y), np.finfo(np.float64).tiny)
    return ScaledTargets((y / mean).astype(np.float32), np.log([mean]))


def _class_shares(y: Array, weights: Array, n_classes: int) -> ScaledTargets:
    totals = np.bincount(y, weights, n_classes)
    logs = np.log(np.where(totals > 0, totals, ABSENT_CLASS_ROWS))
    return ScaledTargets(y, logs[1:] - logs[0] if n_classes == 2 else logs - logs.mean())


def _log_loss_gradient(outputs: Array, labels: Array, offset: Array) -> Array:
    scores = outputs + offset[:, None].astype(outputs.dtype)
    if len(offset) == 1:
        return np.tanh(scores / 2) / 2 + 0.5 - (labels == 1)
    # The floor keeps the gradients of hopeless classes from being subnormal, which is slow.
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -20))
    return odds / odds.sum(axis=1, keepdims=True) - (labels == np.arange(len(offset))[:, None])


LOSSES = {
    "squared_error": NetworkLoss(_around_mean, lambda outputs, y, _: outputs - y),
    "absolute_error": NetworkLoss(_around_median, lambda outputs, y, _: np.sign(outputs - y)),
    "poisson": NetworkLoss(_over_mean, lambda outputs, y, _: np.exp(np.minimum(outputs, MOST_LOG_RATIO)) - y),
    "log_loss": NetworkLoss(_class_shares, _log_loss_gradient),
}
