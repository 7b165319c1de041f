"""A wide logistic problem, rewritten with as many columns as it has rows.

Weights under an L2 penalty lie in the span of the rows, and turning the columns changes no penalty.
"""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from eout.core.arrays import Array
from eout.core.rows import Rows
from eout.learners.linear.gram import dense
from eout.learners.linear.least_squares.wide import WideProblem
from eout.learners.linear.logistic.logloss import LogLoss, column_sums

MOST_ROWS = 4000
HEAVY = 1e5  # Products of rows would lose the other columns beside one whose squares are so much larger.


def narrowing_cost(loss: LogLoss) -> float:
    """Return about how many nanoseconds `RowSpace` takes, or infinity if it is of no use."""
    n_rows, X = len(loss.rows), loss.rows.X
    if loss.rows.is_chunked or n_rows > MOST_ROWS or X.shape[1] < max(1.5 * n_rows, 100):
        return np.inf
    return X.size * n_rows / (60 if loss.is_dense else 4) + 5 * X.size + n_rows**3 / 10


class RowSpace:
    def __init__(self, loss: LogLoss) -> None:
        X, y, n_rows = loss.rows.X, loss.rows.y, len(loss.rows)
        sums, squares = Rows(X, y).reduce(column_sums, context=loss.context, min_rows=loss.min_rows)
        spread = squares - loss.fit_intercept * sums**2 / n_rows
        usual = np.sort(spread[spread > 1e-14 * squares])[-n_rows:]
        self.heavy = spread > HEAVY * (usual[0] if len(usual) else np.inf)
        self.light = X[:, ~self.heavy] if self.heavy.any() else X
        self.mean = loss.fit_intercept * sums[~self.heavy] / n_rows
        products = WideProblem(Rows(self.light, y), loss.fit_intercept, loss.context).products
        factor, order, rank, _ = dpstrf(products, lower=True)
        self.factor, self.pivots = np.tril(factor[:, :rank]), order[:rank] - 1
        narrow = np.hstack([self.factor[np.argsort(order)], dense(X[:, self.heavy])])
        self.loss = LogLoss(
            Rows(narrow, y, loss.rows.weights), loss.n_outputs, loss.fit_intercept, loss.context
        )

    def widen(self, theta: Array) -> Array:
        """Return the weights of the original columns that give the same scores."""
        rank, wide = len(self.pivots), np.empty((len(self.heavy) + 1, theta.shape[1]))
        dual = np.zeros((len(self.factor), theta.shape[1]))
        dual[self.pivots] = solve_triangular(self.factor[:rank], theta[:rank], lower=True, trans="T")
        dual -= self.loss.fit_intercept * dual.mean(axis=0)
        wide[:-1][~self.heavy] = coef = (dual.T @ self.light).T
        wide[:-1][self.heavy] = theta[rank:-1]
        wide[-1] = (
            theta[-1] + self.loss.fit_intercept * self.factor.mean(axis=0) @ theta[:rank] - self.mean @ coef
        )
        return wide
