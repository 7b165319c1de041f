"""Tables that are already in memory: data frames, arrays, dicts and lists. Every row is kept."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from eout.core.errors import InputError
from eout.table.cells import (
    EXACT_INTEGERS,
    Cells,
    Coded,
    Numbers,
    from_array,
    from_objects,
    plain_cell,
    shown,
)
from eout.table.forks import polars_is_safe
from eout.table.limits import check_width
from eout.table.names import header_names, positions
from eout.table.table import Table

_SCALARS = (str, int, float, bool, type(None))


def from_memory(source: Any, title: str = "the table") -> Table:
    if isinstance(source, Mapping):
        return _from_mapping(source, title)
    if isinstance(source, list | tuple):
        return _from_rows(source, title)
    if isinstance(source, np.ndarray):
        return _from_matrix(source, title)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.Series):  # One row of a frame.
        return _from_mapping(source.to_dict(), title)
    if pandas and isinstance(source, pandas.DataFrame):
        return _from_pandas(source, title)
    return _from_other_frame(source, title)


def _table(header: Sequence[Any] | None, columns: Iterable[Cells], n_rows: int, title: str) -> Table:
    if header is None:
        columns = list(columns)
        names = positions(len(columns))
    else:
        check_width(len(header), title)
        names = header_names(header, title)
    return Table(dict(zip(names, columns, strict=True)), n_rows, title, headerless=header is None)


def _is_column(value: Any) -> bool:
    if type(value) in _SCALARS or isinstance(value, str | bytes | Mapping):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _from_mapping(source: Mapping[Any, Any], title: str) -> Table:
    lengths = {name: len(value) for name, value in source.items() if _is_column(value)}
    if not lengths:
        return _table(list(source), [from_objects([value]) for value in source.values()], 1, title)
    first, n_rows = next(iter(lengths.items()))
    for name in source:
        if lengths.get(name) != n_rows:
            raise InputError(
                f"Column {shown(first)} has {n_rows:,} values, "
                f"but {shown(name)} has {lengths.get(name, 'a single one')}."
            )
    return _table(list(source), map(_from_column, source.values()), n_rows, title)


def _from_column(values: Any) -> Cells:
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return from_array(values)
    for method in ("to_list", "to_pylist"):
        if hasattr(values, method):
            return from_objects(getattr(values, method)())
    return from_objects(list(values))


def _from_rows(rows: Sequence[Any], title: str) -> Table:
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return _table(
            names, (from_objects([row.get(name) for row in rows]) for name in names), len(rows), title
        )
    if not all(map(_is_column, rows)):
        raise InputError(
            "A list must hold one dict or one list for each row. Put a single row in a list of its own."
        )
    for position, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {position} of {title} has {len(row)} values, but row 1 has {len(rows[0])}."
            )
    check_width(len(rows[0]), title)
    header = getattr(rows[0], "_fields", None)  # Named tuples.
    return _table(header, map(from_objects, zip(*rows, strict=True)), len(rows), title)


def _from_matrix(array: np.ndarray, title: str) -> Table:
    if array.dtype.names and array.ndim == 1:
        return _from_mapping({name: array[name] for name in array.dtype.names}, title)
    if array.ndim != 2:
        raise InputError(f"An array needs two dimensions, not {array.ndim}. For one row use reshape(1, -1).")
    check_width(array.shape[1], title)
    return _table(
        None,
        map(from_array, (np.asarray(array) if isinstance(array, np.matrix) else array).T),
        len(array),
        title,
    )


def _from_pandas(frame: Any, title: str) -> Table:
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    series = [column for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in header:  # A named index is a column that was set aside.
            header.insert(0, name)
            series.insert(0, frame.index.get_level_values(level))
    table = _table(header, map(_from_pandas_column, series), len(frame), title)
    table.categorical = frozenset(
        name for name, column in zip(table.columns, series, strict=True) if column.dtype.name == "category"
    )
    return table


def _from_pandas_column(series: Any) -> Cells:
    if isinstance(series.dtype, np.dtype):
        return from_array(series.to_numpy())
    if series.dtype.kind == "f":
        return from_array(series.to_numpy(np.float64, na_value=np.nan))
    if (
        len(series) < 1000
        or series.dtype.kind not in "OUib"
        or str(series.dtype).startswith(("list", "struct"))
    ):
        return from_objects(series.tolist())
    codes, distinct = series.factorize(use_na_sentinel=False)
    return Coded(codes.astype(np.int32), list(map(plain_cell, distinct.tolist())))


def _from_other_frame(source: Any, title: str) -> Table:
    import narwhals.stable.v2 as nw

    if (pyarrow := sys.modules.get("pyarrow")) and isinstance(source, pyarrow.Table | pyarrow.RecordBatch):
        header_names(source.schema.names, title)  # Our own message for two columns of one name.
        source = pyarrow.table(source)
    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        if not polars_is_safe():
            raise InputError(
                "A lazy frame cannot be collected in a forked process. Collect it before the fork."
            )
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            f"A {type(source).__name__} is not a table. Give a path, a pandas, Polars or Arrow table, "
            "a two-dimensional array, a dict or a list of dicts."
        )

    def convert(series: Any) -> Cells:
        if series.dtype.is_float() or (
            series.dtype.is_integer() and series.dtype not in (nw.Int128, nw.UInt128)
        ):
            cells = from_array(series.to_numpy())
            if not series.dtype.is_integer() or not series.null_count():
                return cells
            if isinstance(cells, Numbers) and not (np.abs(cells.values) >= EXACT_INTEGERS).any():
                return Numbers(cells.values, "int")
        if series.dtype == nw.Date or (series.dtype == nw.Datetime and series.dtype.time_zone is None):
            return from_array(series.to_numpy())
        return from_objects(series.to_list())

    return _table(frame.columns, map(convert, frame.iter_columns()), len(frame), title)
