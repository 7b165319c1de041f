"""All that is said of the chosen model besides its score. Any of it may be left out for want of time."""

from functools import partial
from typing import NamedTuple

from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.model.model import Model
from eout.study.budget import Budget
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import Json
from eout.study.explain.curve import LARGE_SHARES, SHARES, learning_curve
from eout.study.explain.importance import explain_columns, with_series_effects
from eout.study.explain.shuffling import fold_model, some_rows
from eout.study.selection.choose import Choice, Leaderboard
from eout.study.selection.ladder import Ladder
from eout.study.selection.race import LadderLine
from eout.study.selection.results import ScoredModel
from eout.study.selection.workers import Workers
from eout.tasks import METRICS
from eout.tasks.metrics import Undefined

TRAINING_ROWS = 1500


class Explanation(NamedTuple):
    learning_curve: Json | None
    columns: Json | None  # Their importance and partial dependence.
    training_losses: list[float | None]  # Of each line of the ladder.


def explain(ladder: Ladder, choice: Choice, budget: Budget, workers: Workers) -> Explanation:
    entry, _, leaderboard = choice
    results, curve = leaderboard.results, None
    if leaderboard.found_pattern and entry.family != "points":  # Ten more of those would treble the study.
        budget.context.report("Drawing the learning curve")
        shares = LARGE_SHARES if results.problem.is_large else SHARES
        curve = budget.optional(
            "the learning curve", lambda c: learning_curve(entry, results, c, workers, shares)
        )
    losses = budget.optional("the training losses", lambda context: _training_losses(ladder, context))
    return Explanation(curve, None, losses or [None] * len(ladder.lines))


def with_columns(
    explanation: Explanation, model: Model, training: Training, choice: Choice, budget: Budget
) -> Explanation:
    """Add what the columns do in the model that is saved."""
    if choice.entry is choice.leaderboard.baseline and not training.layout:
        return explanation
    budget.context.report("Measuring which columns matter")
    known = explanation.columns
    work = (
        partial(with_series_effects, known, model, training)
        if known
        else partial(explain_columns, model, training, choice)
    )
    return explanation._replace(columns=budget.optional("the columns' importance", work, 0.5) or known)


def _training_losses(ladder: Ladder, context: Context) -> list[float | None]:
    def loss_of(line: LadderLine) -> float | None:
        if line.loss is None or (share := _training_share(*ladder.last_seen[line.name], context)) is None:
            return None
        return share * line.loss

    return map_tasks(loss_of, ladder.lines[::-1], context)[::-1]  # The slowest start first.


def _training_share(entry: ScoredModel, leaderboard: Leaderboard, context: Context) -> float | None:
    """Return the entry's loss on rows that it was fitted to, as a share of its validation loss."""
    problem = leaderboard.results.problem
    rows = some_rows(problem.folds[0].analysis, TRAINING_ROWS, problem)
    inputs, metric = problem.inputs.take(rows), METRICS[leaderboard.metric]

    def loss(entry: ScoredModel) -> float:
        predicted = fold_model(entry, problem, 0).predict(inputs, context)
        return metric.as_loss(
            metric.score(
                leaderboard.objective.outcomes(problem.y[rows], predicted, problem.weights[rows])
            ).value
        )

    try:  # Measuring against the baseline on the same rows cancels most of the luck of the sample.
        return (
            loss(entry)
            / loss(leaderboard.baseline)
            * leaderboard.losses[leaderboard.baseline]
            / leaderboard.losses[entry]
        )
    except (Undefined, ZeroDivisionError):
        return None
