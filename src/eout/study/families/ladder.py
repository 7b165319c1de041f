"""The families from simple to complex, and the candidates that a table gets from them."""

from collections.abc import Sequence

from eout.study.data.problem import Problem
from eout.study.families.adaboost import ADABOOST
from eout.study.families.baseline import BASELINE
from eout.study.families.boosting import BOOSTING, booster
from eout.study.families.candidate import Candidate
from eout.study.families.ebm import EBM, POINTS
from eout.study.families.forest import FOREST, TREE
from eout.study.families.kernel import KERNEL
from eout.study.families.linear import ADDITIVE, LINEAR, POLYNOMIAL
from eout.study.families.neighbors import LOCAL, NEIGHBORS
from eout.study.families.network import NETWORK
from eout.study.options import one_of

FAMILIES = (
    BASELINE,
    LINEAR,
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


def refuse_unknown(names: Sequence[str] | None) -> None:
    for name in names or ():
        one_of("--models", name, MODEL_NAMES)


def candidates(problem: Problem, names: Sequence[str] | None, thorough: bool) -> list[Candidate]:
    """Return the baseline and the candidates of the named families, or of the usual ones."""
    refuse_unknown(names)
    if names is None or set(names) == {"blend"}:
        usual = [f for f in FAMILIES if f.has_log_link or not problem.task.power]
        names = [f.name for f in usual if not f.on_request]
    return [
        candidate
        for family in FAMILIES
        if family is BASELINE or (family.name in names and problem.task.name in family.tasks)
        for candidate in family.candidates(problem, thorough)
    ]


def quick_candidates(problem: Problem) -> list[Candidate]:
    """Return a line and a booster that together give a fair idea of a problem in a moment."""
    quick_booster = booster(problem, "boosting", leaves=16, rate=0.25, most_rounds=80, min_leaf_rows=3)
    return [*LINEAR.candidates(problem, False), quick_booster]
