"""From the chosen entry to a model of all the training rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from eout.core.context import Context
from eout.core.errors import Stopped
from eout.core.threads import map_tasks
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.trees.predictor import TreePredictor
from eout.model.ensemble import Ensemble
from eout.model.member import Member, Part
from eout.study.candidate import refit
from eout.study.heat import Entry, Heat, Trial
from eout.study.problem import Problem

LEAST_AVERAGED_FOLDS = 4  # With fewer, each fold's model misses too many rows.


def assemble(entry: Entry, heat: Heat, problem: Problem, context: Context) -> Ensemble:
    """Refit each member. Its fold models stand in where they do as well, or where time runs out."""
    saw_every_row = heat.problem is problem and len(heat.rows) == len(problem)

    def fit(trial: Trial) -> Member:
        averages = trial.candidate.is_cumulative and problem.split.times is None

        def from_folds() -> Member:
            return _average([trial.fold_member(fold) for fold in range(heat.n_folds if averages else 1)])

        if averages and saw_every_row and heat.n_folds >= LEAST_AVERAGED_FOLDS:
            return from_folds()
        try:
            if heat.problem is problem or trial is heat.trials[0]:
                context.check()
                return refit(trial.candidate, problem, trial.point, context)
        except Stopped:
            if context.cancelled.is_set():
                raise
        return from_folds()

    weights, trials = zip(*entry.members, strict=True)
    members = map_tasks(fit, trials, context.untimed())
    return Ensemble(weights, tuple(members), problem.lowest)


def _average(members: Sequence[Member]) -> Member:
    """Return the member whose scores are the mean of these members', with as few predictors as can be."""
    parts: list[Part] = []
    for alike in zip(*(member.parts for member in members), strict=True):
        predictors: list[Any] = [part.predictor for part in alike]
        if len(alike) == 1 or len({part.encoder for part in alike}) > 1:
            parts += [part._replace(weight=1 / len(alike)) for part in alike]
        elif isinstance(predictors[0], TreePredictor):
            parts.append(alike[0]._replace(predictor=TreePredictor.average(predictors)))
        else:
            coef, intercept = (
                np.mean([p.coef for p in predictors], 0),
                np.mean([p.intercept for p in predictors], 0),
            )
            parts.append(alike[0]._replace(predictor=LinearPredictor(coef, intercept)))
    return Member(tuple(parts), members[0].link)
