"""Small tables that are fitted together, and what enlarging each would gain."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.additive.axes import LINES, Axis
from eout.learners.additive.losses import AdditiveLoss
from eout.learners.additive.predictor import AdditivePredictor, Term
from eout.learners.additive.refine import RefinedFeature, refine, shares

TITLE_CELLS = 2  # What a table's heading counts for.
BLOCK_ROWS = 2048  # Over so few, sums in float32 are exact enough.
SCORE_UNITS = 30  # Scores are rounded to at least so many parts of a typical error.
PRIOR_ROWS = {1: 0.1, 2: 0.3}  # That pull each cell to 0. A pair leaves to single features what they can do.

Features = tuple[int, ...]
Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class PageLimits:
    """How much may be printed."""

    most_cells: int = 400
    most_points: int = 12  # Or groups of levels.
    most_pair_points: int = 8  # Along each side.
    most_pairs: int = 24
    pair_kind: int = LINES  # Or STEPS, which are quicker to look up and less accurate.


class Proposal(NamedTuple):
    value: float  # The gain for each cell added.
    axes: Axes


class Tables:
    def __init__(
        self, sources: dict[int, RefinedFeature], directions: Array, loss: AdditiveLoss, limits: PageLimits
    ) -> None:
        self.sources, self.directions, self.loss, self.limits = sources, directions, loss, limits
        self.axes: dict[Features, Axes] = {}
        self.codings: dict[Features, tuple[Array, Array]] = {}  # As `_coding` gives, for a whole table.
        self.n_cells = 0
        self.bases: dict[Features, Array] = {}  # Coefficients x rows.
        self.scores = np.repeat(loss.best_constant()[:, None], len(loss.weights), axis=1)
        self.coef = np.empty((len(self.scores), 0))

    def has_room(self, own: Features, axes: Axes) -> bool:
        is_new_pair = len(own) == 2 and own not in self.axes
        if is_new_pair and sum(len(key) == 2 for key in self.axes) >= self.limits.most_pairs:
            return False
        return self.n_cells + self._added_cells(own, axes) <= self.limits.most_cells

    def put(self, own: Features, axes: Axes) -> None:
        sides = [self._coding(axis)[0].T @ shares(axis, self.sources[axis.feature].values) for axis in axes]
        self.n_cells += self._added_cells(own, axes)
        self.axes[own] = axes
        codings, bounds = zip(*map(self._coding, axes), strict=True)
        self.codings[own] = reduce(np.kron, codings), reduce(np.logical_or.outer, bounds).ravel()
        self.bases[own] = reduce(lambda a, b: (a[:, None] * b).reshape(-1, a.shape[1]), sides)

    def propose(self, own: Features, residuals: Array, curvatures: Array) -> Proposal:
        """Return the best way to begin or to refine the table of these features."""
        sources, present = [self.sources[j] for j in own], self.axes.get(own, ())
        if not self.has_room(own, present):
            return Proposal(0.0, present)
        shape = [source.fine.size for source in sources]
        cells = sources[0].cells if len(own) == 1 else sources[0].cells * shape[1] + sources[1].cells
        sums = np.array(
            [np.bincount(cells, row, math.prod(shape)) for row in (*residuals * curvatures, *curvatures)]
        )
        sums = sums.reshape(2, len(residuals), shape[0], -1)
        l2 = PRIOR_ROWS[len(own)] * curvatures.sum() / len(curvatures) / self.loss.weights.sum()

        def along(side: int, axes: Axes, slices: Array | None = None) -> tuple[Axes, float, float]:
            """Refine one side, with the other as it is."""
            if slices is None:
                slices = sources[1 - side].basis(axes[1 - side]) if len(axes) == 2 else np.ones((1, 1))
            sliced = (slices @ (sums if side else sums.swapaxes(2, 3))).reshape(2, -1, shape[side])
            finer, gain, refit_gain = refine(axes[side], sources[side], sliced[0], sliced[1], l2)
            return (*axes[:side], finer, *axes[side + 1 :]), gain, refit_gain

        most = self.limits.most_points if len(own) == 1 else self.limits.most_pair_points
        if present:
            options = [along(side, present)[:2] for side in range(len(own)) if present[side].size <= most]
        else:
            axes = tuple(
                source.flat_axis(LINES if len(own) == 1 else self.limits.pair_kind) for source in sources
            )
            if len(own) == 2:
                axes = along(0, axes, sources[1].slices)[0]
            axes, gain, refit_gain = along(len(own) - 1, axes)
            options = [(axes, gain + refit_gain)]
        proposals = [
            Proposal(gain / max(1, self._added_cells(own, axes)), axes)
            for axes, gain in options
            if self.has_room(own, axes)
        ]
        return max(proposals, key=lambda proposal: proposal.value, default=Proposal(0.0, present))

    def refit(self) -> None:
        """Take a Newton step for each output in turn."""
        basis = np.vstack([np.ones((1, self.scores.shape[1]), dtype=np.float32), *self.bases.values()])
        spans, penalty, is_bounded = (
            self._spans(),
            np.zeros((len(basis), len(basis))),
            np.zeros(len(basis), bool),
        )
        for own, span in spans.items():
            coding, is_bounded[span] = self.codings[own]
            penalty[span, span] = PRIOR_ROWS[len(own)] * coding.T @ coding
        self.coef = np.empty((len(self.scores), len(basis)))
        for output, scores in enumerate(self.scores):
            residuals, curvatures = (both[output] for both in self.loss.newton_step(self.scores))
            roots, middle = np.sqrt(curvatures), np.average(scores, weights=curvatures)
            aims = roots * (scores - middle + residuals)
            gram, pulls = penalty * curvatures.sum() / self.loss.weights.sum(), np.zeros(len(basis))
            for start in range(0, len(scores), BLOCK_ROWS):
                rows = slice(start, start + BLOCK_ROWS)
                block = basis[:, rows] * roots[rows].astype(np.float32)
                gram += block @ block.T
                pulls += block @ aims[rows].astype(np.float32)
            gram[np.diag_indices_from(gram)] *= 1 + 1e-5  # More than rounding can take away.
            coef = (
                _bounded_minimum(gram, pulls, is_bounded)
                if is_bounded.any()
                else np.linalg.solve(gram, pulls)
            )
            coef[0] += middle
            self.coef[output], scores[:] = coef, coef.astype(np.float32) @ basis

    def predictor(self, noise: float) -> AdditivePredictor:
        """Return the tables, centred and rounded, from the one that matters most."""
        weights, scale = self.loss.weights / self.loss.weights.sum(), self.loss.score_unit
        digits = -math.floor(math.log10(scale * math.sqrt(min(noise, 1.0)) / SCORE_UNITS))
        intercept, terms = self.loss.in_units(self.coef[:, 0]), []
        for own, span in self._spans().items():
            axes, entries = self.axes[own], self.coef[:, span] @ self.bases[own] * scale
            mean = np.round(entries @ weights, digits)
            table = (self.codings[own][0] @ self.coef[:, span].T * scale - mean).round(digits) + 0.0
            table = table.reshape(*(axis.size for axis in axes), -1)
            for side, axis in enumerate(axes):
                cells = np.moveaxis(table, side, 0)
                cells[0] *= self.sources[axis.feature].has_missing
                if way := self.directions[axis.feature]:  # Against rounding.
                    cells[1:] = way * np.maximum.accumulate(way * cells[1:])
            intercept = intercept + mean
            if table.any():
                terms.append((-(np.abs(entries - mean[:, None]) @ weights).sum(), Term(axes, table + 0.0)))
        terms.sort(key=lambda pair: (len(pair[1].axes), pair[0]))
        return AdditivePredictor(tuple(term for _, term in terms), intercept.round(digits))

    def _added_cells(self, own: Features, axes: Axes) -> int:
        before = math.prod(map(self._length, self.axes[own])) if own in self.axes else -TITLE_CELLS
        return math.prod(map(self._length, axes)) - before

    def _length(self, axis: Axis) -> int:
        return axis.size - (not self.sources[axis.feature].has_missing)

    def _spans(self) -> dict[Features, slice]:
        ends = np.cumsum([1, *map(len, self.bases.values())])
        return dict(zip(self.bases, map(slice, ends, ends[1:]), strict=False))

    def _coding(self, axis: Axis) -> tuple[Array, Array]:
        """Return the cells x coefficients of an axis, and which coefficients may not be negative.

        Under a constraint, all but the first are the steps between neighbours.
        """
        coding, is_bounded = np.eye(axis.size, dtype=np.float32), np.zeros(axis.size, dtype=bool)
        if way := self.directions[axis.feature]:
            coding[1:, 1:], is_bounded[2:] = np.tri(axis.size - 1)[::way], True
        used = slice(axis.size - self._length(axis), None)
        return coding[:, used], is_bounded[used]


def _bounded_minimum(gram: Array, pulls: Array, is_bounded: Array) -> Array:
    """Minimise x'Gx / 2 - pulls'x, with the bounded part of x not negative."""
    from scipy.optimize import nnls  # A slow import, which only constraints need.

    free = ~is_bounded
    across = gram[np.ix_(is_bounded, free)]
    solved = np.linalg.solve(gram[np.ix_(free, free)], np.column_stack([across.T, pulls[free]]))
    lower = np.linalg.cholesky(gram[np.ix_(is_bounded, is_bounded)] - across @ solved[:, :-1])
    x, aims = np.empty(len(pulls)), np.linalg.solve(lower, pulls[is_bounded] - across @ solved[:, -1])
    x[is_bounded] = nnls(lower.T, aims, maxiter=100 * len(aims))[0]
    x[free] = solved[:, -1] - solved[:, :-1] @ x[is_bounded]
    return x
