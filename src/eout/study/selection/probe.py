"""A quick, small ladder, for the questions that a study asks along the way."""

import dataclasses
from collections.abc import Sequence

from eout.core.context import Context
from eout.study.data.problem import Problem
from eout.study.families.baseline import Baseline
from eout.study.families.candidate import Candidate
from eout.study.families.ladder import quick_candidates
from eout.study.objective import Objective
from eout.study.selection.choose import Leaderboard
from eout.study.selection.race import Race

PROBE_FOLDS = 3


def probe(problem: Problem, context: Context, candidates: Sequence[Candidate] | None = None) -> Leaderboard:
    """Run the baseline and a few cheap candidates on every fold, judged by log loss or squared error."""
    metric = problem.task.loss_metric
    objective = Objective(metric, metric, 1 if problem.n_classes else None, "", None)
    entrants = [Baseline(), *(quick_candidates(problem) if candidates is None else candidates)]
    return Race(entrants, objective, False, dataclasses.replace(context, progress=None)).run_once(problem)
