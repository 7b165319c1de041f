"""Two sets of predictions of the same rows. Their shared luck cancels, so the gap is surer than either score."""

import math
from collections.abc import Sequence

from scipy.special import ndtri

from eout.study.evaluation.assess import Assessment, Json
from eout.tasks import METRICS
from eout.tasks.metrics import Metric, Undefined
from eout.tasks.ranking import auc, macro_auc
from eout.theory.intervals import difference_interval

POWER = 0.8
UNSEEN_DISAGREEMENTS = 2.0  # Two models that happen to agree on these rows need not agree on all.
MOST_ROWS = 1e12


def compare(names: Sequence[str], ours: Assessment, theirs: Assessment, metrics: Sequence[str]) -> Json:
    """Return the first one's score less the second's, by each of the metrics. The first metric is the headline."""
    gaps = {name: _difference(names, ours, theirs, METRICS[name]) for name in dict.fromkeys(metrics)}
    return {
        "prediction": names[0],
        "against": names[1],
        "metric": metrics[0],
        **gaps[metrics[0]],
        "metrics": gaps,
    }


def _difference(names: Sequence[str], ours: Assessment, theirs: Assessment, metric: Metric) -> Json:
    unknown = {"estimate": None, "low": None, "high": None, "exact": False, "better": None, "more_rows": None}
    try:
        gap, spread, most_rows = ours.paired(theirs.outcomes, metric)
    except Undefined as reason:
        return unknown | {"reason": str(reason)}
    if ours.n_rows < 2 or spread.standard_error > 1e100:
        return unknown | {"estimate": gap, "reason": "there are too few rows"}
    error, z = spread.standard_error, float(ndtri(1 - ours.delta / 2))
    if metric.is_share:
        is_of_pairs = metric.score in (
            auc,
            macro_auc,
        )  # These move by a pair of rows at a time, and not by a row.
        error = math.hypot(error, UNSEEN_DISAGREEMENTS**0.5 / most_rows ** (1.5 if is_of_pairs else 1))
    low, high = difference_interval(gap, spread._replace(standard_error=error), ours.delta)
    # A sample tends to lack the long tail, so that side gets the first term of the Edgeworth series.
    reach = spread.skew * (2 * z**2 + 1) / 6 * spread.standard_error
    low, high = low + min(reach, 0.0), high + max(reach, 0.0)
    if metric.is_share:
        low, high = max(low, -1.0), min(high, 1.0)
    found = unknown | {"estimate": gap, "low": low, "high": high}
    if not metric.is_a_goal:
        return found
    if low > 0 or high < 0:
        return found | {"better": names[(gap > 0) != metric.higher_is_better]}
    # How many rows would probably show a gap of this size, if it is real.
    towards_zero = gap - low if gap > 0 else high - gap
    times = (towards_zero * (1 + ndtri(POWER) / z) / abs(gap)) ** 2 if abs(gap) > 1e-100 else math.inf
    more = ours.n_rows * (times - 1)
    return found | {"more_rows": math.ceil(float(f"{more:.2g}")) if more < MOST_ROWS else None}
