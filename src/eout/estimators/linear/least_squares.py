"""Ordinary least squares."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from eout.core.context import Context
from eout.core.rows import Rows
from eout.estimators.checks import (
    check_flags,
    check_number,
    context_for,
)
from eout.estimators.dask_inputs import ChunkedRegressorMixin
from eout.estimators.linear.base import LinearRegressor
from eout.estimators.linear.squares import (
    keep_weights,
    solve_targets,
    training_rows,
)
from eout.learners.linear.least_squares.solution import Analysis
from eout.learners.linear.least_squares.tiny import TINY


class LinearRegression(MultiOutputMixin, ChunkedRegressorMixin, LinearRegressor):
    """Least squares: the normal equation's answer, also when the columns are badly conditioned.

    Redundant columns, or more columns than rows, give the pseudo-inverse's answer, that of least norm.
    A Dask array or data frame stays on its workers, and its predictions are a lazy Dask array.

    Parameters
    ----------
    fit_intercept : bool, default=True
    copy_X : bool, default=True
        Has no effect: X is never changed.
    tol : float, default=1e-6
        How closely a large sparse problem is solved. It never discards a singular value.
    n_jobs : int, default=None
        The number of threads; None means all cores.
    positive : bool, default=False
        Allow no coefficient below zero.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int
        The rank of the weighted X, centred if there is an intercept. This and the attributes below are
        None with `positive`, and for a large sparse X.
    singular_ : ndarray
        That matrix's singular values.
    redundant_columns_ : ndarray
        The columns that are combinations of earlier ones and the intercept: names if X has them, else
        positions.
    residual_std_ : float or ndarray of shape (n_targets,)
        The estimated standard deviation of the noise; NaN if there are no rows to spare for that.
    coef_stderr_, intercept_stderr_ : like `coef_` and `intercept_`
        Standard errors, for independent noise whose variance is inverse to the row's weight.

    References
    ----------
    Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 3.2.

    Examples
    --------
    >>> from eout import LinearRegression
    >>> model = LinearRegression().fit([[1, 2], [2, 4], [3, 6], [4, 8]], [6, 11, 16, 21])
    >>> model.coef_.round(6), model.rank_, model.redundant_columns_
    (array([1., 2.]), 1, array([1]))
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target, or each column of y."""
        check_flags(self, "fit_intercept", "copy_X", "positive")
        tol, context = check_number("tol", self.tol, 0), context_for(self.n_jobs)
        with training_rows(self, X, y, sample_weight) as rows:
            # The squares of a tiny target would round to zero.
            largest = 1.0 if rows.is_chunked else max(rows.y.max(), -rows.y.min())
            unit = largest if 0 < largest < TINY else 1.0
            rows = rows if unit == 1 else dataclasses.replace(rows, y=rows.y / unit)
            solution = solve_targets(
                rows, np.zeros(1), self.fit_intercept, self.positive, context, analyse=True, tol=tol
            )
        keep_weights(self, rows, unit * solution.coef, unit * solution.intercept, flat=False)
        self._keep_analysis(rows, solution.analysis, unit, context)
        return self

    def _keep_analysis(self, rows: Rows, analysis: Analysis | None, unit: float, context: Context) -> None:
        if analysis is None:
            names = "rank_ singular_ redundant_columns_ residual_std_ coef_stderr_ intercept_stderr_"
            self.__dict__.update(dict.fromkeys(names.split()))
            return
        self.rank_, self.singular_ = analysis.rank, analysis.singular_values.astype(rows.X.dtype)
        labels = getattr(self, "feature_names_in_", None)
        self.redundant_columns_ = analysis.redundant if labels is None else labels[analysis.redundant]
        spare = rows.count_weighted(context) - analysis.rank - self.fit_intercept
        noise = unit * np.sqrt(analysis.squared_error / (spare if spare > 0 else np.nan))
        self.residual_std_ = noise[0] if rows.y.ndim == 1 else noise
        self.coef_stderr_ = np.multiply.outer(
            self.residual_std_, np.sqrt(analysis.coef_variance) * analysis.coef_unit
        )
        self.intercept_stderr_ = self.residual_std_ * np.sqrt(analysis.intercept_variance)
