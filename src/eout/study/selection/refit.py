"""From the choice to the model that is tested and saved."""

from dataclasses import replace

from eout.core.context import Context
from eout.model.bounds import bounded
from eout.model.damping import damped
from eout.model.ensemble import Ensemble
from eout.model.inputs import Source
from eout.model.model import Model
from eout.model.output import ConformalInterval, QuantileModel
from eout.model.profile import Profile
from eout.study.budget import EXTRA_SHARE, REFIT_SHARE, Budget
from eout.study.data.prepare import Training
from eout.study.data.problem import Problem
from eout.study.data.records import distinctive_records
from eout.study.families.restricted import with_spare_columns
from eout.study.options import Options
from eout.study.selection.assemble import assemble
from eout.study.selection.choose import Choice
from eout.study.selection.conformal import fit_intervals
from eout.study.selection.workers import Workers
from eout.table.target import parse_target
from eout.tasks.decision import Decision


def refit_choice(
    training: Training, choice: Choice, options: Options, budget: Budget, workers: Workers
) -> Model:
    budget.context.report(f"Fitting the choice: {choice.entry.name}")
    problem, entry, results = training.problem, choice.entry, choice.leaderboard.results
    ensemble = assemble(entry, results, problem, budget.share(REFIT_SHARE), workers)
    is_lean = options.prefer == "readable" or options.max_columns is not None
    interval, quantile_models = None, tuple[QuantileModel, ...]()
    if not problem.n_classes:
        levels, context = options.quantiles or (), budget.share(EXTRA_SHARE)
        interval, quantile_models = fit_intervals(entry, results, levels, context, is_lean)
    if problem.task.power:
        ensemble = _balanced(ensemble, problem, budget.context.untimed())
    model = as_model(training, ensemble, choice.decision, interval, quantile_models)
    return with_spare_columns(model, problem.exposure) if is_lean else model


def as_model(
    training: Training,
    ensemble: Ensemble,
    decision: Decision | None,
    interval: ConformalInterval | None,
    quantile_models: tuple[QuantileModel, ...],
) -> Model:
    problem, time = training.problem, training.roles.time
    records = distinctive_records(
        problem.inputs,
        parse_target(training.table, training.target),
        training.exact_numbers(),
        training.first_occurrences,
    )
    schema = bounded(problem.schema, problem.inputs, (time, problem.exposure))
    if training.layout:
        needed = (time, *training.layout.keys)
        schema = replace(
            schema, columns=tuple(replace(c, is_optional=c.name not in needed) for c in schema.columns)
        )
    elif time is not None:
        ensemble = damped(ensemble, schema, problem.inputs, time)
    return Model(
        schema=schema,
        target=training.target,
        table_names=tuple(training.table.names),
        id_columns=tuple(column.name for column in training.columns if column.kind == "id"),
        ensemble=ensemble,
        decision=decision,
        conformal_interval=interval,
        profile=Profile.of(problem.inputs, records),
        quantile_models=quantile_models,
        missing=training.table.missing,
    )


def _balanced(ensemble: Ensemble, problem: Problem, context: Context) -> Ensemble:
    """Return the model of totals whose predictions add up to the training rows' own total."""
    factor = problem.weights @ problem.y / (problem.weights @ ensemble.predict(problem.inputs, context))
    exposure = None if problem.exposure is None else problem.schema.numbers.index(Source(problem.exposure))
    return replace(
        ensemble, weights=tuple(float(factor * weight) for weight in ensemble.weights), exposure=exposure
    )
