"""Features for the models that are linear in their weights: plain, additive and polynomial."""

import math
from itertools import combinations_with_replacement, compress

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.encoder import Encoder, Scaled
from eout.study.data.problem import Problem
from eout.study.features.summary import NumberSummary, flag_terms, shared, summarise_numbers

MOST_FLAGS = 1000
MOST_FLAG_CELLS = 10**8
LARGE_TABLE_FLAGS = 300  # Fixed, so that a sample's matrix is as wide as was planned for.
FARTHEST = 1e4  # Deviations from the mean. Keeps a wild new value within the range of float32.
# Eases the penalty on the slope in time, which ramps would otherwise share and then drop.
TREND_SCALE = 5.0
TAMED_SHARE = 0.003
MOST_RAMPS = 320
MOST_RAMP_WEIGHTS = 1800  # Over all the classes.
MOST_RAMPS_EACH = 31
RAMP_HEIGHT = 0.6  # Against 1 for a deviation of the straight term: how readily a curve bends.


def linear_encoder(problem: Problem, context: Context) -> Encoder:
    numbers = shared(summarise_numbers, problem, context)
    straight = _standardised(numbers, *_far_bounds(numbers))
    return Encoder((straight, *_flags(problem, context)))


def tamed_encoder(problem: Problem, context: Context) -> Encoder:
    """The linear features with outliers drawn in, for a line that other models build on."""
    numbers = shared(summarise_numbers, problem, context)
    # Without the calendar, the seasons would tilt the trend.
    calendar = _ramps(numbers, numbers.is_date_part, MOST_RAMPS_EACH)
    return Encoder((_tamed(numbers), calendar, *_flags(problem, context)))


def additive_encoder(problem: Problem, context: Context) -> Encoder:
    """A broken line for each number: flat past the training range, except along time."""
    numbers = shared(summarise_numbers, problem, context)
    n_ramps = min(MOST_RAMPS, MOST_RAMP_WEIGHTS // max(1, problem.n_classes))
    n_each = min(MOST_RAMPS_EACH, len(problem) // 25 + 2, max(2, n_ramps // max(1, len(numbers.columns))))
    ramps = _ramps(numbers, np.ones(len(numbers.columns), dtype=bool), n_each)
    return Encoder((_tamed(numbers), ramps, *_flags(problem, context)))


def polynomial_encoder(problem: Problem, context: Context, degree: int) -> Encoder:
    numbers = shared(summarise_numbers, problem, context)
    reach = numbers.high / 4 - numbers.low / 4  # Powers of a value far outside the data would swamp the rest.
    straight = _standardised(numbers, *_widened(numbers.low, numbers.high, reach))
    products = [
        (*factors, *[-1] * (degree - order))
        for order in range(2, degree + 1)
        for factors in combinations_with_replacement(range(len(straight.columns)), order)
    ]
    return Encoder(
        (straight, *_flags(problem, context)), np.array(products, dtype=np.int64) if products else None
    )


def count_monomials(n_numbers: int, degree: int) -> int:
    return math.comb(n_numbers + degree, degree) - 1


def _flags(problem: Problem, context: Context) -> tuple:
    most = LARGE_TABLE_FLAGS if problem.is_large else min(MOST_FLAGS, MOST_FLAG_CELLS // len(problem))
    return flag_terms(problem, context, most)


def _tamed(numbers: NumberSummary) -> Scaled:
    """Standardise the numbers within the range that nearly all rows keep to. Only time may run on."""
    far_low, far_high = _far_bounds(numbers)
    low = np.where(numbers.is_trend, far_low, numbers.quantile(TAMED_SHARE))
    high = np.where(numbers.is_trend, far_high, numbers.quantile(1 - TAMED_SHARE))
    is_flat = low == high
    return _standardised(numbers, np.where(is_flat, numbers.low, low), np.where(is_flat, numbers.high, high))


def _far_bounds(numbers: NumberSummary) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):
        return _widened(numbers.mean, numbers.mean, FARTHEST * numbers.deviation)


def _widened(low: Array, high: Array, reach: Array) -> tuple[Array, Array]:
    with np.errstate(over="ignore"):
        return np.nan_to_num(low - reach), np.nan_to_num(high + reach)


def _standardised(numbers: NumberSummary, low: Array, high: Array) -> Scaled:
    scale = np.where(numbers.is_trend, TREND_SCALE, 1.0) / numbers.deviation
    arrays = numbers.columns, low, high, numbers.mean, scale, np.zeros(len(low))
    return Scaled(*(array[~numbers.is_date_part] for array in arrays))


def _ramps(numbers: NumberSummary, chosen: Array, n_each: int) -> Scaled:
    """Return features that each rise between two neighbouring knots.

    A penalty on their weights is one on the steps of the curve, so sparse stretches stay flat.
    """
    columns, lows, highs, fills = [], [], [], []
    for column, values in compress(zip(numbers.columns, numbers.ordered, strict=True), chosen):
        knots = _knots(values, n_each)
        if len(knots) > 2:
            columns += [column] * (len(knots) - 1)
            lows.append(knots[:-1])
            highs.append(knots[1:])
            fills.append(values[len(values) // 2] > knots[:-1])
    low, high, fill = (np.concatenate([[], *arrays]) for arrays in (lows, highs, fills))
    scale = RAMP_HEIGHT / np.maximum(high - low, 1e-300)
    return Scaled(np.array(columns, dtype=np.int64), low, high, low, scale, fill * RAMP_HEIGHT)


def _knots(values: Array, n_ramps: int) -> Array:
    """Return every value where there are few. Else spread the knots over the rows, not piled on a spike."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= n_ramps + 1:
        return distinct
    n_ramps = max(2, min(n_ramps, round(len(values) ** (1 / 3) * 0.7)))
    mass = np.minimum(counts, len(values) / n_ramps / 2).cumsum()
    return np.unique(distinct[np.searchsorted(mass, np.linspace(0, 0.9999, n_ramps + 1) * mass[-1])])
