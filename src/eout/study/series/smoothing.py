"""Exponential smoothing of many series. A grid of settings runs side by side, and is averaged by likelihood."""

import itertools
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel

LEVEL_GAINS = (0.01, 0.05, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
TEMPERATURE = 2.0  # Flattens the likelihood, since errors one period ahead are not all that matters.
LANES = 256  # The most settings.
LEVEL_GAIN, TREND_GAIN, SEASON_GAIN, DRIFT, LEVEL, TREND, NOW, SQUARES, ERROR, STEP = range(
    0, 10 * LANES, LANES
)


class Smoothed(NamedTuple):
    level: Array
    trend: Array
    drift: Array
    persistence: Array
    squares: Array  # The sum of the weighted, squared errors one period ahead.
    last_error: Array
    season: Array


def settings_grid(
    trend_gains: tuple[float, ...], season_gains: tuple[float, ...], drifts: tuple[float, ...]
) -> Array:
    """Return 4 x settings: the gains of level, trend and season, and the share of the long-run slope."""
    level, trend, season, drift = np.array(
        list(itertools.product(LEVEL_GAINS, trend_gains, season_gains, drifts))
    ).T
    return np.array([level, level * trend, (1 - level) * season, drift])


def smooth(
    values: Array,
    weights: Array,
    season: Array,
    slopes: Array,
    is_multiplicative: Array,
    grid: Array,
    damping: float,
) -> Smoothed:
    """The first two, and `slopes`, are series x periods, with NaN for gaps. Column t has phase t % the season."""
    assert grid.shape[1] <= LANES
    states, seasons = np.zeros((len(values), 6)), np.zeros(season.shape)
    inputs = map(as_input, (values, weights, season, slopes, is_multiplicative, grid))
    _smooth(*[*inputs, damping, TEMPERATURE, states, seasons])
    return Smoothed._make([*states.T, seasons])


@kernel
def _smooth(  # type: ignore[no-untyped-def]
    values, weights, first_season, slopes, is_multiplicative, grid, damping, temperature, states, seasons
):
    n_phases, n_settings = first_season.shape[1], grid.shape[1]
    # With one array and fixed offsets the compiler can see that nothing overlaps, and vectorises the settings.
    w, season = np.zeros(STEP + LANES), np.empty((n_phases, n_settings))
    for k in range(n_settings):
        w[DRIFT + k] = grid[3, k]
        w[LEVEL_GAIN + k], w[TREND_GAIN + k], w[SEASON_GAIN + k] = grid[0, k], grid[1, k], grid[2, k]
    for i in range(len(values)):
        multiplies, n_seen = is_multiplicative[i] > 0, 0
        for k in range(n_settings):
            w[LEVEL + k] = w[TREND + k] = w[SQUARES + k] = w[ERROR + k] = 0.0
        for phase in range(n_phases):
            for k in range(n_settings):
                season[phase, k] = first_season[i, phase]
        for t in range(values.shape[1]):
            y, weight, slope, phase = values[i, t], weights[i, t], slopes[i, t], t % n_phases
            if n_seen:
                for k in range(n_settings):
                    w[TREND + k] *= damping
                    w[LEVEL + k] += w[TREND + k] + w[DRIFT + k] * slope
            if y != y:
                continue
            n_seen += 1
            if n_seen == 1:
                first = first_season[i, phase]
                for k in range(n_settings):
                    w[LEVEL + k] = y / (1 + first) if multiplies else y - first
                continue
            for k in range(n_settings):
                w[NOW + k] = season[phase, k]
            if multiplies:
                for k in range(n_settings):
                    level, factor = w[LEVEL + k], 1 + w[NOW + k]
                    adjusted = y / factor
                    w[ERROR + k] = error = y - level * factor
                    w[SQUARES + k] += (error * weight) * (error * weight)
                    w[NOW + k] += w[SEASON_GAIN + k] * (y / max(level, 0.25 * adjusted) - factor)
                    w[STEP + k] = adjusted - level
            else:
                for k in range(n_settings):
                    w[ERROR + k] = w[STEP + k] = error = y - w[LEVEL + k] - w[NOW + k]
                    w[SQUARES + k] += (error * weight) * (error * weight)
                    w[NOW + k] += w[SEASON_GAIN + k] * error
            least_gain = 1.0 / n_seen  # The level starts as a running mean, so it needs no first guess.
            for k in range(n_settings):
                w[LEVEL + k] += max(w[LEVEL_GAIN + k], least_gain) * w[STEP + k]
                w[TREND + k] += w[TREND_GAIN + k] * w[STEP + k]
            for k in range(n_settings):
                season[phase, k] = w[NOW + k]
        least, total = np.inf, 0.0
        for k in range(n_settings):
            least = min(least, w[SQUARES + k])
        for k in range(n_settings):
            share = ((least + 1e-300) / (w[SQUARES + k] + 1e-300)) ** (0.5 * n_seen / temperature)
            total += share
            states[i, 0] += share * w[LEVEL + k]
            states[i, 1] += share * w[TREND + k]
            states[i, 2] += share * w[DRIFT + k] * slopes[i, -1]
            states[i, 3] += share * (w[LEVEL_GAIN + k] + 3 * w[TREND_GAIN + k])
            states[i, 4] += share * w[SQUARES + k]
            states[i, 5] += share * w[ERROR + k]
            for phase in range(n_phases):
                seasons[i, phase] += share * season[phase, k]
        for column in range(6):
            states[i, column] /= total
        for phase in range(n_phases):
            seasons[i, phase] /= total
