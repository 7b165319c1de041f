"""The log loss and its slopes. `y` holds class positions, and empty `weights` are all ones."""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.vecmath import exp64, log64

TILE = 32  # Rows whose cells wait in the nearest cache between their two uses.


@kernel(reorder=True)
def binary_slopes(scores: Array, intercept: float, y: Array, weights: Array) -> float:
    """Return the weighted loss, and replace each score by the loss's slope in it."""
    loss = 0.0
    for i in range(len(scores)):
        weight = weights[i] if len(weights) else 1.0
        sign = 1.0 - 2.0 * y[i]
        against = sign * (scores[i] + intercept)
        odds = exp64(-abs(against))
        loss += weight * (max(against, 0.0) + log64(1.0 + odds))
        scores[i] = weight * sign * (1.0 if against > 0.0 else odds) / (1.0 + odds)
    return loss


@kernel(reorder=True)
def softmax_slopes(scores: Array, intercepts: Array, y: Array, weights: Array, spare: Array) -> float:
    """Do the same for scores that are classes x rows. `spare` has room for two numbers a row."""
    n_classes, n_rows = scores.shape
    loss = 0.0
    for i in range(n_rows):
        spare[0, i], spare[1, i] = -np.inf, 0.0
    for k in range(n_classes):
        intercept = intercepts[k]
        for i in range(n_rows):
            spare[0, i] = max(spare[0, i], scores[k, i] + intercept)
    for i in range(n_rows):
        loss += (weights[i] if len(weights) else 1.0) * (spare[0, i] - scores[y[i], i] - intercepts[y[i]])
    for k in range(n_classes):
        intercept = intercepts[k]
        for i in range(n_rows):
            scores[k, i] = exp64(scores[k, i] + intercept - spare[0, i])
            spare[1, i] += scores[k, i]
    for i in range(n_rows):
        weight = weights[i] if len(weights) else 1.0
        loss += weight * log64(spare[1, i])
        spare[0, i] = weight / spare[1, i]
    for i in range(n_rows):
        scores[y[i], i] -= spare[1, i]
    for k in range(n_classes):
        for i in range(n_rows):
            scores[k, i] *= spare[0, i]
    return loss


@kernel(reorder=True)
def binary_pass(
    X: Array, y: Array, weights: Array, theta: Array, gradient: Array, integers: Array, floats: Array
) -> float:
    """Return the loss and add its gradient, reading X from memory once and rows of weight zero not at all.

    The loop that scores one tile of rows also adds the gradient of the tile before, so that the
    arithmetic hides behind the wait for memory. `integers` and `floats` are zeros, 3 x TILE.
    """
    n_rows, d = X.shape
    rows, earlier_rows, labels = integers[0], integers[1], integers[2]
    scores, slopes, row_weights = floats[0], floats[1], floats[2]
    loss, row, count = 0.0, 0, 1
    while count:
        count = 0
        while count < TILE and row < n_rows:
            rows[count], labels[count] = row, y[row]
            row_weights[count] = weights[row] if len(weights) else 1.0
            count += row_weights[count] != 0.0
            row += 1
        for t in range(count, TILE):
            row_weights[t] = 0.0
        for t in range(0, TILE, 4):
            a, b, c, e = rows[t], rows[t + 1], rows[t + 2], rows[t + 3]
            p, q, r, s = earlier_rows[t], earlier_rows[t + 1], earlier_rows[t + 2], earlier_rows[t + 3]
            at_p, at_q, at_r, at_s = slopes[t], slopes[t + 1], slopes[t + 2], slopes[t + 3]
            of_a = of_b = of_c = of_e = 0.0
            for j in range(d):
                of_a += X[a, j] * theta[j]
                of_b += X[b, j] * theta[j]
                of_c += X[c, j] * theta[j]
                of_e += X[e, j] * theta[j]
                gradient[j] += at_p * X[p, j] + at_q * X[q, j] + at_r * X[r, j] + at_s * X[s, j]
            gradient[d] += at_p + at_q + at_r + at_s
            scores[t], scores[t + 1], scores[t + 2], scores[t + 3] = of_a, of_b, of_c, of_e
        loss += binary_slopes(scores, theta[d], labels, row_weights)
        for t in range(TILE):
            slopes[t], earlier_rows[t] = scores[t], rows[t]
    return loss
