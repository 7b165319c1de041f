"""The search for the split that lowers Gini impurity, entropy, squared error or Poisson deviance most.

Each row adds an amount to one sum per target: its weight to its class's, or its weighted target. Gini
and squared error then both score a group of rows by sum² / weight, and the other two by
sum * log(sum / weight). Deep trees are mostly small nodes, so only the bins and classes that occur in
a node cost anything.
"""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.vecmath import bits_of_float64, float64_from_bits, log64
from eout.core.vectors import choose, item, lane, load, store, sum_of_floats, vector_of, where
from eout.learners.trees.binning import midpoint
from eout.learners.trees.columns import Columns
from eout.learners.trees.flat import CATEGORY, MISSING_LEFT, MISSING_RIGHT
from eout.learners.trees.grower import (
    LEVEL_ROOM,
    RANK_LANES,
    draw_fraction,
    sort_distinct,
    sort_key,
    sort_levels,
    write_set,
)

ROUNDING = 1e-13
# A cell holds a count, a weight and the sums, padded to whole vectors.
FIRST_SUM, CELL_LANES = 2, 4
STATE = np.dtype(
    # What the settings fix.
    [
        (name, "i8")
        for name in ("classifies", "logarithmic", "random_thresholds", "n_tried", "min_leaf", "bounded")
    ]
    + [(name, "f8") for name in ("min_weight_fraction", "min_gain_fraction")]
    # The tree.
    + [(name, "i8") for name in ("seed", "n_draws")]
    # The node. Its weights are multiplied by `unit`, and its targets have `centre` taken off.
    + [(name, "i8") for name in ("n_sums", "stride", "watched", "position")]
    + [(name, "f8") for name in ("unit", "centre", "min_weight", "own", "perfect", "slack", "best")]
)


class Tally(NamedTuple):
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


def new_tally(n_rows: int, n_targets: int, n_outputs: int, n_bins: int) -> Tally:
    stride = CELL_LANES * -(-(FIRST_SUM + n_outputs) // CELL_LANES)
    seen, occupied = np.empty((2, n_bins + RANK_LANES + 1), np.uint16)
    return Tally(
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
def _x_log_x(x: float) -> float:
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
def _list_classes(rows: Array, y: Array, weights: Array, state: Any, tally: Tally) -> bool:
    n_targets, place_of, unit, end = y.shape[1], tally.place_of, state.unit, FIRST_SUM
    for target in range(n_targets):
        for i in range(len(rows)):
            label, entry = np.uint64(np.int64(y[rows[i], target])), np.uint64(target * len(rows) + i)
            place = place_of[label]
            if not place:
                place = place_of[label] = end
                tally.present[end], end = label, end + 1
            tally.places[entry], tally.amounts[entry] = place, weights[rows[i]] * unit
    state.n_sums, state.watched = end - FIRST_SUM, place_of[1] if state.bounded else 0
    for place in range(FIRST_SUM, end):
        place_of[tally.present[place]] = 0
    return state.n_sums > n_targets


@kernel_part(inline=True)
def _list_numbers(rows: Array, y: Array, weights: Array, state: Any, tally: Tally) -> bool:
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
            tally.places[entry], tally.amounts[entry] = FIRST_SUM + target, share * value
            perfect += share * (_x_log_x(value) if logarithmic else value * value)
        varies |= differs
    state.n_sums, state.watched, state.perfect = y.shape[1], FIRST_SUM, perfect
    return varies


@kernel_part(inline=True)
def summarise(rows: Array, y: Array, weights: Array, node: Any, state: Any, tally: Tally) -> bool:
    """Set the node's weight and impurity, prepare the tally, and say whether the rows' targets differ."""
    n_targets, totals, unit = y.shape[1], tally.totals, state.unit
    varies = (
        _list_classes(rows, y, weights, state, tally)
        if state.classifies
        else _list_numbers(rows, y, weights, state, tally)
    )
    state.stride = stride = (FIRST_SUM + state.n_sums + CELL_LANES - 1) & -CELL_LANES
    whole, lanes = vector_of((0.0, 0.0, 0.0, 0.0)), vector_of((0, 1, 2, 3))
    for i in range(len(rows)):
        head = vector_of((1.0, weights[rows[i]] * unit, 0.0, 0.0))
        head = where(lanes == item(tally.places, i), item(tally.amounts, i), head)
        if n_targets > 1:
            head = where(lanes == item(tally.places, len(rows) + i), item(tally.amounts, len(rows) + i), head)
        store(tally.heads, CELL_LANES * i, head)
        whole = whole + head
    store(totals, 0, whole)
    if stride > CELL_LANES:
        for place in range(FIRST_SUM, stride):
            totals[place] = 0.0
        for entry in range(n_targets * len(rows)):
            totals[tally.places[entry]] += tally.amounts[entry]
    weight, own = lane(whole, 1), 0.0
    node.weight, node.impurity = weight / unit, 0.0
    if not varies:
        return False
    for place in range(FIRST_SUM, FIRST_SUM + state.n_sums):
        mean = item(totals, place) / weight
        own += weight * (_x_log_x(mean) if state.logarithmic else mean * mean)
    if state.classifies:
        state.perfect = 0.0 if state.logarithmic else n_targets * weight
    state.own, state.slack = own, ROUNDING * (abs(own) + abs(state.perfect))
    node.impurity = max(0.0, state.perfect - own) / (weight * n_targets)
    return True


@kernel_part(inline=True)
def _fill_cells(rows: Array, codes: Array, n_bins: int, n_targets: int, stride: int, tally: Tally) -> int:
    """Add the rows to their bins' cells, list the occupied bins in order, and return their number."""
    cells, n_seen = tally.cells, np.uint64(0)
    # Listing bins as they fill, and sorting them, beats a look at every bin only if the rows are few.
    few = len(rows) * len(rows) < 2 * RANK_LANES * n_bins
    for i in range(len(rows)):
        code = item(codes, item(rows, i))
        if stride == CELL_LANES:
            cell = load(cells, CELL_LANES * code, CELL_LANES)
            count = lane(cell, 0)
            store(cells, CELL_LANES * code, cell + load(tally.heads, CELL_LANES * i, CELL_LANES))
        else:
            count = item(cells, stride * code)
            store(cells, stride * code, load(cells, stride * code, 2) + load(tally.heads, CELL_LANES * i, 2))
            cells[np.uint64(stride * code + item(tally.places, i))] += item(tally.amounts, i)
        if few:
            tally.seen[n_seen] = code
            n_seen += np.uint64(bits_of_float64(count) == 0)
    for target in range(1, n_targets if stride > CELL_LANES else 0):
        for i in range(len(rows)):
            entry = target * len(rows) + i
            cells[stride * item(codes, item(rows, i)) + item(tally.places, entry)] += item(
                tally.amounts, entry
            )
    if few:
        sort_distinct(tally.seen, np.int64(n_seen), 0xFFFF, tally.occupied)
    else:
        for code in range(n_bins):
            tally.occupied[n_seen] = code
            n_seen += np.uint64(bits_of_float64(item(cells, stride * code)) != 0)
    return np.int64(n_seen)


@kernel_part(reorder=True)
def _logarithmic_score(running: Array, totals: Array, state: Any) -> float:
    left_weight, right_weight = running[1], totals[1] - running[1]
    score = left_sum = right_sum = 0.0
    empty = False
    for place in range(FIRST_SUM, FIRST_SUM + state.n_sums):
        left, right = item(running, place), item(totals, place) - item(running, place)
        score, left_sum, right_sum = (
            score + _x_log_x(left) + _x_log_x(right),
            left_sum + left,
            right_sum + right,
        )
        empty |= min(left, right) <= ROUNDING * item(totals, place)
    if empty and not state.classifies:  # A Poisson mean must be positive.
        return -np.inf
    return score - left_sum * log64(max(left_weight, 1e-300)) - right_sum * log64(max(right_weight, 1e-300))


@kernel_part(inline=True)
def _sweep(begin: int, first: int, last: int, direction: int, node: Any, state: Any, tally: Tally) -> int:
    """Move occupied bins to the left from `begin` on, and score the cuts after those from `first` up to `last`.

    If one beats `state.best`, set that and `state.position`, and return its number of rows on the left.
    """
    cells, totals, running, stride = tally.cells, tally.totals, tally.running, state.stride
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
        cell = stride * item(tally.occupied, i)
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
def next_fraction(state: Any) -> float:
    state.n_draws += 1
    return draw_fraction(state.seed, state.n_draws)


@kernel_part()
def _order_levels(n_levels: int, state: Any, tally: Tally) -> None:
    """Sort the occupied bins by one of their means: the target's, or the share of the class of a random row."""
    keys, ordered = tally.level_keys[0], tally.level_keys[1]
    place = tally.places[int(next_fraction(state) * tally.totals[0])]
    for i in range(n_levels):
        cell = state.stride * item(tally.occupied, i)
        mean = (
            next_fraction(state)
            if state.random_thresholds
            else tally.cells[cell + place] / tally.cells[cell + 1]
        )
        keys[i] = sort_key(bits_of_float64(mean), tally.occupied[i])
    sort_levels(keys, n_levels, ordered)
    for i in range(n_levels):
        tally.occupied[i] = ordered[i] & 255


@kernel_part(inline=True)
def search_column(
    rows: Array,
    codes: Array,
    column: int,
    direction: int,
    n_targets: int,
    columns: Columns,
    node: Any,
    right_bins: Array,
    state: Any,
    tally: Tally,
) -> bool:
    """Give the node this column's best split if it beats `state.best`. Say whether the column varies at all."""
    offset, occupied, stride = columns.offsets[column], tally.occupied, state.stride
    n_occupied = _fill_cells(rows, codes, columns.offsets[column + 1] - offset, n_targets, stride, tally)
    is_category = columns.first_codes[column] >= 0
    has_missing = int(occupied[0] == 0 and not is_category)
    first, last, threshold, sides = has_missing, n_occupied - 1, np.nan, (0, 1 + has_missing)
    if is_category and n_occupied > 1:
        _order_levels(n_occupied, state, tally)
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
        n_left = _sweep(missing_right, first, last + missing_right, direction, node, state, tally)
        if not n_left:
            continue
        # What training did not see goes with the larger child.
        others_right = missing_right == 1 if has_missing else 2 * n_left <= len(rows)
        node.column, node.bin, node.threshold = column, occupied[state.position], np.inf
        node.rule = CATEGORY if is_category else MISSING_RIGHT if others_right else MISSING_LEFT
        if is_category:
            write_set(right_bins, tally.level_keys[1, :n_occupied], state.position + 1, others_right)
        elif state.position + 1 < n_occupied:
            below, above = offset + node.bin, offset + occupied[state.position + 1]
            between = (
                midpoint(columns.centres[below], columns.centres[above]) if np.isnan(threshold) else threshold
            )
            node.threshold = min(max(between, columns.edges[below]), columns.edges[above - 1])
    for i in range(n_occupied):
        cell = place = stride * item(occupied, i)
        while place < cell + stride:
            store(tally.cells, place, vector_of((0.0, 0.0, 0.0, 0.0)))
            place += CELL_LANES
    return n_occupied > 1
