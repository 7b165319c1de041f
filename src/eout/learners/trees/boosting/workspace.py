"""The memory in which a spin pool grows boosted trees."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.jit.records import Record
from eout.core.simd.aligned import aligned
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.boosting.gains import SearchRules
from eout.learners.trees.boosting.histograms import LANES, MAX_LIMBS
from eout.learners.trees.boosting.losses import BLOCK_ROWS, BoostingTargets
from eout.learners.trees.flat import NODE, SET_WORDS
from eout.learners.trees.grower import GROWING_NODE, LEVEL_ROOM, GrowingTree

GROUP_BINS = 8192
COLUMN_COST = 100  # Beside its bins, a column costs about as much as this many.


class Plan(Record):
    """What the threads are to do, and how far they have come."""

    # What the settings fix.
    learning_rate: float
    l2: float
    min_hessian: float
    category_smoothing: float
    category_penalty: float
    row_fraction: float
    column_fraction: float
    seed: int
    trees_before: int
    max_interacting: int
    tracks_training_loss: int
    shared_by_rows: int
    # The training rows in all, and how many of them come before those at hand. If they are all `elsewhere`,
    # the caller has each step done there, and only the search is done here.
    n_rows: int
    rows_before: int
    elsewhere: int
    # What this call is to do: trees from `first` up to `last`, each up to the step `stop_after`.
    first: int
    last: int
    stop_after: int
    # Where it stands. A histogram is added up for the `small` child, and subtracted for the `large` one.
    step: int
    tree: int
    tree_seed: int
    parent: int
    small: int
    large: int
    by_rows: int
    subtracts: int
    n_spare: int
    gradient_scale: float
    hessian_scale: float


PLAN = Plan.dtype


class Shards(NamedTuple):
    """The rows. Each shard has two lanes: the rows that the tree learns from, and those that ride along."""

    training: Array
    validation: Array
    order: Array  # Each shard's rows, sorted by node.
    spill: Array
    spans: Array  # lanes x nodes x 2: where in `order` a node's rows start and stop.
    words: Array  # limbs x rows
    blocks: Array  # Scratch for each task.
    integers: Array
    sums: Array  # Some for each block of rows, to be added in block order.
    root_sums: Array  # Each shard's pairs, added up.


class Histograms(NamedTuple):
    """The sums of gradients and Hessians by bin, and room to search them."""

    codes: Array  # rows x columns
    groups: Array  # Where each group of columns begins. As many in a row as there are tasks fit the cache.
    starts: Array  # Where each column's bins begin.
    bins: Array  # For each task; all zero between uses.
    parts: Array  # The totals of each shard's rows.
    totals: Array  # The nodes' histograms, by slot.
    spare: Array  # The slots that are free.
    allowed: Array  # For each of the two children, the columns that it may split on.
    interactions: Array  # sets x columns. A branch may only use columns of one set.
    best: Array  # tasks x 2 children
    best_sets: Array
    scratch: Array


class GrownTrees(NamedTuple):
    """What one call leaves behind, with a row for each tree."""

    sizes: Array  # Nodes, and words of sets.
    nodes: Array
    sets: Array
    values: Array  # A leaf's value, or a split's gain.
    losses: Array  # The summed training and validation loss, after a round's last tree.

    def between(self, start: int, stop: int) -> "GrownTrees":
        return GrownTrees(*(array[start:stop] for array in self))


class Workspace(NamedTuple):
    """All that the boosting kernel reads and writes."""

    plan: Plan
    search: SearchRules
    tree: GrowingTree
    columns: BinnedColumns
    codes: Array  # columns x rows
    targets: BoostingTargets
    shards: Shards
    histograms: Histograms


def new_shards(n_rows: int, training: Array, validation: Array, n_nodes: int, size: int) -> Shards:
    order, spill = np.empty((2, len(training) + len(validation)), np.uint32)
    return Shards(
        training,
        validation,
        order,
        spill,
        spans=np.empty((2 * size, n_nodes, 2), np.int64),
        words=np.empty((MAX_LIMBS, n_rows), np.int32),
        blocks=np.empty((size, 3, BLOCK_ROWS)),
        integers=np.empty((size, 3, BLOCK_ROWS), np.int64),
        sums=np.zeros((max(len(training), len(validation)) // BLOCK_ROWS + 1, 2, 3)),
        root_sums=np.empty((size, 2), np.int64),
    )


def bin_starts(columns: BinnedColumns) -> Array:
    """Return where each column's bins begin in a histogram, and where the last one's end."""
    return np.append(0, np.cumsum(-(-np.diff(columns.offsets) // LANES) * LANES))


def new_histograms(binned: Binned, interactions: Array, n_slots: int, size: int) -> Histograms:
    starts = bin_starts(binned.columns)
    width = int(starts[-1])
    n_groups = size * -(-width // GROUP_BINS)
    costs = starts + COLUMN_COST * np.arange(len(starts))
    groups = np.searchsorted(costs, np.arange(n_groups + 1) * costs[-1] // n_groups - COLUMN_COST // 2)
    return Histograms(
        binned.codes_by_row,
        as_input(groups, np.int64),
        as_input(starts, np.int64),
        bins=aligned((size, width), np.int64, zeroed=True),
        parts=aligned((size, 2, width), np.int64, zeroed=True),
        totals=aligned((n_slots, 2, width), np.int64, zeroed=True),
        spare=np.empty(n_slots, np.int64),
        allowed=np.ones((2, len(starts) - 1), np.bool_),
        interactions=interactions,
        best=np.zeros((size, 3), GROWING_NODE),  # The third keeps tasks out of each other's cache lines.
        best_sets=np.zeros((size, 2, SET_WORDS), np.int64),
        scratch=np.zeros((size, 3, 2, LEVEL_ROOM), np.int64),
    )


def new_grown(n_trees: int, workspace: Workspace) -> GrownTrees:
    n_nodes, has_categories = len(workspace.tree.nodes), bool(workspace.columns.first_codes.max() >= 0)
    return GrownTrees(
        sizes=np.zeros((n_trees, 2), np.int64),
        nodes=np.empty((n_trees, n_nodes), NODE),
        sets=np.empty((n_trees, SET_WORDS * (n_nodes // 2) * has_categories), np.int64),
        values=np.empty((n_trees, n_nodes)),
        losses=np.zeros((n_trees, 2)),
    )
