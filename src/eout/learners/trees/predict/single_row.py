"""One row through tens of thousands of boosted trees, where waiting for memory is nearly all the cost.

Many trees are walked at once, so that their waits overlap. An encoder's features are float32, so a split
fits in eight bytes, and a leaf's eight bytes are its value. The scores are exactly those of the plain walk.
"""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel_entry
from eout.core.simd.vectors import prefetch
from eout.learners.trees.binning.edges import category_bin
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT
from eout.learners.trees.predict.predictor import TreePredictor

TILE_TREES = 256
# `place` is twice the feature, plus 1 if missing values go right. `step` leads to the left child, above three flags:
# the left child is a leaf, the right child is one, and the split is on a set of categories.
SPLIT = np.dtype([("threshold", np.float32), ("place", np.uint16), ("step", np.uint16)])
FLAG_BITS, BY_SET = 3, 4
LARGEST = float(np.finfo(np.float32).max)


class SingleRowTrees(NamedTuple):
    """A predictor's trees, laid out for one row at a time."""

    predictor: TreePredictor
    splits: Array
    roots: Array  # Negative for a tree that is only a leaf.
    outputs: Array  # The one score to which each tree adds.
    nodes: Array  # The plain layout, for splits on sets.
    sets: Array

    def scores(self, X: Array, context: object) -> Array:
        scores = np.zeros((1, self.predictor.n_outputs))
        layout = self.splits, self.splits.view(np.float64), self.roots, self.outputs
        sided, (walkers, ends) = np.empty(2 * X.shape[1], np.float32), np.empty((2, TILE_TREES), np.int64)
        _walk(X[0], *layout, self.nodes, self.sets, sided, walkers, ends, scores[0])
        return scores / self.predictor.divisor + self.predictor.baseline


def plan_single_row(predictor: TreePredictor) -> SingleRowTrees | None:
    """Return the layout, or None if the trees are very large or have leaves of several values."""
    sizes, nodes = predictor.trees.sizes, predictor.trees.nodes
    if not len(sizes) or sizes.max() >= 2 ** (16 - FLAG_BITS) or nodes["feature"].max() >= 2**15:
        return None
    is_leaf, roots = nodes["left"] == 0, sizes.cumsum() - sizes
    adds, outputs = nodes["n_entries"] > 0, np.zeros(len(sizes), np.uint16)  # A leaf of zero has no entry.
    owners = np.repeat(np.arange(len(sizes)), sizes)[adds]
    if len(owners) != len(predictor.trees.outputs):
        return None
    outputs[owners] = predictor.trees.outputs
    if (outputs[owners] != predictor.trees.outputs).any():
        return None
    at = np.flatnonzero(~is_leaf)
    inner, left = nodes[at], np.repeat(roots, sizes)[at] + nodes["left"][at]
    exact = np.fmin(inner["threshold"], LARGEST).clip(-LARGEST)
    rounded = exact.astype(np.float32)
    splits = np.zeros(len(nodes), SPLIT)
    splits["threshold"][at] = np.where(rounded > exact, np.nextafter(rounded, np.float32(-LARGEST)), rounded)
    splits["place"][at] = 2 * inner["feature"] + (inner["rule"] == MISSING_RIGHT)
    flags = is_leaf[left] + 2 * is_leaf[left + 1] + BY_SET * (inner["rule"] == CATEGORY)
    splits["step"][at] = (left - at) << FLAG_BITS | flags
    splits.view(np.float64)[adds] = predictor.trees.values
    plain = as_input(nodes, nodes.dtype), as_input(predictor.trees.sets, np.int64)
    return SingleRowTrees(predictor, splits, np.where(is_leaf[roots], ~roots, roots), outputs, *plain)


@kernel_entry
def _walk(
    x: Array,
    splits: Array,
    values: Array,
    roots: Array,
    outputs: Array,
    nodes: Array,
    sets: Array,
    sided: Array,
    walkers: Array,
    ends: Array,
    scores: Array,
) -> None:
    for feature in range(len(x)):  # Each feature twice: with a missing value lowest, and highest.
        value = min(max(x[feature], -LARGEST), LARGEST)
        sided[2 * feature] = value if x[feature] == x[feature] else -np.inf
        sided[2 * feature + 1] = value if x[feature] == x[feature] else np.inf
    # A walker is its node, with its tree's place in the tile in the low 16 bits.
    for first in range(0, len(roots), TILE_TREES):
        n_trees, n_moving = min(TILE_TREES, len(roots) - first), 0
        for tree in range(n_trees):
            root = roots[np.uint64(first + tree)]
            ends[np.uint64(tree)], walkers[np.uint64(n_moving)] = ~root, root << 16 | tree
            prefetch(values, max(root, 0))
            n_moving += root >= 0
        while n_moving:
            kept = 0
            for index in range(n_moving):
                walker = walkers[np.uint64(index)]
                at = walker >> 16
                split = splits[np.uint64(at)]
                step, right = np.int64(split.step), np.int64(sided[split.place] > split.threshold)
                if step & BY_SET:
                    node = nodes[np.uint64(at)]
                    bit = category_bin(x[node.feature], node.threshold)
                    right = np.int64(sets[np.uint64(node.start + (bit >> 6))] >> (bit & 63)) & 1
                move = (step >> FLAG_BITS) + right
                prefetch(values, at + move)
                ends[np.uint64(walker & 0xFFFF)], walkers[np.uint64(kept)] = at + move, walker + (move << 16)
                kept += int(1 - (step >> right & 1))
            n_moving = kept
        for tree in range(n_trees):
            scores[outputs[np.uint64(first + tree)]] += values[np.uint64(ends[np.uint64(tree)])]
