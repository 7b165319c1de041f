"""A model's predictions of the rows that each fold held back."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import NO_INPUTS
from eout.study.data.problem import Problem
from eout.study.evaluation.assess import Assessment
from eout.study.evaluation.backtest import Backtest
from eout.study.selection.choose import Choice
from eout.study.split import Fold
from eout.tasks.decision import Decision
from eout.tasks.metrics import Outcomes


def validation_of(choice: Choice, keep_inputs: bool) -> Assessment:
    results, costs = choice.leaderboard.results, choice.leaderboard.objective.costs
    problem = results.problem
    scored = assess_folds(
        problem, problem.folds[: results.n_folds], choice.entry.predicted, choice.decision, costs
    )
    return replace(scored, inputs=problem.inputs.take(results.rows)) if keep_inputs else scored


def assess_folds(
    problem: Problem,
    folds: Sequence[Fold],
    predicted: Array,
    decision: Decision | None,
    costs: tuple[float, float] | None,
) -> Assessment:
    """`predicted` runs over each fold's assessment rows in turn."""

    def outcomes(rows: Array, predicted: Array) -> Outcomes:
        return Outcomes(
            *problem.observed(rows, predicted), decision, costs, exposures=problem.exposures(rows)
        )

    parts = [fold.assessment for fold in folds]
    rows, times, backtest = np.concatenate(parts), problem.split.times, None
    if times is not None:
        windows = list(map(outcomes, parts, np.split(predicted, np.cumsum(list(map(len, parts)))[:-1])))
        n_apart = len(np.unique(rows)) * len(parts) / len(rows)
        backtest = Backtest(windows, n_apart, n_scored=n_apart)
    units = problem.split.units[rows]
    return Assessment(
        problem.task,
        NO_INPUTS,
        outcomes(rows, predicted),
        None if len(np.unique(units)) == len(units) else units,
        None if times is None else times[rows],
        backtest=backtest,
        is_for_new_units=True,
    )


def with_evidence_of(validation: Assessment, test: Assessment) -> Assessment:
    """Return the test, with what validation knows of how periods differ and of rare, large losses."""
    backtest = validation.backtest and validation.backtest.followed_by(
        test.backtest or Backtest([test.outcomes], 1.0, 1.0)
    )
    return replace(test, backtest=backtest, larger_sample=validation, is_for_new_units=True)
