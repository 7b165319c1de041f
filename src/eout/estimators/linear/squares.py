"""What the estimators that minimise squared error share: reading their input and keeping their answer."""

import dataclasses
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.estimators.checks import check_weights
from eout.estimators.inputs import check_training_rows, require_finite
from eout.estimators.linear.base import LinearModel
from eout.learners.linear.folds import Split
from eout.learners.linear.gram import as_columns
from eout.learners.linear.least_squares import solve_ridge
from eout.learners.linear.solution import Solution


@contextmanager
def training_rows(
    estimator: Any, X: Any, y: Any, sample_weight: Any, *, several_targets: bool = True
) -> Iterator[Rows]:
    """Check the input, but leave it to the solver's own sums to notice a cell of X that is not finite."""
    X, y = check_training_rows(
        estimator, X, y, numeric_y=True, several_targets=several_targets, sparse=True, finite=False
    )
    with explaining_bad_cells(estimator, X):
        yield Rows(X, y, check_weights(sample_weight, len(y)))


@contextmanager
def explaining_bad_cells(estimator: Any, X: Any) -> Iterator[None]:
    try:
        yield
    except InputError:
        require_finite(estimator, X)
        raise


def count_weighted(rows: Rows) -> int:
    """Return how many rows have a nonzero weight."""
    return len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))


def check_flags(estimator: Any, *names: str) -> None:
    for name in names:
        if not isinstance(value := getattr(estimator, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, got {value!r}.")


def check_penalties(name: str, values: Any, *, above_zero: bool = False) -> Array:
    """Return a number, or a sequence of them, as a flat array."""
    array = np.asarray(values).ravel()
    is_numbers = array.size and array.dtype.kind in "iuf"
    if not (is_numbers and 0 <= array.min() <= array.max() < np.inf) or (above_zero and not array.all()):
        least = "above 0" if above_zero else "of at least 0"
        raise InputError(f"{name} must hold finite numbers {least}, got {values!r}.")
    return array.astype(np.float64)


def solve_targets(
    rows: Rows, penalties: Array, fit_intercept: bool, positive: bool, context: Context, **options: Any
) -> Solution:
    """Solve ridge regression with one penalty for all targets, or one each."""
    if penalties.min() < penalties.max():
        targets = (dataclasses.replace(rows, y=column) for column in as_columns(rows.y).T)
        parts = [
            solve_targets(target, penalty, fit_intercept, positive, context, **options)
            for target, penalty in zip(targets, penalties[:, None], strict=True)
        ]
        return Solution(
            np.vstack([part.coef for part in parts]), np.hstack([part.intercept for part in parts])
        )
    if positive:
        from eout.learners.linear.lasso import solve_nonnegative  # Most fits never need Numba.

        solution = solve_nonnegative(rows, float(penalties[0]), fit_intercept, context)
    else:
        solution = solve_ridge(rows, float(penalties[0]), fit_intercept, context, **options)
    if not solution.converged:
        warn_unconverged("Scale the columns, or use a larger penalty or more iterations.")
    return solution


def warn_unconverged(advice: str) -> None:
    warnings.warn(f"The solver stopped before it converged. {advice}", ConvergenceWarning, stacklevel=4)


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
    everyone: Array = np.arange(len(rows), dtype=np.int32 if len(rows) < 2**31 else np.intp)
    cv = check_cv(estimator.cv)
    if type(cv) is KFold and not cv.shuffle and cv.n_splits <= len(rows):  # The same, in half the memory.
        parts = np.array_split(everyone, cv.n_splits)
        splits = [(np.concatenate(parts[:i] + parts[i + 1 :]), part) for i, part in enumerate(parts)]
    else:
        splits = [(everyone[train], everyone[test]) for train, test in cv.split(rows.X, rows.y, **params)]
    weights = np.ones(len(rows), bool) if rows.weights is None else rows.weights > 0
    if not (splits and all(weights[train].any() and weights[test].any() for train, test in splits)):
        raise InputError("Every split of cv needs rows of nonzero weight to fit and to score.")
    return splits


def splitter_routing(estimator: Any) -> MetadataRouter:
    """Let a pipeline or a search pass `groups` through `fit` to the splitter."""
    mapping = MethodMapping().add(caller="fit", callee="split")
    router = MetadataRouter(owner=estimator).add_self_request(estimator)
    return router.add(splitter=estimator.cv, method_mapping=mapping)
