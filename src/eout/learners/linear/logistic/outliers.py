"""Logistic fits that a huge cell cannot stall.

Such a cell's row holds nearly all the curvature of its column until its own loss is far below rounding. The
solver then sees nothing to gain, and stops with a weight near zero where the other rows want a large one.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Block, Rows
from eout.learners.linear.logistic.logloss import LogLoss
from eout.learners.linear.logistic.solve import LogisticFit, LogisticSettings, logistic_fits
from eout.learners.linear.predictor import LinearPredictor

HUGE = 1e6  # Times the usual size of a column's cells. Up to here the solver finds its way.
SAMPLE_ROWS = 64
TIGHT = 1e-14


def fits_despite_outliers(
    rows: Rows,
    n_classes: int,
    penalties: Sequence[float],
    settings: LogisticSettings,
    context: Context,
    start: LinearPredictor | None = None,
) -> Iterator[LogisticFit]:
    """Yield what `logistic_fits` does, or a fit with huge cells clipped if that has the lower objective.

    A clipped cell still keeps its row on the right side, which is all that a huge one can ask for.
    """
    fits = logistic_fits(rows, n_classes, penalties, settings, context, start)
    if rows.is_chunked or not settings.max_iter:
        yield from fits
        return
    usual, clipped, has_looked = _usual_sizes(rows), None, False
    # A mean that such a cell drags far off also costs the solver its digits, as it centres the columns.
    is_dragged = (np.abs(rows.reduce(_sums, context=context)[0]) > (HUGE + 100 * len(rows)) * usual).any()
    for penalty, fit in zip(penalties, fits, strict=True):
        # The weight of a stalled column moves an ordinary row's score by next to nothing.
        reach = np.abs(fit.predictor.coef).max(axis=0) * usual
        if not has_looked and (is_dragged or ((reach > 0) & (reach < 100 / HUGE)).any()):
            clipped, has_looked = _clipped(rows, HUGE * usual), True
        if clipped is None:
            yield fit
            continue
        tight = dataclasses.replace(settings, tolerance=min(settings.tolerance, TIGHT))
        other = next(logistic_fits(clipped, n_classes, [penalty], tight, context))
        loss = LogLoss(rows, fit.predictor.n_outputs, settings.fit_intercept, context)
        yield min(fit, other, key=lambda each: _objective(loss, each.predictor, penalty, settings.l1_ratio))


@np.errstate(all="ignore")
def _sums(block: Block) -> tuple[Array]:
    return (np.ones(len(block.y), block.X.dtype) @ block.X,)


def _usual_sizes(rows: Rows) -> Array:
    """Return the median size of each column's nonzero cells in a sample, or else of all such cells."""
    sample = rows.take(np.arange(0, len(rows), len(rows) // SAMPLE_ROWS + 1)).whole().X
    if not isinstance(sample, np.ndarray):
        sizes = np.abs(sample.data[sample.data != 0])
        return np.full(sample.shape[1], np.median(sizes) if len(sizes) else 1.0)
    sizes, counts = np.sort(np.abs(sample), axis=0), np.count_nonzero(sample, axis=0)
    middle = sizes[len(sizes) - 1 - counts // 2, np.arange(sizes.shape[1])]
    return np.where(counts, middle, 1.0)


def _clipped(rows: Rows, limits: Array) -> Rows | None:
    """Return the rows with no cell beyond its column's limit, or None if there is no such cell."""
    is_dense = isinstance(rows.X, np.ndarray)
    cells = rows.X if is_dense else rows.X.data
    if max(cells.max(initial=0), -cells.min(initial=0)) <= limits.min():
        return None
    limits = limits if is_dense else limits[rows.X.indices]
    if not ((cells > limits) | (cells < -limits)).any():
        return None
    X = cells = cells.clip(-limits, limits)
    if not is_dense:
        X = type(rows.X)((cells, rows.X.indices, rows.X.indptr), rows.X.shape)
    return dataclasses.replace(rows, X=X)


@np.errstate(all="ignore")
def _objective(loss: LogLoss, model: LinearPredictor, penalty: float, l1_ratio: float) -> float:
    size = l1_ratio * np.abs(model.coef).sum() + (1 - l1_ratio) * np.square(model.coef).sum() / 2
    return loss.at(np.vstack([model.coef.T, model.intercept]).copy()).loss + penalty * size
