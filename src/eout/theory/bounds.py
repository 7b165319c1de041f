"""How far the error on new rows can lie from the error on a sample, and how many rows close the gap.

The notation follows Abu-Mostafa, Magdon-Ismail and Lin, Learning From Data (2012): `epsilon` is the gap
between the two errors, and `delta` the chance that the gap is exceeded.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, logsumexp

from eout.core.errors import InputError
from eout.theory.intervals import binomial_interval, check_share

ROWS_PER_DEGREE_OF_FREEDOM = 10
MOST_ROWS = 10**15
MOST_VC_DIMENSION = 10**7


def hoeffding_probability(epsilon: float, rows: int, hypotheses: int = 1) -> float:
    """Return 2 M exp(-2 epsilon^2 N), which bounds the chance that any of M hypotheses is off by epsilon.

    >>> round(hoeffding_probability(0.05, 1000), 4)
    0.0135
    """
    check_share("epsilon", epsilon)
    _check_counts(rows=rows, hypotheses=hypotheses)
    return math.exp(min(0.0, math.log(2 * hypotheses) - 2 * epsilon**2 * rows))


def hoeffding_bound(rows: int, delta: float = 0.05, hypotheses: int = 1) -> float:
    """Return the gap that none of M hypotheses exceeds, with probability at least 1 - delta.

    >>> round(hoeffding_bound(1000), 4)
    0.0429
    """
    check_share("delta", delta)
    _check_counts(rows=rows, hypotheses=hypotheses)
    return math.sqrt((math.log(2 * hypotheses) - math.log(delta)) / (2 * rows))


def hoeffding_rows(epsilon: float, delta: float = 0.05, hypotheses: int = 1) -> int:
    """Return the fewest rows at which the Hoeffding bound is at most epsilon.

    >>> hoeffding_rows(0.05, delta=0.03, hypotheses=100)
    1761
    """
    return _fewest_rows(lambda rows: hoeffding_bound(rows, delta, hypotheses), epsilon)


def growth_bound(rows: int, vc_dimension: int) -> int:
    """Return the most ways in which a model of this VC dimension can label the rows (Sauer's lemma).

    It is exact for positive rays (dimension 1) and positive intervals (dimension 2).

    >>> [growth_bound(rows, 2) for rows in range(1, 6)]
    [2, 4, 7, 11, 16]
    """
    _check_counts(rows=rows, vc_dimension=vc_dimension)
    return sum(math.comb(int(rows), size) for size in range(int(min(rows, vc_dimension)) + 1))


def perceptron_growth(rows: int, inputs: int) -> int:
    """Return the growth function of a perceptron with a bias and this many inputs (Cover, 1965).

    >>> [perceptron_growth(rows, inputs=2) for rows in range(1, 6)]
    [2, 4, 8, 14, 22]
    """
    _check_counts(rows=rows, inputs=inputs)
    return 2 * growth_bound(rows - 1, inputs) if rows > 1 else 2


def vc_bound(rows: int, vc_dimension: int, delta: float = 0.05, growth: str = "polynomial") -> float:
    """Return sqrt(8 / N ln(4 m(2N) / delta)), the gap that no hypothesis exceeds with probability 1 - delta.

    The growth function m(N) is bounded by N^d + 1 as in the courses, or by the tighter sum of "sauer".

    >>> round(vc_bound(10_000, vc_dimension=50), 3)
    0.632
    """
    check_share("delta", delta)
    _check_counts(rows=rows, vc_dimension=vc_dimension)
    if growth not in ("polynomial", "sauer") or vc_dimension > MOST_VC_DIMENSION:
        raise InputError(
            f"growth must be 'polynomial' or 'sauer', and vc_dimension at most {MOST_VC_DIMENSION:,}."
        )
    points = 2 * rows
    if growth == "polynomial":
        log_growth = min(np.logaddexp(vc_dimension * math.log(points), 0), points * math.log(2))
    else:
        sizes = np.arange(min(points, vc_dimension) + 1)
        log_growth = logsumexp(-math.log(points + 1) - betaln(points - sizes + 1.0, sizes + 1.0))
    return math.sqrt(8 / rows * (math.log(4 / delta) + log_growth))


def vc_rows(epsilon: float, vc_dimension: int, delta: float = 0.05, growth: str = "polynomial") -> int:
    """Return the fewest rows at which the VC bound is at most epsilon.

    >>> vc_rows(0.05, vc_dimension=10)
    452957
    """
    return _fewest_rows(lambda rows: vc_bound(rows, vc_dimension, delta, growth), epsilon)


def working_rule_rows(degrees_of_freedom: float) -> int:
    """Return the rows that usually do in practice: ten for each degree of freedom or VC dimension."""
    if not 0 < degrees_of_freedom < math.inf:
        raise InputError(f"degrees_of_freedom must be a positive number, got {degrees_of_freedom!r}.")
    return math.ceil(ROWS_PER_DEGREE_OF_FREEDOM * degrees_of_freedom)


def binomial_precision(rows: int, error_rate: float = 0.5, delta: float = 0.05) -> float:
    """Return how far the exact interval reaches on its longer side, if a test finds this error rate."""
    _check_counts(rows=rows)
    if not 0 <= error_rate <= 1:
        raise InputError(f"error_rate must lie from 0 to 1, got {error_rate!r}.")
    low, high = binomial_interval(error_rate * rows, rows, delta)
    return max(error_rate - low, high - error_rate)


def binomial_rows(epsilon: float, error_rate: float = 0.5, delta: float = 0.05) -> int:
    """Return the fewest test rows whose exact interval reaches at most epsilon from the error rate.

    >>> binomial_rows(0.05)
    402
    """
    return _fewest_rows(lambda rows: binomial_precision(rows, error_rate, delta), epsilon)


def effective_degrees_of_freedom(X: ArrayLike, penalty: float) -> float:
    """Return the trace of X (X'X + penalty I)^-1 X': how many weights are really free under weight decay.

    Every column is penalised. For a free intercept, centre the columns and add one.

    >>> effective_degrees_of_freedom([[1, 0], [0, 1]], penalty=1)
    1.0
    """
    X = np.asarray(X, dtype=np.float64)
    if X.ndim != 2 or not X.size or not np.isfinite(X).all() or not penalty >= 0:
        raise InputError("X must be a matrix of finite numbers, and the penalty must not be negative.")
    values = np.linalg.svd(X, compute_uv=False)
    squares = values[values > values[0] * max(X.shape) * np.finfo(np.float64).eps] ** 2
    return float((squares / (squares + penalty)).sum())


def _check_counts(**counts: float) -> None:
    for name, count in counts.items():
        if not (1 <= count < math.inf and count == int(count)):
            raise InputError(f"{name} must be a whole number of at least 1, got {count!r}.")


def _fewest_rows(gap: Callable[[int], float], epsilon: float) -> int:
    check_share("epsilon", epsilon)
    too_few, enough = 0, 1
    while not gap(enough) <= epsilon:
        if enough > MOST_ROWS:
            raise InputError(f"A precision of {epsilon:g} would take more than {MOST_ROWS:.0e} rows.")
        too_few, enough = enough, 2 * enough
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if gap(middle) <= epsilon else (middle, enough)
    return enough
