"""The error in the next period, from the errors in earlier ones.

More rows of one period say nothing of how periods differ, so this is a prediction interval for one more period.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from eout.tasks.metrics import Metric, Outcomes, Undefined
from eout.theory.intervals import Spread, loss_interval, share_interval

LEAST_WINDOWS = 1.5
PRIOR_WINDOWS = 2.0  # The spread within a window counts as much as the differences between so many.
# From one window to the next, which also looks further ahead, being a share of a longer history.
LEAST_RISE, MOST_RISE = 1.1, 2.0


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
        scores = []
        for window in self.windows:
            with contextlib.suppress(Undefined):
                scores.append(metric.score(window).value)
        if (n := min(self.n_apart, len(scores))) < LEAST_WINDOWS:
            return None
        if not metric.is_share and estimate <= 0:
            return 0.0, max(scores)
        # Losses grow and shrink by factors, so they are compared as logs.
        values = (
            np.array(scores) if metric.is_share else estimate * np.log(np.maximum(scores, 1e-3 * estimate))
        )
        within = standard_error**2 * self.n_scored
        variance = max(within, (n * values.var() + PRIOR_WINDOWS * within) / (n - 1 + PRIOR_WINDOWS))
        spread = Spread(float(np.sqrt(variance * (1 + 1 / n))), n - 1 + PRIOR_WINDOWS, 0.0)

        def around(centre: float) -> tuple[float, float]:
            if metric.is_share:
                return share_interval(min(centre, 1.0), spread, most_rows / self.n_scored / 2, delta)
            low, high = loss_interval(estimate, spread, delta)
            return low * centre / estimate, high * centre / estimate

        centres = [estimate, scores[0], float(np.median(scores))]
        if (
            not metric.is_share
        ):  # Errors that have been growing, as they do with the level, may go on doing so.
            rise = np.polyfit(np.linspace(n - 1, 0, len(scores)), values / estimate, 1)[0]
            centres.append(max(centres) * float(np.clip(np.exp(rise), LEAST_RISE, MOST_RISE)))
        return around(min(centres))[0], around(max(centres))[1]
