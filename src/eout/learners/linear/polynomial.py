"""Products of the columns' powers, or of their Legendre polynomials."""

import math
from itertools import combinations_with_replacement

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel
from eout.core.threads import run_blocks
from eout.learners.linear.predictor import CACHED_CELLS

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


def plan_terms(terms: list[Term], n_columns: int) -> Array:
    """Return rows that write each term as an earlier one (-1 for none) times one column's polynomial."""
    position = {term: i for i, term in enumerate(terms)}
    plan = [(position.get(term[:-1], -1), term[-1][1] * n_columns + term[-1][0]) for term in terms]
    return np.array(plan, np.int64).reshape(-1, 2)


def expand(X: Array, plan: Array, legendre: bool, out: Array, first: int, context: Context) -> bool:
    """Write the planned terms into the columns of `out` from `first` on. Return whether all are finite."""
    plan, n_factors = as_input(plan, np.int64), (plan[:, 1].max() // X.shape[1] + 1) * X.shape[1]

    def expand_block(start: int, stop: int) -> bool:
        spare = np.ones(n_factors), np.ones(len(plan) + 1)
        return _expand_rows(as_input(X[start:stop]), plan, legendre, *spare, out[start:stop], first)

    return all(
        run_blocks(expand_block, len(X), block_rows=1 + 4 * CACHED_CELLS // len(plan), context=context)
    )


@kernel(reorder=True)
def _expand_rows(
    X: Array, plan: Array, legendre: bool, factors: Array, terms: Array, out: Array, first: int
) -> bool:
    d, is_finite = X.shape[1], True
    for i in range(len(X)):
        for power in range(1, len(factors) // d):
            for j in range(d):
                at = power * d + j
                value = X[i, j] * factors[np.uintp(at - d)]
                if legendre and power > 1:
                    value = ((2 * power - 1) * value - (power - 1) * factors[np.uintp(at - 2 * d)]) / power
                factors[np.uintp(at)] = value
        for t in range(len(plan)):
            terms[t + 1] = terms[np.uintp(plan[t, 0] + 1)] * factors[np.uintp(plan[t, 1])]
        for t in range(len(plan)):
            out[i, np.uintp(first + t)] = terms[t + 1]
            is_finite &= abs(out[i, np.uintp(first + t)]) < np.inf
    return is_finite
