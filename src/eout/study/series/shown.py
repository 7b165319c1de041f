"""The history, backtest and forecast of a few series, for the report."""

import dataclasses
from typing import NamedTuple, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs
from eout.model.model import Model
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import Json
from eout.table.columns import Column
from eout.table.inference.labels import MISSING

SHOWN_SERIES = 4
SHOWN_HORIZONS, LEAST_SHOWN_PERIODS, MOST_SHOWN_PERIODS = 6, 60, 300


class Forecasts(NamedTuple):
    """Rows of the past as a model read them, and what it said of them."""

    model: Model
    inputs: Inputs
    predicted: Array


def shown_series(model: Model, training: Training, backtest: Forecasts, context: Context) -> list[Json]:
    """Show the largest series, and others from each quarter of the sizes."""
    forecaster, problem = cast(Forecaster, model.ensemble), training.problem
    panel, layout = forecaster.panel, forecaster.panel.layout
    series, periods = panel.series(problem.inputs), panel.periods(problem.inputs)
    tested_periods, season = (
        cast(Forecaster, backtest.model.ensemble).panel.periods(backtest.inputs),
        layout.calendar.season,
    )
    ranked = np.argsort(-np.abs(forecaster.states.recent_mean[:-1]), kind="stable")
    length = int(np.clip(SHOWN_HORIZONS * layout.horizon, LEAST_SHOWN_PERIODS, MOST_SHOWN_PERIODS))

    def line(periods: Array, values: Array) -> Json:
        return {"times": layout.calendar.times(periods).tolist(), "values": values.tolist()}

    def show(number: int) -> Json:
        rows = np.flatnonzero(series == number)
        rows = rows[np.argsort(periods[rows], kind="stable")][-length:]
        keys = {key: problem.inputs.codes[rows[0], _category(model, key)[0]] for key in layout.keys}
        labels, is_own = [], tested_periods >= periods[rows[0]]
        for key, code in keys.items():
            labels.append(_category(model, key)[1].levels[code] if code >= 0 else "(missing)")
            position, column = _category(backtest.model, key)
            is_own &= backtest.inputs.codes[:, position] == (
                column.lookup.position(labels[-1]) if code >= 0 else code
            )
        tested, firsts = np.unique(tested_periods[is_own], return_index=True)
        future = periods[rows[-1]] + np.arange(1, layout.horizon + 1)
        is_usual = np.isin(
            future % season, periods[rows] % season
        )  # Unlike the weekends of a shop that shuts.
        future = future[is_usual] if len(rows) > 3 * season and is_usual.any() else future
        predicted, (low, high) = _forecast(model, keys, future, context)
        return {
            "name": ", ".join(labels),
            "history": line(periods[rows], problem.y[rows]),
            "backtest": line(tested, backtest.predicted[is_own][firsts]),
            "forecast": line(future, predicted) | {"low": low.tolist(), "high": high.tolist()},
        }

    return list(map(show, ranked[np.unique(np.arange(SHOWN_SERIES) * len(ranked) // SHOWN_SERIES)]))


def _category(model: Model, name: str) -> tuple[int, Column]:
    return next(pair for pair in enumerate(model.schema.categories) if pair[1].name == name)


def _forecast(model: Model, keys: dict[str, Array], periods: Array, context: Context) -> tuple[Array, Array]:
    """Return one series' predictions, and the ends of their intervals, with no other column given."""
    forecaster = cast(Forecaster, model.ensemble)
    panel, layout = forecaster.panel, forecaster.panel.layout
    layout = dataclasses.replace(layout, calendar=dataclasses.replace(layout.calendar, spelling=""))
    forecaster = dataclasses.replace(forecaster, panel=dataclasses.replace(panel, layout=layout))
    blanks = {"category": MISSING, "text": ""}
    values = {
        c.name: np.full(len(periods), keys.get(c.name, blanks.get(c.kind, np.nan)))
        for c in model.schema.columns
    }
    inputs = model.schema.inputs(values | {layout.time: layout.calendar.times(periods)}, len(periods))
    predicted = forecaster.predict(inputs, context)
    return predicted, dataclasses.replace(model, ensemble=forecaster).interval(inputs, predicted, context).T
