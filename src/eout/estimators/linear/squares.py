"""What the estimators that minimise squared error share: reading their input and keeping their answer."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.rows import Rows
from eout.estimators.checks import check_weights, warn
from eout.estimators.dask_inputs import check_chunked_rows
from eout.estimators.inputs import check_training_rows
from eout.estimators.linear.base import LinearModel
from eout.estimators.linear.fitting import naming_bad_cells, split_rows
from eout.learners.linear.folds import Split
from eout.learners.linear.gram import as_columns
from eout.learners.linear.least_squares.solution import LeastSquaresSolution
from eout.learners.linear.least_squares.solve import solve_ridge
from eout.learners.linear.least_squares.tiny import solve_at_any_scale


@contextmanager
def training_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, *, several_targets: bool = True
) -> Iterator[Rows]:
    """Check the input, but leave it to the solver's own sums to notice a cell of X that is not finite."""
    options = {"numeric_y": True, "several_targets": several_targets}
    if estimator._takes_dask and is_dask(X):
        rows: Rows = check_chunked_rows(estimator, X, y, sample_weight, **options)
    else:
        X, y = check_training_rows(estimator, X, y, sparse=True, finite=False, **options)
        rows = Rows(X, y, check_weights(sample_weight, len(y)))
    with naming_bad_cells(estimator, rows):
        yield rows


def solve_targets(
    rows: Rows, penalties: Array, fit_intercept: bool, positive: bool, context: Context, **options: Any
) -> LeastSquaresSolution:
    """Solve ridge regression with one penalty for all targets, or one each."""
    if penalties.min() < penalties.max():
        targets = (dataclasses.replace(rows, y=column) for column in as_columns(rows.y).T)
        parts = [
            solve_targets(target, penalty, fit_intercept, positive, context, **options)
            for target, penalty in zip(targets, penalties[:, None], strict=True)
        ]
        return LeastSquaresSolution(
            np.vstack([part.coef for part in parts]), np.hstack([part.intercept for part in parts])
        )

    def solve(rows: Rows) -> LeastSquaresSolution:
        if positive:
            from eout.learners.linear.lasso.solve import solve_nonnegative  # Most fits never need Numba.

            return solve_nonnegative(rows, float(penalties[0]), fit_intercept, context)
        return solve_ridge(rows, float(penalties[0]), fit_intercept, context, **options)

    solution = solve(rows) if penalties[0] else solve_at_any_scale(solve, rows, context)
    if not solution.converged:
        warn_unconverged("Scale the columns, or use a larger penalty or more iterations.")
    return solution


def warn_unconverged(advice: str) -> None:
    warn(f"The solver stopped before it converged. {advice}", ConvergenceWarning)


def keep_weights(model: LinearModel, rows: Rows, coef: Array, intercept: Array, *, flat: bool = True) -> None:
    """Set `coef_` and `intercept_` in X's precision. With `flat`, a lone column of y gets a flat `coef_`."""
    if coef.shape[1] > rows.X.shape[1]:  # A penalised intercept was fitted as a last column of ones.
        coef, intercept = coef[:, :-1], coef[:, -1]
    is_flat = rows.y.ndim == 1 or (flat and len(coef) == 1)
    model.coef_ = np.ascontiguousarray(coef[0] if is_flat else coef, rows.X.dtype)
    intercept = intercept.astype(rows.X.dtype)
    model.intercept_ = (intercept[0] if rows.y.ndim == 1 else intercept) if model.fit_intercept else 0.0


def make_splits(estimator: Any, rows: Rows, params: dict[str, Any]) -> list[Split]:
    """Return the splits of `estimator.cv`. `params` may hold `groups` for it."""
    if unknown := params.keys() - {"groups"}:
        raise TypeError(f"{type(estimator).__name__}.fit got unexpected arguments: {', '.join(unknown)}.")
    return split_rows(check_cv(estimator.cv), rows, rows.y, params)


def splitter_routing(estimator: Any) -> MetadataRouter:
    """Let a pipeline or a search pass `groups` through `fit` to the splitter."""
    mapping = MethodMapping().add(caller="fit", callee="split")
    router = MetadataRouter(owner=estimator).add_self_request(estimator)
    return router.add(splitter=estimator.cv, method_mapping=mapping)
