"""The numbers behind the report's charts of scored rows, kept small enough to store."""

import numpy as np

from eout.core.arrays import Array
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.study.evaluation.assess import Assessment, Json
from eout.study.split import time_blocks
from eout.tasks.metrics import Outcomes

MOST_CLASSES = 30
CURVE_POINTS = 80
CALIBRATION_ROWS = 30  # In each bin, at least.
ERROR_POINTS = 25
TIME_POINTS = 60
TOP_SHARE = 0.1


def diagnose(scored: Assessment) -> Json:
    rows = scored.outcomes
    charts = (
        _of_classes(rows)
        if scored.task.n_classes
        else _of_counts(rows)
        if scored.task.power
        else _of_numbers(rows)
    )
    if scored.times is not None:
        charts["over_time"] = _over_time(rows, scored.times)
    return {name: chart for name, chart in charts.items() if [] not in chart.values()}


def _stored(**series: Array) -> Json:
    return {name: [float(f"{value:.10g}") for value in values] for name, values in series.items()}


def _bins(values: Array, most: int, usual_rows: int) -> Array:
    return time_blocks(values, min(most, max(1, len(values) // usual_rows)))


def _means(bins: Array, weights: Array, **series: Array) -> Json:
    """Return the means within those bins that have too many rows to tell of any one."""
    totals = np.bincount(bins, weights)
    used = np.bincount(bins, weights > 0) >= LEAST_SHOWN_ROWS
    return _stored(
        **{name: np.bincount(bins, weights * values)[used] / totals[used] for name, values in series.items()}
    )


def _of_numbers(rows: Outcomes) -> Json:
    """Rows are pooled by their predictions, since a dot for each would publish its target."""
    bins, errors = _bins(rows.predicted, ERROR_POINTS, 2 * LEAST_SHOWN_ROWS), rows.y - rows.predicted
    means = _means(bins, rows.weights, predicted=rows.predicted, actual=rows.y, error_size=np.abs(errors))
    return {"by_prediction": means}


def _of_counts(rows: Outcomes) -> Json:
    """Single counts are mostly noise, so rows are pooled by how much was expected of them."""
    bins = time_blocks(rows.predicted, min(10, len(rows.y) // CALIBRATION_ROWS + 1))
    return {"actual_and_expected": _means(bins, rows.weights, expected=rows.predicted, actual=rows.y)}


def _of_classes(rows: Outcomes) -> Json:
    n_classes, known = rows.predicted.shape[1], rows.y >= 0
    shown = np.sort(
        np.argsort(-np.bincount(rows.y[known], minlength=n_classes), kind="stable")[:MOST_CLASSES]
    )
    counts = np.bincount(rows.y[known] * n_classes + rows.decided[known], minlength=n_classes**2)
    confusion = {
        "classes": shown.tolist(),
        "counts": counts.reshape(n_classes, -1)[np.ix_(shown, shown)].tolist(),
    }
    if n_classes == 2:
        claimed, came_true = rows.predicted[:, rows.positive], rows.y == rows.positive
    else:
        claimed, came_true = rows.predicted.max(axis=1), rows.y == rows.predicted.argmax(axis=1)
    bins = time_blocks(claimed, min(10, len(claimed) // CALIBRATION_ROWS + 1))
    charts = {
        "confusion": confusion,
        "calibration": _means(bins, rows.weights, claimed=claimed, observed=came_true),
    }
    if n_classes == 2 and came_true.any() and not came_true.all():
        charts["ranking"] = _ranking(claimed, came_true, rows.weights)
    return charts


def _ranking(scores: Array, is_positive: Array, weights: Array) -> Json:
    """Return what is caught as the threshold falls: the ROC, precision-recall and gains curves in one."""
    negated, rank = np.unique(-scores, return_inverse=True)
    hits, called = np.bincount(rank, weights * is_positive).cumsum(), np.bincount(rank, weights).cumsum()
    share, recall = called / called[-1], hits / hits[-1]
    kept = np.unique(
        np.searchsorted(share + recall, np.linspace(0, 2, CURVE_POINTS)).clip(max=len(share) - 1)
    )
    false_alarms = (called - hits) / (called[-1] - hits[-1])
    curves = _stored(
        threshold=-negated[kept],
        share=share[kept],
        recall=recall[kept],
        precision=(hits / called)[kept],
        false_alarms=false_alarms[kept],
    )
    return {
        **curves,
        "top_share": TOP_SHARE,
        "top_recall": float(np.interp(TOP_SHARE, [0, *share], [0, *recall])),
    }


def _over_time(rows: Outcomes, times: Array) -> Json:
    if rows.predicted.ndim == 1:
        actual, predicted, error = rows.y, rows.predicted, rows.y - rows.predicted
    else:
        actual, predicted, error = (
            rows.y == rows.positive,
            rows.predicted[:, rows.positive],
            rows.decided != rows.y,
        )
    bins = _bins(times, TIME_POINTS, LEAST_SHOWN_ROWS + 2 if rows.predicted.ndim == 1 else CALIBRATION_ROWS)
    return _means(bins, rows.weights, time=times, actual=actual, predicted=predicted, error=error)
