"""The error in the next period, from the errors in earlier ones.

More rows of one period say nothing of how periods differ, so this is a prediction interval for one more period.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.tasks.metrics import Metric, Outcomes, Undefined
from eout.theory.intervals import Spread, loss_interval, share_interval

LEAST_WINDOWS = 1.5
PRIOR_WINDOWS = 2.0  # The spread within a window counts as much as the differences between so many.
# From one window to the next, which also looks further ahead, being a share of a longer history.
LEAST_RISE, MOST_RISE = 1.1, 2.0
LATEST_PART = 4  # One window in so many says how large the errors are now.
ONE_DRAW = 0.7  # About the standard deviation of the log of such an error's size.
STEADY = 0.9  # A correlation with time.


class Backtest(NamedTuple):
    windows: list[Outcomes]  # Each was predicted from the rows before it. The latest comes first.
    n_apart: float  # How many windows that do not overlap they are worth.
    n_scored: float  # How many such windows the estimate covers.

    def followed_by(self, later: "Backtest") -> "Backtest":
        return Backtest([*later.windows, *self.windows], self.n_apart + later.n_apart, later.n_scored)

    def interval(
        self, metric: Metric, estimate: float, standard_error: float, most_rows: float, delta: float
    ) -> tuple[float, float] | None:
        """Return where the next window's score will lie, or None if there are too few windows to say."""
        scores, levels = [], []
        for window in self.windows:
            with contextlib.suppress(Undefined):
                scores.append(metric.score(window).value)
                levels.append(float(np.mean(window.y)))
        if (n := min(self.n_apart, len(scores))) < LEAST_WINDOWS:
            return None
        if not metric.is_share and estimate <= 0:
            return 0.0, max(scores)
        # Losses grow and shrink by factors, so they are compared as logs.
        values = (
            np.array(scores) if metric.is_share else estimate * np.log(np.maximum(scores, 1e-3 * estimate))
        )
        ages = np.linspace(1, n, len(scores))
        growth = 0.0 if metric.is_share else _steady_growth(np.array(levels), ages)
        scatter = min(values.var(), (values + estimate * growth * ages).var())
        within = standard_error**2 * self.n_scored
        variance = max(within, (n * scatter + PRIOR_WINDOWS * within) / (n - 1 + PRIOR_WINDOWS))
        if not metric.is_share:  # The part of the error that a window's rows share is a single draw.
            shared = np.mean([_shared_part(window) for window in self.windows])
            variance = max(variance, float(ONE_DRAW * shared * estimate) ** 2)
        spread = Spread(float(np.sqrt(variance * (1 + 1 / n))), n - 1 + PRIOR_WINDOWS, 0.0)

        def around(centre: float) -> tuple[float, float]:
            if metric.is_share:
                return share_interval(min(centre, 1.0), spread, most_rows / self.n_scored / 2, delta)
            low, high = loss_interval(estimate, spread, delta)
            return low * centre / estimate, high * centre / estimate

        latest = scores[: max(1, len(scores) // LATEST_PART)]
        centres = [estimate, float(np.mean(latest)), float(np.median(scores))]
        if (
            not metric.is_share
        ):  # Errors that have been growing, as they do with the level, may go on doing so.
            rise = np.polyfit(-ages, values / estimate, 1)[0]
            centres.append(max(centres) * float(np.clip(np.exp(max(rise, growth)), LEAST_RISE, MOST_RISE)))
            centres.append(float(np.mean(scores * np.exp(growth * ages))))
        return around(min(centres))[0], around(max(centres))[1]


def _shared_part(window: Outcomes) -> float:
    if window.predicted.ndim > 1:
        return 0.0
    errors = window.y - window.predicted
    return float(errors.mean() ** 2 / (np.mean(errors**2) or 1.0))


def _steady_growth(levels: Array, ages: Array) -> float:
    """Return by how much the log of a growing amount rises from one window to the next, or else 0."""
    if levels.min() <= 0 or not np.ptp(levels) or np.corrcoef(-ages, np.log(levels))[0, 1] < STEADY:
        return 0.0
    return float(min(np.polyfit(-ages, np.log(levels), 1)[0], np.log(MOST_RISE)))
