"""Sequential minimal optimisation with second-order choice of pairs (Fan, Chen and Lin, 2005).

Each choice is the maximum of integers that hold a value in their high bits and a row in their low
bits, because the compiler vectorises an integer maximum and not an argmax.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.simd.vecmath import bits_of_float64
from eout.learners.kernel.values import decay

ROW_MASK = 2**12 - 1  # So a block has at most 4,096 rows.
LOWEST = -(2**63)
MIN_CURVATURE = 1e-12  # Stands in where rows coincide or the kernel is indefinite.


@kernel(inline=True)
def ranked(value: float, row: int) -> int:
    bits = bits_of_float64(value)
    return ((bits ^ ((bits >> 63) & ~LOWEST)) & ~ROW_MASK) | row


@kernel(reorder=True)
def fill_rbf_row(values: Array, columns: Array, row: int, gamma: float) -> None:
    for k in range(len(values)):
        values[k] = 0.0
    for feature in range(len(columns)):
        column = columns[feature]
        own = column[row]
        for k in range(len(values)):
            values[k] += (column[k] - own) * (column[k] - own)
    for k in range(len(values)):
        values[k] = decay(-gamma * values[k])


@kernel(reorder=True)
def move_gradients(gradients: Array, step: float, first: Array, second: Array, rise: Array) -> int:
    """Apply a step to the gradients; return the steepest row that may rise."""
    best = LOWEST
    for k in range(len(gradients)):
        slope = gradients[k] - step * (first[k] - second[k])
        gradients[k] = slope
        best = max(best, ranked(slope + rise[k], k))
    return best & ROW_MASK


@kernel
def choose_partner(i: int, values: Array, diagonal: Array, gradients: Array, fall: Array, goal: float) -> int:
    """Return the row whose fall gains most with the rise of row i, or -1 if no gap exceeds `goal`."""
    best, n_wide, top, own = LOWEST, 0, gradients[i], diagonal[i]
    for k in range(len(gradients)):
        gap = max(top - gradients[k] + fall[k], 0.0)
        gain = gap * gap / max(own + diagonal[k] - 2.0 * values[k], MIN_CURVATURE)
        best = max(best, (bits_of_float64(gain) & ~ROW_MASK) | k)
        n_wide += gap > goal
    return best & ROW_MASK if n_wide else -1


@kernel
def extremes(
    coef: Array, gradients: Array, low: Array, high: Array, diagonal: Array
) -> tuple[float, float, float]:
    """Return the steepest gradient that may rise, the negated one that may fall, and the largest own term."""
    top = bottom = -np.inf
    largest = 0.0
    for k in range(len(coef)):
        if gradients[k] != gradients[k]:
            return np.nan, np.nan, largest
        top = max(top, gradients[k] if coef[k] < high[k] else -np.inf)
        bottom = max(bottom, -gradients[k] if coef[k] > low[k] else -np.inf)
        largest = max(largest, abs(coef[k] * diagonal[k]))
    return top, bottom, largest


@kernel
def take_steps(
    matrix: Array,
    columns: Array,
    gamma: float,
    diagonal: Array,
    coef: Array,
    gradients: Array,
    low: Array,
    high: Array,
    goal: float,
    max_steps: int,
) -> int:
    """Move pairs of `coef` until no two gradients differ by over `goal`; return the number of steps.

    If `columns` has any, they are the transposed rows, and `matrix` is room for their RBF kernel values,
    which are computed as they are needed.
    """
    n = len(coef)
    slots, n_filled = np.empty(n, np.int64), 0
    rise, fall = np.empty(n), np.empty(n)  # 0 where the move is allowed, and -inf where it is not.
    for k in range(n):
        slots[k] = -1 if len(columns) else k
        rise[k] = 0.0 if coef[k] < high[k] else -np.inf
        fall[k] = 0.0 if coef[k] > low[k] else -np.inf
    i = move_gradients(gradients, 0.0, coef, coef, rise)
    for n_steps in range(max_steps):
        if slots[i] < 0:
            fill_rbf_row(matrix[n_filled], columns, i, gamma)
            slots[i], n_filled = n_filled, n_filled + 1
        first = matrix[slots[i]]
        j = choose_partner(i, first, diagonal, gradients, fall, goal)
        if j < 0 or rise[i] < 0:
            return n_steps
        if slots[j] < 0:
            fill_rbf_row(matrix[n_filled], columns, j, gamma)
            slots[j], n_filled = n_filled, n_filled + 1
        headroom, legroom = high[i] - coef[i], coef[j] - low[j]
        curvature = max(diagonal[i] + diagonal[j] - 2.0 * first[j], MIN_CURVATURE)
        step = min((gradients[i] - gradients[j]) / curvature, min(headroom, legroom))
        coef[i] = high[i] if step == headroom else coef[i] + step
        coef[j] = low[j] if step == legroom else coef[j] - step
        for k in (i, j):
            rise[k] = 0.0 if coef[k] < high[k] else -np.inf
            fall[k] = 0.0 if coef[k] > low[k] else -np.inf
        i = move_gradients(gradients, step, first, matrix[slots[j]], rise)
    return max_steps
