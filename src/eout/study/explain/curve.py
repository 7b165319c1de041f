"""The learning curve, and what it says about collecting more rows."""

import dataclasses
import math

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.hashing import uniform_hash
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Json
from eout.study.families.candidate import Candidate, FoldFit, fit_fold
from eout.study.selection.results import RoundResults, ScoredModel, Trial
from eout.study.selection.workers import Workers
from eout.study.split import Fold, spread_of
from eout.tasks.metrics import mean_of

SHARES = (0.25, 0.5)
LARGE_SHARES = (1 / 64, 1 / 8)  # On a large table, half of the rows would cost too much.
ENOUGH_ASSESSED_ROWS = 1000
LEAST_ROWS = 40
WORTHWHILE_GAIN = 0.02


def learning_curve(
    entry: ScoredModel,
    results: RoundResults,
    context: Context,
    workers: Workers,
    shares: tuple[float, ...] = SHARES,
) -> Json | None:
    """Fit the cheapest of the entry's leading members on these shares of the rows, and score it on the same folds."""
    problem, heaviest = results.problem, max(weight for weight, _ in entry.members)
    leading = [entry.lead, *(trial for weight, trial in entry.members if 2 * weight >= heaviest)]
    lead = min(leading, key=lambda trial: trial.candidate.cost)
    task = dataclasses.replace(problem.task, absolute=False)
    assessed = np.cumsum([len(fold.assessment) for fold in problem.folds[: results.n_folds]])
    folds = problem.folds[: min(results.n_folds, int(np.searchsorted(assessed, ENOUGH_ASSESSED_ROWS)) + 1)]
    if min(len(fold.analysis) for fold in folds) < LEAST_ROWS:
        return None
    positions = range(
        min(lead.best_position + 2, len(lead.candidate.path))
    )  # Fewer rows want a simpler setting.
    tasks = [
        (lead.candidate, fold, int(share * lead.fits[fold].n_rows), positions)
        for share in shares
        for fold in range(len(folds))
    ]
    fits = workers.map(_fit_on_fewer, problem, tasks, context, serial=len(folds) > 1)
    if any(fit.cut_short for fit in fits):
        return None
    groups = [fits[start : start + len(folds)] for start in range(0, len(fits), len(folds))]
    groups.append(lead.fits[: len(folds)])
    rows = np.concatenate([fold.assessment for fold in folds])
    losses = [
        task.row_losses(problem.y[rows], task.pool([1.0], [Trial(lead.candidate, group).outputs]))
        for group in groups
    ]
    weights, power = problem.weights[rows], task.metrics[task.loss_metric].power
    means = [mean_of(values, weights).value ** power for values in losses]
    gain = mean_of(losses[-2] - losses[-1], weights)
    is_clear = gain.value > 2 * spread_of(gain.influence, weights, problem.split.units[rows]).standard_error
    sizes = [round(np.mean([fit.n_rows for fit in group])) for group in groups]
    # Gains shrink, so the mean of several doublings is at least the last one's.
    share_gained = 1 - (means[-1] / means[-2]) ** (1 / -math.log2(shares[-1])) if means[-2] else 0.0
    answer = "no" if share_gained < WORTHWHILE_GAIN else "yes" if is_clear else "maybe"
    return {
        "model": lead.candidate.name,
        "metric": task.loss_metric,
        "points": [{"rows": size, "loss": mean} for size, mean in zip(sizes, means, strict=True)],
        "last_doubling_gain": share_gained,
        "more_rows_help": answer,
    }


def _fit_on_fewer(
    problem: Problem, candidate: Candidate, fold: int, n_rows: int, positions: range, context: Context
) -> FoldFit:
    context.check()
    analysis, assessment = problem.folds[fold]
    return fit_fold(
        problem, candidate, Fold(_some(problem, analysis, n_rows), assessment), positions, context
    )


def _some(problem: Problem, rows: Array, n_rows: int) -> Array:
    """Keep the latest rows, or whole units at random."""
    times = problem.split.times
    order = uniform_hash(problem.split.units[rows]) if times is None else -times[rows]
    return np.sort(rows[np.argsort(order, kind="stable")[:n_rows]])
