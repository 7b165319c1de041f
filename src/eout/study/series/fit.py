"""From series to a forecaster: the ladder, the choice and the refit, and what is said of the columns."""

import dataclasses
from collections.abc import Collection
from typing import cast

import numpy as np
from scipy.special import ndtri, stdtrit

from eout.core.context import Context
from eout.core.errors import Stopped
from eout.core.threads import map_tasks
from eout.model.contributions import swap_column
from eout.model.forecaster import Forecaster
from eout.model.model import Model
from eout.model.output import ConformalInterval, QuantileModel
from eout.model.panel import Panel
from eout.study.budget import RACE_SHARE, REFIT_SHARE, Budget
from eout.study.data.prepare import Training
from eout.study.evaluation.backtest import PRIOR_WINDOWS
from eout.study.explain.explanation import Explanation
from eout.study.families.candidate import refit
from eout.study.options import Options
from eout.study.selection.choose import SIMPLE_MARGIN, Choice, Leaderboard, choose
from eout.study.selection.conformal import calibrated
from eout.study.selection.ladder import Ladder
from eout.study.selection.race import Race
from eout.study.selection.refit import as_model
from eout.study.selection.results import RoundResults, ScoredModel
from eout.study.series.decompose import MOST_INDEPENDENT_SERIES
from eout.study.series.examples import Examples, make_examples
from eout.study.series.rungs import SMOOTHING, Direct, Rule, corrections, rules
from eout.study.split import spread_of
from eout.tasks.metrics import mean_of

GROWTH_RANGE = (-0.25, 0.5)
CLEARLY_WORSE = 0.2  # Of the best squared error.
SHUFFLED_ROWS = 3000
TRUSTED_PERIODS, LEAST_TRUST = 40, 0.5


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
    choice = _choose(ladder.leaderboard, options, only is not None)
    if options.models is None and not panel.has_other_columns:
        choice = _hedged(choice, examples)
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
    n_windows = 1 + np.ptp(examples.origins[rows]) / panel.layout.horizon
    interval = _allowing_for_luck(interval, n_windows * min(len(panel.ids), MOST_INDEPENDENT_SERIES))
    forecaster = Forecaster(
        weights,
        tuple(members),
        problem.task,
        panel=panel,
        states=examples.history.states_at(examples.history.periods.max()),
        growth=growth,
        direct=tuple(k for k, trial in enumerate(trials) if isinstance(trial.candidate, Direct)),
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
        when = "" if only is None else " in the refit, so the saved model only smooths"
        budget.notes.append(f"The budget left no time to learn from the smoothed forecasts' errors{when}.")
        race = Race(rules(examples), training.objective, blending, budget.context.untimed())
        leaderboard = race.run_once(examples)
    race.keep_only(leaderboard, "")
    return Ladder(leaderboard, list(race.lines.values()), race.last_seen)


def _choose(leaderboard: Leaderboard, options: Options, is_refit: bool) -> Choice:
    """A few large series would settle the user's metric by their luck, so all series are also given an equal say."""
    results = leaderboard.results
    if options.models is not None and "blend" not in options.models and not is_refit:
        asked = [t for t in results.trials if t is results.trials[0] or t.candidate.family in options.models]
        return choose(
            Leaderboard(RoundResults(results.problem, asked, False), leaderboard.objective), options
        )
    examples, best = cast(Examples, results.problem), leaderboard.best
    rows, entries = results.rows, results.entries
    losses = {entry: examples.task.row_losses(examples.y[rows], entry.predicted) for entry in entries}

    def gap(entry: ScoredModel, other: ScoredModel) -> tuple[float, float]:
        mean = mean_of(losses[entry] - losses[other], examples.weights[rows])
        return mean.value, spread_of(mean.influence, mean.weights, examples.split.units[rows]).standard_error

    steadiest = min(entries[1:] or entries, key=lambda entry: examples.loss(rows, entry.predicted))
    steadiest = entries[-1] if entries[-1].family == "blend" else steadiest  # It hedges the others' luck.
    if is_refit:
        return Choice(steadiest, "it was chosen before", leaderboard)
    shortfall = leaderboard.gap(steadiest)
    if shortfall.size > max(2 * shortfall.standard_error, leaderboard.margin(CLEARLY_WORSE)):
        return Choice(best, "it had the lowest validation loss", leaderboard)
    margin = SIMPLE_MARGIN * examples.loss(rows, steadiest.predicted)
    simpler = [e for e in entries[: entries.index(steadiest)] if isinstance(e.lead.candidate, Rule)]
    for entry in simpler if options.prefer == "simple" else []:
        size, error = gap(entry, steadiest)
        # Smoothing needs no luck, so a learner has to beat it beyond doubt. A naive rule has to match it.
        if (
            size <= error and leaderboard.gap(entry).size <= leaderboard.margin(CLEARLY_WORSE)
            if entry.family == SMOOTHING
            else size <= min(margin, error) and leaderboard.is_as_good(entry)
        ):
            return Choice(
                entry,
                f"it is the simplest model that did as well in validation as {steadiest.name}",
                leaderboard,
            )
    reason = (
        "it had the lowest validation loss"
        if steadiest is best
        else "it was the steadiest over all the series, and not clearly behind the lowest loss"
    )
    return Choice(steadiest, reason, leaderboard)


def _hedged(choice: Choice, examples: Examples) -> Choice:
    """Short series all met the same few periods. What they taught may be those periods' luck, so it counts less."""
    entry, lengths = choice.entry, np.bincount(examples.history.series)
    share = max(LEAST_TRUST, float(np.median(lengths)) / TRUSTED_PERIODS)
    if share >= 1 or all(isinstance(trial.candidate, Rule) for _, trial in entry.members):
        return choice
    smoothing = next(each for each in choice.leaderboard.results.entries if each.name == SMOOTHING)
    weights = {trial: share * weight for weight, trial in entry.members}
    weights[smoothing.lead] = weights.get(smoothing.lead, 0.0) + 1 - share
    members = tuple((weight, trial) for trial, weight in weights.items())
    predicted = share * entry.predicted + (1 - share) * smoothing.predicted
    return choice._replace(
        entry=ScoredModel("blend", "blend", members, predicted),
        reason=f"{choice.reason}, before smoothing was given more weight for so short a history",
    )


def _allowing_for_luck(interval: ConformalInterval, n_samples: float) -> ConformalInterval:
    """The errors of one window go together, so bounds from a few windows are widened as Student's t would be."""
    tails = np.minimum(interval.tails, 0.49)
    factors = stdtrit(n_samples + PRIOR_WINDOWS, tails) / ndtri(tails) * np.sqrt(1 + 1 / n_samples)
    middle = (interval.above[:, :1] - interval.below[:, :1]) / 2
    return dataclasses.replace(
        interval,
        below=(interval.below + middle) * factors - middle,
        above=(interval.above - middle) * factors + middle,
    )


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
