"""The one more point, cut or group of levels that would help a small table most."""

from functools import cached_property

import numpy as np

from eout.core.arrays import Array
from eout.learners.additive.axes import LEVELS, LINES, STEPS, Axis, level_axis, round_points

MOST_POINTS = 48
FIRST_POINTS = 13  # A first line joins two of so many points, or two neighbours.
MOST_LEVELS = 60
N_SLICES = 8


class RefinedFeature:
    """A feature, binned between the places where a table could bend."""

    def __init__(self, feature: int, values: Array, is_category: bool) -> None:
        known = np.sort(values[~np.isnan(values)])
        self.values = values
        self.fine = (
            level_axis(feature, known, MOST_LEVELS)
            if is_category
            else Axis.of_numbers(
                feature, STEPS, round_points(known if len(known) else np.zeros(1), MOST_POINTS)
            )
        )
        self.cells = self.fine.locate(values)[0]
        counts = np.bincount(self.cells, minlength=self.fine.size)
        self.has_missing = bool(counts[0])
        self.centres = np.append(np.nan, self.fine.points)  # A typical value of each cell.
        if not is_category:
            means = np.bincount(self.cells, values, self.fine.size) / counts.clip(1)
            bounds = np.array([np.nan, -np.inf, *self.fine.points, np.inf])
            self.centres = np.clip(means, bounds[:-1], bounds[1:])
        self._bases: dict[Axis, Array] = {}
        self._new_points: dict[Axis, tuple[Array, Array]] = {}

    def basis(self, axis: Axis) -> Array:
        """Return the `shares` of the axis's cells in the source's."""
        if (found := self._bases.get(axis)) is None:
            found = self._bases[axis] = shares(axis, self.centres).astype(np.float64)
        return found

    def new_points(self, axis: Axis) -> tuple[Array, Array]:
        if (found := self._new_points.get(axis)) is None:
            found = self._new_points[axis] = _new_points(axis, self)
        return found

    @cached_property
    def slices(self) -> Array:
        """Return a few runs of a number's cells, or each level by itself, as slices x cells."""
        step = 1 if self.fine.kind == LEVELS else self.fine.size // N_SLICES + 1
        runs = (np.arange(self.fine.size) + step - 1) // step
        return (np.arange(runs[-1] + 1)[:, None] == runs).astype(np.float64)

    def flat_axis(self, kind: int) -> Axis:
        """Return the axis that only tells known values from missing ones."""
        if self.fine.kind == LEVELS:
            return Axis(self.fine.feature, LEVELS, self.fine.points, np.ones_like(self.fine.cells))
        return Axis.of_numbers(self.fine.feature, kind, self.fine.points[: int(kind == LINES)])


def shares(axis: Axis, values: Array) -> Array:
    """Return how much each cell counts towards each value's score, as cells x values."""
    (cells, fractions), columns = axis.locate(values), np.arange(len(values))
    found = np.zeros((axis.size + 1, len(values)), dtype=np.float32)
    found[cells, columns] = 1 if fractions is None else 1 - fractions
    if fractions is not None:
        found[cells + 1, columns] = fractions
    return found[:-1]


def refine(
    axis: Axis, source: RefinedFeature, gradients: Array, curvatures: Array, l2: float
) -> tuple[Axis, float, float]:
    """Return the best axis with one more cell, what that cell gains, and what refitting the others gains.

    The sums are slices x the source's cells. Each slice, such as a class, gets scores of its own.
    """
    basis = source.basis(axis)
    choices, shapes = (
        _groupings(axis, gradients, curvatures + l2) if axis.kind == LEVELS else source.new_points(axis)
    )
    weighted = curvatures[:, None, :] * basis
    inverse = np.linalg.inv(weighted @ basis.T + l2 * np.eye(len(basis)))
    pulls = (gradients @ basis.T)[:, None, :]
    refit_gain = float((pulls @ inverse * pulls).sum())
    if not len(shapes):
        return axis, 0.0, refit_gain
    overlaps = weighted @ shapes.T
    explained = inverse @ overlaps
    lengths = curvatures @ shapes.T**2 - (overlaps * explained).sum(axis=1) + l2
    gains = ((gradients @ shapes.T - (pulls @ explained)[:, 0]) ** 2 / lengths).sum(axis=0)
    best = choices[gains.argmax()]
    if axis.kind == LEVELS:
        finer = Axis(axis.feature, LEVELS, axis.points, np.where(best, axis.size, axis.cells))
    else:
        finer = Axis.of_numbers(axis.feature, axis.kind, np.sort(best))
    return finer, float(gains.max()), refit_gain


def _new_points(axis: Axis, source: RefinedFeature) -> tuple[Array, Array]:
    """Return each choice of points, and the shape over the source's cells that it adds."""
    points, x = source.fine.points, source.centres
    if axis.kind == LINES and axis.size == 2:  # The first line needs both its ends.
        spaced = points[np.unique(np.linspace(0, len(points) - 1, FIRST_POINTS).round().astype(int))]
        low, high = np.nonzero(spaced[:, None] < spaced)
        ends = np.column_stack([np.append(points[:-1], spaced[low]), np.append(points[1:], spaced[high])])
        return ends, np.fmin(np.fmax((x - ends[:, :1]) / (ends[:, 1:] - ends[:, :1]), 0), 1)
    new = points[(points[:, None] != axis.points).all(axis=1), None]
    choices = np.hstack([np.broadcast_to(axis.points, (len(new), len(axis.points))), new])
    if axis.kind == STEPS:
        return choices, (x >= new).astype(np.float64)
    bounds, after = np.array([-np.inf, *axis.points, np.inf]), axis.points.searchsorted(new)
    offsets = x - new
    reach = np.where(offsets < 0, bounds[after], bounds[after + 1]) - new
    return choices, np.fmax(1 - offsets / reach, 0)


def _groupings(axis: Axis, gradients: Array, curvatures: Array) -> tuple[Array, Array]:
    """Return each set of levels that could leave its group: those that pull up to so far, on the main slice."""
    moves, moved = gradients[:, 1:] / curvatures[:, 1:], []
    for cell in range(1, axis.size):
        own = axis.cells == cell
        lead = moves[(moves * gradients[:, 1:])[:, own].sum(axis=1).argmax()]
        moved.append(own & (lead < np.unique(lead[own])[1:, None]))
    choices = np.vstack(moved)
    return choices, np.hstack([np.zeros((len(choices), 1)), choices])
