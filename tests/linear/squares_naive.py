"""Slow, obvious least squares, and tables to try it on."""

from fractions import Fraction

import numpy as np
from scipy import sparse

from eout.core.threads import serial_blas

FORMS = {"C": np.ascontiguousarray, "F": np.asfortranarray, "csr": sparse.csr_array}


def table(n, d, *, targets=None, density=1.0, seed=0):
    """Return X, y and weights, some of which are zero."""
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(n, d)) + 0.5) * (rng.random((n, d)) < density)
    shape = () if targets is None else (targets,)
    y = X[:, :8] @ rng.normal(size=(min(d, 8), *shape)) + rng.normal(size=(n, *shape)) + 3
    return X, y, rng.random(n) * 2 * (rng.random(n) > 0.1)


@serial_blas()  # On matrices this small, BLAS's threads mostly wait for one another.
def ridge(X, y, alpha=0.0, weights=None, fit_intercept=True):
    """Return the coefficients and the intercept, by the singular value decomposition."""
    weights = np.ones(len(y)) if weights is None else weights
    x_mean, y_mean = (np.average(part, axis=0, weights=weights) * fit_intercept for part in (X, y))
    root = np.sqrt(weights)[:, None]
    left, lengths, right = np.linalg.svd((X - x_mean) * root, full_matrices=False)
    real = lengths > 1e-11 * lengths[0]
    inverse = right[real].T * (lengths[real] / (lengths[real] ** 2 + alpha)) @ (left[:, real] * root).T
    coef = (inverse @ (y - y_mean)).T
    return coef, y_mean - coef @ x_mean


def exact_ridge(X, y, alpha=0.0):
    """Return the intercept and then the coefficients, in rational arithmetic."""
    Z = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), X, y]))
    system = Z[:, :-1].T @ Z
    for j in range(1, len(system)):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)
