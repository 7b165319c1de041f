"""Rows that were interpolated between two rows of their class, as SMOTE makes them (Chawla et al., 2002).

Such a row lies on the segment between two neighbours, to within the rounding of the numbers. Each has two
parents and the segments join up a whole class, so these rows can take no side: they are left out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.study.data.near_duplicates import LEAST_EVIDENCE, LEAST_UNITS, MOST_ROUNDS, link
from eout.study.data.points import (
    LEAF_ROWS,
    SAMPLE_ROWS,
    SCREENED_LEAVES,
    leaves,
    numbers_in,
    squared_distances,
    standardised,
)
from eout.table.cells import evenly_spaced
from eout.table.keys import group_hashes
from eout.table.table import Table

SYNTHETIC = -1  # In place of a first occurrence.
NEIGHBORS = 8  # One end of a row's segment is among these.
MOST_COLUMNS = 64
SCREENED_QUERIES = 64  # Of each class in each leaf.
ROUNDING_SHARE = 0.8  # Of the last digit. The error from rounding three rows is typically half this.
LEAST_STEP = 5  # Tolerances. Any closer row would lie in every direction.
COARSEST_ROUNDING = 0.05  # Of a column's spread.
FINEST_ROUNDING = 5e-6  # Of its largest value: six digits.
LEAST_SHARE = 0.05
TIMES_NATURAL = 4


class _Space(NamedTuple):
    points: Array  # Standardised.
    units: Array
    tolerance: float  # How far rounding can move a row off its segment.

    def leaves(self, rows: Array, attempt: int, rng: np.random.Generator) -> list[Array]:
        """Parents were neighbours either in standard units or in the table's own, so attempts take each in turn."""
        return leaves(self.points * self.units if attempt % 2 else self.points, rows, rng)


def synthetic_rows(table: Table, names: Sequence[str], target: str) -> Array:
    """Return each row's position, or `SYNTHETIC`."""
    first, rng = np.arange(table.n_rows), np.random.default_rng(0)
    labels = np.unique_inverse(group_hashes(table, target)).inverse_indices
    if np.bincount(labels).mean() < 2 * LEAST_EVIDENCE:  # These are amounts, not classes.
        return first
    space = _fine_numbers(table, names)
    for label in _interpolated_classes(space, labels, rng) if len(space.units) > 1 else ():
        members = np.flatnonzero(labels == label)
        if len(ends := _ends(space, members, rng)) >= LEAST_UNITS:  # Or else the class is a curve.
            first[members] = SYNTHETIC
            # A row too close to its parent to show a direction is a near-duplicate of it.
            first[ends] = link(space.points, ends, (LEAST_STEP * space.tolerance) ** 2)[ends]
    return first


def _fine_numbers(table: Table, names: Sequence[str]) -> _Space:
    """Return the columns with digits enough to show a line."""
    columns, units, roundings = list[Array](), [], []
    for name in names:
        if len(columns) == MOST_COLUMNS or (values := numbers_in(table, name)) is None:
            continue
        some = np.nan_to_num(values[evenly_spaced(len(values), SAMPLE_ROWS)]).clip(-1e100, 1e100)
        step = next((10.0**-digits for digits in range(7) if (some.round(digits) == some).all()), 0.0)
        scaled, unit = standardised(values)
        if 0 < (rounding := max(step, FINEST_ROUNDING * np.abs(some).max()) / unit) <= COARSEST_ROUNDING:
            columns.append(scaled)
            units.append(min(unit, 1e100))
            roundings.append(rounding)
    return _Space(
        np.array(columns).T.copy(), np.array(units), ROUNDING_SHARE * float(np.linalg.norm(roundings))
    )


def _interpolated_classes(space: _Space, labels: Array, rng: np.random.Generator) -> Array:
    """Return the classes with far more rows on segments than beside them, and than some other class has."""
    counts = np.zeros((3, labels.max() + 1))
    # Equal points would crowd out a common class's neighbours, and so hide that its rows are in line too.
    distinct = np.unique(
        space.points @ rng.normal(size=len(space.units)) + np.pi * labels, return_index=True
    )[1]
    for attempt in range(2 if len(distinct) > LEAF_ROWS else 1):
        parts = space.leaves(distinct, attempt, rng)
        for leaf in (parts[index] for index in evenly_spaced(len(parts), SCREENED_LEAVES // 2)):
            for label in np.unique(labels[leaf]):
                rows = rng.permutation(leaf[labels[leaf] == label])
                on, beside = _count_segments(space, rows, SCREENED_QUERIES)
                counts[:, label] += len(on), np.sum(on > beside), np.sum(on < beside)
    n_queries, on, beside = counts
    shares = on / np.maximum(n_queries, 1)
    natural_share = shares[n_queries >= LEAST_EVIDENCE].min(initial=1.0)
    is_found = (shares >= max(LEAST_SHARE, TIMES_NATURAL * natural_share)) & (2 * beside <= on)
    return np.flatnonzero(is_found & (on[is_found].sum() >= LEAST_EVIDENCE))


def _ends(space: _Space, rows: Array, rng: np.random.Generator) -> Array:
    """Return the rows that lie between no others. Each round thins the crowd that hid some rows' parents."""
    sizes = [np.inf, len(rows)]
    while len(rows) and len(sizes) < MOST_ROUNDS and (len(sizes) < 3 or len(rows) < 0.999 * sizes[-3]):
        parts = space.leaves(rows, len(sizes), rng)
        rows = np.concatenate([leaf[_count_segments(space, leaf, len(leaf))[0] == 0] for leaf in parts])
        sizes.append(len(rows))
    return rows


def _count_segments(space: _Space, rows: Array, n_queries: int) -> Array:
    """Count, for the first rows, the segments between other rows that each lies on, and those that it just misses."""
    points, tolerance = space.points[rows], space.tolerance
    between = np.sqrt(squared_distances(points).clip(0))
    steps = np.where(between[:n_queries] > LEAST_STEP * tolerance, between[:n_queries], np.inf)
    queries, order = np.arange(len(steps)), steps.argsort(axis=1)
    # The other end may be any row. Among few columns one would be in line by chance, so it must be near too.
    reach = np.take_along_axis(steps, order[:, : 2 ** min(points.shape[1] + 2, 20)][:, -1:], axis=1)
    steps[steps > reach] = np.inf
    np.fill_diagonal(between, 0)
    counts = np.zeros((2, len(steps)))
    for ends in order[:, :NEIGHBORS].T:
        # Rows that differ in one column alone are in line whatever made them.
        near = np.where(
            np.count_nonzero(points[ends] != points[queries], axis=1) > 1, steps[queries, ends], np.inf
        )
        query, other = np.nonzero(steps - between[ends] < tolerance - near[:, None])
        a, b, c = near[query], steps[query, other], between[ends[query], other]
        misses = (a * b) ** 2 - (
            (a**2 + b**2 - c**2) / 2
        ) ** 2  # The triangle's height times its base, squared.
        bands = np.digitize(misses / (c * tolerance) ** 2, [1, 4])
        counts += [np.bincount(query[bands == band], minlength=len(steps)) for band in (0, 1)]
    return counts
