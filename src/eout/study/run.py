"""The study's seven steps, in order. Only the last is handed a sealed row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from eout.core.context import Context
from eout.model.model import Model
from eout.study.budget import Budget
from eout.study.checks.counts import find_no_pattern
from eout.study.checks.suite import Checked, run_checks
from eout.study.data.companions import read_companion
from eout.study.data.memory import require_room
from eout.study.data.prepare import Training, prepare
from eout.study.data.roles import Roles
from eout.study.data.seal import Sides, seal
from eout.study.evaluation.assess import Assessment
from eout.study.evaluation.holdout import HoldoutEvaluation, evaluate_holdout
from eout.study.evaluation.overlap import find_overlap
from eout.study.evaluation.population import Shift, compare_with_population, shift_findings
from eout.study.evaluation.validation import validation_of
from eout.study.explain.explanation import Explanation, explain, with_columns
from eout.study.explain.readability import readability_cost
from eout.study.explain.words import strongest_words
from eout.study.families.ladder import refuse_unknown
from eout.study.findings import Finding
from eout.study.options import Options
from eout.study.privacy import without_traces
from eout.study.scenarios.measure import Scenario, find_scenarios
from eout.study.selection.choose import Choice, choose
from eout.study.selection.ladder import Ladder, climb
from eout.study.selection.refit import refit_choice
from eout.study.selection.workers import THREADS, Workers
from eout.study.series.conclude import Conclusion, conclude, set_aside_for_refit
from eout.study.series.fit import explain_series, fit_series
from eout.table.read import read_table
from eout.table.readers.source import TableSource
from eout.table.table import Table


class Fitted(NamedTuple):
    ladder: Ladder
    choice: Choice
    model: Model


@dataclass(frozen=True)
class Study:
    """What each step returned."""

    options: Options
    sides: Sides
    checked: Checked
    fitted: Fitted
    validation: Assessment
    scenarios: list[Scenario] | None  # None if there was no time to look for them.
    explanation: Explanation
    readability: dict[str, Any] | None
    words: list[dict[str, Any]]
    shift: Shift | None
    test: HoldoutEvaluation | None
    findings: list[Finding]
    notes: list[str]
    in_time: Conclusion | None


def run_study(
    data: Any, options: Options, context: Context, workers: Workers, on_read: Callable[..., None]
) -> Study:
    """`on_read` is told the target and the table's title and names, so that it can refuse before the work."""
    refuse_unknown(options.models)
    budget = Budget(context)
    # 1. Read.
    table, roles, population = read(data, options, context, workers)
    on_read(target=roles.target, title=table.title, names=table.names)
    # 2. Seal.
    sides = seal(table, roles, options)
    budget.set_aside_for_test(sides.n_sealed, len(table.names))
    set_aside_for_refit(budget, sides, options)
    # 3. Type and check.
    checked = run_checks(prepare(sides.training, roles, options, context), sides.how, budget)
    training = without_traces(checked.training, budget)
    # 4 to 6. Climb the ladder, choose and refit.
    ladder, choice, model = fitted = fit_model(training, options, budget, workers, sides.n_sealed)
    scenarios: list[Scenario] | None = []
    if sides.how != "file":  # The user's own test rows already say how the model will be used.
        context.report("Checking for groups and time order")
        scenarios = budget.optional(
            "the checks of groups and time order", partial(find_scenarios, checked.training, choice)
        )
    if training.layout:
        explanation = explain_series(training, ladder, choice, model, context.untimed())
    else:
        explanation = explain(ladder, choice, budget, workers)
    context.report("Weighing what readability costs")
    readability = budget.optional(
        "the cost of readability", partial(readability_cost, training, choice, options, workers)
    )
    words = (
        budget.optional("the telling words", partial(strongest_words, model)) if model.schema.words else []
    )
    shift = compare_with_population(population, training, model, context.untimed()) if population else None
    # 7. Test once, however late it is.
    test = None if training.layout else open_seal(model, sides, training, options, context.untimed())
    validation = validation_of(choice, keep_inputs=population is not None)
    in_time = None
    if roles.time is not None:
        in_time = conclude(training, fitted, validation, test, sides, options, context, workers)
        fitted, validation, test = fitted._replace(model=in_time.model), in_time.validation, in_time.test

    explanation = with_columns(explanation, fitted.model, training, choice, budget)

    findings = [*checked.findings, *find_no_pattern(choice.leaderboard, training.target.name)]
    findings += [scenario.finding for scenario in scenarios or []]
    findings += shift_findings(shift) if shift else []
    findings += [*find_overlap(model, training, sides), *test.findings()] if test else []
    notes = [*checked.notes, *budget.notes, *(in_time.notes if in_time else [])]
    return Study(
        options,
        sides,
        checked,
        fitted,
        validation,
        scenarios,
        explanation,
        readability,
        words or [],
        shift,
        test,
        findings,
        notes,
        in_time,
    )


def read(
    data: Any, options: Options, context: Context, workers: Workers
) -> tuple[Table, Roles, Table | None]:
    """Return the table, what its columns are for, and the population's rows if there are any."""
    context.report("Reading the table")
    reading = {"expected": [options.target], "options": options.reading}
    table = data.table() if isinstance(data, TableSource) else read_table(data, **reading)
    roles = Roles.of(table, options)
    n_inputs = len(table.names) - len(roles.dropped) - 1
    require_room(table.n_rows, n_inputs, context, n_workers=workers.n_local_processes)
    for name in options.by:
        table.find(name, "--by")
    if options.population is None:
        return table, roles, None
    return (
        table,
        roles,
        read_companion(options.population, table, roles.target, options, table.names),
    )


def fit_model(
    training: Training, options: Options, budget: Budget, workers: Workers = THREADS, n_sealed: int = 0
) -> Fitted:
    if training.layout:
        return Fitted(*fit_series(training, options, budget))
    # 4. Climb the ladder.
    ladder = climb(training, options, n_sealed, budget, workers)
    # 5. Choose.
    choice = choose(ladder.leaderboard, options)
    # 6. Refit.
    return Fitted(ladder, choice, refit_choice(training, choice, options, budget, workers))


def open_seal(
    model: Model, sides: Sides, training: Training, options: Options, context: Context
) -> HoldoutEvaluation | None:
    if sides.sealed is None or options.keep_sealed:
        return None
    context.report("Testing on the sealed rows")
    roles, costs, keep_inputs = training.roles, training.objective.costs, options.population is not None
    return evaluate_holdout(model, sides.sealed, roles, costs, sides.sealed_duplicates, context, keep_inputs)
