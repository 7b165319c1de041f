"""Exact nearest neighbours. Of rows at the same distance, the earlier comes first."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.learners.neighbors.metric import EUCLIDEAN, Metric

BATCH_CELLS = 2**21


class Neighbors(NamedTuple):
    """For each query, its neighbours from the nearest outward."""

    distances: Array  # queries x k, float64
    rows: Array  # queries x k, int64


def as_floats(X: Array) -> Array:
    return as_input(X, np.float32 if X.dtype == np.float32 else np.float64)


def batches(n_queries: int, cells_each: int) -> Iterator[slice]:
    """Split queries so that the neighbours of one batch take little memory."""
    size = max(16, BATCH_CELLS // cells_each)
    return (slice(start, start + size) for start in range(0, n_queries, size))


class Index:
    """Rows to search among. Every method gives the same answer; each is set up when first needed."""

    def __init__(self, X: Array, metric: Metric = EUCLIDEAN) -> None:
        self.X, self.metric = as_floats(X), metric
        self._methods: dict[str, Any] = {}

    def __len__(self) -> int:
        return self.X.shape[0]

    def search(self, queries: Array, k: int, context: Context) -> Neighbors:
        """Return the k nearest rows to each query."""
        from eout.learners.neighbors.scan import Scan

        keys, rows = np.full((len(queries), k), math.inf), np.full((len(queries), k), -1)
        if "scan" not in self._methods:
            self._methods["scan"] = Scan(self.X, self.metric, context)
        if len(queries):
            self._methods["scan"].improve(queries, keys, rows, context)
        if (rows[:, -1] < 0).any():
            raise InputError("Some distances are too large for float64. Scale the columns down.")
        return Neighbors(self.metric.to_distances(keys), rows)

    def search_others(self, positions: Array, k: int, context: Context) -> Neighbors:
        """Return the k nearest other rows to each of the index's own rows at `positions`."""
        distances, rows = self.search(self.X[positions], k + 1, context)
        others = rows != positions[:, None]
        others[others.all(axis=1), -1] = False  # Earlier copies crowded the row itself out.
        return Neighbors(distances[others].reshape(-1, k), rows[others].reshape(-1, k))
