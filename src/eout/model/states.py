"""What is remembered of each series at one moment, and the features of a later row that follow from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array
from eout.core.stored import require, stored_array

METHODS = ("Theta", "multiplicative smoothing", "additive smoothing")
METHOD_SHARES = np.array([0.25, 0.5, 0.25])
TREND_DAMPING = 0.9
TREND_DOUBT = 0.5  # The share of a trend's rise by which it is usually off.
LARGEST_LOG = 3.0  # Of the factor by which the drivers together move a series.
LARGEST_FEATURE = 10.0  # In units of the scale.
NAIVE_RULES = ("last value", "recent mean", "last season")
RULES = ("constant", *NAIVE_RULES)
# In the order in which `features` makes them. Amounts count in usual errors from the smoothed forecast.
FEATURES = (
    *("periods ahead", *NAIVE_RULES, *METHODS, "long-run mean", "last season with growth"),
    *("season", "trend", "level", "last error", "last error of all series", "last year's move"),
    *("length of history", "place in the season"),
)


@dataclass(frozen=True)
class States:
    """A row for each series, and a last one for a series that is new. Seasons are indexed by period % season."""

    last: Array  # The period of the latest value.
    seen: Array  # How many periods the states rest on.
    level: Array  # Series x methods, as are the next three.
    trend: Array
    drift: Array
    is_multiplicative: Array
    season: Array  # Series x methods x season: an amount, or a share of the level.
    noise: Array  # The usual error one period ahead.
    persistence: Array  # The share of an error that stays in the level.
    last_value: Array
    recent_mean: Array
    long_mean: Array
    overall_mean: Array  # Of all the series.
    growth: Array  # From the season before last to the last.
    last_error: Array  # In units of `noise`.
    shared_error: Array
    last_season: Array  # Series x season.
    last_year: Array  # Series x year: how the weekly mean moved on from this day a year ago.
    usual: Array  # Series x drivers: the other columns' recent means,
    variation: Array  # their standard deviations,
    effects: Array  # and what a unit of each adds to the target,
    effects_are_relative: Array  # or to its log.

    def forecasts(self, series: Array, periods: Array) -> tuple[Array, Array, Array]:
        """Return, as rows x methods, the level, and what the trend and the season add to it."""
        ahead = np.maximum(periods - self.last[series], 0)[:, None]
        # A drift is trusted for about as long again as it was seen.
        drift_damping = 1 - 1 / (self.seen[series, None] + 2)
        level = self.level[series]
        trend = self.trend[series] * _damped(TREND_DAMPING, ahead) + self.drift[series] * _damped(
            drift_damping, ahead
        )
        season = self.season[series, :, periods % self.season.shape[2]]
        return level, trend, season * np.where(self.is_multiplicative[series], level + trend, 1.0)

    def features(
        self, series: Array, periods: Array, drivers: Array, horizon: int, lowest: float
    ) -> tuple[Array, Array, Array, Array]:
        """Return the smoothed forecast, its usual error, the features, and the forecasts of the RULES.

        After FEATURES comes how unusual each driver is. One that is NaN is taken to be as usual.
        """
        ahead, n_phases = periods - self.last[series], self.season.shape[2]
        distance = np.maximum(np.abs(ahead), 1)
        level, trend, season = self.forecasts(series, periods)
        unusual, effects = np.nan_to_num(drivers - self.usual[series]), self.effects[series]
        driven, is_relative = (effects * unusual).sum(axis=1), self.effects_are_relative[series]
        floor = lowest if lowest < 0 else np.maximum(lowest, 0.02 * self.long_mean[series, None])
        methods = np.maximum(
            with_drivers(level + trend + season, driven[:, None], is_relative[:, None]), floor
        )
        offset = methods @ METHOD_SHARES
        unknown = np.linalg.norm(np.isnan(drivers) * effects * self.variation[series], axis=1)
        unknown *= np.where(is_relative, np.abs(offset), 1.0)
        swing = np.where(self.is_multiplicative[series, 1], self.season[series, 1, periods % n_phases], 0)
        noise = self.noise[series] * np.sqrt(np.maximum(1 + swing, 0.1))
        scale = np.hypot(noise * np.sqrt(1 + (distance - 1) * self.persistence[series] ** 2), unknown)
        scale = np.hypot(scale, TREND_DOUBT * (trend @ METHOD_SHARES))
        last_season = self.last_season[series, periods % n_phases]
        rules = [self.last_value[series], self.recent_mean[series], last_season, *methods.T]
        rules += [with_drivers(self.long_mean[series] + season.mean(axis=1), driven, is_relative)]
        rules += [last_season + self.growth[series] * np.ceil(np.minimum(distance, horizon) / n_phases)]
        year = self.last_year.shape[1]
        amounts = [
            season.mean(axis=1),
            trend.mean(axis=1),
            0.1 * offset,
            self.last_error[series] * noise / distance,
            self.shared_error[series] * noise / distance,
            self.last_year[series, (distance - 1) % year] if year else np.zeros(len(series)),
        ]
        spread = self.variation[series]
        unusual *= (noise / scale)[:, None] / np.where(spread > 0, spread, np.inf)
        gaps = (np.column_stack([self.overall_mean[series], *rules]) - offset[:, None]) / scale[:, None]
        sizes = np.column_stack([gaps[:, 1:], *(amount / scale for amount in amounts)])
        features = [
            ahead.clip(1, horizon),
            sizes.clip(-LARGEST_FEATURE, LARGEST_FEATURE),
            np.log1p(np.minimum(self.seen[series], 3 * max(n_phases, 4))),
            periods % n_phases,
            unusual.clip(-LARGEST_FEATURE, LARGEST_FEATURE),
        ]
        return offset, scale, np.column_stack(features), gaps[:, : len(RULES)]

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Array], n_series: int, season: int, year: int, n_drivers: int
    ) -> Self:
        shapes: dict[str, tuple[int, ...]] = {
            **dict.fromkeys(("level", "trend", "drift", "is_multiplicative"), (len(METHODS),)),
            **dict.fromkeys(("usual", "variation", "effects"), (n_drivers,)),
            "season": (len(METHODS), season),
            "last_season": (season,),
            "last_year": (year,),
        }
        types = {"last": np.int64, "is_multiplicative": np.bool_, "effects_are_relative": np.bool_}
        states = cls(
            *(
                stored_array(arrays, name, types.get(name, np.float64), (n_series + 1, *shapes.get(name, ())))
                for name in cls.__dataclass_fields__
            )
        )
        require(states.noise.min() > 0 and states.seen.min() >= 0, "a series' state is out of range")
        return states


def with_drivers(values: Array, driven: Array, is_relative: Array) -> Array:
    return np.where(is_relative, values * np.exp(driven.clip(-LARGEST_LOG, LARGEST_LOG)), values + driven)


def _damped(damping: Array | float, ahead: Array) -> Array:
    return damping * (1 - damping**ahead) / (1 - damping)
