"""One worker's part in a fit.

Orders pass from the first member down a tree of members, and their answers are merged on the way back.
"""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eout.core.arrays import Array
from eout.distributed.boosting.holding import Holding, Layout, Piece, merge_answers
from eout.distributed.boosting.leader import Leader
from eout.distributed.boosting.shard import Answer, Order
from eout.distributed.boosting.store import Store
from eout.learners.trees.boosting.workspace import Grown

LOST = "A Dask worker was lost during the fit, and with it the rows that it held. Fit again."

# Starts a method of another member, and returns what waits for its result.
Helper = Callable[..., Callable[[], Any]]


@dataclass
class Parcel:
    """Travels as one pickle, where Dask would take a tuple or a list apart."""

    contents: Any


class Member:
    def __init__(
        self, layout: Layout, n_rows: int, store: Store, threads: int, helpers: Sequence[Helper] = ()
    ) -> None:
        self._layout, self._n_rows, self._helpers = layout, n_rows, helpers
        self._holding, self._n_trips = Holding(layout, store, threads), 0
        self._leader: Leader | None = None
        self._costs: Counter[str] = Counter()

    def answer(self, call: Parcel) -> Parcel:
        method, *arguments = call.contents
        return Parcel(getattr(self, method)(*arguments))

    def add(self, first_row: int, piece: Piece) -> None:
        self._holding.add(first_row, piece)

    def begin(self, baseline: Array | None, weighted: bool) -> tuple[Array, Array]:
        self._leader = Leader(self._layout)
        begun = self._leader.begin(self._ask, baseline, weighted)
        self._costs = Counter(rows=self._n_rows, helpers=len(self._helpers))  # Only the rounds count.
        return begun

    def grow(self, most_rounds: int) -> tuple[Grown, Counter[str]]:
        """Return some rounds, and what the fit has cost so far."""
        if self._leader is None:
            raise ConnectionError(LOST)
        start, grown = time.perf_counter(), self._leader.grow(self._ask, most_rounds)
        self._costs.update({"seconds": time.perf_counter() - start})
        return grown, self._costs

    def obey(self, trip: int, orders: Sequence[Order]) -> list[Answer]:
        # A worker that came back at the same address has an actor again, but not its state.
        if (trip, self._holding.n_rows) != (self._n_trips, self._n_rows):
            raise ConnectionError(LOST)
        self._n_trips += 1
        pending = [helper("obey", trip, orders) for helper in self._helpers]
        start, answers = time.perf_counter(), self._holding.obey(orders)
        done = time.perf_counter()
        for wait in pending:
            merge_answers(orders, answers, wait())
        n_bytes = sum(array.nbytes for answer in answers for array in answer)
        self._costs.update(
            {"trips": 1, "bytes": n_bytes, "working": done - start, "waiting": time.perf_counter() - done}
        )
        return answers

    def _ask(self, orders: Sequence[Order]) -> list[Answer]:
        return self.obey(self._n_trips, orders)
