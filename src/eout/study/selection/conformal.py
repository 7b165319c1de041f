"""Prediction intervals, from the errors that the chosen model made on rows that it had not seen."""

import dataclasses
import math

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import Stopped
from eout.model.ensemble import Ensemble
from eout.model.output import ConformalInterval
from eout.study.families.boosting import error_size_booster
from eout.study.selection.assemble import assemble
from eout.study.selection.probe import probe
from eout.study.selection.results import RoundResults, ScoredModel
from eout.tasks.regression import Regression

TAIL = 0.025
BIN_ROWS = 250  # Each tail of a bin then rests on six rows or more.
MOST_BINS = 12
MOST_ROWS = 20_000
LEAST_SCALE_ROWS = 400
LEAST_SCALE = 0.2


def fit_conformal_interval(entry: ScoredModel, results: RoundResults, context: Context) -> ConformalInterval:
    """Conformal bounds within bins of the predicted value, scaled up where the inputs foretell large errors."""
    keep = slice(None, None, len(results.rows) // MOST_ROWS + 1)
    rows, predicted = results.rows[keep], entry.predicted[keep]
    errors, weights = results.problem.y[rows] - predicted, results.problem.weights[rows]
    bins = _bins(predicted)
    knots = np.array([np.median(predicted[members]) for members in bins])
    sizes = np.array([np.abs(errors[members]).mean() for members in bins])
    usual = np.interp(predicted, knots, np.maximum(sizes, 1e-3 * sizes.max() or 1.0))
    scale_model, scales = _fit_scale_model(results, rows, np.abs(errors) / usual, context)
    scaled = errors / scales
    below = np.array([_conformal_bound(-scaled[members], weights[members]) for members in bins])
    above = np.array([_conformal_bound(scaled[members], weights[members]) for members in bins])
    return ConformalInterval(knots, below, above, scale_model)


def _bins(predicted: Array) -> list[Array]:
    n_bins = min(MOST_BINS, max(1, len(predicted) // BIN_ROWS))
    edges = np.unique(np.quantile(predicted, np.arange(1, n_bins) / n_bins))
    number = np.searchsorted(edges, predicted, "right")
    return [np.flatnonzero(number == k) for k in np.unique(number)]


def _conformal_bound(errors: Array, weights: Array) -> float:
    """Return the error that a new row exceeds with a chance of about TAIL, and at least zero."""
    level = min(1.0, (math.ceil((len(errors) + 1) * (1 - TAIL) - 0.5) - 0.5) / len(errors))
    return max(0.0, float(np.quantile(errors, level, weights=weights, method="inverted_cdf")))


def _fit_scale_model(
    results: RoundResults, rows: Array, sizes: Array, context: Context
) -> tuple[Ensemble | None, Array]:
    """Return a model of the errors' relative size, if it finds a pattern, and its out-of-fold predictions."""
    if len(rows) < LEAST_SCALE_ROWS or not sizes.any():
        return None, np.ones(len(rows))
    problem = results.problem.take(rows)
    split = dataclasses.replace(problem.split, times=None)
    if len(np.unique(split.units)) < 2:
        return None, np.ones(len(rows))
    sized = dataclasses.replace(
        problem,
        y=np.minimum(sizes, np.quantile(sizes, 0.99) or np.inf),
        task=Regression(lowest=LEAST_SCALE),
    ).refolded(split, 4)
    try:
        leaderboard = probe(sized, context, [error_size_booster()])
    except Stopped:  # Out of time: the bins alone still give a valid interval.
        leaderboard = None
    if leaderboard is None or not leaderboard.found_pattern:
        return None, np.ones(len(rows))
    scales = np.empty(len(rows))
    scales[leaderboard.results.rows] = leaderboard.best.predicted
    return assemble(leaderboard.best, leaderboard.results, sized, context), scales
