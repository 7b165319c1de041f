"""Past forecasts as rows to learn from. Each example is a row of the table, as seen from one earlier origin."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.hashing import uniform_hash
from eout.core.threads import map_tasks
from eout.model.forecaster import look_at
from eout.model.inputs import Inputs
from eout.model.panel import Panel
from eout.model.states import RULES
from eout.study.data.problem import Problem
from eout.study.series.history import History
from eout.study.split import Fold, Split, time_blocks
from eout.tasks.regression import Regression

MOST_EXAMPLES = 60_000
MOST_CELLS = 4_000_000  # That the states of all the origins read together.
LEAST_ORIGINS, USUAL_ORIGINS, MOST_ORIGINS = 16, 100, 300
FIRST_SHARE, ASSESSED_SHARE = 0.1, 0.4  # Of the rows: before the first origin, and after the first fold's.
FOLDS = 4
UNITS = 30
LARGEST_ERROR = 6.0  # In usual errors. A learner is shown no more, so that no freak value steers it.
GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples(Problem):
    """Its weights make each series count alike when settings are chosen. Its scores are the user's own."""

    panel: Panel
    history: History
    rows: Array  # Of the table.
    origins: Array
    ahead: Array
    offset: Array
    scale: Array
    given_weights: Array
    errors: Problem  # What a learner sees: the smoothed forecast's errors, in units of the scale.

    @cached_property
    def direct(self) -> Problem:
        """What a learner of the target itself sees."""
        periods = self.history.periods[self.rows]
        numbers = self.panel.direct_numbers(self.offset, periods, self.ahead, self.inputs.numbers)
        split = replace(self.errors.split, units=self.rows, times=None)
        inputs = self.inputs._replace(numbers=np.asfortranarray(numbers))
        return Problem(self.panel.direct_schema, inputs, self.y, self.task, split, self.folds, self.seed)

    def once_each(self, examples: Array) -> Array:
        """Return one of these examples for each row of the table, seen from any of its origins."""
        shuffled = examples[np.argsort(uniform_hash(examples))]
        return np.sort(shuffled[np.unique(self.rows[shuffled], return_index=True)[1]])

    def observed(self, rows: Array, predicted: Array) -> tuple[Array, Array, Array]:
        return self.y[rows], predicted, self.given_weights[rows]


def make_examples(problem: Problem, panel: Panel, n_folds: int | None, context: Context) -> Examples:
    history, horizon = History.of(panel, problem.inputs, problem.y), panel.layout.horizon
    # Of very many series, a sample says as much about how to correct a forecast.
    is_drawn = uniform_hash(history.series) < 2 * MOST_CELLS / LEAST_ORIGINS / history.cells
    some = np.flatnonzero(is_drawn) if is_drawn.any() else np.arange(len(problem))
    drawn = history.take(some)
    origins = _origins(drawn, horizon)
    # Where origins are far apart, the rows between them still teach what the other columns do.
    ends = np.maximum(origins + horizon, np.append(origins[1:], drawn.periods.max()))
    order = some[np.argsort(drawn.periods, kind="stable")]
    starts, stops = history.periods[order].searchsorted([origins, ends], "right")
    share = MOST_EXAMPLES / (stops - starts).sum()

    def seen_from(k: int) -> tuple[Array, ...]:
        states, rows = drawn.states_at(origins[k]), order[starts[k] : stops[k]]
        is_kept = uniform_hash(rows + k * len(problem)) < share
        rows = rows[is_kept & (states.seen[history.series[rows]] > 0)]
        return (
            rows,
            np.full(len(rows), origins[k]),
            *look_at(problem.inputs.take(rows), panel, states, problem.task.lowest),
        )

    parts = zip(*map_tasks(seen_from, range(len(origins)), context.untimed()), strict=True)
    rows, origin_of, offset, scale, ahead, _, numbers, codes = map(np.concatenate, parts)
    periods, y, given = history.periods[rows], problem.y[rows], problem.weights[rows]
    folds = _folds(origin_of, periods, horizon, n_folds or FOLDS)
    if not folds:
        raise InputError("The series are too short for a backtest. Leave out --time, or lower --horizon.")
    units, schema = time_blocks(periods, UNITS), panel.feature_schema
    inputs = Inputs(np.asfortranarray(numbers), codes, problem.inputs.words[rows])
    errors = Problem(
        schema,
        inputs,
        ((y - offset) / scale).clip(-LARGEST_ERROR, LARGEST_ERROR),
        Regression(absolute=problem.task.absolute),
        Split(given / given.mean(), units, periods),
        folds,
        problem.seed,
    ).without({source.column for source in schema.numbers[-len(RULES) :]})
    sizes = np.maximum(scale, np.abs(y - offset) / LARGEST_ERROR) / np.median(scale)
    weights = given / (sizes if problem.task.absolute else sizes**2)
    if problem.task.power:  # A deviance is about the squared error over this power of the mean.
        weights *= (np.maximum(offset, scale / LARGEST_ERROR) / np.median(scale)) ** problem.task.power
    return Examples(
        *(
            schema,
            inputs,
            y,
            problem.task,
            Split(weights / weights.mean(), units, periods),
            folds,
            problem.seed,
        ),
        panel=panel,
        history=history,
        rows=rows,
        origins=origin_of,
        ahead=ahead,
        offset=offset,
        scale=scale,
        given_weights=given,
        errors=errors,
    )


def _origins(history: History, horizon: int) -> Array:
    """Spread origins over the rows, unevenly so that they do not all fall in one place of the season."""
    periods = np.sort(history.periods[history.periods < history.periods.max()])
    wanted = np.clip(2 * np.ptp(periods) // horizon, USUAL_ORIGINS, MOST_ORIGINS)
    steps = np.arange(min(wanted, max(LEAST_ORIGINS, MOST_CELLS // history.cells)))
    shares = FIRST_SHARE + (1 - FIRST_SHARE) * (steps + steps * GOLDEN % 1) / len(steps)
    return np.unique(periods[(shares * len(periods)).astype(int)])


def _folds(origins: Array, periods: Array, horizon: int, n_folds: int) -> list[Fold]:
    """Each fold forecasts from a run of origins, and learns from what was known at the first. Latest first."""
    distinct = np.unique(origins)
    assessed = distinct[int((1 - ASSESSED_SHARE) * len(distinct)) :]
    folds = [
        Fold(
            np.flatnonzero(periods <= run[0]),
            np.flatnonzero(np.isin(origins, run) & (periods - origins <= horizon)),
        )
        for run in np.array_split(assessed, n_folds)[::-1]
        if len(run)
    ]
    return [fold for fold in folds if len(fold.analysis) and len(fold.assessment)]
