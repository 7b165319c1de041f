"""Each series' state at an origin. Nothing later than the origin is read, so no feature can know of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.model.calendar import DAY, Calendar
from eout.model.inputs import Inputs
from eout.model.panel import Panel
from eout.model.states import TREND_DAMPING, States, with_drivers
from eout.study.series.decompose import (
    TINY,
    by_phase,
    driver_effects,
    known_mean,
    moving_mean,
    phase_means,
    shared_season,
    shrunk_season,
    slopes,
)
from eout.study.series.smoothing import settings_grid, smooth

LEAST_WINDOW, WINDOW_SEASONS = 400, 8
BLOCK_CELLS = 2**19
OVERHEAD_CELLS = 6000
PRIOR_ERRORS = 2  # A short series' noise leans on the others' as if on so many errors of its own.
LEAST_PERSISTENCE = 0.05
LEAST_LATELY, LATELY_SHARE = 24, 0.6
SEASON_GAINS, TREND_GAINS = (0.0, 0.15, 0.35), (0.0, 0.05, 0.2)
# For each of the METHODS, the shares of the long-run slope that may carry on.
DRIFTS = (0.5,), (0.0, 1.0), (0.0, 1.0)

Fields = dict[str, Array]


@dataclass(frozen=True, eq=False)
class History:
    """Rows of series, in any order."""

    calendar: Calendar
    n_series: int
    series: Array  # Numbered from 0.
    periods: Array
    y: Array
    drivers: Array  # Rows x drivers: the other columns, as numbers.

    @classmethod
    def of(cls, panel: Panel, inputs: Inputs, y: Array) -> Self:
        drivers = panel.others(inputs)[:, : panel.n_drivers]
        return cls(
            panel.layout.calendar, len(panel.ids), panel.series(inputs), panel.periods(inputs), y, drivers
        )

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            series=self.series[rows],
            periods=self.periods[rows],
            y=self.y[rows],
            drivers=self.drivers[rows],
        )

    @cached_property
    def cells(self) -> int:
        """About how many values `states_at` reads, with an allowance for its overhead."""
        width = min(int(np.ptp(self.periods)) + 1, max(LEAST_WINDOW, WINDOW_SEASONS * self.calendar.season))
        return OVERHEAD_CELLS + len(np.unique(self.series)) * width * (4 + self.drivers.shape[1]) // 4

    @cached_property
    def _index(self) -> tuple[Array, Array, Array]:
        """The rows by series and period, a rising number for each of them, and the distinct periods."""
        distinct, ranks = np.unique(self.periods, return_inverse=True)
        places = self.series * len(distinct) + ranks
        order = np.argsort(places, kind="stable")
        return order, places[order], distinct

    def states_at(self, origin: int) -> States:
        """Return what was known of every series once the period `origin` was over."""
        order, places, distinct = self._index
        firsts = np.arange(self.n_series) * len(distinct)
        starts, stops = places.searchsorted([firsts, firsts + distinct.searchsorted(origin, "right")])
        known = np.flatnonzero(stops > starts)
        starts, stops, n_phases = starts[known], stops[known], self.calendar.season
        last = self.periods[order[stops - 1]]
        longest = int((last - self.periods[order[starts]]).max()) + 1
        width = -(-min(longest, max(LEAST_WINDOW, WINDOW_SEASONS * n_phases)) // n_phases) * n_phases
        step = max(1, BLOCK_CELLS // (width * (1 + self.drivers.shape[1])))
        blocks = [
            _fit(*self._windows(starts[some], stops[some], last[some], width), last[some], self.calendar)
            for some in np.array_split(np.arange(len(known)), -(-len(known) // step))
        ]
        fields = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
        fields["noise"] = _steadied_noise(fields)
        is_current = last == last.max()
        fields["last_error"] = (fields["last_error"] / fields["noise"]).clip(-4, 4)
        fields["shared_error"] = is_current * fields["last_error"][is_current].mean()
        fields["overall_mean"] = np.full(len(last), np.average(fields["long_mean"], weights=fields["seen"]))
        position = np.full(self.n_series + 1, len(known))
        position[known] = np.arange(len(known))
        new = _new_series(fields)
        return States(**{name: np.concatenate([fields[name], [new[name]]])[position] for name in fields})

    def _windows(self, starts: Array, stops: Array, last: Array, width: int) -> tuple[Array, Array]:
        """Return the values and drivers of the `width` periods up to each series' last."""
        positions = stops[:, None] + np.arange(-width, 0)
        rows = self._index[0][np.maximum(positions, starts[:, None])]
        columns = self.periods[rows] - last[:, None] + width - 1
        is_inside = columns >= 0
        where, rows = (np.nonzero(is_inside)[0], columns[is_inside]), rows[is_inside]
        values = np.full((len(last), width), np.nan)
        drivers = np.full((*values.shape, self.drivers.shape[1]), np.nan)
        values[where], drivers[where] = self.y[rows], self.drivers[rows]
        return values, drivers


def _fit(raw: Array, drivers: Array, last: Array, calendar: Calendar) -> Fields:
    n_phases, width = calendar.season, raw.shape[1]
    recent = 4 * n_phases if calendar.year else max(n_phases, 4)
    usual, variation, effects = np.zeros((3, len(raw), drivers.shape[2]))
    values, is_relative = raw, np.zeros(len(raw), dtype=bool)
    if drivers.size:
        lately = drivers[:, -max(recent, 24) :]
        usual = np.where(np.isnan(lately).all(axis=1), known_mean(drivers), known_mean(lately))
        unusual = drivers - usual[:, None]
        variation = np.sqrt(known_mean(unusual**2))
        variation *= variation > 1e-9 * np.abs(usual)
        effects, is_relative = driver_effects(raw, drivers, n_phases)
        driven = (np.nan_to_num(unusual) @ effects[:, :, None])[:, :, 0]
        values = with_drivers(raw, -driven, is_relative[:, None])

    first_phase = (last + 1) % n_phases
    fields = _smoothed(values, first_phase, calendar)
    cycles = by_phase(raw, n_phases)
    latest = cycles.shape[1] - 1 - (~np.isnan(cycles[:, ::-1])).argmax(axis=1)
    last_season = np.take_along_axis(cycles, latest[:, None], axis=1)[:, 0]
    last_season = np.where(np.isnan(last_season), raw[:, -1:], last_season)
    phases = (np.arange(n_phases) - first_phase[:, None]) % n_phases
    changes = values[:, n_phases:] - values[:, : width - n_phases]
    return fields | {
        "last": last,
        "season": np.take_along_axis(fields["season"], phases[:, None], axis=2),
        "last_value": raw[:, -1],
        "recent_mean": known_mean(raw[:, -recent:]),
        "long_mean": known_mean(values),
        "growth": known_mean(changes[:, -recent:]),
        "last_season": np.take_along_axis(last_season, phases, axis=1),
        "last_year": _last_year(values, calendar.year, recent),
        "usual": usual,
        "variation": variation,
        "effects": effects,
        "effects_are_relative": is_relative,
    }


def _smoothed(values: Array, first_phase: Array, calendar: Calendar) -> Fields:
    n_phases, seen = calendar.season, (~np.isnan(values)).sum(axis=1)
    is_positive = np.nanmin(values, axis=1) > 0
    size = known_mean(np.abs(values))[:, None]
    size[size == 0] = 1
    local = moving_mean(values, n_phases if n_phases > 1 else 5)
    # Errors count relative to the level, where there is one. Near zero the overall size stands in.
    reference = np.where(is_positive[:, None], np.maximum(local, 0.05 * size), size)
    relative, amounts = np.zeros((2, len(values), n_phases))
    if n_phases > 1:
        relative = _season((values - local) / reference, first_phase, calendar)
        amounts = relative * known_mean(np.where(np.isnan(values), np.nan, reference))[:, None]
    own = np.where(is_positive[:, None], np.maximum(relative, -0.95), amounts)
    tiled = np.tile(own, values.shape[1] // n_phases)
    factors = np.where(is_positive[:, None], 1 + tiled, 1.0)
    adjusted = np.where(is_positive[:, None], values / factors, values - tiled)
    slope = np.broadcast_to(slopes(adjusted)[:, None], values.shape)
    # What has grown by a steady factor now rises faster than it did on average.
    rate = slopes(np.log(np.where(is_positive[:, None], np.maximum(adjusted, 0.05 * size), 1 + 0 * values)))
    compound = np.where(is_positive[:, None], rate[:, None] * reference, slope)
    weights = 1 / (reference * np.sqrt(np.maximum(factors, 0.1)))
    season_gains = SEASON_GAINS if n_phases > 1 else (0.0,)
    methods = [
        (own, slope, is_positive, settings_grid((0.0,), (0.0,), DRIFTS[0])),
        (own, compound, is_positive, settings_grid(TREND_GAINS, season_gains, DRIFTS[1])),
        (amounts, slope, np.zeros_like(is_positive), settings_grid(TREND_GAINS, season_gains, DRIFTS[2])),
    ]
    fits = [smooth(values, weights, *method, TREND_DAMPING) for method in methods]
    fields = {name: np.stack([getattr(fit, name) for fit in fits], axis=1) for name in fits[0]._fields}
    squares = fields.pop("squares")[:, 1:].mean(axis=1)
    # The season was fitted to these very values, which flatters the errors.
    freedom = np.maximum(seen - 1 - np.minimum(n_phases - 1, seen / 2), 1)
    return fields | {
        "seen": seen.astype(float),
        "is_multiplicative": np.column_stack([flags for _, _, flags, _ in methods]),
        "noise": np.sqrt(squares / freedom * _unrest(adjusted, reference, n_phases)) * reference[:, -1],
        "persistence": np.maximum(fields["persistence"].mean(axis=1), LEAST_PERSISTENCE),
        "last_error": fields["last_error"].mean(axis=1),
    }


def _unrest(values: Array, reference: Array, n_phases: int) -> Array:
    """Return the factor on the variance of a series that has lately been rougher, or calmer, than usual."""
    steps = np.abs(np.diff(values, axis=1, prepend=np.nan)) / reference
    usual, lately = known_mean(steps), steps[:, -max(LEAST_LATELY, n_phases) :]
    is_known = (usual > 0) & ~np.isnan(lately).all(axis=1)
    ratio = np.divide(known_mean(lately), usual, out=np.ones(len(values)), where=is_known)
    return 1 + LATELY_SHARE * (ratio**2 - 1)


def _season(deviations: Array, first_phase: Array, calendar: Calendar) -> Array:
    """Return each series' relative season. It leans on the other series', and a week's on its days'."""
    n_phases = calendar.season
    means, variance = phase_means(deviations, n_phases)
    prior = shared_season(means, variance, first_phase)
    if calendar.unit == "second" and calendar.step < DAY and n_phases * calendar.step > DAY:
        rest = deviations - np.tile(prior, deviations.shape[1] // n_phases)
        daily, doubt = phase_means(rest, n_phases // 7)
        prior = prior + np.tile(shrunk_season(daily, doubt, np.zeros(daily.shape)), 7)
    return shrunk_season(means, variance, prior)


def _last_year(values: Array, year: int, recent: int) -> Array:
    if not year or values.shape[1] < year + 7:
        return np.zeros((len(values), year))
    before = values[:, max(0, values.shape[1] - year - recent) : -year]
    moves = moving_mean(values, 7)[:, -year:] - known_mean(before)[:, None]
    return moves * ~np.isnan(values[:, -year:]) * ~np.isnan(before).all(axis=1, keepdims=True)


def _steadied_noise(fields: Fields) -> Array:
    noise, n_errors = fields["noise"], fields["seen"] - 1
    size = np.maximum(np.abs(fields["long_mean"]), noise)
    if not (varies := noise > 1e-9 * size).any():
        return np.where(size > 0, 0.1 * size, size.max() or 1.0)
    usual = np.where(size > TINY, size * np.median(noise[varies] / size[varies]), noise[varies].min())
    share = PRIOR_ERRORS / (n_errors + PRIOR_ERRORS)
    return np.hypot(
        np.sqrt(1 - share) * noise, np.sqrt(share) * np.where(varies, np.minimum(usual, 3 * noise), usual)
    )


def _new_series(fields: Fields) -> Fields:
    """Return the state of a series without history: the mean of the others, as unsure as they are apart."""
    new = {name: values.mean(axis=0) for name, values in fields.items()}
    factors = np.where(fields["is_multiplicative"], fields["level"], 1.0)
    return new | {
        "last": fields["last"].max(),
        "seen": np.zeros(()),
        "is_multiplicative": np.zeros_like(fields["is_multiplicative"][0]),
        "season": (fields["season"] * factors[:, :, None]).mean(axis=0),
        "noise": np.hypot(new["noise"], fields["level"].std()),
        "effects_are_relative": np.array(True),
        "effects": np.median(fields["effects"] * fields["effects_are_relative"][:, None], axis=0),
        "persistence": np.array(LEAST_PERSISTENCE),
    }
