"""The absolute error of a regression tree's splits, which sums by bin cannot give.

Each node's rows are kept in the order of each target. They leave a linked list over that order one at a time,
in the order of a column's bins, and the median follows a step or so each time. Leaving from the first bin on
gives the right child's error at every cut, and from the last bin back, the left child's.
"""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vectors import item
from eout.learners.trees.boosting.quantiles import weighted_quantile
from eout.learners.trees.cart.node_histogram import ROUNDING, NodeHistogram, SplitState
from eout.learners.trees.grower import GrowingNode, GrowingTree

LEFT, RIGHT = 0, 1


class TargetOrders(NamedTuple):
    orders: Array  # targets x rows: each node's rows, by rising target.
    ranks: Array  # targets x rows: each row's position there, from 1.
    items: Array  # targets x ranks x 2: the weight, and the target less the node's median.
    centres: Array  # The node's medians.
    by_bin: Array  # The node's rows in the order of a column's bins.
    ends: Array  # Where each bin's rows end there.
    links: Array  # ranks x 2: the lower and the higher neighbour. 0 is none.
    errors: Array  # For each number of rows on the left, both children's error,
    medians: Array  # and each one's median of the last target.


def new_ranking(n_rows: int, n_targets: int, n_bins: int) -> TargetOrders:
    return TargetOrders(
        orders=np.empty((n_targets, n_rows), np.uint32),
        ranks=np.empty((n_targets, n_rows), np.uint32),
        items=np.empty((n_targets, n_rows + 1, 2)),
        centres=np.empty(n_targets),
        by_bin=np.empty(n_rows, np.uint32),
        ends=np.empty(n_bins, np.int64),
        links=np.empty((n_rows + 1, 2), np.uint32),
        errors=np.empty(n_rows + 1),
        medians=np.empty((2, n_rows + 1)),
    )


@kernel_part()
def rank_node(node: GrowingNode, y: Array, weights: Array, state: SplitState, ranking: TargetOrders) -> None:
    """Prepare to search a node, and give it its mean absolute error as its impurity."""
    error = 0.0
    for target in range(y.shape[1]):
        rows, reached = ranking.orders[target][node.start : node.start + node.count], 0.0
        for row in rows:
            ranking.centres[target], reached = y[row, target], reached + weights[row]
            if 2 * reached >= node.weight:
                break
        for rank, row in enumerate(rows, 1):
            weight, value = weights[row] * state.unit, y[row, target] - ranking.centres[target]
            ranking.ranks[target, row], error = rank, error + weight * abs(value)
            ranking.items[target, rank, 0], ranking.items[target, rank, 1] = weight, value
    state.own, state.perfect, state.slack = -error, 0.0, ROUNDING * error
    node.impurity = error / (node.weight * state.unit * y.shape[1])


@kernel_part()
def _add_child_errors(ranking: TargetOrders, target: int, n: int, side: int) -> None:
    """Add one child's error at every cut, and note its lower median."""
    items, links, ranks = ranking.items[target], ranking.links, ranking.ranks[target]
    # The excess is the weight, or weighted target, of the rows from the median up less that of those below.
    median, excess, excess_sum = np.uint32(1), 0.0, 0.0
    for rank in range(1, n + 1):
        links[rank, 0], links[rank, 1] = rank - 1, rank + 1 if rank < n else 0
        excess, excess_sum = excess + items[rank, 0], excess_sum + items[rank, 0] * items[rank, 1]
    slack = ROUNDING * excess
    for step in range(1, n):
        n_left = np.uint64(step if side == RIGHT else n - step)
        leaving = ranks[ranking.by_bin[np.uint64(step - 1 if side == RIGHT else n - step)]]
        lower, higher = links[leaving, 0], links[leaving, 1]
        links[lower, 1], links[higher, 0] = higher, lower
        change = items[leaving, 0] * (2.0 * (leaving < median) - 1.0)
        excess, excess_sum = excess + change, excess_sum + change * items[leaving, 1]
        if leaving == median:
            median = higher if higher else lower
            change = 0.0 if higher else 2 * items[median, 0]
            excess, excess_sum = excess + change, excess_sum + change * items[median, 1]
        while excess <= slack and links[median, 0]:
            median = links[median, 0]
            excess, excess_sum = (
                excess + 2 * items[median, 0],
                excess_sum + 2 * items[median, 0] * items[median, 1],
            )
        while excess - 2 * items[median, 0] > slack and links[median, 1]:
            excess, excess_sum = (
                excess - 2 * items[median, 0],
                excess_sum - 2 * items[median, 0] * items[median, 1],
            )
            median = links[median, 1]
        ranking.errors[n_left] += excess_sum - excess * items[median, 1]
        ranking.medians[side, n_left] = items[median, 1] + ranking.centres[target]


@kernel_part()
def scan_medians(
    rows: Array,
    codes: Array,
    begin: int,
    first: int,
    last: int,
    direction: int,
    node: GrowingNode,
    state: SplitState,
    histogram: NodeHistogram,
    ranking: TargetOrders,
) -> int:
    """Do as the scan over sums does, for absolute error."""
    n, ends, cells, end, i = len(rows), ranking.ends, histogram.cells, 0, begin
    while end < n:  # If missing values go right, their bin comes last.
        code = item(histogram.occupied, i) if end < n - begin * cells[0] else 0
        ends[code], end, i = end, end + int(cells[state.stride * code]), i + 1
    for place in range(n):
        code = item(codes, rows[place])
        ranking.by_bin[ends[code]], ranking.errors[place] = rows[place], 0.0
        ends[code] += 1
    for target in range(len(ranking.centres)):
        for side in range(2):
            _add_child_errors(ranking, target, n, side)
    left_weight, n_left = 0.0, 0
    for i in range(begin, last):
        count = ends[histogram.occupied[i]]
        left_weight += cells[state.stride * item(histogram.occupied, i) + 1]
        gain = max(0.0, -state.own - ranking.errors[count])
        if i < first or gain <= state.best or min(count, n - count) < state.min_leaf:
            continue
        low, high = ranking.medians[LEFT, count], ranking.medians[RIGHT, count]
        allowed = (high - low) * direction >= 0 and min(low, high) >= node.low and max(low, high) <= node.high
        if min(left_weight, histogram.totals[1] - left_weight) >= state.min_weight and (
            allowed or not direction
        ):
            state.best, state.position, n_left, node.middle = gain + state.slack, i, count, (low + high) / 2
    return n_left


@kernel_entry
def write_medians(
    tree: GrowingTree, order: Array, y: Array, weights: Array, items: Array, out: Array
) -> None:
    """Write each node's medians, within its bounds."""
    for index in range(len(out)):
        node = tree.nodes[index]
        for target in range(y.shape[1]):
            for i in range(node.count):
                row = order[node.start + i]
                items[2 * i], items[2 * i + 1] = y[row, target], weights[row]
            out[index, target] = min(
                max(weighted_quantile(items, node.count, node.weight / 2), node.low), node.high
            )
