"""Boosting on rows that no one process holds in memory, as the client sees it."""

import copy
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.boosting.loading import ChunkLoader, RowAssignment, draw_sample, summarise_targets
from eout.distributed.boosting.shard_set import SharedConfig
from eout.distributed.boosting.worker import LostWorker
from eout.distributed.boosting.worker_group import WorkerGroup, start_worker_group
from eout.distributed.chunked_rows import ChunkedRows
from eout.distributed.chunks import client_of
from eout.distributed.waiting import POLL_SECONDS
from eout.learners.trees.binning.binned import check_limits, plan_columns
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.boosting.booster import BoostedRounds
from eout.learners.trees.boosting.config import BoostingConfig, BoostingSettings
from eout.learners.trees.boosting.workspace import GrownTrees, bin_starts
from eout.learners.trees.flat import running_total
from eout.learners.trees.grower import count_leaves
from eout.learners.trees.predict.predictor import TreePredictor

R = TypeVar("R")

MOST_ATTEMPTS = 4
MOST_TREE_SLOTS = 8  # Each costs a worker 8 bytes a row.
TREE_SLOTS_BYTES = 2**25  # Trees grow together while their histograms take no more.
TREE_BYTES = 2**29  # For a histogram a leaf. The leader holds up to three times that.


# Hands every row to a group. Their scores start from what these trees, grown before, add to them.
Load = Callable[[WorkerGroup, SharedConfig, TreePredictor | None], None]


class ClusterBooster(BoostedRounds):
    """Asks the leading worker for rounds, and keeps their trees.

    If a worker is lost, the rows are shared out again among those that there are, and boosting goes on.
    """

    def __init__(
        self,
        client: Any,
        config: BoostingConfig,
        columns: BinnedColumns,
        load: Load,
        context: Context,
        *,
        n_rows: int,
        has_start: bool,
        weighted: bool,
        validation_weight: float,
    ) -> None:
        self._client, self._load, self._n_rows, self._weighted = client, load, n_rows, weighted
        self._shared_config, self._stack = _shared_config(config, columns), ExitStack()
        self._group: WorkerGroup | None = None
        start = np.zeros(config.n_outputs) if has_start else None if config.by_quantiles else config.constant
        try:
            baseline, losses = self._surviving(lambda: self._start(start, None, context), context)
        except BaseException:
            self.close()
            raise
        super().__init__(config, self._shared_config.binned().n_features, baseline, validation_weight)
        self.losses = losses[None] / self._total_weights

    def grow(self, n_rounds: int, context: Context) -> None:
        def grow_some() -> GrownTrees:
            if self._group is None and self.n_rounds:
                self._start(np.zeros(self.n_outputs), self.predictor(), context)
            elif self._group is None:
                self._start(self.baseline, None, context)
            assert self._group is not None
            return self._group.call(0, "grow", last_round - self.n_rounds)

        last_round = self.n_rounds + n_rounds
        while self.n_rounds < last_round:
            context.check()
            self._keep(self._surviving(grow_some, context))

    def close(self) -> None:
        """Take the rows off the workers."""
        self._group = None
        self._stack.close()

    def _start(self, baseline: Array | None, grown: TreePredictor | None, context: Context) -> Any:
        shared = self._shared_config
        if grown is not None:  # The trees go on drawing where they left off.
            shared = shared._replace(config=copy.deepcopy(shared.config))
            shared.config.plan["trees_before"] += len(grown.trees.sizes)
        self._group = self._stack.enter_context(
            start_worker_group(self._client, shared, self._n_rows, context)
        )
        self._load(self._group, shared, grown)
        return self._group.call(0, "begin", baseline, self._weighted)

    def _surviving(self, step: Callable[[], R], context: Context) -> R:
        for _ in range(MOST_ATTEMPTS):
            try:
                return step()
            except LostWorker:
                self.close()
                context.report("A worker was lost: sharing out the rows again")
                time.sleep(POLL_SECONDS)  # For the scheduler to notice.
        raise ConnectionError(
            f"Dask workers were lost {MOST_ATTEMPTS} times without a round of boosting in between. "
            "They may be running out of memory or disk, or be unable to reach each other."
        )


@contextmanager
def cluster_booster(
    parts: Sequence[tuple[ChunkedRows, RowAssignment]],
    levels: Array,
    settings: BoostingSettings,
    context: Context,
    *,
    max_bins: int,
    n_classes: int,
    earlier: TreePredictor | None,
    seed: int,
    track_training_loss: bool,
) -> Iterator[ClusterBooster]:
    """Bin the rows onto the workers, for as long as the booster is in use.

    Only the first of the `parts` has training rows. Boosting goes on from the scores of `earlier`, if given.
    """
    (rows, assignment), first_rows = parts[0], running_total(np.array([len(part) for part, _ in parts]))
    check_limits(first_rows[-1], levels)
    summaries = [summarise_targets(*part, n_classes, context) for part in parts]
    rounds_before = 0 if earlier is None else len(earlier.trees.sizes) // earlier.n_outputs
    config = BoostingConfig(settings, summaries[0].sums, seed, rounds_before, track_training_loss)
    columns = plan_columns(
        draw_sample(rows, assignment, summaries[0].starts, context), levels, max_bins, context
    )

    def load(group: WorkerGroup, shared_config: SharedConfig, grown: TreePredictor | None) -> None:
        before = [trees for trees in (earlier, grown) if trees is not None]
        for (part, own_assignment), found, first in zip(parts, summaries, first_rows, strict=False):
            firsts = first + running_total(np.array(part.X.chunks[0]))
            loader = ChunkLoader(shared_config, own_assignment, found.starts, firsts, before, *group[:3])
            part.reduce_chunks(loader, context=context)

    booster = ClusterBooster(
        client_of(rows.X),
        config,
        columns,
        load,
        context,
        n_rows=first_rows[-1],
        has_start=earlier is not None,
        weighted=rows.weights is not None,
        validation_weight=sum(found.validation_weight for found in summaries),
    )
    with closing(booster):
        yield booster


def _shared_config(config: BoostingConfig, columns: BinnedColumns) -> SharedConfig:
    settings, histogram_bytes = config.settings, 16 * max(1024, int(bin_starts(columns)[-1]))
    n_leaves = count_leaves(config.n_rows, settings.max_leaves, settings.max_depth, settings.min_leaf_rows)
    if n_leaves * histogram_bytes > TREE_BYTES:
        raise InputError(
            f"On Dask arrays every leaf keeps a histogram, so with these columns a tree may have "
            f"{TREE_BYTES // histogram_bytes:,} leaves, not {n_leaves:,}. Lower max_leaf_nodes, max_depth or max_bins."
        )
    n_tree_slots = min(
        config.n_outputs, MOST_TREE_SLOTS, max(1, TREE_SLOTS_BYTES // (n_leaves * histogram_bytes))
    )
    return SharedConfig(
        config, columns, n_tree_slots, 4 * n_leaves
    )  # Any node may have been tried, for two places.
