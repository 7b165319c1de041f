"""The tree grower: which leaf to split next, how its rows move, and how the result is written down.

A learner brings the search for a leaf's best split, and drives the loop:

    plant; search the root; offer it
    while split_next finds a parent: partition its rows; search and offer its two children
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.jit.records import Int32, Record
from eout.core.simd.vecmath import bits_of_float64, float64_from_bits
from eout.core.simd.vectors import count_true, item, load
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.flat import CATEGORY, MISSING_LEFT, SET_WORDS

NO_LIMIT = 2**31 - 1
RANK_LANES = 32
LEVEL_ROOM = 256 + RANK_LANES
NEWEST_FIRST, BEST_FIRST, OLDEST_FIRST = range(3)  # The order in which leaves are split.


class GrowingNode(Record):
    """A node of a tree that is being grown."""

    # The node itself. Monotonic constraints keep its value between `low` and `high`.
    value: float
    low: float
    high: float
    weight: float
    impurity: float
    parent: Int32
    left: Int32
    depth: Int32
    start: Int32
    count: Int32
    # Its best split. Numbers in bins up to `bin` go left, and `middle` lies between the children's values.
    column: Int32
    bin: Int32
    rule: Int32
    gain: float
    threshold: float
    middle: float
    # Boosting's sums, and where it keeps the node's histogram.
    gradient: int
    hessian: int
    left_gradient: int
    left_hessian: int
    slot: int


GROWING_NODE = GrowingNode.dtype


class Growth(Record):
    """How far a tree has grown, and its limits."""

    n_nodes: int
    n_queued: int
    max_nodes: int
    max_depth: int
    min_split: int
    min_leaf: int
    order: int


GROWTH = Growth.dtype


class GrowingTree(NamedTuple):
    """A tree while it grows."""

    growth: Growth
    nodes: Array
    sets: Array  # For each node's category split, the bins that go right.
    queue: Array  # A heap of the leaves that have a split.
    monotonic: Array  # For each column, 1 if values must rise with it and -1 if they must fall.


def count_leaves(n_rows: int, max_leaves: int | None, max_depth: int | None, min_leaf: int) -> int:
    """Return the most leaves that these limits allow."""
    return min(max(1, n_rows // min_leaf), 2 ** min(max_depth or 31, 31), max_leaves or NO_LIMIT)


def new_tree(
    n_rows: int,
    max_leaves: int | None,
    max_depth: int | None,
    min_split: int,
    min_leaf: int,
    monotonic: Array,
) -> GrowingTree:
    """Return room for the largest tree that these limits allow."""
    depth, min_leaf = min(max_depth or NO_LIMIT, NO_LIMIT), min(min_leaf, NO_LIMIT)
    n_leaves, possible = (count_leaves(n_rows, most, depth, min_leaf) for most in (max_leaves, None))
    # Unless leaves are scarce the order does not matter, and depth first keeps rows in cache.
    limits = (
        2 * n_leaves - 1,
        depth,
        max(min(min_split, NO_LIMIT), 2 * min_leaf),
        min_leaf,
        BEST_FIRST if n_leaves < possible else NEWEST_FIRST,
    )
    nodes, sets = np.empty(2 * n_leaves - 1, GROWING_NODE), np.empty((2 * n_leaves - 1, SET_WORDS), np.int64)
    return GrowingTree(
        np.array([(0, 0, *limits)], GROWTH)[0], nodes, sets, np.empty(n_leaves, np.int64), monotonic
    )


@kernel_part(inline=True)
def plant(tree: GrowingTree) -> None:
    tree.growth.n_nodes, tree.growth.n_queued = 1, 0
    root = tree.nodes[0]
    root.parent, root.left, root.depth, root.low, root.high = -1, 0, 0, -np.inf, np.inf


@kernel_part(inline=True)
def may_split(growth: Growth, node: GrowingNode) -> bool:
    return (
        node.count >= growth.min_split and node.depth < growth.max_depth and growth.n_nodes < growth.max_nodes
    )


@kernel_part(inline=True)
def _comes_first(tree: GrowingTree, one: int, other: int) -> bool:
    if tree.growth.order != BEST_FIRST:
        return (one > other) == (tree.growth.order == NEWEST_FIRST)
    gain, other_gain = tree.nodes[one].gain, tree.nodes[other].gain
    return gain > other_gain or (gain == other_gain and one < other)


@kernel_part()
def offer(tree: GrowingTree, leaf: int) -> None:
    """Queue a leaf whose best split is known."""
    place = tree.growth.n_queued
    tree.growth.n_queued += 1
    while place and _comes_first(tree, leaf, tree.queue[(place - 1) >> 1]):
        tree.queue[place] = tree.queue[(place - 1) >> 1]
        place = (place - 1) >> 1
    tree.queue[place] = leaf


@kernel_part(inline=True)
def bound_children(tree: GrowingTree, parent: GrowingNode) -> None:
    """Where a split's column is constrained, keep each child's descendants on its side of the middle."""
    for side in range(2):
        child, direction = tree.nodes[parent.left + side], tree.monotonic[parent.column] * (2 * side - 1)
        child.low = parent.middle if direction > 0 else parent.low
        child.high = parent.middle if direction < 0 else parent.high


@kernel_part()
def split_next(tree: GrowingTree) -> int:
    """Give the first leaf in the queue two children and return it, or return -1 if the tree is complete."""
    growth, queue = tree.growth, tree.queue
    if not growth.n_queued or growth.n_nodes >= growth.max_nodes:
        return -1
    growth.n_queued -= 1
    index, last, place = queue[0], queue[growth.n_queued], 0
    while 2 * place + 1 < growth.n_queued:
        below = 2 * place + 1
        below += below + 1 < growth.n_queued and _comes_first(tree, queue[below + 1], queue[below])
        if _comes_first(tree, last, queue[below]):
            break
        queue[place], place = queue[below], below
    queue[place] = last

    parent = tree.nodes[index]
    parent.left = growth.n_nodes
    growth.n_nodes += 2
    for side in range(2):
        child = tree.nodes[parent.left + side]
        child.parent, child.left, child.depth = index, 0, parent.depth + 1
    bound_children(tree, parent)
    return index


@kernel_part()
def partition(rows: Array, spill: Array, codes: Array, split: GrowingNode, right_bins: Array) -> Any:
    """Move the rows that go left to the front, keeping their order, and return their number."""
    n_left = n_right = np.uint64(0)
    by_set = split.rule == CATEGORY
    # Where missing values go right, taking 1 from an unsigned code makes theirs the largest.
    shift = np.uint64(split.rule != MISSING_LEFT)
    last_left = np.uint64(split.bin) - shift
    for i in range(len(rows)):
        row = rows[i]
        code = codes[row]
        if by_set:
            right = np.uint64((item(right_bins, code >> 6) >> (code & 63)) & 1)
        else:
            right = np.uint64(np.uint64(code) - shift > last_left)
        rows[n_left], spill[n_right] = row, row
        n_right += right
        n_left = np.uint64(i + 1) - n_right
    for i in range(np.int64(n_right)):
        rows[n_left + np.uint64(i)] = spill[i]
    return np.int64(n_left)


@kernel_part(inline=True)
def sort_distinct(keys: Array, n: Any, filler: int, ordered: Array) -> None:
    """Sort a few distinct keys, all below `filler`, by counting the smaller ones. Nothing branches.

    `keys` needs room for RANK_LANES more.
    """
    for i in range(RANK_LANES):
        keys[np.uint64(n + i)] = filler
    for i in range(n if n <= RANK_LANES else 0):
        ordered[np.uint64(count_true(load(keys, 0, RANK_LANES) < keys[i]))] = keys[i]
    for i in range(n if n > RANK_LANES else 0):
        rank = first = 0
        while first < n:
            rank += count_true(load(keys, first, RANK_LANES) < keys[i])
            first += RANK_LANES
        ordered[np.uint64(rank)] = keys[i]


@kernel_part()
def sort_levels(keys: Array, n: int, ordered: Array) -> None:
    sort_distinct(keys, n, 0x7FFFFFFFFFFFFFFF, ordered)


@kernel_part(inline=True)
def sort_key(bits: int, level: int) -> int:
    """Return an integer that sorts as the float with these bits does, with `level` in its lowest byte."""
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) & -256) | level


@kernel_part()
def write_set(right_bins: Array, ordered: Array, n_left: int, others_right: bool) -> None:
    """Send the first `n_left` of the ordered levels left and the rest right. Unlisted levels go together."""
    for word in range(SET_WORDS):
        right_bins[word] = -1 if others_right else 0
    for i in range(len(ordered)):
        if (i >= n_left) != others_right:
            right_bins[(ordered[i] & 255) >> 6] ^= 1 << (ordered[i] & 63)


@kernel_part(inline=True)
def scale_to_fit(total: float, n_bits: int) -> float:
    """Return the largest power of two that takes `total` no further than 2 ** n_bits."""
    exponent = (max(bits_of_float64(total) - 1, 0) >> 52) - 1022
    return float64_from_bits((1023 + min(n_bits - exponent, 1020)) << 52)


@kernel_part(inline=True)
def draw(seed: int, counter: int) -> Any:
    """Return 63 random bits that depend only on the two arguments (the SplitMix64 generator)."""
    bits = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))


@kernel_part(inline=True)
def draw_fraction(seed: int, counter: int) -> float:
    return (draw(seed, counter) >> 10) * 2.0**-53


@kernel_part()
def write_splits(tree: GrowingTree, columns: BinnedColumns, nodes: Array, sets: Array) -> int:
    """Write the tree in the flat format, but for its leaves' entries. Return how many words its sets took."""
    n_words = 0
    for index in range(tree.growth.n_nodes):
        grown, node = tree.nodes[index], nodes[index]
        node.left, node.feature, node.threshold = grown.left, 0, 0.0
        node.rule = node.start = node.n_entries = 0
        if grown.left:
            node.feature, node.threshold, node.rule = (
                columns.features[grown.column],
                grown.threshold,
                grown.rule,
            )
        if node.rule == CATEGORY:
            node.threshold = columns.first_codes[grown.column]
            n_bins = columns.offsets[grown.column + 1] - columns.offsets[grown.column]
            for word in range(SET_WORDS):
                # Codes beyond the column's levels go with the missing ones.
                unknown = 0 if n_bins >= 64 * (word + 1) else -1 << max(0, n_bins - 64 * word)
                sets[n_words + word] = (tree.sets[index, word] & ~unknown) | (
                    -(tree.sets[index, 0] & 1) & unknown
                )
            n_words += SET_WORDS
    return n_words
