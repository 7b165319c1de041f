"""Boosting of one- and two-feature tables: an explainable boosting machine (Lou et al., 2013).

Terms take turns in proportion to what they last gained, so that idle ones cost little time and add little noise.
"""

import copy
import itertools
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.learners.additive.axes import LEVELS, MOST_BINS, Axis, level_axis, step_axis
from eout.learners.additive.losses import AdditiveLoss
from eout.learners.additive.predictor import AdditivePredictor, Term
from eout.learners.additive.steps import UNORDERED, CellGrid, new_workspace, take_steps

STEPS_PER_ROUND = 16  # For each output, between two updates of the gradients.
PRIOR_ROWS, LEVEL_PRIOR_ROWS = 20.0, 50.0  # That hold back each block's step.
PAIR_DISCOUNT = 0.3  # A pair has more ways to fit noise, so its gain counts for less.
N_SEARCHES = 4  # For pairs, each twice as late as the one before.
MOST_PAIRED_FEATURES = 32
MOST_SEARCHED_ROWS = 20_000


@dataclass(frozen=True)
class AdditiveSettings:
    learning_rate: float = 0.15
    n_pairs: int = 12  # That each search adds.
    n_tries: int = 8  # Random grids for each step. Fewer give smoother tables.
    greed: float = 2.5  # A term's share of the steps is its gain to this power. At 0, boosting is cyclic.


class BinnedAxes(NamedTuple):
    """Each feature has a fine axis, and then each a coarse one for pairs. The last axis has a single cell."""

    axes: list[Axis]
    grid: CellGrid


def bin_features(X: Array, is_category: Array, directions: Array, pair_bins: int) -> BinnedAxes:
    """`directions` is 1 or -1 for each feature whose scores may only rise or fall, and otherwise 0."""
    n_features = X.shape[1]
    codes = np.zeros((2 * n_features + 1, len(X)), dtype=np.uint8)
    axes: dict[int, Axis] = {}
    for feature in range(n_features):
        values = X[:, feature].astype(np.float64)
        known, make = values[~np.isnan(values)], level_axis if is_category[feature] else step_axis
        for position, n_bins in (feature, MOST_BINS), (n_features + feature, pair_bins):
            axes[position] = make(feature, known, n_bins)
            codes[position] = axes[position].locate(values)[0]
    ordered = [axes[position] for position in sorted(axes)]
    ways = [UNORDERED if axis.kind == LEVELS else directions[axis.feature] for axis in ordered]
    sizes = as_input([*(axis.size for axis in ordered), 1], np.int64)
    return BinnedAxes(ordered, CellGrid(as_input(codes, np.uint8), sizes, as_input([*ways, 0], np.int64)))


def first_search(n_features: int, settings: AdditiveSettings) -> int:
    """Return the round by which the single features have taken shape."""
    return int(np.ceil(0.7 * (min(n_features, 64) + 4) / STEPS_PER_ROUND / settings.learning_rate))


class AdditiveBooster:
    """Fits the rows that have weight, and keeps the scores of all."""

    def __init__(self, binned: BinnedAxes, loss: AdditiveLoss, settings: AdditiveSettings, seed: int) -> None:
        self.axes, self.grid = binned
        self.settings, self.rng = settings, np.random.default_rng(seed)
        self.constrained = [j for j in range(len(self.axes) // 2) if abs(self.grid.directions[j]) == 1]
        if self.constrained and len(loss.targets) > 1:
            raise ValueError("a score cannot be held to a direction among three or more classes")
        self.loss, self.intercept = loss, loss.best_constant()
        self.scores = np.repeat(self.intercept[:, None], len(loss.weights), axis=1)
        self.n_rounds, self.n_features = 0, len(self.axes) // 2
        self.terms = np.empty((0, 3), dtype=np.int64)  # Two axes, and where the table starts.
        # For each output: all the tables end to end, and each term's recent gain and total gain.
        self.tables, self.promise, self.gained = np.empty((3, len(self.intercept), 0))
        n_cells = max(MOST_BINS + 1, int(self.grid.sizes[self.n_features :].max()) ** 2)
        self.work = new_workspace(len(loss.weights), n_cells)
        self.shares: list[Array] = []  # Of the rows, in each cell of each table.
        singles = np.column_stack([np.arange(self.n_features), np.full(self.n_features, len(self.axes))])
        self._add_terms(singles, self._measure(singles))

    def grow_to(self, n_rounds: int, context: Context) -> None:
        settings = self.settings
        searches = [first_search(self.n_features, settings) * 2**k for k in range(N_SEARCHES)]
        while self.n_features and self.n_rounds < n_rounds:
            context.check()
            if self.n_rounds in searches:
                self._add_pairs()
            self._run_round()
            self.n_rounds += 1

    def scores_of(self, rows: Array) -> Array:
        """Return rows x outputs, as the predictor would."""
        return self.loss.in_units(self.scores[:, rows]).T

    def snapshot(self) -> Self:
        """Return a copy whose `predictor` stays as it is now. Making that costs far more."""
        frozen = copy.copy(self)
        frozen.tables, frozen.shares = self.tables.copy(), list(self.shares)
        return frozen

    def predictor(self) -> AdditivePredictor:
        intercept, terms = self.intercept.copy(), []
        scale = self.loss.score_unit
        for (a, b, start), shares in zip(self.terms.tolist(), self.shares, strict=True):
            table = self.tables[:, start : start + len(shares)].T
            if table.any():
                axes = tuple(self.axes[axis] for axis in (a, b) if axis < len(self.axes))
                intercept += (mean := shares @ table)
                terms.append(Term(axes, ((table - mean) * scale).reshape(*(x.size for x in axes), -1)))
        return AdditivePredictor(tuple(terms), self.loss.in_units(intercept))

    def _run_round(self) -> None:
        settings = self.settings
        residuals, curvatures = self.loss.newton_step(self.scores)
        if len(residuals) > 1:  # The classes move at once, and two rivals would each close their whole gap.
            residuals, curvatures = residuals / 2, curvatures * 2
        self.scores += residuals
        draws = (np.arange(STEPS_PER_ROUND) + self.rng.random()) / STEPS_PER_ROUND
        self.rng.shuffle(draws)
        turns = self.promise.copy()
        turns[:, self.n_features :] *= PAIR_DISCOUNT
        turns = (turns**settings.greed + 1e-30).cumsum(axis=1)
        for output in range(len(residuals)):
            chosen = turns[output].searchsorted(draws * turns[output, -1])
            gains = self._step(
                self.grid, self.terms[chosen], residuals[output], curvatures[output], self.tables[output]
            )
            self.gained[output, chosen] += gains
            self.promise[output, chosen] += (gains - self.promise[output, chosen]) / 2
        for feature in self.constrained:
            self._shrink(feature, residuals[0], curvatures[0])
        self.scores -= residuals

    def _shrink(self, feature: int, residuals: Array, curvatures: Array) -> None:
        """Scale down a constrained table that overshoots, or whose work a pair does better. No step can."""
        table = self.tables[0, self.terms[feature, 2] :][: self.grid.sizes[feature]]
        entries = table[self.grid.codes[feature]]
        middle = np.average(entries, weights=curvatures)
        entries -= middle
        excess = -(curvatures * entries) @ residuals / (curvatures @ entries**2 + 1e-12)
        share = np.clip(excess, 0.0, 0.5)
        table[:] = (1 - share) * table + share * middle
        residuals += share * entries

    def _step(
        self, grid: CellGrid, terms: Array, residuals: Array, curvatures: Array, tables: Array
    ) -> Array:
        """Run the kernel, which only measures if there are no `tables`, and return each term's gain."""
        settings, gains = self.settings, np.empty(len(terms))
        one_row = curvatures.sum() / max(1, np.count_nonzero(curvatures))
        take_steps(
            grid,
            terms,
            residuals,
            curvatures,
            tables,
            gains,
            settings.learning_rate if len(tables) else 0.0,
            PRIOR_ROWS * one_row + 1e-12,
            LEVEL_PRIOR_ROWS * one_row + 1e-12,
            settings.n_tries,
            int(self.rng.integers(2**62)),
            self.work,
        )
        return gains

    def _measure(self, pairs: Array, every: int = 1) -> Array:
        """Return what a step of each pair of axes would gain, as outputs x pairs, on every so many rows."""
        grid = self.grid._replace(codes=as_input(self.grid.codes[:, ::every], np.uint8))
        terms = np.column_stack([pairs, np.zeros(len(pairs), dtype=np.int64)])
        step = self.loss.take(slice(None, None, every)).newton_step(self.scores[:, ::every])
        return np.array([self._step(grid, terms, *own, np.empty(0)) for own in zip(*step, strict=True)])

    def _add_pairs(self) -> None:
        """Add the pairs whose best coarse grid gains most beyond what its two features would alone."""
        n, settings = self.n_features, self.settings
        self.promise[:] = self._measure(self.terms[:, :2])
        leading = np.argsort(-(self.gained + self.promise)[:, :n].sum(axis=0), kind="stable")
        known = set(map(tuple, (self.terms[:, :2] - n).tolist()))
        new = [p for p in itertools.combinations(sorted(leading[:MOST_PAIRED_FEATURES]), 2) if p not in known]
        if not new:
            return
        pairs = n + np.array(new)
        alone = np.column_stack([n + np.arange(n), np.full(n, 2 * n)])
        gains = self._measure(
            np.vstack([alone, pairs]), len(self.loss.weights) // MOST_SEARCHED_ROWS + 1
        ).sum(0)
        excess = gains[n:] - gains[pairs - n].sum(axis=1) / 2
        best = pairs[np.argsort(-excess, kind="stable")[: settings.n_pairs]]
        self._add_terms(best, self._measure(best))

    def _add_terms(self, pairs: Array, promise: Array) -> None:
        codes, sizes, _ = self.grid
        lengths = sizes[pairs].prod(axis=1)
        starts = self.tables.shape[1] + lengths.cumsum() - lengths
        self.terms = np.vstack([self.terms, np.column_stack([pairs, starts])])
        self.tables = np.hstack([self.tables, np.zeros((len(promise), lengths.sum()))])
        self.promise, self.gained = np.hstack([self.promise, promise]), np.hstack([self.gained, 0 * promise])
        for (a, b), length in zip(pairs, lengths, strict=True):
            totals = np.bincount(codes[a] * sizes[b] + codes[b], self.loss.weights, length)
            self.shares.append(totals / totals.sum())
