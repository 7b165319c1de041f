"""What readability costs: the best readable model against the best of any kind, on the same validation rows."""

import dataclasses
import math

import numpy as np

from eout.core.context import Context
from eout.core.errors import Stopped
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Json
from eout.study.families.candidate import Candidate, FoldFit, fit_fold
from eout.study.families.ladder import is_usual
from eout.study.families.restricted import Restrictions, entrants
from eout.study.options import Options
from eout.study.selection.choose import ROUNDING, Choice, Leaderboard
from eout.study.selection.results import RoundResults, ScoredModel, Trial
from eout.study.selection.workers import Workers
from eout.study.split import spread_of

ENOUGH_ASSESSED_ROWS = 120
MOST_FOLDS = 2
READABLE_ROWS = (
    20_000  # Of two classes or a number. A model that fits on a page has little to learn from more.
)
ERRORS = 1.96


def readability_cost(
    training: Training, choice: Choice, options: Options, workers: Workers, context: Context
) -> Json | None:
    """Fit the side that the ladder lacks, on its first fold or two. `cost` is a share of the other model's loss."""
    entry, _, leaderboard = choice
    if training.layout or not is_usual(options.models) or entry is leaderboard.baseline:
        return None
    if workers.is_short_of_memory:  # A table of points needs more than any fit that was planned for.
        return None
    problem, limits = leaderboard.results.problem, Restrictions.of(training, options)
    assessed = np.cumsum([len(fold.assessment) for fold in problem.folds[: leaderboard.results.n_folds]])
    n_folds = min(len(assessed), MOST_FOLDS, int(assessed.searchsorted(ENOUGH_ASSESSED_ROWS)) + 1)
    is_readable = options.prefer == "readable"
    if is_readable:
        rivals = entrants(problem, ["linear", "boosting"], "simple", limits, context)[1:]
    else:
        # A small tree is seldom the best, and its grower would lengthen a first run's compiling by a fifth.
        rivals = entrants(problem, ["equation", "points"], "readable", limits, context)[1:]
    tasks = [(candidate, fold) for candidate in rivals for fold in range(n_folds)][::-1]
    fits = workers.map(_fit, problem, tasks, context, serial=False)[::-1]
    if any(fit.cut_short for fit in fits):
        raise Stopped("The budget ran out.")
    trials = [Trial(each, fits[k * n_folds : (k + 1) * n_folds]) for k, each in enumerate(rivals)]
    baseline = leaderboard.results.trials[0]
    results = RoundResults(
        problem, [Trial(baseline.candidate, baseline.fits[:n_folds]), *trials], is_readable
    )
    others = Leaderboard(
        results, dataclasses.replace(leaderboard.objective, ladder_metric=leaderboard.metric)
    )
    own = dataclasses.replace(entry, predicted=entry.predicted[: len(results.rows)])
    readable, other = (own, others.best) if is_readable else (others.best, own)
    return _compared(readable, other, others)


def _fit(problem: Problem, candidate: Candidate, fold: int, context: Context) -> FoldFit:
    context.check()
    most_rows = READABLE_ROWS * 4 // max(4, problem.n_classes) if candidate.family != "boosting" else None
    return fit_fold(problem, candidate, problem.folds[fold], range(len(candidate.path)), context, most_rows)


def _compared(readable: ScoredModel, other: ScoredModel, leaderboard: Leaderboard) -> Json | None:
    """The interval is that of the log of the ratio of the two losses, from each row's influence on both."""
    problem, rows = leaderboard.results.problem, leaderboard.results.rows
    metric = problem.task.metric(leaderboard.metric)
    scores = [metric.score(leaderboard.outcomes(entry)) for entry in (readable, other)]
    losses = [metric.as_loss(score.value) for score in scores]
    facts = {
        "readable": readable.name,
        "against": other.name,
        "metric": leaderboard.metric,
        "rows": len(rows),
        "losses": losses,
    }
    if min(losses) <= ROUNDING * leaderboard.losses[leaderboard.baseline]:  # A share of nothing says nothing.
        return facts | dict.fromkeys(("cost", "low", "high"))
    influence = scores[0].influence / losses[0] - scores[1].influence / losses[1]
    error = spread_of(influence, problem.split.weights[rows], problem.split.units[rows]).standard_error
    ratio, reach = losses[0] / losses[1], math.exp(min(ERRORS * error, 50))
    return facts | {"cost": ratio - 1, "low": ratio / reach - 1, "high": ratio * reach - 1}
