"""The passes over a table's chunks that come before boosting. They pick the rows that a fit in memory would."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.distributed.boosting.shard_set import BinnedPiece, SharedConfig
from eout.distributed.chunked_rows import ChunkedRows
from eout.learners.trees.binning.binned import encode_rows, sample_rows
from eout.learners.trees.boosting.holdout import HoldOut, count_classes
from eout.learners.trees.boosting.losses import TargetSums, sum_targets
from eout.learners.trees.flat import running_total
from eout.learners.trees.predict.predictor import TreePredictor

CHANGED = (
    "The Dask arrays gave other values when they were computed again. Persist them, or seed what draws them."
)


@dataclass(frozen=True, eq=False)
class RowAssignment:
    """Which rows of each chunk are for training and which for validation."""

    all_held: bool = False
    hold_out: HoldOut | None = None
    before: Any = None  # For each chunk, the rows of each class in those before it.

    @classmethod
    def holding_out(
        cls, rows: ChunkedRows, n_classes: int, n_held: int, seed: int, context: Context
    ) -> "RowAssignment":
        counts = np.array(rows.X.chunks[0])[:, None]
        if n_classes > 1:
            counts = np.array(*rows.without_features().reduce_chunks(_count, n_classes, context=context))
        return cls(False, HoldOut.plan(counts.sum(axis=0), n_held, seed), counts.cumsum(axis=0) - counts)

    def marks(self, rows: Rows) -> tuple[Array, Array]:
        held = np.full(len(rows), self.all_held)
        if self.hold_out is not None:
            held = self.hold_out.marks(rows.y, self.before[rows.chunk])
        counts = True if rows.weights is None else rows.weights > 0
        return ~held & counts, held & counts


class TargetSummary(NamedTuple):
    sums: TargetSums
    validation_weight: float
    starts: Array  # For each chunk, the training rows before it; and then all.


def summarise_targets(
    rows: ChunkedRows, assignment: RowAssignment, n_classes: int, context: Context
) -> TargetSummary:
    *sums, held, counts = rows.without_features().reduce_chunks(
        _survey, assignment, n_classes, context=context
    )
    return TargetSummary(TargetSums(*sums), held, running_total(np.array(counts)))


def draw_sample(rows: ChunkedRows, assignment: RowAssignment, starts: Array, context: Context) -> Array:
    """Return the training rows that place the bins' edges."""
    return np.concatenate(*rows.reduce_chunks(_sample, assignment, starts, context=context))


@dataclass(frozen=True, eq=False)
class ChunkLoader:
    """Bins each chunk where Dask makes it, and hands its pieces to the members that hold those rows."""

    shared_config: SharedConfig
    assignment: RowAssignment
    starts: Array
    first_rows: Array  # For each chunk, among all the rows that the group holds.
    earlier: list[TreePredictor]
    refs: list[Any]
    bounds: Array
    threads: list[int]

    def __call__(self, rows: Rows, context: Context) -> tuple[()]:
        (training, validation), first = self.assignment.marks(rows), self.first_rows[rows.chunk]
        if np.count_nonzero(training) != self.starts[rows.chunk + 1] - self.starts[rows.chunk]:
            raise InputError(CHANGED)
        rows_before, columns = int(self.starts[rows.chunk]), self.shared_config.binned().columns
        shard_rows = self.shared_config.shard_rows
        for member, span in cut_into_pieces(self.bounds, self.threads, shard_rows, first, len(rows)):
            X, y, weights = rows.block(span.start, span.stop)[1:]
            own = np.flatnonzero(training[span]).astype(np.uint32)
            piece = BinnedPiece(
                rows_before,
                encode_rows([(X.__getitem__, len(X))], columns, context).codes,
                np.array(
                    y, np.uint16 if self.shared_config.config.settings.loss == "log_loss" else np.float64
                ),
                None if weights is None else np.array(weights),  # A view would keep its whole chunk alive.
                sum((trees.scores(X, context) for trees in self.earlier), np.zeros(1)),
                own,
                np.flatnonzero(validation[span]).astype(np.uint32),
            )
            self.refs[member].call("add", int(first + span.start), piece)
            rows_before += len(own)
        return ()


def cut_into_pieces(
    bounds: Array, threads: list[int], shard_rows: int, first: int, n_rows: int
) -> list[tuple[int, slice]]:
    """Return the member and the span of each piece of these rows. A member gets a piece for each thread."""
    pieces, ends = [], np.clip(bounds - first, 0, n_rows)
    for member in np.flatnonzero(np.diff(ends)).tolist():
        share = -(-(bounds[member + 1] - bounds[member]) // threads[member])
        size = ends[member + 1] - ends[member]
        count = -(-size // min(max(share, 4096), shard_rows))
        cuts = ends[member] + np.arange(count + 1) * size // count
        pieces += [(member, slice(*span)) for span in itertools.pairwise(cuts.tolist())]
    return pieces


def _count(rows: Rows, n_classes: int, context: Context) -> tuple[list[Array]]:
    return ([count_classes(rows.y, n_classes)],)


def _survey(rows: Rows, assignment: RowAssignment, n_classes: int, context: Context) -> tuple[Any, ...]:
    (training, validation), weights = assignment.marks(rows), rows.weights
    sums = sum_targets(rows.y[training], None if weights is None else weights[training], n_classes)
    return *sums, validation.sum() if weights is None else weights[validation].sum(), [sums.counts.sum()]


def _sample(rows: Rows, assignment: RowAssignment, starts: Array, context: Context) -> tuple[list[Array]]:
    (first, last), training = starts[rows.chunk : rows.chunk + 2], np.flatnonzero(assignment.marks(rows)[0])
    if len(training) != last - first:
        raise InputError(CHANGED)
    picks = sample_rows(int(starts[-1]))
    if not isinstance(picks, slice):
        training = training[picks[slice(*picks.searchsorted([first, last]))] - first]
    return ([rows.take(training).whole().X],)
