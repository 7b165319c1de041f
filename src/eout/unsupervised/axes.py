"""Principal axes by randomised subspace iteration (Halko, Martinsson and Tropp, 2011)."""

from typing import Any

import numpy as np

from eout.core.arrays import Array

SPARE_AXES = 10
PASSES = 4


def principal_coordinates(X: Any, n_axes: int) -> Array:
    """Return the dense or sparse rows' coordinates on at most `n_axes` leading axes."""
    mean = np.asarray(X.mean(axis=0)).ravel()
    width = min(n_axes + SPARE_AXES, *X.shape)
    basis = np.random.default_rng(0).standard_normal((X.shape[0], width)).astype(mean.dtype)
    for _ in range(PASSES):
        basis = np.linalg.qr(basis)[0]
        across = X.T @ basis - np.outer(mean, basis.sum(axis=0))
        basis = X @ across - mean @ across
    squares, turn = np.linalg.eigh((across.T @ across).astype(np.float64))
    squares, turn = squares[::-1][:n_axes], turn[:, ::-1][:, :n_axes]
    return basis @ (turn * np.where(squares > 1e-6 * squares[0], np.maximum(squares, 1e-300) ** -0.5, 0))
