"""The stump of least error on a matrix that is mostly zeros: a pass over its other cells finds the column."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.trees.adaboost.stump import Stump, StumpSearch
from eout.learners.trees.binning.sparse import is_sparse, sorted_columns

CLOSE = 1e-9  # Of the total weight: more than sums of floats lose.
MOST_TIES = 16


class SparseStumpSearch:
    """Gives the exact search the columns that may be best, and those with missing values."""

    def __init__(self, X: Any, codes: Array, n_classes: int, context: Context) -> None:
        self.X, self.codes, self.n_classes, self.context = X.tocsc(), codes, n_classes, context
        self.ordered, n_zeros = sorted_columns(X)
        values = self.ordered.data
        self.zeros, self.has_zeros = np.flatnonzero(values == 0), n_zeros > 0
        self.is_cut = np.append(values[1:] != values[:-1], True)
        self.has_missing = np.isnan(values[self.ordered.indptr[1:] - 1])

    def fit(self, weights: Array) -> tuple[Stump, Array]:
        shares, starts = weights / weights.max(), self.ordered.indptr[:-1]
        shares /= shares.sum()
        left, right = np.zeros((2, self.ordered.nnz))  # The heaviest class on each side of each cut.
        for label in range(self.n_classes):
            self.context.check()
            own = np.append(shares * (self.codes == label), 0.0)
            cells, total = own[self.ordered.indices], own.sum()
            cells[self.zeros] = total - np.add.reduceat(cells, starts)[self.has_zeros]
            cells[starts[1:]] -= total  # So the running sum starts again in each column.
            np.maximum(left, cells.cumsum(out=cells), out=left)
            np.maximum(right, total - cells, out=right)
        scores = np.maximum.reduceat((left + right) * self.is_cut, starts)
        scores[self.has_missing] = 0  # Cuts among missing values are none.
        best = np.flatnonzero(scores >= scores.max() - CLOSE)[:MOST_TIES]
        features = np.union1d(best, np.flatnonzero(self.has_missing))
        search = StumpSearch(self.X[:, features], self.codes, self.n_classes, self.context)
        stump, predicted = search.fit(weights)
        return stump._replace(feature=int(features[stump.feature]) * (len(stump.classes) > 1)), predicted


def search_stumps(X: Any, codes: Array, n_classes: int, context: Context) -> StumpSearch | SparseStumpSearch:
    """Return the search for stumps of least error that suits X."""
    return (SparseStumpSearch if is_sparse(X) else StumpSearch)(X, codes, n_classes, context)
