"""One two-class support vector machine: which solver runs, and for how long."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.kernel.decomposition import Decomposition, Dual, is_one_block
from eout.learners.kernel.gram import ComputedGram, Gram, low_rank_factor
from eout.learners.kernel.newton import Margin, fit_hyperplane

# After so many steps a row, and so many more, a factor of this rank costs less than was spent already.
STAGES = ((20, 20_000, 128), (100, 500_000, 400), (400, 5_000_000, 1000), (600, 10_000_000, 0))
MAX_RANK = 1000
RESOLVABLE = 1e11  # The largest C times kernel value at which float64 scores keep a few digits.
MAX_FACTOR_CELLS = 2**26


@dataclass(frozen=True)
class Limits:
    tol: float = 1e-3
    max_steps: int | None = None
    cache_bytes: float = 200e6


def fit_margin(gram: Gram, labels: Array, costs: Array, limits: Limits, context: Context) -> Margin:
    """Fit the soft margin between labels -1 and 1. `costs` is each row's C, and is positive.

    Pairwise steps are fastest on most problems, but crawl where the kernel matrix is close to a low rank
    and C is large against its scale. Those are the problems on which Newton steps are cheap.
    """
    n = len(gram)
    low, high = np.minimum(labels, 0) * costs, np.maximum(labels, 0) * costs
    dual, solver = (
        Dual(gram, low, high, np.zeros(n), labels.copy()),
        Decomposition(limits.cache_bytes, context),
    )

    def settled(max_steps: int) -> bool:
        solver.max_steps = max_steps
        return _descend(solver, dual, labels, limits.tol)

    if limits.max_steps is not None:
        converged = settled(limits.max_steps)
    elif (X := _linear_rows(gram)) is not None:
        width = X.shape[1]
        if not (converged := settled(0 if n > 1000 + 20 * width else 2 * n + 20_000 + 100 * width)):
            plane = fit_hyperplane(
                X if isinstance(X, np.ndarray) else X.toarray(), labels, costs, limits.tol, context
            )
            return plane._replace(n_steps=plane.n_steps + solver.n_steps)
    else:
        for per_row, more, rank in STAGES:
            if converged := settled(per_row * n + more):
                break
            excess = np.abs(costs * gram.diagonal).max() / RESOLVABLE
            if excess > 100 and rank > STAGES[0][2]:  # Sums this large drown the margin in rounding errors.
                return fit_margin(gram, labels, costs / excess, limits, context)._replace(converged=False)
            if rank:
                _leap(dual, labels, costs, min(n, rank, MAX_FACTOR_CELLS // n), limits.tol, context)
    return Margin(dual.coef, dual.intercept(), solver.n_steps, converged)


def _descend(solver: Decomposition, dual: Dual, labels: Array, tol: float) -> bool:
    """Take pairwise steps: in float32 as far as that is accurate, if the problem is large."""
    exact = dual.gram
    if isinstance(exact, ComputedGram) and not is_one_block(exact):
        points = exact.points.rounded()
        if points is not exact.points:
            dual.gram = ComputedGram(points)
            solver.solve(dual, max(tol, 1e-4))
            dual.gram = exact
            # Rounding errors are much alike from row to row, but largest on the longest.
            probes = np.append(np.arange(0, len(dual), len(dual) // 64), points.lengths.argmax())
            drift = dual.exact_gradients(labels, solver.context, probes) - dual.gradients[probes]
            if np.abs(drift).max() > tol / 5:
                dual.gradients = dual.exact_gradients(labels, solver.context)
    return solver.solve(dual, tol)


def _linear_rows(gram: Gram) -> Any:
    """Return the rows if the kernel is linear and Newton steps can take them as they are, or else None."""
    if not isinstance(gram, ComputedGram) or gram.points.kernel.name != "linear":
        return None
    X = gram.points.X
    n_rows, width = X.shape
    fits = isinstance(X, np.ndarray) or n_rows * width <= MAX_FACTOR_CELLS
    return X if fits and width <= min(MAX_RANK, max(n_rows, 128)) else None


def _leap(dual: Dual, labels: Array, costs: Array, rank: int, tol: float, context: Context) -> None:
    """Move `dual` to the optimum for a low-rank factor of the kernel matrix, if that is a gain."""
    factor, left = low_rank_factor(dual.gram, rank, context)
    if (left * costs).mean() > 0.1:  # The factor leaves out too much.
        return
    trial = replace(dual, coef=fit_hyperplane(factor, labels, costs, tol / 10, context).coef)
    gradients = trial.exact_gradients(labels, context)
    feasible = abs(trial.coef.sum()) <= 1e-9 * np.abs(trial.coef).sum()
    if feasible and trial.coef @ (labels + gradients) > dual.coef @ (labels + dual.gradients):
        dual.coef, dual.gradients = trial.coef, gradients
