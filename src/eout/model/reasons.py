"""The columns that `eout predict --explain` adds."""

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.inputs import Inputs
from eout.model.model import Model
from eout.table.table import Table
from eout.tasks.decision import Decision

MOST_REASONS = 3
LONGEST_CELL = 60


def reason_columns(
    model: Model, decision: Decision | None, table: Table, inputs: Inputs, predicted: Array, context: Context
) -> dict[str, Array]:
    """Return the strongest pushes towards each row's decision, as "column = cell", then the rest and the base."""
    explained = model.contributions(inputs, predicted, context, decision)
    pushes, base = explained[:, :-1], explained[:, -1]
    if decision is None:
        strengths = np.abs(pushes)
    elif predicted.shape[1] == 2:  # These push the positive class's probability, whichever was decided.
        strengths = pushes * np.where(decision.decide(predicted) == decision.positive, 1, -1)[:, None]
    else:
        strengths = pushes
    strongest = np.argsort(-strengths, axis=1, kind="stable")[:, :MOST_REASONS]
    rounding = 1e-9 * np.abs(explained).max(axis=1, keepdims=True)
    is_reason = np.take_along_axis(strengths, strongest, axis=1) > rounding
    sizes = np.where(is_reason, np.take_along_axis(pushes, strongest, axis=1), 0.0)
    names = [column.name for column in model.schema.columns]
    found, reasons = table.match(names), np.full(strongest.shape, None, dtype=object)
    for position in np.unique(strongest[is_reason]):
        name, (rows, ranks) = names[position], np.nonzero(is_reason & (strongest == position))
        cells = table.take(rows).cells(found[name]).tolist() if name in found else [None] * len(rows)
        reasons[rows, ranks] = [
            f"{name} is missing" if cell is None or cell != cell else f"{name} = {str(cell)[:LONGEST_CELL]}"
            for cell in cells
        ]
    columns: dict[str, Array] = {}
    for rank in range(strongest.shape[1]):
        columns |= {f"reason_{rank + 1}": reasons[:, rank], f"push_{rank + 1}": sizes[:, rank]}
    return columns | {"push_rest": pushes.sum(axis=1) - sizes.sum(axis=1), "base": base}
