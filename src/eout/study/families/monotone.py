"""Candidates whose scores can only rise, or only fall, with some columns."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.context import Context
from eout.learners.trees.boosting.config import BoostingSettings
from eout.model.encoder import Encoder
from eout.model.inputs import Schema
from eout.study.data.problem import Problem
from eout.study.families.boosting import Boosting
from eout.study.families.candidate import Candidate, Step
from eout.study.families.screened import Screened
from eout.study.features.steps import Directions, signs_of
from eout.study.features.trees import TreeDesign
from eout.study.split import Fold


@dataclass(frozen=True, kw_only=True)
class MonotoneBoosting(Boosting):
    directions: Directions
    design: TreeDesign | None = None  # Of one fold, once the settings have been made to suit it.

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        design = self._design(problem, fold, seed, context)
        settings = self.settings_for(design.encoder, problem.schema)
        suited = dataclasses.replace(self, settings=settings, design=design)
        return Boosting.fit_path(suited, problem, fold, path, seed, context)

    def settings_for(self, encoder: Encoder, schema: Schema) -> BoostingSettings:
        signs = signs_of(encoder, schema, self.directions)
        settings = dataclasses.replace(self.settings, monotonic=tuple(signs.tolist()))
        # A date's month and weekday come round again, so no branch may use them.
        wholes = dataclasses.replace(
            schema, numbers=tuple(s._replace(column="") if s.part else s for s in schema.numbers)
        )
        if not (is_allowed := signs == signs_of(encoder, wholes, self.directions)).all():
            settings = dataclasses.replace(
                settings, interactions=(tuple(np.flatnonzero(is_allowed).tolist()),)
            )
        return settings

    def _design(self, problem: Problem, fold: Fold, seed: int, context: Context) -> TreeDesign:
        return self.design or super()._design(problem, fold, seed, context)


def held_to(candidate: Candidate, directions: Directions) -> Candidate | None:
    """Return the candidate that keeps these directions, or None if it cannot promise to."""
    if isinstance(candidate, Screened):
        inner = held_to(candidate.inner, directions)
        return inner and Screened.of(inner, candidate.n_columns)
    fields: dict[str, Any] = vars(candidate) | {"directions": directions}
    if isinstance(candidate, Boosting):
        if candidate.name.endswith("from a line"):
            return None
        # A line, a ratio or a cross would let the column in by another door.
        fields |= dict.fromkeys(("with_contrasts", "with_generated", "from_a_line"), False)
        return MonotoneBoosting(**fields)
    return type(candidate)(**fields) if hasattr(candidate, "directions") else None
