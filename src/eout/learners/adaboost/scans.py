"""Passes over sorted columns that score every cut.

An order lists row numbers by rising value. Its top bit is set where a cut may follow the row. Weights are
whole numbers, so that sums are exact and equal cuts tie.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry

CUT_SHIFT = 31
ROW_MASK = 2**CUT_SHIFT - 1


@kernel_entry
def score_two_classes(orders: Array, signed: Array, balance: int, total: int, best: Array) -> None:
    """Write the most weight that a cut in each order gets right. `balance` is the sum of `signed`."""
    for column in range(len(orders)):
        order, lead, edge = orders[column], -balance, 0
        for i in range(len(order)):
            entry = np.int64(order[i])
            lead += 2 * signed[np.uint64(entry & ROW_MASK)]
            edge = max(edge, abs(lead) & -(entry >> CUT_SHIFT))
        best[column] = (total + edge) // 2


@kernel_entry
def score_cuts(order: Array, codes: Array, weights: Array, sums: Array, scores: Array) -> None:
    """Write the weight that each cut gets right, or -1 where there is no cut.

    A side's class sums only grow as it takes in rows, so the largest is kept up without a search.
    """
    for code in range(len(sums)):
        sums[code] = 0
    most = 0
    for i in range(len(order) - 1, -1, -1):
        row = np.uint64(order[i] & ROW_MASK)
        scores[np.uint64(i)] = most
        sums[codes[row]] += weights[row]
        most = max(most, sums[codes[row]])
    for code in range(len(sums)):
        sums[code] = 0
    most = 0
    for i in range(len(order)):
        row = np.uint64(order[i] & ROW_MASK)
        sums[codes[row]] += weights[row]
        most = max(most, sums[codes[row]])
        scores[i] = scores[i] + most if order[i] >> CUT_SHIFT else -1


@kernel_entry
def divide_rows(order: Array, n_left: int, codes: Array, weights: Array, sums: Array, sides: Array) -> None:
    """Write each row's side, and add its weight to that side's sum for its class."""
    for i in range(len(order)):
        row, side = np.uint64(order[i] & ROW_MASK), np.uint8(i >= n_left)
        sides[row] = side
        sums[side, codes[row]] += weights[row]
