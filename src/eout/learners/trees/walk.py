"""Prediction by walking down any tree."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.vectors import choose, item, prefetch
from eout.learners.trees.columns import category_bin
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT, Trees

TILE_ROWS = 64  # These stay in the fastest cache all the way down a tree.
ROW_BITS = 32  # A walker is its node, with its row in the low bits.
# Half the size of a node. Rounding keeps order, so in float32 only a tie can send a row the wrong way.
ROUGH_NODE = np.dtype([("threshold", "f4"), ("left", "u4"), ("feature", "u4")])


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
def _step_down(X: Array, tree: Any, sets: Array, moving: Array, moved: Array, at: Array) -> Any:
    """Move walkers to their children, and return how many have not reached a leaf."""
    kept, by_sets = np.uint64(0), len(sets) > 0
    for i in range(len(moving)):
        row = np.uint32(moving[i])
        child = _child(X, row, tree[np.uint64(moving[i]) >> np.uint64(ROW_BITS)], sets, by_sets)
        at[row], moved[kept] = child, (child << ROW_BITS) | row
        kept += np.uint64(tree[np.uint64(child)].left != 0)
    return np.int64(kept)


@kernel_part(inline=True)
def _step_roughly(
    X: Array, tree: Any, rough_X: Array, rough_tree: Any, moving: Array, moved: Array, at: Array
) -> Any:
    """Do as `_step_down` does for trees without categories, reading the exact numbers only to settle doubt."""
    kept = np.uint64(0)
    for i in range(len(moving)):
        row, index = np.uint32(moving[i]), np.uint64(moving[i]) >> np.uint64(ROW_BITS)
        node = rough_tree[index]
        x = rough_X[row, node.feature]
        child = node.left + np.int64(x > node.threshold)
        if not abs(x - node.threshold) > 0:
            child = _child(X, row, tree[index], moving, False)
        at[row], moved[kept] = child, (child << ROW_BITS) | row
        kept += np.uint64(rough_tree[np.uint64(child)].left != 0)
    return np.int64(kept)


@kernel_entry
def walk_trees(
    X: Array, rough_X: Array, trees: Trees, rough_nodes: Any, lanes: Array, scores: Array, leaves: Array
) -> None:
    """Move many rows down a tree a level at a time, so that no step waits for another or branches.

    `rough_X` is X in float32, or else empty, and then `rough_nodes` are not read either.
    """
    sizes, nodes, sets, outputs, values = trees
    at, root, roughly = lanes[2], 0, len(rough_X) > 0
    for index in range(len(sizes)):
        tree, rough_tree = nodes[root : root + sizes[index]], rough_nodes[root : root + sizes[index]]
        root += sizes[index]
        # Reading a tree in order is far quicker than finding each node missing.
        for node in range(0, len(tree) if 8 * len(X) > len(tree) else 0, 2):
            prefetch(tree, node)
            prefetch(rough_tree, node * roughly)
        for first in range(0, len(X), TILE_ROWS):
            n_moving, side = min(TILE_ROWS, len(X) - first), 0
            for i in range(n_moving):
                at[first + i], lanes[0, i] = 0, first + i
            while n_moving and tree[0].left:
                moving, moved, side = lanes[side, :n_moving], lanes[1 - side], 1 - side
                if roughly:
                    n_moving = _step_roughly(X, tree, rough_X, rough_tree, moving, moved, at)
                else:
                    n_moving = _step_down(X, tree, sets, moving, moved, at)
        for row in range(len(X) if leaves.shape[1] else 0):
            leaves[row, index] = at[row]
        for row in range(len(X) if scores.shape[1] else 0):
            _add_leaf(tree[np.uint64(at[row])], outputs, values, scores, row)


@kernel_entry
def walk_sparse_rows(
    matrix: tuple[Array, Array, Array],
    places: Array,
    tile: Array,
    rooms: tuple[Array, Array],
    trees: Trees,
    rough_nodes: Any,
    lanes: Array,
    scores: Array,
    leaves: Array,
) -> None:
    """Spread a few CSR rows at a time over a `tile` of zeros, with each feature at its place, and walk them.

    `rooms` are the read-only view of the tile and an empty array, as `walk_trees` takes them.
    """
    starts, features, values = matrix
    for first in range(0, len(scores), len(tile)):
        last = min(first + len(tile), len(scores))
        for row in range(first, last):
            for cell in range(starts[row], starts[row + 1]):
                tile[row - first, item(places, item(features, cell))] += item(values, cell)
        walk_trees(
            rooms[0][: last - first],
            rooms[1],
            trees,
            rough_nodes,
            lanes,
            scores[first:last],
            leaves[first:last],
        )
        for row in range(first, last):
            for cell in range(starts[row], starts[row + 1]):
                tile[row - first, item(places, item(features, cell))] = 0.0
