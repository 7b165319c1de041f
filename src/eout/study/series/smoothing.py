"""Exponential smoothing of many series. A grid of settings runs side by side, and is averaged by likelihood."""

import itertools
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit import kernel

LEVEL_GAINS = (0.01, 0.05, 0.12, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
TEMPERATURE = 2.0  # Flattens the likelihood, since errors one period ahead are not all that matters.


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
    """`values` is series x periods, with NaN for gaps. Column t has the season's phase t % its length."""
    states, seasons = np.zeros((len(values), 6)), np.zeros(season.shape)
    inputs = map(as_input, (values, weights, season, slopes, is_multiplicative, grid))
    _smooth(*[*inputs, damping, TEMPERATURE, states, seasons])
    return Smoothed._make([*states.T, seasons])


@kernel
def _smooth(  # type: ignore[no-untyped-def]
    values, weights, first_season, slopes, is_multiplicative, grid, damping, temperature, states, seasons
):
    n_phases, n_settings = first_season.shape[1], grid.shape[1]
    level, trend = np.empty(n_settings), np.empty(n_settings)
    squares, errors = np.empty(n_settings), np.empty(n_settings)
    season = np.empty((n_phases, n_settings))
    level_gain, trend_gain, season_gain, drift = grid[0], grid[1], grid[2], grid[3]
    for i in range(len(values)):
        multiplies, slope, n_seen = is_multiplicative[i] > 0, slopes[i], 0
        for k in range(n_settings):
            level[k] = trend[k] = squares[k] = errors[k] = 0.0
            for phase in range(n_phases):
                season[phase, k] = first_season[i, phase]
        for t in range(values.shape[1]):
            y, weight, now = values[i, t], weights[i, t], season[t % n_phases]
            if n_seen:
                for k in range(n_settings):
                    trend[k] *= damping
                    level[k] += trend[k] + drift[k] * slope
            if y != y:
                continue
            n_seen += 1
            least_gain = 1.0 / n_seen  # The level starts as a running mean, so it needs no first guess.
            if n_seen == 1:
                for k in range(n_settings):
                    level[k] = y / (1 + now[k]) if multiplies else y - now[k]
                continue
            for k in range(n_settings):
                factor = 1 + now[k] if multiplies else 1.0
                error = y - (level[k] * factor if multiplies else level[k] + now[k])
                errors[k] = error
                squares[k] += (error * weight) ** 2
                step = error / factor
                base = max(level[k], 0.25 * y / factor) if multiplies else 1.0
                now[k] += season_gain[k] * (max(error / base, -factor) if multiplies else error)
                level[k] += max(level_gain[k], least_gain) * step
                trend[k] += trend_gain[k] * step
        least, total = np.inf, 0.0
        for k in range(n_settings):
            least = min(least, squares[k])
        for k in range(n_settings):
            share = ((least + 1e-300) / (squares[k] + 1e-300)) ** (0.5 * n_seen / temperature)
            total += share
            states[i, 0] += share * level[k]
            states[i, 1] += share * trend[k]
            states[i, 2] += share * drift[k] * slope
            states[i, 3] += share * (level_gain[k] + 3 * trend_gain[k])
            states[i, 4] += share * squares[k]
            states[i, 5] += share * errors[k]
            for phase in range(n_phases):
                seasons[i, phase] += share * season[phase, k]
        for column in range(6):
            states[i, column] /= total
        for phase in range(n_phases):
            seasons[i, phase] /= total
