"""The main job: from a table to a tested model."""

import dataclasses
import math
import os
import time as clock
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from eout.api.arrays import joined
from eout.api.compiling import compiling_ahead
from eout.api.describe import command_line, describe
from eout.api.folder import check_folder
from eout.api.looks import Look, record_look
from eout.api.notebook import notebook_progress
from eout.api.result import Result
from eout.core.context import Context, count_threads
from eout.core.files import input_files
from eout.core.memory import memory_limit
from eout.core.threads import serial_blas
from eout.distributed.past_memory.plan import run_within_memory
from eout.model.manifest import Packer
from eout.study.options import Options


def learn(
    data: Any,
    target: Any,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    test_size: float | None = None,
    test_data: Any = None,
    keep_sealed: bool = False,
    folds: int | None = None,
    group: str | None = None,
    time: str | None = None,
    series: Sequence[str] | str | None = None,
    horizon: int | None = None,
    weight: str | None = None,
    exposure: str | None = None,
    drop: Sequence[str] | None = None,
    use: Sequence[str] | None = None,
    type: Mapping[str, str] | Sequence[str] | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quote: str | None = None,
    header: int | str | None = None,
    missing: Any = None,
    task: str | None = None,
    classes: Sequence[Any] | None = None,
    positive: Any = None,
    metric: str | None = None,
    cost: tuple[float, float] | str | None = None,
    quantiles: Sequence[float] | str | None = None,
    models: Sequence[str] | None = None,
    prefer: str = "simple",
    increasing: Sequence[str] | str | None = None,
    decreasing: Sequence[str] | str | None = None,
    max_columns: int | None = None,
    baselines: Mapping[str, Any] | None = None,
    by: Sequence[str] | str | None = None,
    population: Any = None,
    budget: float | None = None,
    seed: int = 0,
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Result:
    """Seal a test set, try models from simple to complex, keep the simplest that is as good, and test once.

    `data` is a file's path, or a pandas, Polars or Arrow table, and `target` the column to predict, or the
    answers themselves, as in `learn(X, y)`. `baselines` names scikit-learn estimators to compare with; see
    docs/scoring.md. Each other keyword is the `eout fit` option of the same name; see docs/command.md.
    `progress` is called with a few words as each step starts; a notebook shows them by default.
    `scheduler` may also be a Dask client.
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
    with compiling_ahead(given), notebook_progress(progress) as show:
        return learn_since(clock.monotonic(), **{**given, "progress": show})


def learn_since(
    started: float,
    /,
    data: Any,
    out: str | os.PathLike[str] | None,
    progress: Callable[[str], None] | None,
    jobs: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    overwrite: bool = False,
    **given: Any,
) -> Result:
    """Do `learn`, counting the budget from the moment `started`."""
    source, joint = joined(data, given)
    options = Options(**joint)
    deadline = math.inf if options.budget is None else started + options.budget
    context = Context(count_threads(jobs), deadline, progress=progress)
    folder = None if out is None else Path(out).expanduser()
    sources = data, options.test_data, options.population
    files = input_files(sources)

    def check_destination(**table: Any) -> None:
        if folder is not None:
            check_folder(folder, files, overwrite=overwrite, **table)

    check_destination()
    with memory_limit(memory), serial_blas():
        study = run_within_memory(source, options, context, scheduler, memory, check_destination)
        model, sealed = study.fitted.model, study.sides.sealed
        model_id = Packer(model).digest()
        look = Look.at(sealed, model.target.name, model_id) if sealed and study.test else None
        n_looks = 0 if look is None else record_look(look, folder)
        command = command_line(data, options, folder, memory)
        summary = describe(study, model_id, command, n_looks, context.untimed())
    if options.baselines:
        from eout.api.baselines import with_baselines  # Only this needs scikit-learn.

        summary = with_baselines(summary, study, data, given.get("test_data"), context.untimed())
    summary["seconds"] = clock.monotonic() - started
    result = Result(dataclasses.replace(model, result=summary), look, files)
    if folder is not None:
        context.report("Saving")
        result.save(folder, overwrite=overwrite)
    return result
