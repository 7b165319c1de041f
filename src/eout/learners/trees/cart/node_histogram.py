"""A node's rows added up by bin, for classification and regression trees.

Each row adds an amount to one sum per target: its weight to its class's, or its weighted target.
Deep trees are mostly small nodes, so only the bins and classes that occur in a node cost anything.
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.jit.records import Record
from eout.core.simd.vecmath import bits_of_float64, log64
from eout.core.simd.vectors import item, lane, load, store, vector_of, where
from eout.learners.trees.grower import (
    LEVEL_ROOM,
    RANK_LANES,
    GrowingNode,
    sort_distinct,
)

ROUNDING = 1e-13
# A cell holds a count, a weight and the sums, padded to whole vectors.
FIRST_SUM, CELL_LANES = 2, 4


class SplitState(Record):
    """What the search for one split must know."""

    # What the settings fix.
    classifies: int
    logarithmic: int
    random_thresholds: int
    n_tried: int
    min_leaf: int
    bounded: int
    min_weight_fraction: float
    min_gain_fraction: float
    # The tree.
    seed: int
    n_draws: int
    # The node. Its weights are multiplied by `unit`, and its targets have `centre` taken off.
    n_sums: int
    stride: int
    watched: int
    position: int
    zero_code: int
    unit: float
    centre: float
    min_weight: float
    own: float
    perfect: float
    slack: float
    best: float


STATE = SplitState.dtype


class NodeHistogram(NamedTuple):
    """A node's rows in the form that bins add up, and the bins."""

    heads: Array  # For each row, the start of a cell: 1, its weight, and its amounts if there are two sums.
    places: Array  # rows x targets: where in a cell each amount goes.
    amounts: Array
    place_of: Array  # For each class, its place in this node, or 0.
    present: Array  # For each place, its class.
    totals: Array
    running: Array
    cells: Array  # All zero between uses.
    seen: Array
    occupied: Array
    level_keys: Array


def new_node_histogram(n_rows: int, n_targets: int, n_outputs: int, n_bins: int) -> NodeHistogram:
    stride = CELL_LANES * -(-(FIRST_SUM + n_outputs) // CELL_LANES)
    seen, occupied = np.empty((2, n_bins + RANK_LANES + 1), np.uint16)
    return NodeHistogram(
        heads=np.empty(CELL_LANES * n_rows),
        places=np.empty(n_rows * n_targets, np.uint32),
        amounts=np.empty(n_rows * n_targets),
        place_of=np.zeros(n_outputs, np.int64),
        present=np.zeros(stride, np.int64),
        totals=np.zeros(stride),
        running=np.zeros(stride),
        cells=np.zeros(n_bins * stride),
        seen=seen,
        occupied=occupied,
        level_keys=np.empty((2, LEVEL_ROOM), np.int64),
    )


@kernel_part(inline=True)
def x_log_x(x: float) -> float:
    return x * log64(x) if x > 1e-300 else 0.0


@kernel_part(inline=True)
def weighted_mean(rows: Array, y: Array, target: int, weights: Array) -> tuple[float, bool]:
    """Return the mean, which is exact if all values are equal, and whether they differ."""
    first, excess, total, varies = y[rows[0], target], 0.0, 0.0, False
    for i in range(len(rows)):
        difference, weight = y[rows[i], target] - first, weights[rows[i]]
        excess, total, varies = excess + weight * difference, total + weight, varies | (difference != 0)
    return first + excess / total, varies


@kernel_part(inline=True)
def _list_classes(rows: Array, y: Array, weights: Array, state: SplitState, histogram: NodeHistogram) -> bool:
    n_targets, place_of, unit, end = y.shape[1], histogram.place_of, state.unit, FIRST_SUM
    for target in range(n_targets):
        for i in range(len(rows)):
            label, entry = np.uint64(np.int64(y[rows[i], target])), np.uint64(target * len(rows) + i)
            place = place_of[label]
            if not place:
                place = place_of[label] = end
                histogram.present[end], end = label, end + 1
            histogram.places[entry], histogram.amounts[entry] = place, weights[rows[i]] * unit
    state.n_sums, state.watched = end - FIRST_SUM, place_of[1] if state.bounded else 0
    for place in range(FIRST_SUM, end):
        place_of[histogram.present[place]] = 0
    return state.n_sums > n_targets


@kernel_part(inline=True)
def _list_numbers(rows: Array, y: Array, weights: Array, state: SplitState, histogram: NodeHistogram) -> bool:
    varies, perfect, unit, logarithmic = False, 0.0, state.unit, state.logarithmic
    for target in range(y.shape[1]):
        mean, differs = weighted_mean(rows, y, target, weights)
        state.centre = centre = 0.0 if logarithmic else mean
        for i in range(len(rows)):
            value, share, entry = (
                y[rows[i], target] - centre,
                weights[rows[i]] * unit,
                np.uint64(target * len(rows) + i),
            )
            histogram.places[entry], histogram.amounts[entry] = FIRST_SUM + target, share * value
            perfect += share * (x_log_x(value) if logarithmic else value * value)
        varies |= differs
    state.n_sums, state.watched, state.perfect = y.shape[1], FIRST_SUM, perfect
    return varies


@kernel_part(inline=True)
def summarise(
    rows: Array, y: Array, weights: Array, node: GrowingNode, state: SplitState, histogram: NodeHistogram
) -> bool:
    """Set the node's weight and impurity, prepare the histogram, and say whether the rows' targets differ."""
    n_targets, totals, unit = y.shape[1], histogram.totals, state.unit
    varies = (
        _list_classes(rows, y, weights, state, histogram)
        if state.classifies
        else _list_numbers(rows, y, weights, state, histogram)
    )
    state.stride = stride = (FIRST_SUM + state.n_sums + CELL_LANES - 1) & -CELL_LANES
    whole, lanes = vector_of((0.0, 0.0, 0.0, 0.0)), vector_of((0, 1, 2, 3))
    for i in range(len(rows)):
        head = vector_of((1.0, weights[rows[i]] * unit, 0.0, 0.0))
        head = where(lanes == item(histogram.places, i), item(histogram.amounts, i), head)
        if n_targets > 1:
            head = where(
                lanes == item(histogram.places, len(rows) + i), item(histogram.amounts, len(rows) + i), head
            )
        store(histogram.heads, CELL_LANES * i, head)
        whole = whole + head
    store(totals, 0, whole)
    if stride > CELL_LANES:
        for place in range(FIRST_SUM, stride):
            totals[place] = 0.0
        for entry in range(n_targets * len(rows)):
            totals[histogram.places[entry]] += histogram.amounts[entry]
    weight, own = lane(whole, 1), 0.0
    node.weight, node.impurity = weight / unit, 0.0
    if not varies:
        return False
    for place in range(FIRST_SUM, FIRST_SUM + state.n_sums):
        mean = item(totals, place) / weight
        own += weight * (x_log_x(mean) if state.logarithmic else mean * mean)
    if state.classifies:
        state.perfect = 0.0 if state.logarithmic else n_targets * weight
    state.own, state.slack = own, ROUNDING * (abs(own) + abs(state.perfect))
    node.impurity = max(0.0, state.perfect - own) / (weight * n_targets)
    return True


@kernel_part(inline=True)
def _row_and_code(pick: int, codes: Array, picks: Array, sparse: Any) -> tuple[int, int]:
    if sparse is None:
        return pick, item(codes, item(picks, pick))
    return item(picks, pick), item(codes, pick)


@kernel_part(inline=True)
def fill_cells(
    rows: Array,
    codes: Array,
    picks: Array,
    sparse: Any,
    n_bins: int,
    n_targets: int,
    state: SplitState,
    histogram: NodeHistogram,
) -> Any:
    """Add the rows to their bins' cells, list the occupied bins in order, and return their number.

    `picks` are the rows, and `codes` a whole column. But unless `sparse` is None, `picks` are positions
    among the rows, `codes` are theirs, and all other rows have `state.zero_code`.
    """
    cells, stride, n_seen, n = histogram.cells, state.stride, np.uint64(0), len(picks)
    # Listing bins as they fill, and sorting them, beats a look at every bin only if the rows are few.
    few = n * n < 2 * RANK_LANES * n_bins
    if sparse is not None:  # noqa: SIM102
        if n < len(rows):  # Zero's cell starts as the whole node, and gives up the others at the end.
            for place in range(stride):
                cells[stride * state.zero_code + place] = histogram.totals[place]
            histogram.seen[0], n_seen = state.zero_code, np.uint64(few)
    for pick in range(n):
        i, code = _row_and_code(pick, codes, picks, sparse)
        if stride == CELL_LANES:
            cell = load(cells, CELL_LANES * code, CELL_LANES)
            count = lane(cell, 0)
            store(cells, CELL_LANES * code, cell + load(histogram.heads, CELL_LANES * i, CELL_LANES))
        else:
            count = item(cells, stride * code)
            store(
                cells, stride * code, load(cells, stride * code, 2) + load(histogram.heads, CELL_LANES * i, 2)
            )
            cells[np.uint64(stride * code + item(histogram.places, i))] += item(histogram.amounts, i)
        if few:
            histogram.seen[n_seen] = code
            n_seen += np.uint64(bits_of_float64(count) == 0)
    for target in range(1, n_targets if stride > CELL_LANES else 0):
        for pick in range(n):
            i, code = _row_and_code(pick, codes, picks, sparse)
            entry = target * len(rows) + i
            cells[stride * code + item(histogram.places, entry)] += item(histogram.amounts, entry)
    if few:
        sort_distinct(histogram.seen, np.int64(n_seen), 0xFFFF, histogram.occupied)
    else:
        for code in range(n_bins):
            histogram.occupied[n_seen] = code
            n_seen += np.uint64(bits_of_float64(item(cells, stride * code)) != 0)
    if sparse is not None:
        zero = stride * state.zero_code
        for place in range(0, stride if n < len(rows) else 0, CELL_LANES):
            rest = load(cells, zero + place, CELL_LANES)
            for i in range(np.int64(n_seen)):
                if item(histogram.occupied, i) != state.zero_code:
                    rest = rest - load(cells, stride * item(histogram.occupied, i) + place, CELL_LANES)
            store(cells, zero + place, rest)
    return np.int64(n_seen)
