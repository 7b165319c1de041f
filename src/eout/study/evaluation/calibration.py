"""Whether probabilities mean what they say, and what each threshold on them would do."""

import math

import numpy as np

from eout.core.arrays import Array
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.segments import CALIBRATION_GAP
from eout.tasks.metrics import Outcomes, claims

N_BINS = 10
FLAGGED_SHARES = (0.01, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75)


def calibration(scored: Assessment) -> Json:
    """Return the mean probability, how often it came true, their gap, and the expected calibration error."""
    weights, claimed, observed = scored.outcomes.total(_sums_by_claim)
    return {
        "claimed": float(claimed.sum() / weights.sum()),
        "observed": float(observed.sum() / weights.sum()),
        "gap": scored.measure(CALIBRATION_GAP),
        "error": float(np.abs(claimed - observed).sum() / weights.sum()),
    }


def _sums_by_claim(rows: Outcomes) -> Array:
    claimed, came_true = claims(rows)
    bins = np.minimum(claimed * N_BINS, N_BINS - 1).astype(np.intp)
    return np.array([np.bincount(bins, rows.weights * each, N_BINS) for each in (1, claimed, came_true)])


def round_thresholds(scores: Array) -> list[float]:
    """Return short numbers, the highest first, that flag about a few round shares of the rows."""
    edges = np.unique(np.quantile(scores, 1 - np.array(FLAGGED_SHARES), method="higher"))
    step = np.diff(edges).min() if len(edges) > 1 else abs(edges[0]) or 1.0
    digits = min(15, 1 - math.floor(math.log10(step)))
    return sorted({round(math.floor(edge * 10.0**digits) / 10.0**digits, digits) for edge in edges.tolist()})[
        ::-1
    ]


def threshold_table(scored: Assessment, thresholds: list[float], probabilities: list[float]) -> list[Json]:
    """Say what is flagged from each threshold up. `probabilities` are those on the scale of the predictions."""
    (everything, positive), *flagged = scored.outcomes.total(
        _flagged_weights, -math.inf, *probabilities
    ).tolist()
    return [
        {
            "threshold": threshold,
            "share": called / everything,
            "recall": hits / positive,
            "precision": hits / called,
        }
        for threshold, (called, hits) in zip(thresholds, flagged, strict=True)
        if called and positive
    ]


def _flagged_weights(rows: Outcomes, *thresholds: float) -> Array:
    scores = np.ascontiguousarray(rows.predicted[:, rows.positive])
    weights = np.array([rows.weights, rows.weights * (rows.y == rows.positive)])
    return np.array([weights @ (scores >= threshold) for threshold in thresholds])
