"""The codes that the trees see in place of categories. Dask workers import this, so it needs no scikit-learn."""

from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.errors import InputError
from eout.core.jit import kernel_entry
from eout.core.simd.vectors import choose, item
from eout.learners.trees.binning.binned import MAX_CATEGORIES
from eout.learners.trees.flat import running_total


def as_table(X: Any) -> Any:
    """Return a Narwhals frame for a data frame, and anything else as it is."""
    return X if type(X) is np.ndarray else nw.from_native(X, eager_only=True, pass_through=True)


class CategoryCoder:
    """Gives each level of the chosen columns a code, the commonest first. Unknown levels become missing."""

    def __init__(self, counts: Sequence[Counter[Any]], positions: Array, n_features: int) -> None:
        self.positions = positions.astype(np.int64)
        self.levels = [
            {level: code for code, (level, _) in enumerate(each.most_common(MAX_CATEGORIES))}
            for each in counts
        ]
        self.n_categories = np.zeros(n_features, np.int64)
        self.n_categories[positions] = [max(1, len(levels)) for levels in self.levels]
        self.by_number: tuple[Array, ...] | None = None
        if all(isinstance(level, Real) for levels in self.levels for level in levels):
            numbers = [np.array(list(levels) or [np.nan], np.float64) for levels in self.levels]
            starts = running_total(self.n_categories[positions])
            codes = np.concatenate([np.empty(0, np.int64), *map(np.argsort, numbers)])
            self.by_number = self.positions, starts, np.concatenate([[], *map(np.sort, numbers)]), codes

    def transform(self, table: Any) -> Array:
        table = as_table(table)
        if not len(table):
            return np.empty(table.shape)
        if _is_numeric(table) and self.by_number is not None:
            X = np.array(table, np.float32 if table.dtype == np.float32 else np.float64, order="C")
            _recode(X, *(as_input(array, array.dtype) for array in self.by_number))
            return X
        X = np.empty(table.shape, order="F")
        levels_at = dict(zip(self.positions.tolist(), self.levels, strict=True))
        for position in range(X.shape[1]):
            if position in levels_at:
                values, inverse = _factorise(table[:, position])
                X[:, position] = np.array(
                    [*(levels_at[position].get(value, np.nan) for value in values), np.nan]
                )[inverse]
            else:
                X[:, position] = _numbers(table[:, position], position)
        return X


def _is_numeric(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.dtype.kind in "biuf"


def _numbers(column: Any, position: int) -> Array:
    try:
        return (
            column.astype(np.float64)
            if isinstance(column, np.ndarray)
            else column.cast(nw.Float64).to_numpy()
        )
    except Exception as error:  # Each data frame library has its own.
        raise InputError(
            f"Column {position} of X holds neither numbers nor declared categories: {error}"
        ) from error


def _factorise(column: Any) -> tuple[Sequence[Any], Array]:
    """Return a column's distinct values, and each row's position among them or -1 if it is missing."""
    if isinstance(column, nw.Series) and column.implementation.is_pandas():
        inverse, values = column.to_native().factorize()
        return values.tolist(), inverse
    cells = column.tolist() if isinstance(column, np.ndarray) else column.to_list()
    values = [value for value in dict.fromkeys(cells) if value is not None and (value == value) is True]
    places = {value: place for place, value in enumerate(values)}
    return values, np.array([places.get(cell, -1) for cell in cells], np.intp)


def count_levels(table: Any, positions: Array) -> list[Counter[Any]]:
    """Count each chosen column's levels: in rising order in an array of numbers, and else as they come."""
    table, found = as_table(table), []
    for position in positions.tolist():
        if _is_numeric(table):
            distinct, counts = np.unique(table[:, position], return_counts=True)
            values, counts = distinct[distinct == distinct].tolist(), counts[distinct == distinct]
        else:
            values, inverse = _factorise(table[:, position])
            counts = np.bincount(inverse + 1, minlength=len(values) + 1)[1:]
        found.append(Counter(dict(zip(values, counts.tolist(), strict=True))))
    return found


@kernel_entry
def _recode(X: Array, positions: Array, starts: Array, levels: Array, codes: Array) -> None:
    for row in range(len(X)):
        for column in range(len(positions)):
            x, found, n = X[row, positions[column]], starts[column], starts[column + 1] - starts[column]
            while n > 1:
                found, n = choose(item(levels, found + (n >> 1)) <= x, found + (n >> 1), found), n - (n >> 1)
            X[row, positions[column]] = item(codes, found) if item(levels, found) == x else np.nan
