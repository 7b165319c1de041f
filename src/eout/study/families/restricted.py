"""The candidates of a study that asks for a readable model, for directions, or for few columns."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import counted, listed
from eout.model.model import Model
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.families.ladder import candidates, is_usual
from eout.study.families.monotone import held_to
from eout.study.families.narrowed import columns_read, fit_without
from eout.study.families.screened import Screened
from eout.study.features.elimination import best_columns
from eout.study.features.steps import Directions
from eout.study.options import Options
from eout.study.split import Fold

READABLE = ("equation", "small_tree", "points")
MONOTONE = ("equation", "ebm", "boosting", "small_tree", "points")
STAND_INS = {"linear": "equation", "tree": "small_tree", "additive": "points"}


class Restrictions(NamedTuple):
    directions: Directions  # With two classes, they are those of the second.
    max_columns: int | None

    @classmethod
    def of(cls, training: Training, options: Options) -> Self:
        flip = -1 if training.objective.positive == 0 else 1
        directions = tuple((name, flip * way) for name, way in named_directions(training, options).items())
        n_columns = sum(c.name != training.problem.exposure for c in training.problem.schema.columns)
        return cls(
            directions, options.max_columns if (options.max_columns or n_columns) < n_columns else None
        )


def named_directions(training: Training, options: Options) -> dict[str, int]:
    """Return the columns, as the table spells them, with which the prediction must rise (1) or fall (-1)."""
    table, problem, ways = training.table, training.problem, dict[str, int]()
    kinds = {column.name: column.kind for column in problem.schema.columns}
    for option, way, given in (
        ("--increasing", 1, options.increasing),
        ("--decreasing", -1, options.decreasing),
    ):
        typed = (each for name in given for each in ([name] if table.match([name]) else name.split(",")))
        for name in (table.find(each.strip(), option) for each in typed):
            if problem.n_classes > 2:
                raise InputError(
                    f"{option} needs a number or two classes to predict, and {training.target.name!r} has "
                    f"{problem.n_classes}. Keep two with --classes, or add --task regression if they have an order."
                )
            if name in (training.target.name, problem.exposure):
                role = "exposure" if name == problem.exposure else "target"
                raise InputError(f"The column {name!r} cannot be given to both --{role} and {option}.")
            if kinds.get(name) in ("category", "text"):
                raise InputError(
                    f"{option} needs a number or a date, but {name!r} was read as {kinds[name]}, which has no order. "
                    "Write a yes or no as 1 or 0. If it holds numbers, say so with --type COLUMN=number."
                )
            if ways.setdefault(name, way) != way:
                raise InputError(
                    f"The column {name!r} cannot be given to both --increasing and --decreasing."
                )
    return ways


@dataclass(frozen=True, kw_only=True)
class FewColumns(Screened):
    """Any candidate, shown only the columns that its fold chooses. All the candidates of a fold get the same."""

    limits: Restrictions

    @property
    def averages_folds(self) -> bool:
        return False  # Between them the folds use more columns.

    def most_rows(self, problem: Problem, context: Context) -> int:
        others = {column.name for column in problem.schema.columns[self.n_columns :]}
        return self.inner.most_rows(problem.without(others), context)

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        left_out = _left_out(problem, fold.analysis, self.limits, context)
        return fit_without(left_out, self.inner, problem, fold, path, seed, context)

    def describe(self, hyperparameter: Any) -> str:
        return f"{self.inner.describe(hyperparameter)}, on {counted(cast(int, self.n_columns), 'column')}"


def entrants(
    problem: Problem, names: Sequence[str] | None, prefer: str, limits: Restrictions, context: Context
) -> list[Candidate]:
    """Return the baseline, and those candidates of the named or the usual families that can do as asked."""
    if prefer == "readable":
        names = _among(names, READABLE, READABLE, "--prefer readable")
    elif limits.directions:
        names = _among(names, MONOTONE, MONOTONE[:3], "--increasing and --decreasing")
    if limits.max_columns:  # What kinds of column there are settles which candidates suit.
        problem = problem.without(_left_out(problem, problem.folds[0].analysis, limits, context))
    baseline, *others = candidates(problem, names, thorough=prefer == "accurate")
    if limits.directions:
        others = list(filter(None, (held_to(each, limits.directions) for each in others)))
    if limits.max_columns:
        others = [FewColumns.of(each, limits.max_columns, limits=limits) for each in others]
    return [baseline, *others]


def may_blend(problem: Problem, options: Options) -> bool:
    """Members that were fitted to different samples, or cut short by a budget, would each bring their own columns."""
    if options.prefer == "readable" or (options.max_columns and (problem.is_large or options.budget)):
        return False
    return options.models is None or "blend" in options.models


def with_spare_columns(model: Model, exposure: str | None) -> Model:
    """Return the model for which new rows may lack the columns that it does not read."""
    needed = {*columns_read(model.ensemble.members, model.schema), exposure}
    columns = (
        c if c.name in needed else dataclasses.replace(c, is_optional=True, is_unused=True, bounds=())
        for c in model.schema.columns
    )
    return dataclasses.replace(model, schema=dataclasses.replace(model.schema, columns=tuple(columns)))


def _among(
    names: Sequence[str] | None, able: Sequence[str], usual: Sequence[str], asked: str
) -> Sequence[str]:
    if names is None or is_usual(names):
        return usual
    kept = [name for name in (STAND_INS.get(name, name) for name in names) if name in (*able, "constant")]
    if not kept:
        raise InputError(
            f"No model of --models {','.join(names)} suits {asked}. Those that do are {listed(able)}."
        )
    return kept


def _left_out(problem: Problem, rows: Array, limits: Restrictions, context: Context) -> set[str]:
    kept = problem.shared.get(
        (best_columns, limits, rows.tobytes()),
        lambda: best_columns(problem, rows, cast(int, limits.max_columns), limits.directions, context),
    )
    return {column.name for column in problem.schema.columns} - kept - {problem.exposure}
