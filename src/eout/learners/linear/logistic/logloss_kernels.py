"""The log loss and its gradients. `y` holds class positions, and empty `weights` are all ones."""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.simd.registers import widened
from eout.core.simd.vecmath import exp64, log64
from eout.core.simd.vectors import item, load, prefetch, store, sum_of_floats

TILE = 32  # Rows whose cells wait in the nearest cache between their two uses.


@kernel(reorder=True)
def binary_gradients(scores: Array, intercept: float, y: Array, weights: Array) -> float:
    """Return the weighted loss, and replace each score by the loss's gradient in it."""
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
def softmax_gradients(scores: Array, intercepts: Array, y: Array, weights: Array, spare: Array) -> float:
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
    in_vectors, ahead = d - d % 8, 16 * d if d < 256 else 64
    zeros = load(floats, 0, 8)
    starts, earlier, labels = integers[0], integers[1], integers[2]
    scores, gradients, row_weights = floats[0], floats[1], floats[2]
    loss, row, count = 0.0, 0, 1
    while count:
        count = 0
        while count < TILE and row < n_rows:
            starts[count], labels[count] = row * d, y[row]
            row_weights[count] = weights[row] if len(weights) else 1.0
            count += row_weights[count] != 0.0
            row += 1
        for t in range(count, TILE):
            row_weights[t] = 0.0
        for t in range(0, TILE, 4):
            a, b, c, e = starts[t], starts[t + 1], starts[t + 2], starts[t + 3]
            p, q, r, s = earlier[t], earlier[t + 1], earlier[t + 2], earlier[t + 3]
            at_p, at_q, at_r, at_s = gradients[t], gradients[t + 1], gradients[t + 2], gradients[t + 3]
            va = vb = vc = ve = zeros
            for j in range(0, in_vectors, 8):
                prefetch(X, a + ahead + j), prefetch(X, b + ahead + j)
                prefetch(X, c + ahead + j), prefetch(X, e + ahead + j)
                w = load(theta, j, 8)
                va, vb = va + widened(load(X, a + j, 8)) * w, vb + widened(load(X, b + j, 8)) * w
                vc, ve = vc + widened(load(X, c + j, 8)) * w, ve + widened(load(X, e + j, 8)) * w
                first = widened(load(X, p + j, 8)) * at_p + widened(load(X, q + j, 8)) * at_q
                second = widened(load(X, r + j, 8)) * at_r + widened(load(X, s + j, 8)) * at_s
                store(gradient, j, load(gradient, j, 8) + (first + second))
            sa, sb, sc, se = sum_of_floats(va), sum_of_floats(vb), sum_of_floats(vc), sum_of_floats(ve)
            for j in range(in_vectors, in_vectors + (d & 7)):
                one = item(theta, j)
                sa, sb = sa + item(X, a + j) * one, sb + item(X, b + j) * one
                sc, se = sc + item(X, c + j) * one, se + item(X, e + j) * one
                part = at_p * item(X, p + j) + at_q * item(X, q + j) + at_r * item(X, r + j)
                gradient[np.uintp(j)] += part + at_s * item(X, s + j)
            gradient[d] += at_p + at_q + at_r + at_s
            scores[t], scores[t + 1], scores[t + 2], scores[t + 3] = sa, sb, sc, se
        loss += binary_gradients(scores, item(theta, d), labels, row_weights)
        for t in range(TILE):
            gradients[t], earlier[t] = scores[t], starts[t]
    return loss


@kernel(reorder=True)
def add_column_sums(X: Array, weights: Array, sums: Array, squares: Array) -> None:
    for i in range(len(X)):
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1]):
            cell = weight * X[i, j]
            sums[j] += cell
            squares[j] += cell * X[i, j]


@kernel
def gather_from_columns(columns: Array, index: Array, out: Array) -> None:
    """Write `columns.T[index]` into `out`, a cache line of it at a time."""
    for first in range(0, len(columns), 8):
        for i in range(len(index)):
            row = np.uintp(index[i])
            for j in range(first, min(first + 8, len(columns))):
                if i & 7 == 0:
                    prefetch(columns, j * columns.shape[1] + index[min(i + 64, len(index) - 1)])
                out[i, np.uintp(j)] = columns[np.uintp(j), row]
