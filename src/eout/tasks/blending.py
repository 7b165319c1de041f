"""Weights that pool several candidates' out-of-fold outputs. With one candidate, this is calibration."""

import numpy as np

from eout.core.arrays import Array
from eout.learners.links import softmax

# A prior that a weight is within about 1/2 of zero. It spreads weight evenly where rows are few.
PRIOR_PRECISION = 4.0
NEWTON_STEPS = 12
REWEIGHTINGS = 6


def least_error(errors: Array, weights: Array, absolute: bool, may_be_heavy: bool = True) -> Array:
    """Return the weights, adding up to 1, whose pooled error is least."""
    errors = errors / (np.abs(errors).max() or 1.0)
    squares = errors[np.argmin(errors**2 @ weights)] ** 2
    # Where a few rows carry the loss, they alone would set the weights, so the prior counts for more.
    heaviness = (
        1.0
        if absolute or not may_be_heavy
        else max(1.0, np.mean(squares**2) / (3 * np.mean(squares) ** 2 or 1.0))
    )
    prior, row_weights = heaviness * PRIOR_PRECISION * np.eye(len(errors)), weights
    for _ in range(REWEIGHTINGS if absolute else 1):
        products = (errors * row_weights) @ errors.T
        noise = max(products.diagonal().min() / len(weights), 1e-14 * products.diagonal().max(), 1e-300)
        shares = _nonnegative_minimum(products / noise + prior, np.ones(len(errors)))
        shares /= shares.sum()
        sizes = np.abs(shares @ errors)  # A square divided by its size is its size.
        row_weights = weights / (sizes + 0.05 * sizes.mean() + 1e-100)
    return shares


def least_log_loss(log_probabilities: Array, y: Array, weights: Array, shares: Array) -> Array:
    """Minimise the log loss of softmax(sum of shares x log probabilities), by damped Newton steps."""
    margins = log_probabilities - log_probabilities[:, np.arange(len(y)), y][:, :, None]

    def evaluate(shares: Array) -> tuple[float, Array]:
        probabilities = softmax(np.tensordot(shares, margins, 1))
        given = np.maximum(probabilities[np.arange(len(y)), y], 1e-300)
        return float(PRIOR_PRECISION / 2 * shares @ shares - weights @ np.log(given)), probabilities

    loss, probabilities = evaluate(shares)
    for _ in range(NEWTON_STEPS):
        means = np.einsum("mrk,rk->mr", margins, probabilities)
        scaled = (margins * np.sqrt(probabilities * weights[:, None])).reshape(len(shares), -1)
        hessian = scaled @ scaled.T - (means * weights) @ means.T + PRIOR_PRECISION * np.eye(len(shares))
        gradient = means @ weights + PRIOR_PRECISION * shares
        step = _nonnegative_minimum(hessian, hessian @ shares - gradient) - shares
        if -gradient @ step < 0.01:  # Far less than one row's loss is left to gain.
            return shares + step
        while (trial := evaluate(shares + step))[0] > loss and np.abs(step).max() > 1e-6:
            step /= 2
        shares, (loss, probabilities) = shares + step, trial
    return shares


def _nonnegative_minimum(curvature: Array, linear_term: Array) -> Array:
    """Minimise x'Cx / 2 - linear_term'x over x >= 0."""
    from scipy.optimize import nnls  # A slow import, which prediction does not need.

    lower = np.linalg.cholesky(curvature)
    return nnls(lower.T, np.linalg.solve(lower, linear_term), maxiter=100 * len(linear_term))[0]
