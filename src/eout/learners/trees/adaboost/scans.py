"""Passes over sorted columns that score every cut.

A cut's score is the weight that it gets right if each side predicts its heaviest class or, with `gini`,
a class drawn in proportion to weight. An order lists row numbers by rising value, with the top bit set
where a cut may follow the row. Weights are whole numbers, so that their sums are exact.
"""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel_entry, kernel_part
from eout.core.simd.vecmath import bits_of_float64, float64_from_bits

LOWEST = -(2**63)
CUT_SHIFT = 31
ROW_MASK = 2**CUT_SHIFT - 1


@kernel_entry
def score_two_classes(orders: Array, signed: Array, balance: int, total: int, best: Array) -> None:
    """Write the best score in each order. `signed` holds weight times -1 or 1, and sums to `balance`."""
    for column in range(len(orders)):
        order, lead, edge = orders[column], -balance, 0
        for i in range(len(order)):
            entry = np.int64(order[i])
            lead += 2 * signed[np.uint64(entry & ROW_MASK)]
            edge = max(edge, abs(lead) & -(entry >> CUT_SHIFT))
        best[column] = (total + edge) / 2


@kernel_entry
def score_two_classes_by_gini(
    orders: Array, signed: Array, balance: int, total: int, room: Array, best: Array
) -> None:
    """As `score_two_classes`. Running sums wait in the two rows of `room`, so that the divisions vectorise."""
    leads, weights = room[0], room[1]
    for column in range(len(orders)):
        lead, weight, edge = 0, 0, bits_of_float64(-float(total))
        for start in range(0, orders.shape[1], len(leads)):
            order = orders[column, start : start + len(leads)]
            for i in range(len(order)):
                entry = np.int64(order[i])
                own = signed[np.uint64(entry & ROW_MASK)]
                lead, weight = lead + own, weight + abs(own)
                leads[i], weights[i] = lead, weight & -(entry >> CUT_SHIFT)
            for i in range(len(order)):
                left, right = float(weights[i]), float(total - weights[i])
                on_left, on_right = float(leads[i]), float(balance - leads[i])
                found = bits_of_float64(
                    (on_left * on_left * right + on_right * on_right * left) / (left * right)
                )
                edge = max(edge, found if weights[i] else LOWEST)  # Positive floats sort as their bits do.
        best[column] = (total + float64_from_bits(edge)) / 2


@kernel_part()
def _add_side(
    order: Array, step: int, codes: Array, weights: Array, gini: bool, sums: Array, scores: Array
) -> None:
    """Add one side's part to each cut's score. The side grows a row at a time, from the left if `step` is 1."""
    for code in range(len(sums)):
        sums[code] = 0
    most, total, squares = 0, 0, 0.0
    for k in range(len(order) - 1):
        i = k if step > 0 else len(order) - 1 - k
        row = np.uint64(order[np.uint64(i)] & ROW_MASK)
        weight, before = weights[row], sums[codes[row]]
        sums[codes[row]] = before + weight
        most, total = max(most, before + weight), total + weight
        squares += float(weight) * float(2 * before + weight)
        scores[np.uint64(i - (step < 0))] += squares / max(total, 1) if gini else most


@kernel_entry
def score_cuts(order: Array, codes: Array, weights: Array, gini: bool, sums: Array, scores: Array) -> None:
    """Write the score of the cut after each row, or -inf if there is none, for any number of classes."""
    for i in range(len(order)):
        scores[i] = 0.0 if order[i] >> CUT_SHIFT else -np.inf
    for step in range(-1, 2, 2):
        _add_side(order, step, codes, weights, gini, sums, scores)


@kernel_entry
def score_few_cuts(
    order: Array, codes: Array, weights: Array, gini: bool, totals: Array, sums: Array, scores: Array
) -> None:
    """As `score_cuts`, given each class's total. A row costs much less, but each cut visits every class."""
    for code in range(len(sums)):
        sums[code] = 0
    for i in range(len(order)):
        row = np.uint64(order[i] & ROW_MASK)
        sums[codes[row]] += weights[row]
        scores[i] = _score_sides(sums, totals, gini) if order[i] >> CUT_SHIFT else -np.inf


@kernel_part()
def _score_sides(left: Array, totals: Array, gini: bool) -> float:
    score = 0.0
    for side in range(2):
        most, total, squares = 0, 0, 0.0
        for code in range(len(left)):
            weight = totals[code] - left[code] if side else left[code]
            most, total, squares = max(most, weight), total + weight, squares + float(weight) ** 2
        score += squares / max(total, 1) if gini else most
    return score


@kernel_entry
def round_weights(
    weights: Array, scale: float, codes: Array, whole: Array, signed: Array, totals: Array
) -> None:
    """Write the weights as whole numbers, the same with class 0 negated, and each class's total."""
    for row in range(len(codes)):
        weight = np.int64(np.ceil(weights[row] * scale))
        whole[row], signed[row] = weight, weight if codes[row] else -weight
    for row in range(len(codes)):
        totals[codes[row]] += whole[row]


@kernel_entry
def divide_rows(order: Array, n_left: int, codes: Array, weights: Array, sums: Array, sides: Array) -> None:
    """Write each row's side, and add its weight to that side's sum for its class."""
    for i in range(len(order)):
        row, side = np.uint64(order[i] & ROW_MASK), np.uint8(i >= n_left)
        sides[row] = side
        sums[side, codes[row]] += weights[row]
