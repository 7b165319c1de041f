"""The best rows found so far for one query, in order of key and then of row number.

A key is the distance before its root is taken. Places start out as row -1, with the key to beat.

A list can instead collect every row under that key, in any order. Its last place then keeps the key, and
its last row counts down from COLLECTING, also for the rows that found no room.
"""

import math

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.simd.vectors import count_true, lane, load, vector_of, where
from eout.learners.neighbors.search.lanes import SHORT, insert_short, precedes

RUN = 256  # The most candidates that are merged at once.
COLLECTING = -2
FAR = (math.inf,) * SHORT


def new_candidates() -> tuple[Array, Array]:
    """Return room for the keys and rows that wait to be merged. The second halves are scratch."""
    return np.empty(2 * RUN), np.empty(2 * RUN, np.int64)


@kernel_part(inline=True)
def add_difference(total: float, gap: float, weight: float, power: float) -> float:
    """Add one column to a key, for a power of 1, 2 or infinity."""
    term = weight * (gap * gap if power == 2 else abs(gap))
    return total + term if power <= 2 else max(total, term)


@kernel_part()
def bound_kth(keys: Array, k: int) -> float:
    """Return a value that at least k of the `keys` do not exceed, and not many more. They fill whole vectors.

    The least keys of the lanes belong to different rows, so the j-th least of them will do for j rows.
    """
    n_vectors, n_parts = len(keys) // SHORT, -(-k // (SHORT // 2))
    share, bound = -(-k // n_parts), -math.inf
    for part in range(n_parts):
        least = vector_of(FAR)
        for at in range(part * n_vectors // n_parts, (part + 1) * n_vectors // n_parts):
            values = load(keys, at * SHORT, SHORT)
            least = where(values < least, values, least)
        for i in range(SHORT):
            value = lane(least, i)
            bound = max(bound, value if count_true(least < value) < share else bound)
    return bound


@kernel_part()
def merge(new_keys: Array, new_rows: Array, count: int, keys: Array, rows: Array) -> None:
    """Merge the first `count` candidates into the sorted `keys` and `rows`, which keep their length."""
    k = len(keys)
    if rows[-1] <= COLLECTING:
        taken = COLLECTING - rows[-1]
        for i in range(min(count, k - 1 - taken)):
            keys[taken + i], rows[taken + i] = new_keys[i], new_rows[i]
        rows[-1] -= count
        return
    if k <= 4 * SHORT:
        for i in range(k):
            new_keys[RUN + i], new_rows[RUN + i] = keys[i], rows[i]
        for start in range(RUN, RUN + k, SHORT):
            insert_short(new_keys, new_rows, count, start)
        for i in range(k):
            keys[i], rows[i] = new_keys[RUN + i], new_rows[RUN + i]
        return
    # Counting each one's rank takes count^2 comparisons, but they vectorise and never branch.
    for i in range(count):
        key, row, rank = new_keys[i], new_rows[i], RUN
        for j in range(count):
            rank += precedes(new_keys[j], new_rows[j], key, row)
        new_keys[rank], new_rows[rank] = key, row
    old, unfilled = -1, k  # Places that no row has taken yet need not move.
    while unfilled - old > 1:
        middle = (old + unfilled) >> 1
        old, unfilled = (middle, unfilled) if rows[middle] >= 0 else (old, middle)
    new = RUN + count - 1
    while new >= RUN:
        place = old + new - RUN + 1
        key, row, old_key, old_row = new_keys[new], new_rows[new], keys[old], rows[old]
        moves = (old >= 0) & precedes(key, row, old_key, old_row)
        if place < k:
            keys[place], rows[place] = (old_key if moves else key), (old_row if moves else row)
        old -= moves
        new -= 1 - moves
