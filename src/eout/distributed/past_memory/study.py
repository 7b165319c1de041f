"""The study's steps on a sample, one more round of its ladder on all the rows, and a streamed test."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.memory import give_back_memory
from eout.distributed.past_memory.last_round import is_lean, with_all_rows
from eout.distributed.past_memory.rows import (
    TRAINING,
    TRAINING_DUPLICATE,
    LongTable,
    Marked,
    is_sealed,
    is_training,
)
from eout.distributed.past_memory.training import READING_BYTES, AllRows, parsed_tables
from eout.model.batches import Reader
from eout.model.bounds import bounded
from eout.model.inputs import NO_INPUTS
from eout.model.model import Model
from eout.study.budget import Budget
from eout.study.data.prepare import Training
from eout.study.data.records import MOST_CHANCE_MATCHES, record_hashes, text_digests
from eout.study.data.roles import Roles, given_weights
from eout.study.evaluation.holdout import (
    HoldoutEvaluation,
    LabelledRows,
    Scorer,
    model_predictions,
    time_column,
)
from eout.study.evaluation.overlap import find_overlap
from eout.study.families.restricted import with_spare_columns
from eout.study.findings import Doubt, Finding
from eout.study.options import Options
from eout.study.run import Study, open_seal, run_study
from eout.study.selection.workers import Workers
from eout.study.series.conclude import conclude
from eout.table.parse import ParsedOnDemand
from eout.table.readers.source import TableSource, WholeSource
from eout.table.table import Table
from eout.table.target import parse_target

SAMPLE_SHARE = 0.35  # Of a budget.
RECORD_BYTES = 2 * 8  # A record's hash, and its copy while the model is saved.


def run_past_memory(
    source: TableSource,
    n_sampled: int,
    options: Options,
    context: Context,
    workers: Workers,
    client: Any,
    on_read: Callable[..., None],
) -> Study:
    """`workers` run the sample's fits. Boosting on all the rows runs on the `client`'s cluster, or else here."""
    first, started = next(source.batches()), time.monotonic()
    roles = Roles.of(first, options)
    on_read(target=roles.target, title=first.title, names=first.names)
    for job, is_asked in {
        "--population": options.population is not None,
        "--by": options.by and options.test_data is None,
        "Comparing with baselines": options.baselines,
        "Forecasting series": options.series or options.horizon is not None,
    }.items():
        if is_asked:
            raise _needs_memory(job, n_sampled, first.title)
    del first
    table = LongTable(source, n_sampled, roles, options, context)
    give_back_memory()
    context.report("Drawing a sample")
    if roles.time is not None:  # A sample that kept most periods would pass for series, with wrong lags.
        n_sampled = min(n_sampled, int(table.counts[TRAINING]) // 3)
    sample, marks = table.sample(n_sampled)
    give_back_memory()
    budget = Budget(context)
    budget.set_aside(
        (time.monotonic() - started) / 2
    )  # The two last passes take about half as long as these.

    unsealed = {"test_size": 0.0} if options.test_data is None else {}
    on_sample = replace(options, keep_sealed=True, folds=options.folds or 1, **unsealed)  # type: ignore[arg-type]
    study = run_study(WholeSource(sample), on_sample, budget.share(SAMPLE_SHARE), workers, lambda **_: None)
    if (training := study.checked.training).layout:
        raise _needs_memory("Forecasting series", n_sampled, table.title)
    last_round = study.fitted.ladder.leaderboard.results.problem
    problem = (last_round.sampled_from or [last_round])[0]  # As the models saw it, without rare labels.
    training = replace(training, problem=problem, target=study.fitted.model.target)
    sampled = Marked(*(values[training.table.rows] for values in marks))
    study, training = with_all_rows(study, AllRows(table, training, sampled, client), budget, workers)
    give_back_memory()

    context.report("Noting the training records")
    model = _knowing_all_rows(study.fitted.model, table, training, budget.notes, context.untimed())
    model = with_spare_columns(model, training.problem.exposure) if is_lean(options) else model
    give_back_memory()
    sides, findings = study.sides, [*study.findings, *_find_untracked_duplicates(training)]
    if options.test_data is not None:
        test = open_seal(model, sides, training, options, context.untimed())
        findings += [*find_overlap(model, training, sides), *test.findings()] if test else []
    else:
        sides = replace(sides, sealed=table.sealed_outline(), how=table.how)
        test = None if options.keep_sealed or not sides.sealed else _test(model, table, training, context)
    fitted, in_time = study.fitted._replace(model=model), None
    if roles.time is not None:
        in_time = conclude(training, fitted, study.validation, test, sides, options, context, workers)
        budget.notes.append(
            "Rows in time were not forecast as series, nor was the model refitted with sealed ones."
        )
    give_back_memory()
    n_training = int(table.counts[TRAINING] + table.counts[TRAINING_DUPLICATE])
    note = (
        f"The table did not fit in memory, so the checks and the ladder ran on a sample of {sample.n_rows:,} "
        "training rows."
    )
    return replace(
        study,
        options=options,
        sides=replace(sides, training=Table({}, n_training, table.title, table.notes)),
        fitted=fitted,
        test=test,
        in_time=in_time,
        findings=findings,
        notes=[note, *budget.notes, *study.notes],
    )


def _needs_memory(job: str, n_rows: int, title: str) -> InputError:
    return InputError(
        f"{job} needs the whole table in memory, and only about {n_rows:,} rows of {title} fit. "
        "Allow more with --memory, or give a part of the table."
    )


def _knowing_all_rows(
    model: Model, table: LongTable, training: Training, notes: list[str], context: Context
) -> Model:
    """Return the model with the range of all the training rows, their hashes and, for counts, their total."""
    schema, reader, n_rows = training.problem.schema, Reader(training.problem.schema), table.counts[TRAINING]
    ends, records, n_done = np.full((2, len(schema.numbers)), np.nan), model.profile.records, 0
    weight, totals = training.roles.weight, np.zeros(2)
    fits = RECORD_BYTES * n_rows < context.memory_allowance() - READING_BYTES
    hashes = np.zeros(n_rows if len(records) and fits else 0, np.uint64)
    for batch in parsed_tables(table, is_training, reader, model.target):
        context.check()
        values = ParsedOnDemand(reader.parser, batch)
        inputs, y = schema.inputs(values, batch.n_rows), parse_target(batch, model.target)
        if model.task.power:
            weights = np.ones(len(y)) if weight is None else given_weights(batch, weight)
            totals += weights @ y, weights @ model.ensemble.predict(inputs, context)
        ends[0] = np.fmin(ends[0], np.fmin.reduce(inputs.numbers))
        ends[1] = np.fmax(ends[1], np.fmax.reduce(inputs.numbers))
        if len(own := hashes[n_done : (n_done := n_done + batch.n_rows)]):
            own[:] = record_hashes(inputs, y, text_digests(schema, values))
    if len(hashes):
        hashes.sort()
        by_chance = np.count_nonzero(hashes[1:] == hashes[:-1]) > MOST_CHANCE_MATCHES / 2 * n_rows
        records = np.empty(0, np.uint64) if by_chance else hashes
    elif len(records):
        notes.append(
            "For want of memory, the model recognises only the sample's rows as its training records. "
            "Keep the others out of any file that it is scored on."
        )
    schema = bounded(
        schema, NO_INPUTS._replace(numbers=ends), (training.roles.time, training.problem.exposure)
    )
    if model.task.power:
        balanced = tuple(float(totals[0] / totals[1] * each) for each in model.ensemble.weights)
        model = replace(model, ensemble=replace(model.ensemble, weights=balanced))
    return replace(model, schema=schema, profile=replace(model.profile, records=records))


def _test(model: Model, table: LongTable, training: Training, context: Context) -> HoldoutEvaluation:
    context.report("Testing on the sealed rows")
    roles, reader, context = training.roles, Reader(model.schema), context.untimed()
    scorer = Scorer(model, roles, time_column(model, training.table, roles.time), context)
    for batch in parsed_tables(table, is_sealed, reader, model.target):  # Singly: overlapping holds several.
        rows = LabelledRows.read(model, reader, batch, may_be_known=False)
        scorer.score(iter([rows]), partial(model_predictions, model, context))
    del batch, rows
    give_back_memory()
    return scorer.evaluation(training.objective.costs, reader.parser.sentences())


def _find_untracked_duplicates(training: Training) -> list[Finding]:
    """Equal rows were left out before the sample was drawn, so any that it still shows are merely alike."""
    if not (count := training.n_duplicates + training.n_synthetic):
        return []
    message = (
        f"{count:,} rows of the sample were made from other rows without being equal to them. Such rows are "
        "traced only in a table that fits in memory, so some are on both sides of the seal. Allow more with "
        "--memory, or name their source with --group."
    )
    return [Finding("copied-rows", (), message, {"near_duplicates": count}, doubt=Doubt(None))]
