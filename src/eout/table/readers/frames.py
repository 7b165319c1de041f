"""Tables that are already in memory: data frames, arrays, dicts and lists. Every row is kept."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from eout.core.arrays import is_dask
from eout.core.errors import InputError
from eout.table.binary import binary_text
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
from eout.table.limits import check_cells, check_width, require_room
from eout.table.names import header_names, positions, tidy
from eout.table.readers.joining import LazyColumns, is_large, join, rows_per_batch
from eout.table.readers.nested import NESTED, NestedParts, Plan, expand, holds_nested, known_parts
from eout.table.readers.source import TableSource, WholeSource
from eout.table.table import Table

_OF_OBJECTS = re.compile("(large_|fixed_size_)?(list|binary)|struct|array|map|object")
_SCALARS = (str, int, float, bool, type(None))
_MANY_ROWS = 20_000  # From here on, a library's own way to number labels repays its fixed cost.


class Frame(TableSource):
    """Columns that can be sliced, and the function that turns a slice into cells."""

    def __init__(
        self,
        header: Sequence[Any] | None,
        columns: Sequence[Any],
        convert: Callable[[Any], Cells],
        n_rows: int,
        title: str,
    ) -> None:
        check_width(len(columns), title)
        names = positions(len(columns)) if header is None else header_names(header, title)
        self.columns, self.convert = dict(zip(names, columns, strict=True)), convert
        self.blank = Table({}, n_rows, title, headerless=header is None)
        self.coded: dict[str, Coded] = {}

    def flattened(self, like: Sequence[str] = (), plan: Plan | None = None) -> "Frame":
        """Put the parts of lists and objects in their place: those of a plan, or of the training table, or all."""
        parts_of = known_parts(self.columns, like) if plan is None else plan
        columns: dict[str, Any] = {}
        for name, column in self.columns.items():
            parts, kinds = parts_of.get(name, []), _object_types(column)
            if not like and plan is None and any(issubclass(kind, NESTED) for kind in kinds):
                parts = NestedParts(name).add(_sliceable(column)).parts()
            if parts and (plan is not None or _may_have_parts(name, _sliceable(column), parts)):
                parts = [part for part in parts if part not in self.columns]
                columns |= expand(name, _sliceable(column), parts)
            elif bytes in kinds:
                columns[name] = [
                    binary_text(cell) if type(cell) is bytes else cell for cell in _sliceable(column)
                ]
            else:
                columns[name] = column
        check_width(len(columns), self.blank.title)
        self.columns = columns
        return self

    def table(self) -> Table:
        """Return all the rows. A large table's columns are converted only while they are needed."""
        if is_large(self.blank.n_rows, len(self.columns)):
            return replace(
                self.blank, columns=LazyColumns({n: partial(self._whole, n) for n in self.columns})
            )
        return replace(self.blank, columns={name: self._cells(name) for name in self.columns})

    def batches(self) -> Iterator[Table]:
        if len(slices := self._slices(len(self.columns))) < 2:
            yield self.table()
            return
        for rows in slices:
            columns = LazyColumns({name: cache(partial(self._cells, name, rows)) for name in self.columns})
            lines = np.arange(rows.start, rows.stop) + 1
            yield replace(self.blank, columns=columns, n_rows=len(lines), lines=lines, notes=[], memo={})

    def expected_rows(self) -> int:
        return self.blank.n_rows

    def _slices(self, width: int) -> list[slice]:
        n_rows, step = self.blank.n_rows, rows_per_batch(8 * width)
        return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]

    def _whole(self, name: str) -> Cells:
        if isinstance(self.columns[name], np.ndarray) and self.columns[name].dtype.kind in "iuf":
            return self._cells(name)
        cells = self.coded.get(name) or join(
            (self._cells(name, rows) for rows in self._slices(1)), self.blank.n_rows
        )
        if isinstance(cells, Coded):  # Codes are small, and slow to find again.
            self.coded[name] = cells
        return cells

    def _cells(self, name: str, rows: slice | None = None) -> Cells:
        column = self.columns[name] if rows is None else self.columns[name][rows]
        cells = from_objects(column) if isinstance(column, list) else self.convert(column)
        check_cells(cells, name, self.blank.title)
        return cells


def _object_types(column: Any) -> set[type]:
    """Return the types in a column, if it is one that could hold lists, objects or bytes."""
    if isinstance(column, np.ndarray):
        return set(map(type, column)) if column.dtype.kind == "O" else set()
    if isinstance(column, list | tuple):
        return set(map(type, column))
    kind = str(getattr(column, "dtype", None) or column.type).lower()
    return set(map(type, _sliceable(column))) if _OF_OBJECTS.match(kind) else set()


def _may_have_parts(name: str, values: Sequence[Any], parts: list[str]) -> bool:
    """A plain `price` is not the object that gave `price.net`."""
    is_list = any(part[len(name)] != "." for part in parts)
    return is_list or holds_nested(values) or all(plain_cell(value) is None for value in values)


class _Partitions(TableSource):
    """A Dask data frame, computed a few partitions at a time."""

    def __init__(self, frame: Any, title: str, like: Sequence[str]) -> None:
        self.frame, self.title, self.like = frame, title, like

    def batches(self) -> Iterator[Table]:
        n_parts, n_done = self.frame.npartitions, 0
        step = max(1, n_parts * 2**23 // max(1, self._n_rows * len(self.frame.columns)))
        for start in range(0, n_parts, step):
            part = self.frame.partitions[start : start + step].compute()
            if not len(part) and self._n_rows:
                continue
            frame = _from_pandas(part, self.title).flattened(self.like)
            self.like = self.like or list(frame.columns)  # Later partitions get the first one's columns.
            for batch in frame.batches():
                yield replace(batch, lines=np.arange(n_done, n_done + batch.n_rows) + 1)
                n_done += batch.n_rows

    def expected_rows(self) -> int:
        return self._n_rows

    @cached_property
    def _n_rows(self) -> int:
        return len(self.frame)


def from_memory(source: Any, title: str = "the table", like: Sequence[str] = ()) -> TableSource:
    if isinstance(source, Table):
        return WholeSource(source)
    if is_dask(source) and hasattr(source, "columns"):
        return _Partitions(source, title, like)
    return _as_frame(source, title, like).flattened(like)


def _as_frame(source: Any, title: str, like: Sequence[str]) -> Frame:
    if isinstance(source, Mapping):
        return _from_mapping(source, title, like)
    if isinstance(source, list | tuple):
        return _from_rows(source, title)
    if isinstance(source, np.ndarray):
        return _from_matrix(source, title)
    pandas, pyarrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(source, pandas.Series):  # One row of a frame.
        return from_records([source.to_dict()], title)
    if pandas and isinstance(source, pandas.DataFrame):
        return _from_pandas(source, title)
    if pyarrow and isinstance(source, pyarrow.Table | pyarrow.RecordBatch):
        return Frame(source.schema.names, source.columns, _from_arrow, len(source), title)
    return _from_other_frame(source, title)


def is_column(value: Any) -> bool:
    if type(value) in _SCALARS or isinstance(value, str | bytes | Mapping):
        return False
    return hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0


def _from_mapping(source: Mapping[Any, Any], title: str, like: Sequence[str] = ()) -> Frame:
    lengths = {name: len(value) for name, value in source.items() if is_column(value)}
    if not lengths or (like and _is_row_with_lists(source, like)):
        return Frame(list(source), [[value] for value in source.values()], from_objects, 1, title)
    first, n_rows = next(iter(lengths.items()))
    for name in source:
        if lengths.get(name) != n_rows:
            raise InputError(
                f"Column {shown(first)} has {n_rows:,} values, "
                f"but {shown(name)} has {lengths.get(name, 'a single one')}."
            )
    return Frame(list(source), list(map(_sliceable, source.values())), _from_sequence, n_rows, title)


def _is_row_with_lists(source: Mapping[Any, Any], like: Sequence[str]) -> bool:
    """Say whether a dict's lists are cells, as they were in training, rather than columns."""
    lists = {tidy(str(name)): value for name, value in source.items() if is_column(value)}
    plan = known_parts(lists, like)
    if len(lists) < len(source):
        return not set(lists).intersection(like) and (bool(plan) or not set(like).isdisjoint(source))
    return len(plan) == len(lists) and not all(map(holds_nested, lists.values()))


def _sliceable(values: Any) -> Any:
    if isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim == 1):
        return values
    for method in ("to_list", "to_pylist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def _from_sequence(values: Any) -> Cells:
    return from_array(values) if isinstance(values, np.ndarray) else from_objects(values)


def from_records(rows: Sequence[Mapping[Any, Any]], title: str, keys: Sequence[Any] | None = None) -> Frame:
    keys = keys or list(dict.fromkeys(key for row in rows for key in row))
    check_width(len(keys), title)
    return Frame(keys, [[row.get(key) for row in rows] for key in keys], from_objects, len(rows), title)


def _from_rows(rows: Sequence[Any], title: str) -> Frame:
    if all(isinstance(row, Mapping) for row in rows):
        return from_records(rows, title)
    if not all(map(is_column, rows)):
        raise InputError(
            "A list must hold one dict or one list for each row. Put a single row in a list of its own."
        )
    for position, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise InputError(
                f"Row {position} of {title} has {len(row)} values, but row 1 has {len(rows[0])}."
            )
    header = getattr(rows[0], "_fields", None)  # Named tuples.
    return Frame(header, list(zip(*rows, strict=True)), from_objects, len(rows), title)


def _from_matrix(array: np.ndarray, title: str) -> Frame:
    if array.dtype.names and array.ndim == 1:
        return _from_mapping({name: array[name] for name in array.dtype.names}, title)
    if array.ndim != 2:
        raise InputError(f"An array needs two dimensions, not {array.ndim}. For one row use reshape(1, -1).")
    check_width(array.shape[1], title)
    columns = list((np.asarray(array) if isinstance(array, np.matrix) else array).T)
    return Frame(None, columns, from_array, len(array), title)


def _from_pandas(frame: Any, title: str) -> Frame:
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns]
    series = [column for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in header:  # A named index is a column that was set aside.
            header.insert(0, name)
            series.insert(0, frame.index.get_level_values(level))
    columns = [column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array for column in series]
    source = Frame(header, columns, _from_pandas_array, len(frame), title)
    source.blank.categorical = frozenset(
        name for name, column in source.columns.items() if column.dtype.name == "category"
    )
    return source


def _from_pandas_array(values: Any) -> Cells:
    if isinstance(values, np.ndarray):
        return from_array(values)
    if values.dtype.kind == "f":
        return from_array(values.to_numpy(np.float64, na_value=np.nan))
    if (
        len(values) < 1000
        or values.dtype.kind not in "OUib"
        or str(values.dtype).startswith(("list", "struct"))
    ):
        return from_objects(values.tolist())
    codes, distinct = values.factorize(use_na_sentinel=False)
    return Coded(codes.astype(np.int32), list(map(plain_cell, distinct.tolist())))


def _from_arrow(column: Any) -> Cells:
    from eout.table.readers.arrow import from_arrow

    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    return from_arrow(chunks[0]) if len(chunks) == 1 else join(map(from_arrow, chunks), len(column))


def _from_other_frame(source: Any, title: str) -> Frame:
    import narwhals.stable.v2 as nw

    frame = nw.from_native(source, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        if not polars_is_safe():
            raise InputError(
                "A lazy frame cannot be collected in a forked process. Collect it before the fork."
            )
        n_cells = frame.select(nw.len()).collect().item() * len(frame.collect_schema())
        require_room(
            8 * n_cells, title, "Save it as Parquet and give its path, or take a sample of its rows."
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
        if len(series) >= _MANY_ROWS and series.dtype in (nw.String, nw.Categorical) and polars_is_safe():
            return _from_arrow(series.to_arrow())
        return from_objects(series.to_list())

    return Frame(frame.columns, list(frame.iter_columns()), convert, len(frame), title)
