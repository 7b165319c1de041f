"""Boosting on Dask arrays, as the client sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.boosting.loading import ChunkLoader, RowAssignment, draw_sample, summarise_targets
from eout.distributed.boosting.shard_set import SharedConfig
from eout.distributed.boosting.worker_group import WorkerGroup, start_worker_group
from eout.distributed.chunked_rows import ChunkedRows
from eout.distributed.chunks import client_of
from eout.learners.trees.binning.binned import check_limits, plan_columns
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.boosting.booster import BoostedRounds
from eout.learners.trees.boosting.config import BoostingConfig, BoostingSettings
from eout.learners.trees.boosting.workspace import bin_starts
from eout.learners.trees.flat import running_total
from eout.learners.trees.grower import count_leaves
from eout.learners.trees.predict.predictor import TreePredictor

MOST_TREE_SLOTS = 8  # Each costs a worker 8 bytes a row.
TREE_SLOTS_BYTES = 2**25  # Trees grow together while their histograms take no more.
TREE_BYTES = 2**29  # For a histogram a leaf. The leader holds up to three times that.


class ClusterBooster(BoostedRounds):
    """Asks the leading worker for rounds, and keeps their trees."""

    def __init__(
        self,
        group: WorkerGroup,
        shared_config: SharedConfig,
        baseline: Array | None,
        weighted: bool,
        held: float,
    ) -> None:
        baseline, losses = group.lead("begin", baseline, weighted)
        super().__init__(shared_config.config, shared_config.binned().n_features, baseline, held)
        self._group, self.losses = group, losses[None] / self._total_weights

    def grow(self, n_rounds: int, context: Context) -> None:
        last_round = self.n_rounds + n_rounds
        while self.n_rounds < last_round:
            context.check()
            self._keep(self._group.lead("grow", last_round - self.n_rounds))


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
    shared_config = _shared_config(config, columns)
    with start_worker_group(client_of(rows.X), shared_config, first_rows[-1], context) as group:
        for (part, own_assignment), found, first in zip(parts, summaries, first_rows, strict=False):
            firsts = first + running_total(np.array(part.X.chunks[0]))
            part.reduce_chunks(
                ChunkLoader(shared_config, own_assignment, found.starts, firsts, earlier, *group[:3]),
                context=context,
            )
        constant = None if config.by_quantiles else config.constant
        baseline = constant if earlier is None else np.zeros(config.n_outputs)
        weighted, held = rows.weights is not None, sum(found.validation_weight for found in summaries)
        yield ClusterBooster(group, shared_config, baseline, weighted, held)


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
