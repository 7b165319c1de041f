"""The flat format of every tree and ensemble, and prediction from it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.stored import require, stored_array
from eout.core.threads import run_blocks
from eout.learners.trees.compiling import kernel_entry

# A number goes right if it exceeds the threshold. A category goes right if its bit in the node's set is
# on: bit 1 stands for the code that `threshold` holds, and bit 0 for missing and all codes out of reach.
MISSING_LEFT, MISSING_RIGHT, CATEGORY = 0, 1, 2
SET_LEVELS = 255
SET_WORDS = 4
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "u4"),  # Counted from the tree's root, and 0 in a leaf. The right child comes next.
        ("feature", "u4"),
        ("start", "u4"),  # Where a leaf's entries or a split's set are. It follows from the other fields.
        ("n_entries", "u2"),
        ("rule", "u2"),
    ]
)
STORED_FIELDS = ("threshold", "left", "feature", "n_entries", "rule")
MAX_OUTPUTS = 2**16 - 1
BLOCK_CELLS = 2**16


class Trees(NamedTuple):
    """Trees laid end to end. A leaf's entries each add a value to one output, and zeros are left out."""

    sizes: Array  # The number of nodes in each tree.
    nodes: Array
    sets: Array  # SET_WORDS words for each category split.
    outputs: Array
    values: Array

    @classmethod
    def join(cls, parts: Sequence["Trees"]) -> "Trees":
        # As plain bytes, nodes are copied whole and not a field at a time.
        pieces = [part._replace(nodes=part.nodes.view(np.uint8)) for part in (NO_TREES, *parts)]
        trees = cls(*map(np.concatenate, zip(*pieces, strict=True)))
        trees = trees._replace(nodes=trees.nodes.view(NODE))
        _number_starts(trees.nodes)
        return trees

    def split(self, counts: Sequence[int]) -> list["Trees"]:
        """Return views of consecutive runs of trees, to be joined before use."""
        tree_ends = np.cumsum([0, *counts])
        node_ends = _running_total(self.sizes)[tree_ends]
        set_ends = SET_WORDS * _running_total(self.nodes["rule"] == CATEGORY)[node_ends]
        entry_ends = _running_total(self.nodes["n_entries"])[node_ends]
        ends = tree_ends, node_ends, set_ends, entry_ends, entry_ends
        return [
            Trees(*(array[end[run] : end[run + 1]] for array, end in zip(self, ends, strict=True)))
            for run in range(len(counts))
        ]


NO_TREES = Trees(*(np.empty(0, dtype) for dtype in (np.int64, NODE, np.int64, np.uint16, np.float64)))


@dataclass(frozen=True)
class TreePredictor:
    """Scores are `baseline` plus the sum of the trees over `divisor`. The trees come from `Trees.join`."""

    kind: ClassVar[str] = "trees"
    trees: Trees
    baseline: Array
    divisor: float = 1.0

    @property
    def n_outputs(self) -> int:
        return len(self.baseline)

    def scores(self, X: Any, context: Context) -> Array:
        """Return the scores of dense or CSR rows. NaN and unknown category codes count as missing."""
        scores = np.zeros((X.shape[0], self.n_outputs))
        self._walk(X, scores, np.empty((X.shape[0], 0), np.int64), context)
        if self.divisor != 1:
            scores /= self.divisor
        scores += self.baseline
        return scores

    def leaves(self, X: Any, context: Context) -> Array:
        """Return the node at which each row ends in each tree."""
        leaves = np.empty((X.shape[0], len(self.trees.sizes)), np.int64)
        self._walk(X, np.empty((X.shape[0], 0)), leaves, context)
        return leaves

    def _walk(self, X: Any, scores: Array, leaves: Array, context: Context) -> None:
        def walk_block(start: int, stop: int) -> None:
            lanes = np.empty((3, stop - start), np.uint32)
            _walk_trees(
                dense_rows(X, start, stop), *self._inputs, lanes, scores[start:stop], leaves[start:stop]
            )

        n_rows, n_features = X.shape
        require(n_features >= self._least_width, "The rows have fewer columns than the trees use.")
        # A block should be long enough to reuse a large tree once it is in cache, and brief enough to stop.
        n_trees = max(1, len(self.trees.sizes))
        reuse = max(256, len(self.trees.nodes) // n_trees // 4)
        block_rows = max(16, min(reuse, 4 * BLOCK_CELLS // n_features, 2**22 // n_trees))
        run_blocks(walk_block, n_rows, block_rows=block_rows, context=context)

    @cached_property
    def _inputs(self) -> tuple[Array, ...]:
        return tuple(as_input(array, blank.dtype) for array, blank in zip(self.trees, NO_TREES, strict=True))

    @cached_property
    def _least_width(self) -> int:
        return int(self.trees.nodes["feature"].max(initial=0)) + 1

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.trees, self.baseline, self.divisor)  # Without the cached properties.

    @classmethod
    def average(cls, predictors: Sequence["TreePredictor"]) -> Self:
        """Return the predictor whose scores are the mean of these predictors' scores."""
        parts = [each.trees._replace(values=each.trees.values / each.divisor) for each in predictors]
        baseline = np.mean([each.baseline for each in predictors], axis=0)
        return cls(Trees.join(parts), baseline, float(len(predictors)))

    def followed_by(self, later: "TreePredictor") -> Self:
        """Return this predictor with the trees of one that was boosted from its scores."""
        return dataclasses.replace(self, trees=Trees.join([self.trees, later.trees]))

    def to_arrays(self) -> dict[str, Array]:
        arrays = self.trees._asdict()
        nodes = arrays.pop("nodes")
        arrays.update({name: np.ascontiguousarray(nodes[name]) for name in STORED_FIELDS})
        return arrays | {"baseline": self.baseline, "divisor": np.array([float(self.divisor)])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        n_nodes = len(stored_array(arrays, "left", np.uint32, (None,)))
        sizes = stored_array(arrays, "sizes", np.int64, (None,), within=(1, n_nodes))
        require(sizes.sum() == n_nodes, "the trees' sizes do not add up")
        nodes = np.zeros(n_nodes, NODE)
        limits = {"feature": (0, n_features - 1), "rule": (0, CATEGORY)}
        for name in STORED_FIELDS:
            nodes[name] = stored_array(
                arrays, name, NODE[name], (n_nodes,), within=limits.get(name), finite=False
            )
        # Children that come after their parent and inside its tree make every walk end.
        left, position = nodes["left"], np.arange(n_nodes) - np.repeat(_running_total(sizes)[:-1], sizes)
        is_leaf = (left == 0) & (nodes["rule"] != CATEGORY)
        is_split = (left > position) & (left < np.repeat(sizes, sizes) - 1) & (nodes["n_entries"] == 0)
        require((is_leaf | is_split).all(), "a tree's nodes are not in order")
        baseline = stored_array(arrays, "baseline", np.float64, (None,))
        require(len(baseline), "the trees have no outputs")
        n_sets, n_entries = np.count_nonzero(nodes["rule"] == CATEGORY), int(nodes["n_entries"].sum())
        sets = stored_array(arrays, "sets", np.int64, (SET_WORDS * int(n_sets),))
        outputs = stored_array(arrays, "outputs", np.uint16, (n_entries,), within=(0, len(baseline) - 1))
        values = stored_array(arrays, "values", np.float64, (n_entries,))
        divisor = stored_array(arrays, "divisor", np.float64, (1,), within=(1, np.inf))
        return cls(Trees.join([Trees(sizes, nodes, sets, outputs, values)]), baseline, float(divisor[0]))


def dense_rows(X: Any, start: int, stop: int) -> Array:
    """Return rows of a dense or CSR matrix in the form that kernels take."""
    rows = X if stop - start == X.shape[0] else X[start:stop]
    return as_input(rows if isinstance(rows, np.ndarray) else rows.toarray())


def _running_total(counts: Array) -> Array:
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


@kernel_entry
def _number_starts(nodes: Any) -> None:
    n_words = n_entries = 0
    for index in range(len(nodes)):
        node = nodes[index]
        node.start = n_words if node.rule == CATEGORY else n_entries
        n_words += SET_WORDS * (node.rule == CATEGORY)
        n_entries += node.n_entries


@kernel(inline=True)
def category_bin(code: float, first_code: float) -> int:
    """Return the bin of a code among the SET_LEVELS that begin at `first_code`, or 0."""
    place = code - first_code + 1.0
    return int(place if (place >= 1.0) & (place <= SET_LEVELS) else 0.0)


@kernel_entry
def _walk_trees(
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
    """Move all rows down a tree a level at a time, so that no step waits for another or branches."""
    at, moving, still_moving = lanes[0], lanes[1], lanes[2]
    root = np.uint64(0)
    for tree in range(len(sizes)):
        for row in range(len(X)):
            at[row], moving[row] = 0, row
        n_moving = len(X) if nodes[root].left else 0
        while n_moving:
            kept = np.uint64(0)
            for i in range(n_moving):
                walker = moving[i]
                node = nodes[root + at[walker]]
                x = X[walker, node.feature]
                right = (x > node.threshold) | ((x != x) & (node.rule == MISSING_RIGHT))
                if len(sets):
                    by_set, bit = node.rule == CATEGORY, category_bin(x, node.threshold)
                    word = sets[np.uint64(by_set * (node.start + (bit >> 6)))]
                    right = (by_set & ((word >> (bit & 63)) & 1 != 0)) | (right & (not by_set))
                child = node.left + np.uint32(right)
                at[walker], still_moving[kept] = child, walker
                kept += np.uint64(nodes[root + child].left != 0)
            moving, still_moving, n_moving = still_moving, moving, np.int64(kept)
        for row in range(len(X)):
            if leaves.shape[1]:
                leaves[row, tree] = at[row]
                continue
            leaf = nodes[root + at[row]]
            entry, end = np.uint64(leaf.start), leaf.start + leaf.n_entries
            while entry < end:
                scores[row, outputs[entry]] += values[entry]
                entry += np.uint64(1)
        root += np.uint64(sizes[tree])
