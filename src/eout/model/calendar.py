"""Times as numbered periods."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.table.inference.numeric_times import to_seconds

HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0
LEAD = 3 * HOUR  # A midnight that was moved by summer time stays in its own day and month.
FARTHEST = 2.0**40
PERIOD_NAMES: dict[str, dict[float, str]] = {
    "month": {12: "year", 3: "quarter", 1: "month"},
    "second": {WEEK: "week", DAY: "day", HOUR: "hour", 60: "minute"},
    "year": {1: "year"},
    "number": {},
}


@dataclass(frozen=True)
class Calendar:
    unit: str  # Of `start` and `step`: one of PERIOD_NAMES.
    start: float
    step: float
    season: int = 1  # The periods in one cycle.
    spelling: str = ""  # Where the column holds numbers that stand for dates, such as "unix ms".

    def periods(self, times: Array) -> Array:
        times = to_seconds(times, self.spelling) if self.spelling else times
        times = months_of(times) if self.unit == "month" else times + LEAD * (self.period_name == "day")
        steps = np.nan_to_num((times - self.start) / self.step).clip(-FARTHEST, FARTHEST)
        # A month, and a day, hold every moment up to their end.
        holds_moments = self.unit == "month" or self.period_name == "day"
        return (np.floor(steps + 1e-9) if holds_moments else np.round(steps)).astype(np.int64)

    def times(self, periods: Array) -> Array:
        """Return when each period starts: in seconds since 1970 if it is dated."""
        times = self.start + self.step * periods
        if self.unit != "month":
            return times
        return times.astype(np.int64).astype("M8[M]").astype("M8[s]").astype(float)

    def spare_working_days(self, periods: Array) -> Array:
        """Return by what share each run of months has more days from Monday to Friday than usual."""
        first, stop = (
            self.times(periods.clip(-1e5, 1e5) + k).astype("M8[s]").astype("M8[D]") for k in (0, 1)
        )
        return np.busday_count(first, stop) / (stop - first).astype(float) * 7 / 5 - 1

    @property
    def is_dated(self) -> bool:
        return self.unit in ("month", "second")

    @property
    def period_name(self) -> str:
        return PERIOD_NAMES[self.unit].get(self.step, "period")

    @property
    def year(self) -> int:
        """The periods in the whole weeks of a year, where that is a second and longer cycle; else 0."""
        return 364 if self.period_name == "day" else 0


def months_of(seconds: Array) -> Array:
    moments = np.nan_to_num(seconds + LEAD).clip(-FARTHEST, FARTHEST).astype(np.int64)
    return moments.astype("M8[s]").astype("M8[M]").astype(float)
