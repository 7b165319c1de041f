"""Exact nearest neighbours. Of rows at the same distance, the earlier comes first."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks
from eout.learners.neighbors.search.direct import DirectSearch, suits_direct
from eout.learners.neighbors.search.gower import GowerScan
from eout.learners.neighbors.search.line import SortedColumn
from eout.learners.neighbors.search.metric import EUCLIDEAN, LARGEST_KEY, TOO_FAR, DistanceMetric, Gower
from eout.learners.neighbors.search.radius import RadiusSearch
from eout.learners.neighbors.search.scan import MODES, PanelScan
from eout.learners.neighbors.search.sparse import SparseScan
from eout.learners.neighbors.search.tree import KDTree

BATCH_CELLS = 2**21
FILL_CELLS = 2**18
MAX_ROWS = 2**31 - 2**10  # Row numbers are int32.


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


def _blank_lists(shape: tuple[int, int], context: Context) -> tuple[Array, Array]:
    keys, rows = np.empty(shape), np.empty(shape, np.int64)
    if keys.size < FILL_CELLS:
        keys.fill(LARGEST_KEY)
        rows.fill(-1)
        return keys, rows

    def fill(start: int, stop: int) -> None:
        keys[start:stop], rows[start:stop] = LARGEST_KEY, -1

    # Touching fresh memory is slow enough to share out.
    run_blocks(fill, len(keys), block_rows=FILL_CELLS // shape[1] + 1, context=context)
    return keys, rows


def suits_tree(n_rows: int, dimension: float) -> bool:
    """Say whether a tree would skip enough rows to beat a scan, which is far quicker for each row."""
    return dimension < math.log(n_rows / 512, 2.5)


class Index:
    """Rows to search among: dense, or for powers 1 and 2, CSR with sorted columns and no repeats.

    Every method gives the same answer, bit for bit. Each is set up when it is first needed.
    """

    def __init__(self, X: Any, metric: DistanceMetric = EUCLIDEAN) -> None:
        if X.shape[0] > MAX_ROWS:
            raise InputError(f"A neighbour search takes at most {MAX_ROWS:,} rows.")
        self.X, self.metric = as_floats(X) if isinstance(X, np.ndarray) else X, metric
        self._methods: dict[type, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.X, self.metric)  # The methods' layouts depend on the CPU.

    def __len__(self) -> int:
        return self.X.shape[0]

    def search(self, queries: Any, k: int, context: Context) -> Neighbors:
        """Return the k nearest rows to each query."""
        if not 1 <= k <= len(self) or queries.shape[1] != self.X.shape[1]:
            raise InputError(f"Cannot find {k} neighbours of rows {queries.shape} among rows {self.X.shape}.")
        shape = queries.shape[0], k
        context.require_memory(16 * shape[0] * k, "The lists of neighbours", "Search in batches.")
        keys, rows = _blank_lists(shape, context)
        if len(keys):
            method = self._method(self._choose(queries, context), context)
            method.improve(self.metric.prepare(queries, queries=True), keys, rows, context)
            if keys.item(keys.argmax()) == LARGEST_KEY:
                raise InputError(TOO_FAR)
        return Neighbors(self.metric.to_distances(keys), rows)

    def search_others(self, positions: Array, k: int, context: Context) -> Neighbors:
        """Return the k nearest other rows to each of the index's own rows at `positions`."""
        distances, rows = self.search(self.X[positions], k + 1, context)
        others = rows != positions[:, None]
        others[others.all(axis=1), -1] = False  # Earlier copies crowded the row itself out.
        return Neighbors(distances[others].reshape(-1, k), rows[others].reshape(-1, k))

    def search_within(self, queries: Any, radius: float, context: Context) -> Neighbors:
        """Return every row within `radius` of each query, as two object arrays of arrays."""
        kind = self._choose(queries, context)
        method = self._method(KDTree if kind is SortedColumn else kind, context)  # A walk cannot collect.
        return Neighbors(*RadiusSearch(method, len(self), self.metric, queries, radius).run(context))

    def _method(self, kind: type, context: Context) -> Any:
        if kind not in self._methods:
            prepared = self.metric.prepare(self.X, queries=False)
            self._methods[kind] = kind(
                prepared if kind is SparseScan else as_floats(prepared), self.metric, context
            )
        return self._methods[kind]

    def _choose(self, queries: Any, context: Context) -> type:
        n_rows, n_columns = self.X.shape
        if not isinstance(self.X, np.ndarray):
            return SparseScan
        if isinstance(self.metric, Gower):
            return GowerScan
        if self.metric.power not in MODES:
            return KDTree
        if n_columns == 1 and type(self.metric) is DistanceMetric and self.metric.weights is None:
            return SortedColumn
        if suits_direct(n_rows, n_columns, len(queries)):
            return DirectSearch
        # With fewer queries, a narrow win would not repay building and compiling.
        if suits_tree(n_rows * (5 if len(queries) > 50_000 else 1), n_columns):
            return KDTree
        if n_columns <= 4 and n_rows >= 1500 and len(queries) >= 4000:
            return KDTree
        # The rows may lie near a surface of fewer dimensions.
        worth_a_look = n_rows > 50_000 and len(queries) >= 2000 and n_columns <= 64
        if worth_a_look and suits_tree(n_rows // n_columns * 4, self._measure_dimension(queries, context)):
            return KDTree
        return PanelScan

    def _measure_dimension(self, queries: Array, context: Context) -> float:
        """Estimate the dimension of the rows around the queries, from how fast neighbours get further."""
        sample = self.metric.prepare(queries[:: len(queries) // 23], queries=True)
        keys, rows = _blank_lists((len(sample), 64), context)
        self._method(PanelScan, context).improve(sample, keys, rows, context)
        with np.errstate(all="ignore"):
            growth = np.median(np.log(np.nan_to_num(keys[:, 63] / keys[:, 7], nan=math.inf)))
            return float(math.log(8) * (2 if self.metric.power == 2 else 1) / growth)
