"""The main job: from a table to a tested model."""

import dataclasses
import math
import os
import time as clock
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eout.api.describe import command_line, describe, repeat_look
from eout.api.folder import check_folder
from eout.api.looks import Look, record_look
from eout.api.notebook import notebook_progress
from eout.api.result import Result
from eout.core.context import Context, count_threads
from eout.core.files import input_files
from eout.core.threads import serial_blas
from eout.distributed.scheduler import workers_for
from eout.model.manifest import Packer
from eout.study.data.memory import require_room
from eout.study.data.roles import Roles, group_numbers
from eout.study.data.seal import Sides, seal
from eout.study.evaluation.assess import DELTA, Assessment, Json
from eout.study.evaluation.holdout import evaluate_holdout
from eout.study.evaluation.overlap import find_overlap
from eout.study.evaluation.population import Shift, learn_shift, shift_findings, weigh_for_population
from eout.study.explain.diagnostics import diagnose
from eout.study.options import Options
from eout.study.run import Study
from eout.study.selection.workers import Workers
from eout.table.read import read_table
from eout.table.table import Table

MOST_POPULATION_ROWS = 200_000  # More would not change what the comparison finds.


def learn(
    data: Any,
    target: str | int,
    *,
    out: str | os.PathLike[str] | None = None,
    test_size: float | None = None,
    test_data: Any = None,
    keep_sealed: bool = False,
    folds: int | None = None,
    group: str | None = None,
    time: str | None = None,
    weight: str | None = None,
    drop: Sequence[str] | None = None,
    use: Sequence[str] | None = None,
    type: Mapping[str, str] | Sequence[str] | None = None,
    sheet: str | None = None,
    task: str | None = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    metric: str | None = None,
    cost: tuple[float, float] | str | None = None,
    models: Sequence[str] | None = None,
    prefer: str = "simple",
    population: Any = None,
    budget: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Result:
    """Seal a test set, try models from simple to complex, keep the simplest that is as good, and test once.

    `data` is a file's path, or a pandas, Polars or Arrow table, and `target` the column to predict. Each
    other keyword is the `eout fit` option of the same name; see docs/command.md. `progress` is called with
    a few words as each step starts; a notebook shows them by default. `scheduler` may also be a Dask client.
    No file is written unless `out` names a folder. Wrong input raises `eout.InputError`.

    >>> import numpy as np
    >>> size = np.random.default_rng(0).uniform(20, 200, 500)
    >>> noise = np.random.default_rng(1).normal(0, 10, 500)
    >>> result = learn({"size": size, "rent": 100 + 3 * size + noise}, target="rent", models=["linear"])
    >>> test = result.to_dict()["test"]
    >>> test["metric"], test["low"] < 10 < test["high"]
    ('rmse', True)
    >>> result.model.predict({"size": 100}).round(-1)
    array([400.])
    """
    given = locals()
    with notebook_progress(progress) as show:
        return learn_since(clock.monotonic(), **{**given, "progress": show})


def learn_since(
    started: float,
    /,
    data: Any,
    out: str | os.PathLike[str] | None,
    progress: Callable[[str], None] | None,
    jobs: int | None = None,
    scheduler: Any = None,
    **given: Any,
) -> Result:
    """Do `learn`, counting the budget from the moment `started`."""
    options = Options(**given)
    deadline = math.inf if options.budget is None else started + options.budget
    context = Context(count_threads(jobs), deadline, progress=progress)
    folder = None if out is None else Path(out).expanduser()
    sources = data, options.test_data, options.population
    files = input_files(sources)
    if folder is not None:
        check_folder(folder, files)
    with workers_for(scheduler, context) as workers, serial_blas():
        summary, study, look = _run(data, options, folder, context, workers)
    summary["seconds"] = clock.monotonic() - started
    result = Result(dataclasses.replace(study.model, result=summary), look, files)
    if folder is not None:
        context.report("Saving")
        result.save(folder)
    return result


def _run(
    data: Any, options: Options, folder: Path | None, context: Context, workers: Workers
) -> tuple[Json, Study, Look | None]:
    context.report("Reading the table")
    table = read_table(data, expected=[options.target], sheet=options.sheet)
    roles = Roles.of(table, options)
    n_inputs = len(table.names) - len(roles.dropped) - 1
    require_room(table.n_rows, n_inputs, context, n_workers=workers.n_local_processes)
    sides = seal(table, roles, options)
    population = None
    if options.population is not None:
        population = read_table(
            options.population, expected=table.names, like=table.names, target=roles.target
        )
    study = Study(sides.training, roles, options, context, workers)
    study.learn(0 if sides.sealed is None else sides.sealed.n_rows, too_few_to_seal=sides.how == "too-few")
    command = command_line(data, options, folder)
    summary = {"id": Packer(study.model).digest(), **describe(study, sides, command)}
    untimed = context.untimed()  # However late it is, the model is tested.
    shift = None if population is None else _compare_with(population, study, untimed)
    look, scored = _test(study, sides, summary, folder, untimed)
    summary["charts"] = {
        "on": "validation rows" if scored is study.validation else "sealed rows",
        **diagnose(scored),
    }
    summary["population"] = shift and weigh_for_population(
        shift, study.model.schema, scored, study.objective.metric, untimed
    )
    summary["findings"] = [finding.to_json(command) for finding in study.findings]
    summary["notes"] += study.notes
    return summary, study, look


def _test(
    study: Study, sides: Sides, summary: Json, folder: Path | None, context: Context
) -> tuple[Look | None, Assessment]:
    """Open the sealed rows, if there are any to open, and add the test to the summary."""
    if sides.sealed is None or study.options.keep_sealed:
        stands_in = sides.how == "too-few"
        summary["test"] = (
            {**summary["validation"], "look": 0, "on": "cross-validation"} if stands_in else None
        )
        return None, study.validation
    context.report("Testing on the sealed rows")
    exam = evaluate_holdout(
        study.model,
        sides.sealed,
        study.roles,
        study.objective.costs,
        sides.sealed_duplicates,
        context,
        keep_inputs=study.options.population is not None,
    )
    look = Look.at(sides.sealed, study.roles.target, summary["id"])
    number = record_look(look, folder)
    study.findings += find_overlap(study, sides.sealed) if sides.how == "file" else []
    study.findings += [*exam.findings(), *([repeat_look(number)] if number > 1 else [])]
    is_trusted = number == 1 and study.checks_finished and all(f.doubt is None for f in study.findings)
    test = exam.summary(study.objective.metric, np.array(summary["constant"]), is_trusted, DELTA / number)
    summary["test"] = {**test, "look": number, "on": "sealed rows", "notes": exam.notes}
    return look, dataclasses.replace(exam.scored, delta=DELTA / number) if test["rows"] else study.validation


def _compare_with(population: Table, study: Study, context: Context) -> Shift:
    context.report("Comparing the data with the population")
    n_rows, group = population.n_rows, study.roles.group
    if n_rows > MOST_POPULATION_ROWS:
        rng = np.random.default_rng(study.options.seed)
        population = population.take(np.sort(rng.choice(n_rows, MOST_POPULATION_ROWS, replace=False)))
    groups = group_numbers(population, group) if group and population.match([group]) else None
    shift = learn_shift(study.problem, study.model.parse(population)[0], groups, context)
    study.findings += shift_findings(shift)
    return dataclasses.replace(shift, n_rows=n_rows)
