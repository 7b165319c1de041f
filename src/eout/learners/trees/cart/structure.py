"""One tree laid open for reading, numbered and named as scikit-learn's `tree_` is."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.sparse import well_formed
from eout.learners.trees.cart.grow import Statistics
from eout.learners.trees.flat import MISSING_LEFT, Trees, running_total
from eout.learners.trees.predict.predictor import TreePredictor

LEAF, UNDEFINED = -1, -2


class TreeStructure:
    """Parallel arrays over a tree's nodes, in which each node is followed by its left branch, then its right.

    `value` is nodes x targets x classes (or x 1). `numbers` gives each flat node's position here.
    """

    def __init__(
        self, predictor: TreePredictor, statistics: Statistics, n_features: int, n_classes: Array
    ) -> None:
        self._predictor, tree = predictor, predictor.trees
        nodes, weights = tree.nodes, statistics.weights
        left = nodes["left"].astype(np.intp)
        sums = np.zeros((len(nodes), n_classes.sum()))
        sums[np.repeat(np.arange(len(nodes)), nodes["n_entries"]), tree.outputs] = tree.values
        levels = list(_splits_by_depth(left))
        sizes, self.numbers = np.ones(len(nodes), np.intp), np.zeros(len(nodes), np.intp)
        for splits in reversed(levels):
            first, second = left[splits], left[splits] + 1
            sizes[splits] += sizes[first] + sizes[second]
            sums[splits] = (
                sums[first] + (sums[second] - sums[first]) * (weights[second] / weights[splits])[:, None]
            )
        sums = statistics.medians if len(statistics.medians) else sums
        for splits in levels:
            self.numbers[left[splits]] = self.numbers[splits] + 1
            self.numbers[left[splits] + 1] = self.numbers[splits] + 1 + sizes[left[splits]]

        order = np.argsort(self.numbers)
        nodes, left = nodes[order], left[order]
        self.children_left = np.where(left, self.numbers[left], LEAF)
        self.children_right = np.where(left, self.numbers[np.where(left, left + 1, 0)], LEAF)
        self.feature = np.where(left, nodes["feature"].astype(np.intp), UNDEFINED)
        self.threshold = np.where(left, nodes["threshold"], UNDEFINED)
        self.missing_go_to_left = ((left > 0) & (nodes["rule"] == MISSING_LEFT)).astype(np.uint8)
        self.n_node_samples = statistics.counts[order].astype(np.intp)
        self.weighted_n_node_samples, self.impurity = weights[order], statistics.impurities[order]
        self.value = np.zeros((len(nodes), len(n_classes), n_classes.max()))
        self.value[:, np.arange(n_classes.max()) < n_classes[:, None]] = sums[order]
        self.node_count, self.n_leaves, self.max_depth = len(nodes), (len(nodes) + 1) // 2, len(levels)
        self.n_features, self.n_outputs, self.n_classes = n_features, len(n_classes), n_classes
        self.capacity, self.max_n_classes = self.node_count, int(n_classes.max())

    def apply(self, X: Any, context: Context | None = None) -> Array:
        """Return the node at which each row of an array or sparse matrix ends."""
        X = well_formed(X).tocsr() if sparse.issparse(X) else np.asarray(X)
        if X.shape[1:] != (self.n_features,):
            raise InputError(f"X must have rows of {self.n_features} features, but its shape is {X.shape}.")
        return self.numbers[self._predictor.leaves(X, context or Context())[:, 0]]

    def predict(self, X: Any) -> Array:
        """Return the `value` of each row's leaf, without the axis of targets if there is one target."""
        values = self.value[self.apply(X)]
        return values if self.n_outputs > 1 else values[:, 0]

    def decision_path(self, X: Any, context: Context | None = None) -> Any:
        """Return a sparse matrix, rows x nodes, that marks the nodes through which each row passes."""
        rows, nodes = self.paths(self.apply(X, context))
        return sparse.csr_matrix(
            (np.ones(len(rows), np.intp), (rows, nodes)), (rows.max() + 1, self.node_count)
        )

    def compute_feature_importances(self, normalize: bool = True) -> Array:
        """Return each feature's fall in impurity: as a share of all, or for each unit of the root's weight."""
        risks, splits = self.weighted_n_node_samples * self.impurity, self.children_left != LEAF
        gains = risks[splits] - risks[self.children_left[splits]] - risks[self.children_right[splits]]
        totals = np.bincount(self.feature[splits], gains, self.n_features) / self.weighted_n_node_samples[0]
        return totals / (totals.sum() or 1.0) if normalize else totals

    def compute_node_depths(self) -> Array:
        """Return each node's depth, counting the root as 1."""
        return np.bincount(self.paths(np.arange(self.node_count))[0])

    def paths(self, leaves: Array) -> tuple[Array, Array]:
        """Return the pairs (position in `leaves`, node) of all nodes on the way to each leaf."""
        parents, splits = np.full(self.node_count, -1), np.flatnonzero(self.children_left != LEAF)
        parents[self.children_left[splits]] = parents[self.children_right[splits]] = splits
        steps = [np.array([np.arange(len(leaves)), leaves])]
        while (below_root := steps[-1][:, steps[-1][1] > 0]).size:
            steps.append(np.array([below_root[0], parents[below_root[1]]]))
        rows, nodes = np.concatenate(steps[::-1], axis=1)
        return rows, nodes

    def partial_dependence(self, grid: Array, features: Sequence[int]) -> Array:
        """Return the mean prediction over the training rows' other features, for each row of `grid`."""
        column_of = {feature: column for column, feature in enumerate(features)}
        means, pending = np.zeros(len(grid)), [(0, np.ones(len(grid)))]
        while pending:
            node, shares = pending.pop()
            left, right, feature = self.children_left[node], self.children_right[node], self.feature[node]
            if left == LEAF:
                means += shares * self.value[node, 0, 0]
            elif shares.any():
                to_left = self.weighted_n_node_samples[left] / self.weighted_n_node_samples[node]
                if feature in column_of:
                    to_left = grid[:, column_of[feature]] <= self.threshold[node]
                pending += [(left, shares * to_left), (right, shares * (1 - to_left))]
        return means

    def lines(
        self, names: Sequence[str], describe: Callable[[Array], str], max_depth: int, mark_missing: bool
    ) -> Iterator[str]:
        """Yield a line for each branch. Those that end, or reach `max_depth`, `describe` their value."""
        pending = [(0, 0, "")]
        while pending:
            node, depth, condition = pending.pop()
            indent, n_rows = "  " * max(0, depth - 1), self.n_node_samples[node]
            if self.children_left[node] == LEAF or depth >= max_depth:
                more = "" if self.children_left[node] == LEAF else ", split further"
                outcome = f"{describe(self.value[node])} ({n_rows:,} row{'s' * int(n_rows != 1)}{more})"
                yield f"{indent}{condition}: {outcome}" if depth else outcome
                continue
            if depth:
                yield indent + condition
            name, threshold = names[self.feature[node]], self.threshold[node]
            sides = [f"{name} <= {threshold:.10g}", f"{name} > {threshold:.10g}"]
            if threshold == np.inf:
                sides = [f"{name} is known", f"{name} is missing"]
            elif mark_missing:
                sides[0 if self.missing_go_to_left[node] else 1] += " or missing"
            pending += [
                (self.children_right[node], depth + 1, sides[1]),
                (self.children_left[node], depth + 1, sides[0]),
            ]


def _splits_by_depth(left: Array) -> Iterator[Array]:
    level = np.zeros(1, np.intp)
    while len(splits := level[left[level] > 0]):
        yield splits
        level = np.concatenate([left[splits], left[splits] + 1])


def impurity_importances(trees: Trees, statistics: Statistics, n_features: int) -> Array:
    """Return each feature's share of a tree's fall in impurity, averaged over the trees that have any."""
    splits = np.flatnonzero(trees.nodes["left"])
    owners = np.repeat(np.arange(len(trees.sizes)), trees.sizes // 2)
    left = running_total(trees.sizes)[owners] + trees.nodes["left"][splits]
    risks = statistics.weights * statistics.impurities
    gains = np.maximum(0, risks[splits] - risks[left] - risks[left + 1])
    totals = np.bincount(owners, gains)
    shares = np.bincount(
        trees.nodes["feature"][splits], gains / np.where(totals > 0, totals, 1)[owners], n_features
    )
    return shares / (shares.sum() or 1.0)
