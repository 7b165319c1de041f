"""Whether a table in time is a set of series: which columns name them, and the calendar that they keep."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import listed
from eout.model.calendar import DAY, HOUR, LEAD, WEEK, Calendar, months_of
from eout.model.panel import SeriesLayout
from eout.study.data.roles import Roles
from eout.study.options import Options
from eout.table.cells import Numbers
from eout.table.columns import Column
from eout.table.inference.numeric_times import time_spelling, to_seconds
from eout.table.keys import value_codes
from eout.table.parse import parse_columns
from eout.table.table import Table

LEAST_PERIODS = 6
LEAST_MEMORYLESS_ROWS = 200
MOST_REPEATS = 0.02  # Of the rows: a few may share their series and period, as when the clocks go back.
LEAST_REGULAR = 0.5  # Of the steps from a row to its series' next: so many must be one period long.
MOST_KEYS, MOST_KEY_CANDIDATES = 3, 12
SCREENED_ROWS = 5000
LONGEST_SEASON = 400
LONGEST_UNDATED_SEASON = 60
HORIZONS = {"year": 3, "quarter": 4, "month": 12, "week": 13, "day": 14, "hour": 24}
OTHER_HORIZON = 12
YEAR = 365.25 * DAY
CYCLES = {"hour": DAY, "weekday": WEEK, "day of month": YEAR / 6, "month": YEAR, "day of year": YEAR}


def find_layout(
    table: Table, roles: Roles, options: Options, time: Column, y: Array | None
) -> SeriesLayout | None:
    """Return the layout if each series has one row a period. `y` is None where the target is classes."""
    obstacle = _obstacle(roles, options, time, y)
    if obstacle is None:
        assert y is not None
        times = parse_columns(table, [time]).values[time.name]
        spelling = "" if time.kind == "date" else time_spelling(times)
        unit = "second" if time.kind == "date" else {"": "number", "yyyy": "year"}.get(spelling, "second")
        spelling = spelling if unit == "second" else ""
        moments = to_seconds(times, spelling) if spelling else times
        for keys, series in _keys(table, roles, moments):
            if calendar := _calendar(moments, series, unit, is_asked=bool(roles.series)):
                periods = calendar.periods(moments)
                season = _season(calendar, series, periods, y)
                may_be_events = not keys and options.horizon is None and len(table.names) > 2
                if may_be_events and _is_memoryless(y[np.argsort(periods, kind="stable")], season):
                    return None
                calendar = dataclasses.replace(calendar, season=season, spelling=spelling)
                return SeriesLayout(
                    time.name,
                    keys,
                    calendar,
                    _horizon(calendar, periods, options),
                    _parts(time, times, calendar),
                )
        names = listed([repr(name) for name in roles.series])
        obstacle = (
            f"it takes one row for each {names + ' and ' if names else 'series and '}{time.name!r}, over at "
            f"least {LEAST_PERIODS} training periods. Add up the rows of each period first"
        )
    if roles.series or options.horizon is not None:
        raise InputError(f"--{'series' if roles.series else 'horizon'} cannot be used here: {obstacle}.")
    return None


def _obstacle(roles: Roles, options: Options, time: Column, y: Array | None) -> str | None:
    if y is None:
        return (
            f"it forecasts numbers, and {roles.target!r} was read as classes. Add --task count or regression"
        )
    if time.kind not in ("date", "number") or time.name in roles.dropped:
        return f"it needs {time.name!r} as an input, and as dates or numbers"
    others = {
        "--group": roles.group,
        "--exposure": roles.exposure,
        "--population": options.population is not None,
        "--increasing": options.increasing,
        "--decreasing": options.decreasing,
        "--max-columns": options.max_columns,
        "--prefer readable": options.prefer == "readable",
        "baselines": options.baselines,
    }
    return next((f"it does not go with {name}" for name, is_given in others.items() if is_given), None)


def _keys(table: Table, roles: Roles, times: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Yield the smallest sets of columns that tell the rows of one time apart, and each row's series."""
    if roles.series:
        yield roles.series, combined_codes([value_codes(table, name) for name in roles.series], len(times))
        return
    moments = np.unique_inverse(times).inverse_indices
    # Whole times are screened, since only rows of one time can clash.
    some = np.flatnonzero((moments.max() - moments) % (len(times) // SCREENED_ROWS + 1) == 0)
    codes = {}
    for name in table.names:
        if name not in (roles.target, roles.time, roles.weight, *roles.dropped):
            values = value_codes(table, name)
            if 1 < len(np.unique(values)) <= len(values) // 2:
                codes[name] = values
    # Of two columns that name the same series, labels are likelier to be the name than numbers are.
    names = sorted(codes, key=lambda name: (len(np.unique(codes[name])), _is_measure(table, name)))
    sets = (
        keys
        for size in range(MOST_KEYS + 1)
        for keys in itertools.combinations(names[: MOST_KEY_CANDIDATES if size > 1 else None], size)
    )

    def is_unique(keys: Sequence[str]) -> bool:
        cells = combined_codes([moments[some], *(codes[name][some] for name in keys)], len(some))
        return bool(cells.max() + 1 >= (1 - MOST_REPEATS) * len(some))

    for keys in itertools.islice(filter(is_unique, sets), MOST_KEY_CANDIDATES):
        yield keys, combined_codes([codes[name] for name in keys], len(times))


def _is_measure(table: Table, name: str) -> bool:
    cells = table.column(name)
    return isinstance(cells, Numbers) and bool(np.any(cells.values % 1 != 0))


def combined_codes(columns: Sequence[Array], n_rows: int) -> Array:
    combined = np.zeros(n_rows, dtype=np.int64)
    for codes in columns:
        combined = np.unique_inverse(combined * (codes.max() + 2) + codes).inverse_indices
    return combined


def _steps(values: Array, series: Array) -> Array:
    order = np.lexsort((values, series))
    return np.diff(values[order])[np.diff(series[order]) == 0]


def _calendar(times: Array, series: Array, unit: str, is_asked: bool) -> Calendar | None:
    """Return the longest period that the rows keep to. Series that were asked for may be mostly gaps."""
    steps = _steps(times, series)
    if not (steps > 0).any():
        return None
    steps = steps[steps > 0]
    usual, short = np.quantile(steps, [0.5, 0.1], method="lower").tolist()
    for step in dict.fromkeys([usual, short, float(steps.min())]):
        calendar = _calendar_of(times, unit, step, steps)
        periods = calendar.periods(times)
        moves = _steps(periods, series)
        if (
            np.sum(moves == 0) <= MOST_REPEATS * len(times)
            and (is_asked or np.sum(moves == 1) >= LEAST_REGULAR * len(times))
            and len(np.unique(periods)) >= LEAST_PERIODS
        ):
            return calendar
    return None


def _calendar_of(times: Array, unit: str, step: float, steps: Array) -> Calendar:
    first = float(times.min())
    if unit != "second":  # Rounded fractions, such as 1990.083, would add up to a drift.
        alike = float(steps[np.abs(steps / step - 1) < 0.25].mean())
        return Calendar(unit, first, step if step.is_integer() else alike)
    months = round(step / (YEAR / 12))
    if (
        months
        and abs(step - months * YEAR / 12) < 3.5 * DAY
        and np.ptp(steps[steps < 1.2 * step]) + (months > 1)
    ):
        return Calendar("month", float(months_of(times).min()), float(months))
    if step < 0.75 * DAY:
        return Calendar(unit, first, float(round(step) or step))
    days = round(step / DAY)
    return Calendar(unit, (first + LEAD) // DAY * DAY if days == 1 else first, days * DAY)


def _season(calendar: Calendar, series: Array, periods: Array, y: Array) -> int:
    """Return the calendar's own cycle, or for plain numbers the lag at which the steps repeat."""
    if calendar.unit == "year":
        return 1
    if calendar.unit == "month":
        return int(12 // calendar.step) if 12 % calendar.step == 0 else 1
    if calendar.unit == "number":
        per_unit = round(1 / calendar.step)
        return per_unit if per_unit in (4, 12, 52) else _repeating_lag(series, periods, y)
    if calendar.step > DAY:
        return {WEEK: 52, 2 * WEEK: 26, 4 * WEEK: 13}.get(calendar.step, 1)
    lengths = [cycle / calendar.step for cycle in (WEEK, DAY, HOUR)]
    fitting = [int(n) for n in lengths if n.is_integer() and 1 < n <= LONGEST_SEASON]
    return next((n for n in fitting if np.ptp(periods) >= 3 * n), fitting[-1] if fitting else 1)


def _repeating_lag(series: Array, periods: Array, y: Array) -> int:
    order = np.lexsort((periods, series))[-200_000:]
    series, periods, steps = series[order], periods[order], np.diff(y[order], prepend=0.0)
    is_step = (np.diff(series, prepend=-1) == 0) & (np.diff(periods, prepend=0) == 1)
    counts = np.maximum(np.bincount(series, is_step), 1)
    steps = (steps - (np.bincount(series, steps * is_step) / counts)[series]) * is_step
    steps /= np.sqrt(np.bincount(series, steps**2) / counts)[series] + 1e-300
    lags = np.arange(1, min(LONGEST_UNDATED_SEASON, int(np.ptp(periods)) // 2) + 2)
    likeness = np.zeros(len(lags))
    for lag in lags[lags < len(steps)]:
        is_pair = (series[lag:] == series[:-lag]) & (periods[lag:] - periods[:-lag] == lag)
        likeness[lag - 1] = (steps[lag:] * steps[:-lag]) @ is_pair / max(is_step.sum(), 1)
    is_peak = (likeness[1:-1] > likeness[:-2]) & (likeness[1:-1] > likeness[2:])
    peaks = likeness[1:-1] * is_peak
    doubled = likeness[3::2]  # A season comes round again, which a shock that several series shared does not.
    peaks[: len(doubled)] *= (doubled > 0.25 * peaks[: len(doubled)])[: len(peaks)]
    if not len(peaks) or peaks.max() < max(0.05, 4 / np.sqrt(max(is_step.sum(), 1))):
        return 1
    return 2 + int(np.argmax(peaks >= 0.85 * peaks.max()))  # Its multiples repeat about as well.


def _is_memoryless(y: Array, season: int) -> bool:
    """Say whether a long series' past clearly tells nothing of it. Smoothing would then only add noise."""
    if len(y) < max(LEAST_MEMORYLESS_ROWS, 2 * season):
        return False
    y = (y - y.mean()) / (y.std() or 1.0)
    *near, seasonal = (y[lag:] @ y[:-lag] / np.sqrt(len(y)) for lag in (*range(1, 11), season))
    return bool(max(abs(near[0]), seasonal, sum(near) / np.sqrt(len(near))) < 3)  # Standard errors.


def _horizon(calendar: Calendar, periods: Array, options: Options) -> int:
    n_periods = int(np.ptp(periods)) + 1
    if options.horizon is None:
        usual = HORIZONS.get(calendar.period_name, calendar.season if calendar.season > 1 else OTHER_HORIZON)
        return max(1, min(usual, n_periods // 5))
    if options.horizon > n_periods // 2:
        raise InputError(
            f"--horizon {options.horizon} is too far: the training rows span {n_periods:,} "
            f"{calendar.period_name}s, and a backtest can look at most half as far ahead."
        )
    return int(options.horizon)


def _parts(time: Column, times: Array, calendar: Calendar) -> tuple[str, ...]:
    """Return the date parts that came round twice. Any other would only tell early rows from late ones."""
    if time.kind != "date" or calendar.unit == "month":  # The place in the season says all that they would.
        return ()
    return tuple(part for part, cycle in CYCLES.items() if np.ptp(times) >= 2 * cycle)
