"""The absolute error of a regression tree's splits, which sums by bin cannot give.

Each node's rows are kept in the order of each target. As bins move to the left child, their rows enter a
Fenwick tree over that order. Descending it finds either child's median, and its error, in log n steps.
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.learners.trees.grower import Tree
from eout.learners.trees.quantiles import weighted_quantile
from eout.learners.trees.tally import ROUNDING, Tally

WHOLE, LEFT = 0, 1


class Ranking(NamedTuple):
    orders: Array  # targets x rows: each node's rows, by rising target.
    ranks: Array  # targets x rows: each row's position there, from 1.
    items: Array  # targets x ranks x 2: the weight, and the target less the node's median.
    sums: Array  # targets x ranks x (whole, left) x 2: Fenwick trees of weights and weighted targets.
    centres: Array  # The node's medians.
    totals: Array  # targets x (whole, left): the weighted targets.
    latest: Array  # For each bin, the position in the node of its last row,
    earlier: Array  # and for each position, that of the bin's row before.


def new_ranking(n_rows: int, n_targets: int, n_bins: int) -> Ranking:
    orders, ranks = np.empty((2, n_targets, n_rows), np.uint32)
    items, sums = np.empty((n_targets, n_rows + 1, 2)), np.empty((n_targets, n_rows + 1, 2, 2))
    links = np.empty(n_bins, np.int64), np.empty(n_rows, np.int64)
    return Ranking(orders, ranks, items, sums, np.empty(n_targets), np.empty((n_targets, 2)), *links)


@kernel_part()
def rank_node(node: Any, y: Array, weights: Array, state: Any, ranking: Ranking) -> None:
    """Prepare to search a node, and give it its mean absolute error as its impurity."""
    error, n = 0.0, node.count
    for target in range(y.shape[1]):
        rows, reached, total = ranking.orders[target, node.start : node.start + n], 0.0, 0.0
        for row in rows:
            ranking.centres[target], reached = y[row, target], reached + weights[row]
            if 2 * reached >= node.weight:
                break
        items, sums = ranking.items[target], ranking.sums[target]
        for rank in range(1, n + 1):
            row = rows[rank - 1]
            weight, value = weights[row] * state.unit, y[row, target] - ranking.centres[target]
            ranking.ranks[target, row], items[rank, 0], items[rank, 1] = rank, weight, value
            sums[rank, WHOLE, 0], sums[rank, WHOLE, 1] = weight, weight * value
            error, total = error + weight * abs(value), total + weight * value
        for rank in range(1, n + 1):
            for part in range(2 if rank + (rank & -rank) <= n else 0):
                sums[rank + (rank & -rank), WHOLE, part] += sums[rank, WHOLE, part]
        ranking.totals[target, WHOLE] = total
    state.own, state.perfect, state.slack = -error, 0.0, ROUNDING * error
    node.impurity = error / (node.weight * state.unit * y.shape[1])


@kernel_part(inline=True)
def _child_error(
    ranking: Ranking, target: int, n: int, top: int, weight: float, side: float
) -> tuple[float, float]:
    """Return the error and the lower median of the left child (`side` 0) or the right (1), which has this weight."""
    sums, sign, rank, below, sum_below, step = ranking.sums[target], 1 - 2 * side, 0, 0.0, 0.0, top
    while step:
        ahead = np.uint64(min(rank + step, n))
        more = side * sums[ahead, WHOLE, 0] + sign * sums[ahead, LEFT, 0]
        goes = (rank + step < n) & (below + more < weight * (0.5 - ROUNDING))
        sum_below += goes * (side * sums[ahead, WHOLE, 1] + sign * sums[ahead, LEFT, 1])
        rank, below, step = rank + goes * step, below + goes * more, step >> 1
    median = ranking.items[target, rank + 1, 1]
    total = side * ranking.totals[target, WHOLE] + sign * ranking.totals[target, LEFT]
    return total - 2 * sum_below + median * (2 * below - weight), median + ranking.centres[target]


@kernel_part()
def sweep_medians(
    rows: Array,
    codes: Array,
    begin: int,
    first: int,
    last: int,
    direction: int,
    node: Any,
    state: Any,
    tally: Tally,
    ranking: Ranking,
) -> int:
    """Do as the sweep over sums does, for absolute error."""
    n, n_targets, top = len(rows), len(ranking.centres), 1
    while 2 * top < n:
        top *= 2
    for i in range(begin, last):
        ranking.latest[tally.occupied[i]] = -1
    for i in range(n):
        ranking.earlier[i], ranking.latest[codes[rows[i]]] = ranking.latest[codes[rows[i]]], i
    for target in range(n_targets):
        ranking.totals[target, LEFT] = 0.0
        for rank in range(n + 1):
            ranking.sums[target, rank, LEFT, 0] = ranking.sums[target, rank, LEFT, 1] = 0.0
    count, left_weight, n_left = 0, 0.0, 0
    for i in range(begin, last):
        place = ranking.latest[tally.occupied[i]]
        while place >= 0:
            for target in range(n_targets):
                rank, sums = np.int64(ranking.ranks[target, rows[place]]), ranking.sums[target]
                weight, value = ranking.items[target, rank]
                ranking.totals[target, LEFT] += weight * value
                while rank <= n:
                    sums[np.uint64(rank), LEFT, 0] += weight
                    sums[np.uint64(rank), LEFT, 1] += weight * value
                    rank += rank & -rank
            count, left_weight, place = count + 1, left_weight + weight, ranking.earlier[place]
        right_weight = tally.totals[1] - left_weight
        if (
            i < first
            or min(count, n - count) < state.min_leaf
            or min(left_weight, right_weight) < state.min_weight
        ):
            continue
        gain = -state.own
        for target in range(n_targets):
            left_error, low = _child_error(ranking, target, n, top, left_weight, 0.0)
            right_error, high = _child_error(ranking, target, n, top, right_weight, 1.0)
            gain -= left_error + right_error
        allowed = (high - low) * direction >= 0 and min(low, high) >= node.low and max(low, high) <= node.high
        if max(0.0, gain) > state.best and (allowed or not direction):
            state.best, state.position, n_left = max(0.0, gain) + state.slack, i, count
            node.middle = (low + high) / 2
    return n_left


@kernel_entry
def write_medians(tree: Tree, order: Array, y: Array, weights: Array, items: Array, out: Array) -> None:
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
