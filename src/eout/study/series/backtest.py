"""A forecaster on the sealed periods, from one origin after another.

The members stay as they were fitted before the seal. Only each series' state moves on, as it would in use.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.model.forecaster import Forecaster, StateView, look_at
from eout.model.inputs import Inputs
from eout.model.model import Model
from eout.model.panel import Panel
from eout.model.states import States
from eout.study.data.prepare import Training
from eout.study.data.roles import read_weights
from eout.study.data.seal import Sides
from eout.study.evaluation.holdout import HoldoutEvaluation, evaluate_holdout
from eout.study.series.history import History
from eout.study.series.rungs import naive_rules, rule_member
from eout.table.columns import infer_columns
from eout.table.notes import Notes
from eout.table.target import parse_target

LEAST_ORIGINS, MOST_ORIGINS = 4, 200
MOST_CELLS = 10_000_000


@dataclass(frozen=True, kw_only=True)
class Rolling(Forecaster):
    """Forecasts each row from the latest of several origins that came before it."""

    origins: Array
    moments: tuple[States, ...]

    def origin_of(self, inputs: Inputs) -> Array:
        return self.origins[np.maximum(self.origins.searchsorted(self.panel.periods(inputs)) - 1, 0)]

    def note(self, inputs: Inputs, notes: Notes) -> None:
        if len(self.origins) == 1:  # Else every row has an origin within the horizon.
            super().note(inputs, notes)

    def look(self, inputs: Inputs) -> StateView:
        origin_of = self.origin_of(inputs)
        looks = (
            look_at(inputs.take(origin_of == origin), self.panel, states, self.task.lowest)
            for origin, states in zip(self.origins, self.moments, strict=True)
        )
        places = np.argsort(np.argsort(origin_of, kind="stable"))
        return StateView(*(np.concatenate(parts)[places] for parts in zip(*looks, strict=True)))


class Backtested(NamedTuple):
    model: Model  # As it was tested.
    rolling: Rolling  # Its ensemble.
    history: History  # Of every row that may be read now.
    known: Inputs  # Of those rows, as are the weights.
    weights: Array
    inputs: Inputs  # Of the rows that were scored.
    test: HoldoutEvaluation
    naive: dict[str, Array]  # Each rule's predictions of those rows.


def backtest(model: Model, training: Training, sides: Sides, context: Context) -> Backtested:
    """Where the user gave a test file, all of it is forecast from the end of training, as `predict` would."""
    assert sides.sealed is not None
    forecaster, sealed = cast(Forecaster, model.ensemble), sides.sealed
    layout, known, y = forecaster.panel.layout, training.problem.inputs, training.problem.y
    weights = training.problem.weights
    if sides.whole is not None:
        weights = read_weights(sides.whole, training.roles.weight)
        # No member reads a key, so the series that begin among the sealed rows can simply be added.
        keys = infer_columns(sides.whole, layout.keys, dict.fromkeys(layout.keys, "category"))
        by_name = {column.name: column for column in keys}
        columns = tuple(by_name.get(column.name, column) for column in model.schema.columns)
        model = dataclasses.replace(model, schema=dataclasses.replace(model.schema, columns=columns))
        known, y = model.parse(sides.whole)[0], parse_target(sides.whole, model.target)
    panel = Panel.of(layout, model.schema, known)
    history, inputs = History.of(panel, known, y), model.parse(sealed)[0]
    periods, origins = panel.periods(inputs), np.array([history.periods.max()])
    if sides.whole is not None:
        origins, is_scored = _origins(periods, layout.horizon, history.cells)
        sealed, inputs = sealed.take(is_scored), inputs.take(is_scored)
    moments = tuple(map_tasks(history.states_at, origins.tolist(), context))
    rolling = Rolling(
        **{**vars(forecaster), "panel": panel, "states": moments[0]}, origins=origins, moments=moments
    )
    model = dataclasses.replace(model, ensemble=rolling)
    no_duplicates = np.zeros(sealed.n_rows, dtype=bool)
    test = evaluate_holdout(model, sealed, training.roles, None, no_duplicates, context, False)
    n_numbers = len(panel.feature_schema.numbers)
    naive = {
        name: dataclasses.replace(
            rolling, weights=(1.0,), members=(rule_member(name, n_numbers),), direct=()
        ).predict(inputs, context)
        for name in naive_rules(layout.calendar.season)
    }
    return Backtested(model, rolling, history, known, weights, inputs, test, naive)


def _origins(periods: Array, horizon: int, cells: int) -> tuple[Array, Array]:
    """Return origins a horizon apart, or as many of them as can be afforded, and which rows they reach."""
    windows = (periods - periods.min()) // horizon
    distinct = np.unique(windows)
    most = min(len(distinct), max(LEAST_ORIGINS, min(MOST_ORIGINS, MOST_CELLS // cells)))
    chosen = distinct[np.linspace(0, len(distinct) - 1, most).round().astype(int)]
    return periods.min() - 1 + horizon * chosen, np.isin(windows, chosen)
