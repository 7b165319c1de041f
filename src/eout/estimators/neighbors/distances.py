"""From scikit-learn's `metric`, `p` and `metric_params` to an index."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import VALID_METRICS

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.estimators.checks import check_choice, check_number, warn
from eout.learners.neighbors.search.index import BATCH_CELLS, Index, Neighbors
from eout.learners.neighbors.search.metric import Cosine, DistanceMetric, Gower, Haversine

POWERS = {"euclidean": 2.0, "l2": 2.0, "manhattan": 1.0, "cityblock": 1.0, "l1": 1.0}
POWERS |= {"chebyshev": math.inf, "infinity": math.inf}
OWN_METRICS = (*POWERS, "minkowski", "p", "cosine", "gower", "haversine")
METRICS = sorted({*OWN_METRICS, *VALID_METRICS["brute"]})
DENSE_ENOUGH = 0.05  # From this share of cells on, the dense search is the quicker.


def resolve_metric(metric: Any, p: Any, metric_params: Any) -> tuple[Any, dict[str, Any]]:
    """Return the metric's plainest name, and its parameters."""
    if not (callable(metric) or hasattr(metric, "pairwise")):
        check_choice("metric", metric, METRICS)
    if not isinstance(metric_params, Mapping | None):
        raise InputError(f"metric_params must be a dict or None, got {metric_params!r}.")
    params = dict(metric_params or {})
    if metric in ("minkowski", "p"):
        if p is not None and params.get("p", p) != p:
            warn(f"The p in metric_params overrules p={p!r}.", SyntaxWarning)
        power = check_number("p", params.pop("p", p), 0, above=True)
        metric = {1.0: "manhattan", 2.0: "euclidean", math.inf: "chebyshev"}.get(power, "minkowski")
        if metric == "minkowski":
            params["p"] = power
    return metric, params


def build_index(
    X: Any, name: Any, params: dict[str, Any], categorical: tuple[int, ...], context: Context
) -> Index:
    if name not in OWN_METRICS:
        if name == "precomputed" and X.shape[0] != X.shape[1]:
            raise InputError(f"Precomputed distances must be a square matrix, got the shape {X.shape}.")
        return PairwiseIndex(X, name, params)
    if unknown := set(params) - {"w", {"minkowski": "p", "gower": "categorical"}.get(name)}:
        raise InputError(
            f"The metric {name!r} does not take {', '.join(map(repr, unknown))} in metric_params."
        )
    weights = _column_weights(params.get("w"), X.shape[1])
    if name == "haversine":
        if X.shape[1] != 2 or weights is not None or sparse.issparse(X):
            raise InputError(
                "The haversine distance takes two dense, unweighted columns: latitude and longitude."
            )
        return Index(X, Haversine())
    if name == "gower":
        return Index(X, Gower(weights=weights, categorical=categorical))
    metric = (
        Cosine(weights=weights)
        if name == "cosine"
        else DistanceMetric(params.get("p") or POWERS[name], weights)
    )
    if sparse.issparse(X):
        if metric.power in (1, 2) and X.nnz < DENSE_ENOUGH * math.prod(X.shape):
            return Index(_canonical(X), metric)
        X = _dense(X, context)
    return Index(X, metric)


def match_layout(queries: Any, index: Index, context: Context) -> Any:
    """Return the queries sparse if the index is, and dense if it is."""
    if type(queries) is type(index.X) is np.ndarray:
        return queries
    if isinstance(index, PairwiseIndex) and index.name == "precomputed":
        return queries
    if sparse.issparse(index.X):
        return _canonical(queries)
    return _dense(queries, context) if sparse.issparse(queries) else queries


def _canonical(X: Any) -> Any:
    X = sparse.csr_array(X, dtype=np.float64, copy=True)
    X.sum_duplicates()
    return X


def _dense(X: Any, context: Context) -> Array:
    instead = "Fit on sparse rows with the Euclidean, Manhattan or cosine distance."
    context.require_memory(24 * math.prod(X.shape), "A dense copy of the sparse rows", instead)
    return X.toarray()


def _column_weights(weights: Any, n_columns: int) -> Array | None:
    if weights is None:
        return None
    weights = np.array(weights, dtype=np.float64)
    if (
        weights.shape != (n_columns,)
        or not np.isfinite(weights).all()
        or weights.min() < 0
        or not weights.any()
    ):
        wanted = f"{n_columns} finite weights, one for each column, none negative and not all zero"
        raise InputError(f"metric_params['w'] must hold {wanted}.")
    return weights


class PairwiseIndex(Index):
    """Search by any other distance that scikit-learn can compute, a few queries at a time."""

    def __init__(self, X: Any, name: Any, params: dict[str, Any]) -> None:
        if sparse.issparse(X) and isinstance(name, str) and name != "precomputed":
            raise InputError(f"The metric {name!r} needs dense input.")
        # Left out, these would be estimated afresh from each batch of queries.
        if (needed := {"seuclidean": "V", "mahalanobis": "VI"}.get(name)) and needed not in params:
            if name == "seuclidean" or "V" not in params:
                raise InputError(f"The metric {name!r} needs {needed!r} in metric_params.")
            params = {"VI": np.linalg.inv(params["V"])}
        super().__init__(X)
        self.name, self.params = name, params

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.X, self.name, self.params)

    def search(self, queries: Any, k: int, context: Context) -> Neighbors:
        found = Neighbors(np.empty((queries.shape[0], k)), np.empty((queries.shape[0], k), np.int64))
        for q, distances, rows in self._distances(queries, context):
            if len(rows) < k:
                raise InputError(
                    f"{k} neighbours are needed, but row {q} of the graph holds only {len(rows)}."
                )
            close = ~(distances > np.partition(distances, k - 1)[k - 1])
            found.distances[q], found.rows[q] = (
                part[:k] for part in _in_order(distances[close], rows[close])
            )
        return found

    def search_within(self, queries: Any, radius: float, context: Context) -> Neighbors:
        found = Neighbors(np.empty(queries.shape[0], object), np.empty(queries.shape[0], object))
        for q, distances, rows in self._distances(queries, context):
            close = distances <= radius
            found.distances[q], found.rows[q] = _in_order(distances[close], rows[close])
        return found

    def _distances(self, queries: Any, context: Context) -> Iterator[tuple[int, Array, Array]]:
        """Yield each query's position, its distances to rows, and those rows."""
        if self.name == "precomputed" and sparse.issparse(queries):  # A graph, which holds only the nearest.
            if queries.data.min(initial=0) < 0:
                raise InputError("Negative values in data passed as precomputed distances.")
            for q, (start, stop) in enumerate(pairwise(queries.indptr.tolist())):
                context.check()
                yield q, queries.data[start:stop], queries.indices[start:stop]
            return
        size, rows = BATCH_CELLS // len(self) + 1, np.arange(len(self))
        for start in range(0, queries.shape[0], size):
            context.check()
            batch = queries[start : start + size]
            if hasattr(self.name, "pairwise"):  # One of scikit-learn's DistanceMetric objects.
                block = self.name.pairwise(batch, self.X)
            else:
                block = pairwise_distances(batch, self.X, self.name, **self.params)
            yield from ((q, distances, rows) for q, distances in enumerate(block, start))


def _in_order(distances: Array, rows: Array) -> tuple[Array, Array]:
    order = np.lexsort((rows, distances))
    return distances[order].astype(np.float64, copy=False), rows[order].astype(np.int64, copy=False)
