"""The end of a study in time: its test against the naive rules, and then the refit on all of history."""

import dataclasses
import math
import time
from typing import NamedTuple, cast

import numpy as np

from eout.core.context import Context
from eout.core.errors import InputError, Stopped
from eout.model.forecaster import Forecaster
from eout.model.model import Model
from eout.study.budget import RACE_SHARE, Budget
from eout.study.data.prepare import Training, prepare
from eout.study.data.seal import Sides
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.holdout import HoldoutEvaluation
from eout.study.families import restricted
from eout.study.families.restricted import Restrictions
from eout.study.options import Options
from eout.study.privacy import without_traces
from eout.study.selection.choose import Choice
from eout.study.selection.ladder import Ladder
from eout.study.selection.race import Race
from eout.study.selection.refit import refit_choice
from eout.study.selection.workers import Workers
from eout.study.series.backtest import backtest
from eout.study.series.examples import Examples
from eout.study.series.fit import fit_series
from eout.study.series.scores import by_distance, by_origin, far_ahead, latest_means, over_best_rule
from eout.study.series.shown import Forecasts, shown_series

REFIT_SHARE = 0.3  # Of the budget.


class Conclusion(NamedTuple):
    model: Model  # The one to save.
    validation: Assessment
    test: HoldoutEvaluation | None
    gains: dict[str, Json]  # Over the best naive rule, in "validation" and in the "test".
    summary: Json
    scenarios: list[Json]
    charts: list[Json]
    notes: list[str]


def will_refit(sides: Sides, options: Options) -> bool:
    return sides.whole is not None and not options.keep_sealed


def set_aside_for_refit(budget: Budget, sides: Sides, options: Options) -> None:
    if will_refit(sides, options) and budget.context.deadline < math.inf:
        budget.set_aside(REFIT_SHARE * (budget.context.deadline - time.monotonic()))


def conclude(
    training: Training,
    fitted: tuple[Ladder, Choice, Model],
    validation: Assessment,
    test: HoldoutEvaluation | None,
    sides: Sides,
    options: Options,
    context: Context,
    workers: Workers,
) -> Conclusion:
    """Series have yet to be tested, and other rows come with their `test`."""
    ladder, choice, model = fitted
    metric, budget, latest = training.objective.metric, Budget(context), training
    # A rule that left the race early has no predictions of the last round's rows.
    rules = {e.name: e.predicted for e in ladder.leaderboard.results.entries if e.family == "naive"}
    gains = {"validation": over_best_rule(validation, rules, metric), "test": {}}
    done = Conclusion(model, validation, test, gains, {"series": None}, [], [], budget.notes)
    if training.layout:
        done, forecasts = _test_series(done, training, choice, rules, sides, options, context.untimed())
    elif test and len(test.scored.outcomes.y) and not training.target.classes:
        gains["test"] = over_best_rule(test.scored, latest_means(training), metric)
    if will_refit(sides, options):
        context.report("Refitting on all of history")
        try:
            latest, model = _refit(training, model, choice, sides, options, budget, workers)
        except (InputError, MemoryError, Stopped) as reason:
            context.untimed().check()
            budget.notes.append(
                f"The model could not be refitted with the sealed rows, and lacks them. {reason}"
            )
    summary: Json = done.summary | {"refitted": latest is not training}
    if not training.layout:
        return done._replace(model=model, summary=summary)
    summary["series"]["count"] = len(cast(Forecaster, model.ensemble).panel.ids)
    return done._replace(
        model=model, summary=summary, charts=shown_series(model, latest, forecasts, context.untimed())
    )


def _test_series(
    done: Conclusion,
    training: Training,
    choice: Choice,
    rules: dict[str, np.ndarray],
    sides: Sides,
    options: Options,
    context: Context,
) -> tuple[Conclusion, Forecasts]:
    results, metric = choice.leaderboard.results, training.objective.metric
    examples, rows = cast(Examples, results.problem), results.rows
    layout = examples.panel.layout
    done = done._replace(validation=by_origin(done.validation, examples.origins[rows], layout.horizon))
    if sides.sealed is None or options.keep_sealed:
        scored, side, covered = done.validation, "validation", None
        origins, ahead = examples.origins[rows], examples.ahead[rows]
        forecasts = Forecasts(
            done.model, training.problem.inputs.take(examples.rows[rows]), scored.outcomes.predicted
        )
    else:
        context.report("Backtesting on the sealed rows")
        tested = backtest(done.model, training, sides, context)
        origins, ahead = tested.rolling.origin_of(tested.inputs), tested.rolling.look(tested.inputs).ahead
        scored, side, rules = by_origin(tested.test.scored, origins, layout.horizon), "test", tested.naive
        forecasts = Forecasts(tested.model, tested.inputs, scored.outcomes.predicted)
        low, high = tested.model.interval(tested.inputs, forecasts.predicted, context).T
        covered = (low <= scored.outcomes.y) & (scored.outcomes.y <= high)
        done.gains["test"] = over_best_rule(scored, rules, metric)
        done = done._replace(test=dataclasses.replace(tested.test, scored=scored))
        if sides.whole is not None and options.horizon is None:
            done.scenarios.extend(filter(None, [far_ahead(tested, metric, context)]))
    naive = rules.get(done.gains[side].get("naive", {}).get("name"))
    series = {
        "keys": list(layout.keys),
        "period": layout.calendar.period_name,
        "is_dated": layout.calendar.is_dated,
        "season": layout.calendar.season,
        "horizon": layout.horizon,
        "farthest": max(1, int(ahead.max())) if sides.how == "file" and side == "test" else layout.horizon,
        "origins": len(np.unique(origins)),
        "other_columns": [column.name for column in done.model.schema.columns if column.is_optional],
        "by_distance": by_distance(scored.outcomes, ahead, naive, covered, metric),
    }
    return done._replace(summary={"series": series}), forecasts


def _refit(
    training: Training,
    tested: Model,
    choice: Choice,
    sides: Sides,
    options: Options,
    budget: Budget,
    workers: Workers,
) -> tuple[Training, Model]:
    """Fit the chosen candidates to all the rows, on the same columns. Their settings and intervals are found anew."""
    assert sides.whole is not None
    used, roles = tuple(column.name for column in tested.schema.columns), training.roles
    unused = tuple(name for name in sides.whole.names if name not in (*used, roles.target))
    latest = prepare(
        sides.whole, dataclasses.replace(roles, kept=used, dropped=unused), options, budget.context, training
    )
    latest = without_traces(latest, budget)
    chosen = {trial.candidate.name: trial.candidate for _, trial in choice.entry.members}
    if training.layout:
        return latest, fit_series(latest, options, budget, chosen)[2]
    if latest.target.classes != training.target.classes:
        raise InputError("They hold a class that the earlier rows lack, so the test would not speak for it.")
    limits = Restrictions.of(latest, options)
    baseline, *others = restricted.entrants(
        latest.problem, options.models, options.prefer, limits, budget.context
    )
    renewed = {each.name: each for each in others}  # These suit the range of the later targets too.
    entrants = [renewed.get(name, each) for name, each in chosen.items() if name != baseline.name]
    race = Race([baseline, *entrants], latest.objective, len(entrants) > 1, budget.share(RACE_SHARE), workers)
    leaderboard = race.run(latest.problem)
    if race.out_of_time or (entrants and leaderboard.best is leaderboard.baseline):
        raise Stopped("The budget ran out." if race.out_of_time else "Its fit failed on them.")
    again = Choice(leaderboard.best, choice.reason, leaderboard)
    return latest, refit_choice(latest, again, options, budget, workers)
