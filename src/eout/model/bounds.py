"""How far outside the training range a number is believed. Past that, a line or a power would give nonsense."""

import dataclasses
from collections.abc import Collection

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import Inputs, Schema

REACH = 1.0  # Times the training range, on each side of it.


def bounded(schema: Schema, inputs: Inputs, unbounded: Collection[str | None]) -> Schema:
    """Return the schema with bounds on its numbers. Dates, and the `unbounded` columns, may run on."""
    bounds = {}
    for (name, _), values in zip(schema.numbers, inputs.numbers.T, strict=True):
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        if name not in unbounded and 1e-290 < (reach := REACH * (high - low)) < 1e290:
            # Rounded outwards, so that they give away no row's own value.
            step = 10 ** np.floor(np.log10(reach) - 1)
            bounds[name] = (
                float(np.floor((low - reach) / step) * step),
                float(np.ceil((high + reach) / step) * step),
            )
    columns = (
        dataclasses.replace(column, bounds=bounds.get(column.name, ())) if column.kind == "number" else column
        for column in schema.columns
    )
    return dataclasses.replace(schema, columns=tuple(columns))


def number_bounds(schema: Schema) -> Array:
    """Return the lowest and the highest value of each of the inputs' numbers."""
    bounds = {column.name: column.bounds or (-np.inf, np.inf) for column in schema.columns}
    return np.array([bounds[name] for name, _ in schema.numbers]).reshape(-1, 2).T


def remoteness(numbers: Array, bounds: Array) -> Array:
    """Return for each row 0 if it is within the training range, rising to 1 as some number nears a bound."""
    has_bounds = np.isfinite(bounds[0])
    (low, high), numbers = bounds[:, has_bounds], numbers[:, has_bounds]
    inside = np.minimum(numbers - low, high - numbers) / (high - low) * (1 + 2 * REACH) / REACH
    return 1 - np.fmin.reduce(inside, axis=1, initial=1.0).clip(0)
