"""Counts as rates. A count over an exposure is a rate, weighted by that exposure, and every model can learn that."""

import dataclasses

import numpy as np

from eout.core.errors import InputError
from eout.model.inputs import Source
from eout.study.data.problem import Problem
from eout.table.table import Table
from eout.tasks.count import LEAST_RATE

LEAST_EXPOSURE = 1e-9  # Of the mean. A row without exposure says nothing, but a weight must be positive.


def as_rates(problem: Problem, table: Table, exposure: str) -> Problem:
    exposures = problem.inputs.numbers[:, problem.schema.numbers.index(Source(exposure))]
    faults = {
        "is negative, missing or not a number": ~(exposures >= 0),
        "is zero, though something was counted": (exposures == 0) & (problem.y > 0),
    }
    for fault, is_faulty in faults.items():
        if is_faulty.any():
            where = table.where(int(is_faulty.argmax()))
            raise InputError(f"The exposure in {exposure!r} {fault}, at {where} of {table.title}.")
    exposures = np.maximum(exposures, LEAST_EXPOSURE * exposures.mean())
    y, weights = problem.y / exposures, problem.weights * exposures
    return dataclasses.replace(
        problem,
        y=y,
        task=dataclasses.replace(problem.task, lowest=LEAST_RATE * float(np.average(y, weights=weights))),
        split=dataclasses.replace(problem.split, weights=weights / weights.mean()),
        exposure=exposure,
    )
