"""Centres of small groups of nearby rows (microaggregation), which a model may store in place of the rows."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.neighbors.search.index import Index

GROUP_ROWS = 5
SEARCHED_GROUPS = 3  # A row's mates are sought among as many neighbours as would fill this many groups.


def small_groups(X: Array, context: Context) -> Array:
    """Number groups of at least `GROUP_ROWS` nearby rows. Too few rows make one group."""
    if len(X) < 2 * GROUP_ROWS or not X.size:
        return np.zeros(len(X), dtype=np.int64)
    # Rows that repeat exactly would crowd each other's lists of neighbours, so they are grouped first.
    whole_rows = np.ascontiguousarray(X).view(f"V{X.itemsize * X.shape[1]}")[:, 0]
    _, kinds, counts = np.unique(whole_rows, return_inverse=True, return_counts=True)
    is_common = counts >= GROUP_ROWS
    groups, n_groups = np.where(is_common, is_common.cumsum() - 1, -1)[kinds], int(is_common.sum())
    while len(free := np.flatnonzero(groups < 0)) >= GROUP_ROWS:
        near = Index(X[free]).search(X[free], min(SEARCHED_GROUPS * GROUP_ROWS, len(free)), context)
        taken, found = bytearray(len(free)), []
        tightest = np.argsort(near.distances[:, GROUP_ROWS - 1], kind="stable")
        for row, neighbors in zip(tightest.tolist(), near.rows[tightest].tolist(), strict=True):
            if not taken[row] and len(mates := [n for n in neighbors if not taken[n]]) >= GROUP_ROWS:
                found.append(mates[:GROUP_ROWS])
                for mate in found[-1]:
                    taken[mate] = True
        groups[free[found]] = n_groups + np.arange(len(found))[:, None]
        n_groups += len(found)
    if len(free):
        placed = np.flatnonzero(groups >= 0)
        groups[free] = groups[placed[Index(X[placed]).search(X[free], 1, context).rows[:, 0]]]
    return groups


def group_means(groups: Array, X: Array) -> Array:
    """Return the mean of each group's rows. All count alike, lest a heavy row be its group's centre."""
    sizes = np.bincount(groups)
    sums = np.add.reduceat(X[np.argsort(groups, kind="stable")], sizes.cumsum() - sizes, dtype=np.float64)
    return sums / sizes[:, None]
