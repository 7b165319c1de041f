"""How a feature's value finds its place along one side of a table."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eout.core.arrays import Array

STEPS, LINES, LEVELS = range(3)
MOST_BINS = 255  # With cell 0, a byte holds them.
SHARED_ROWS = 5


@dataclass(frozen=True, eq=False)
class Axis:
    """One side of a table. Cell 0 is for a missing number, or a level that is not listed.

    `points` rise. With STEPS they are cuts, and a number equal to one lies above it. With LINES each has a
    cell, scores run straight from one to the next, and are level past the ends. With LEVELS they are codes,
    and `cells` gives the cell of each.
    """

    feature: int
    kind: int
    points: Array
    cells: Array

    @classmethod
    def of_numbers(cls, feature: int, kind: int, points: Array) -> "Axis":
        return cls(feature, kind, points, np.arange(len(points)) + (2 if kind == STEPS else 1))

    @cached_property
    def size(self) -> int:
        return int(self.cells.max(initial=int(self.kind == STEPS))) + 1

    @cached_property
    def _contents(self) -> tuple[int, int, bytes, bytes]:
        return self.feature, self.kind, self.points.tobytes(), self.cells.tobytes()

    def __hash__(self) -> int:
        return hash(self._contents)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and self._contents == other._contents

    def locate(self, values: Array) -> tuple[Array, Array | None]:
        """Return each value's cell and, with LINES, how far it lies towards the next."""
        if self.kind == LINES:
            places = np.interp(values, self.points, self.cells)
            places[np.isnan(values)] = 0
            cells = places.astype(np.intp)
            return cells, places - cells
        after = self.points.searchsorted(values, "right")
        if self.kind == STEPS:
            return np.where(np.isnan(values), 0, after + 1), None
        return np.where(self.points[after - 1] == values, self.cells[after - 1], 0), None


def level_axis(feature: int, codes: Array, most: int) -> Axis:
    """Give a cell to each of the `most` commonest codes."""
    levels, counts = np.unique(codes if len(codes) else np.full(1, -1.0), return_counts=True)
    kept = np.sort(np.argsort(-counts, kind="stable")[:most])
    return Axis(feature, LEVELS, levels[kept].astype(np.float64), np.arange(1, len(kept) + 1))


def step_axis(feature: int, ordered: Array, most: int) -> Axis:
    """Cut sorted numbers into at most `most` bins of about equal rows, midway between neighbours."""
    values, counts = np.unique(ordered.astype(np.float64), return_counts=True)
    after = np.arange(len(values) - 1)
    if len(values) > most:
        # A value that fills many bins leaves them to the others.
        shares = np.minimum(counts, len(ordered) / most).cumsum()
        after = np.unique(shares.searchsorted(shares[-1] * np.arange(1, most) / most))
        after = after[after < len(values) - 1]
    return Axis.of_numbers(feature, STEPS, (values[after] + values[after + 1]) / 2)


def round_points(ordered: Array, most: int) -> Array:
    """Return round float32 numbers that are spread like these sorted ones, and more closely in the tails."""
    shares = (1 - np.cos(np.linspace(0, np.pi, most - 1))) / 2
    edges = ordered[np.round(shares * (len(ordered) - 1)).astype(int)].astype(np.float64)
    low, high = np.append(edges[0], edges)[:, None], np.append(edges, edges[-1])[:, None]
    # A point must not be the value of one row.
    is_own = (low == high) & (ordered.searchsorted(low, "right") - ordered.searchsorted(low) < SHARED_ROWS)
    slack = is_own * (edges[-1] - edges[0]) / 100
    low, high = low - slack * (high < edges[-1]), high + slack * (low > edges[0])
    powers = np.ceil(np.log10(np.maximum(np.maximum(-low, high), 1e-30))) - np.arange(10).repeat(2)
    units = 10.0**powers * np.tile([1.0, 0.5], 10)
    rounded = np.hstack([np.round((low + high) / 2 / units) * units, low]).astype(np.float32)
    roundest = ((low <= rounded) & (rounded <= high)).argmax(axis=1)
    return np.unique(rounded[np.arange(len(low)), roundest]).astype(np.float64) + 0.0
