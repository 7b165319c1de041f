"""Candidates' results on the same rows and folds, and the models that can be made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eout.core.arrays import Array
from eout.model.member import Member
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, FoldFit
from eout.tasks import Task

CROSS_FITS = 5
LEAST_WEIGHT = 0.03  # A member with less would cost more time than it saves loss.
MOST_BLENDED_CELLS = 200_000  # Rows times classes: plenty to settle a dozen weights.


@dataclass(eq=False)
class Trial:
    """One candidate's fits on the first few folds of a problem."""

    candidate: Candidate
    fits: list[FoldFit] = field(default_factory=list)

    @cached_property
    def best_position(self) -> int:
        """The position in the path with the least loss over the folds; of equals, the simplest."""
        positions = range(
            max(fit.first for fit in self.fits), max(fit.first + len(fit.losses) for fit in self.fits)
        )

        def total_loss(position: int) -> float:
            return sum(fit.losses[fit.index(position)] * len(fit.outputs[0]) for fit in self.fits)

        return min(positions, key=total_loss)

    @cached_property
    def outputs(self) -> Array:
        return np.concatenate([fit.outputs[fit.index(self.best_position)] for fit in self.fits])

    def fold_member(self, fold: int) -> Member:
        candidate, fit = self.candidate, self.fits[fold]
        if candidate.is_cumulative:
            return candidate.truncate(fit.members[0], candidate.path[self.best_position])
        return fit.members[fit.index(self.best_position)]


@dataclass(frozen=True, eq=False)
class ScoredModel:
    """A model that could be chosen: weighted trials, and its predictions of rows that it did not see."""

    name: str
    family: str
    members: tuple[tuple[float, Trial], ...]
    predicted: Array

    @property
    def lead(self) -> Trial:
        """The member that counts most."""
        return max(self.members, key=lambda pair: (pair[1].candidate.family != "constant", pair[0]))[1]


@dataclass(frozen=True, eq=False)
class RoundResults:
    """Trials that ran on the same folds, simplest first. The first is the baseline."""

    problem: Problem
    trials: list[Trial]
    blending: bool

    @property
    def n_folds(self) -> int:
        return len(self.trials[0].fits)

    @cached_property
    def rows(self) -> Array:
        """The assessed rows, in the order of every entry's predictions."""
        return np.concatenate([fold.assessment for fold in self.problem.folds[: self.n_folds]])

    @cached_property
    def entries(self) -> list[ScoredModel]:
        """The models that can be chosen."""
        trials = self.trials
        entries = [self._alone(trial) for trial in trials]
        if self.blending and len(trials) > 2:
            # A polynomial that validates well can still swing far on the next row.
            tame = [trial for trial in trials[1:] if trial.candidate.family != "polynomial"] or trials[1:]
            blend = self._pooled("blend", "blend", [trials[0], *tame] if self.problem.n_classes else tame)
            if sum(trial is not self.trials[0] for _, trial in blend.members) > 1:
                entries.append(blend)
        return entries

    def _alone(self, trial: Trial) -> ScoredModel:
        name, family = trial.candidate.name, trial.candidate.family
        if self.problem.n_classes and trial.candidate.needs_calibration:
            return self._pooled(name, family, [self.trials[0], trial], keep_all=True)
        return ScoredModel(name, family, ((1.0, trial),), self.problem.task.pool([1.0], [trial.outputs]))

    def _pooled(self, name: str, family: str, trials: Sequence[Trial], keep_all: bool = False) -> ScoredModel:
        """Weigh the trials. Each row is predicted with weights fitted without it, to compete fairly."""
        problem, task = self.problem, self.problem.task
        outputs = np.stack([trial.outputs for trial in trials])
        y, row_weights = problem.y[self.rows], problem.weights[self.rows]
        weights = blend_weights(task, outputs, y, row_weights)
        predicted = task.pool(weights, outputs)
        part = np.unique(problem.split.units[self.rows], return_inverse=True)[1] % CROSS_FITS
        for held in (part == k for k in range(part.max() + 1 if part.any() else 0)):
            others = blend_weights(task, outputs[:, ~held], y[~held], row_weights[~held], weights)
            predicted[held] = task.pool(others, outputs[:, held])
        members = tuple(
            (float(w), trial) for w, trial in zip(weights, trials, strict=True) if w > 0 or keep_all
        )
        return ScoredModel(name, family, members, predicted)


def blend_weights(task: Task, outputs: Array, y: Array, weights: Array, start: Array | None = None) -> Array:
    """Return a non-negative weight for each candidate. `outputs` is candidates x rows x columns."""
    step = outputs[0].size // MOST_BLENDED_CELLS + 1
    outputs, y, weights = outputs[:, ::step], y[::step], weights[::step] / weights[::step].mean()

    def solve(members: Array, start: Array) -> Array:
        found = np.zeros(len(outputs))
        found[members] = task.blend_weights(outputs[members], y, weights, start[members])
        return found

    everyone = np.ones(len(outputs), dtype=bool)
    found = solve(everyone, everyone / len(outputs) if start is None else start)
    worthwhile = found >= LEAST_WEIGHT * found.sum()
    return solve(worthwhile, found) if worthwhile.any() and found[~worthwhile].any() else found
