"""Rows that are one record but for a little noise or rounding, or but for their time.

In any smooth spread of rows, half as far again holds at least half as many pairs again. Near-duplicates are
a separate mode of small distances: past it the count stalls, and across it the target stops agreeing.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from eout.core.arrays import Array
from eout.study.data.duplicates import (
    COMMON_ROWS,
    MOST_DISAGREEMENT,
    count_distinct,
    disagreement,
    equal_rows,
    first_occurrences,
    is_oversampled,
)
from eout.study.data.points import as_points, leaves, numbers_in, some_leaves, squared_distances
from eout.table.cells import Numbers
from eout.table.keys import group_hashes
from eout.table.table import Table

GAP = 1.5
BINS_PER_GAP = 4
STALLED_GROWTH = 0.25  # In the count of pairs across the gap.
# Among few columns, unrelated rows fill the gap, and the count only slows: to this share of its later growth.
SLOWED_GROWTH = 0.6
SLOWED_ROWS = 0.4  # So shallow a gap is believed only if this share of the rows have a neighbour before it.
MOST_PAIRS = 0.1  # Of all the pairs. The count also stalls where it runs out of rows.
FINE_SHARE = 0.25  # A column with so many values for each row is no axis of a grid.
ROUNDING = 0.1  # Of its spread: the most by which copies that differ in one column alone may do so.
LEAST_SQUARE = 1e-5  # Below this, float32 cannot tell squared distances apart.
N_BINS = 128
LEAST_EVIDENCE = 10  # Rows.
LEAST_UNITS = 5
MOST_ROUNDS = 20

Differences = Callable[[Array, Array], Array]  # How far the targets of two lists of rows differ.


def restamped_duplicates(table: Table, names: Sequence[str], target: str, times: Sequence[str]) -> Array:
    """Return each row's first equal apart from the `times`, or else also apart from the most varied column."""
    others = [name for name in names if name not in times]
    most_varied = max(others, key=lambda name: _count_values(table, name), default=None)
    for inputs in (others, [name for name in others if name != most_varied]):
        if not 0 < len(inputs) < len(names):
            continue
        rows, records = equal_rows(table, inputs)
        if len(rows) < max(LEAST_EVIDENCE, 0.01 * table.n_rows):
            continue
        targets = group_hashes(table, target)
        n_telling = len(rows) * np.mean(targets != np.random.default_rng(0).permutation(targets))
        if (
            n_telling >= LEAST_EVIDENCE
            and disagreement(records, targets[rows], targets) < MOST_DISAGREEMENT / 2
        ):
            first = _without_clusters(first_occurrences(table, [*inputs, target]), targets)
            firsts = rows[np.unique(records, return_index=True)[1]][
                np.unique_inverse(records).inverse_indices
            ]
            own = np.mean((targets[rows] != targets[firsts])[rows != firsts])
            if _agree_beyond_any_column(first, as_points(table, inputs), own, _unequal(targets)):
                return first
    return np.arange(table.n_rows)


def near_duplicates(table: Table, names: Sequence[str], target: str) -> Array:
    """Return, for each row, the position of the first row that it nearly equals: mostly its own."""
    own, points, rng = np.arange(table.n_rows), as_points(table, names), np.random.default_rng(0)
    if points.shape[1] < 2:
        return own
    # Equal rows have been judged already, and chance may explain them.
    distinct = np.unique(sum(rng.normal() * axis.astype(np.float64) for axis in points.T), return_index=True)[
        1
    ]
    screened = [(rows, squared_distances(points[rows])) for rows in some_leaves(points, distinct, rng)]
    for square in _gaps([squares for _, squares in screened]):
        differences = _target_differences(table, target)
        rows, nearest, beyond = np.hstack([_across_gap(*leaf, square) for leaf in screened])
        near, far = differences(rows, nearest), differences(rows, beyond)
        if np.count_nonzero(far > near) < LEAST_EVIDENCE or near.sum() > MOST_DISAGREEMENT * far.sum():
            continue
        differs = points[rows] != points[nearest]
        n_values = count_distinct(points[distinct, differs.sum(axis=0).argmax()])
        is_rounding = square < ROUNDING**2 and n_values >= FINE_SHARE * len(distinct)
        if np.median(differs.sum(axis=1)) < 2 and not is_rounding:
            continue  # These are neighbours on a grid.
        first = link(points, distinct, square, lambda *pairs: differences(*pairs) <= far.mean() / 2)  # noqa: B023
        first = _without_clusters(first, group_hashes(table, target))
        if _agree_beyond_any_column(first, points, near.mean(), differences):
            return first
    return own


def link(points: Array, rows: Array, square: float, may_link: Differences | None = None) -> Array:
    """Return each point's first among those that steps within this squared distance join. Only `rows` are linked."""
    first, rng, n_linked = np.arange(len(points)), np.random.default_rng(0), 0
    for _ in range(MOST_ROUNDS):
        for leaf in (parts := leaves(points, rows, rng)):
            ones, others = (leaf[side] for side in np.nonzero(squared_distances(points[leaf]) <= square))
            if may_link is not None:
                ones, others = np.array([ones, others])[:, may_link(ones, others)]
            while (first[ones] != first[others]).any():
                np.minimum.at(first, ones, first[first[others]])
                np.minimum.at(first, others, first[ones])
        n_new, rows = int(np.sum(first[rows] != rows)), rows[first[rows] == rows]
        if len(parts) == 1 or n_new <= 0.002 * (n_linked := n_linked + n_new):
            break
    while (first != first[first]).any():
        first = first[first]
    return first


def _gaps(leaf_squares: Sequence[Array]) -> Iterator[float]:
    """Yield the squared distance in the middle of each gap, the widest circle first."""
    step = float(np.log(GAP**2)) / BINS_PER_GAP
    counts, nearest = np.zeros((2, N_BINS))
    for squares in leaf_squares:
        bins = (np.log(squares.clip(LEAST_SQUARE, 1e6) / LEAST_SQUARE) / step).astype(np.intp)
        counts += np.bincount(bins.ravel(), minlength=N_BINS) / 2
        nearest += np.bincount(bins.min(axis=1), minlength=N_BINS)
    within = counts.cumsum()[:-BINS_PER_GAP]
    growth = (counts.cumsum()[BINS_PER_GAP:] - within) / np.maximum(within, 1)
    later = np.max([np.roll(growth, -shift) for shift in range(1, 3 * BINS_PER_GAP)], axis=0)
    slows = (growth <= np.minimum(SLOWED_GROWTH * later, GAP**2 - 1)) & (within >= LEAST_EVIDENCE**2)
    slows &= nearest.cumsum()[:-BINS_PER_GAP] >= SLOWED_ROWS * nearest.sum()
    stalls = (growth <= STALLED_GROWTH) & (2 * within >= LEAST_EVIDENCE)
    bins = np.flatnonzero((stalls | slows) & (within <= MOST_PAIRS * counts.sum()))
    for run in np.split(bins, 1 + np.flatnonzero(np.diff(bins) > 1))[::-1] if len(bins) else ():
        emptiest = np.median(run[growth[run] == growth[run].min()])
        yield float(LEAST_SQUARE * np.exp(step * (emptiest + 1)) * GAP)


def _across_gap(rows: Array, squares: Array, square: float) -> Array:
    """Return the rows that have a neighbour before the gap, the nearest one of each, and the nearest past it."""
    has_one = squares.min(axis=1) <= square
    squares = squares[has_one]
    beyond = np.where(squares > square * GAP, squares, np.inf).argmin(axis=1)
    return np.array([rows[has_one], rows[squares.argmin(axis=1)], rows[beyond]])


def _target_differences(table: Table, target: str) -> Differences:
    if (values := numbers_in(table, target)) is not None and np.isfinite(values).all():
        return lambda ones, others: np.abs(values[ones] - values[others])
    return _unequal(group_hashes(table, target))


def _unequal(labels: Array) -> Differences:
    return lambda ones, others: (labels[ones] != labels[others]).astype(np.float64)


def _agree_beyond_any_column(
    first: Array, points: Array, difference: float, differences: Differences
) -> bool:
    """Say whether the copies' targets, which differ so much, agree far better than one column would make them.

    Beside a leak or any strong column, rows that are close by chance share their target too.
    """
    heads, sizes = np.unique_counts(first)
    # Rows that tie must not stay in the file's order.
    order = np.random.default_rng(0).permutation(len(heads))
    heads, n_copies = heads[order], sizes[order] - 1
    if not n_copies.any():
        return False
    for axis in points.T:
        order = np.argsort(axis[heads], kind="stable")
        theirs, weights = differences(heads[order], np.roll(heads[order], 1)), n_copies[order]
        unlike = weights[(theirs > 0) & (weights > 0)]
        is_telling = len(unlike) > 2 and unlike.sum() >= LEAST_EVIDENCE / 2  # Any clean cut has two edges.
        if not is_telling or difference > MOST_DISAGREEMENT * np.average(theirs, weights=weights):
            return False
    return True


def _without_clusters(first: Array, targets: Array) -> Array:
    """Undo the units that are clusters or chains. Duplicates come as many small units, or fill up a rare class."""
    heads, _, unit, sizes = np.unique_all(first)
    if not (n_merged := np.count_nonzero(sizes > 1)):
        return first
    typical = np.median(sizes[unit][sizes[unit] > 1])
    is_kept = (sizes <= COMMON_ROWS) & (typical <= np.clip(n_merged / LEAST_UNITS, 3, COMMON_ROWS))
    label = np.unique_inverse(targets[heads]).inverse_indices
    is_chained = np.isin(label, label[2 * sizes > np.bincount(label, sizes)[label]])
    is_kept |= is_oversampled(sizes, label) & (np.bincount(label)[label] >= LEAST_UNITS) & ~is_chained
    return np.where(is_kept[unit], first, np.arange(len(first)))


def _count_values(table: Table, name: str) -> int:
    cells = table.column(name)
    return count_distinct(cells.values) if isinstance(cells, Numbers) else len(cells.distinct)
