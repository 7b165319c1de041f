"""Columns that go with the target because of how the table is laid out: clocks, and the keys of series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtr

from eout.core.arrays import Array
from eout.study.checks.association import Response
from eout.study.checks.exact_leaks import clock_columns, whole_columns
from eout.study.data.problem import Problem
from eout.table.inference.numeric_times import time_spelling

MOST_DISPERSION = 0.7  # Of what chance gives. A full grid has 0, and each row taken out of it adds a little.
LUCK = 1e-4
LEAST_LEVELS, LEAST_LEVEL_ROWS = 4, 15
HAPHAZARD = 0.55  # The deviation of the steps' logarithms. Between points that fall at random it is 1.28.
GLANCE_ROWS = 2000
KEPT_STEPS = 0.9  # The largest steps are jumps from one series to the next.


@dataclass(frozen=True)
class PanelGrid:
    problem: Problem  # All the training rows, in the file's order: a sample would thin out the grid.
    clocks: set[str]

    @cached_property
    def _factors(self) -> dict[str, Array]:
        """The level of each row in each column whose values recur."""
        return {
            name: np.unique(values, return_inverse=True)[1].astype(np.int32)
            for name, values, _ in whole_columns(self.problem)
            if name in self.clocks or _recurs(values[:: len(values) // GLANCE_ROWS + 1])
        }

    def is_key(self, name: str) -> bool:
        """Say whether a column's values all come back at each value of another, as stores do at each date.

        Such a column was fixed before any outcome was known. Where the dates hold uneven numbers of its rows, it
        shows in the target: stores lie at haphazard heights, while grades cut it into even steps.
        """
        if (own := self._factors.get(name)) is None:
            return False
        return any(_are_crossed(own, levels) for other, levels in self._factors.items() if other != name) or (
            bool(self.clocks) and not self.problem.n_classes and _are_haphazard(own, self.problem.y)
        )

    @cached_property
    def share_left_by_previous_row(self) -> float:
        """The share of a blind guess's error that is left by repeating the last number of the same series."""
        y, factors = self.problem.y, self._factors
        steps = np.diff(y)
        is_sorted_by_target = (steps >= 0).all() or (steps <= 0).all()
        orders = [] if is_sorted_by_target else [np.arange(len(y))]
        for times in (levels for name, levels in factors.items() if name in self.clocks):
            keys = [levels for levels in factors.values() if _are_crossed(levels, times)]
            orders += [np.lexsort((times, key)) for key in keys]
            if not is_sorted_by_target or times.max() > len(y) / 2:  # Equal times keep the file's order.
                orders.append(np.argsort(times, kind="stable"))
        response = Response.of(y, is_ordered=True)
        errors = (np.sort(response.errors(order[:-1], order[1:])) for order in orders)
        kept = int(KEPT_STEPS * len(y))
        return min((float(e[:kept].mean() / response.blind_error) for e in errors), default=1.0)


def find_clocks(problem: Problem) -> set[str]:
    """Return the dates, the time axis, and the whole numbers that read as times."""
    return clock_columns(problem) | {
        name
        for name, values, is_ordered in whole_columns(problem)
        if is_ordered and time_spelling(values) and not np.any(values % 1 > 0)
    }


def _recurs(values: Array) -> bool:
    return len(np.unique(values)) <= 0.9 * len(values)


def _are_haphazard(levels: Array, y: Array) -> bool:
    """Say whether the steps between the levels' means, in units of the spread within them, differ widely."""
    counts = np.bincount(levels)
    means = np.bincount(levels, y) / counts
    variances = np.bincount(levels, (y - means[levels]) ** 2) / counts
    usual = np.flatnonzero((counts >= LEAST_LEVEL_ROWS) & (variances > 0))
    if len(usual) < LEAST_LEVELS or counts[usual].sum() < len(y) / 2:
        return False
    usual = usual[np.argsort(means[usual])]
    steps = np.diff(means[usual]) / np.sqrt(variances[usual][1:] + variances[usual][:-1])
    return bool(np.log(steps + 1e-9).std(ddof=1) > HAPHAZARD)


def _are_crossed(first: Array, second: Array) -> bool:
    """Say whether the table of counts of two columns is far more even than chance would make it."""
    n_rows = len(first)
    p, q = np.bincount(first) / n_rows, np.bincount(second) / n_rows
    freedom = (1 / (p @ p) - 1) * (1 / (q @ q) - 1)
    if freedom < 1:
        return False
    counts = np.unique(first.astype(np.int64) * len(q) + second, return_counts=True)[1]
    squares = counts @ counts - 2 * n_rows * (p[first] @ q[second]) + n_rows**2 * (p @ p) * (q @ q)
    dispersion = max(float(squares), 0) / (n_rows * (1 - p @ p) * (1 - q @ q))
    return bool(dispersion < MOST_DISPERSION and chdtr(freedom, dispersion * freedom) < LUCK)
