"""Classification and regression trees on binned data: the piece that forests and other ensembles repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.jit import kernel_entry, kernel_part
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.binning.sparse import (
    NodeCells,
    SparseBinned,
    find_cells,
    list_columns,
    new_node_cells,
    spread_column,
)
from eout.learners.trees.cart.impurity import next_fraction, search_column
from eout.learners.trees.cart.medians import TargetOrders, new_ranking, rank_node, write_medians
from eout.learners.trees.cart.node_histogram import (
    ROUNDING,
    STATE,
    NodeHistogram,
    SplitState,
    new_node_histogram,
    summarise,
    weighted_mean,
)
from eout.learners.trees.cart.pruning import prune
from eout.learners.trees.flat import MAX_OUTPUTS, NODE, SET_WORDS, Trees
from eout.learners.trees.grower import (
    GrowingNode,
    GrowingTree,
    may_split,
    new_tree,
    offer,
    partition,
    plant,
    scale_to_fit,
    split_next,
    write_splits,
)

CALL_CELLS = 2 * 10**7  # About a tenth of a second's work.
NO_MEDIANS = np.empty((0, 0))


@dataclass(frozen=True)
class TreeSettings:
    criterion: str = (
        "squared_error"  # Or gini, which is the same for classes; entropy; poisson; absolute_error.
    )
    max_leaves: int | None = None
    max_depth: int | None = None
    min_split_rows: int = 2
    min_leaf_rows: int = 1
    min_weight_fraction: float = 0.0
    min_gain: float = 0.0  # The least fall in impurity, times the node's share of the weight.
    column_fraction: float = 1.0  # Drawn for each node.
    random_thresholds: bool = False
    pruning: float = 0.0  # The price of a leaf, in units of `min_gain`.
    monotonic: tuple[int, ...] | None = None  # For one target or the second of two classes.


class Statistics(NamedTuple):
    """What training saw at each node."""

    counts: Array
    weights: Array
    impurities: Array
    medians: Array = NO_MEDIANS  # nodes x targets, under absolute error. Means follow from the leaves.

    @classmethod
    def join(cls, parts: Sequence["Statistics"]) -> "Statistics":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class _GrowthInputs(NamedTuple):
    """All that the growing kernel reads and writes."""

    state: SplitState
    tree: GrowingTree
    columns: BinnedColumns
    codes: Array
    y: Array
    histogram: NodeHistogram
    order: Array
    spill: Array
    shuffled: Array


class TreeGrower:
    """Grows one weighted tree after another on the same data. Each thread needs its own.

    `y` has a row for each binned row, and a column for each target if there are several. With
    `n_classes` it holds class codes, and the outputs are the probabilities of each target's classes in turn.
    """

    def __init__(self, binned: Binned, y: Array, settings: TreeSettings, n_classes: int | Array = 0) -> None:
        y, class_counts = y.reshape(binned.n_rows, -1), np.atleast_1d(n_classes)
        self.n_outputs = int(class_counts.sum()) or y.shape[1]
        if self.n_outputs > MAX_OUTPUTS:
            raise InputError(f"Trees take at most {MAX_OUTPUTS:,} classes or targets.")
        if len(class_counts) > 1:
            y = y + (np.cumsum(class_counts) - class_counts)
        n_columns, monotonic = len(binned.columns.features), binned.per_column(settings.monotonic)
        limits = settings.max_leaves, settings.max_depth, settings.min_split_rows, settings.min_leaf_rows
        tree = new_tree(binned.n_rows, *limits, monotonic)
        state = np.zeros(1, STATE)[0]
        state["classifies"], state["logarithmic"] = (
            class_counts.any(),
            settings.criterion in ("entropy", "poisson"),
        )
        state["random_thresholds"], state["min_leaf"] = settings.random_thresholds, tree.growth["min_leaf"]
        state["n_tried"] = max(1, round(settings.column_fraction * n_columns))
        state["min_weight_fraction"], state["bounded"] = settings.min_weight_fraction, monotonic.any()
        # Users count entropy in bits.
        self._unit = unit = np.log(2) if settings.criterion == "entropy" else 1.0
        state["min_gain_fraction"], self._pruning = settings.min_gain * unit, settings.pruning * unit
        n_bins = int(np.diff(binned.columns.offsets).max())
        histogram = new_node_histogram(binned.n_rows, y.shape[1], self.n_outputs, n_bins)
        order, spill = np.empty((2, binned.n_rows), np.uint32)
        # Kernels are compiled without whichever of these two is None.
        self._cells, self._ranking, codes = None, None, binned.codes
        if isinstance(binned, SparseBinned):
            self._cells, codes = new_node_cells(binned), np.empty((1, binned.n_rows), np.uint16)
        if settings.criterion == "absolute_error":
            self._ranking = new_ranking(binned.n_rows, y.shape[1], n_bins)
            self._by_target = y.argsort(axis=0, kind="stable").T
        shuffled = np.empty(n_columns, np.int64)
        self._job = _GrowthInputs(
            state, tree, binned.columns, codes, as_input(y), histogram, order, spill, shuffled
        )

    def grow(self, weights: Array, seed: int, context: Context) -> tuple[Trees, Statistics]:
        """Grow a tree on the rows that have weight, of which there must be one. Join it before use."""
        job, weights = self._job, as_input(weights)
        job.state["seed"], job.tree.growth["n_nodes"] = seed % 2**63, 0
        if self._ranking is not None:
            for order, rows in zip(self._ranking.orders, self._by_target, strict=True):
                order[: np.count_nonzero(weights)] = rows[weights[rows] > 0]
        while not _grow(job, weights, self._cells, self._ranking):
            context.check()
        if self._pruning:
            prune(job.tree, self._pruning)
        n_nodes = int(job.tree.growth["n_nodes"])
        room = min(2 * job.y.size, self.n_outputs * (n_nodes + 1) // 2)
        nodes, sets = np.empty(n_nodes, NODE), np.empty(SET_WORDS * (n_nodes // 2), np.int64)
        outputs, values = np.empty(room, np.uint16), np.empty(room)
        statistics = Statistics(np.empty(n_nodes, np.int32), np.empty(n_nodes), np.empty(n_nodes))
        n_words, n_entries = _write(
            job, weights, Trees(job.shuffled, nodes, sets, outputs, values), statistics
        )
        statistics.impurities[:] /= self._unit
        if self._ranking is not None:
            medians = np.empty((n_nodes, self.n_outputs))
            write_medians(job.tree, job.order, job.y, weights, np.empty(2 * len(weights)), medians)
            statistics, values = statistics._replace(medians=medians), medians[nodes["left"] == 0].ravel()
        entries = outputs[:n_entries].copy(), values[:n_entries].copy()
        return Trees(np.array([n_nodes]), nodes, sets[:n_words].copy(), *entries), statistics


@kernel_entry
def _grow(job: _GrowthInputs, weights: Array, sparse: NodeCells | None, ranking: TargetOrders | None) -> bool:
    """Go on growing the tree for a while, and say whether it is complete."""
    tree, order, state = job.tree, job.order, job.state
    first, last, cells = 0, 0, 0
    if not tree.growth.n_nodes:
        plant(tree)
        n_rows, weight = np.uint64(0), 0.0
        for row in range(len(weights)):
            order[n_rows] = row
            n_rows, weight = n_rows + np.uint64(weights[row] > 0), weight + weights[row]
        tree.nodes[0].weight = weight
        tree.nodes[0].start, tree.nodes[0].count, state.n_draws, last = 0, n_rows, 0, 1
        for column in range(len(job.shuffled)):
            job.shuffled[column] = column
    while True:
        for index in range(first, last):
            cells += _examine(index, job, weights, sparse, ranking)
        if cells > CALL_CELLS:
            return False
        index = split_next(tree)
        if index < 0:
            return True
        parent = tree.nodes[index]
        rows = order[parent.start : parent.start + parent.count]
        if sparse is None:
            codes = job.codes[parent.column]
        else:
            codes = job.codes[0]
            spread_column(rows, parent.column, sparse, codes)
        n_left = partition(rows, job.spill, codes, parent, tree.sets[index])
        if ranking is not None:
            for target in range(len(ranking.orders)):
                rows = ranking.orders[target][parent.start : parent.start + parent.count]
                partition(rows, job.spill, codes, parent, tree.sets[index])
        first, last = parent.left, parent.left + 2
        tree.nodes[first].start, tree.nodes[first].count = parent.start, n_left
        tree.nodes[first + 1].start, tree.nodes[first + 1].count = (
            parent.start + n_left,
            parent.count - n_left,
        )


@kernel_part(inline=True)
def _examine(
    index: int, job: _GrowthInputs, weights: Array, sparse: NodeCells | None, ranking: TargetOrders | None
) -> int:
    """Describe a new leaf and queue its best split, if it should have one. Return a measure of the work."""
    state, tree, columns, all_codes, y, histogram, order, _, shuffled = job
    node = tree.nodes[index]
    rows = order[node.start : node.start + node.count]
    state.unit = scale_to_fit(tree.nodes[max(0, node.parent)].weight, 0)
    if not summarise(rows, y, weights, node, state, histogram):
        return len(rows)
    if ranking is not None:
        rank_node(node, y, weights, state, ranking)
    if not may_split(tree.growth, node):
        return len(rows)
    total_weight = tree.nodes[0].weight
    state.min_weight = max(state.min_weight_fraction * total_weight * state.unit, ROUNDING)
    state.best, n_tried, n_wanted, varied, work = -1.0, 0, state.n_tried, False, len(rows)
    if sparse is not None:
        n_present = list_columns(rows, n_wanted, sparse)
        if n_present >= 0:  # Draw the same share of the columns that have cells. The others are constant.
            n_wanted = int(n_present * n_wanted / len(shuffled) + next_fraction(state))
            shuffled = sparse.present[:n_present]
    # Columns that are constant here count as tried, but one that varies must be among them.
    while (
        n_tried < len(shuffled)
        and (n_tried < n_wanted or not varied)
        and state.best < state.perfect - state.own
    ):
        pick = n_tried + int(next_fraction(state) * (len(shuffled) - n_tried))
        column = shuffled[pick]
        shuffled[pick], shuffled[n_tried] = shuffled[n_tried], column
        n_tried += 1
        picks, codes = rows, all_codes[column if sparse is None else 0]
        if sparse is not None:
            picks, codes = find_cells(rows, column, n_present >= 0, sparse)
            state.zero_code = sparse.zero_codes[column]
        work += len(picks) + 20
        if len(picks):
            direction, right_bins = tree.monotonic[column], tree.sets[index]
            varied |= search_column(
                rows,
                codes,
                picks,
                sparse,
                column,
                direction,
                y.shape[1],
                columns,
                node,
                right_bins,
                state,
                histogram,
                ranking,
            )
    # A split that gains nothing is still made, since the next may, as in exclusive or.
    node.gain = state.best / (state.unit * y.shape[1])
    if state.best >= 0 and node.gain >= state.min_gain_fraction * total_weight:
        offer(tree, index)
    return work * (state.stride // 4 if ranking is None else 4 * y.shape[1])


@kernel_part(inline=True)
def _keep_within_bounds(
    leaf: GrowingNode, classifies: bool, outputs: Array, values: Array, start: int
) -> int:
    """Clip a leaf's mean, or its share of the second class, and return where its entries now end."""
    value = values[start] if not classifies or outputs[start] else 1 - values[start]
    value = min(max(value, leaf.low), leaf.high)
    outputs[start], values[start] = classifies, value
    if classifies:
        outputs[start + 1], values[start + 1] = 0, 1 - value
    return start + 1 + classifies


@kernel_entry
def _write(job: _GrowthInputs, weights: Array, out: Trees, statistics: Statistics) -> tuple[int, int]:
    """Write the tree in the flat format. Return the number of words in its sets, and of entries."""
    n_words, end = write_splits(job.tree, job.columns, out.nodes, out.sets), 0
    y, entry_of = job.y, job.histogram.place_of
    for index in range(len(out.nodes)):
        node, start = job.tree.nodes[index], end
        statistics.counts[index], statistics.weights[index] = node.count, node.weight
        statistics.impurities[index] = node.impurity
        if node.left:
            continue
        rows = job.order[node.start : node.start + node.count]
        for target in range(y.shape[1]):
            if not job.state.classifies:
                out.outputs[end], out.values[end] = (
                    target,
                    weighted_mean(rows, y, target, weights)[0],
                )
                end += 1
                continue
            for i in range(len(rows)):
                label = int(y[rows[i], target])
                if not entry_of[label]:
                    out.outputs[end], out.values[end], entry_of[label] = label, 0.0, end + 1
                    end += 1
                out.values[entry_of[label] - 1] += weights[rows[i]]
        for entry in range(start, end if job.state.classifies else start):
            out.values[entry] /= node.weight
            entry_of[out.outputs[entry]] = 0
        if job.state.bounded:
            end = _keep_within_bounds(node, job.state.classifies != 0, out.outputs, out.values, start)
        out.nodes[index].n_entries = end - start
    return n_words, end
