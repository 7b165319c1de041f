"""Prediction by walking down any tree."""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vecmath import bits_of_float64
from eout.core.simd.vectors import choose, item, prefetch
from eout.learners.trees.binning.edges import category_bin
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT, Node, Trees

TILE_ROWS = 128  # These stay in the fastest cache all the way down a tree.
FLOAT32_NODE = np.dtype([("threshold", "f4"), ("left", "u4"), ("feature", "u4")])
DENSE_OUTPUTS = 2
SPARSE_BATCH = 64


class Float32Trees(NamedTuple):
    """Trees without categories, at half the size. A leaf is its own left child, and nothing exceeds it.

    Rounding keeps order, so in float32 only a tie can send a row the wrong way.
    """

    nodes: Array
    values: Array  # nodes x outputs, if those are few. Otherwise empty.


def to_float32(trees: Trees, n_outputs: int) -> Float32Trees:
    shape = (len(trees.nodes), n_outputs) if n_outputs <= DENSE_OUTPUTS else (0, 0)
    trees32 = Float32Trees(np.empty(len(trees.nodes), FLOAT32_NODE), np.zeros(shape))
    _to_float32(trees, trees32)
    return trees32


@kernel_entry
def _to_float32(trees: Trees, trees32: Float32Trees) -> None:
    place = 0
    for size in trees.sizes:
        for index in range(size):
            node, out = trees.nodes[place], trees32.nodes[place]
            out.threshold, out.left = (
                node.threshold if node.left else np.inf,
                node.left if node.left else index,
            )
            out.feature = node.feature
            if len(trees32.values):
                _add_leaf(node, trees.outputs, trees.values, trees32.values, place)
            place += 1


@kernel_part(inline=True)
def _child(x: float, node: Node, sets: Array, by_sets: bool) -> int:
    right: Any = np.int64(x > node.threshold) | (np.int64(x != x) & node.rule & MISSING_RIGHT)
    if by_sets:
        is_category, bit = node.rule == CATEGORY, category_bin(x, node.threshold)
        word = item(sets, choose(is_category, node.start + (bit >> 6), 0))
        right = choose(is_category, (word >> (bit & 63)) & 1, right)
    return node.left + right


@kernel_part(inline=True)
def _add_leaf(leaf: Node, outputs: Array, values: Array, scores: Array, row: int) -> None:
    entry, end = np.int64(leaf.start), np.int64(leaf.start + leaf.n_entries)
    while entry < end:
        scores[np.uint64(row), np.uint64(item(outputs, entry))] += item(values, entry)
        entry += 1


@kernel_entry
def walk_few_rows(
    X: Array, sizes: Array, nodes: Array, sets: Array, outputs: Array, values: Array, scores: Array
) -> None:
    for row in range(len(X)):
        root = 0
        for index in range(len(sizes)):
            node = nodes[np.uint64(root)]
            while node.left:
                node = nodes[np.uint64(root + _child(X[row, node.feature], node, sets, len(sets) > 0))]
            _add_leaf(node, outputs, values, scores, row)
            root += sizes[index]


@kernel_part(inline=True)
def _descend(
    X: Array, tree: Array, sets: Array, by_sets: bool, n: Any, rows: Array, at: Array, ends: Array
) -> None:
    """Take n rows from the root to their `ends`, setting each aside as it arrives."""
    while n and tree[0].left:
        kept = np.uint64(0)
        for i in range(n):
            row, node = rows[i], tree[at[i]]
            child = _child(X[row, node.feature], node, sets, by_sets)
            ends[row], rows[kept], at[kept] = child, row, child
            kept += np.uint64(tree[np.uint64(child)].left != 0)
        n = np.int64(kept)


@kernel_part(inline=True)
def _descend_in_float32(
    X: Array,
    X32: Array,
    tree: Array,
    tree32: Array,
    sets: Array,
    n: Any,
    rows: Array,
    at: Array,
    ends: Array,
) -> None:
    """Do as `_descend` does. Setting rows aside costs more than a step here, so they tread water for a few."""
    levels = 1
    while 2 << levels < len(tree):
        levels += 1
    n_steps = levels
    while n:
        for _ in range(n_steps):
            for i in range(n):
                node = tree32[at[i]]
                x = X32[rows[i], node.feature]
                child = node.left + np.uint32(x > node.threshold)
                if not abs(x - node.threshold) > 0 and tree[at[i]].left:
                    child = np.uint64(_child(X[rows[i], node.feature], tree[at[i]], sets, False))
                at[i] = child
        kept, n_steps = np.uint64(0), levels // 3 + 1
        for i in range(n):
            row, place = rows[i], at[i]
            ends[row], rows[kept], at[kept] = place, row, place
            kept += np.uint64(tree32[place].left != place)
        n = np.int64(kept)


@kernel_entry
def walk_trees(
    X: Array, X32: Any, trees: Trees, trees32: Float32Trees | None, lanes: Array, scores: Array, leaves: Array
) -> None:
    """Move many rows down a tree a level at a time, so that no step waits for another or branches.

    `X32` is X in float32, or None if `trees32` is.
    """
    sizes, nodes, sets, outputs, values = trees
    rows, at, ends, root = lanes[0], lanes[1], lanes[2], 0
    for index in range(len(sizes)):
        span, root = slice(root, root + sizes[index]), root + sizes[index]
        tree, by_entries = nodes[span], True
        if trees32 is not None:
            tree32, dense, by_entries = trees32.nodes[span], trees32.values[span], len(trees32.values) == 0
        # Reading a tree in order is far quicker than finding each node missing.
        for node in range(0, len(tree) if 8 * len(X) > len(tree) else 0, 2):
            prefetch(tree, node * by_entries)
            if trees32 is not None:
                prefetch(tree32, node)
                prefetch(dense, node * dense.shape[1])
        for first in range(0, len(X), TILE_ROWS):
            n = min(TILE_ROWS, len(X) - first)
            for i in range(n):
                rows[i], at[i], ends[first + i] = first + i, 0, 0
            if trees32 is not None:
                _descend_in_float32(X, X32, tree, tree32, sets, n, rows, at, ends)
            elif len(sets):  # Two copies of the loop, so that one is spared the categories.
                _descend(X, tree, sets, True, n, rows, at, ends)
            else:
                _descend(X, tree, sets, False, n, rows, at, ends)
        for row in range(len(X) if leaves.shape[1] else 0):
            leaves[row, index] = ends[row]
        for row in range(len(X) if scores.shape[1] and by_entries else 0):
            _add_leaf(tree[ends[row]], outputs, values, scores, row)
        if trees32 is not None:
            for output in range(0 if by_entries else scores.shape[1]):
                for row in range(len(X)):
                    scores[row, output] += dense[ends[row], output]


@kernel_part(inline=True)
def _lowest_bit(mask: int) -> int:
    return (bits_of_float64(abs(float(mask & -mask))) >> 52) - 1023


@kernel_entry
def walk_sparse_rows(
    matrix: tuple[Array, Array, Array],
    places: Array,
    trees: Trees,
    masks: Array,
    tile: Array,
    pending: Array,
    scores: Array,
    leaves: Array,
) -> None:
    """Walk CSR rows in crowds, as the bits of a word. Those that have no cell for a split all go one way.

    The trees know features by their `places`. Each has a mask of the rows with a cell, and those cells in `tile`.
    """
    starts, features, values = matrix
    for first in range(0, len(scores), SPARSE_BATCH):
        n_rows, root = min(SPARSE_BATCH, len(scores) - first), 0
        for row in range(n_rows):
            for cell in range(starts[first + row], starts[first + row + 1]):
                place = np.uint64(item(places, item(features, cell)))
                tile[place, row] = item(values, cell) + (
                    tile[place, row] if (masks[place] >> row) & 1 else 0.0
                )
                masks[place] |= 1 << row
        for index in range(len(trees.sizes)):
            tree, root = trees.nodes[root : root + trees.sizes[index]], root + trees.sizes[index]
            pending[0, 0], pending[0, 1], n_pending = 0, (2 << (n_rows - 1)) - 1, 1
            while n_pending:
                n_pending -= 1
                at, crowd = pending[n_pending, 0], pending[n_pending, 1]
                while crowd and tree[np.uint64(at)].left:
                    node = tree[np.uint64(at)]
                    at, unsure, others = (
                        _child(0.0, node, trees.sets, len(trees.sets) > 0),
                        crowd & masks[node.feature],
                        0,
                    )
                    while unsure:
                        x = tile[node.feature, np.uint64(_lowest_bit(unsure))]
                        others |= (
                            unsure
                            & -unsure
                            & -np.int64(_child(x, node, trees.sets, len(trees.sets) > 0) != at)
                        )
                        unsure &= unsure - 1
                    if others:
                        pending[n_pending, 0], pending[n_pending, 1] = 2 * node.left + 1 - at, others
                        crowd, n_pending = crowd ^ others, n_pending + 1
                while crowd:
                    row, crowd = first + _lowest_bit(crowd), crowd & (crowd - 1)
                    if leaves.shape[1]:
                        leaves[row, index] = at
                    else:
                        _add_leaf(tree[np.uint64(at)], trees.outputs, trees.values, scores, row)
        for cell in range(starts[first], starts[first + n_rows]):
            masks[np.uint64(item(places, item(features, cell)))] = 0
