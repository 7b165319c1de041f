"""Least squares on the best few columns."""

from typing import Any, Self

import numpy as np

from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_integer,
    context_for,
)
from eout.estimators.linear.base import LinearRegressor
from eout.estimators.linear.squares import keep_weights, training_rows
from eout.learners.linear.least_squares.solve import solve_ridge
from eout.learners.linear.least_squares.subset import choose_columns


class BestSubsetRegressor(LinearRegressor):
    """Least squares on the `k` columns that together leave the least squared error.

    Parameters
    ----------
    k : int, default=5
        Fewer are kept if X has fewer independent columns. Choose it with `GridSearchCV`.
    method : {"exact", "forward"}, default="exact"
        "exact" proves its subset the best, or raises `InputError` if that would take more than some seconds.
        "forward" adds the most helpful column `k` times: it suits any size, but may miss the best subset.
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Zero for the columns left out.
    intercept_ : float
    support_ : ndarray of shape (n_features,)
        True for the chosen columns.

    References
    ----------
    Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 3.3.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from eout import BestSubsetRegressor
    >>> model = BestSubsetRegressor(k=3).fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> model.feature_names_in_[model.support_].tolist()
    ['bmi', 'bp', 's5']
    """

    def __init__(self, k: int = 5, *, method: str = "exact", fit_intercept: bool = True) -> None:
        self.k = k
        self.method = method
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the columns and fit them."""
        check_flags(self, "fit_intercept")
        check_choice("method", self.method, ("exact", "forward"))
        k, context = check_integer("k", self.k, 0), context_for()
        with training_rows(self, X, y, sample_weight, several_targets=False) as rows:
            chosen = choose_columns(rows, k, self.fit_intercept, self.method == "exact", context)
        coef, intercept = (
            np.zeros((1, rows.n_features)),
            np.average(rows.y, weights=rows.weights, keepdims=True),
        )
        if len(chosen):
            solution = solve_ridge(
                rows.through(lambda part: part[:, chosen]), 0.0, self.fit_intercept, context
            )
            coef[:, chosen], intercept = solution.coef, solution.intercept
        keep_weights(self, rows, coef, intercept)
        self.support_ = np.isin(np.arange(rows.n_features), chosen)
        return self
