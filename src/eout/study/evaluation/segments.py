"""Scores for parts of the rows: the segments that the user names, and those where a search finds the model worse."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from eout.core.arrays import Array
from eout.model.inputs import NO_INPUTS
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.cuts import LEAST_ROWS, OTHERS, Cut
from eout.study.evaluation.scored_rows import Costs, Marks, ScoredRows
from eout.study.split import enough_units, time_blocks
from eout.table.table import Table
from eout.tasks import METRICS
from eout.tasks.decision import Decision
from eout.tasks.metrics import Metric, calibration_gap, flagged

FALSE_ALARM = 0.05  # Over all the segments that are searched.
CLEARLY_WORSE = 1.25  # Times the other rows' loss.
MOST_NAMED = 3
SEARCHED_TIME_BLOCKS = 20
CALIBRATION_GAP = Metric(calibration_gap, is_signed=True)
FLAGGED = Metric(flagged, is_share=True, counts_rows=True)


@dataclass(frozen=True)
class Prediction:
    """One model's mark among scored rows, and how to judge it."""

    mark: str
    metric: str
    decision: Decision | None
    costs: Costs = None
    kind: str = "probabilities"  # Of classes: or "labels", or "scores" that only rank the rows.
    y: str = "y"

    def assess(self, rows: ScoredRows) -> Assessment:
        return rows.assessment(self.mark, self.decision, self.costs, self.y)

    @property
    def loss(self) -> str:
        """The metric that segments are compared by, which must be a mean over their rows."""
        return "mae" if self.decision is None else "cost" if self.costs else "error_rate"


def segment_marks(cuts: Sequence[Cut], table: Table) -> Marks:
    return {cut.mark: cut.read(table) for cut in cuts}


def parts_of(rows: ScoredRows, mark: str, cut: Cut, without: str = "") -> Iterator[tuple[str, ScoredRows]]:
    """Yield the name and the rows of each segment that is large enough to name."""
    counts = np.zeros(len(cut.names), dtype=np.int64)
    for (codes,) in rows.counted(mark):
        counts += np.bincount(codes, minlength=len(counts))
    for code in np.flatnonzero(counts >= LEAST_ROWS).tolist():
        yield cut.names[code], rows.where(mark, code, without)


def named_segments(rows: ScoredRows, cuts: Sequence[Cut], prediction: Prediction) -> list[Json]:
    """Score each segment. The rows hold the `segment_marks` of these cuts."""
    return [
        {**_describe(cut, name, prediction.assess(part), prediction), "asked": True, "worse": None}
        for cut in cuts
        for name, part in parts_of(rows, cut.mark, cut)
    ]


def _describe(cut: Cut, name: str, scored: Assessment, prediction: Prediction) -> Json:
    segment = {
        "column": cut.column.name,
        "segment": name,
        "rows": scored.n_rows,
        "metric": prediction.metric,
        **scored.measure(METRICS[prediction.metric]),
        "calibration": None,
        "flagged": None,
    }
    if prediction.kind == "scores":
        return segment
    segment["error"] = {"metric": prediction.loss, **scored.measure(METRICS[prediction.loss])}
    if prediction.kind == "probabilities":
        segment["calibration"] = scored.measure(CALIBRATION_GAP if prediction.decision else METRICS["bias"])
    if scored.task.n_classes == 2:
        segment["flagged"] = scored.measure(FLAGGED)
    return segment


def weak_segments(
    scored: Assessment, cuts: Iterable[tuple[Cut, Array]], prediction: Prediction
) -> list[Json]:
    """Return the segments whose loss is clearly above the other rows', allowing for how many there are to pick from.

    The rows are in memory, with each cut's codes. Once a segment is named, the next must stand out without its rows.
    """
    if prediction.kind == "scores" or len(scored.outcomes.y) < 2 * LEAST_ROWS:
        return []
    cuts, weights, score = (
        list(cuts),
        scored.outcomes.weights,
        METRICS[prediction.loss].score(scored.outcomes),
    )
    losses = score.value + score.influence * weights.sum() / np.maximum(weights, 1e-300)
    units = scored.units
    if units is not None and scored.times is not None and units.max() < SEARCHED_TIME_BLOCKS:
        units = time_blocks(scored.times, SEARCHED_TIME_BLOCKS)
    units = None if units is None else enough_units(units)

    def p_values(weights: Array) -> Array:
        tests = [_p_values(codes, len(cut.names), losses, weights, units) for cut, codes in cuts]
        return np.concatenate([np.empty(0), *tests])

    segments = [(cut, codes, code) for cut, codes in cuts for code in range(len(cut.names))]
    first = p = p_values(weights)
    n_searched, left = int(np.isfinite(first).sum()), weights
    first[[cut.names[code] == OTHERS for cut, _, code in segments]] = np.inf
    found: list[Json] = []
    while n_searched and len(found) < MOST_NAMED and p.min() * n_searched < FALSE_ALARM:
        cut, codes, code = segments[p.argmin()]
        inside = codes == code
        elsewhere = float(np.average(losses[~inside], weights=weights[~inside]))
        worse = {"others": max(elsewhere, 0.0), "searched": n_searched}
        found.append(
            {
                **_describe(cut, cut.names[code], some_rows(scored, inside), prediction),
                "asked": False,
                "worse": worse,
            }
        )
        left = left * ~inside
        p = np.maximum(first, p_values(left))
    return found


def _p_values(codes: Array, n: int, losses: Array, weights: Array, units: Array | None) -> Array:
    """Test each segment's mean loss against that of all the rows. Those too small to test get infinity."""
    counts, totals = np.bincount(codes, weights > 0, n), np.bincount(codes, weights, n)
    is_tested = (counts >= LEAST_ROWS) & (counts.sum() - counts >= LEAST_ROWS)
    sums = np.bincount(codes, weights * losses, n)
    with np.errstate(divide="ignore", invalid="ignore"):
        own, rest, mean = (
            sums / totals,
            (sums.sum() - sums) / (totals.sum() - totals),
            sums.sum() / totals.sum(),
        )
        terms = [weights, weights * (losses - np.nan_to_num(own)[codes])]
        if units is not None:
            pairs, pair = np.unique(units * n + codes, return_inverse=True)
            terms = [np.bincount(pair, each) for each in terms]
        sizes, squares = (np.bincount(codes if units is None else pairs % n, each**2, n) for each in terms)
        n_units = totals**2 / sizes
        # A segment whose losses happen to be all alike is still as uncertain as rows in general are.
        usual = np.bincount(codes, weights**2, n) * (weights @ (losses - mean) ** 2) / totals.sum()
        error = np.sqrt(np.maximum(squares * n_units / (n_units - 1), usual)) / totals
        p = stdtr(np.maximum(n_units - 1, 1e-3), (mean - own) / error)
    is_worse = (own >= CLEARLY_WORSE * rest) & (own > 1e-12) & np.isfinite(p)
    return np.where(is_tested, np.where(is_worse, p, 1.0), np.inf)


def some_rows(scored: Assessment, chosen: Array) -> Assessment:
    rows = scored.outcomes
    outcomes = replace(rows, y=rows.y[chosen], predicted=rows.predicted[chosen], weights=rows.weights[chosen])
    units = None if scored.units is None else scored.units[chosen]
    times = None if scored.times is None else scored.times[chosen]
    return Assessment(scored.task, NO_INPUTS, replace(outcomes, exposures=None), units, times)
