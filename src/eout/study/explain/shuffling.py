"""Predicting some rows again and again, with other values in some of their columns."""

from collections.abc import Iterator

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.ensemble import Ensemble
from eout.model.inputs import Inputs
from eout.model.shapley import Owners
from eout.study.data.problem import Problem
from eout.study.selection.results import ScoredModel

LEAST_ROWS = 100
BATCH_CELLS = 2**22


def fold_model(entry: ScoredModel, problem: Problem, fold: int) -> Ensemble:
    weights, trials = zip(*entry.members, strict=True)
    return Ensemble(weights, tuple(trial.fold_member(fold) for trial in trials), problem.task)


def affordable_rows(most: int, problem: Problem) -> int:
    """There are fewer where there are many classes, since each then costs more."""
    return max(LEAST_ROWS, int(most / max(1, problem.n_classes / 2) ** 0.5))


def some_rows(rows: Array, most: int, problem: Problem) -> Array:
    return np.random.default_rng(problem.seed).permutation(rows)[: affordable_rows(most, problem)]


def shuffled_predictions(
    model: Ensemble, owners: Owners, inputs: Inputs, donors: Inputs, groups: list[list[int]], context: Context
) -> Iterator[Array]:
    """Yield the predictions as they are, and then with each group of columns taken from the donors."""
    inputs = inputs._replace(numbers=np.asfortranarray(inputs.numbers))
    is_given = np.zeros((len(groups) + 1, owners.n_columns), dtype=bool)
    for marks, group in zip(is_given[1:], groups, strict=True):
        marks[group] = True
    step = max(
        1, BATCH_CELLS // (len(inputs.numbers) * (model.task.n_classes + sum(m.shape[1] for m in inputs)))
    )
    for batch in np.split(is_given, range(step, len(is_given), step)):
        yield from np.split(model.predict(owners.mixed(inputs, donors, batch), context), len(batch))
