"""From series to a forecaster: the ladder, the choice and the refit, and what is said of the columns."""

import dataclasses
from collections.abc import Collection
from typing import cast

import numpy as np

from eout.core.context import Context
from eout.core.errors import Stopped
from eout.core.threads import map_tasks
from eout.model.contributions import swap_column
from eout.model.forecaster import Forecaster
from eout.model.model import Model
from eout.model.output import QuantileModel
from eout.model.panel import Panel
from eout.study.budget import RACE_SHARE, REFIT_SHARE, Budget
from eout.study.data.prepare import Training
from eout.study.explain.explanation import Explanation
from eout.study.families.candidate import refit
from eout.study.options import Options
from eout.study.selection.choose import Choice, Leaderboard, choose
from eout.study.selection.conformal import calibrated
from eout.study.selection.ladder import Ladder
from eout.study.selection.race import Race
from eout.study.selection.refit import as_model
from eout.study.selection.results import RoundResults
from eout.study.series.examples import Examples, make_examples
from eout.study.series.rungs import corrections, rules

GROWTH_RANGE = (-0.25, 0.5)
SHUFFLED_ROWS = 3000


def fit_series(
    training: Training, options: Options, budget: Budget, only: Collection[str] | None = None
) -> tuple[Ladder, Choice, Model]:
    """With `only`, the candidates of those names have already been chosen."""
    assert training.layout is not None
    problem, context = training.problem, budget.context
    context.report("Smoothing each series at each origin")
    panel = Panel.of(training.layout, problem.schema, problem.inputs)
    examples = make_examples(problem, panel, options.folds, context)
    ladder = _climb(examples, training, options, budget, only)
    choice = _choose(ladder.leaderboard, options, only)
    context.report(f"Fitting the choice: {choice.entry.name}")
    weights, trials = zip(*choice.entry.members, strict=True)
    try:
        timed = budget.share(REFIT_SHARE)
        members = map_tasks(lambda t: refit(examples, t.candidate, t.best_position, timed), trials, timed)
    except Stopped:
        context.untimed().check()
        members = [trial.fold_member(0) for trial in trials]

    rows, predicted = ladder.leaderboard.results.rows, choice.entry.predicted
    errors = (examples.y[rows] - predicted) / examples.scale[rows]
    distance = np.minimum(examples.ahead[rows], panel.layout.horizon)
    growth = _growth(errors, distance)
    interval = calibrated(
        predicted, errors / distance**growth, examples.given_weights[rows], examples.origins[rows]
    )
    forecaster = Forecaster(
        weights,
        tuple(members),
        problem.task,
        panel=panel,
        states=examples.history.states_at(examples.history.periods.max()),
        growth=growth,
    )
    quantiles = tuple(QuantileModel(level, None) for level in options.quantiles or ())
    return ladder, choice, as_model(training, forecaster, None, interval, quantiles)


def _climb(
    examples: Examples, training: Training, options: Options, budget: Budget, only: Collection[str] | None
) -> Ladder:
    entrants = [*rules(examples), *corrections(examples, options)]
    if only is not None and any(each.name in only for each in entrants):
        entrants = [each for each in entrants if each.name in only or each is entrants[0]]
    blending = options.models is None or "blend" in options.models
    race = Race(entrants, training.objective, blending, budget.share(RACE_SHARE))
    try:
        leaderboard = race.run_once(examples)
    except Stopped:
        budget.context.untimed().check()
        budget.notes.append("The budget left no time to learn from the smoothed forecasts' errors.")
        race = Race(rules(examples), training.objective, blending, budget.context.untimed())
        leaderboard = race.run_once(examples)
    race.keep_only(leaderboard, "")
    return Ladder(leaderboard, list(race.lines.values()), race.last_seen)


def _choose(leaderboard: Leaderboard, options: Options, only: Collection[str] | None) -> Choice:
    if only is not None:
        return Choice(leaderboard.best, "it was chosen before", leaderboard)
    if options.models is not None and "blend" not in options.models:
        results = leaderboard.results
        asked = [t for t in results.trials if t is results.trials[0] or t.candidate.family in options.models]
        return choose(
            Leaderboard(RoundResults(results.problem, asked, False), leaderboard.objective), options
        )
    # A few windows seldom prove a gain, and yet the mean of all history is a poor forecast of a level that moves.
    may_be_constant = leaderboard.is_as_good(leaderboard.baseline)
    return choose(leaderboard, options if may_be_constant else dataclasses.replace(options, models=["naive"]))


def _growth(errors: np.ndarray, distance: np.ndarray) -> float:
    """Return the power of the distance with which the size of these errors rises."""
    counts = np.bincount(distance)
    steps = np.flatnonzero(counts)
    sizes = np.bincount(distance, np.abs(errors))[steps] / counts[steps]
    if len(steps) < 2 or not sizes.all():
        return 0.0
    return float(np.polyfit(np.log(steps), np.log(sizes), 1, w=np.sqrt(counts[steps]))[0].clip(*GROWTH_RANGE))


def explain_series(
    training: Training, ladder: Ladder, choice: Choice, model: Model, context: Context
) -> Explanation:
    """Shuffle each column among the rows that follow one origin. A shuffled key gives a row another's history."""
    examples, problem = cast(Examples, choice.leaderboard.results.problem), training.problem
    origin = examples.origins[examples.folds[0].assessment].min()
    periods = examples.history.periods
    rng = np.random.default_rng(problem.seed)
    is_ahead = (periods > origin) & (periods <= origin + examples.panel.layout.horizon)
    rows = np.resize(rng.permutation(np.flatnonzero(is_ahead)), SHUFFLED_ROWS)
    forecaster = dataclasses.replace(
        cast(Forecaster, model.ensemble),
        members=tuple(trial.fold_member(0) for _, trial in choice.entry.members),
        states=examples.history.states_at(origin),
    )
    inputs, donors = problem.inputs.take(rows), problem.inputs.take(rng.permutation(rows))
    usual = problem.loss(rows, forecaster.predict(inputs, context))
    rises = {
        name: problem.loss(
            rows, forecaster.predict(swap_column(problem.schema, name, inputs, donors), context)
        )
        - usual
        for name in (column.name for column in problem.schema.columns)
    }
    total = sum(max(0.0, rise) for rise in rises.values())
    ranked = sorted(rises, key=lambda name: -rises[name]) if total else []
    importance = [{"column": name, "share": max(0.0, rises[name]) / total} for name in ranked]
    return Explanation(None, {"importance": importance, "effects": []}, [None] * len(ladder.lines))
