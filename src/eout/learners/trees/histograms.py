"""Histograms of gradients, and the search for the split that lowers a boosted loss most.

A row or a bin is a pair of integers: the gradient, and the Hessian with the row count in its low bits.
One vector addition updates all three, and sums are exact, so their order and subtraction do no harm.
A node's histogram holds running totals over each column's bins, which subtract just as well.
"""

from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.vecmath import bits_of_float64, float64_from_bits
from eout.learners.trees.compiling import kernel_part
from eout.learners.trees.grower import RANK_LANES, draw_fraction, sort_distinct, sort_key, write_set
from eout.learners.trees.predictor import CATEGORY, MISSING_LEFT, MISSING_RIGHT
from eout.learners.trees.vectors import (
    as_floats,
    bits_of,
    item,
    largest_integer,
    load,
    prefetch,
    store,
    unzip,
    vector_of,
    where,
)

LANES = 8
PAIR_LANES = 2 * LANES  # The scan reads this far past the end of a histogram.
LEVEL_ROOM = 256 + RANK_LANES
ROWS_AHEAD = 16
# The rules of one tree's search. Penalties and limits are in the units of its integers.
SEARCH_RULES = np.dtype(
    [(name, "f8") for name in ("l2", "min_hessian", "category_smoothing", "category_l2")]
    + [
        (name, "i8")
        for name in ("count_bits", "min_leaf", "min_category_rows", "bounded", "random_thresholds")
    ]
)


@kernel_part()
def add_rows(
    bins: Array, rows: Array, pairs: Array, codes: Array, offsets: Array, first: int, last: int
) -> None:
    """Add each row's pair to its bin in the columns from `first` up to `last`."""
    width = codes.shape[1]
    for i in range(len(rows)):
        ahead = item(rows, min(i + ROWS_AHEAD, len(rows) - 1))
        prefetch(codes, ahead * width + first)
        prefetch(pairs, 2 * ahead)
        row = item(rows, i)
        pair = load(pairs, 2 * row, 2)
        column = first
        while column + 4 <= last:
            for step in range(4):
                place = 2 * (item(offsets, column + step) + item(codes, row * width + column + step))
                store(bins, place, load(bins, place, 2) + pair)
            column += 4
        while column < last:
            place = 2 * (item(offsets, column) + item(codes, row * width + column))
            store(bins, place, load(bins, place, 2) + pair)
            column += 1


@kernel_part(inline=True)
def move_bins(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] += source[i]
        source[i] = 0


@kernel_part()
def total_bins(bins: Array, offsets: Array, totals: Array, sibling: Array, subtract: bool) -> None:
    """Turn bins into running totals and clear them. `sibling` holds the parent's totals, to subtract from."""
    for column in range(len(offsets) - 1):
        running = zero = vector_of((0, 0))
        for bin in range(offsets[column], offsets[column + 1]):
            running = running + load(bins, 2 * bin, 2)
            store(bins, 2 * bin, zero)
            store(totals, 2 * bin, running)
            if subtract:
                store(sibling, 2 * bin, load(sibling, 2 * bin, 2) - running)


@kernel_part(inline=True)
def newton_step(gradient: int, hessian: int, node: Any, search: Any) -> float:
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
    totals: Array, first: int, last: int, without: int, node: Any, search: Any, l2: float, direction: int
) -> int:
    """Score the cuts after bins `first` up to `last`. If `without` is 1, bin 0 goes right.

    Return the best score's bits, with 255 less its bin in the lowest byte so that the first of equals wins.
    """
    bits, least = search.count_bits, search.min_hessian
    counts = (1 << bits) - 1
    fewest, most = search.min_leaf, node.count - search.min_leaf
    absent_gradient, absent_hessian = without * totals[0], without * totals[1]
    cuts = vector_of((0, 1, 2, 3, 4, 5, 6, 7)) + first
    best = cuts & 0
    shortfall = 0.0  # What its bounds cost the node itself; with it, gains are measured from one base.
    if search.bounded:
        curvature = (node.hessian >> bits) + search.l2
        shortfall = (node.value * curvature + node.gradient) ** 2 / curvature
    while first < last:
        gradient, hessian = unzip(load(totals, 2 * first, PAIR_LANES))
        gradient, hessian = gradient - absent_gradient, hessian - absent_hessian
        left_g, right_g = as_floats(gradient), as_floats(node.gradient - gradient)
        left_h, right_h = as_floats(hessian >> bits), as_floats((node.hessian - hessian) >> bits)
        count = hessian & counts
        valid = (cuts < last) & (count >= fewest) & (count <= most) & (left_h >= least) & (right_h >= least)
        left_h, right_h = left_h + l2, right_h + l2
        if search.bounded:
            left_step, left_score = _bounded_score(left_g, left_h, node.low, node.high)
            right_step, right_score = _bounded_score(right_g, right_h, node.low, node.high)
            valid = valid & ((right_step - left_step) * direction >= 0.0)
            score = left_score + right_score + shortfall
        else:
            score = (left_g * left_g * right_h + right_g * right_g * left_h) / (left_h * right_h)
        keys = (bits_of(score) & -256) | (255 - cuts)
        best = where(valid & (keys > best), keys, best)
        cuts, first = cuts + LANES, first + LANES
    return largest_integer(best)


@kernel_part()
def _order_levels(totals: Array, n_bins: int, search: Any, scratch: Array) -> int:
    """Sort a column's levels by their mean gradient, and return how many have the rows to be judged.

    The sorted levels go to `scratch[1]`, and their running totals to `scratch[2]`, with all others in bin 0.
    """
    keys, ordered, sums = scratch[0], scratch[1], scratch[2]
    n_levels = 0
    before = rare = vector_of((0, 0))
    for level in range(n_bins):
        pair = load(totals, 2 * level, 2) - before
        before = before + pair
        store(scratch[3], 2 * level, pair)
        gradient, hessian = item(scratch[3], 2 * level), item(scratch[3], 2 * level + 1)
        mean = gradient / ((hessian >> search.count_bits) + search.category_smoothing)
        keys[np.uint64(n_levels)] = sort_key(bits_of_float64(mean), level)
        common = hessian & ((1 << search.count_bits) - 1) >= search.min_category_rows
        n_levels += common
        rare = rare + (pair & (common - 1))
    sort_distinct(keys, n_levels, 0x7FFFFFFFFFFFFFFF, ordered)
    store(sums, 0, rare)
    for i in range(n_levels):
        rare = rare + load(scratch[3], 2 * (ordered[i] & 255), 2)
        store(sums, 2 * i + 2, rare)
    return n_levels


@kernel_part(inline=True)
def _first_bin_with(totals: Array, n_bins: int, count: int, search: Any) -> int:
    """Return the first bin at which the running count reaches `count`."""
    found = 0
    while n_bins > 1:
        half = n_bins >> 1
        found += half * (item(totals, 2 * (found + half) - 1) & ((1 << search.count_bits) - 1) < count)
        n_bins -= half
    return found


@kernel_part(inline=True)
def search_column(
    totals: Array,
    n_bins: int,
    is_category: bool,
    direction: int,
    seed: int,
    node: Any,
    search: Any,
    best: Any,
    right_bins: Array,
    scratch: Array,
) -> bool:
    """Write the column's best split into `best` if it beats the one there, and say whether it did."""
    first, l2, n_levels = 1, search.l2, 0
    if is_category:
        n_levels = _order_levels(totals, n_bins, search, scratch)
        totals, n_bins = scratch[2], min(n_levels + 1, 256)
        l2 += search.category_l2 if n_levels > 4 else 0.0
    elif search.random_thresholds:
        n_missing = totals[1] & ((1 << search.count_bits) - 1)
        first = max(1, _first_bin_with(totals, n_bins, max(search.min_leaf, n_missing + 1), search))
        last = _first_bin_with(totals, n_bins, node.count - search.min_leaf + 1, search)
        n_choices = max(1, last - first + (n_missing >= search.min_leaf))
        first = min(first + int(draw_fraction(seed, 0) * n_choices), n_bins - 1)
        n_bins = first + 1
    improved, has_missing = False, totals[1] != 0
    for without in range(1 + has_missing):
        key = _best_cut(totals, first, n_bins, without, node, search, l2, direction)
        score, cut = float64_from_bits(key & -256), 255 - (key & 255)
        if score <= best.gain:
            continue
        improved, best.gain, best.bin = True, score, cut
        best.left_gradient = totals[2 * cut] - without * totals[0]
        best.left_hessian = totals[2 * cut + 1] - without * totals[1]
        # What training did not see goes with the larger child.
        n_left = best.left_hessian & ((1 << search.count_bits) - 1)
        others_right = without == 1 if has_missing else 2 * n_left <= node.count
        best.rule = CATEGORY if is_category else MISSING_RIGHT if others_right else MISSING_LEFT
        if is_category:
            write_set(right_bins, scratch[1, :n_levels], cut, others_right)
    return improved
