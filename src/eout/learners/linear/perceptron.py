"""The perceptron learning algorithm for two classes, with or without a pocket."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.learners.linear.predictor import linear_scores
from eout.learners.linear.row_steps import Rule, perceptron_steps, shuffled, stretches


@dataclass(frozen=True)
class PerceptronSettings:
    rate: float = 1.0
    intercept_rate: float = 1.0  # As a share of `rate`.
    zero_is_mistake: bool = True  # Otherwise a score of zero predicts -1.
    l1: float = 0.0
    l2: float = 0.0
    shuffle: bool = True
    max_epochs: int = 1000
    max_updates: int = 2**62
    tol: float | None = None  # Stop once `patience` epochs in a row have gained less.
    patience: int = 5
    record_errors: bool = False
    pocket: bool = False


@dataclass
class PerceptronFit:
    w: Array  # The intercept comes last.
    n_epochs: int = 0
    n_updates: int = 0
    finished: bool = False  # Whether it stopped before `max_epochs` made it.
    errors: list[float] = field(default_factory=list)  # After each update, if recorded.
    pocket: Array | None = None
    pocket_error: float = math.inf
    first_error: float = math.inf


def error_of(rows: Rows, w: Array, context: Context) -> float:
    """Return the weighted share of the rows that are misclassified."""
    _, X, y, weights = rows.whole()
    wrong = (linear_scores(X, w[:-1], w[-1], context) > 0) != (y > 0)
    return np.count_nonzero(wrong) / len(y) if weights is None else float(weights @ wrong / weights.sum())


@np.errstate(all="ignore")
def fit_perceptron(
    rows: Rows,
    start: Array,
    settings: PerceptronSettings,
    seed: int,
    context: Context,
    validation_error: Callable[[Array], float] | None = None,
) -> PerceptronFit:
    """Learn labels of -1 and 1, skipping rows of weight zero. `rows` must have no index."""
    order = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    random = np.random.default_rng(seed) if settings.shuffle else None
    fit, best, stalls = PerceptronFit(np.array(start, np.float64)), math.inf, 0
    shrunk = np.zeros(len(start) if settings.l1 else 0)
    if settings.pocket:
        fit.pocket = fit.w.copy()
        fit.pocket_error = fit.first_error = error_of(rows, fit.w, context)
    while not fit.finished and fit.n_epochs < settings.max_epochs:
        turns = order if random is None else shuffled(order, random)
        before, w = fit.n_updates, fit.w[:-1]
        loss = _run_epoch(rows, turns, settings, shrunk, fit, context) / max(len(order), 1)
        if not math.isfinite(loss + fit.w.sum()):
            raise InputError("The perceptron's scores are not finite. Rescale the features.")
        if settings.l1 or settings.l2:
            loss += settings.l1 * np.abs(w).sum() + settings.l2 * (w @ w) / 2
        elif fit.n_updates == before:  # After a clean pass nothing can change again.
            fit.finished = True
        if settings.tol is not None:
            loss = loss if validation_error is None else validation_error(fit.w)
            stalls, best = stalls + 1 if loss > best - settings.tol else 0, min(best, loss)
        fit.finished |= stalls >= settings.patience or fit.n_updates >= settings.max_updates
        fit.n_epochs += 1
    return fit


def _run_epoch(
    rows: Rows,
    order: Array,
    settings: PerceptronSettings,
    shrunk: Array,
    fit: PerceptronFit,
    context: Context,
) -> float:
    rate, is_watched, total = settings.rate, settings.record_errors or settings.pocket, 0.0
    decay = max(0.0, 1 - rate * settings.l2)
    rule = Rule(rate, settings.intercept_rate, settings.zero_is_mistake, decay, rate * settings.l1)
    for stretch in stretches(rows.X, rows.y, rows.weights, order, context):
        position = 0
        while position < len(stretch.order) and fit.n_updates < settings.max_updates:
            most = 1 if is_watched else settings.max_updates - fit.n_updates
            position, updates, loss = perceptron_steps(stretch, position, most, rule, fit.w, shrunk)
            fit.n_updates += updates
            total += loss
            if is_watched and updates:
                context.check()
                fit.errors.append(error_of(rows, fit.w, context))
                if settings.pocket and fit.errors[-1] < fit.pocket_error:
                    fit.pocket, fit.pocket_error = fit.w.copy(), fit.errors[-1]
    return total
