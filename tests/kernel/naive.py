"""Kernels by their textbook formulas."""

import numpy as np
from scipy.spatial.distance import cdist


def kernel_matrix(X, Z, kernel):
    if kernel.name == "rbf":
        return np.exp(-kernel.gamma * cdist(X, Z, "sqeuclidean"))
    if kernel.name == "linear":
        return X @ Z.T
    inner = kernel.gamma * X @ Z.T + kernel.coef0
    return inner**kernel.degree if kernel.name == "poly" else np.tanh(inner)
