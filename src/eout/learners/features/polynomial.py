"""Products of the columns' powers, or of their Legendre polynomials."""

import math
from itertools import combinations_with_replacement

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.threads import run_blocks

TASK_CELLS = 2**18

Term = tuple[tuple[int, int], ...]  # Each factor's column and degree.


def count_terms(n_columns: int, degree: int, cross_terms: bool) -> int:
    return math.comb(n_columns + degree, degree) - 1 if cross_terms else n_columns * degree


def list_terms(n_columns: int, degree: int, cross_terms: bool) -> list[Term]:
    """Return the terms, lowest degree first: x0, x1, x0^2, x0 x1, x1^2, and so on."""
    if not cross_terms:
        return [((column, power),) for power in range(1, degree + 1) for column in range(n_columns)]
    return [
        tuple((column, columns.count(column)) for column in dict.fromkeys(columns))
        for power in range(1, degree + 1)
        for columns in combinations_with_replacement(range(n_columns), power)
    ]


def expand(
    X: Array, degree: int, cross_terms: bool, legendre: bool, out: Array, first: int, context: Context
) -> bool:
    """Write the listed terms into the columns of `out` from `first` on. Return whether all are finite."""
    n_terms = count_terms(X.shape[1], degree, cross_terms)

    def run(start: int, stop: int) -> bool:
        factors, starts = np.ones((degree + 1, X.shape[1])), np.empty((degree + 1, X.shape[1] + 1), np.uintp)
        rows, scratch = as_input(X[start:stop]), (factors, starts, np.empty(n_terms))
        return _expand_rows(rows, cross_terms, legendre, *scratch, out[start:stop], first)

    return all(run_blocks(run, len(X), block_rows=1 + TASK_CELLS // n_terms, context=context))


@kernel(reorder=True)
def _expand_rows(
    X: Array,
    cross_terms: bool,
    legendre: bool,
    factors: Array,
    starts: Array,
    terms: Array,
    out: Array,
    first: int,
) -> bool:
    n_finite = 0
    for i in range(len(X)):
        for power in range(1, len(factors)):
            for j in range(X.shape[1]):
                value = X[i, j] * factors[power - 1, j]
                if legendre and power > 1:
                    value = ((2 * power - 1) * value - (power - 1) * factors[power - 2, j]) / power
                factors[power, j] = value
        _multiply_out(factors, cross_terms, starts, terms)
        for t in range(len(terms)):
            out[i, np.uintp(first + t)] = terms[t]
            n_finite += abs(out[i, np.uintp(first + t)]) < np.inf
    return n_finite == len(X) * len(terms)


@kernel(inline=True)
def _multiply_out(factors: Array, cross_terms: bool, starts: Array, terms: Array) -> None:
    """A term is its first column's factor times a lower term of later columns, and those lie side by side.

    `starts[degree, j]` is where the terms of that degree begin whose first column is j.
    """
    d, at, one = factors.shape[1], np.uintp(0), np.uintp(1)
    for degree in range(1, len(factors)):
        for j in range(d):
            starts[degree, j], terms[at] = at, factors[degree, j]
            at += one
            for rest in range(1, degree if cross_terms and j + 1 < d else 0):
                factor, low = factors[np.uintp(degree - rest), j], starts[rest, j + 1]
                count = starts[rest, d] - low
                for t in range(count):
                    terms[at + t] = factor * terms[low + t]
                at += count
        starts[degree, d] = at
