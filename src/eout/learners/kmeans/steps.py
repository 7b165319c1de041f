"""The steps of k-means that are the same for dense and sparse rows."""

import math

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel

CANCELLED = 1e-9  # A sum that has shrunk to this share of its peak has lost too many digits.


@kernel(reorder=True)
def recenter(cluster_sums: Array, shift: Array, centers: Array) -> float:
    """Move each centre that has rows to their mean. Return the sum of the squared moves."""
    k, d = centers.shape
    moved = 0.0
    for c in range(k):
        if cluster_sums[c, d + 1] > 0:
            share = 1 / cluster_sums[c, d]
            for j in range(d):
                mean = cluster_sums[c, j] * share + shift[j]
                moved += (mean - centers[c, j]) ** 2
                centers[c, j] = mean
    return moved


@kernel
def needs_repair(cluster_sums: Array, peaks: Array) -> bool:
    """Say whether a cluster is empty, or has lost rows that dwarfed the rest. Updates `peaks`."""
    found = False
    for c in range(len(cluster_sums)):
        weight, count, squares = cluster_sums[c, -3], cluster_sums[c, -2], cluster_sums[c, -1]
        peaks[c, 0], peaks[c, 1] = max(peaks[c, 0], weight), max(peaks[c, 1], squares)
        found |= count == 0 or weight < CANCELLED * peaks[c, 0] or squares < CANCELLED * peaks[c, 1]
    return found


@kernel(reorder=True)
def draw_rows(costs: Array, totals: Array, n_trials: int, n_rows: int, uniforms: Array, rows: Array) -> int:
    """Return the trial of least cost, and draw `rows` with chances in proportion to its costs.

    `totals` holds the sums of equal runs of `costs`, so that a draw reads only one run.
    """
    kept, least = 0, math.inf
    for trial in range(n_trials):
        total = 0.0
        for run in range(totals.shape[1]):
            total += totals[trial, run]
        if total < least:
            kept, least = trial, total
    length = costs.shape[1] // totals.shape[1]
    run, passed = 0, 0.0
    for draw in range(len(uniforms)):  # They rise, so one sweep serves them all.
        wanted = uniforms[draw] * least
        while run < totals.shape[1] - 1 and passed + totals[kept, run] <= wanted:
            passed += totals[kept, run]
            run += 1
        reached, rows[draw] = passed, np.int64(uniforms[draw] * n_rows)  # Stands if no row has any cost.
        for row in range(run * length, min((run + 1) * length, n_rows)):
            if costs[kept, row] > 0 and reached <= wanted:
                reached, rows[draw] = reached + costs[kept, row], row
    return kept
