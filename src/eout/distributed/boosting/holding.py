"""The rows that one worker holds during a fit."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.distributed.boosting.shard import Answer, Order, Shard
from eout.distributed.boosting.store import Store
from eout.learners.trees.binning.binned import Binned, aligned_zeros
from eout.learners.trees.binning.edges import Columns
from eout.learners.trees.boosting.config import Recipe
from eout.learners.trees.boosting.losses import Targets
from eout.learners.trees.boosting.workspace import bin_starts, new_histograms, new_shards

SHARD_CELLS = 2**23  # A shard on disk is mapped whole while it is in use.

Held = tuple[Shard, Callable[[], None]]  # With what gives its memory back.


class Layout(NamedTuple):
    """What all the workers of a fit agree on."""

    recipe: Recipe
    columns: Columns
    n_benches: int
    n_places: int

    @property
    def shard_rows(self) -> int:
        return max(4096, SHARD_CELLS // (len(self.columns.features) + 4 * self.recipe.n_outputs))

    def binned(self, codes: Array | None = None) -> Binned:
        codes = np.empty((len(self.columns.features), 0)) if codes is None else codes
        columns = Columns(*(as_input(array, array.dtype) for array in self.columns))
        return Binned(int(columns.features[-1]) + 1, columns, as_input(codes, np.uint8))


class Piece(NamedTuple):
    """Consecutive rows, binned, on their way to the worker that will hold them."""

    rows_before: int
    codes: Array
    y: Array
    weights: Array | None
    start: Array
    training: Array
    validation: Array


class Holding:
    def __init__(self, layout: Layout, store: Store, threads: int) -> None:
        self._layout, self._store, self._context = layout, store, Context(threads=threads)
        width = int(bin_starts(layout.columns)[-1])
        self._shards: dict[int, Held] = {}
        # Each thread has its own scratch, which the shards take turns to borrow.
        self._spills = np.empty((threads, layout.shard_rows), np.uint32)
        self._histograms = [
            new_histograms(layout.binned(), np.empty((0, 0), np.int8), 0, 1) for _ in range(threads)
        ]
        self._hands: list[list[Held]] = []
        self._rooms = [np.empty((0, 2, width), np.int64) for _ in range(threads)]

    @property
    def n_rows(self) -> int:
        return sum(shard.codes.shape[1] for shard, _ in self._shards.values())

    def add(self, first_row: int, piece: Piece) -> None:
        """Keep a piece. One that comes twice, because Dask ran its task again, replaces itself."""
        layout, binned = self._layout, self._layout.binned(piece.codes)
        targets = layout.recipe.new_targets(piece.y, piece.weights, piece.start)
        rows = as_input(piece.training, np.uint32), as_input(piece.validation, np.uint32)
        benches = [new_shards(binned.n_rows, *rows, layout.n_places, 1) for _ in range(layout.n_benches)]
        own = [array for bench in benches for array in (bench.order, bench.spans, bench.words)]
        arrays, release = self._store.keep([binned.codes, binned.codes_by_row, *rows, *own, *targets[2:]])
        codes, by_row, training, validation, *own, y, labels, weights, scores, normalisers = arrays
        targets = Targets(targets.loss, targets.quantile, y, labels, weights, scores, normalisers)
        shared = benches[0]._replace(training=training, validation=validation, spill=self._spills[0])
        benches = [
            shared._replace(order=own[i], spans=own[i + 1], words=own[i + 2]) for i in range(0, len(own), 3)
        ]
        histograms = self._histograms[0]._replace(codes=by_row)
        self._shards[first_row] = Shard(piece.rows_before, codes, targets, benches, histograms), release

    def obey(self, orders: Sequence[Order]) -> list[Answer]:
        """Carry out the orders on each shard in turn, and return their answers, which last until the next call."""
        self._hands = self._hands or self._deal()

        def work(thread: int) -> list[Answer]:
            rooms = self._blank_histograms(thread, [order.n_histograms for order in orders])
            answers = [order.blank(room) for order, room in zip(orders, rooms, strict=True)]
            for shard, release in self._hands[thread]:
                for order, answer in zip(orders, answers, strict=True):
                    order.do(shard, answer)
                release()
            return answers

        answers, *others = map_tasks(work, range(len(self._hands)), self._context)
        for more in others:
            merge_answers(orders, answers, more)
        return answers

    def _blank_histograms(self, thread: int, counts: list[int]) -> list[Array]:
        """Dask has workers return freed memory to the system at once, so new arrays would be slow to touch."""
        ends, room = list(itertools.accumulate(counts, initial=0)), self._rooms[thread]
        if len(room) < ends[-1]:
            room = self._rooms[thread] = aligned_zeros((ends[-1], *room.shape[1:]), np.int64)
        room[: ends[-1]] = 0
        return [room[start:stop] for start, stop in itertools.pairwise(ends)]

    def _deal(self) -> list[list[Held]]:
        hands: list[list[Held]] = [[] for _ in self._spills[: len(self._shards) or 1]]
        for turn, first_row in enumerate(sorted(self._shards)):
            (shard, release), thread = self._shards[first_row], turn % len(hands)
            benches = [bench._replace(spill=self._spills[thread]) for bench in shard.benches]
            histograms = self._histograms[thread]._replace(codes=shard.histograms.codes)
            hands[thread].append((shard._replace(benches=benches, histograms=histograms), release))
        return hands


def merge_answers(orders: Sequence[Order], answers: list[Answer], more: list[Answer]) -> None:
    for order, answer, other in zip(orders, answers, more, strict=True):
        for merge, array, addition in zip(order.merge, answer, other, strict=False):
            merge(array, addition, out=array)
