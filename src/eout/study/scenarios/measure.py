"""Does validation get worse when whole groups, or later rows, are held out? If so, how bad is it?"""

import dataclasses
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.hashing import uniform_hash
from eout.core.text import listed
from eout.core.threads import map_tasks
from eout.model.ensemble import Ensemble
from eout.study.data.prepare import TIME_BLOCKS, Training
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Json
from eout.study.evaluation.validation import assess_folds
from eout.study.families.candidate import refit
from eout.study.findings import Doubt, Finding
from eout.study.scenarios.keys import Key, candidate_keys
from eout.study.scenarios.order import Clock, candidate_clock, has_memory
from eout.study.scenarios.survey import Survey, as_codes
from eout.study.selection.choose import Choice, Leaderboard
from eout.study.selection.probe import PROBE_FOLDS, probe
from eout.study.split import LEAST_UNITS, Fold, time_blocks
from eout.tasks import METRICS
from eout.tasks.metrics import ranks

LEAST_ROWS = 40
MOST_PROBED_KEYS = 2
PROBED_ROWS, MEASURED_ROWS = 3000, 30_000
LEAST_SAMPLED_GROUPS = 150
FOLDS = 5
CLEARLY_HARDER = 1.15  # Times the log loss or the squared error.
FAR_HARDER = 2.0  # The same, along an order that may not be time at all.
# The standard errors that the gap must reach. The better the rows are known to be dependent, the fewer.
SUSPECTED, DEPENDENT = 2.0, 1.0
NEGLIGIBLE_RISE = 0.1  # Of the task's negligible loss.


@dataclass(frozen=True)
class Scenario:
    use: str  # "new-groups" or "later-rows".
    columns: tuple[str, ...]
    score: Json
    finding: Finding

    def to_json(self) -> Json:
        return {"for": self.use, "columns": list(self.columns), **self.score}


def find_scenarios(training: Training, choice: Choice, context: Context) -> list[Scenario]:
    """Return the uses that are clearly harder for the chosen model than rows like the training rows."""
    survey, roles = Survey.of(training), training.roles
    if roles.time is not None or len(survey.rows) < LEAST_ROWS:
        return []
    scenarios: list[Scenario] = []
    keys = candidate_keys(survey)[:MOST_PROBED_KEYS] if roles.group is None else []
    for key in keys:
        if score := _by_groups(survey, key).score_if_harder(choice, context):
            scenarios.append(Scenario("new-groups", key.columns, score, _hidden_groups(key, score)))
            keys = [key]
            break
    if roles.group is not None:
        keys = [Key((roles.group,), as_codes(training.problem.split.units[survey.rows]), True)]
    clock = candidate_clock(survey, keys[:1])
    if clock and (score := _by_time(training, clock).score_if_harder(choice, context)):
        finding = _time_order(clock, score)
        scenarios.append(Scenario("later-rows", finding.columns, score, finding))
    return scenarios


@dataclass(frozen=True)
class _Holdout:
    """A stricter way to cut the training rows into folds."""

    training: Training
    units: Array
    errors: float
    times: Array | None = None
    is_doubtful: bool = False

    def score_if_harder(self, choice: Choice, context: Context) -> Json | None:
        """Ask quick models first, since the chosen one may be slow to fit."""
        # Errors that follow one another can run far, even if they have not yet done so.
        is_certain = (
            self.times is not None and not self.is_doubtful and _errors_have_memory(choice, self.times)
        )
        if not is_certain:
            _, usual, strict = self._sample(PROBED_ROWS, PROBE_FOLDS)
            quick = probe(usual, context)
            best = min(quick.losses, key=quick.losses.__getitem__)
            if best is quick.baseline:
                again = probe(strict, context, []).baseline
            else:  # The same kind of model, as the study's own was also chosen on the usual folds.
                again = probe(strict, context, [trial.candidate for _, trial in best.members]).best
            if not self._is_harder(_losses_by_row(quick, best.predicted), strict, again.predicted):
                return None
        rows, _, strict = self._sample(MEASURED_ROWS, FOLDS)
        folds = strict.folds
        predicted = np.concatenate(
            map_tasks(lambda fold: _predict(choice, strict, fold, context), folds, context)
        )
        own = _losses_by_row(choice.leaderboard, choice.entry.predicted)
        # A large table validates only some rows, and under a budget those of a sample.
        own = (
            own[rows]
            if len(own) == len(self.units) and not np.isnan(own).any()
            else np.nanmean(own) + 0 * rows
        )
        if not (is_certain or self._is_harder(own, strict, predicted)):
            return None
        scored = assess_folds(strict, folds, predicted, choice.decision, self.training.objective.costs)
        metric = self.training.objective.metric
        score = scored.measure(METRICS[metric])
        return None if score["estimate"] is None else {"metric": metric, **score}

    def _is_harder(self, usual_losses: Array, strict: Problem, predicted: Array) -> bool:
        """Compare the predictions on the strict folds with each row's loss on the usual ones."""
        task = strict.task
        rows = np.concatenate([fold.assessment for fold in strict.folds])
        y, weights = strict.y[rows], strict.weights[rows]
        before, after = weights * usual_losses[rows], weights * task.row_losses(y, predicted)
        guesses = np.broadcast_to(task.baseline(y, weights).squeeze(), predicted.shape)
        negligible = NEGLIGIBLE_RISE * task.negligible_loss * np.mean(weights * task.row_losses(y, guesses))
        factor = FAR_HARDER if self.is_doubtful else CLEARLY_HARDER
        rises = after.mean() > max(factor * before.mean(), before.mean() + negligible)
        return bool(rises) and _is_clear(as_codes(strict.split.units[rows]), before, after, self.errors)

    def _sample(self, n_rows: int, n_folds: int) -> tuple[Array, Problem, Problem]:
        """Return some rows, as a problem with the usual folds and as one with the strict folds."""
        problem, share = self.training.problem, n_rows / len(self.units)
        # Whole groups are drawn, or their rows would no longer meet; long ones are thinned instead.
        group_share = max(share, min(1.0, LEAST_SAMPLED_GROUPS / (self.units.max() + 1)))
        is_drawn = uniform_hash(self.units) < group_share
        rows = np.flatnonzero(is_drawn & (uniform_hash(-np.arange(len(problem))) < share / group_share))
        fewer = problem.take(rows)
        times = None if self.times is None else self.times[rows]
        strict = dataclasses.replace(fewer.split, units=self.units[rows], times=times)
        return rows, fewer.refolded(fewer.split, n_folds), fewer.refolded(strict, n_folds)


def _by_groups(survey: Survey, key: Key) -> _Holdout:
    if key.columns:
        return _Holdout(survey.training, survey.codes(key.columns), DEPENDENT if key.is_named else SUSPECTED)
    units = np.full(len(survey.training.problem), -1)
    units[survey.rows] = key.codes
    return _Holdout(
        survey.training, as_codes(np.where(units < 0, np.arange(len(units)) + len(units), units)), DEPENDENT
    )


def _by_time(training: Training, clock: Clock) -> _Holdout:
    return _Holdout(
        training,
        time_blocks(clock.times, TIME_BLOCKS),
        DEPENDENT if clock.has_memory else SUSPECTED,
        clock.times,
        clock.is_doubtful,
    )


def _predict(choice: Choice, problem: Problem, fold: Fold, context: Context) -> Array:
    """Fit the chosen model on the analysis rows alone: its features must not know the others' range either."""
    known = problem.take(fold.analysis)
    weights, trials = zip(*choice.entry.members, strict=True)
    members = tuple(refit(known, trial.candidate, trial.best_position, context) for trial in trials)
    return Ensemble(weights, members, problem.task).predict(problem.inputs.take(fold.assessment), context)


def _losses_by_row(leaderboard: Leaderboard, predicted: Array) -> Array:
    problem, rows = leaderboard.results.problem, leaderboard.results.rows
    losses = np.full(len(problem), np.nan)
    losses[rows] = problem.task.row_losses(problem.y[rows], predicted)
    return losses


def _errors_have_memory(choice: Choice, times: Array) -> bool:
    problem, rows = choice.leaderboard.results.problem, choice.leaderboard.results.rows
    if len(problem) != len(times):
        return False
    predicted, y = choice.entry.predicted, problem.y[rows]
    errors = (
        (y[:, None] == np.arange(problem.n_classes)) - predicted
        if problem.n_classes
        else ranks(y - predicted)
    )
    return has_memory(errors[np.lexsort((rows, times[rows]))])


def _is_clear(units: Array, before: Array, after: Array, errors: float) -> bool:
    """Each unit's gap is bounded, since a few huge losses would inflate the standard error more than the gap."""
    sizes = np.bincount(units, after + before)
    gaps = np.bincount(units, after - before) / np.maximum(sizes + np.median(sizes), 1e-300)
    return len(gaps) < LEAST_UNITS or bool(gaps.mean() > errors * gaps.std(ddof=1) / np.sqrt(len(gaps)))


def _hidden_groups(key: Key, score: Json) -> Finding:
    names, n_groups = (
        listed([repr(name) for name in key.columns]),
        int(np.count_nonzero(np.bincount(key.codes) > 1)),
    )
    evidence, doubt = {"keys": n_groups, "rows": len(key.codes)}, Doubt(score["estimate"])
    if key.is_named:
        message = (
            f"Rows that share a {names} are alike, and a new {names} is clearly harder to predict. "
            "If the model will meet new ones, let --group choose and test it for that."
        )
        return Finding("hidden-groups", key.columns, message, evidence, ("--group", *key.columns), doubt)
    groups = f"groups that share their {names}" if names else "tight clusters"
    message = (
        f"The rows come in {groups}, as if each were one subject, and a new one is clearly harder to predict. "
        "If the model will meet new ones, add a column that names them and give it to --group."
    )
    return Finding("hidden-groups", key.columns, message, evidence, (), doubt)


def _time_order(clock: Clock, score: Json) -> Finding:
    doubt = Doubt(score["estimate"])
    if clock.column is None:
        message = (
            "The rows further down the file depend on those above, and can be much harder to predict than rows "
            "at random. "
            "If the file is in time order and the model will predict the future, add a column of dates "
            "and give it to --time."
        )
        return Finding("time-order", (), message, {}, (), doubt)
    message = (
        f"Later rows by {clock.column!r} can be much harder to predict than rows at random. "
        "If the model will predict the future, let --time choose and test it for that."
    )
    return Finding("time-order", (clock.column,), message, {}, ("--time", clock.column), doubt)
