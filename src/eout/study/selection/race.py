"""The ladder as a race: rounds over growing samples and more folds, with losers dropped between rounds."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

from eout.core.context import Context
from eout.core.errors import Stopped
from eout.study.data.memory import has_large_outputs
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.families.candidate import Candidate, FoldFit, fit_fold
from eout.study.objective import Objective
from eout.study.selection.choose import Leaderboard
from eout.study.selection.results import RoundResults, ScoredModel, Trial
from eout.study.selection.workers import THREADS, Workers

FIRST_SAMPLE_ROWS = 8000
SAMPLE_GROWTH = 5
LEAST_RACED_ROWS = 1500  # On fewer, two folds say too little to drop anyone, and all of them cost little.
FIRST_FOLDS = 2
NEARBY_POSITIONS = 2  # Later folds fit only this far around the best position of the earlier ones.
USEFUL_SHARE = 0.06  # Of the blend's weight.
STILL_CLOSE = 0.01  # Of the best loss, on top of two standard errors.
WORTH_ALL_ROWS = 0.005  # Of the best loss: what a member of the blend must save to go on to a large table.
INTERACTING_SHARE = 0.98
SMALL_INTERACTING_SHARE = 0.95  # Where the rows are too few to race, a small lead is often luck.
SEPARABLE_SHARE = 0.1
MOST_JOINING_ROWS = 50_000  # On more, a candidate must first have earned its place on a sample.
WORTH_MORE_TIME = 0.001  # Of the best loss.
FAILED = "it failed"
TOO_LATE = "the budget ran out"


@dataclass
class LadderLine:
    """A line of the ladder."""

    name: str
    family: str
    loss: float | None = None
    standard_error: float | None = None  # Of its gap to the best.
    seconds: float = 0.0
    setting: str = ""
    rows: int | None = None  # That it was last fitted on.
    status: str = "finished"  # Or "dropped" (its loss is then scaled from an earlier round), or "skipped".
    note: str = ""


class Race:
    """Runs the candidates, the first of which is the baseline. Only a deadline makes the clock matter.

    Those of the `costly` families join only after the others have shown that columns interact.
    """

    def __init__(
        self,
        candidates: Sequence[Candidate],
        objective: Objective,
        blending: bool,
        context: Context,
        workers: Workers = THREADS,
        costly: Collection[str] = (),
    ):
        self.candidates, self.objective, self.blending, self.context = (
            candidates,
            objective,
            blending,
            context,
        )
        self.workers = workers
        self.waiting = [candidate for candidate in candidates if candidate.family in costly]
        self.lines = {
            candidate.name: LadderLine(candidate.name, candidate.family) for candidate in candidates
        }
        self.last_seen: dict[str, tuple[ScoredModel, Leaderboard]] = {}
        self.out_of_time = False

    def run(self, problem: Problem) -> Leaderboard:
        rounds = _plan_rounds(problem, hurried=self.context.deadline < math.inf)
        waiting = {candidate.name for candidate in self.waiting}
        trials = [Trial(candidate) for candidate in self.candidates if candidate.name not in waiting]
        leaderboard = self._with_costly(self._run_round(trials, *next(rounds)))
        self._record(leaderboard, None)
        for next_problem, n_folds in takewhile(lambda _: not self.out_of_time, rounds):
            same_rows = next_problem is leaderboard.results.problem
            survivors = _survivors(leaderboard, next_problem)
            trials = [Trial(trial.candidate, list(trial.fits) if same_rows else []) for trial in survivors]
            if not same_rows:
                leaderboard.results.problem.shared.forget()
            newer = self._with_costly(self._run_round(trials, next_problem, n_folds))
            if not self.out_of_time or (
                not same_rows and _relative_loss(newer) < _relative_loss(leaderboard)
            ):
                self._record(newer, leaderboard)
                leaderboard = newer
        for candidate in self.waiting:
            del self.lines[candidate.name]
        return leaderboard

    def run_once(self, problem: Problem) -> Leaderboard:
        """Run every candidate on every fold in a single round, or raise `Stopped`."""
        leaderboard = self._run_round(
            [Trial(candidate) for candidate in self.candidates], problem, len(problem.folds)
        )
        if self.out_of_time:
            raise Stopped("The job ran out of time.")
        return leaderboard

    def extend(self, leaderboard: Leaderboard, batches: Iterable[Sequence[Candidate]]) -> Leaderboard:
        """Add candidates one at a time, until the deadline or until a whole batch has gained next to nothing."""
        for batch in batches:
            before = leaderboard.losses[leaderboard.best]
            for candidate in batch:
                self.lines[candidate.name] = LadderLine(candidate.name, candidate.family)
                newer = self._joined(leaderboard.results, [candidate])
                if self.out_of_time:
                    del self.lines[candidate.name]
                    return leaderboard
                self._record(leaderboard := newer, None)
                if "blend" in self.lines:
                    self.lines["blend"] = self.lines.pop("blend")  # It stays the last line.
            if before - leaderboard.losses[leaderboard.best] <= leaderboard.margin(WORTH_MORE_TIME):
                break
        return leaderboard

    def keep_only(self, leaderboard: Leaderboard, why_not: str) -> None:
        """Put these leaderboard in place of the last round's, and say why the other finishers have left."""
        for line in self.lines.values():
            if line.status == "finished":
                line.status, line.note = "skipped", why_not
        self._record(leaderboard, None)

    def _with_costly(self, leaderboard: Leaderboard) -> Leaderboard:
        results = leaderboard.results
        is_late = self.out_of_time or len(results.problem) > MOST_JOINING_ROWS
        if not self.waiting or is_late or not self._columns_interact(results):
            return leaderboard
        joining, self.waiting = self.waiting, []
        return self._joined(results, joining)

    def _columns_interact(self, results: RoundResults) -> bool:
        """Say whether trees leave clearly less loss than a sum of curves does, or the classes all but separate."""
        problem, least = results.problem, defaultdict[str, float](lambda: math.inf)
        for trial in results.trials:
            loss = problem.loss(results.rows, problem.task.pool([1.0], [trial.outputs]))
            least[trial.candidate.family] = min(least[trial.candidate.family], loss)
        is_separable = bool(problem.n_classes) and least["boosting"] < SEPARABLE_SHARE * least["constant"]
        simple = min(least["linear"], least["additive"])
        share = INTERACTING_SHARE if len(problem) >= LEAST_RACED_ROWS else SMALL_INTERACTING_SHARE
        return is_separable or min(least["boosting"], least["polynomial"]) < share * simple < math.inf

    def _joined(self, results: RoundResults, candidates: Sequence[Candidate]) -> Leaderboard:
        """Run more candidates on the rows and folds of these results."""
        order = list(self.lines)
        trials = sorted(
            [*results.trials, *map(Trial, candidates)], key=lambda trial: order.index(trial.candidate.name)
        )
        return self._run_round(trials, results.problem, results.n_folds)

    def _run_round(self, trials: list[Trial], problem: Problem, n_folds: int) -> Leaderboard:
        tasks = [
            (trial, fold, _positions_to_fit(trial))
            for trial in trials
            for fold in range(len(trial.fits), n_folds)
        ]
        # Costly tasks go first so that the threads end together; against a deadline, cheap ones do.
        tasks.sort(key=lambda task: task[0].candidate.cost, reverse=self.context.deadline == math.inf)
        # With few tasks to share out, each one's solver takes whichever threads are idle.
        serial = n_folds > 1 and len(tasks) >= 2 * self.context.threads
        # On a large table the boosters go last, so that one that cannot catch up with the others ends early.
        can_wait = problem.is_large and self.context.deadline == math.inf
        last = [task for task in tasks if can_wait and task[0].candidate.gains_most_from_rows]
        for some in filter(None, ([task for task in tasks if task not in last], last)):
            calls = [
                (trial.candidate, fold, positions, _bar(trials, fold) if some is last else math.inf)
                for trial, fold, positions in some
            ]
            outcomes = self.workers.map(_attempt, problem, calls, self.context, serial=serial)
            for (trial, _, _), outcome in zip(some, outcomes, strict=True):
                self._note(trial, outcome)
        finished = [Trial(trial.candidate, trial.fits) for trial in trials if len(trial.fits) == n_folds]
        return Leaderboard(RoundResults(problem, finished, self.blending), self.objective)

    def _note(self, trial: Trial, outcome: FoldFit | str) -> None:
        line = self.lines[trial.candidate.name]
        if isinstance(outcome, FoldFit):
            line.seconds += outcome.seconds
            trial.fits.append(outcome)
            self.out_of_time |= outcome.cut_short
            return
        self.out_of_time |= outcome == TOO_LATE
        if outcome != TOO_LATE or line.loss is None:
            line.status, line.note = "skipped", outcome

    def _record(self, leaderboard: Leaderboard, earlier: Leaderboard | None) -> None:
        """Note this round's results, and bring those of earlier rounds to its scale."""
        started = time.perf_counter()
        entries = {entry.name: entry for entry in leaderboard.results.entries}
        if earlier is not None:
            link = min(
                (e for e in earlier.results.entries if e.name in entries), key=earlier.losses.__getitem__
            )
            scale = (
                leaderboard.losses[entries[link.name]] / earlier.losses[link] if earlier.losses[link] else 1.0
            )
            for line in self.lines.values():
                if line.name not in entries and line.loss is not None:
                    line.loss *= scale
                    line.standard_error = None
                    line.status = "dropped" if line.status == "finished" else line.status
        for entry in entries.values():
            line = self.lines.setdefault(entry.name, LadderLine(entry.name, entry.family))
            line.loss, line.standard_error = (
                leaderboard.losses[entry],
                leaderboard.gap(entry).standard_error,
            )
            self.last_seen[entry.name] = entry, leaderboard
            line.setting, line.status, line.note = _setting(entry, leaderboard.results), "finished", ""
            line.rows = entry.lead.fits[0].n_rows
        if "blend" in entries:
            self.lines["blend"].seconds += time.perf_counter() - started


def _bar(trials: Sequence[Trial], fold: int) -> float:
    """Return the loss that is still close to the best that any model has reached on this fold."""
    losses = (min(trial.fits[fold].losses) for trial in trials[1:] if fold < len(trial.fits))
    least = min(losses, default=math.inf)
    return least + STILL_CLOSE * abs(least)


def _attempt(
    problem: Problem, candidate: Candidate, fold: int, positions: range, bar: float, context: Context
) -> FoldFit | str:
    """Return a fold's fit, or why there is none. The baseline is fitted however late it is."""
    context.report(
        f"Trying models: {candidate.name}, fold {fold + 1} of {len(problem.folds)}, {len(problem):,} rows"
    )
    if candidate.family == "constant":
        return fit_fold(problem, candidate, problem.folds[fold], positions, context.untimed())
    try:
        context.check()
        return fit_fold(problem, candidate, problem.folds[fold], positions, context, bar=bar)
    except Stopped:
        if context.cancelled.is_set():
            raise
        return TOO_LATE
    except Exception as error:
        return f"{FAILED}: {str(error) or type(error).__name__}"


def _plan_rounds(problem: Problem, hurried: bool) -> Iterator[tuple[Problem, int]]:
    """Yield each round's rows, and how many of their folds it covers."""
    n_rows = FIRST_SAMPLE_ROWS // SAMPLE_GROWTH if hurried else FIRST_SAMPLE_ROWS
    # A large sample drops few that the one before it kept, so it pays only where it costs little.
    while n_rows * (2 if hurried or n_rows <= LARGE_ROWS else 2 * SAMPLE_GROWTH) <= len(problem):
        sample = problem.for_round(n_rows)
        is_small = n_rows <= FIRST_SAMPLE_ROWS and not has_large_outputs(sample)
        yield sample, min(len(sample.folds), FIRST_FOLDS if is_small else 1)
        n_rows *= SAMPLE_GROWTH
    if has_large_outputs(problem) and not problem.is_large:
        yield problem, 1
        return
    if len(problem) >= LEAST_RACED_ROWS and len(problem.folds) > FIRST_FOLDS and problem.split.times is None:
        yield problem, FIRST_FOLDS
    yield problem, len(problem.folds)


def _positions_to_fit(trial: Trial) -> range:
    n_positions = len(trial.candidate.path)
    if not trial.fits or trial.candidate.is_cumulative:
        return range(n_positions)
    return range(
        max(0, trial.best_position - NEARBY_POSITIONS + 1),
        min(n_positions, trial.best_position + NEARBY_POSITIONS),
    )


def _survivors(leaderboard: Leaderboard, next_problem: Problem) -> list[Trial]:
    """Return the trials that can still win, or that help the blend."""
    results, loss_of = leaderboard.results, leaderboard.losses.__getitem__
    singles = [entry for entry in results.entries if entry.family != "blend"]
    leader = min(singles, key=loss_of)
    kept = {results.trials[0], leader.lead}
    for entry in singles[: singles.index(leader)]:
        gap = leaderboard.gap(entry)
        if gap.size <= 2 * gap.standard_error + leaderboard.margin(STILL_CLOSE):
            kept.add(entry.lead)
    growing = [entry for entry in singles if entry.lead.candidate.gains_most_from_rows]
    if next_problem is not results.problem and growing:
        kept.add(min(growing, key=loss_of).lead)
    helping = []
    if (blend := results.entries[-1]).family == "blend":
        total = sum(weight for weight, _ in blend.members)
        helping = [t for weight, t in blend.members if weight >= USEFUL_SHARE * total and t not in kept]
    kept.update(helping)
    if next_problem.is_large and helping:  # Each now costs so much that it must also lower the loss.
        bar = _least_loss(leaderboard, kept) + leaderboard.margin(WORTH_ALL_ROWS)
        for trial in sorted(helping, key=lambda trial: -trial.candidate.cost):
            if _least_loss(leaderboard, kept - {trial}) <= bar:
                kept.remove(trial)
    return [trial for trial in results.trials if trial in kept]


def _least_loss(leaderboard: Leaderboard, kept: Collection[Trial]) -> float:
    results = leaderboard.results
    trials = [trial for trial in results.trials if trial in kept]
    fewer = Leaderboard(RoundResults(results.problem, trials, results.blending), leaderboard.objective)
    return fewer.losses[fewer.best]


def _relative_loss(leaderboard: Leaderboard) -> float:
    return leaderboard.losses[leaderboard.best] / (leaderboard.losses[leaderboard.baseline] or 1.0)


def _setting(entry: ScoredModel, results: RoundResults) -> str:
    if entry.family != "blend":
        candidate, fitted = entry.lead.candidate, [fit.members[-1] for fit in entry.lead.fits]
        setting = candidate.describe(candidate.path[entry.lead.best_position])
        return setting + candidate.describe_features(fitted, results.problem.schema)
    members = sorted((m for m in entry.members if m[1].candidate.family != "constant"), key=lambda m: -m[0])
    total = sum(weight for weight, _ in members)
    return "; ".join(f"{weight / total:.0%} {trial.candidate.name}" for weight, trial in members)
