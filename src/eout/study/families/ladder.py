"""The families from simple to complex, and the candidates that a table gets from them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from eout.study.data.problem import Problem
from eout.study.families.adaboost import ADABOOST
from eout.study.families.baseline import BASELINE
from eout.study.families.boosting import BOOSTING, Boosting, booster
from eout.study.families.candidate import Candidate
from eout.study.families.ebm import EBM
from eout.study.families.equation import EQUATION
from eout.study.families.family import Family, effective_width
from eout.study.families.forest import FOREST, TREE
from eout.study.families.kernel import KERNEL
from eout.study.families.linear import ADDITIVE, LINEAR, POLYNOMIAL
from eout.study.families.naive import NAIVE
from eout.study.families.neighbors import LOCAL, NEIGHBORS
from eout.study.families.network import NETWORK, Network, suits_a_network
from eout.study.families.points import POINTS
from eout.study.families.screened import suited_to_width
from eout.study.families.small_tree import SMALL_TREE
from eout.study.families.text import needs_only_ngrams
from eout.study.options import one_of

FAMILIES = (
    BASELINE,
    NAIVE,
    EQUATION,
    LINEAR,
    SMALL_TREE,
    ADDITIVE,
    POINTS,
    POLYNOMIAL,
    EBM,
    NEIGHBORS,
    LOCAL,
    KERNEL,
    TREE,
    FOREST,
    ADABOOST,
    BOOSTING,
    NETWORK,
)
MODEL_NAMES = (*(family.name for family in FAMILIES), "blend")  # What `--models` takes.
ONLY_WITH_EFFORT = ("ebm, log scale",)  # It adds nothing to the default's blend.
MOST_RUNS = 6
MOST_POLYNOMIAL_WIDTH = 6


def refuse_unknown(names: Sequence[str] | None) -> None:
    for name in names or ():
        one_of("--models", name, MODEL_NAMES)


def candidates(problem: Problem, names: Sequence[str] | None, thorough: bool) -> list[Candidate]:
    """Return the baseline and the candidates of the named families, or of the usual ones."""
    refuse_unknown(names)
    is_default = is_usual(names) and not thorough
    if is_usual(names):
        names = [family.name for family in FAMILIES if _is_usual_for(family, problem, thorough)]
    return [
        candidate
        for family in FAMILIES
        if family is BASELINE or (family.name in (names or ()) and problem.task.name in family.tasks)
        for candidate in suited_to_width(family, problem, thorough)
        if not (is_default and candidate.name in ONLY_WITH_EFFORT)
    ]


def further_candidates(problem: Problem) -> Iterator[list[Candidate]]:
    """Yield batches for spare time: the strongest candidates at full effort, again and again with new seeds."""
    strong = [each for each in candidates(problem, None, True) if isinstance(each, Boosting | Network)]
    for run in range(2, MOST_RUNS + 1):
        yield [replace(each, name=f"{each.name}, run {run}") for each in strong]


def costly_families(problem: Problem) -> list[str]:
    """Return those that wait for a sign that they can help. With many classes a forest can, where boosting cannot."""
    return [KERNEL.name, NETWORK.name, *([] if problem.n_classes > 2 else [FOREST.name])]


def is_usual(names: Sequence[str] | None) -> bool:
    return names is None or set(names) == {"blend"}


def _is_usual_for(family: Family, problem: Problem, thorough: bool) -> bool:
    if family.on_request or (problem.task.power and not family.has_log_link):
        return False
    if needs_only_ngrams(problem) and not thorough:
        return family is LINEAR
    if family is NETWORK:
        return suits_a_network(problem)
    if family is KERNEL:  # It added nothing beside a network.
        return not suits_a_network(problem)
    if family is POLYNOMIAL:  # Least squares costs next to nothing, and logistic regression much.
        return not problem.n_classes or effective_width(problem) <= MOST_POLYNOMIAL_WIDTH
    return True


def quick_candidates(problem: Problem) -> list[Candidate]:
    """Return a line and a booster that together give a fair idea of a problem in a moment."""
    quick_booster = booster(problem, "boosting", leaves=16, rate=0.25, most_rounds=80, min_leaf_rows=3)
    return [*LINEAR.candidates(problem, False), quick_booster]
