"""AdaBoost on shallow trees. The path holds numbers of rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from eout.core.context import Context
from eout.learners.trees.adaboost.trees import fit_adaboost
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.families.boosting import rounds_path
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family
from eout.study.features.summary import shared_matrix
from eout.study.features.trees import tree_design
from eout.study.split import Fold


@dataclass(frozen=True, kw_only=True)
class AdaBoost(Candidate):
    name: str = "adaboost"
    family: str = "adaboost"
    depth: int

    patience: ClassVar[int] = 1000  # Every round is grown before the first is scored.
    needs_calibration: ClassVar[bool] = True

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[int], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, binned = shared_matrix(tree_design, problem, context, False)
        vote = fit_adaboost(
            binned,
            problem.y,
            problem.n_classes,
            context,
            n_rounds=path[-1],
            max_depth=self.depth,
            weights=problem.uneven_weights,
            training=fold.analysis,
            seed=seed,
        )
        assessed = encoder.transform(problem.inputs.take(fold.assessment), context)
        for n_rounds, scores in zip(path, vote.staged_scores(assessed, path, context), strict=True):
            part = Part(1.0, encoder, vote.predictor(n_rounds))
            yield Step(Member((part,), problem.task.raw_link(len(problem))), scores)

    def describe(self, hyperparameter: int) -> str:
        return f"{hyperparameter:,} rounds of " + (
            "stumps" if self.depth == 1 else f"trees of depth {self.depth}"
        )


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    n_classes = problem.n_classes  # A stump can name only two.
    yield AdaBoost(path=rounds_path(0.2, 400), depth=1 if n_classes == 2 else n_classes.bit_length() + 1)


ADABOOST = Family("adaboost", _candidates, tasks=("classification",), on_request=True)
