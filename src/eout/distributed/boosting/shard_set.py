"""The rows that one worker holds during a fit."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.simd.aligned import aligned
from eout.core.threads import map_tasks
from eout.distributed.boosting.shard import Answer, Command, Shard
from eout.distributed.boosting.store import Store
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.boosting.config import BoostingConfig
from eout.learners.trees.boosting.losses import BoostingTargets
from eout.learners.trees.boosting.workspace import bin_starts, new_histograms, new_shards

SHARD_CELLS = 2**23  # A shard on disk is mapped whole while it is in use.

Held = tuple[Shard, Callable[[], None]]  # With what gives its memory back.


class SharedConfig(NamedTuple):
    """What all the workers of a fit agree on."""

    config: BoostingConfig
    columns: BinnedColumns
    n_tree_slots: int
    n_places: int

    @property
    def shard_rows(self) -> int:
        return max(4096, SHARD_CELLS // (len(self.columns.features) + 4 * self.config.n_outputs))

    def binned(self, codes: Array | None = None) -> Binned:
        codes = np.empty((len(self.columns.features), 0)) if codes is None else codes
        columns = BinnedColumns(*(as_input(array, array.dtype) for array in self.columns))
        return Binned(int(columns.features[-1]) + 1, columns, as_input(codes, np.uint8))


class BinnedPiece(NamedTuple):
    """Consecutive rows, binned, on their way to the worker that will hold them."""

    rows_before: int
    codes: Array
    y: Array
    weights: Array | None
    start: Array
    training: Array
    validation: Array


class ShardSet:
    """One worker's shards, shared among its threads."""

    def __init__(self, shared_config: SharedConfig, store: Store, threads: int) -> None:
        self._shared_config, self._store, self._context = shared_config, store, Context(threads=threads)
        width = int(bin_starts(shared_config.columns)[-1])
        self._shards: dict[int, Held] = {}
        # Each thread has its own scratch, which the shards take turns to borrow.
        self._spills = np.empty((threads, shared_config.shard_rows), np.uint32)
        self._histograms = [
            new_histograms(shared_config.binned(), np.empty((0, 0), np.int8), 0, 1) for _ in range(threads)
        ]
        self._by_thread: list[list[Held]] = []
        self._rooms = [np.empty((0, 2, width), np.int64) for _ in range(threads)]

    @property
    def n_rows(self) -> int:
        return sum(shard.codes.shape[1] for shard, _ in self._shards.values())

    def add(self, first_row: int, piece: BinnedPiece) -> None:
        """Keep a piece. One that comes twice, because Dask ran its task again, replaces itself."""
        shared_config, binned = self._shared_config, self._shared_config.binned(piece.codes)
        targets = shared_config.config.new_targets(piece.y, piece.weights, piece.start)
        rows = as_input(piece.training, np.uint32), as_input(piece.validation, np.uint32)
        tree_slots = [
            new_shards(binned.n_rows, *rows, shared_config.n_places, 1)
            for _ in range(shared_config.n_tree_slots)
        ]
        own = [
            array for tree_slot in tree_slots for array in (tree_slot.order, tree_slot.spans, tree_slot.words)
        ]
        arrays, release = self._store.keep([binned.codes, binned.codes_by_row, *rows, *own, *targets[2:]])
        codes, by_row, training, validation, *own, y, labels, weights, scores, normalisers = arrays
        targets = BoostingTargets(targets.loss, targets.quantile, y, labels, weights, scores, normalisers)
        shared = tree_slots[0]._replace(training=training, validation=validation, spill=self._spills[0])
        tree_slots = [
            shared._replace(order=own[i], spans=own[i + 1], words=own[i + 2]) for i in range(0, len(own), 3)
        ]
        histograms = self._histograms[0]._replace(codes=by_row)
        self._shards[first_row] = Shard(piece.rows_before, codes, targets, tree_slots, histograms), release

    def execute(self, commands: Sequence[Command]) -> list[Answer]:
        """Carry out the commands on each shard in turn, and return their answers, which last until the next call."""
        self._by_thread = self._by_thread or self._assign_threads()

        def run(thread: int) -> list[Answer]:
            rooms = self._blank_histograms(thread, [command.n_histograms for command in commands])
            answers = [command.blank(room) for command, room in zip(commands, rooms, strict=True)]
            for shard, release in self._by_thread[thread]:
                for command, answer in zip(commands, answers, strict=True):
                    command.do(shard, answer)
                release()
            return answers

        answers, *others = map_tasks(run, range(len(self._by_thread)), self._context)
        for more in others:
            merge_answers(commands, answers, more)
        return answers

    def _blank_histograms(self, thread: int, counts: list[int]) -> list[Array]:
        """Dask has workers return freed memory to the system at once, so new arrays would be slow to touch."""
        ends, room = list(itertools.accumulate(counts, initial=0)), self._rooms[thread]
        if len(room) < ends[-1]:
            room = self._rooms[thread] = aligned((ends[-1], *room.shape[1:]), np.int64, zeroed=True)
        room[: ends[-1]] = 0
        return [room[start:stop] for start, stop in itertools.pairwise(ends)]

    def _assign_threads(self) -> list[list[Held]]:
        by_thread: list[list[Held]] = [[] for _ in self._spills[: len(self._shards) or 1]]
        for turn, first_row in enumerate(sorted(self._shards)):
            (shard, release), thread = self._shards[first_row], turn % len(by_thread)
            tree_slots = [tree_slot._replace(spill=self._spills[thread]) for tree_slot in shard.tree_slots]
            histograms = self._histograms[thread]._replace(codes=shard.histograms.codes)
            by_thread[thread].append((shard._replace(tree_slots=tree_slots, histograms=histograms), release))
        return by_thread


def merge_answers(commands: Sequence[Command], answers: list[Answer], more: list[Answer]) -> None:
    for command, answer, other in zip(commands, answers, more, strict=True):
        for merge, array, addition in zip(command.merge, answer, other, strict=False):
            merge(array, addition, out=array)
