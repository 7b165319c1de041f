"""Leaf values for the absolute and quantile losses, whose derivatives say which way to go but not how far."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.learners.trees.boosting.losses import BoostingTargets
from eout.learners.trees.boosting.workspace import Shards
from eout.learners.trees.grower import GrowingTree, bound_children, draw

SLACK = 1e-12  # Weights that differ by this share are equal but for rounding.


@kernel_entry
def find_quantiles(tree: GrowingTree, targets: BoostingTargets, shards: Shards, items: Array) -> None:
    """Note the quantile of each leaf's residuals as its `middle`."""
    for index in range(tree.growth.n_nodes):
        node = tree.nodes[index]
        if not node.left:
            node.middle = _leaf_quantile(index, targets, shards, items)


@kernel_entry
def refit_leaves(tree: GrowingTree, learning_rate: float, values: Array) -> None:
    """Move each leaf to its quantile, as far as monotonic constraints allow."""
    for index in range(tree.growth.n_nodes - 1, -1, -1):
        node = tree.nodes[index]
        if node.left:
            left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
            node.middle = (left.middle * left.count + right.middle * right.count) / node.count
    for index in range(tree.growth.n_nodes):
        node = tree.nodes[index]
        if not node.left:
            values[index] = node.value = learning_rate * min(max(node.middle, node.low), node.high)
            continue
        between = (tree.nodes[node.left].middle + tree.nodes[node.left + 1].middle) / 2
        node.middle = min(max(between, node.low), node.high)
        bound_children(tree, node)


@kernel_part()
def _leaf_quantile(leaf: int, targets: BoostingTargets, shards: Shards, items: Array) -> float:
    n, total = 0, 0.0
    for lane in range(0, len(shards.spans), 2):
        for i in range(shards.spans[lane, leaf, 0], shards.spans[lane, leaf, 1]):
            row = shards.order[i]
            items[2 * n] = targets.y[row] - targets.scores[0, row]
            items[2 * n + 1] = weight = targets.weights[row] if len(targets.weights) else 1.0
            n, total = n + 1, total + weight
    return weighted_quantile(items, n, targets.quantile * total) if n else 0.0


@kernel_part(inline=True)
def _move_to_front(items: Array, start: int, stop: int, pivot: float, or_equal: bool) -> tuple[Any, float]:
    """Move the values below the pivot to the front. Return where they end, and their weight."""
    end, moved = np.uint64(2 * start), 0.0
    one = np.uint64(1)
    for i in range(start, stop):
        place = np.uint64(2 * i)
        value, weight = items[place], items[place + one]
        items[place], items[place + one] = items[end], items[end + one]
        items[end], items[end + one] = value, weight
        below = (value < pivot) | (or_equal & (value == pivot))
        end, moved = end + np.uint64(2 * below), moved + weight * below
    return np.int64(end) // 2, moved


@kernel_part()
def weighted_quantile(items: Array, n: int, wanted: float) -> float:
    """Return the value below which `wanted` of the weight lies, given n values that alternate with weights.

    If that is a whole stretch between two values, as for the median of four, return its middle.
    """
    start, stop, above, turn = 0, n, np.inf, 0
    slack = SLACK * wanted
    while True:
        pivot, turn = items[2 * (start + draw(0, turn) % (stop - start))], turn + 1
        end, weight = _move_to_front(items, start, stop, pivot, False)
        if end > start and weight >= wanted - slack:
            stop, above = end, pivot
            continue
        start, equal = _move_to_front(items, end, stop, pivot, True)
        wanted -= weight + equal
        if wanted <= slack or start in (end, stop):
            break
    for i in range(start, stop):
        above = min(above, items[2 * i])
    return pivot / 2 + above / 2 if wanted >= -slack and above < np.inf else pivot
