"""The search for the split that lowers Gini impurity, entropy, squared error or Poisson deviance most.

Gini and squared error both score a group of rows by sum² / weight, and the other two by
sum * log(sum / weight), over the sums of a histogram.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.simd.vecmath import bits_of_float64, float64_from_bits, log64
from eout.core.simd.vectors import choose, item, lane, load, store, sum_of_floats, vector_of
from eout.learners.trees.binning.binned import midpoint
from eout.learners.trees.binning.edges import BinnedColumns
from eout.learners.trees.binning.sparse import NodeCells
from eout.learners.trees.cart.medians import TargetOrders, scan_medians
from eout.learners.trees.cart.node_histogram import (
    CELL_LANES,
    FIRST_SUM,
    ROUNDING,
    NodeHistogram,
    SplitState,
    fill_cells,
    x_log_x,
)
from eout.learners.trees.flat import CATEGORY, MISSING_LEFT, MISSING_RIGHT
from eout.learners.trees.grower import (
    GrowingNode,
    draw_fraction,
    sort_key,
    sort_levels,
    write_set,
)


@kernel_part(reorder=True)
def _logarithmic_score(running: Array, totals: Array, state: SplitState) -> float:
    left_weight, right_weight = running[1], totals[1] - running[1]
    score = left_sum = right_sum = 0.0
    empty = False
    for place in range(FIRST_SUM, FIRST_SUM + state.n_sums):
        left, right = item(running, place), item(totals, place) - item(running, place)
        score, left_sum, right_sum = (
            score + x_log_x(left) + x_log_x(right),
            left_sum + left,
            right_sum + right,
        )
        empty |= min(left, right) <= ROUNDING * item(totals, place)
    if empty and not state.classifies:  # A Poisson mean must be positive.
        return -np.inf
    return score - left_sum * log64(max(left_weight, 1e-300)) - right_sum * log64(max(right_weight, 1e-300))


@kernel_part(inline=True)
def _scan_thresholds(
    begin: int,
    first: int,
    last: int,
    direction: int,
    node: GrowingNode,
    state: SplitState,
    histogram: NodeHistogram,
) -> int:
    """Move occupied bins to the left from `begin` on, and score the cuts after those from `first` up to `last`.

    If one beats `state.best`, set that and `state.position`, and return its number of rows on the left.
    """
    cells, totals, running, stride = histogram.cells, histogram.totals, histogram.running, state.stride
    whole = load(totals, 0, CELL_LANES)
    left = zero = vector_of((0.0, 0.0, 0.0, 0.0))
    for place in range(CELL_LANES, stride, CELL_LANES):
        store(running, place, zero)
    fewest, lightest, slack, plain = (
        float(state.min_leaf),
        state.min_weight,
        state.slack,
        not (state.logarithmic or direction),
    )
    # Gains are compared as the integers that their bits spell, which takes no branch and no wait.
    bar, own, position, n_left = bits_of_float64(state.best), state.own, -1, 0
    for i in range(begin, last):
        cell = stride * item(histogram.occupied, i)
        left = left + load(cells, cell, CELL_LANES)
        right = whole - left
        left_squares, right_squares = (
            lane(left, 2) ** 2 + lane(left, 3) ** 2,
            lane(right, 2) ** 2 + lane(right, 3) ** 2,
        )
        if stride > CELL_LANES:
            more_left = more_right = zero
            place = CELL_LANES
            while place < stride:
                sums = load(running, place, CELL_LANES) + load(cells, cell + place, CELL_LANES)
                others = load(totals, place, CELL_LANES) - sums
                store(running, place, sums)
                more_left, more_right, place = (
                    more_left + sums * sums,
                    more_right + others * others,
                    place + CELL_LANES,
                )
            left_squares, right_squares = (
                left_squares + sum_of_floats(more_left),
                right_squares + sum_of_floats(more_right),
            )
        if i < first:
            continue
        left_weight, right_weight = lane(left, 1), lane(right, 1)
        score = (left_squares * right_weight + right_squares * left_weight) / (left_weight * right_weight)
        valid = (min(lane(left, 0), lane(right, 0)) >= fewest) & (min(left_weight, right_weight) >= lightest)
        if not plain:
            store(running, 0, left)
            if state.logarithmic and valid:
                score = _logarithmic_score(running, totals, state)
                valid = score > -np.inf
            if direction:
                low = running[state.watched] / left_weight + state.centre
                high = (totals[state.watched] - running[state.watched]) / right_weight + state.centre
                valid &= (
                    (high - low) * direction >= 0
                    and min(low, high) >= node.low
                    and max(low, high) <= node.high
                )
                if valid and bits_of_float64(max(0.0, score - own)) > bar:
                    node.middle = (low + high) / 2
        gain = max(0.0, score - own)
        better = choose(valid, bits_of_float64(gain), -(2**63) + 1) > bar
        bar, position = choose(better, bits_of_float64(gain + slack), bar), choose(better, i, position)
        n_left = choose(better, bits_of_float64(lane(left, 0)), n_left)
    state.best, state.position = float64_from_bits(bar), position
    return int(float64_from_bits(n_left))


@kernel_part(inline=True)
def next_fraction(state: SplitState) -> float:
    state.n_draws += 1
    return draw_fraction(state.seed, state.n_draws)


@kernel_part()
def _order_levels(n_levels: int, state: SplitState, histogram: NodeHistogram) -> None:
    """Sort the occupied bins by one of their means: the target's, or the share of the class of a random row."""
    keys, ordered = histogram.level_keys[0], histogram.level_keys[1]
    place = histogram.places[int(next_fraction(state) * histogram.totals[0])]
    for i in range(n_levels):
        cell = state.stride * item(histogram.occupied, i)
        mean = (
            next_fraction(state)
            if state.random_thresholds
            else histogram.cells[cell + place] / histogram.cells[cell + 1]
        )
        keys[i] = sort_key(bits_of_float64(mean), histogram.occupied[i])
    sort_levels(keys, n_levels, ordered)
    for i in range(n_levels):
        histogram.occupied[i] = ordered[i] & 255


@kernel_part(inline=True)
def search_column(
    rows: Array,
    codes: Array,
    picks: Array,
    sparse: NodeCells | None,
    column: int,
    direction: int,
    n_targets: int,
    columns: BinnedColumns,
    node: GrowingNode,
    right_bins: Array,
    state: SplitState,
    histogram: NodeHistogram,
    ranking: TargetOrders | None,
) -> bool:
    """Give the node this column's best split if it beats `state.best`. Say whether the column varies at all."""
    offset, occupied, stride = columns.offsets[column], histogram.occupied, state.stride
    n_occupied = fill_cells(
        rows, codes, picks, sparse, columns.offsets[column + 1] - offset, n_targets, state, histogram
    )
    is_category = columns.first_codes[column] >= 0
    has_missing = int(occupied[0] == 0 and not is_category)
    first, last, threshold, sides = has_missing, n_occupied - 1, np.nan, (0, 1 + has_missing)
    if is_category and n_occupied > 1:
        _order_levels(n_occupied, state, histogram)
    if state.random_thresholds and last > first:
        fraction = next_fraction(state)
        if is_category:
            first = int(fraction * last)
        else:
            lowest, highest = (
                columns.centres[offset + occupied[first]],
                columns.centres[offset + occupied[last]],
            )
            threshold = lowest * (1 - fraction) + highest * fraction
            while first + 1 < last and columns.centres[offset + occupied[first + 1]] <= threshold:
                first += 1
        side = int(has_missing and next_fraction(state) < 0.5)
        last, sides = first + 1 - side, (side, side + 1)
    for missing_right in range(*sides):
        begin, end = missing_right, last + missing_right
        if ranking is None:
            n_left = _scan_thresholds(begin, first, end, direction, node, state, histogram)
        else:
            n_left = scan_medians(rows, codes, begin, first, end, direction, node, state, histogram, ranking)
        if not n_left:
            continue
        # What training did not see goes with the larger child.
        others_right = missing_right == 1 if has_missing else 2 * n_left <= len(rows)
        node.column, node.bin, node.threshold = column, occupied[state.position], np.inf
        node.rule = CATEGORY if is_category else MISSING_RIGHT if others_right else MISSING_LEFT
        if is_category:
            write_set(right_bins, histogram.level_keys[1, :n_occupied], state.position + 1, others_right)
        elif state.position + 1 < n_occupied:
            below, above = offset + node.bin, offset + occupied[state.position + 1]
            between = (
                midpoint(columns.centres[below], columns.centres[above]) if np.isnan(threshold) else threshold
            )
            node.threshold = min(max(between, columns.edges[below]), columns.edges[above - 1])
    for i in range(n_occupied):
        cell = place = stride * item(occupied, i)
        while place < cell + stride:
            store(histogram.cells, place, vector_of((0.0, 0.0, 0.0, 0.0)))
            place += CELL_LANES
    return n_occupied > 1
