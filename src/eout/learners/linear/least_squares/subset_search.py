"""The inner loops of the best-subset search.

Each works on a square matrix: the products of some columns, and last of the target, after the columns
already chosen have been projected out. Every column had unit length before that.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel

DEPENDENT = 1e-11  # A column with less than this of its sum of squares left is a combination of others.


@kernel(reorder=True)
def order_by_uselessness(products: Array, to_beat: float, work: Array, order: Array) -> int:
    """Gather the least useful columns for as long as all of them together cannot reach `to_beat`.

    Put them first in `order`, and the others after them with the most useful last. Return their number.
    """
    m = len(order)
    left, overlap = work[m], work[m + 1]
    for j in range(m):
        order[j], left[j], overlap[j] = j, products[j, j], products[m, j]
    error, depth, count = products[m, m], 0, 0
    gathering = True
    for place in range(m):
        least, best = np.inf, place
        for i in range(place, m):
            j = order[i]
            gain = overlap[j] ** 2 / left[j] if left[j] > DEPENDENT else 0.0
            if gain < least:
                least, best = gain, i
        order[place], order[best] = order[best], order[place]
        j = order[place]
        gathering = gathering and error - least >= to_beat
        count += gathering
        if gathering and left[j] > DEPENDENT:  # One more step of a Cholesky factorisation.
            error -= least
            scale, pivot = 1 / np.sqrt(left[j]), work[j]
            for i in order[place + 1 :]:
                line, value = work[i], products[j, i]
                for k in range(depth):
                    value -= line[k] * pivot[k]
                line[depth] = value = value * scale
                left[i] -= value * value
                overlap[i] -= value * overlap[j] * scale
            depth += 1
    return count


@kernel
def project_out(products: Array, column: int, others: Array, out: Array) -> None:
    """Write the products of the `others` and the target, once `column` is chosen too."""
    m, target = len(others), len(products) - 1
    pivot = products[column]
    for a in range(m + 1):
        i = others[a] if a < m else target
        line, share = products[i], pivot[i] / pivot[column]
        for b in range(m):
            out[a, b] = line[np.uintp(others[b])] - share * pivot[np.uintp(others[b])]
        out[a, m] = line[target] - share * pivot[target]


@kernel
def best_pair(products: Array, to_beat: float) -> tuple[float, int, int]:
    """Return the least error of two columns (or one, named twice) if it is below `to_beat`, and the two."""
    m = len(products) - 1
    overlap, first, second = products[m], -1, -1
    left = np.empty(m)
    for j in range(m):
        left[j] = products[j, j]
    for i in range(m):
        if left[i] <= DEPENDENT:
            continue
        line, inverse = products[i], 1 / left[i]
        error = products[m, m] - overlap[i] ** 2 * inverse
        if error < to_beat:
            to_beat, first, second = error, i, i
        for j in range(i):
            share = line[j] * inverse
            rest, gain = left[j] - share * line[j], (overlap[j] - share * overlap[i]) ** 2
            if gain > (error - to_beat) * rest and rest > DEPENDENT:
                to_beat, first, second = error - gain / rest, i, j
    return to_beat, first, second
