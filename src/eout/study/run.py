"""The study's work on the training rows: check, race, choose and refit. It never sees a sealed row."""

import dataclasses
import math
import time
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import numpy as np

from eout.core.context import Context
from eout.core.errors import InputError, Stopped
from eout.core.threads import map_tasks
from eout.model.inputs import NO_INPUTS
from eout.model.model import Model
from eout.model.profile import Profile
from eout.study.checks import counts, dependence, leaks
from eout.study.checks.ablation import Ablation
from eout.study.data.prepare import prepare
from eout.study.data.records import distinctive_records
from eout.study.data.roles import Roles
from eout.study.evaluation.assess import Assessment, Json
from eout.study.explain.curve import learning_curve
from eout.study.explain.importance import column_insight, training_share
from eout.study.families.ladder import candidates
from eout.study.findings import Finding
from eout.study.objective import Objective
from eout.study.options import Options
from eout.study.selection.affordable import affordable
from eout.study.selection.assemble import assemble
from eout.study.selection.choose import Choice, Leaderboard, choose
from eout.study.selection.conformal import fit_conformal_interval
from eout.study.selection.probe import PROBE_FOLDS, PROBE_ROWS
from eout.study.selection.race import Race, Record
from eout.study.selection.workers import THREADS, Workers
from eout.table.table import Table

T = TypeVar("T")

# Under a budget, the share of the time left that each step may take.
CHECKS_SHARE = 0.2
RACE_SHARE = 0.7
REFIT_SHARE = 0.6
EXTRA_SHARE = 0.25
LEAST_RACE_SECONDS = 0.2  # However late it is: a rough model a moment late is worth more than none.
# Roughly what reading and scoring the sealed rows, and saving, will take at the end.
CLOSING_SECONDS = 0.1
SECONDS_PER_SEALED_CELL = 3e-8


class Study:
    """Prepares the training rows when made. After `learn`, it holds what each step found."""

    def __init__(
        self, table: Table, roles: Roles, options: Options, context: Context, workers: Workers = THREADS
    ) -> None:
        self.workers = workers
        self.table, self.roles, self.options, self.context = table, roles, options, context
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.checks_finished = False
        self.n_sealed = 0
        context.report("Reading the columns")
        self.training = prepare(table, roles, options, context)
        self.problem = self.training.problem
        self.objective = Objective.of(options, self.training.target, self.problem.y)

    def learn(self, n_sealed: int, too_few_to_seal: bool) -> None:
        self.n_sealed = n_sealed
        self._set_aside(CLOSING_SECONDS + n_sealed * (len(self.table.names) + 20) * SECONDS_PER_SEALED_CELL)
        self.context.report("Checking for leaks, groups and time order")
        self._check()
        self.findings += counts.find_few_rows(self.problem, too_few_to_seal, self.roles.group is not None)
        self.learn_without_checks()
        self.context.report("Drawing the learning curve")
        self.curve = self.if_time_allows("the learning curve", EXTRA_SHARE, self._curve)
        self.context.report("Measuring which columns matter")
        self.insight = self.if_time_allows("the columns' importance", EXTRA_SHARE, self._insight)
        self.if_time_allows("the training losses", EXTRA_SHARE, self._add_training_losses)

    def learn_without_checks(self) -> Model:
        self.leaderboard, self.race = self._race()
        self.ladder = list(self.race.records.values())
        self.choice = self._choose()
        self.context.report(f"Fitting the choice: {self.choice.entry.name}")
        self.model = self._build_model()
        return self.model

    def if_time_allows(self, step: str, share: float, work: Callable[[Context], T]) -> T | None:
        try:
            return work(self._within(share))
        except Stopped:
            if self.context.cancelled.is_set():
                raise
            self.notes.append(f"The budget left no time for {step}.")
            return None

    @cached_property
    def validation(self) -> Assessment:
        """The chosen model's predictions of the rows that each fold held back."""
        problem, rows = self.leaderboard.results.problem, self.leaderboard.results.rows
        outcomes = self.objective.outcomes(
            problem.y[rows], self.choice.entry.predicted, problem.weights[rows]
        )
        units = problem.split.units[rows]
        is_independent = len(np.unique(units)) == len(units)
        times = None if problem.split.times is None else problem.split.times[rows]
        inputs = NO_INPUTS if self.options.population is None else problem.inputs.take(rows)
        return Assessment(inputs, outcomes, None if is_independent else units, times)

    def _set_aside(self, seconds: float) -> None:
        self.context = dataclasses.replace(self.context, deadline=self.context.deadline - seconds)

    def _within(self, share: float) -> Context:
        now, deadline = time.monotonic(), self.context.deadline
        return dataclasses.replace(
            self.context, deadline=now + share * (deadline - now) if deadline < math.inf else deadline
        )

    def _check(self) -> None:
        training, problem = self.training, self.training.problem
        sample = problem.sample(PROBE_ROWS, PROBE_FOLDS)
        exact_leaks, findings = leaks.find_exact_leaks(sample, training.target, self.roles.kept)
        training.left_out.update(dict.fromkeys(sorted(exact_leaks), "gives the target away"))
        problem, sample = problem.without(exact_leaks), sample.without(exact_leaks)
        self.problem = problem
        self.findings += findings

        def test_suspicions(context: Context) -> None:
            ablation = Ablation(sample, self.objective, context)
            cleared = [*self.roles.kept, *(name for finding in findings for name in finding.columns)]
            self.findings += leaks.find_suspects(ablation, training.target, cleared)
            if self.roles.time is None and self.options.test_data is None:
                self.findings += dependence.find_time_order(ablation)
                if self.roles.group is None:
                    self.findings += dependence.find_hidden_groups(training, problem, self.objective, context)
            self.checks_finished = True

        self.if_time_allows("every check for leaks, groups and time order", CHECKS_SHARE, test_suspicions)
        self.findings += counts.find_ids(training, self.roles.dropped) + counts.find_duplicates(training)
        self.notes += counts.note_wild_targets(training)
        self.findings += counts.find_rare_classes(training)

    def _race(self) -> tuple[Leaderboard, Race]:
        families = self.options.models
        entrants = candidates(self.problem, families, thorough=self.options.prefer == "accurate")
        if families and len(entrants) == 1 and "constant" not in families:
            raise InputError(
                f"No model of --models {','.join(families)} suits this table's task, size and columns."
            )
        context = self._within(RACE_SHARE)
        context = dataclasses.replace(
            context, deadline=max(context.deadline, time.monotonic() + LEAST_RACE_SECONDS)
        )
        race = Race(entrants, self.objective, families is None or "blend" in families, context, self.workers)
        leaderboard = race.run(self.problem)
        if race.out_of_time:
            self.notes.append(
                f"The budget ended the ladder early, at {len(leaderboard.results.problem):,} rows."
            )
        if self.context.deadline < math.inf:
            leaderboard, seconds = affordable(leaderboard, self.n_sealed, self.context)
            self._set_aside(1.3 * seconds)
            race.keep_only(leaderboard, "it would predict too slowly for the budget")
        return leaderboard, race

    def _choose(self) -> Choice:
        leaderboard, families = self.leaderboard, self.options.models
        if leaderboard.best is not leaderboard.constant and not leaderboard.found_pattern:
            message = (
                f"No model predicted {self.training.target.name!r} clearly better than the constant, which "
                "ignores the inputs. Either these columns say little about it, or more rows are needed."
            )
            self.findings.append(Finding("no-pattern", (), message))
        return choose(
            leaderboard,
            self.options.prefer,
            families is None or not {"constant", "blend"}.isdisjoint(families),
        )

    def _build_model(self) -> Model:
        training, problem, entry, results = (
            self.training,
            self.problem,
            self.choice.entry,
            self.leaderboard.results,
        )
        ensemble = assemble(entry, results, problem, self._within(REFIT_SHARE), self.workers)
        records = distinctive_records(
            problem.inputs, problem.y, training.exact_numbers(problem), training.copies
        )
        return Model(
            schema=problem.schema,
            target=training.target,
            table_names=tuple(self.table.names),
            id_columns=tuple(column.name for column in training.columns if column.kind == "id"),
            ensemble=ensemble,
            decision=self.validation.outcomes.decision,
            band=None
            if problem.n_classes
            else fit_conformal_interval(entry, results, self._within(EXTRA_SHARE)),
            profile=Profile.of(problem.inputs, records),
        )

    def _curve(self, context: Context) -> Json | None:
        leaderboard = self.leaderboard
        return (
            learning_curve(self.choice.entry, leaderboard.results, context, self.workers)
            if leaderboard.found_pattern
            else None
        )

    def _insight(self, context: Context) -> Json | None:
        entry, leaderboard = self.choice.entry, self.leaderboard
        if entry is leaderboard.constant:
            return None
        return column_insight(entry, leaderboard.results, self.objective.positive, context)

    def _add_training_losses(self, context: Context) -> None:
        def add(record: Record) -> None:
            if (
                record.loss is not None
                and (share := training_share(*self.race.last_seen[record.name], context)) is not None
            ):
                record.training_loss = share * record.loss

        map_tasks(add, self.ladder[::-1], context)
