"""Boosting on Dask arrays, as the client sees it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.boosting.holding import Layout
from eout.distributed.boosting.loading import Delivery, Roles, draw_sample, survey
from eout.distributed.boosting.worker_group import Crew, gather_crew
from eout.distributed.chunked_rows import ChunkedRows
from eout.distributed.chunks import client_of
from eout.learners.trees.binning.binned import check_limits, plan_columns
from eout.learners.trees.binning.edges import Columns
from eout.learners.trees.boosting.booster import BoostedRounds
from eout.learners.trees.boosting.config import BoostingSettings, Recipe
from eout.learners.trees.boosting.workspace import bin_starts
from eout.learners.trees.flat import running_total
from eout.learners.trees.grower import count_leaves
from eout.learners.trees.predict.predictor import TreePredictor

MOST_BENCHES = 8  # Each costs a worker 8 bytes a row.
BENCH_BYTES = 2**25  # Trees grow together while their histograms take no more.
TREE_BYTES = 2**29  # For a histogram a leaf. The leader holds up to three times that.


class ClusterBooster(BoostedRounds):
    """`costs` counts the first worker's rows, helpers and trips, the bytes of their answers, and its seconds."""

    def __init__(
        self, crew: Crew, layout: Layout, baseline: Array | None, weighted: bool, held: float
    ) -> None:
        baseline, losses = crew.lead("begin", baseline, weighted)
        super().__init__(layout.recipe, layout.binned().n_features, baseline, held)
        self._crew, self.losses = crew, losses[None] / self._total_weights
        self.costs: Counter[str] = Counter()

    def grow(self, n_rounds: int, context: Context) -> None:
        last_round = self.n_rounds + n_rounds
        while self.n_rounds < last_round:
            context.check()
            grown, self.costs = self._crew.lead("grow", last_round - self.n_rounds)
            self._keep(grown)


@contextmanager
def cluster_booster(
    parts: Sequence[tuple[ChunkedRows, Roles]],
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
    (rows, roles), first_rows = parts[0], running_total(np.array([len(part) for part, _ in parts]))
    check_limits(first_rows[-1], levels)
    surveys = [survey(*part, n_classes, context) for part in parts]
    rounds_before = 0 if earlier is None else len(earlier.trees.sizes) // earlier.n_outputs
    recipe = Recipe(settings, surveys[0].sums, seed, rounds_before, track_training_loss)
    columns = plan_columns(draw_sample(rows, roles, surveys[0].starts, context), levels, max_bins, context)
    layout = _lay_out(recipe, columns)
    with gather_crew(client_of(rows.X), layout, first_rows[-1], context) as crew:
        for (part, own_roles), found, first in zip(parts, surveys, first_rows, strict=False):
            firsts = first + running_total(np.array(part.X.chunks[0]))
            part.reduce_chunks(
                Delivery(layout, own_roles, found.starts, firsts, earlier, *crew[:3]), context=context
            )
        constant = None if recipe.by_quantiles else recipe.constant
        baseline = constant if earlier is None else np.zeros(recipe.n_outputs)
        weighted, held = rows.weights is not None, sum(found.validation_weight for found in surveys)
        yield ClusterBooster(crew, layout, baseline, weighted, held)


def _lay_out(recipe: Recipe, columns: Columns) -> Layout:
    settings, histogram_bytes = recipe.settings, 16 * max(1024, int(bin_starts(columns)[-1]))
    n_leaves = count_leaves(recipe.n_rows, settings.max_leaves, settings.max_depth, settings.min_leaf_rows)
    if n_leaves * histogram_bytes > TREE_BYTES:
        raise InputError(
            f"On Dask arrays every leaf keeps a histogram, so with these columns a tree may have "
            f"{TREE_BYTES // histogram_bytes:,} leaves, not {n_leaves:,}. Lower max_leaf_nodes, max_depth or max_bins."
        )
    n_benches = min(recipe.n_outputs, MOST_BENCHES, max(1, BENCH_BYTES // (n_leaves * histogram_bytes)))
    return Layout(recipe, columns, n_benches, 4 * n_leaves)  # Any node may have been tried, for two places.
