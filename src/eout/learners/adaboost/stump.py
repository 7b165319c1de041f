"""The decision stump of least weighted 0/1 error, found exactly on columns that are sorted once."""

import math
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks
from eout.learners.adaboost.scans import CUT_SHIFT, ROW_MASK, divide_rows, score_cuts, score_two_classes
from eout.learners.trees.predictor import MAX_OUTPUTS, MISSING_LEFT, MISSING_RIGHT, NO_TREES, NODE, Trees

WEIGHT_BITS = 60
TIE = 2 ** (WEIGHT_BITS - 42)  # Scores this close differ only by the rounding of the weights.
TASK_CELLS = 2**18


class Stump(NamedTuple):
    """Predicts the class `right` where the feature exceeds the threshold, and `left` elsewhere."""

    feature: int
    threshold: float
    missing_left: bool
    left: int
    right: int
    error: float

    def tree(self) -> Trees:
        """Return the stump in the flat format, with a score of 1 for the class that it predicts."""
        rule = MISSING_LEFT if self.missing_left else MISSING_RIGHT
        nodes = np.zeros(3, NODE)
        nodes["threshold"][0], nodes["feature"][0] = self.threshold, self.feature
        nodes["rule"][0], nodes["left"][0], nodes["n_entries"][1:] = rule, 1, 1
        return Trees(
            np.array([3]), nodes, NO_TREES.sets, np.array([self.left, self.right], np.uint16), np.ones(2)
        )


class StumpSearch:
    """Finds the best stump for any weights on the rows of a dense or CSR matrix, in which NaN is missing."""

    def __init__(self, X: Any, codes: Array, n_classes: int, context: Context) -> None:
        n_rows, n_features = X.shape
        if n_rows > ROW_MASK or n_classes > MAX_OUTPUTS:
            raise InputError(f"A stump takes at most {ROW_MASK:,} rows and {MAX_OUTPUTS:,} classes.")
        instead = "DecisionTreeClassifier(max_depth=1) needs less."
        context.require_memory(8 * n_rows * n_features, "Sorting every column", instead)
        self.X = X if isinstance(X, np.ndarray) else X.tocsc()
        self.codes, self.n_classes, self.context = as_input(codes, np.uint32), n_classes, context
        self.signs = 2 * codes.astype(np.int64) - 1
        self.blocks = run_blocks(self._sort, n_features, block_rows=TASK_CELLS // n_rows + 1, context=context)
        self.starts = np.cumsum([0, *(len(block.orders) for block in self.blocks)])

    def _sort(self, start: int, stop: int) -> "_Sorted":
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
        return _Sorted(orders, start + columns, n_missing > 0, again)

    def fit(self, weights: Array) -> tuple[Stump, Array]:
        """Return the best stump, and the class that it gives each row.

        Of equal stumps a constant wins, then the first feature, then the lowest threshold.
        """
        _, exponent = math.frexp(weights.max())  # Scaling by powers of two loses nothing.
        weights = np.ldexp(weights, -exponent)
        whole = (weights * 2.0 ** (WEIGHT_BITS - math.frexp(weights.sum())[1])).astype(np.int64)
        total, best = int(whole.sum()), np.empty(self.starts[-1], np.int64)
        signed = whole * self.signs if self.n_classes == 2 else whole
        balance = int(signed.sum())

        def score(index: int, _: int) -> None:
            orders, out = self.blocks[index].orders, best[self.starts[index] : self.starts[index + 1]]
            if self.n_classes == 2:
                score_two_classes(orders, signed, balance, total, out)
            else:
                out[:] = [self._score_cuts(order, whole).max() for order in orders]

        run_blocks(score, len(self.blocks), block_rows=1, context=self.context)
        enough = best.max() - TIE
        winner = (best >= enough).argmax()
        index = self.starts.searchsorted(winner, "right") - 1
        return self._describe(self.blocks[index], winner - self.starts[index], enough, whole, total)

    def _score_cuts(self, order: Array, whole: Array) -> Array:
        scores = np.empty(len(order), np.int64)
        score_cuts(order, self.codes, whole, np.empty(self.n_classes, np.int64), scores)
        return scores

    def _describe(
        self, block: "_Sorted", column: int, enough: int, whole: Array, total: int
    ) -> tuple[Stump, Array]:
        order, feature = block.orders[column], int(block.features[column])
        good = self._score_cuts(order, whole) >= max(enough, 0)
        n_left = int(good.argmax()) + 1 if good.any() else 0
        sums, sides = np.zeros((2, self.n_classes), np.int64), np.empty(len(order), np.uint8)
        divide_rows(order, n_left, self.codes, whole, sums, sides)
        overall, most = sums.sum(axis=0), sums.max(axis=1)
        if not n_left or overall.max() >= enough:
            commonest = int((overall >= overall.max() - TIE).argmax())
            stump = Stump(0, -math.inf, False, commonest, commonest, 1 - int(overall.max()) / total)
            return stump, np.full(len(order), commonest)
        classes = (sums >= most[:, None] - TIE).argmax(axis=1)
        low, high = (float(self.X[order[i] & ROW_MASK, feature]) for i in (n_left - 1, n_left))
        middle = low / 2 + high / 2
        threshold = math.inf if math.isnan(high) else middle if low <= middle < high else low
        # Where training saw no missing value, one goes the way of most of the weight.
        missing_left = block.missing_first[column] if block.has_missing[column] else 2 * sums[0].sum() > total
        error = 1 - int(most.sum()) / total
        return Stump(feature, threshold, bool(missing_left), *classes.tolist(), error), classes.take(sides)


class _Sorted(NamedTuple):
    """A block of columns. Each has one order, or two if it has missing values."""

    orders: Array
    features: Array
    has_missing: Array
    missing_first: Array
