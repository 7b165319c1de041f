"""Shortlist rows by their approximate levels, and rank the shortlist by exact float64 keys."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.registers import EIGHT
from eout.core.simd.vecmath import bits_of_float32, float32_from_bits
from eout.core.simd.vectors import trailing_zeros
from eout.learners.neighbors.search.exact import measure_eight
from eout.learners.neighbors.search.lanes import precedes
from eout.learners.neighbors.search.tiles import PANEL_ROWS, TILE_QUERIES, WHOLE_PRODUCTS, measure_tile
from eout.learners.neighbors.search.top_k import RUN, merge

ANY_LEVEL = 2**31 - 1
CLAMP = 1e15  # Keeps float32 squares finite.
PACK_COLUMNS = 64  # So many lines of a panel stay in the nearest cache.


@kernel_entry
def pack(start: int, stop: int, X: Array, center: Array, scales: Array, panels: Array) -> None:
    """Write rows, centred and scaled, down the columns of float32 panels, below half their squared norms."""
    width = panels.shape[2]
    for p in range(start, stop):
        for lane in range(width):
            panels[p, 0, lane] = 0.0
        for first in range(0, len(center), PACK_COLUMNS):
            for lane in range(width):
                row, norm = X[min(p * width + lane, len(X) - 1)], 0.0
                for j in range(np.uintp(first), np.uintp(min(first + PACK_COLUMNS, len(center)))):
                    value = min(max((row[j] - center[j]) * scales[j], -CLAMP), CLAMP)
                    panels[p, j + np.uintp(1), lane] = value
                    norm += value * value
                panels[p, 0, lane] += norm / 2


@kernel_entry
def round_to_pairs(start: int, stop: int, panels: Array, zoom: Any, pairs: Array) -> None:
    """Magnify float32 panels and round them to int16, two columns to a cell."""
    for p in range(start, stop):
        for lane in range(panels.shape[2]):
            pairs[p, 0, lane] = 0
        for j in range(1, pairs.shape[1]):
            second, second_zoom = (2 * j, zoom) if 2 * j < panels.shape[1] else (1, np.float32(0))
            for lane in range(panels.shape[2]):
                low = np.int32(np.rint(panels[p, 2 * j - 1, lane] * zoom))
                high = np.int32(np.rint(panels[p, second, lane] * second_zoom))
                pairs[p, j, lane] = (low & 0xFFFF) | (high << 16)
                pairs[p, 0, lane] += low * low + high * high
        for lane in range(panels.shape[2]):
            pairs[p, 0, lane] >>= 1


@kernel_part()
def limit_for(value: float, steps: int, slack: float, errors: Any) -> int:
    """Return the level that `value` may reach in `steps` conversions between exact and approximate."""
    mode, _, root_error, relative_error, ceiling = errors
    for _ in range(steps):
        root = math.sqrt(value + slack) + root_error
        value = root * root * (1 + relative_error)
    if not value < ceiling:
        return ANY_LEVEL
    return 1 + (int(value) if mode == WHOLE_PRODUCTS else bits_of_float32(np.float32(value)))


@kernel_part()
def tighten(levels: Array, found: Array, count: int, k: int, limit: int, slack: float, errors: Any) -> Any:
    """Drop the shortlisted rows that k others surely beat. Return how many are left, and the new limit."""
    if count <= k:
        return count, limit
    low: Any = -1
    high: Any = limit
    while high - low > 1:
        middle = np.int32((low + high) >> 1)
        within: Any = 0  # Kept to 32 bits, which doubles the lanes.
        for i in range(count):
            within = np.int32(within + (levels[i] <= middle))
        low, high = (middle, high) if within < k else (low, middle)
        if k <= within <= k + (k >> 3) + 1:
            break
    value = float(high) if errors[0] == WHOLE_PRODUCTS else float32_from_bits(np.int32(high))
    limit = min(limit, limit_for(value, 2, slack, errors))
    kept = 0
    for i in range(count):
        level = levels[i]
        levels[kept], found[kept] = level, found[i]
        kept += level <= limit
    return kept, limit


@kernel_part()
def settle(found: Array, query: Array, exact: Any, keys: Array, rows: Array) -> None:
    """Merge the rows in `found` into a query's best, by their exact keys."""
    X, weights, power, new_keys, new_rows = exact
    count = 0
    for i in range(0, len(found), EIGHT):
        measure_eight(X, found[i:], query, weights, power, new_keys[RUN:])
        for step in range(min(EIGHT, len(found) - i)):
            new_keys[count], new_rows[count] = new_keys[RUN + step], found[i + step]
            count += precedes(new_keys[count], new_rows[count], keys[-1], rows[-1])
        if count > RUN - EIGHT or i + EIGHT >= len(found):
            merge(new_keys, new_rows, count, keys, rows)
            count = 0


@kernel_entry
def scan(
    panels: Array,
    order: Array,
    tiles: Array,
    slacks: Array,
    errors: Any,
    queries: Array,
    exact: Any,
    scratch: Any,
    keys: Array,
    rows: Array,
) -> None:
    """Improve the `keys` and `rows` of each query with the rows of the panels that `order` lists."""
    levels, found, counts, limits, tile_levels, masks = scratch
    mode, unit, n_rows, k = errors[0], errors[1], len(exact[0]), keys.shape[1]
    full = levels.shape[1] - PANEL_ROWS
    for q in range(len(queries)):
        limits[q] = limit_for(keys[q, -1] * unit, 1, slacks[q], errors)
    for visit in range(len(order)):
        panel, first_row, final = panels[order[visit]], order[visit] * PANEL_ROWS, visit == len(order) - 1
        for t in range(len(tiles)):
            first = t * TILE_QUERIES
            hits = measure_tile(mode, panel, tiles[t], limits[first:], tile_levels, masks)
            if final:
                hits = (1 << TILE_QUERIES) - 1
            while hits:
                member = trailing_zeros(hits)
                hits &= hits - 1
                q, mask = first + member, masks[member]
                if q >= len(queries):
                    break
                count = counts[q]
                while mask:
                    lane = trailing_zeros(mask)
                    mask &= mask - 1
                    levels[q, count], found[q, count] = tile_levels[member, lane], first_row + lane
                    count += first_row + lane < n_rows
                if count >= full or final:
                    count, limit = tighten(levels[q], found[q], count, k, limits[q], slacks[q], errors)
                    if final or 2 * count > k + full:  # Levels cannot tell these rows apart.
                        settle(found[q][:count], queries[q], exact, keys[q], rows[q])
                        count, limit = 0, min(limit, limit_for(keys[q, -1] * unit, 1, slacks[q], errors))
                    limits[q] = limit
                counts[q] = count
