"""The table that `eout predict` writes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.model.model import Model
from eout.table.table import Table

MOST_REASONS = 3
LONGEST_CELL = 60


def prediction_table(
    model: Model, table: Table, keep: Sequence[str], threshold: float | None, explain: bool, context: Context
) -> tuple[dict[str, Array], list[str]]:
    """Return the output columns, a row for each input row, and notes on how the rows were read."""
    decision = model.decision
    if threshold is not None:
        if decision is None:
            raise InputError("--threshold is for classes, and this model predicts numbers.")
        if not 0 <= threshold <= 1:
            raise InputError(f"--threshold is a probability from 0 to 1, got {threshold:g}.")
        decision = dataclasses.replace(decision, threshold=threshold, boosts=None)
    copied = [*table.match(list(model.id_columns)).values(), *(table.find(name, "--keep") for name in keep)]
    inputs, parsed = model.parse(table)
    predicted = model.ensemble.predict(inputs, context)
    if decision is None:
        low, high = model.interval(inputs, predicted, context).T
        outputs = {"prediction": predicted, "low": low, "high": high}
    else:
        outputs = {"prediction": model.classes_[decision.decide(predicted)]}
        outputs |= {f"p_{label}": p for label, p in zip(model.target.classes, predicted.T, strict=True)}
    if explain:
        outputs |= _reasons(model, table, model.pushes(inputs, predicted, context))
    columns: dict[str, Array] = {}
    for name in dict.fromkeys(copied):
        free_name = name
        while free_name in outputs or (free_name != name and free_name in copied):
            free_name += "_input"
        columns[free_name] = table.cells(name)
    return columns | outputs, [*table.notes, *parsed.notes]


def _reasons(model: Model, table: Table, pushes: Array) -> dict[str, Array]:
    """Return each row's strongest pushes, as "column = cell" beside the size of the push."""
    names = [column.name for column in model.schema.columns]
    found = table.match(names)
    strongest = np.argsort(-np.abs(pushes), axis=1, kind="stable")[:, :MOST_REASONS]
    sizes = np.take_along_axis(pushes, strongest, axis=1)
    reasons = np.full(strongest.shape, None, dtype=object)
    for position, name in enumerate(names):
        rows, ranks = np.nonzero((strongest == position) & (np.abs(sizes) > 1e-9 * np.abs(pushes).max()))
        cells = table.take(rows).cells(found[name]).tolist() if len(rows) else []
        reasons[rows, ranks] = [
            f"{name} is missing" if cell is None or cell != cell else f"{name} = {str(cell)[:LONGEST_CELL]}"
            for cell in cells
        ]
    columns: dict[str, Array] = {}
    for rank in range(strongest.shape[1]):
        columns |= {f"reason_{rank + 1}": reasons[:, rank], f"push_{rank + 1}": sizes[:, rank]}
    return columns
