"""Every row within a distance: collected in any order, and sorted once."""

from itertools import pairwise
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks
from eout.learners.neighbors.search.metric import LARGEST_KEY, TOO_FAR, DistanceMetric
from eout.learners.neighbors.search.top_k import COLLECTING

FIRST_ROOM, MOST_QUERIES, TASK_PLACES = 64, 1024, 2**19
SORT_PLACES = 2**15  # So many stay in the cache.


class RadiusSearch:
    """Fills `distances` and `rows`, which hold an array for each query, nearest first."""

    def __init__(self, method: Any, n_rows: int, metric: DistanceMetric, queries: Any, radius: float) -> None:
        self.method, self.n_rows, self.metric, self.radius = method, n_rows, metric, radius
        self.queries = metric.prepare(queries, queries=True)
        self.ceiling = min(metric.key_of(radius) * (1 + 1e-9) + 1e-300, LARGEST_KEY)
        self.distances, self.rows = (np.empty(queries.shape[0], object) for _ in range(2))

    def run(self, context: Context) -> tuple[Array, Array]:
        # A sample goes first, to learn how much room a list needs.
        positions = np.arange(len(self.rows))
        sampled = positions % 64 == 0
        self._fill(positions[sampled], 16 * FIRST_ROOM, context)
        most = max(map(len, self.rows[sampled]), default=0)
        self._fill(positions[~sampled], 2 * most + FIRST_ROOM, context)
        return self.distances, self.rows

    def _fill(self, waiting: Array, room: int, context: Context) -> None:
        while len(waiting):
            room = min(room, self.n_rows + FIRST_ROOM)
            size = min(max(TASK_PLACES // room, 24), MOST_QUERIES, max(24, -(-len(waiting) // 4)))
            left = run_blocks(
                self._collect, len(waiting), waiting, room, context, block_rows=size, context=context
            )
            waiting, room = np.concatenate(left), 8 * room

    def _collect(self, start: int, stop: int, waiting: Array, room: int, context: Context) -> Array:
        """Finish the queries whose rows fit in `room` places, and return the others."""
        waiting = waiting[start:stop]
        keys, rows = np.empty((len(waiting), room)), np.empty((len(waiting), room), np.int64)
        keys[:, -1], rows[:, -1] = self.ceiling, COLLECTING
        self.method.improve(self.queries[waiting], keys, rows, context.serial())
        counts = COLLECTING - rows[:, -1]
        if self.ceiling == LARGEST_KEY and counts.min() < min(room, self.n_rows):
            raise InputError(TOO_FAR)
        fitting = np.flatnonzero(counts < room)
        for lists in np.array_split(fitting, counts[fitting].sum() // SORT_PLACES + 1):
            self._keep(waiting[lists], *_sort_lists(keys, rows, lists, counts[lists], self.n_rows))
        return waiting[counts >= room]

    def _keep(self, queries: Array, keys: Array, rows: Array, owners: Array) -> None:
        distances = self.metric.to_distances(keys)
        if not (within := distances <= self.radius).all():
            distances, rows, owners = distances[within], rows[within], owners[within]
        bounds = pairwise(np.searchsorted(owners, np.arange(len(queries) + 1)).tolist())
        for q, (start, stop) in zip(queries.tolist(), bounds, strict=True):
            self.distances[q], self.rows[q] = distances[start:stop], rows[start:stop]


def _sort_lists(
    keys: Array, rows: Array, lists: Array, counts: Array, n_rows: int
) -> tuple[Array, Array, Array]:
    """Return the first `counts` keys and rows of these lists, end to end and each in order, and whose they are."""
    owners = np.repeat(np.arange(len(lists)), counts)
    places = np.arange(len(owners)) + np.repeat(lists * keys.shape[1] - counts.cumsum() + counts, counts)
    keys, rows = keys.take(places), rows.take(places)
    # One sort of whole numbers is far quicker than a sort by three keys. Each holds a list, a rounded key and a row.
    row_bits = n_rows.bit_length()
    key_bits = min(62 - row_bits - len(lists).bit_length(), 52)
    rounded = (keys * (2.0 ** (key_bits - 1) / max(keys.max(initial=0), 1e-280))).astype(np.int64)
    order = np.argsort((owners << key_bits | rounded) << row_bits | rows)
    keys, rows = keys.take(order), rows.take(order)
    if len(swapped := np.flatnonzero((keys[1:] < keys[:-1]) & (owners[1:] == owners[:-1]))):
        again = np.flatnonzero(np.isin(owners, owners[swapped]))  # Rounding tied keys that differ.
        order = again[np.lexsort((keys[again], owners[again]))]
        keys[again], rows[again] = keys[order], rows[order]
    return keys, rows, owners
