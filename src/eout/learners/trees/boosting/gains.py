"""The search of a histogram for the split that lowers a boosted loss most."""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.jit.records import Record
from eout.core.simd.vecmath import bits_of_float64, float64_from_bits
from eout.core.simd.vectors import (
    as_floats,
    bits_of,
    choose,
    count_true,
    item,
    largest_integer,
    load,
    vector_of,
    where,
)
from eout.learners.trees.boosting.histograms import LANES
from eout.learners.trees.flat import CATEGORY, MISSING_LEFT, MISSING_RIGHT
from eout.learners.trees.grower import (
    LEVEL_ROOM,
    GrowingNode,
    draw_fraction,
    sort_key,
    sort_levels,
    write_set,
)

# The rules of one tree's search. Penalties and limits are in the units of its integers.


class SearchRules(Record):
    """What the search for a split must know, in the units of the integer sums."""

    l2: float
    min_hessian: float
    category_smoothing: float
    level_price: float
    n_limbs: int
    count_bits: int
    min_leaf: int
    min_category_rows: int
    bounded: int
    random_thresholds: int


SEARCH_RULES = SearchRules.dtype


@kernel_part(inline=True)
def count_in(hessian: Any, search: SearchRules) -> Any:
    return hessian & ((1 << search.count_bits) - 1)


@kernel_part(inline=True)
def newton_step(gradient: int, hessian: int, node: GrowingNode, search: SearchRules) -> float:
    """Return the best value for rows with these sums, within the node's bounds."""
    curvature = float(hessian >> search.count_bits)
    step = -gradient / (curvature + search.l2) if curvature >= search.min_hessian else 0.0
    return min(max(step, node.low), node.high)


@kernel_part(inline=True)
def _bounded_score(gradient: Any, curvature: Any, low: float, high: float) -> tuple[Any, Any]:
    step = (0.0 - gradient) / curvature
    step = where(step < low, low, where(step > high, high, step))
    return step, (-2.0 * gradient - curvature * step) * step


@kernel_part(inline=True)
def _best_cut(
    totals: Array,
    start: int,
    first: int,
    last: int,
    without: int,
    node: GrowingNode,
    search: SearchRules,
    direction: int,
    bar: float,
) -> int:
    """Score the cuts after bins `first` up to `last` of a column. If `without` is 1, bin 0 goes right.

    Return the best score's bits, with 255 less its bin in the lowest byte so that the first of equals wins.
    """
    bits, l2, least, plane = search.count_bits, search.l2, search.min_hessian + search.l2, totals.shape[1]
    fewest, most = search.min_leaf, node.count - search.min_leaf
    absent_gradient, absent_hessian = without * item(totals, start), without * item(totals, plane + start)
    whole_g, whole_h = float(node.gradient), (node.hessian >> bits) + 2 * l2
    shortfall = 0.0  # What its bounds cost the node itself; with it, gains are measured from one base.
    if search.bounded:
        curvature = (node.hessian >> bits) + l2
        shortfall = (node.value * curvature + node.gradient) ** 2 / curvature
    place = first & -LANES
    best = vector_of((0, 0, 0, 0, 0, 0, 0, 0))
    while place < last:
        hessian = load(totals, plane + start + place, LANES) - absent_hessian
        left_g, left_h = (
            as_floats(load(totals, start + place, LANES) - absent_gradient),
            as_floats(hessian >> bits) + l2,
        )
        right_g, right_h, count = whole_g - left_g, whole_h - left_h, count_in(hessian, search)
        numerator, denominator = left_g * left_g * right_h + right_g * right_g * left_h, left_h * right_h
        valid = (count >= fewest) & (count <= most)
        # Most columns never reach the bar, and are spared the slow division.
        if search.bounded or count_true(valid & (numerator > bar * denominator)):
            labels = (255 - place) - vector_of((0, 1, 2, 3, 4, 5, 6, 7))
            valid = (
                valid
                & (labels <= 255 - first)
                & (labels > 255 - last)
                & (left_h >= least)
                & (right_h >= least)
            )
            score = numerator / denominator
            if search.bounded:
                left_step, left_score = _bounded_score(left_g, left_h, node.low, node.high)
                right_step, right_score = _bounded_score(right_g, right_h, node.low, node.high)
                valid = valid & ((right_step - left_step) * direction >= 0.0)
                score = left_score + right_score + shortfall
            keys = where(valid, (bits_of(score) & -256) | labels, 0)
            best = where(keys > best, keys, best)
        place += LANES
    return largest_integer(best)


@kernel_part()
def _order_levels(totals: Array, start: int, n_bins: int, search: SearchRules, scratch: Array) -> int:
    """Sort a column's levels by their mean gradient, and return how many have the rows to be judged.

    The sorted levels go to `scratch[0, 1]`, and their totals to `scratch[1]`, with all others in bin 0.
    """
    keys, ordered, sums, own = scratch[0, 0], scratch[0, 1], scratch[1], scratch[2]
    n_levels = gradients = hessians = rare_gradient = rare_hessian = 0
    for level in range(n_bins):
        gradient, hessian = (
            item(totals, start + level) - gradients,
            item(totals, totals.shape[1] + start + level) - hessians,
        )
        gradients, hessians = gradients + gradient, hessians + hessian
        own[0, level], own[1, level] = gradient, hessian
        mean = gradient / ((hessian >> search.count_bits) + search.category_smoothing)
        keys[np.uint64(n_levels)] = sort_key(bits_of_float64(mean), level)
        rare = (count_in(hessian, search) - search.min_category_rows) >> 63  # All ones, or none.
        n_levels += 1 + rare
        rare_gradient, rare_hessian = rare_gradient + (gradient & rare), rare_hessian + (hessian & rare)
    sort_levels(keys, n_levels, ordered)
    gradients, hessians = rare_gradient, rare_hessian
    sums[0, 0], sums[1, 0] = gradients, hessians
    for i in range(n_levels):
        gradients, hessians = (
            gradients + item(own, ordered[i] & 255),
            hessians + item(own, LEVEL_ROOM + (ordered[i] & 255)),
        )
        sums[0, i + 1], sums[1, i + 1] = gradients, hessians
    return n_levels


@kernel_part(inline=True)
def _first_bin_with(totals: Array, start: int, n_bins: int, count: int, search: SearchRules) -> int:
    """Return the first bin at which the running count reaches `count`, or else the last."""
    found = 0
    while n_bins > 1:
        half = n_bins >> 1
        reached = count_in(item(totals, totals.shape[1] + start + found + half - 1), search)
        found, n_bins = choose(reached < count, found + half, found), n_bins - half
    return found


@kernel_part(inline=True)
def search_column(
    totals: Array,
    start: int,
    n_bins: int,
    is_category: bool,
    direction: int,
    seed: int,
    node: GrowingNode,
    search: SearchRules,
    best: GrowingNode,
    right_bins: Array,
    scratch: Array,
) -> bool:
    """Write the column's best split into `best` if it beats the one there, and say whether it did."""
    first, price, n_levels = 1, 0.0, 0
    if is_category:
        n_levels = _order_levels(totals, start, n_bins, search, scratch)
        totals, start, n_bins = scratch[1], 0, min(n_levels + 1, 256)
        price = search.level_price * max(0, n_levels - 2)
    plane = totals.shape[1]
    n_missing = count_in(item(totals, plane + start), search)
    at_random = search.random_thresholds and not is_category
    if at_random or (node.count < 8 * search.min_leaf and n_bins > 8 * LANES):
        # Only these cuts can leave enough rows on each side.
        first = max(1, _first_bin_with(totals, start, n_bins, max(search.min_leaf, n_missing + 1), search))
        beyond = node.count - search.min_leaf + 1 + n_missing
        last = _first_bin_with(totals, start, n_bins, min(beyond, node.count), search) + (n_missing > 0)
        if at_random:
            first = min(first + int(draw_fraction(seed, 0) * max(1, last - first)), n_bins - 1)
        n_bins = first + 1 if at_random else last
    improved = False
    for without in range(1 + (n_missing > 0)):
        key = _best_cut(totals, start, first, n_bins, without, node, search, direction, best.gain + price)
        score, cut = float64_from_bits(key & -256) - price, 255 - (key & 255)
        if score <= best.gain:
            continue
        improved, best.gain, best.bin = True, score, cut
        best.left_gradient = item(totals, start + cut) - without * item(totals, start)
        best.left_hessian = item(totals, plane + start + cut) - without * item(totals, plane + start)
        # What training did not see goes with the larger child.
        others_right = without == 1 if n_missing else 2 * count_in(best.left_hessian, search) <= node.count
        best.rule = CATEGORY if is_category else MISSING_RIGHT if others_right else MISSING_LEFT
        if is_category:
            write_set(right_bins, scratch[0, 1, :n_levels], cut, others_right)
    return improved
