"""Sweeps of coordinate descent. Each kernel alternates one sweep over all coordinates with sweeps over
the nonzero ones, and returns how many sweeps it made and whether it settled."""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel


@kernel(inline=True)
def _best_value(negative_gradient: float, curvature: float, l1: float, positive: bool) -> float:
    """Return the w that minimises curvature * w^2 / 2 - negative_gradient * w + l1 * |w|."""
    if curvature > 0.0:
        if negative_gradient > l1:
            return (negative_gradient - l1) / curvature
        if negative_gradient < -l1 and not positive:
            return (negative_gradient + l1) / curvature
    return 0.0


@kernel(reorder=True)
def sweep_gram(
    gram: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    sweeps: int,
    w: Array,
    negative_gradient: Array,
) -> tuple[int, bool]:
    """Update `w`, and `negative_gradient`, that of the quadratic without its penalties."""
    everyone = True
    for sweep in range(sweeps):
        largest = 0.0
        for j in range(len(w)):
            if everyone or w[j] != 0.0:
                curvature = gram[j, j] + l2[j]
                step = (
                    _best_value(negative_gradient[j] + gram[j, j] * w[j], curvature, l1[j], positive) - w[j]
                )
                if step != 0.0:
                    w[j] += step
                    largest = max(largest, curvature * step * step)
                    for k in range(len(w)):
                        negative_gradient[k] -= step * gram[j, k]
        if everyone and largest <= tol:
            return sweep + 1, True
        everyone = largest <= tol
    return sweeps, False


@kernel(reorder=True)
def describe_columns(
    cells: Array, row_of: Array, starts: Array, weights: Array, total: float, means: Array, squares: Array
) -> None:
    """Write each column's weighted mean (zero if `total` is) and its sum of squares about that."""
    for j in range(len(means)):
        column, at = cells[starts[j] : starts[j + 1]], row_of[starts[j] : starts[j + 1]]
        stored = moment = 0.0
        for k in range(len(column)):
            weight = weights[at[k] if len(row_of) else k]
            stored += weight
            moment += weight * column[k]
        mean = moment / total if total > 0.0 else 0.0
        square = max(total - stored, 0.0) * mean * mean if len(column) < len(weights) else 0.0
        for k in range(len(column)):
            square += weights[at[k] if len(row_of) else k] * (column[k] - mean) ** 2
        means[j] = mean
        squares[j] = 0.0 if square < 1e-26 * total * mean * mean else square


@kernel(reorder=True)
def sweep_columns(
    cells: Array,
    row_of: Array,
    starts: Array,
    weights: Array,
    total: float,
    means: Array,
    squares: Array,
    l1: Array,
    l2: Array,
    positive: bool,
    tol: float,
    sweeps: int,
    w: Array,
    residual: Array,
) -> tuple[int, bool]:
    """Update `w` and the weighted `residual`, which leaves out the intercept."""
    everyone = True
    for sweep in range(sweeps):
        largest = residual_sum = 0.0
        for i in range(len(residual)):
            residual_sum += residual[i]
        for j in range(len(w)):
            if not (everyone or w[j] != 0.0):
                continue
            column, at = cells[starts[j] : starts[j + 1]], row_of[starts[j] : starts[j + 1]]
            negative_gradient = squares[j] * w[j] - means[j] * residual_sum
            if len(row_of):
                for k in range(len(column)):
                    negative_gradient += column[k] * residual[np.uintp(at[k])]
            else:
                for k in range(len(column)):
                    negative_gradient += column[k] * residual[k]
            curvature = squares[j] + l2[j]
            step = _best_value(negative_gradient, curvature, l1[j], positive) - w[j]
            if step != 0.0:
                w[j] += step
                largest = max(largest, curvature * step * step)
                residual_sum -= step * means[j] * total
                if len(row_of):
                    for k in range(len(column)):
                        residual[np.uintp(at[k])] -= step * column[k] * weights[np.uintp(at[k])]
                else:
                    for k in range(len(column)):
                        residual[k] -= step * column[k] * weights[k]
        if everyone and largest <= tol:
            return sweep + 1, True
        everyone = largest <= tol
    return sweeps, False
