"""Logistic regression of many classes on short sparse rows, by stochastic dual coordinate ascent.

Shalev-Shwartz and Zhang (2013). Each row holds shares of the classes, and the weights are the sum of
row * (truth - shares) / penalty. A handful of passes do what takes L-BFGS dozens, if no row is long.
"""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel

CONSTANT = 0.25  # The value of the feature whose weights make the intercepts.
NEWTON_STEPS = 4
TINY = 1e-30


def fit_softmax(
    X: Any,
    y: Array,
    weights: Array,
    n_classes: int,
    penalty: float,
    seed: int,
    context: Context,
    tolerance: float = 0.1,
    most_passes: int = 20,
) -> tuple[Array, Array]:
    """Return classes x features weights and the intercepts, for a CSR `X`.

    It ends once the duality gap that a pass met on its way is `tolerance` of the objective.
    """
    theta, rng = np.zeros((X.shape[1] + 1, n_classes), dtype=np.float32), np.random.default_rng(seed)
    shares = (y[:, None] == np.arange(n_classes)).astype(np.float64)
    cells = as_input(X.indptr, np.int64), as_input(X.indices, np.int32), as_input(X.data, np.float32)
    rows = as_input(y, np.int64), as_input(weights), float(penalty)
    for _ in range(most_passes):
        context.check()
        loss, gap = _ascend(*cells, *rows, rng.permutation(len(y)), shares, theta)
        if gap <= tolerance * (loss + penalty / 2 * np.square(theta).sum(dtype=np.float64)):
            break
    return theta[:-1].T.astype(np.float64, order="C"), CONSTANT * theta[-1].astype(np.float64)


@kernel
def _ascend(
    starts: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    penalty: float,
    order: Array,
    shares: Array,
    theta: Array,
) -> tuple[float, float]:
    """Move each row's shares towards its probabilities. Return the loss and the gap, each before its step."""
    n_classes, intercepts = theta.shape[1], theta[-1]
    scores, change = np.empty(n_classes, np.float32), np.empty(n_classes, np.float32)
    excess = np.empty(n_classes)
    loss = gap = 0.0
    for row in order:
        own, length = shares[row], CONSTANT**2
        for k in range(n_classes):
            scores[k] = CONSTANT * intercepts[k]
        for cell in range(starts[row], starts[row + 1]):
            coef, value = theta[columns[cell]], values[cell]
            length += value * value
            for k in range(n_classes):
                scores[k] += value * coef[k]
        highest, total = -math.inf, 0.0
        for k in range(n_classes):
            highest = max(highest, scores[k])
        for k in range(n_classes):
            excess[k] = math.exp(scores[k] - highest)
            total += excess[k]
        normaliser, stiffness = highest + math.log(total), weights[row] * length / penalty
        loss += weights[row] * (normaliser - scores[y[row]])
        first_slope = curvature = 0.0
        for k in range(n_classes):
            excess[k] = own[k] - excess[k] / total
            gap += weights[row] * own[k] * (math.log(max(own[k], TINY)) + normaliser - scores[k])
            first_slope -= excess[k] * scores[k]
            curvature += stiffness * excess[k] ** 2
        low, high, step = 0.0, 1.0, 1 / (1 + stiffness / 4)
        for _ in range(NEWTON_STEPS):  # On the dual along this line, falling back on halving.
            slope, bend = first_slope - curvature * step, curvature + TINY
            for k in range(n_classes):
                share = max(own[k] - step * excess[k], TINY)
                slope += excess[k] * math.log(share)
                bend += excess[k] ** 2 / share
            low, high = (step, high) if slope > 0 else (low, step)
            step += slope / bend
            step = step if low <= step <= high else (low + high) / 2
        for k in range(n_classes):
            own[k] -= step * excess[k]
            change[k] = step * excess[k] * weights[row] / penalty
            intercepts[k] += CONSTANT * change[k]
        for cell in range(starts[row], starts[row + 1]):
            coef, value = theta[columns[cell]], values[cell]
            for k in range(n_classes):
                coef[k] += value * change[k]
    return loss, gap
