"""A model of series: each one's smoothed forecast, and members that correct it in units of its usual error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import counted
from eout.core.threads import run_blocks
from eout.model.ensemble import Ensemble
from eout.model.inputs import Inputs
from eout.model.panel import Panel
from eout.model.states import States
from eout.table.notes import Notes
from eout.tasks.regression import Regression

BLOCK_ROWS = 2**15
UNTESTED_GROWTH = 0.15  # Past the horizon, errors are taken to grow by this further power of the distance.


class StateView(NamedTuple):
    """Some rows as the states see them."""

    offset: Array  # The smoothed forecast.
    scale: Array  # Its usual error.
    ahead: Array  # The periods since the series' last value.
    is_new: Array  # Whether the series has no history.
    numbers: Array  # The members' inputs, with the next.
    codes: Array


def look_at(inputs: Inputs, panel: Panel, states: States, lowest: float | None) -> StateView:
    series, floor = panel.series(inputs), -np.inf if lowest is None else lowest
    offset, scale, (numbers, codes, _) = panel.features(states, inputs, floor)
    return StateView(
        offset, scale, panel.periods(inputs) - states.last[series], states.seen[series] == 0, numbers, codes
    )


@dataclass(frozen=True, kw_only=True)
class Forecaster(Ensemble):
    """Its members read `panel.feature_schema`."""

    panel: Panel
    states: States
    growth: float = 0.0  # The power of the distance by which errors outgrew the states' own expectation.
    direct: tuple[int, ...] = ()  # The members that predict the target itself, from `panel.direct_schema`.

    def look(self, inputs: Inputs) -> StateView:
        return look_at(inputs, self.panel, self.states, self.task.lowest)

    def predict(self, inputs: Inputs, context: Context) -> Array:
        def predict_with(chosen: list[int], numbers: Array, look: StateView, words: Array) -> Array | float:
            weights, members = tuple(self.weights[k] for k in chosen), tuple(self.members[k] for k in chosen)
            ensemble = Ensemble(weights, members, Regression())
            return ensemble.predict(Inputs(numbers, look.codes, words), context) if chosen else 0.0

        correcting = [k for k in range(len(self.members)) if k not in self.direct]

        def predict_block(start: int, stop: int) -> Array:
            look = self.look(some := inputs.take(slice(start, stop)))
            moves = look.scale * predict_with(correcting, look.numbers, look, some.words)
            if self.direct:
                own = self.panel.direct_numbers(
                    look.offset, self.panel.periods(some), look.ahead, look.numbers
                )
                # A saved member's columns were checked against the wider schema.
                own = np.pad(own, [(0, 0), (0, look.numbers.shape[1] - own.shape[1])])
                moves += predict_with(list(self.direct), own, look, some.words)
                moves -= look.offset * sum(self.weights[k] for k in self.direct)
            moves[look.is_new] = 0  # The members met no series without a history.
            return self.task.pool([1.0], [(look.offset + moves)[:, None]])

        n_rows = max(1, len(inputs.numbers))
        return np.concatenate(run_blocks(predict_block, n_rows, block_rows=BLOCK_ROWS, context=context))

    def error_scale(self, inputs: Inputs) -> Array:
        look = self.look(inputs)
        distance = np.maximum(np.abs(look.ahead), 1)
        tested = np.minimum(distance, self.panel.layout.horizon)
        wander = distance * self.states.persistence[self.panel.series(inputs)] ** 2
        further = (
            UNTESTED_GROWTH * wander / (1 + wander)
        )  # A level that stays put is no harder to foresee later.
        return look.scale * tested**self.growth * (distance / tested) ** further

    def note(self, inputs: Inputs, notes: Notes) -> None:
        """Count the rows of which the backtest says nothing."""
        series, layout = self.panel.series(inputs), self.panel.layout
        ahead = self.panel.periods(inputs) - self.states.last[series]
        horizon = counted(layout.horizon, layout.calendar.period_name)
        remarks = {
            "{} lay within the history that the model has seen. It only forecasts, so they got their series' "
            "latest level, and say nothing of its accuracy.": ahead <= 0,
            f"{{}} lay more than {horizon} ahead, further than the backtest looked. Fit again with newer "
            "rows, or with a longer --horizon.": ahead > layout.horizon,
            "{} belonged to no known series, and got the mean of all of them.": series == len(self.panel.ids),
        }
        for number, (sentence, rows) in enumerate(remarks.items()):
            notes.count((number,), np.count_nonzero(rows), "row", sentence)
