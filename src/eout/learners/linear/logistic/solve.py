"""Logistic regression, binary and multinomial, for one penalty or a path of them.

The objective is the weighted sum of the log losses plus
penalty * (l1_ratio * sum|w| + (1 - l1_ratio) * w'w / 2). The intercept is not penalised.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Block, Rows
from eout.core.threads import serial_blas
from eout.learners.linear.gram import require_squarable
from eout.learners.linear.logistic.curvature import Curvature, Full
from eout.learners.linear.logistic.logloss import LogLoss, Point, pieces, products
from eout.learners.linear.logistic.proximal import MOST_IN_HESSIAN, ProximalNewton
from eout.learners.linear.logistic.quasi_newton import LogisticSolution, QuasiNewton, StopReason, pass_cost
from eout.learners.linear.logistic.row_space import RowSpace, narrowing_cost
from eout.learners.linear.predictor import LinearPredictor

C = TypeVar("C", bound=Curvature)
Guess = tuple[Array, C | None]  # Weights to start from, and the Hessian there.

START_CELLS = 2**20  # A larger sample of chunks would take longer to move and fit than it saves.
ABSENT_SCORE = -16.0  # A class without rows gets a probability of about 1e-7 at most.
USUAL_PASSES = 50  # A wide problem that is narrowed in the time of so many passes is not tried as it is.
SEPARATED_LOSS = 1e-3  # Any total below log 2 times the least weight proves that no row is misclassified.


@dataclass(frozen=True)
class LogisticSettings:
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    tolerance: float = 1e-8  # How far above its least value the objective may end, as a share of it.
    max_iter: int = 100


class LogisticFit(NamedTuple):
    predictor: LinearPredictor
    n_iter: int
    ending: StopReason
    errors: list[float]  # The mean loss after each update.


def logistic_path(
    rows: Rows,
    n_classes: int,
    penalties: Sequence[float],
    context: Context,
    *,
    tolerance: float = 1e-8,
    start: LinearPredictor | None = None,
) -> Iterator[LinearPredictor]:
    """Yield the fit for each L2 penalty in turn. The strongest should come first."""
    fits = logistic_fits(rows, n_classes, penalties, LogisticSettings(tolerance=tolerance), context, start)
    return (fit.predictor for fit in fits)


def logistic_fits(
    rows: Rows,
    n_classes: int,
    penalties: Sequence[float],
    settings: LogisticSettings,
    context: Context,
    start: LinearPredictor | None = None,
) -> Iterator[LogisticFit]:
    """Yield each penalty's fit and how it ended. `rows.y` holds class positions; two classes get one output."""
    loss = LogLoss(rows, 1 if n_classes == 2 else n_classes, settings.fit_intercept, context)
    whole = np.zeros(loss.shape)
    outputs: Array | slice = slice(None)
    present = loss.class_weights > 0
    if settings.fit_intercept and not present.all():
        whole[-1] = (
            -ABSENT_SCORE if n_classes == 2 and present[1] else ABSENT_SCORE * ~present[-loss.n_outputs :]
        )
        if present.sum() < 2:
            yield from (LogisticFit(_predictor(whole), 0, StopReason.CONVERGED, []) for _ in penalties)
            return
        outputs = np.flatnonzero(present)
        rows = loss.rows.relabelled(np.maximum(present.cumsum() - 1, 0))
        loss = LogLoss(rows, len(outputs), True, context)
    theta = (
        None if start is None else np.vstack([start.coef.T, start.intercept], dtype=np.float64)[:, outputs]
    )
    solutions = _solve(loss, penalties, settings, None if theta is None else theta.copy())
    for _ in penalties:
        with serial_blas(), np.errstate(all="ignore"):
            whole[:, outputs], n_iter, ending, errors = next(solutions)
        yield LogisticFit(_predictor(whole), n_iter, ending, errors)


def _predictor(theta: Array) -> LinearPredictor:
    return LinearPredictor(theta[:-1].T.copy(), theta[-1].copy())


def _solve(
    loss: LogLoss, penalties: Sequence[float], settings: LogisticSettings, start: Array | None
) -> Iterator[LogisticSolution]:
    if settings.l1_ratio and any(penalties):
        yield from _solve_with_l1(loss, penalties, settings, start)
        return
    narrowing, n_solved = narrowing_cost(loss), 0
    if narrowing > (USUAL_PASSES + 8 * len(penalties)) * pass_cost(loss):
        solver = _started(loss, penalties[0], start, len(penalties))
        solver.most_budget = max(narrowing / 2, 1.1 * solver.budget)
        for penalty in penalties:
            solution = _solve_smooth(solver, penalty, settings)
            if solution.ending is StopReason.UNFINISHED and solver.budget >= solver.most_budget:
                break
            n_solved += 1
            yield solution
        else:
            return
    space = RowSpace(loss)
    solver = _started(space.loss, penalties[n_solved], None, len(penalties))
    for penalty in penalties[n_solved:]:
        solution = _solve_smooth(solver, penalty, settings)
        yield solution._replace(theta=space.widen(solution.theta))


def _solve_with_l1(
    loss: LogLoss, penalties: Sequence[float], settings: LogisticSettings, start: Array | None
) -> Iterator[LogisticSolution]:
    if loss.rows.is_chunked and (size := loss.shape[0] * loss.n_outputs) > MOST_IN_HESSIAN:
        raise InputError(
            f"On a Dask array, an L1 penalty can fit at most {MOST_IN_HESSIAN:,} weights, and this model has "
            f"{size:,}. Use l1_ratio=0, or fewer columns."
        )
    hessian = None
    if start is None:
        l1 = max(penalties) * settings.l1_ratio
        start, hessian = _guess(loss, partial(_warm_start_with_l1, l1, max(penalties) - l1)) or (None, None)
    solver = ProximalNewton(loss, _first_point(loss, start, 0.0), hessian)
    for penalty in penalties:
        l1 = penalty * settings.l1_ratio
        if penalty:
            yield solver.solve(l1, penalty - l1, settings.tolerance, settings.max_iter)
        else:
            yield next(_solve(loss, [0.0], settings, None))


def _guess(loss: LogLoss, fit: Callable[[LogLoss], Guess[C]]) -> Guess[C] | None:
    """Return `fit` of enough rows for a good first guess, if that is cheap beside passes over them all."""
    (width, n_outputs), n_rows = loss.shape, len(loss.rows)
    enough = max(2000, width * (30 + 4 * n_outputs))
    if loss.rows.is_chunked:
        size, is_cheap = max(enough, min(n_rows // 16, START_CELLS // width)), enough <= loss.largest_sample
    else:
        size, is_cheap = max(enough, n_rows // 16), 6 * enough <= n_rows
    if not is_cheap:
        return None
    # Half of the sample is shared equally among the classes, so that rare ones are seen.
    counts = loss.rows.count_classes(0)
    chances = (size / 2 * (1 / n_rows + 1 / (len(counts) * np.maximum(counts, 1)))).astype(np.float32)
    return loss.on_sample(partial(_chances_by_class, chances), partial(_if_all_classes, fit))


def _chances_by_class(chances: Array, loss: LogLoss) -> Array:
    return chances[loss.rows.y]


def _if_all_classes(fit: Callable[[LogLoss], Guess[C]], sample: LogLoss) -> Guess[C] | None:
    return fit(sample) if sample.class_weights.all() else None


def _warm_start_with_l1(l1: float, l2: float, sample: LogLoss) -> Guess[Full]:
    solver = ProximalNewton(sample, _first_point(sample, None, 0.0), None)
    start = solver.solve(l1, l2, 1e-3, 10).theta
    return start, Full(sample, start, 0.0) if solver.takes_all_columns else None


def _warm_start(l2: float, start: Array | None, budget: float, sample: LogLoss) -> Guess[Curvature]:
    solver = _started(sample, l2, start)
    if start is None:
        start = solver.solve(l2, 0.2 * solver.point.theta.size / len(sample.rows), 4).theta
    solver.budget = max(solver.budget, budget)
    return start, solver.renew(l2)


def _started(loss: LogLoss, l2: float, start: Array | None, n_penalties: int = 1) -> QuasiNewton:
    """Return a solver. With many rows, a fit to a sample gives it its first Hessian, and a start."""
    start, curvature = _guess(loss, partial(_warm_start, l2, start, 3 * pass_cost(loss))) or (start, None)
    point = _first_point(loss, start, l2)
    solver = QuasiNewton(loss, point, n_penalties)
    if point.theta is start:
        solver.curvature = curvature
    return solver


def _first_point(loss: LogLoss, start: Array | None, l2: float) -> Point:
    """Return the point at `start`, unless the constant fit is better: far out, the loss has no curvature."""
    constant, constant_loss = loss.constant_fit()
    point = None if start is None else loss.at(start)
    if point is None or not point.loss + l2 / 2 * np.square(point.theta[:-1]).sum() <= 1.02 * constant_loss:
        point = loss.at(constant)
    require_squarable(point.gradient)
    return point


def _solve_smooth(solver: QuasiNewton, l2: float, settings: LogisticSettings) -> LogisticSolution:
    """Solve. Without a penalty, also tell whether the weights could grow for ever and only gain by it."""
    if l2:
        return solver.solve(l2, settings.tolerance, settings.max_iter)
    rows = solver.loss.rows
    least_weight = 1.0 if rows.weights is None else min(rows.map(_least_weight, context=solver.loss.context))
    solution = solver.solve(0.0, settings.tolerance, settings.max_iter, SEPARATED_LOSS * least_weight)
    if solution.ending is StopReason.SEPARABLE:
        return solution
    changes = np.array(rows.map(_margin_changes, solver.last_step, context=solver.loss.context))
    # At an optimum the last step is negligible. Here it still helps some rows a lot and harms none.
    if changes.max() > 0.05 and changes.min() > -0.01 * changes.max():
        return solution._replace(ending=StopReason.PARTLY_SEPARABLE)
    return solution


def _least_weight(block: Block) -> float:
    weights = np.asarray(block.weights)
    return weights.min(where=weights > 0, initial=np.inf)


def _margin_changes(block: Block, step: Array) -> tuple[float, float]:
    """Return the least and the most that `step` adds to the lead of a row's class over another."""
    least = most = 0.0
    for _, X, y, weights in pieces(block, max(step.shape)):
        scores = products(X, step) + step[-1][:, None]
        leads = scores * (2 * y - 1) if len(scores) == 1 else scores[y, np.arange(len(y))] - scores
        if weights is not None:
            leads *= weights > 0
        least, most = min(least, leads.min()), max(most, leads.max())
    return least, most
