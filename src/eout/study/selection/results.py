"""Candidates' results on the same rows and folds, and the models that can be made of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from eout.core.arrays import Array
from eout.model.ensemble import pool
from eout.model.member import Member
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, FoldFit
from eout.study.selection.blend import blend_weights

CROSS_FITS = 5


@dataclass(eq=False)
class Trial:
    """One candidate's fits on the first few folds of a problem."""

    candidate: Candidate
    fits: list[FoldFit] = field(default_factory=list)

    @cached_property
    def point(self) -> int:
        """The position in the path with the least loss over the folds; of equals, the simplest."""
        points = range(
            max(fit.first for fit in self.fits), max(fit.first + len(fit.losses) for fit in self.fits)
        )

        def total_loss(point: int) -> float:
            return sum(fit.losses[fit.index(point)] * len(fit.outputs[0]) for fit in self.fits)

        return min(points, key=total_loss)

    @cached_property
    def outputs(self) -> Array:
        return np.concatenate([fit.outputs[fit.index(self.point)] for fit in self.fits])

    def fold_member(self, fold: int) -> Member:
        candidate, fit = self.candidate, self.fits[fold]
        if candidate.is_cumulative:
            return candidate.truncate(fit.members[0], candidate.path[self.point])
        return fit.members[fit.index(self.point)]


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
    """Trials that ran on the same folds, simplest first. The first is the constant."""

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
        entries = [self._alone(trial) for trial in self.trials]
        if self.blending and len(self.trials) > 2:
            blend = self._pooled("blend", "blend", self.trials if self.problem.n_classes else self.trials[1:])
            if sum(trial is not self.trials[0] for _, trial in blend.members) > 1:
                entries.append(blend)
        return entries

    def _alone(self, trial: Trial) -> ScoredModel:
        name, family = trial.candidate.name, trial.candidate.family
        if self.problem.n_classes and trial.candidate.needs_calibration:
            return self._pooled(name, family, [self.trials[0], trial], keep_all=True)
        return ScoredModel(name, family, ((1.0, trial),), pool([1.0], [trial.outputs], self.problem.lowest))

    def _pooled(self, name: str, family: str, trials: Sequence[Trial], keep_all: bool = False) -> ScoredModel:
        """Weigh the trials. Each row is predicted with weights fitted without it, to compete fairly."""
        problem = self.problem
        outputs = np.stack([trial.outputs for trial in trials])
        y, row_weights = problem.y[self.rows], problem.weights[self.rows]
        weights = blend_weights(outputs, y, row_weights, problem.absolute)
        predicted = pool(weights, outputs, problem.lowest)
        part = np.unique(problem.split.units[self.rows], return_inverse=True)[1] % CROSS_FITS
        for held in (part == k for k in range(part.max() + 1 if part.any() else 0)):
            others = blend_weights(outputs[:, ~held], y[~held], row_weights[~held], problem.absolute, weights)
            predicted[held] = pool(others, outputs[:, held], problem.lowest)
        members = tuple(
            (float(w), trial) for w, trial in zip(weights, trials, strict=True) if w > 0 or keep_all
        )
        return ScoredModel(name, family, members, predicted)
