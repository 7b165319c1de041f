"""Any candidate, shown only the columns that screening ranks first. Each fold screens for itself."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from eout.core.context import Context
from eout.model.member import Member
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.families.narrowed import fit_without
from eout.study.features.screening import is_wide, rank_columns, screened_names
from eout.study.split import Fold

MANY = 500  # Columns, for a model that does its own choosing.
FEW = 8  # About as many as stand out.
MOST_UNSCREENED = 2000  # Past so many columns, and more than rows, the costly families see only `MANY`.
SCREEN_THEMSELVES = ("constant", "linear", "additive", "polynomial")


@dataclass(frozen=True, kw_only=True)
class Screened(Candidate):
    inner: Candidate
    n_columns: int | None  # None for only those that stand out from chance.

    @classmethod
    def of(cls, inner: Candidate, n_columns: int | None = None, **more: Any) -> Self:
        fields = {field.name: getattr(inner, field.name) for field in dataclasses.fields(Candidate)}
        screened = cls(**fields, inner=inner, n_columns=n_columns, **more)
        # The race must treat it as it would the inner one, whose class says how.
        vars(screened).update({name: getattr(inner, name) for name in Candidate.__annotations__})
        return screened

    @property
    def averages_folds(self) -> bool:
        return self.inner.averages_folds

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        key = rank_columns, fold.analysis.tobytes()
        names, n_chosen = problem.shared.get(key, lambda: rank_columns(problem, fold.analysis, context))
        left_out = set(names[self.n_columns or n_chosen :])
        return fit_without(left_out, self.inner, problem, fold, path, seed, context)

    def truncate(self, member: Member, hyperparameter: Any) -> Member:
        return self.inner.truncate(member, hyperparameter)

    def describe(self, hyperparameter: Any) -> str:
        columns = (
            f"the {self.n_columns:,} likeliest columns" if self.n_columns else "the columns that stand out"
        )
        return f"{self.inner.describe(hyperparameter)}, on {columns}"


def suited_to_width(family: Family, problem: Problem, thorough: bool) -> Iterator[Candidate]:
    """Yield the family's candidates, screened where the table is too wide for them."""
    if family.name in SCREEN_THEMSELVES or not is_wide(problem):
        yield from family.candidates(problem, thorough)
        return
    names = screened_names(problem)
    if family.name == "boosting":
        trees = next(family.candidates(problem.without(set(names[FEW:])), thorough))
        yield Screened.of(dataclasses.replace(trees, name="boosting, screened"))
    if len(names) <= max(MOST_UNSCREENED, len(problem)):
        yield from family.candidates(problem, thorough)
    else:  # Which columns they are plays no part in a candidate's settings, but how many does.
        as_narrow = problem.without(set(names[MANY:]))
        yield from (Screened.of(each, MANY) for each in family.candidates(as_narrow, thorough))
