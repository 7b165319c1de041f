"""Slow, obvious versions of the neighbour methods."""

from itertools import combinations_with_replacement

import numpy as np


def minkowski(queries, X, power, weights=None):
    """Return all distances, adding the columns in order in float64."""
    weights = np.ones(X.shape[1]) if weights is None else weights
    keys = np.zeros((len(queries), len(X)))
    for j, weight in enumerate(weights):
        gaps = np.abs(queries[:, j, None].astype(float) - X[:, j].astype(float))
        keys = np.maximum(keys, weight * gaps) if power == np.inf else keys + weight * gaps**power
    return keys, keys if power == np.inf else keys ** (1 / power)


def gower(queries, X, categorical, weights):
    ranges = np.nanmax(X, axis=0) - np.nanmin(X, axis=0)
    distances = np.ones((len(queries), len(X)))
    for q, i in np.ndindex(distances.shape):
        shared = [j for j in range(X.shape[1]) if not np.isnan(queries[q, j] + X[i, j])]
        gaps = np.abs(queries[q] - X[i])
        if shared:
            parts = [gaps[j] > 0 if j in categorical else gaps[j] / ranges[j] for j in shared]
            distances[q, i] = np.average(parts, weights=weights[shared])
    return distances


def nearest(distances, k):
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def local_fit(X, y, query, k, degree, gaussian=False, ridge=0.0, weights=None):
    distances = np.linalg.norm(X - query, axis=1)
    rows = np.argsort(distances, kind="stable")[:k]
    reach = distances[rows] / distances[rows[-1]]
    taper = np.exp(-((2.5 * reach) ** 2) / 2) if gaussian else (1 - reach**3) ** 3
    taper = taper if weights is None else taper * weights[rows] / weights.mean()
    products = [c for d in range(degree + 1) for c in combinations_with_replacement(range(X.shape[1]), d)]
    terms = np.column_stack([(X[rows] - query)[:, list(columns)].prod(axis=1) for columns in products])
    penalty = ridge * np.diag(np.arange(len(products)) > 0)
    return np.linalg.solve((terms.T * taper) @ terms + penalty, (terms.T * taper) @ y[rows])[0]
