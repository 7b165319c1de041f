"""Prediction intervals, from the errors that the chosen model made on rows that it had not seen."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import Stopped
from eout.model.ensemble import Ensemble
from eout.model.inputs import Source
from eout.model.output import ConformalInterval, QuantileModel, Widening
from eout.study.data.problem import Problem
from eout.study.families.boosting import booster
from eout.study.families.targets import in_proportion
from eout.study.selection.assemble import assemble
from eout.study.selection.probe import probe
from eout.study.selection.results import RoundResults, ScoredModel
from eout.study.split import Split, time_blocks
from eout.tasks import Task
from eout.tasks.quantile import Quantile
from eout.tasks.regression import Regression

TAILS = (0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.025, 0.01, 0.005)
BIN_ROWS = 250  # Each tail of a bin then rests on six rows or more.
MOST_BINS = 12
MOST_ROWS = 20_000
LEAST_SCALE_ROWS = 400
LEAST_SCALE = 0.2
FOLD_BLOCKS = 6
CAUTION = 3.0


def fit_intervals(
    entry: ScoredModel,
    results: RoundResults,
    levels: Sequence[float],
    context: Context,
    is_lean: bool = False,
) -> tuple[ConformalInterval, tuple[QuantileModel, ...]]:
    """Conformal bounds within bins of the predicted value, scaled up where the inputs foretell large errors.

    A quantile at each of `levels` starts from those bounds. With `is_lean`, neither has a model of its own.
    """
    keep = slice(None, None, len(results.rows) // MOST_ROWS + 1)
    rows = results.rows[keep]
    y, predicted, weights = results.problem.observed(rows, entry.predicted[keep])
    errors, bins = y - predicted, _bins(predicted)
    knots = np.array([np.median(predicted[members]) for members in bins])
    sizes = np.array([np.abs(errors[members]).mean() for members in bins])
    usual = np.interp(predicted, knots, np.maximum(sizes, 1e-3 * sizes.max() or 1.0))
    widening, widened, blocks = _fit_widening(results, keep, errors, usual)
    relative = np.abs(errors) / usual / widened
    relative = np.minimum(relative, np.quantile(relative, 0.99) or np.inf)
    problem = results.problem.take(rows)
    problem = dataclasses.replace(problem, split=Split(weights / weights.mean(), problem.split.units))
    scale_model, scales = None, np.ones(len(y))
    if not is_lean:
        scale_model, scales = _fit_pattern(
            problem, relative, Regression(lowest=LEAST_SCALE), 1.0, context, loss="poisson"
        )
    scales = scales * widened
    interval = dataclasses.replace(
        calibrated(predicted, errors / scales, weights, blocks),
        scale_model=scale_model,
        spread=float(f"{np.ptp(y):.2g}"),
        widening=widening,
    )

    def quantile_model(level: float) -> QuantileModel:
        if is_lean:
            return QuantileModel(level, None)
        left = errors - scales * interval.offset(predicted, level)
        return QuantileModel(level, _fit_pattern(problem, left, Quantile(level=level), 0.0, context)[0])

    return in_proportion(interval, results.problem), tuple(map(quantile_model, levels))


def calibrated(predicted: Array, errors: Array, weights: Array, blocks: Array | None) -> ConformalInterval:
    """Return the bounds of these scaled errors. `blocks` numbers the rows that were predicted for one period."""
    bins, copies = _bins(predicted), errors[None]
    if blocks is not None:  # What a period's errors have in common could as well go the other way next time.
        copies = np.stack([errors, errors - 2 * _shared_errors(errors, blocks)[0]])

    def bounds(side: int, rows: Array) -> Array:
        return _conformal_bounds(side * copies[:, rows].ravel(), np.tile(weights[rows], len(copies)))

    below, above = (np.array([bounds(side, rows) for rows in bins]) for side in (-1, 1))
    return ConformalInterval(
        np.array([np.median(predicted[rows]) for rows in bins]), TAILS, below, above, None
    )


def _shared_errors(errors: Array, blocks: Array) -> tuple[Array, float]:
    """Return each row's block mean, shrunk as far as it may be noise, and those means' share of the squared error."""
    _, _, blocks, counts = np.unique_all(blocks)
    means = (np.bincount(blocks, errors) / counts)[blocks]
    noise = np.sum((errors - means) ** 2) / max(1, len(errors) - len(counts)) * len(counts) / len(errors)
    shared = max(0.0, np.mean(means**2) - noise)
    return means * shared / (np.mean(means**2) or 1.0), float(shared / (np.mean(errors**2) or 1.0))


def _fit_widening(
    results: RoundResults, keep: slice, errors: Array, usual: Array
) -> tuple[Widening | None, Array | float, Array | None]:
    """Return how errors grow with the distance ahead, these rows' factors, and their blocks of time."""
    problem, source = results.problem, Source(results.problem.trend_column or "")
    if problem.split.times is None or source not in problem.schema.numbers:
        return None, 1.0, None
    times = problem.inputs.numbers[:, (position := problem.schema.numbers.index(source))]
    folds = problem.folds[: results.n_folds]
    distances = np.concatenate([times[ahead] - times[past].max() for past, ahead in folds])[keep]
    blocks = np.concatenate(
        [time_blocks(times[fold.assessment], FOLD_BLOCKS) + k * FOLD_BLOCKS for k, fold in enumerate(folds)]
    )[keep]
    if not distances.mean() > 0:
        return None, 1.0, None
    widening = Widening(
        position, float(times.max()), float(distances.mean()), _shared_errors(errors / usual, blocks)[1], 1.0
    )
    # Errors that were largest in the latest fold are taken to go on growing.
    rise = np.mean(errors[blocks < FOLD_BLOCKS] ** 2) / (np.mean(errors**2) or 1.0)
    return (
        widening._replace(caution=CAUTION * float(np.clip(rise, 1, 2)) ** 2),
        widening.scale(distances),
        blocks,
    )


def _bins(predicted: Array) -> list[Array]:
    n_bins = min(MOST_BINS, max(1, len(predicted) // BIN_ROWS))
    edges = np.unique(np.quantile(predicted, np.arange(1, n_bins) / n_bins))
    number = np.searchsorted(edges, predicted, "right")
    return [np.flatnonzero(number == k) for k in np.unique(number)]


def _conformal_bounds(errors: Array, weights: Array) -> Array:
    """Return the errors that a new row exceeds with a chance of about each of TAILS."""
    ranks = np.ceil((len(errors) + 1) * (1 - np.array(TAILS)) - 0.5) - 0.5
    return np.quantile(errors, np.minimum(1.0, ranks / len(errors)), weights=weights, method="inverted_cdf")


def _fit_pattern(
    problem: Problem, y: Array, task: Task, otherwise: float, context: Context, **loss: str
) -> tuple[Ensemble | None, Array]:
    """Return a small booster of `y`, if it finds a pattern, and its out-of-fold predictions."""
    predicted = np.full(len(y), otherwise)
    if len(y) < LEAST_SCALE_ROWS or not y.any() or not np.ptp(problem.split.units):
        return None, predicted
    problem = dataclasses.replace(problem, y=y, task=task, exposure=None).refolded(problem.split, 4)
    settings: dict[str, Any] = {**loss, "l2": 0.0, "min_leaf_rows": 40, "column_fraction": 0.5}
    try:
        leaderboard = probe(problem, context, [booster(problem, "errors", 6, 0.15, 80, **settings)])
    except Stopped:  # Out of time: the bins alone still give a valid interval.
        return None, predicted
    if not leaderboard.found_pattern:
        return None, predicted
    predicted[leaderboard.results.rows] = leaderboard.best.predicted
    return assemble(leaderboard.best, leaderboard.results, problem, context), predicted
