"""Tables of points that fit on a page or two, simplified from a bagged boosting machine."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.learners.additive.booster import AdditiveBooster, AdditiveSettings, bin_features, first_search
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.additive.simplify import simplify
from eout.learners.additive.tables import PageLimits
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.encoder import Encoder
from eout.model.member import Member, Part
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.families.candidate import Candidate, Step, _has_levelled_off
from eout.study.families.ebm import Additive, learning_rate, plans, rounds_path
from eout.study.families.family import Family, effective_width
from eout.study.features.generated import arithmetic_features
from eout.study.features.steps import StepDesign, only_features
from eout.study.split import Fold

BAG_PARTS = 6  # Each bag leaves out one part in so many.
BAGGED_ROWS = 15_000  # Over all the bags: few rows need many bags, and can afford them.
LEAST_CELLS = 60
MOST_DERIVED = 8
MOST_DERIVING_WIDTH = 200
DERIVED_GAIN = 0.02  # Of the loss. For less, a table of "a / b" is not worth the reader's trouble.


class Teacher(NamedTuple):
    loss: float  # On the rows that each bag left out.
    predictor: AdditivePredictor
    design: StepDesign
    candidate: "PointsTable"  # Whose scale it has.


@dataclass(frozen=True, kw_only=True)
class PointsTable(Additive):
    """Each fit settles by its own rows whether effects multiply, and whether arithmetic of two numbers helps."""

    family: str = "points"
    losses: tuple[str, ...]  # To choose `loss` from.
    rounds: tuple[int, ...]  # At which the bags are scored.
    limits: PageLimits

    least_rows: ClassVar[int] = LEAST_SHOWN_ROWS

    def most_rows(self, problem: Problem, context: Context) -> int:
        return LARGE_ROWS

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[None], seed: int, context: Context
    ) -> Iterator[Step]:
        design, rows = self._design(problem, context), fold.analysis
        scales = (dataclasses.replace(self, loss=loss) for loss in self.losses)
        teacher = min(
            (each._bagged(problem, design, rows, seed, context) for each in scales), key=lambda t: t.loss
        )
        own = teacher.candidate
        if wider := own._with_arithmetic(problem, design, rows, context):
            other = own._bagged(problem, wider, rows, seed, context)
            teacher = other if other.loss < (1 - DERIVED_GAIN) * teacher.loss else teacher
        encoder, is_category, signs, _ = teacher.design
        X, loss = encoder.transform(problem.inputs, context), own._loss(problem, rows)
        predictor = simplify(teacher.predictor, X, loss, is_category, signs, self.limits, seed, context)
        narrower, used = predictor.without_unused(encoder.width)
        member = Member((Part(1.0, only_features(encoder, used), narrower),), own._link(problem, rows))
        yield Step(member, predictor.scores(X[fold.assessment].astype(np.float64), context))

    def describe(self, hyperparameter: None) -> str:
        return f"up to {self.limits.most_cells} entries"

    def _with_arithmetic(
        self, problem: Problem, design: StepDesign, rows: Array, context: Context
    ) -> StepDesign | None:
        """Add the sums, differences, products and ratios that explain most of what tables of one column leave."""
        if effective_width(problem) > MOST_DERIVING_WIDTH:
            return None

        def scores_of(fitted: Array, scored: Array) -> Array:
            settings = AdditiveSettings(learning_rate=0.3, n_pairs=0)
            booster = AdditiveBooster(design.binned, self._loss(problem, fitted), settings, problem.seed)
            booster.grow_to(3 * first_search(design.encoder.width, settings), context)
            scores = booster.scores_of(scored)
            return (
                scores if problem.n_classes or problem.task.power else self._link(problem, rows).apply(scores)
            )

        if (found := arithmetic_features(problem, rows, scores_of, context)) is None:
            return None
        # A held column must not come in by another door, and seconds since 1970 would be no use to a reader.
        barred = {*dict(self.directions), *(c.name for c in problem.schema.columns if c.kind == "date")}
        is_free = np.array([source.column not in barred for source in problem.schema.numbers])
        is_allowed = is_free[found.columns] & is_free[found.others]
        derived = only_features(Encoder((found,)), is_allowed & (is_allowed.cumsum() <= MOST_DERIVED))
        if not derived.width:
            return None
        encoder = Encoder((*design.encoder.terms, *derived.terms))
        is_category, signs = (np.pad(each, (0, derived.width)) for each in design[1:3])
        X = encoder.transform(problem.inputs, context)
        return StepDesign(encoder, is_category, signs, bin_features(X, is_category, signs, self.pair_bins))

    def _bagged(
        self, problem: Problem, design: StepDesign, rows: Array, seed: int, context: Context
    ) -> Teacher:
        """Return the mean of bags of these rows, stopped where the rows that they left out are scored best."""
        units = np.unique(problem.split.units[rows], return_inverse=True)[1]
        if units.max() < BAG_PARTS:
            units = np.arange(len(rows))
        parts = np.random.default_rng(seed).permutation(units.max() + 1)[units] % BAG_PARTS
        n_bags = min(parts.max() + 1, max(2, BAGGED_ROWS // len(rows)))
        left_out = [rows[parts == bag] for bag in range(n_bags)]
        boosters = [
            AdditiveBooster(design.binned, self._loss(problem, kept), self.settings, seed + bag)
            for bag, kept in enumerate(rows[(parts != bag) | (n_bags == 1)] for bag in range(n_bags))
        ]
        link, losses = self._link(problem, rows), []
        for n_rounds in self.rounds:
            map_tasks(partial(AdditiveBooster.grow_to, n_rounds=n_rounds, context=context), boosters, context)
            scores = np.vstack(list(map(AdditiveBooster.scores_of, boosters, left_out)))
            predicted = problem.task.pool([1.0], [link.apply(scores)])
            losses.append(problem.loss(np.concatenate(left_out), predicted))
            if np.argmin(losses) == len(losses) - 1:
                best = [booster.snapshot() for booster in boosters]
            if _has_levelled_off(losses, self, problem):
                break
        return Teacher(
            min(losses), AdditivePredictor.average([each.predictor() for each in best]), design, self
        )


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    settings, n_outputs = AdditiveSettings(learning_rate(problem)), max(1, problem.n_classes - 1)
    # Each class adds a column to every table.
    limits = PageLimits(most_cells=max(LEAST_CELLS, PageLimits.most_cells // n_outputs))
    scales = list(plans(problem, "points", settings))
    losses, rounds = tuple(each["loss"] for each in scales), rounds_path(problem, settings, 400)
    yield PointsTable(**scales[0], losses=losses, rounds=rounds, limits=limits, cost=20)


POINTS = Family("points", _candidates, on_request=True, has_log_link=True)
