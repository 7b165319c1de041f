"""The table that `eout predict` writes."""

import dataclasses
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.model.batches import Reader, overlapped
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs
from eout.model.model import Model
from eout.model.output import DEFAULT_LEVEL
from eout.model.reasons import reason_columns
from eout.table.binary import text_bytes
from eout.table.formulas import Guard
from eout.table.readers.source import TableSource
from eout.table.table import Table
from eout.table.write import Columns, holds_days, writing_table
from eout.tasks.decision import Decision


def write_predictions(
    model: Model,
    source: TableSource,
    out: Path | None,
    *,
    keep: Sequence[str] = (),
    threshold: float | None = None,
    level: float | None = None,
    explain: bool = False,
    top: int | None = None,
    verbatim: bool = False,
    context: Context,
) -> list[str]:
    """Write a row for each input row, or for the `top` highest, and return notes on how they were read."""
    decision, reader = _decision(model, threshold), Reader(model.schema, model.ensemble)
    if level is not None and decision is not None:
        raise InputError("--level is for the intervals of numbers, and this model predicts classes.")

    @cache
    def has_no_times(name: str) -> bool:
        return all(holds_days(batch.cells(name)) for batch in source.batches())

    def copy_of(table: Table, name: str) -> Array:
        cells = table.cells(name)
        if name in table.binary:
            return np.array([cell and text_bytes(cell) for cell in cells.tolist()], object)
        return cells.astype("M8[D]") if holds_days(cells) and has_no_times(name) else cells

    def score(batch: tuple[Table, Inputs]) -> Columns:
        table, inputs = batch
        copied = [
            *table.match([*model.id_columns, *_series_columns(model)]).values(),
            *(table.find(name, "--keep") for name in keep),
        ]
        predicted = model.ensemble.predict(inputs, context)
        outputs = output_columns(
            model, decision, DEFAULT_LEVEL if level is None else level, inputs, predicted, context
        )
        if explain:
            outputs |= reason_columns(model, decision, table, inputs, predicted, context)
        return {free: copy_of(table, name) for name, free in free_names(copied, outputs).items()} | outputs

    batches = reader.batches(source, len(model.target.classes))
    with writing_table(out, guard := Guard(verbatim)) as write:
        if top is None:
            overlapped(batches, score, write, context)
        else:
            best = _Best(
                top, "prediction" if decision is None else f"p_{model.target.classes[decision.positive]}"
            )
            overlapped(batches, score, best.add, context)
            write(best.columns)
    return [*reader.notes(), *guard.notes()]


def _series_columns(model: Model) -> tuple[str, ...]:
    """A forecast means nothing without its series and its time."""
    if not isinstance(model.ensemble, Forecaster):
        return ()
    return *model.ensemble.panel.layout.keys, model.ensemble.panel.layout.time


def _decision(model: Model, threshold: float | None) -> Decision | None:
    if threshold is None:
        return model.decision
    if model.decision is None:
        raise InputError("--threshold is for classes, and this model predicts numbers.")
    if not 0 <= threshold <= 1:
        raise InputError(f"--threshold is a probability from 0 to 1, got {threshold:g}.")
    return dataclasses.replace(model.decision, threshold=threshold, boosts=None)


def output_columns(
    model: Model, decision: Decision | None, level: float, inputs: Inputs, predicted: Array, context: Context
) -> dict[str, Array]:
    """Return the columns that `eout predict` writes, and that an export must match."""
    if decision is None:
        low, high = model.interval(inputs, predicted, context, level).T
        outputs = {"prediction": predicted, "low": low, "high": high}
        if model.quantile_models:
            names = (f"q_{each.level:g}" for each in model.quantile_models)
            outputs |= dict(zip(names, model.quantiles(inputs, predicted, context).T, strict=True))
    else:
        outputs = {"prediction": model.classes_[decision.decide(predicted)]}
        outputs |= {f"p_{label}": p for label, p in zip(model.target.classes, predicted.T, strict=True)}
    return outputs


def free_names(copied: list[str], outputs: Columns) -> dict[str, str]:
    """Name the copied columns so that none takes the place of another."""
    names = {}
    for name in copied:
        names[name] = name
        while names[name] in outputs or (names[name] != name and names[name] in copied):
            names[name] += "_input"
    return names


class _Best:
    """The rows that are highest in one column, best first. Equal rows keep their order."""

    def __init__(self, n_rows: int, name: str) -> None:
        self.n_rows, self.name, self.columns = n_rows, name, dict[str, Array]()

    def add(self, batch: Columns) -> None:
        for name, values in batch.items():
            parts = [self.columns.get(name, values[:0]), values]
            self.columns[name] = np.concatenate(
                parts, dtype=None if parts[0].dtype == values.dtype else object
            )
        rows = np.argsort(-self.columns[self.name], kind="stable")[: self.n_rows]
        self.columns = {name: values[rows] for name, values in self.columns.items()}
