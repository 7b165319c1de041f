"""Tables of numbers, dates and categories, as the float64 matrix that Gower's distance works on."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.utils import check_array

from eout.core.arrays import Array
from eout.core.errors import InputError


class MixedColumns:
    """Remembers which columns are categories, and the code of each of their values."""

    def __init__(self, X: Any, declared: Any) -> None:
        columns = _split(X)
        names = nw.from_native(X).columns if is_into_dataframe(X) else []
        chosen = _positions(declared, names, len(columns))
        self.levels = {
            j: {value: code for code, value in enumerate(dict.fromkeys(values.tolist()))}
            for j, (_, values, labelled) in enumerate(columns)
            if labelled or j in chosen or not len(values) or _as_numbers(values) is None
        }

    def encode(self, X: Any) -> Array:
        """Return numbers and codes, with NaN for what is missing and -1 for a category never seen."""
        columns = _split(X)
        matrix = np.full((len(columns[0][0]), len(columns)), np.nan)
        for j, (present, values, _) in enumerate(columns):
            if j in self.levels:
                matrix[present, j] = [self.levels[j].get(value, -1) for value in values.tolist()]
            elif (numbers := _as_numbers(values)) is not None and np.isfinite(numbers).all():
                matrix[present, j] = numbers
            else:
                raise InputError(f"Column {j} is numeric, but holds text or infinity.")
        return matrix


def _split(X: Any) -> list[tuple[Array, Array, bool]]:
    """Return for each column: which rows have a value, those values, and whether its type is categorical."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        cells = np.array(X, dtype=object) if isinstance(X, list | tuple) else X
        matrix = check_array(cells, dtype=None, ensure_all_finite=False)
        return [_without_missing(column, np.ones(len(matrix), bool), False) for column in matrix.T]
    if 0 in frame.shape:
        raise InputError(f"The table is empty: its shape is {frame.shape}.")
    return [
        _without_missing(
            column.drop_nulls().to_numpy(),
            ~column.is_null().to_numpy(),
            column.dtype in (nw.Categorical, nw.Enum, nw.String),
        )
        for column in (_without_zone(column) for column in frame.iter_columns())
    ]


def _without_zone(column: Any) -> Any:
    if getattr(column.dtype, "time_zone", None):
        return column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return column


def _without_missing(values: Array, present: Array, labelled: bool) -> tuple[Array, Array, bool]:
    # NaN and NaT differ from themselves, and pandas' NA will not say.
    if values.dtype == object:
        known = np.array([v is not None and (v == v) in {True} for v in values], bool)
    else:
        known = values == values
    present[present] = known
    return present, values[known], labelled


def _as_numbers(values: Array) -> Array | None:
    """Return the values as float64, with times in seconds, or None if they are not quantities."""
    if values.dtype == object and len(values) and hasattr(values[0], "toordinal"):
        values = values.astype("datetime64[us]")
    if values.dtype.kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return None


def _positions(declared: Any, names: list[str], n_columns: int) -> set[int]:
    items = [] if declared is None else list(np.atleast_1d(np.array(declared, dtype=object)))
    if len(items) == n_columns and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    for item in items:
        if item not in names and not (isinstance(item, Integral) and 0 <= int(item) < n_columns):
            raise InputError(f"metric_params['categorical'] holds {item!r}, which is not a column.")
    return {names.index(item) if item in names else int(item) for item in items}
