"""Generated features: arithmetic of two numbers, and statistics of rows that agree in some columns.

Thousands are proposed, and the few that explain what a quick booster leaves are kept (Zhang et al., 2023).
That reads the target, so each fold makes its own choice from its analysis rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.trees.boosting.booster import Booster
from eout.learners.trees.boosting.config import BoostingSettings
from eout.model.encoder import Encoder
from eout.model.generated import Arithmetic, Crosses
from eout.model.inputs import Schema
from eout.study.data.problem import Problem
from eout.study.features.arithmetic import choose_arithmetic
from eout.study.features.crosses import choose_crosses, cross_statistics
from eout.study.features.summary import shared
from eout.study.features.target_encoding import inner_folds
from eout.study.features.trees import FittedTerm, tree_design
from eout.study.split import Fold

SCREENED_ROWS = 30_000
LEAST_ROWS = 100
MOST_ROUNDS = 60
ROUNDS_AT_ONCE = 10


class ProposalSample(NamedTuple):
    rows: Array  # In random order, so that the first few are a sample too.
    problem: Problem


def generated_features(problem: Problem, analysis: Array, context: Context) -> list[FittedTerm]:
    return problem.shared.get(
        (generated_features, analysis.tobytes()), lambda: _generate(problem, analysis, context)
    )


def generated_names(encoders: Sequence[Encoder], schema: Schema) -> list[str]:
    """Return the generated features that most of these folds' encoders hold, the most useful first."""
    terms = [term for encoder in encoders for term in encoder.terms if isinstance(term, Arithmetic | Crosses)]
    ranks = defaultdict[str, list[int]](list)
    for term in terms:
        for rank, name in enumerate(term.names(schema)):
            ranks[name].append(rank)
    steady = [name for name in ranks if 2 * len(ranks[name]) > len(encoders)]
    return sorted(steady, key=lambda name: (-len(ranks[name]), sum(ranks[name])))


def arithmetic_features(
    problem: Problem, analysis: Array, scores_of: Callable[[Array, Array], Array], context: Context
) -> Arithmetic | None:
    """Return the arithmetic that helps another model, which `scores_of` fits to some rows to score others."""
    (rows, sample), inner = shared(_sample, problem, context), _inner_fold(problem, analysis, context)
    return inner and choose_arithmetic(sample, inner, scores_of(rows[inner.analysis], rows), context)


def _inner_fold(problem: Problem, analysis: Array, context: Context) -> Fold | None:
    """Part the sample's analysis rows, unless they are too few."""
    rows, sample = shared(_sample, problem, context)
    part = inner_folds(problem, analysis, problem.seed + len(analysis))[rows]
    used = np.flatnonzero(np.isin(rows, analysis) & (sample.weights > 0))
    inner = Fold(used[part[used] > 0], used[part[used] == 0])
    if len(used) < LEAST_ROWS or not all(len(side) and np.ptp(sample.y[side]) for side in inner):
        return None
    return inner


def _generate(problem: Problem, analysis: Array, context: Context) -> list[FittedTerm]:
    if (inner := _inner_fold(problem, analysis, context)) is None:
        return []
    sample, used = shared(_sample, problem, context).problem, np.union1d(*inner)
    scores = _quick_scores(sample, inner, context)
    arithmetic = choose_arithmetic(sample, inner, scores, context)
    crosses = choose_crosses(sample, used, scores, context)
    found = [FittedTerm(arithmetic)] if len(arithmetic.columns) else []
    return found + ([cross_statistics(problem, analysis, crosses)] if crosses else [])


def _sample(problem: Problem, context: Context) -> ProposalSample:
    n_rows = min(len(problem), SCREENED_ROWS)
    rows = np.random.default_rng(problem.seed).choice(len(problem), n_rows, replace=False)
    return ProposalSample(rows, problem.take(rows))


def _quick_scores(sample: Problem, fold: Fold, context: Context) -> Array:
    """Return the rows' scores from a booster of the columns as they are."""

    def new_booster() -> Booster:
        return Booster(
            shared(tree_design, sample, context, False).binned,
            sample.y,
            BoostingSettings(**sample.task.boosting_loss, learning_rate=0.25, max_leaves=8, l2=1.0),
            n_classes=sample.n_classes,
            weights=sample.uneven_weights,
            training=fold.analysis,
            validation=fold.assessment,
        )

    booster, least = new_booster(), np.inf
    while booster.n_rounds < MOST_ROUNDS:
        booster.grow(ROUNDS_AT_ONCE, context)
        if booster.losses[-1, 1] >= least:
            break
        least, scores = booster.losses[-1, 1], booster.scores.T.copy()
    return scores
