"""The chosen model's predictions of the rows that each fold held back."""

import numpy as np

from eout.model.inputs import NO_INPUTS
from eout.study.evaluation.assess import Assessment
from eout.study.selection.choose import Choice


def validation_of(choice: Choice, keep_inputs: bool) -> Assessment:
    problem, rows = choice.leaderboard.results.problem, choice.leaderboard.results.rows
    units, times = problem.split.units[rows], problem.split.times
    return Assessment(
        problem.task,
        problem.inputs.take(rows) if keep_inputs else NO_INPUTS,
        choice.leaderboard.outcomes(choice.entry),
        None if len(np.unique(units)) == len(units) else units,
        None if times is None else times[rows],
    )
