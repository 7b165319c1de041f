"""Climbing the ladder: every candidate's validation loss, within the budget."""

import math
import time
from typing import NamedTuple

from eout.core.errors import InputError
from eout.study.budget import RACE_SHARE, Budget
from eout.study.data.prepare import Training
from eout.study.families.ladder import costly_families, further_candidates, is_usual
from eout.study.families.restricted import Restrictions, entrants, may_blend
from eout.study.options import Options
from eout.study.selection.affordable import affordable
from eout.study.selection.choose import Leaderboard
from eout.study.selection.race import FAILED, LadderLine, Race
from eout.study.selection.results import ScoredModel
from eout.study.selection.workers import Workers

LEAST_RACE_SECONDS = 0.2  # However late it is: a rough model a moment late is worth more than none.
SPARE_TIMES = 2.0  # A race that took less than this part of its time goes on with more candidates.


class Ladder(NamedTuple):
    leaderboard: Leaderboard  # Of the last round.
    lines: list[LadderLine]
    last_seen: dict[str, tuple[ScoredModel, Leaderboard]]  # Each line's model, in the last round that it ran.


def climb(training: Training, options: Options, n_sealed: int, budget: Budget, workers: Workers) -> Ladder:
    names = options.models
    limits = Restrictions.of(training, options)
    runners = entrants(training.problem, names, options.prefer, limits, budget.context.untimed())
    if names and len(runners) == 1 and "constant" not in names:
        raise InputError(f"No model of --models {','.join(names)} suits this table's task, size and columns.")
    is_free = (
        is_usual(names) and options.prefer != "readable" and not (limits.directions or limits.max_columns)
    )
    started, context = time.monotonic(), budget.share(RACE_SHARE, LEAST_RACE_SECONDS)
    costly = costly_families(training.problem) if is_usual(names) and options.prefer != "accurate" else ()
    race = Race(runners, training.objective, may_blend(training.problem, options), context, workers, costly)
    leaderboard = race.run(training.problem)
    failures = [f"{line.name}: {line.note}" for line in race.lines.values() if line.note.startswith(FAILED)]
    if failures and len(failures) == len(runners) - 1:  # The baseline would pass for a verdict on the table.
        raise RuntimeError(f"Every model failed. {'; '.join(failures)}")
    if race.out_of_time:
        budget.notes.append(
            f"The budget ended the ladder early, at {len(leaderboard.results.problem):,} rows."
        )
    elif is_free and SPARE_TIMES * (time.monotonic() - started) < context.deadline - started < math.inf:
        leaderboard = race.extend(leaderboard, further_candidates(training.problem))
    if budget.context.deadline < math.inf:
        leaderboard, seconds = affordable(leaderboard, n_sealed, budget.context)
        budget.set_aside(1.3 * seconds)
        race.keep_only(leaderboard, "it would predict too slowly for the budget")
    return Ladder(leaderboard, list(race.lines.values()), race.last_seen)
