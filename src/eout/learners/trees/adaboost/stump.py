"""The best decision stump, found exactly on columns that are sorted once."""

import math
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import map_tasks, run_blocks
from eout.learners.trees.adaboost import scans
from eout.learners.trees.adaboost.scans import CUT_SHIFT, ROW_MASK
from eout.learners.trees.cart.grow import Statistics
from eout.learners.trees.flat import MAX_OUTPUTS, MISSING_LEFT, MISSING_RIGHT, NO_TREES, NODE, Trees

WEIGHT_BITS = 60
TIE = 2 ** (WEIGHT_BITS - 42)  # Scores this close differ only by the rounding of the weights.
TASK_CELLS = 2**18


class Stump(NamedTuple):
    """Rows go right where the feature exceeds the threshold. A constant has one side, and a threshold of -inf."""

    feature: int
    threshold: float
    missing_left: bool
    classes: list[int]  # What each side predicts.
    counts: list[int]
    shares: Array  # sides x classes: how the weight is spread.

    @property
    def error(self) -> float:
        return float((self.shares.sum(axis=1) - self.shares.max(axis=1)).sum())

    @property
    def ballot(self) -> Trees:
        """The stump in the flat format, with a score of 1 for the class that it predicts."""
        return self._flat(1, np.array(self.classes, np.uint16), np.ones(len(self.classes)))

    @property
    def tree(self) -> Trees:
        """The stump in the flat format, with class probabilities in its leaves."""
        sides, outputs = self.shares.nonzero()
        values = self.shares[sides, outputs] / self.shares.sum(axis=1)[sides]
        return self._flat(np.bincount(sides), outputs.astype(np.uint16), values)

    @property
    def statistics(self) -> Statistics:
        nodes = slice(2 * len(self.counts) - 1)
        counts = np.array([sum(self.counts), *self.counts], np.int32)[nodes]
        shares = np.vstack([self.shares.sum(axis=0), self.shares])[nodes]
        weights = shares.sum(axis=1)
        return Statistics(counts, weights, 1 - (shares**2).sum(axis=1) / weights**2)

    def _flat(self, n_entries: Array | int, outputs: Array, values: Array) -> Trees:
        nodes = np.zeros(2 * len(self.classes) - 1, NODE)
        nodes["n_entries"][-len(self.classes) :] = n_entries
        if len(nodes) > 1:
            nodes["threshold"][0], nodes["feature"][0], nodes["left"][0] = self.threshold, self.feature, 1
            nodes["rule"][0] = MISSING_LEFT if self.missing_left else MISSING_RIGHT
        return Trees(np.array([len(nodes)]), nodes, NO_TREES.sets, outputs, values)


class _Sorted(NamedTuple):
    """A block of columns. Each has one order, or two if it has missing values."""

    orders: Array
    features: Array
    has_missing: Array
    missing_first: Array
    has_few_cuts: Array


class StumpSearch:
    """Finds the stump of least 0/1 error, or of least Gini impurity, for any positive weights on the rows.

    X is dense or CSR, and NaN is missing.
    """

    def __init__(self, X: Any, codes: Array, n_classes: int, context: Context, *, gini: bool = False) -> None:
        n_rows, n_features = X.shape
        if n_rows > ROW_MASK or n_classes > MAX_OUTPUTS:
            raise InputError(f"A stump takes at most {ROW_MASK:,} rows and {MAX_OUTPUTS:,} classes.")
        context.require_memory(8 * n_rows * n_features, "Sorting every column", "Use fewer rows or columns.")
        self.X = X if isinstance(X, np.ndarray) else X.tocsc()
        self.codes, self.n_classes = as_input(codes, np.uint32), n_classes
        self.context, self.gini = context, gini
        n_blocks = -(-n_rows * n_features * (1 if n_classes == 2 else 2) // TASK_CELLS)
        self.blocks = run_blocks(
            self._sort, n_features, block_rows=-(-n_features // n_blocks), context=context
        )
        self.places = [(block, column) for block in self.blocks for column in range(len(block.orders))]

    @property
    def has_missing(self) -> bool:
        return any(block.has_missing.any() for block in self.blocks)

    def _sort(self, start: int, stop: int) -> _Sorted:
        values = self.X[:, start:stop]
        values = np.ascontiguousarray((values if isinstance(values, np.ndarray) else values.toarray()).T)
        order = values.argsort()
        values = np.take_along_axis(values, order, axis=1)
        orders, missing = order.astype(np.uint32), np.isnan(values)
        cuts = (values[:, :-1] != values[:, 1:]) & ~missing[:, :-1]
        orders[:, :-1] |= cuts.astype(np.uint32) << CUT_SHIFT
        # Missing values sort last, and so go right. A column that has any is tried again with them first.
        columns = np.repeat(np.arange(len(orders)), 1 + missing[:, -1])
        n_missing, again = missing.sum(axis=1)[columns], np.diff(columns, prepend=-1) == 0
        orders = orders[columns] if again.any() else orders
        for twin in np.flatnonzero(again):
            orders[twin] = np.roll(orders[twin], n_missing[twin])
            orders[twin, -1] &= ROW_MASK
        has_few_cuts = np.count_nonzero(cuts, axis=1)[columns] * self.n_classes <= orders.shape[1]
        return _Sorted(orders, start + columns, n_missing > 0, again, has_few_cuts)

    def fit(self, weights: Array) -> tuple[Stump, Array]:
        """Return the best stump, and the class that it gives each row.

        Of equal stumps a constant wins, then the first feature, then the lowest threshold.
        """
        if not 1e-100 < (largest := weights.max()) < 1e100:
            weights = weights / largest
        # Scaling by a power of two keeps whole weights in exact proportion.
        scale = 2.0 ** (WEIGHT_BITS - math.frexp(weights.sum())[1])
        whole, signed = np.empty(len(weights), np.int64), np.empty(len(weights), np.int64)
        totals = np.zeros(self.n_classes, np.int64)
        scans.round_weights(as_input(weights), scale, self.codes, whole, signed, totals)
        by_class = totals.tolist()
        balance, total = by_class[-1] - by_class[0], sum(by_class)

        def score(block: _Sorted) -> Any:
            if self.n_classes != 2:
                return [self._score_cuts(block, i, whole, totals).max() for i in range(len(block.orders))]
            best = np.empty(len(block.orders))
            if self.gini:
                room = np.empty((2, 512), np.int64)
                scans.score_two_classes_by_gini(block.orders, signed, balance, total, room, best)
            else:
                scans.score_two_classes(block.orders, signed, balance, total, best)
            return best

        best = np.concatenate(map_tasks(score, self.blocks, self.context))
        enough = max(best.max() - TIE, 0.0)
        return self._describe(*self.places[(best >= enough).argmax()], enough, whole, totals)

    def _score_cuts(self, block: _Sorted, column: int, whole: Array, totals: Array) -> Array:
        order, sums, scores = block.orders[column], np.empty_like(totals), np.empty(len(whole))
        if block.has_few_cuts[column]:
            scans.score_few_cuts(order, self.codes, whole, self.gini, totals, sums, scores)
        else:
            scans.score_cuts(order, self.codes, whole, self.gini, sums, scores)
        return scores

    def _describe(
        self, block: _Sorted, column: int, enough: float, whole: Array, totals: Array
    ) -> tuple[Stump, Array]:
        order, feature = block.orders[column], int(block.features[column])
        n_rows, scores = len(order), self._score_cuts(block, column, whole, totals)
        n_left = int((scores >= min(enough, scores.max())).argmax()) + 1
        sums, sides = np.zeros((2, self.n_classes), np.int64), np.empty(n_rows, np.uint8)
        scans.divide_rows(order, n_left, self.codes, whole, sums, sides)
        total, most = sum(totals.tolist()), max(totals.tolist())
        if order.item(n_left - 1) <= ROW_MASK or most >= (total if self.gini else enough):
            classes, shares = _heaviest(totals[None], total)
            return Stump(0, -math.inf, False, classes.tolist(), [n_rows], shares), classes.repeat(n_rows)
        low, high = (float(self.X[order.item(i) & ROW_MASK, feature]) for i in (n_left - 1, n_left))
        middle = low / 2 + high / 2
        threshold = math.inf if math.isnan(high) else middle if low <= middle < high else low
        missing_left = bool(block.missing_first[column] if block.has_missing[column] else 2 * n_left > n_rows)
        (classes, shares), counts = _heaviest(sums, total), [n_left, n_rows - n_left]
        return Stump(feature, threshold, missing_left, classes.tolist(), counts, shares), classes.take(sides)


def _heaviest(sums: Array, total: int) -> tuple[Array, Array]:
    """Return each side's first heaviest class, and the sums as shares in which ties are exact."""
    most = sums.max(axis=1, keepdims=True)
    sums = np.where(sums >= most - (most >> 42), most, sums)
    return sums.argmax(axis=1), sums / total
