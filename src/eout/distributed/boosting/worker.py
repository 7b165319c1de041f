"""One worker's part in a fit.

Commands pass from the first member down a tree of members, and their answers are merged on the way back.
"""

from collections.abc import Callable, Sequence
from typing import Any

from eout.core.arrays import Array
from eout.distributed.boosting.leader import Leader
from eout.distributed.boosting.shard import Answer, Command
from eout.distributed.boosting.shard_set import BinnedPiece, ShardSet, SharedConfig, merge_answers
from eout.distributed.boosting.store import Store
from eout.learners.trees.boosting.workspace import GrownTrees

# Starts a method of another member, and returns what waits for its result.
Helper = Callable[..., Callable[[], Any]]


class LostWorker(ConnectionError):
    """A member has gone, and with it the rows that it held."""


class BoostingWorker:
    """Holds a share of the rows, and passes commands on to its helpers. The first also leads."""

    def __init__(
        self,
        shared_config: SharedConfig,
        n_rows: int,
        store: Store,
        threads: int,
        helpers: Sequence[Helper] = (),
    ) -> None:
        self._shared_config, self._n_rows, self._helpers = shared_config, n_rows, helpers
        self._shard_set, self._n_trips = ShardSet(shared_config, store, threads), 0
        self._leader: Leader | None = None

    def add(self, first_row: int, piece: BinnedPiece) -> None:
        self._shard_set.add(first_row, piece)

    def begin(self, baseline: Array | None, weighted: bool) -> tuple[Array, Array]:
        self._leader = Leader(self._shared_config)
        return self._leader.begin(self._ask, baseline, weighted)

    def grow(self, most_rounds: int) -> GrownTrees:
        assert self._leader is not None
        return self._leader.grow(self._ask, most_rounds)

    def execute(self, trip: int, commands: Sequence[Command]) -> list[Answer]:
        if (trip, self._shard_set.n_rows) != (self._n_trips, self._n_rows):
            raise LostWorker
        self._n_trips += 1
        pending = [helper("execute", trip, commands) for helper in self._helpers]
        answers = self._shard_set.execute(commands)
        for wait in pending:
            merge_answers(commands, answers, wait())
        return answers

    def _ask(self, commands: Sequence[Command]) -> list[Answer]:
        return self.execute(self._n_trips, commands)
