"""Rounding what a model stores of a column, so that it is not the value of any one row."""

import numpy as np

from eout.core.arrays import Array

SHARED_ROWS = 5  # A value that this many rows have is no one's own.
LEAST_SHOWN_ROWS = 10  # Behind each label and each point in a report.


def coarsened(ordered: Array) -> Array:
    """Return sorted numbers with those that few rows share rounded, still sorted.

    Two digits are kept of a number's distance from 0, or from the middle of the column if that is less.
    """
    n = len(ordered)
    is_own = ordered.searchsorted(ordered, "right") - ordered.searchsorted(ordered) < SHARED_ROWS
    if not is_own.any():
        return ordered
    halves = ordered / 2  # Their differences cannot overflow.
    distances = np.maximum(np.abs(halves - halves[n // 2]), halves[3 * n // 4] - halves[n // 4])
    steps = _second_digit(2 * np.minimum(distances, np.abs(halves)))
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = np.round(ordered / steps) * steps
    return np.sort(np.where(is_own & np.isfinite(rounded), rounded, ordered))


def rounded_outwards(low: Array, high: Array) -> tuple[Array, Array]:
    """Return the ends of ranges, each moved out to a round number by less than a tenth of the range."""
    steps = _second_digit(np.minimum(high / 2 - low / 2, 1e307) * 2)
    with np.errstate(over="ignore", invalid="ignore"):
        lower, higher = np.floor(low / steps) * steps, np.ceil(high / steps) * steps
    is_finite = np.isfinite(lower) & np.isfinite(higher)
    return np.where(is_finite, np.minimum(lower, low), low), np.where(
        is_finite, np.maximum(higher, high), high
    )


def _second_digit(sizes: Array) -> Array:
    return 10 ** np.floor(np.log10(np.maximum(sizes, 1e-300)) - 1)
