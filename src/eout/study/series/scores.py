"""Scores in time: against the naive rules, by origin, by distance, and far ahead."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.study.data.prepare import Training
from eout.study.evaluation.assess import Assessment, Json
from eout.study.evaluation.backtest import Backtest
from eout.study.families.naive import LATEST_SHARES, latest_rows
from eout.study.series.backtest import Backtested
from eout.study.split import LEAST_UNITS, time_blocks
from eout.tasks import METRICS
from eout.tasks.metrics import Outcomes, Undefined

MOST_DISTANCES = 7
LONG_WINDOWS = 6
MOST_LONG_ROWS = 20_000


def over_best_rule(scored: Assessment, rules: Mapping[str, Array], metric_name: str) -> Json:
    """Return the rule that did best on these very rows, and the gain over it."""
    metric, scores = METRICS[metric_name], {}
    for name, predicted in rules.items():
        outcomes = scored.outcomes.guessing(predicted, None)
        try:
            scores[name] = metric.score(outcomes).value, outcomes
        except Undefined:
            return {}
    if not scores:
        return {}
    best = min(scores, key=lambda name: metric.as_loss(scores[name][0]))
    return {
        "naive": {"name": best, "estimate": scores[best][0]},
        "gain": scored.gain_over(scores[best][1], metric),
    }


def latest_means(training: Training) -> dict[str, Array]:
    """Return the naive rules' one prediction each, for rows that are no series."""
    problem = training.problem
    latest = {name: latest_rows(problem, np.arange(len(problem)), name) for name in LATEST_SHARES}
    means = {
        name: problem.task.baseline(problem.y[rows], problem.weights[rows]) for name, rows in latest.items()
    }
    return {name: problem.task.pool([1.0], [mean[None]]) for name, mean in means.items()}


def _part(outcomes: Outcomes, rows: Array) -> Outcomes:
    return Outcomes(outcomes.y[rows], outcomes.predicted[rows], outcomes.weights[rows])


def by_origin(scored: Assessment, origins: Array, horizon: int) -> Assessment:
    """Return the same rows, with an interval for the window that follows one more origin."""
    distinct = np.unique(origins)[::-1]
    windows = [_part(scored.outcomes, origins == origin) for origin in distinct]
    n_apart = min(len(distinct), 1 + np.ptp(distinct) / horizon)
    return dataclasses.replace(scored, backtest=Backtest(windows, n_apart, n_apart))


def by_distance(
    outcomes: Outcomes, ahead: Array, naive: Array | None, covered: Array | None, metric_name: str
) -> list[Json]:
    """Return the error at each distance, or in runs of distances that grow longer."""
    metric, farthest, lines = METRICS[metric_name], max(1, int(ahead.max())), []
    edges = (
        np.geomspace(1, farthest + 1, MOST_DISTANCES + 1).round()
        if farthest > MOST_DISTANCES
        else np.arange(1, farthest + 2)
    )
    edges = np.unique(edges).astype(int).tolist()
    for first, stop in itertools.pairwise(edges):
        rows = (ahead >= first) & (ahead < stop)
        if rows.any():
            part = _part(outcomes, rows)
            try:
                theirs = None if naive is None else metric.score(part.guessing(naive[rows], None)).value
                line = {"estimate": metric.score(part).value, "naive": theirs}
            except Undefined:
                continue
            coverage = None if covered is None else float(np.average(covered[rows], weights=part.weights))
            lines.append(
                {"from": first, "to": stop - 1, "rows": int(rows.sum()), **line, "coverage": coverage}
            )
    return lines


def far_ahead(done: Backtested, metric: str, context: Context) -> Json | None:
    """Return the score of forecasting all the sealed periods at once, where those outrun the horizon.

    Earlier windows of that length say only how much such scores differ.
    """
    rolling, history = done.rolling, done.history
    start = int(rolling.origins[0])
    length = int(history.periods.max()) - start
    if length <= rolling.panel.layout.horizon:
        return None
    step = max(1, min(length // 2, (start - int(history.periods.min())) // (LONG_WINDOWS + 2)))
    origins, windows = [start, *(start - length - step * np.arange(LONG_WINDOWS - 1)).tolist()], []
    origins = [origin for origin in origins if origin >= np.quantile(history.periods, 0.1)]
    blocks = []
    for origin in origins:
        rows = np.flatnonzero((history.periods > origin) & (history.periods <= origin + length))
        if len(rows := rows[np.random.default_rng(0).permutation(len(rows))[:MOST_LONG_ROWS]]):
            once = dataclasses.replace(
                rolling, origins=np.array([origin]), moments=(history.states_at(origin),)
            )
            blocks.append(time_blocks(history.periods[rows], LEAST_UNITS))
            windows.append(
                Outcomes(history.y[rows], once.predict(done.known.take(rows), context), done.weights[rows])
            )
    if not windows:
        return None
    n_apart = 1 + (start - origins[-1]) / length
    scored = Assessment(
        rolling.task, done.inputs, windows[0], blocks[0], None, backtest=Backtest(windows, n_apart, 1.0)
    )
    score = scored.measure(METRICS[metric])
    scenario = {
        "for": "later-rows",
        "columns": [rolling.panel.layout.time],
        "ahead": length,
        "metric": metric,
    }
    return None if score["estimate"] is None else scenario | score
