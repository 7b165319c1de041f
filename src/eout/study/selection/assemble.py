"""From the chosen entry to a model of all the training rows."""

import math
from collections.abc import Sequence
from typing import cast

from eout.core.context import Context
from eout.core.errors import Stopped
from eout.learners.predictor import Averageable
from eout.model.ensemble import Ensemble
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, refit
from eout.study.selection.results import RoundResults, ScoredModel, Trial
from eout.study.selection.workers import THREADS, Workers

LEAST_AVERAGED_FOLDS = 4  # With fewer, each fold's model misses too many rows.
NEGLIGIBLE_SHARE = 0.06  # A model that missed no more of a large table is not worth fitting twice.


def assemble(
    entry: ScoredModel, results: RoundResults, problem: Problem, context: Context, workers: Workers = THREADS
) -> Ensemble:
    """Refit each member. Its fold models stand in where they do as well, or where time runs out."""
    weights, trials = zip(*entry.members, strict=True)
    wanted = [trial for trial in trials if _gains_from_refit(trial, results, problem)]
    refits = workers.map(
        _refit_in_time, problem, [(trial.candidate, trial.best_position) for trial in wanted], context
    )
    refitted = dict(zip(wanted, refits, strict=True))
    members = (refitted.get(trial) or _from_folds(trial, results) for trial in trials)
    is_capped = len(trials) > 1 and problem.split.times is None
    return Ensemble(
        weights, tuple(_capped(each, problem) if is_capped else each for each in members), problem.task
    )


def _capped(member: Member, problem: Problem) -> Member:
    """Hold a log model to the largest target. On one odd row it can otherwise swamp the rest of a blend."""
    if (link := member.link).name != "log":
        return member
    most = math.log(max(float(problem.y.max()) + link.offset, 1e-300))
    return Member(member.parts, link._replace(most=min(link.most, most)))


def _gains_from_refit(trial: Trial, results: RoundResults, problem: Problem) -> bool:
    if results.problem is not problem or problem.split.times is not None:
        return results.problem is problem or trial is results.trials[0]
    if problem.is_large and len(problem.folds[0].assessment) <= NEGLIGIBLE_SHARE * len(problem):
        return False
    return not (
        trial.candidate.averages_folds
        and len(results.rows) == len(problem)
        and results.n_folds >= LEAST_AVERAGED_FOLDS
    )


def _refit_in_time(problem: Problem, candidate: Candidate, position: int, context: Context) -> Member | None:
    try:
        context.check()
        return refit(problem, candidate, position, context)
    except Stopped:
        if context.cancelled.is_set():
            raise
        return None


def _from_folds(trial: Trial, results: RoundResults) -> Member:
    averages = trial.candidate.averages_folds and results.problem.split.times is None
    return _average([trial.fold_member(fold) for fold in range(results.n_folds if averages else 1)])


def _average(members: Sequence[Member]) -> Member:
    """Return the member whose scores are the mean of these members', with as few predictors as can be."""
    parts: list[Part] = []
    for alike in zip(*(member.parts for member in members), strict=True):
        predictors = [cast(Averageable, part.predictor) for part in alike]
        if len(alike) == 1 or len({part.encoder for part in alike}) > 1:
            parts += [part._replace(weight=1 / len(alike)) for part in alike]
        else:
            parts.append(alike[0]._replace(predictor=predictors[0].average(predictors)))
    return Member(tuple(parts), members[0].link)
