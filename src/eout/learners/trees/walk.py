"""Prediction by walking down any tree."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.vectors import choose, item, prefetch
from eout.learners.trees.columns import category_bin
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT

TILE_ROWS = 64  # These stay in the fastest cache all the way down a tree.
ROW_BITS = 32  # A walker is its node, with its row in the low bits.


@kernel_part(inline=True)
def _child(X: Array, row: Any, node: Any, sets: Array, by_sets: bool) -> int:
    x = X[np.uint64(row), node.feature]
    right = np.int64(x > node.threshold) | (np.int64(x != x) & node.rule & MISSING_RIGHT)
    if by_sets:
        is_category, bit = node.rule == CATEGORY, category_bin(x, node.threshold)
        word = item(sets, choose(is_category, node.start + (bit >> 6), 0))
        right = choose(is_category, (word >> (bit & 63)) & 1, right)
    return node.left + right


@kernel_part(inline=True)
def _add_leaf(leaf: Any, outputs: Array, values: Array, scores: Array, row: int) -> None:
    entry, end = np.int64(leaf.start), np.int64(leaf.start + leaf.n_entries)
    while entry < end:
        scores[np.uint64(row), np.uint64(item(outputs, entry))] += item(values, entry)
        entry += 1


@kernel_entry
def walk_few_rows(
    X: Array, sizes: Array, nodes: Any, sets: Array, outputs: Array, values: Array, scores: Array
) -> None:
    for row in range(len(X)):
        root = 0
        for index in range(len(sizes)):
            node = nodes[np.uint64(root)]
            while node.left:
                node = nodes[np.uint64(root + _child(X, row, node, sets, len(sets) > 0))]
            _add_leaf(node, outputs, values, scores, row)
            root += sizes[index]


@kernel_part(inline=True)
def _step_down(
    X: Array, tree: Any, sets: Array, by_sets: bool, moving: Array, moved: Array, at: Array
) -> Any:
    """Move walkers to their children, and return how many have not reached a leaf."""
    kept = np.uint64(0)
    for i in range(len(moving)):
        row = np.uint32(moving[i])
        child = _child(X, row, tree[np.uint64(moving[i]) >> np.uint64(ROW_BITS)], sets, by_sets)
        at[row], moved[kept] = child, (child << ROW_BITS) | row
        kept += np.uint64(tree[np.uint64(child)].left != 0)
    return np.int64(kept)


@kernel_entry
def walk_trees(
    X: Array,
    sizes: Array,
    nodes: Any,
    sets: Array,
    outputs: Array,
    values: Array,
    lanes: Array,
    scores: Array,
    leaves: Array,
) -> None:
    """Move many rows down a tree a level at a time, so that no step waits for another or branches."""
    at, root = lanes[2], 0
    for index in range(len(sizes)):
        tree, root = nodes[root : root + sizes[index]], root + sizes[index]
        for node in range(0, len(tree) if 8 * len(X) > len(tree) else 0, 2):
            prefetch(tree, node)  # Reading it in order is far quicker than finding each node missing.
        for first in range(0, len(X), TILE_ROWS):
            n_moving, side = min(TILE_ROWS, len(X) - first), 0
            for i in range(n_moving):
                at[first + i], lanes[0, i] = 0, first + i
            while n_moving and tree[0].left:
                moving, moved, side = lanes[side, :n_moving], lanes[1 - side], 1 - side
                if len(sets):  # Two copies of the loop, so that one is spared the categories.
                    n_moving = _step_down(X, tree, sets, True, moving, moved, at)
                else:
                    n_moving = _step_down(X, tree, sets, False, moving, moved, at)
        for row in range(len(X) if leaves.shape[1] else 0):
            leaves[row, index] = at[row]
        for row in range(len(X) if scores.shape[1] else 0):
            _add_leaf(tree[np.uint64(at[row])], outputs, values, scores, row)
