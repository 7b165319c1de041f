"""The perceptron learning algorithm for two classes, with or without a pocket."""

import math
from dataclasses import dataclass, field

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Block, Rows
from eout.learners.linear.logistic.logloss import pieces, products
from eout.learners.linear.online.row_steps import UpdateRule, perceptron_steps, shuffled, stretches

WAITING_UPDATES, WAITING_CELLS = 64, 2**19
NO_TRAIL = np.empty((0, 0))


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


class _Watcher:
    """Measures the weights after each update. No update depends on that, so many share one pass."""

    def __init__(self, rows: Rows, fit: PerceptronFit, context: Context) -> None:
        self.rows, self.fit, self.context, self.count = rows, fit, context, 0
        self.waiting = np.empty((min(WAITING_UPDATES, WAITING_CELLS // len(fit.w) + 1), len(fit.w)))

    def room(self) -> Array:
        return self.waiting[self.count :]

    def note(self, n_updates: int) -> None:
        self.count += n_updates
        if self.count == len(self.waiting):
            self.measure()

    def measure(self) -> None:
        fit, waiting, self.count = self.fit, self.waiting[: self.count], 0
        if len(waiting):
            errors = _errors_of(self.rows, waiting, self.context)
            fit.errors += errors.tolist()
            if fit.pocket is not None and errors.min() < fit.pocket_error:
                fit.pocket, fit.pocket_error = waiting[errors.argmin()].copy(), float(errors.min())


def _errors_of(rows: Rows, lines: Array, context: Context) -> Array:
    """Return the weighted share of the rows that each line of weights misclassifies."""
    (wrong,) = rows.reduce(_block_errors, np.ascontiguousarray(lines.T), context=context)
    return wrong / (len(rows) if rows.weights is None else rows.weights.sum())


@np.errstate(all="ignore")
def _block_errors(block: Block, theta: Array) -> tuple[Array]:
    total = np.zeros(theta.shape[1])
    for _, X, y, weights in pieces(block, max(theta.shape)):
        wrong = (products(X, theta) > -theta[-1][:, None]) != (y > 0)
        if weights is None:
            total += np.bitwise_count(np.packbits(wrong, axis=1)).sum(axis=1)
        else:  # Unlike BLAS, this gives equal mistakes equal sums, so that the first of equals is kept.
            total += (wrong * weights).sum(axis=1)
    return (total,)


@np.errstate(all="ignore")
def fit_perceptron(
    rows: Rows,
    start: Array,
    settings: PerceptronSettings,
    seed: int,
    context: Context,
    validation: Rows | None = None,
) -> PerceptronFit:
    """Learn labels of -1 and 1, skipping rows of weight zero. `rows` must have no index."""
    order = np.arange(len(rows)) if rows.weights is None else np.flatnonzero(rows.weights)
    random = np.random.default_rng(seed) if settings.shuffle else None
    fit, best, stalls = PerceptronFit(np.array(start, np.float64)), math.inf, 0
    shrunk = np.zeros(len(start) if settings.l1 else 0)
    if settings.pocket:
        fit.pocket = fit.w.copy()
        fit.pocket_error = fit.first_error = float(_errors_of(rows, fit.w[None], context)[0])
    watcher = _Watcher(rows, fit, context) if settings.record_errors or settings.pocket else None
    while not fit.finished and fit.n_epochs < settings.max_epochs:
        turns = order if random is None else shuffled(order, random)
        before, w = fit.n_updates, fit.w[:-1]
        loss = _run_epoch(rows, turns, settings, shrunk, fit, watcher, context) / max(len(order), 1)
        if not math.isfinite(loss + fit.w.sum()):
            raise InputError("The perceptron's scores are not finite. Rescale the features.")
        if settings.l1 or settings.l2:
            loss += settings.l1 * np.abs(w).sum() + settings.l2 * (w @ w) / 2
        elif fit.n_updates == before:  # After a clean pass nothing can change again.
            fit.finished = True
        if settings.tol is not None:
            loss = loss if validation is None else _errors_of(validation, fit.w[None], context)[0]
            stalls, best = stalls + 1 if loss > best - settings.tol else 0, min(best, loss)
        fit.finished |= stalls >= settings.patience or fit.n_updates >= settings.max_updates
        fit.n_epochs += 1
    if watcher:
        watcher.measure()
    return fit


def _run_epoch(
    rows: Rows,
    order: Array,
    settings: PerceptronSettings,
    shrunk: Array,
    fit: PerceptronFit,
    watcher: _Watcher | None,
    context: Context,
) -> float:
    rate, total = settings.rate, 0.0
    decay = max(0.0, 1 - rate * settings.l2)
    rule = UpdateRule(rate, settings.intercept_rate, settings.zero_is_mistake, decay, rate * settings.l1)
    for stretch in stretches(rows.X, rows.y, rows.weights, order, context):
        position = 0
        while position < len(stretch.order) and fit.n_updates < settings.max_updates:
            trail = watcher.room() if watcher else NO_TRAIL
            most = min(settings.max_updates - fit.n_updates, len(trail) or settings.max_updates)
            position, updates, loss = perceptron_steps(stretch, position, most, rule, fit.w, shrunk, trail)
            fit.n_updates += updates
            total += loss
            if watcher:
                watcher.note(updates)
    return total
