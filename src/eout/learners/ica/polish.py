"""Letting found sources be as correlated as the true ones happen to be.

FastICA keeps them exactly uncorrelated. A few seconds of two voices are not, and the difference leaks.
"""

import numpy as np

from eout.core.arrays import Array
from eout.learners.ica.fastica import logcosh_excess
from eout.learners.ica.signals import Signals

SHARPNESS = 4.0  # Sound is more sharply peaked than tanh alone assumes.
MOST_STEPS = 20
SETTLED, FARTHEST = 1e-4, 0.3
LEAST_CURVATURE = 1.1


def polish(signals: Signals, W: Array) -> Array:
    """Solve E[g_i(y_i) y_j] = 0 for all i != j by Newton steps from W. Return W if they do not settle nearby."""
    is_flat = logcosh_excess(signals, W) > 0

    def sums(Y: Array, _: Array) -> tuple[Array, Array]:
        bent, squares = np.tanh(SHARPNESS * Y), Y * Y
        derivatives = SHARPNESS * (1 - bent * bent)
        bent[is_flat], derivatives[is_flat] = squares[is_flat] * Y[is_flat], 3 * squares[is_flat]
        return bent @ Y.T, derivatives @ squares.T

    new = W
    for _ in range(MOST_STEPS):
        products, derivatives = signals.mean_of(new, sums)
        scales = products.diagonal()[:, None]
        products, derivatives = products / scales, derivatives / scales
        # Each pair of sources has two equations of its own. Nearly Gaussian pairs leave them singular.
        curvature = derivatives * derivatives.T
        step = (derivatives.T * products - products.T) / np.where(
            curvature > LEAST_CURVATURE, curvature - 1, np.inf
        )
        np.fill_diagonal(step, 0)
        new = new - step @ new
        new /= np.linalg.norm(new, axis=1, keepdims=True)
        if not np.abs(new - W).max() < FARTHEST:
            break
        if np.abs(step).max() < SETTLED:
            return new
    return W
