"""Confidence intervals for shares and means, from independent or clustered rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from eout.core.arrays import Array
from eout.core.errors import InputError

LARGEST_ERROR = 1e150  # Stands for infinity, which JSON cannot hold.
WIDEST_LOG_RATIO = 20.0  # Keeps the bound finite where a single unit says nothing of the spread.


class Spread(NamedTuple):
    """How much an estimate would vary from sample to sample."""

    standard_error: float
    degrees_of_freedom: float
    skew: float  # Of the estimate, not of the rows.


def check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie between 0 and 1, got {value!r}.")


def binomial_interval(errors: float, rows: float, delta: float = 0.05) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) interval for a rate, which fails with probability at most `delta`.

    >>> [round(bound, 4) for bound in binomial_interval(errors=5, rows=100)]
    [0.0164, 0.1128]
    """
    check_share("delta", delta)
    if not 0 <= errors <= rows or not 0 < rows < math.inf:
        raise InputError(f"Need 0 <= errors <= rows and rows > 0, got {errors!r} errors in {rows!r} rows.")
    low = betaincinv(errors, rows - errors + 1, delta / 2) if errors > 0 else 0.0
    high = betaincinv(errors + 1, rows - errors, 1 - delta / 2) if errors < rows else 1.0
    return float(low), float(high)


def clustered_spread(influence: Array, weights: Array, units: Array) -> Spread:
    """Return the spread of an estimate whose error is the sum of the rows' `influence`.

    Rows of one unit may depend on each other; units are independent. This is the leave-one-unit-out
    jackknife. A few heavy units act like a few observations, so they also cut the degrees of freedom.
    """
    shares = np.bincount(units, weights) / weights.sum()
    present = shares > 0
    n_units = int(present.sum())
    if n_units < 2:  # Nothing to compare: any value is as likely as the one seen.
        return Spread(LARGEST_ERROR, 1.0, 0.0)
    jumps = np.bincount(units, influence)[present] / np.maximum(1 - shares[present], 1e-12)
    largest = float(np.abs(jumps).max())
    freedom = max(1.0, 1 / float(shares @ shares) - 1)
    if largest == 0:
        return Spread(0.0, freedom, 0.0)
    jumps /= largest  # Cubes of very large or small losses would leave the range of a float.
    squares = float(jumps @ jumps)
    standard_error = largest * math.sqrt(squares * (n_units - 1) / n_units)
    return Spread(standard_error, freedom, float((jumps**3).sum()) / squares**1.5)


def share_interval(share: float, spread: Spread, most_rows: float, delta: float) -> tuple[float, float]:
    """Return the binomial interval at the number of independent rows that has this spread, or `most_rows`.

    After Korn and Graubard (1998), with fewer rows still where the spread is itself uncertain.
    """
    variance = spread.standard_error**2
    rows = min(most_rows, share * (1 - share) / variance) if 0 < share < 1 and variance > 0 else most_rows
    rows *= (ndtri(1 - delta / 2) / _t_quantile(spread, delta)) ** 2
    return binomial_interval(share * rows, rows, delta) if rows > 1e-3 else (0.0, 1.0)


def loss_interval(mean: float, spread: Spread, delta: float, tail: float = 0.0) -> tuple[float, float]:
    """Return an approximate interval for the mean of a loss that is never negative.

    It is a t interval on the log scale. A sample that lacks the rare large losses understates both the
    mean and its spread, so the upper side is widened by the first term of the Edgeworth series. Where
    the losses' `tail` index is past 2/3 they have no finite variance, and that side grows with the index.
    """
    if mean <= 0:
        return 0.0, 0.0
    t, relative = _t_quantile(spread, delta), spread.standard_error / mean
    widening = max(spread.skew, 0.0) * (2 * ndtri(1 - delta / 2) ** 2 + 1) / 6
    above = (t + widening) * relative * min(max(1.0, 1.5 * tail), 2.5)
    return mean * math.exp(-t * relative), mean * math.exp(min(above, WIDEST_LOG_RATIO))


def tail_index(sizes: Array) -> float:
    """Return Hill's estimate of how heavy the upper tail is. From 1 up, it suggests an infinite mean."""
    sizes = sizes[sizes > 0]
    n_top = min(max(6, math.isqrt(len(sizes))), len(sizes) // 2)
    if not n_top:
        return 0.0
    top = np.partition(sizes, -n_top - 1)[-n_top - 1 :]
    return float(np.log(top[1:] / top[0]).mean())


def difference_interval(difference: float, spread: Spread, delta: float) -> tuple[float, float]:
    """Return the t interval for a paired difference."""
    reach = _t_quantile(spread, delta) * spread.standard_error
    return difference - reach, difference + reach


def _t_quantile(spread: Spread, delta: float) -> float:
    return float(stdtrit(spread.degrees_of_freedom, 1 - delta / 2))
