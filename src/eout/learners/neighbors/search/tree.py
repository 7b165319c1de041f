"""Exact search in few dimensions, with a k-d tree (Friedman, Bentley and Finkel, 1977)."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.threads import run_blocks
from eout.learners.neighbors.search import tree_kernels as kernels
from eout.learners.neighbors.search.metric import DistanceMetric
from eout.learners.neighbors.search.top_k import new_candidates

BLOCK_CELLS = 2**18


class KDTree:
    """A tree of fixed depth, split at the medians of samples, one level at a time."""

    def __init__(self, X: Array, metric: DistanceMetric, context: Context) -> None:
        n_rows, n_columns = X.shape
        self.cost = X.size * (1 if metric.power in (1, 2, math.inf) else 8)
        leaf_rows = 16 + 2 * n_columns
        n_leaves = 2 ** max(0, round(math.log2(n_rows / leaf_rows)))
        spans = np.empty((2 * n_leaves, 2), np.int32)
        spans[1] = 0, n_rows
        self.axes, self.cuts = np.zeros(n_leaves, np.uint32), np.zeros(n_leaves)
        source = self._split(X, spans, metric.stretch_for(X), context)

        # A box is the least of each column and of its negative, so that one minimum joins two boxes.
        boxes, earliest = np.empty((2 * n_leaves, n_columns, 2)), np.empty(2 * n_leaves, np.int32)
        leaves = spans[n_leaves:], boxes[n_leaves:], earliest[n_leaves:]
        size = BLOCK_CELLS * n_leaves // X.size + 1
        run_blocks(kernels.bound_leaves, n_leaves, source, *leaves, block_rows=size, context=context)
        while n_leaves := n_leaves // 2:
            for least in boxes, earliest:
                children = least[2 * n_leaves : 4 * n_leaves]
                least[n_leaves : 2 * n_leaves] = np.minimum(children[::2], children[1::2])
        self.state = (
            *source,
            spans,
            self.axes,
            self.cuts,
            boxes,
            earliest,
            metric.weights_for(X),
            metric.power,
        )

    def _split(self, X: Array, spans: Array, stretch: Array, context: Context) -> Any:
        """Choose every node's cut, and return the points and their row numbers in the order of the leaves."""
        source, target = (
            (np.zeros((X.shape[1], len(X) + kernels.CHUNK)), np.arange(len(X), dtype=np.int32))
            for _ in range(2)
        )
        source[0][:, : len(X)] = X.T

        def split(start: int, stop: int, width: int, *sides: Any) -> None:
            sample = (np.empty(kernels.PIVOT_SAMPLE, kind) for kind in (np.uint32, np.float64, np.int64))
            scratch = *sample, np.empty(kernels.MOVE_ROWS, np.uint32)
            nodes = spans, self.axes, self.cuts
            kernels.split_nodes(width + start, width + stop, sides[0], sides[1], nodes, stretch, scratch)

        for level in range(len(self.axes).bit_length() - 1):
            width = 2**level
            size = BLOCK_CELLS * width // X.size + 1
            run_blocks(split, width, width, source, target, block_rows=size, context=context)
            source, target = target, source
        return source

    def improve(self, queries: Array, keys: Array, rows: Array, context: Context) -> None:
        queries, leaves = as_input(queries), np.ones(len(queries), np.uint32)
        run_blocks(
            kernels.locate,
            len(leaves),
            self.axes,
            self.cuts,
            queries,
            leaves,
            block_rows=2**13,
            context=context,
        )
        order = np.argsort(leaves)  # Queries that follow one another then meet the same points in the cache.

        def search(start: int, stop: int) -> None:
            scratch = np.empty(64, np.int64), np.empty(64), np.empty(2 * kernels.CHUNK), *new_candidates()
            kernels.search_tree(self.state, queries, order[start:stop], scratch, keys, rows)

        # At worst a query meets every point, and no block may take long even then.
        run_blocks(search, len(order), block_rows=min(2**29 // self.cost + 1, 512), context=context)
