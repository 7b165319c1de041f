"""One more round of the ladder, in which the sample's boosters learn from all the rows."""

import math
from dataclasses import fields, replace
from functools import partial
from typing import Any, cast

from eout.core.context import Context
from eout.core.memory import give_back_memory
from eout.distributed.past_memory.boosting import BoostingOnAllRows, scores_in_blocks
from eout.distributed.past_memory.rows import Choose, is_training
from eout.distributed.past_memory.training import AllRows
from eout.model.ensemble import Ensemble
from eout.model.inputs import Source
from eout.model.member import Member
from eout.model.model import Model
from eout.model.output import QuantileModel
from eout.study.budget import EXTRA_SHARE, RACE_SHARE, REFIT_SHARE, Budget
from eout.study.checks.counts import find_no_pattern
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.evaluation.validation import validation_of
from eout.study.explain.curve import learning_curve
from eout.study.explain.explanation import Explanation, with_columns
from eout.study.families.boosting import Boosting, rounds_path
from eout.study.families.candidate import Candidate, FoldFit, fit_fold, refit
from eout.study.families.monotone import MonotoneBoosting
from eout.study.families.screened import Screened
from eout.study.options import Options
from eout.study.run import Fitted, Study
from eout.study.selection.assemble import NEGLIGIBLE_SHARE
from eout.study.selection.choose import Choice, Leaderboard, choose
from eout.study.selection.conformal import fit_intervals
from eout.study.selection.ladder import Ladder
from eout.study.selection.race import Race
from eout.study.selection.refit import as_model
from eout.study.selection.results import RoundResults, Trial
from eout.study.selection.workers import Workers

LEAST_GAIN = 0.001  # Of the loss, for all the rows to be worth reading again.
LONGEST_STEP = 0.25


def with_all_rows(study: Study, rows: AllRows, budget: Budget, workers: Workers) -> tuple[Study, Training]:
    """Fit the boosters on all the rows if that may pay, and choose again. Return the sample as it is now read."""
    ladder, options, unchanged = study.fitted.ladder, study.options, (study, rows.sample)
    before, results = ladder.leaderboard, ladder.leaderboard.results
    boosters = [trial for trial in results.trials if isinstance(_unscreened(trial.candidate), Boosting)]
    if not boosters or results.problem is not rows.sample.problem:
        return unchanged
    worthwhile = budget.optional(
        "the learning curve", partial(_may_gain, study, boosters, len(rows), workers)
    )
    if not worthwhile:
        budget.notes += ["The learning curve promised no gain from the other rows."] * (
            worthwhile is not None
        )
        return unchanged
    if (staged := budget.optional("the other rows", partial(_stage, rows, results), REFIT_SHARE)) is None:
        return unchanged
    rows, validation, may_fit, trials = staged
    on_sample = dict(trials)
    for old in sorted(boosters, key=lambda old: trials[old].fits[0].losses[0]):
        fit = partial(_on_all_rows, trials[old], rows, validation, may_fit, options.prefer == "accurate")
        if new := budget.optional(f"{old.candidate.name} on all the rows", fit, RACE_SHARE):
            trials[old] = new
        give_back_memory()
    if trials == on_sample:
        return unchanged

    # A booster keeps its fold's columns, and the other members of a blend would choose theirs again.
    blending = results.blending and options.max_columns is None
    leaderboard = Leaderboard(RoundResults(validation, [*trials.values()], blending), before.objective)
    race = Race([], before.objective, blending, budget.context)
    race.lines, race.last_seen = {line.name: replace(line) for line in ladder.lines}, dict(ladder.last_seen)
    race.lines.pop("blend", None)  # It comes back only if it is still of use.
    race.keep_only(leaderboard, "it did not run on all the rows")
    for old in (old for old in boosters if trials[old] is not on_sample[old]):
        name, fit_on_all = old.candidate.name, trials[old].fits[0]
        race.lines[name].seconds += fit_on_all.seconds
        gain = 1 - min(fit_on_all.losses) / (on_sample[old].fits[0].losses[0] or 1.0)
        budget.notes.append(
            f"Fitting {name} again on {fit_on_all.n_rows:,} rows {'cut' if gain >= 0 else 'raised'} "
            f"its validation loss by {abs(gain):.1%}."
        )
    choice, lines = choose(leaderboard, options), list(race.lines.values())
    model = _final_model(choice, rows, options, budget)

    # The sample's curve and training losses say nothing of these models.
    explanation = with_columns(
        Explanation(None, None, [None] * len(lines)), model, rows.sample, choice, budget
    )
    outdated = find_no_pattern(before, rows.sample.target.name)
    findings = [finding for finding in study.findings if finding not in outdated]
    return replace(
        study,
        fitted=Fitted(Ladder(leaderboard, lines, race.last_seen), choice, model),
        validation=validation_of(choice, keep_inputs=False),
        explanation=explanation,
        findings=[*findings, *find_no_pattern(leaderboard, rows.sample.target.name)],
    ), rows.sample


def is_lean(options: Options) -> bool:
    return options.prefer == "readable" or options.max_columns is not None


def _unscreened(candidate: Candidate) -> Candidate:
    """The features of the sample's model already leave out the columns that were screened out."""
    return _unscreened(candidate.inner) if isinstance(candidate, Screened) else candidate


def _may_gain(study: Study, boosters: list[Trial], n_rows: int, workers: Workers, context: Context) -> bool:
    """Say whether the best booster would beat the choice, if each doubling gained as much as the last ones."""
    chosen, _, leaderboard = study.fitted.choice
    if any(trial in boosters for _, trial in chosen.members):  # It already counts, and rows do it no harm.
        return True
    results = leaderboard.results
    problem, task = results.problem, results.problem.task
    entries = [entry for entry in results.entries if entry.family != "blend" and entry.lead in boosters]
    best = min(entries, key=leaderboard.losses.__getitem__)
    context.report("Drawing the learning curve of boosting")
    if (curve := learning_curve(best, results, context, workers)) is None:
        return True
    *_, quarter, half, whole = (point["loss"] or 1e-300 for point in curve["points"])
    ratio = min(1.0, whole / half, math.sqrt(whole / quarter)) ** (1 / task.metrics[task.loss_metric].power)
    hoped = problem.loss(results.rows, best.predicted) * ratio ** math.log2(
        n_rows / curve["points"][-1]["rows"]
    )
    return hoped < (1 - LEAST_GAIN) * problem.loss(results.rows, chosen.predicted)


def _stage(
    rows: AllRows, results: RoundResults, context: Context
) -> tuple[AllRows, Problem, Choose, dict[Trial, Trial]]:
    """Return the rows, the validation rows, those that may be fitted on, and each trial scored on the former."""
    give_back_memory()
    rows = rows.with_all_labels(context)
    give_back_memory()
    context.report("Setting validation rows aside")
    problem, (validation, may_fit) = rows.sample.problem, rows.hold_out(context)
    held = validation.folds[0].assessment
    give_back_memory()

    def scored(trial: Trial) -> Trial:
        candidate, position, member = trial.candidate, trial.best_position, trial.fold_member(0)
        if problem is not results.problem:  # Its features need a place for each further label.
            member = fit_fold(
                problem, candidate, problem.folds[0], range(position, position + 1), context
            ).members[0]
            problem.shared.forget()
        output = member.link.apply(scores_in_blocks(member, validation.inputs, held, context))
        loss = validation.loss(held, problem.task.pool([1.0], [output]))
        return Trial(
            candidate, [FoldFit(position, [loss], [output], [member], trial.fits[0].n_rows, 0.0, False)]
        )

    trials = {trial: scored(trial) for trial in results.trials}
    return rows, validation, may_fit, trials


def _on_all_rows(
    trial: Trial, rows: AllRows, validation: Problem, may_fit: Choose, thorough: bool, context: Context
) -> Trial | None:
    """Return the trial on all the rows, unless the budget stopped it before it caught up."""
    usual, on_sample = cast(Boosting, _unscreened(trial.candidate)), trial.fold_member(0)
    settings = usual.settings
    if isinstance(usual, MonotoneBoosting):
        settings = usual.settings_for(on_sample.parts[-1].encoder, validation.schema)
    # As in the ladder, steps are longer where a round costs more.
    longest = LONGEST_STEP / (2 if thorough else 1) / (2 if validation.task.power else 1)
    rate = settings.learning_rate
    rate = max(rate, min(longest, rate * (len(rows) / len(rows.sample.problem)) ** 0.35))
    given: dict[str, Any] = {field.name: getattr(usual, field.name) for field in fields(Boosting)} | {
        "settings": replace(settings, learning_rate=rate),
        "path": rounds_path(rate, usual.path[-1]),
    }
    candidate = BoostingOnAllRows(**given, rows=rows, choose=may_fit, on_sample=on_sample)
    fit = fit_fold(validation, candidate, validation.folds[0], range(len(candidate.path)), context)
    if fit.cut_short and min(fit.losses) > trial.fits[0].losses[0]:
        return None
    return Trial(candidate, [replace(fit, n_rows=rows.table.chosen(may_fit).expected_rows())])


def _final_model(choice: Choice, rows: AllRows, options: Options, budget: Budget) -> Model:
    """Fit the members again: on the whole sample, or on the whole table if validation took much or the latest."""

    def again(trial: Trial) -> Member:
        candidate, [fit] = trial.candidate, trial.fits
        if isinstance(candidate, BoostingOnAllRows):
            if rows.table.roles.time is None and fit.n_rows >= (1 - NEGLIGIBLE_SHARE) * len(rows):
                return trial.fold_member(0)
            candidate = replace(candidate, choose=is_training)
        work = partial(refit, rows.sample.problem, candidate, trial.best_position)
        member = budget.optional(f"refitting {candidate.name}", work, REFIT_SHARE)
        rows.sample.problem.shared.forget()
        return member or trial.fold_member(0)

    budget.context.report(f"Fitting the choice: {choice.entry.name}")
    problem, (weights, trials) = rows.sample.problem, zip(*choice.entry.members, strict=True)
    exposure = None if problem.exposure is None else problem.schema.numbers.index(Source(problem.exposure))
    ensemble = Ensemble(weights, tuple(map(again, trials)), problem.task, exposure)
    interval, quantile_models = None, tuple[QuantileModel, ...]()
    if not problem.n_classes:
        results, context = choice.leaderboard.results, budget.share(EXTRA_SHARE)
        interval, quantile_models = fit_intervals(
            choice.entry, results, options.quantiles or (), context, is_lean(options)
        )
    return as_model(rows.sample, ensemble, choice.decision, interval, quantile_models)
