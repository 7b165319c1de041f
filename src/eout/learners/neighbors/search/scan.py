"""Exact search in many dimensions: a fast, rounded pass over all rows, with bounds on its error."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.simd.aligned import aligned
from eout.core.threads import run_blocks
from eout.learners.neighbors.search import tiles
from eout.learners.neighbors.search.metric import DistanceMetric
from eout.learners.neighbors.search.scan_kernels import ANY_LEVEL, pack, round_to_pairs, scan
from eout.learners.neighbors.search.tiles import PANEL_ROWS, TILE_QUERIES
from eout.learners.neighbors.search.top_k import new_candidates

MODES = {2.0: tiles.PRODUCTS, 1.0: tiles.GAP_SUM, math.inf: tiles.GAP_MAX}
ROUNDING = 2.0**-24
# Norms in int16. Up to the limit, no level overflows; the rows leave room for queries further out.
ROW_NORM, NORM_LIMIT = 24_000, 32_000
LEAST_ROUNDED = 1024  # Among fewer rows, rounding a query to int16 takes longer than it saves.
SAMPLE_CELLS, CACHED_CELLS = 2**15, 2**18
BLOCK_QUERIES = 192
STRETCH_CELLS = 2**30  # The work between checks for cancellation.


def _fill(function: Any, panels: Array, *arguments: Any, context: Context) -> Array:
    run_blocks(
        function, len(panels), *arguments, panels, block_rows=2**18 // panels[0].size + 1, context=context
    )
    return panels


def _pairs(panels: Array, zoom: float, context: Context) -> Array:
    pairs = aligned((len(panels), 1 + panels.shape[1] // 2, panels.shape[2]), np.int32)
    return _fill(round_to_pairs, pairs, panels, np.float32(zoom), context=context)


class PanelScan:
    """Rows packed into panels."""

    def __init__(self, X: Array, metric: DistanceMetric, context: Context) -> None:
        self.X, self.power, self.weights = X, metric.power, metric.weights_for(X)
        sample = X[:: len(X) // max(9, min(32, SAMPLE_CELLS // X.shape[1])) + 1].astype(np.float64)
        sample.sort(axis=0)
        self.center = sample[len(sample) // 2].copy()  # Rounding errors grow with the distance from here.
        stretch = metric.stretch_for(X)
        with np.errstate(all="ignore"):
            spread = float(((sample[-1] - sample[0]) * stretch).max())
        scale = 1 / spread if 1e-100 < spread < 1e100 else 1.0
        self.scales = stretch * scale
        self.unit = scale**2 / 2 if self.power == 2 else scale  # The level of a key of 1.
        self.panels = self._pack(X, self.scales, PANEL_ROWS, context)
        # In a sorted table, each panel in turn would be the nearest so far. Golden steps avoid that.
        self.order = np.argsort(np.arange(len(self.panels)) * 0.6180339887498949 % 1)
        self.zoom = self._choose_zoom()
        self.pairs: Array | None = None

    def _pack(self, X: Array, scales: Array, width: int, context: Context) -> Array:
        panels = aligned((-(-len(X) // width), 1 + X.shape[1], width), np.float32)
        return _fill(pack, panels, X, self.center, scales, context=context)

    def _choose_zoom(self) -> float:
        """Return the factor that takes the rows to int16, or 0 if that would be too coarse to pay."""
        n_columns = self.X.shape[1]
        is_large = n_columns >= 16 and len(self.X) >= LEAST_ROUNDED and self.X.size >= 2**16
        if not (tiles.HAS_WHOLE_PRODUCTS and self.power == 2 and is_large):
            return 0.0
        norms = np.sqrt(2 * self.panels[:, 0])
        zoom = ROW_NORM / max(float(norms.max()), 1e-6)
        return zoom if zoom * np.median(norms[:, 0]) > 100 * math.sqrt(n_columns) else 0.0

    def improve(self, queries: Array, keys: Array, rows: Array, context: Context) -> None:
        """Replace the `keys` and `rows` of each query with any that are better."""
        if self.zoom and self.pairs is None and len(queries) >= 64:
            self.pairs = _pairs(self.panels, self.zoom, context)
        n_tiles = -(-len(queries) // TILE_QUERIES)
        # Wide queries are packed into fresh memory, which only a long scan repays.
        packed = max(CACHED_CELLS // queries.shape[1], len(self.X) // 8)
        most = min(BLOCK_QUERIES, packed, 2**20 // keys.shape[1]) // TILE_QUERIES or 1
        n_blocks = -(-n_tiles // most)
        if len(queries) * (self.X.size + 2**16) > 2**24:
            n_blocks += -n_blocks % context.threads
        size = TILE_QUERIES * -(-n_tiles // n_blocks)
        run_blocks(self._block, len(queries), queries, keys, rows, context, block_rows=size, context=context)

    def _block(
        self, start: int, stop: int, queries: Array, keys: Array, rows: Array, context: Context
    ) -> None:
        block = as_input(queries[start:stop], self.X.dtype if queries.dtype == self.X.dtype else np.float64)
        panels, packed, slacks, errors = self._approximate(block, context.serial())
        room = max(2 * keys.shape[1], 24) + PANEL_ROWS
        scratch = (
            np.empty((len(block), room), np.int32),
            np.empty((len(block), room), np.int32),
            np.zeros(len(block), np.int64),
            np.zeros(len(slacks), np.int32),
            aligned((1, TILE_QUERIES, PANEL_ROWS), np.int32)[0],
            np.empty(TILE_QUERIES, np.int64),
        )
        exact = self.X, self.weights, self.power, *new_candidates()
        best = keys[start:stop], rows[start:stop]
        step = STRETCH_CELLS // (block.size * PANEL_ROWS) + 1
        for first in range(0, len(self.order), step):
            context.check()
            scan(
                panels,
                self.order[first : first + step],
                packed,
                slacks,
                errors,
                as_input(block),
                exact,
                scratch,
                *best,
            )

    def _approximate(self, queries: Array, context: Context) -> tuple[Array, Array, Array, tuple[Any, ...]]:
        """Return the packed rows and queries, and how far off their levels may be.

        Of a level and the exact value that it stands for, neither exceeds
        (sqrt(other + slack) + root error)^2 * (1 + relative error), as long as that is below the ceiling.
        """
        packed = self._pack(queries, -self.scales, TILE_QUERIES, context)
        half_norms = packed[:, 0].astype(np.float64).ravel()
        n_columns = queries.shape[1]
        if self.pairs is not None and math.sqrt(2 * half_norms.max()) * self.zoom < NORM_LIMIT:
            # Each side is rounded by at most a half in each column; halving the norms loses at most 1.
            root_error = 1.02 * math.sqrt(n_columns / 2)
            errors = tiles.WHOLE_PRODUCTS, self.unit * self.zoom**2, root_error, 1e-6, ANY_LEVEL - 1.0
            return self.pairs, _pairs(packed, self.zoom, context), np.ones(len(half_norms)), errors
        # A row's norm is at most the query's plus their distance, so the query's alone bounds the error.
        relative = 8 * (n_columns + 8) * ROUNDING if n_columns < 2**20 else math.inf
        if self.power == 2:
            slacks, ceiling = relative * half_norms, 1e14
        else:
            slacks, ceiling = 4 * ROUNDING * np.sqrt(2 * n_columns * half_norms), 1e7
        # Whatever `pack` clamped lies above the ceiling. The added slack covers underflow.
        errors = MODES[self.power], self.unit, 0.0, relative, ceiling
        return self.panels.view(np.int32), packed.view(np.int32), slacks + 1e-30, errors
