"""The portfolio: which candidates a table gets, from simple to complex, scaled to its size."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from eout.learners.trees.boosting.config import BoostingSettings
from eout.learners.trees.cart.forest import ForestSettings
from eout.study.data.problem import Problem
from eout.study.families.adaboost import AdaBoost
from eout.study.families.boosting import Boosting, rounds_path
from eout.study.families.candidate import Candidate
from eout.study.families.constant import Baseline
from eout.study.families.forest import MOST_FOREST_ROWS, Forest
from eout.study.families.kernel import KernelRidge
from eout.study.families.linear import LeastSquares, Linear, penalty_path
from eout.study.families.neighbors import LocalRegression, NearestNeighbors
from eout.study.families.targets import has_trend, log_offset
from eout.study.features.linear import additive_encoder, count_monomials, linear_encoder, polynomial_encoder
from eout.study.options import FAMILIES

ON_REQUEST = ("local", "tree", "adaboost")
CARRY_A_TREND = ("linear", "additive", "boosting")
MOST_MONOMIALS = 250
MOST_ADDITIVE_NUMBERS = 160


def candidates(problem: Problem, families: Sequence[str] | None, thorough: bool) -> list[Candidate]:
    """Return the constant and the candidates of these families, or of the usual ones."""
    if families is None or set(families) == {"blend"}:
        # Forward folds look too short a way ahead to expose the models that level off past their data.
        families = CARRY_A_TREND if has_trend(problem) else [f for f in FAMILIES if f not in ON_REQUEST]
    portfolio = Portfolio(problem, thorough)
    rungs: list[Callable[[], Iterator[Candidate]]] = [
        getattr(portfolio, family) for family in FAMILIES[1:-1] if family in families
    ]
    return [Baseline(), *(candidate for rung in rungs for candidate in rung())]


def quick_candidates(problem: Problem) -> list[Candidate]:
    """Return a line and a booster that together give a fair idea of a problem in a moment."""
    portfolio = Portfolio(problem, thorough=False)
    booster = portfolio.booster("boosting", leaves=16, rate=0.25, most_rounds=80, min_leaf_rows=3)
    return [*portfolio.linear(), booster]


@dataclasses.dataclass(frozen=True)
class Portfolio:
    """A method for each family. Costs are rough, and only set the order in which tasks start."""

    problem: Problem
    thorough: bool

    @property
    def n_numbers(self) -> int:
        return sum(not source.part for source in self.problem.schema.numbers)

    @property
    def n_columns(self) -> float:
        """The width of the table as trees feel it."""
        schema = self.problem.schema
        return max(1, len(schema.numbers) + 2 * len(schema.categories) + len(schema.words) / 4)

    @property
    def round_cost(self) -> float:
        """About how many histogram updates one level of one round of boosting takes."""
        n_trees = self.problem.n_classes if self.problem.n_classes > 2 else 1
        return n_trees * (len(self.problem) + 2000) * (self.n_columns + 10)

    @property
    def learning_rate(self) -> float:
        """Take longer steps where a round costs more."""
        return min(0.25, max(0.05, 0.05 * (self.round_cost / 1e5) ** 0.35)) * (0.5 if self.thorough else 1)

    @property
    def most_rounds(self) -> int:
        fewest = 180 if self.problem.n_classes > 5 or self.n_columns > 200 else 600
        return int(min(3000, max(fewest, 1e9 / self.round_cost))) * (3 if self.thorough else 1)

    def linear(self) -> Iterator[Candidate]:
        yield self._penalised("linear", "linear", linear_encoder, cost=1)

    def additive(self) -> Iterator[Candidate]:
        if 0 < len(self.problem.schema.numbers) <= MOST_ADDITIVE_NUMBERS:
            yield self._penalised("additive", "additive", additive_encoder, cost=3)

    def polynomial(self) -> Iterator[Candidate]:
        most = min(MOST_MONOMIALS, len(self.problem) / 3, 2000 / max(1, self.problem.n_classes))
        highest = {0: 1, 1: 5, 2: 4}.get(self.n_numbers, 3)
        for degree in range(2, highest + 1):
            if count_monomials(self.n_numbers, degree) <= most / (1 if degree == 2 else 3):
                yield self._penalised(
                    f"polynomial, degree {degree}", "polynomial", polynomial_encoder, 3, degree
                )

    def neighbors(self) -> Iterator[Candidate]:
        ks = [k for k in (64, 45, 32, 22, 16, 11, 8, 5, 3, 2) if k <= max(2, len(self.problem) / 3)]
        yield NearestNeighbors(path=tuple(ks), cost=2)

    def local(self) -> Iterator[Candidate]:
        ks = [k for k in (400, 200, 100, 50, 25, 12, 6) if k <= max(6, len(self.problem) * 0.6)]
        yield LocalRegression(path=tuple(ks), cost=6)

    def kernel(self) -> Iterator[Candidate]:
        n_landmarks = min(700, max(250, len(self.problem) // 8)) * (2 if self.thorough else 1)
        path = penalty_path(self.problem, 30, 1e-4)
        for name, sharpness in ("kernel, wide", 0.5), ("kernel, narrow", 2.5):
            yield KernelRidge(name=name, path=path, sharpness=sharpness, n_landmarks=n_landmarks, cost=4)

    def tree(self) -> Iterator[Candidate]:
        sizes = dict.fromkeys(max(1, len(self.problem) >> halvings) for halvings in range(2, 14))
        yield Forest(
            name="tree", family="tree", path=tuple(sizes), settings=ForestSettings(n_trees=1, bootstrap=False)
        )

    def forest(self) -> Iterator[Candidate]:
        n_rows = min(len(self.problem), MOST_FOREST_ROWS)
        n_trees = (200 if n_rows * self.n_columns < 50_000 else 100) * (2 if self.thorough else 1)
        settings = ForestSettings(
            n_trees=n_trees,
            bootstrap=False,
            random_thresholds=True,
            column_fraction=min(0.4, 1.6 / self.n_columns**0.5),
        )
        leaf_rows = (1 if self.problem.n_classes else 2) + n_rows // 20_000
        yield Forest(name="forest", family="forest", path=(leaf_rows,), settings=settings, cost=8)

    def adaboost(self) -> Iterator[Candidate]:
        if n_classes := self.problem.n_classes:  # A stump can name only two classes.
            yield AdaBoost(
                path=rounds_path(0.2, 400), depth=1 if n_classes == 2 else n_classes.bit_length() + 1
            )

    def boosting(self) -> Iterator[Candidate]:
        rate, is_trending = self.learning_rate, has_trend(self.problem)
        small = self.booster("boosting, small trees", 8, rate, column_fraction=0.35, min_leaf_rows=5)
        yield dataclasses.replace(small, with_target_encoding=True, from_a_line=is_trending)
        is_multiclass = (
            self.problem.n_classes > 2
        )  # Each class's Hessians are then small, and so is the penalty.
        large = self.booster(
            "boosting, large trees",
            48,
            rate,
            column_fraction=0.4,
            random_thresholds=True,
            min_leaf_rows=3,
            l2=0.2 if is_multiclass else 1.0,
        )
        yield dataclasses.replace(
            large, with_contrasts=True, with_target_encoding=True, from_a_line=is_trending
        )
        if not self.problem.n_classes:
            offset = log_offset(self.problem)
            loss: dict[str, Any] = {} if offset is None else {"loss": "poisson"}
            line = self.booster("boosting from a line", 24, rate, column_fraction=0.4, **loss)
            yield dataclasses.replace(line, from_a_line=True, log_offset=offset, with_contrasts=True)

    def booster(self, name: str, leaves: int, rate: float, most_rounds: int = 0, **settings: Any) -> Boosting:
        problem = self.problem
        loss = "log_loss" if problem.n_classes else "absolute_error" if problem.absolute else "squared_error"
        usual: dict[str, Any] = {
            "loss": loss,
            "l2": 1.0,
            "min_leaf_rows": min(20, len(problem) // 10 + 1),
        }
        return Boosting(
            name=name,
            path=rounds_path(rate, most_rounds or self.most_rounds),
            settings=BoostingSettings(learning_rate=rate, max_leaves=leaves, **(usual | settings)),
            cost=10,
        )

    def _penalised(self, name: str, family: str, features: Any, cost: float, *settings: int) -> Candidate:
        problem = self.problem
        kind, weakest = (Linear, 0.003) if problem.n_classes else (LeastSquares, 1e-5)
        path = penalty_path(problem, len(problem) / (3 if problem.n_classes else 0.3), weakest)
        return kind(name=name, family=family, path=path, cost=cost, features=features, settings=settings)
