"""A fitted tree or ensemble."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.stored import require, stored_array
from eout.core.threads import run_blocks
from eout.learners.trees.binning.edges import BLOCK_CELLS, dense_rows
from eout.learners.trees.flat import CATEGORY, NO_TREES, NODE, SET_WORDS, Trees, running_total
from eout.learners.trees.predict.binned import LANES, BinnedTrees, bin_trees, predict_binned
from eout.learners.trees.predict.walk import (
    SPARSE_BATCH,
    Float32Trees,
    to_float32,
    walk_few_rows,
    walk_sparse_rows,
    walk_trees,
)

STORED_FIELDS = ("threshold", "left", "feature", "n_entries", "rule")
FEW_ROWS = 16  # Too few to keep each other's steps from waiting.
BINNING_ROWS = 2048  # Enough to repay binning the trees. With a million walks, a quarter of them is.
FLOAT32_TREES = 8  # Enough to repay rounding the rows.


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
        n_rows, n_features = X.shape
        scores = np.zeros((n_rows, len(self.baseline)))
        if n_rows <= FEW_ROWS and n_features >= self._least_width:
            walk_few_rows(dense_rows(X, 0, n_rows), *self._inputs, scores)
        elif self._suits_binning(X):
            most_rows = min(2 * BLOCK_CELLS // n_features, n_rows // context.threads + LANES - 1)
            block_rows = LANES * max(1, most_rows // LANES)
            self._run(predict_binned, X, self._binned_trees, scores, block_rows=block_rows, context=context)
        else:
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

    def _suits_binning(self, X: Any) -> bool:
        least_rows = BINNING_ROWS // 4 if X.shape[0] * len(self.trees.sizes) >= 10**6 else BINNING_ROWS
        return X.shape[0] >= least_rows and isinstance(X, np.ndarray) and self._binned_trees is not None

    def _walk(self, X: Any, scores: Array, leaves: Array, context: Context) -> None:
        if not isinstance(X, np.ndarray):
            self._walk_sparse(X, scores, leaves, context)
            return
        # Rounding pays once rows take more steps than they have columns.
        in_float32 = len(self.trees.sizes) >= max(FLOAT32_TREES, X.shape[1] // 4) and not len(self.trees.sets)
        trees32 = self._float32_trees if in_float32 else None

        def walk_block(start: int, stop: int, X: Any) -> None:
            with np.errstate(over="ignore"):
                X32 = as_input(X[start:stop], np.float32) if in_float32 else None
            outputs = np.empty((3, stop - start), np.uint32), scores[start:stop], leaves[start:stop]
            walk_trees(dense_rows(X, start, stop), X32, self._inputs, trees32, *outputs)

        # A block should be long enough to repay bringing a large tree into cache, yet leave no thread idle.
        reuse = len(self.trees.nodes) // max(1, len(self.trees.sizes)) // 2
        most_rows = min(max(256, reuse), max(16, 8 * BLOCK_CELLS // X.shape[1]))
        n_blocks = context.threads * -(-X.shape[0] // (most_rows * context.threads))
        self._run(
            walk_block,
            X,
            block_rows=max(min(256, most_rows), -(-X.shape[0] // max(1, n_blocks))),
            context=context,
        )

    def _walk_sparse(self, X: Any, scores: Array, leaves: Array, context: Context) -> None:
        used, trees = self._on_used_features
        # Features that no tree uses share a spare place.
        places = np.full(max(X.shape[1], self._least_width), len(used))
        places[used] = np.arange(len(used))

        def walk_block(start: int, stop: int, X: Any) -> None:
            starts = X.indptr[start : stop + 1]
            cells = slice(starts[0], starts[-1])
            pointers, features = (as_input(each, np.int64) for each in (starts - starts[0], X.indices[cells]))
            rooms = (
                np.zeros(len(used) + 1, np.int64),
                np.empty((len(used) + 1, SPARSE_BATCH)),
                np.empty((SPARSE_BATCH, 2), np.int64),
            )
            matrix = pointers, features, as_input(X.data[cells])
            walk_sparse_rows(matrix, places, trees, *rooms, scores[start:stop], leaves[start:stop])

        block_rows = max(8 * SPARSE_BATCH, min(2**14, X.shape[0] // context.threads + 1))
        self._run(walk_block, X, block_rows=block_rows, context=context)

    def _run(
        self, function: Callable[..., None], X: Any, *arguments: Any, block_rows: int, context: Context
    ) -> None:
        require(X.shape[1] >= self._least_width, "The rows have fewer columns than the trees use.")
        block_rows = max(16, min(block_rows, 2**22 // max(1, len(self.trees.sizes))))  # Brief enough to stop.
        run_blocks(function, X.shape[0], X, *arguments, block_rows=block_rows, context=context)

    @cached_property
    def _binned_trees(self) -> BinnedTrees | None:
        return bin_trees(self.trees)

    @cached_property
    def _float32_trees(self) -> Float32Trees:
        return to_float32(self._inputs, self.n_outputs)

    @cached_property
    def _on_used_features(self) -> tuple[Array, Trees]:
        """The features in use, and the trees as they would be on a table of only those."""
        nodes, is_used = self.trees.nodes.copy(), np.bincount(self.trees.nodes["feature"]) > 0
        nodes["feature"] = (is_used.cumsum() - 1)[nodes["feature"]]
        return np.flatnonzero(is_used), self._inputs._replace(nodes=as_input(nodes, NODE))

    @cached_property
    def _inputs(self) -> Trees:
        return Trees(
            *(as_input(array, blank.dtype) for array, blank in zip(self.trees, NO_TREES, strict=True))
        )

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

    def size(self) -> dict[str, int]:
        return {"tree": len(self.trees.sizes), "node": len(self.trees.nodes)}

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
        left, position = nodes["left"], np.arange(n_nodes) - np.repeat(running_total(sizes)[:-1], sizes)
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
