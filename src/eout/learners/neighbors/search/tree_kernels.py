"""Building and searching a k-d tree.

Node i has the children 2i and 2i + 1, and the root is 1. Points are stored column by column, and a
node owns the stretch from `spans[node, 0]` to `spans[node, 1]`. Keys are computed CHUNK at a time, so
the points are padded by as many.
"""

import math
from typing import Any

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vecmath import exp64, log64
from eout.core.simd.vectors import prefetch, trailing_zeros
from eout.learners.neighbors.search.lanes import CHUNK, count_bits, fill_chunk, mask_within, precedes
from eout.learners.neighbors.search.top_k import RUN, add_difference, merge

PIVOT_SAMPLE = 128
MOVE_ROWS = 1024


@kernel_part()
def choose_pivot(points: Array, ids: Array, low: int, high: int, stretch: Array, scratch: Any) -> Any:
    """Return the widest column of a sample of the node, and the sample's median value and row in it."""
    picks, values, rows, _ = scratch
    size = min(high - low, PIVOT_SAMPLE if high - low > 2048 else 32 if high - low > 128 else 16)
    step = (high - low) // size
    for i in range(size):  # Uneven steps, in case the rows repeat with a period.
        picks[i] = low + i * step + ((i * 40503 & 0xFFFF) * step >> 16)
    axis, widest = 0, 0.0
    for j in range(len(points)):
        total = squares = 0.0
        for i in range(size):
            gap = (points[j, picks[i]] - points[j, picks[0]]) * stretch[j]
            total, squares = total + gap, squares + gap * gap
        if squares * size - total * total > widest:
            axis, widest = j, squares * size - total * total
    for i in range(size):
        values[i], rows[i] = points[axis, picks[i]], ids[picks[i]]
    for i in range(size):
        rank = 0
        for other in range(size):
            rank += precedes(values[other], rows[other], values[i], rows[i])
        if rank == size // 2:
            break
    return axis, values[i], rows[i]


@kernel_entry
def split_nodes(
    start: int, stop: int, source: Any, target: Any, nodes: Any, stretch: Array, scratch: Any
) -> None:
    """Copy each node's points to the target, those before its pivot first. Row numbers split equal values."""
    (points, ids), (new_points, new_ids), (spans, axes, cuts), places = source, target, nodes, scratch[3]
    for node in range(start, stop):
        low, high = spans[node, 0], spans[node, 1]
        axis, cut, cut_row = (
            choose_pivot(points, ids, low, high, stretch, scratch) if low < high else (0, 0.0, 0)
        )
        left, right = low, high - 1
        for first in range(low, high, MOVE_ROWS):
            values, rows = points[axis][first:high], ids[first:high]
            size = min(MOVE_ROWS, high - first)
            for i in range(size):
                before = precedes(values[i], rows[i], cut, cut_row)
                places[i] = left if before else right
                left, right = left + before, right - 1 + before
                new_ids[places[i]] = rows[i]
            for j in range(len(points)):
                values, column = points[j][first:], new_points[j]
                for i in range(size):
                    column[places[i]] = values[i]
        axes[node], cuts[node] = axis, cut
        spans[2 * node, 0], spans[2 * node, 1] = low, left
        spans[2 * node + 1, 0], spans[2 * node + 1, 1] = left, high


@kernel_entry
def bound_leaves(start: int, stop: int, source: Any, spans: Array, boxes: Array, earliest: Array) -> None:
    points, ids = source
    for leaf in range(start, stop):
        for j in range(len(points)):
            low, high = math.inf, -math.inf
            for value in points[j][spans[leaf, 0] : spans[leaf, 1]]:
                low, high = min(low, value), max(high, value)
            boxes[leaf, j, 0], boxes[leaf, j, 1] = low, -high
        earliest[leaf] = len(ids)
        for row in ids[spans[leaf, 0] : spans[leaf, 1]]:
            earliest[leaf] = min(earliest[leaf], row)


@kernel_entry
def locate(start: int, stop: int, axes: Array, cuts: Array, queries: Array, leaves: Array) -> None:
    """Move each query down from its entry in `leaves` to its leaf."""
    while leaves[start] < len(axes):
        for q in range(start, stop):
            node = leaves[q]
            leaves[q] = 2 * node + (queries[q, axes[node]] > cuts[node])


@kernel_part(inline=True)
def is_plain(power: float) -> bool:
    return power == 2 or power == 1 or power == math.inf


@kernel_part(inline=True)
def raise_gap(gap: float, power: float) -> float:
    return exp64(power * log64(max(abs(gap), 1e-300))) if gap != 0 else 0.0


@kernel_part(inline=True)
def add_to_bound(total: float, gap: float, weight: float, power: float) -> float:
    """Like `add_difference` for any power, never rounding above what `fill_keys` gives a wider gap."""
    if is_plain(power):
        return add_difference(total, gap, weight, power)
    return total + weight * raise_gap(gap, power) * (1 - 1e-9)


@kernel_part()
def fill_keys(points: Array, first: int, query: Array, weights: Array, power: float, out: Array) -> None:
    """Compute the keys of CHUNK points for any power. The second half of `out` is scratch."""
    size = len(out) // 2  # Were this a constant, the loops would be unrolled instead of vectorised.
    for i in range(size):
        out[i] = 0.0
    for j in range(len(query)):
        values, value, weight = points[j][first:], query[j], weights[j]
        if power <= 16 and power == int(power):  # Products keep ties among whole numbers exact.
            for i in range(size):
                out[CHUNK + i] = weight
            for _ in range(int(power)):
                for i in range(size):
                    out[CHUNK + i] *= abs(values[i] - value)
            for i in range(size):
                out[i] += out[CHUNK + i]
        else:
            for i in range(size):
                out[i] += weight * raise_gap(values[i] - value, power)


@kernel_part(inline=True)
def tighten_mask(chunk: Array, mask: int, k: int) -> int:
    """Clear from `mask` most of the keys that k others in it beat, by quickselect on the bits."""
    pivots = mask
    while pivots and count_bits(mask) > k + 2:
        lane = trailing_zeros(pivots)
        below = mask_within(chunk, chunk[lane]) & mask
        if count_bits(below) >= k:
            mask, pivots = below, pivots & (pivots - 1) & below
        else:
            pivots &= ~below
    return mask


@kernel_entry
def search_tree(
    tree: Any, queries: Array, order: Array, scratch: Any, all_keys: Array, all_rows: Array
) -> None:
    points, ids, spans, axes, cuts, boxes, earliest, weights, power = tree
    stack, bounds, chunk, new_keys, new_rows = scratch
    enough = min(1 + all_keys.shape[1] // 4, RUN - CHUNK)
    for turn, q in enumerate(order):
        soon = order[min(turn + 3, len(order) - 1)]  # Queries come in the order of the leaves, not of memory.
        prefetch(queries[soon], 0)
        for place in (0, all_keys.shape[1] - 1):
            prefetch(all_keys[soon], place)
            prefetch(all_rows[soon], place)
        query, keys, rows = queries[q], all_keys[q], all_rows[q]
        stack[0], bounds[0], height, count = 1, 0.0, 1, 0
        while height:
            height -= 1
            node = stack[height]
            if bounds[height] > keys[-1]:
                continue
            bound = 0.0
            for j in range(len(query)):
                gap = max(boxes[node, j, 0] - query[j], query[j] + boxes[node, j, 1], 0.0)
                bound = add_to_bound(bound, gap, weights[j], power)
            if not precedes(bound, earliest[node], keys[-1], rows[-1]):
                continue
            while node < len(axes):
                gap = query[axes[node]] - cuts[node]
                bounds[height] = add_to_bound(0.0, gap, weights[axes[node]], power)
                node = 2 * node + (gap > 0)
                stack[height] = node ^ 1
                height += 1
            for first in range(spans[node, 0], spans[node, 1], CHUNK):
                if is_plain(power):
                    fill_chunk(points, first, query, weights, power, chunk)
                else:
                    fill_keys(points, first, query, weights, power, chunk)
                mask = mask_within(chunk, keys[-1]) & ((1 << min(CHUNK, spans[node, 1] - first)) - 1)
                mask = tighten_mask(chunk, mask, len(keys))
                while mask:
                    lane = trailing_zeros(mask)
                    mask &= mask - 1
                    new_keys[count], new_rows[count] = chunk[lane], ids[first + lane]
                    count += 1
                if count >= enough:
                    merge(new_keys, new_rows, count, keys, rows)
                    count = 0
        if count:
            merge(new_keys, new_rows, count, keys, rows)
