"""Distances from dense rows to centres.

Rows are packed once into float32 panels, a row to each vector lane, so that finding the nearest centre
never looks across lanes. A row whose two best centres float32 cannot tell apart is settled in float64.
"""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.simd.cpu import HAS_AVX512
from eout.core.simd.registers import EIGHT, narrowed, transpose_eight, widened
from eout.core.simd.vectors import choose, count_true, item, load, prefetch, store, sum_of_floats, where

LANES = 32 if HAS_AVX512 else 8  # Eight such vectors must fit in registers.
TILE = 8  # Centres measured at once.
UNSURE = -1
NARROW = 256  # With fewer columns, the whole of the next panel is fetched ahead.
CLAMP = 1e15  # Keeps float32 squares finite.


@kernel
def turn(start: int, stop: int, columns: Array, out: Array) -> None:
    """Write these rows, a multiple of eight, from at least eight `columns`."""
    d, n = columns.shape
    for first in range(start, stop, 8 * EIGHT):
        for j in range(0, d, EIGHT):
            left = min(j, d - EIGHT)
            for row in range(first, min(first + 8 * EIGHT, stop), EIGHT):
                transpose_eight(columns, left * n + row, n, out, row * d + left, d)


@kernel(fuse=True)
def pack(start: int, stop: int, X: Array, shift: Array, scale: float, panels: Array, sums: Array) -> float:
    """Write `(X - shift) * scale` down the columns of panels, above half the squared norms.

    Adds the shifted rows to `sums`, and returns their sum of squares.
    """
    n, d = X.shape
    squares, columns, real = 0.0, np.empty(EIGHT * LANES, X.dtype), np.empty(LANES)
    ahead = LANES * d if d < NARROW else 8 * EIGHT
    for p in range(start, stop):
        first, at = p * LANES, p * (d + 1) * LANES
        for lane in range(LANES):
            real[lane] = first + lane < n  # The last row pads the last panel.
        is_real = load(real, 0, LANES)
        norms = is_real * 0.0
        for left in range(0, d, EIGHT):
            right = min(left + EIGHT, d)
            # Past the end of a row lies the next one, whose cells go unused.
            if (first + LANES - 1) * d + left + EIGHT <= n * d:
                for lane in range(LANES):
                    prefetch(X, (first + lane) * d + left + ahead)
                for lane in range(0, LANES, EIGHT):
                    transpose_eight(X, (first + lane) * d + left, d, columns, lane, LANES)
            else:
                for lane in range(LANES):
                    for j in range(left, right):
                        columns[np.uintp((j - left) * LANES + lane)] = item(
                            X, min(first + lane, n - 1) * d + j
                        )
            for j in range(left, right):
                values = widened(load(columns, (j - left) * LANES, LANES)) - shift[j]
                sums[np.uintp(j)] += sum_of_floats(values * is_real)
                norms = norms + values * values
                cells = narrowed(values * scale)
                cells = where(cells < -CLAMP, -CLAMP, cells)
                store(panels, at + j * LANES, where(cells > CLAMP, CLAMP, cells))
        squares += sum_of_floats(norms * is_real)
        norms = norms * scale * scale
        # An infinite norm leaves a clamped row unsure.
        store(panels, at + d * LANES, narrowed(where(norms < CLAMP**2, norms * 0.5, math.inf)))
    return squares


@kernel(inline=True)
def _rank(score: Any, center: int, ranks: Any) -> Any:
    best, second, label = ranks
    wins = score < best
    return (
        where(wins, score, best),
        where(wins, best, where(score < second, score, second)),
        where(wins, center, label),
    )


@kernel(fuse=True)
def assign(
    start: int, stop: int, panels: Array, centers: Array, shift: Array, scale: float, labels: Array
) -> int:
    """Label each row of these panels with its nearest centre, or UNSURE. Return how many are unsure."""
    k, d = centers.shape
    tiles = np.empty((-(-k // TILE), d + 1, TILE), np.float32)
    for c in range(len(tiles) * TILE):
        norm = 0.0 if c < k else math.inf
        for j in range(d):
            value = (centers[min(c, k - 1), j] - shift[j]) * scale
            tiles[c // TILE, j, c % TILE] = -value
            norm += value * value
        tiles[c // TILE, d, c % TILE] = norm / 2
    # A rival centre is about as near as the best, which bounds its norm and so the rounding of its score.
    rounding = (math.sqrt(d) + 4) * 2.0**-24
    n_unsure, size = 0, (d + 1) * LANES
    for p in range(start, stop):
        norms = load(panels, p * size + d * LANES, LANES)
        ranks = norms + math.inf, norms + math.inf, load(labels, p * LANES, LANES)
        for t in range(len(tiles)):
            at = (t * (d + 1) + d) * TILE
            s0, s1 = norms + item(tiles, at), norms + item(tiles, at + 1)
            s2, s3 = norms + item(tiles, at + 2), norms + item(tiles, at + 3)
            s4, s5 = norms + item(tiles, at + 4), norms + item(tiles, at + 5)
            s6, s7 = norms + item(tiles, at + 6), norms + item(tiles, at + 7)
            for j in range(d):
                x, at = load(panels, p * size + j * LANES, LANES), (t * (d + 1) + j) * TILE
                prefetch(panels, (p + 1) * size + j * LANES + (t & 1) * (LANES // 2))
                s0, s1 = s0 + x * item(tiles, at), s1 + x * item(tiles, at + 1)
                s2, s3 = s2 + x * item(tiles, at + 2), s3 + x * item(tiles, at + 3)
                s4, s5 = s4 + x * item(tiles, at + 4), s5 + x * item(tiles, at + 5)
                s6, s7 = s6 + x * item(tiles, at + 6), s7 + x * item(tiles, at + 7)
            c = t * TILE
            ranks = _rank(s3, c + 3, _rank(s2, c + 2, _rank(s1, c + 1, _rank(s0, c, ranks))))
            ranks = _rank(s7, c + 7, _rank(s6, c + 6, _rank(s5, c + 5, _rank(s4, c + 4, ranks))))
        best, second, label = ranks
        sure = second - best > (norms * 16.0 + best * 4.0) * rounding + 1e-30
        store(labels, p * LANES, where(sure, label, UNSURE))
        n_unsure += LANES - count_true(sure)
    return n_unsure


@kernel(reorder=True, inline=True)
def _distance(X: Array, row: int, centers: Array, center: int) -> float:
    total = 0.0
    for j in range(X.shape[1]):
        gap = X[np.uintp(row), j] - centers[np.uintp(center), j]
        total += gap * gap
    return total


@kernel(reorder=True)
def settle(start: int, stop: int, X: Array, centers: Array, labels: Array) -> bool:
    """Give each unsure row of these panels its nearest centre; the first, in a tie. Say if all had one."""
    finite = True
    for p in range(start, stop):
        if count_true(load(labels, p * LANES, LANES) == UNSURE):
            for row in range(p * LANES, min((p + 1) * LANES, len(X))):
                if labels[row] == UNSURE:
                    best, label = math.inf, 0
                    for center in range(len(centers)):
                        distance = _distance(X, row, centers, center)
                        label = choose(distance < best, center, label)
                        best = distance if distance < best else best
                    labels[row] = label
                    finite &= best < math.inf
    return finite


@kernel(reorder=True)
def measure(start: int, stop: int, X: Array, centers: Array, labels: Array, out: Array) -> None:
    """Write the squared distance from each row of these panels to its own centre."""
    for row in range(start * LANES, min(stop * LANES, len(X))):
        out[row] = _distance(X, row, centers, labels[row])


@kernel(reorder=True)
def transfer(
    start: int, stop: int, X: Array, shift: Array, weights: Array, old: Array, new: Array, cluster_sums: Array
) -> int:
    """Move the rows whose label changed between the lines of `cluster_sums`, update `old`, and count them.

    A line holds the weighted sum of shifted rows, the weight, the count and the weighted sum of squares.
    """
    n, d = X.shape
    n_moved = 0
    rows = np.empty(4096 + LANES, np.int64)
    p = start
    while p < stop:
        count = 0
        while p < stop and count < 4096:  # Listing the rows first lets them be fetched ahead.
            if count_true(load(old, p * LANES, LANES) == load(new, p * LANES, LANES)) < LANES:
                for row in range(p * LANES, min((p + 1) * LANES, n)):
                    rows[np.uintp(count)] = row
                    count += item(old, row) != item(new, row)
            p += 1
        n_moved += count
        for position in range(count):
            row, ahead = item(rows, position), item(rows, min(position + 8, count - 1)) * d
            for j in range(0, min(d, 64), 8):
                prefetch(X, ahead + j)
            weight = item(weights, row) if len(weights) else 1.0
            for label, sign in (item(old, row), -1.0), (item(new, row), 1.0):
                if label >= 0 and weight > 0:
                    line, norm = np.uintp(label), 0.0
                    for j in range(d):
                        value = X[np.uintp(row), j] - shift[j]
                        cluster_sums[line, j] += sign * weight * value
                        norm += value * value
                    cluster_sums[line, d] += sign * weight
                    cluster_sums[line, d + 1] += sign
                    cluster_sums[line, d + 2] += sign * weight * norm
            old[row] = new[row]
    return n_moved


@kernel(fuse=True)
def try_starts(
    start: int, stop: int, panels: Array, weights: Array, rows: Array, kept: int, costs: Array, totals: Array
) -> None:
    """Set `costs[t]` to each row's weighted squared distance to its nearest centre, were `rows[t]` one more.

    `costs[kept]` holds that for the centres so far, if `kept` is not negative. `totals` sums each panel.
    """
    d, n_trials, length = panels.shape[1] - 1, len(rows), costs.shape[1]
    size = (d + 1) * LANES
    trials = np.empty((n_trials + 1, d), np.float32)
    for t in range(n_trials + 1):
        row = rows[min(t, n_trials - 1)]
        for j in range(d):
            trials[t, j] = panels[row // LANES, j, row % LANES]
    for p in range(start, stop):
        weight = load(weights, p * LANES, LANES)
        before = load(costs, kept * length + p * LANES, LANES) if kept >= 0 else weight + math.inf
        for t in range(0, n_trials, 2):
            first = second = weight * 0.0
            for j in range(d):
                x = load(panels, p * size + j * LANES, LANES)
                prefetch(panels, (p + 2) * size + j * LANES + (t & 2) * (LANES // 4))
                a, b = x - item(trials, t * d + j), x - item(trials, (t + 1) * d + j)
                first, second = first + a * a, second + b * b
            for trial in range(t, min(t + 2, n_trials)):
                cost = (first if trial == t else second) * weight
                cost = where(cost < before, cost, before)
                store(costs, trial * length + p * LANES, cost)
                totals[trial, p] = sum_of_floats(cost)
