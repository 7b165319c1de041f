"""All that is said of the chosen model besides its score. Any of it may be left out for want of time."""

from typing import NamedTuple

from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.study.budget import Budget
from eout.study.evaluation.assess import Json
from eout.study.explain.curve import learning_curve
from eout.study.explain.importance import explain_columns, training_share
from eout.study.selection.choose import Choice
from eout.study.selection.ladder import Ladder
from eout.study.selection.race import LadderLine
from eout.study.selection.workers import Workers


class Explanation(NamedTuple):
    learning_curve: Json | None
    columns: Json | None  # Their importance and partial dependence.
    training_losses: list[float | None]  # Of each line of the ladder.


def explain(ladder: Ladder, choice: Choice, budget: Budget, workers: Workers) -> Explanation:
    entry, _, leaderboard = choice
    results, positive = leaderboard.results, leaderboard.objective.positive
    curve = columns = None
    if leaderboard.found_pattern:
        budget.context.report("Drawing the learning curve")
        curve = budget.optional("the learning curve", lambda c: learning_curve(entry, results, c, workers))
    if entry is not leaderboard.baseline:
        budget.context.report("Measuring which columns matter")
        columns = budget.optional(
            "the columns' importance", lambda c: explain_columns(entry, results, positive, c)
        )
    losses = budget.optional("the training losses", lambda context: _training_losses(ladder, context))
    return Explanation(curve, columns, losses or [None] * len(ladder.lines))


def _training_losses(ladder: Ladder, context: Context) -> list[float | None]:
    def loss_of(line: LadderLine) -> float | None:
        if line.loss is None or (share := training_share(*ladder.last_seen[line.name], context)) is None:
            return None
        return share * line.loss

    return map_tasks(loss_of, ladder.lines[::-1], context)[::-1]  # The slowest start first.
