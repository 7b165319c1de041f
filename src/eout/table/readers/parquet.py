"""One table in one or many Parquet files, read a column or a batch of rows at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eout.core.errors import InputError
from eout.table.cells import Cells, Coded, Numbers, from_objects, shown
from eout.table.limits import check_cells, check_width, require_room
from eout.table.names import header_names
from eout.table.readers.arrow import from_arrow, is_binary
from eout.table.readers.joining import Joiner, LazyColumns, is_large, join, rows_per_batch
from eout.table.readers.nested import NestedParts, Plan, expand, known_parts
from eout.table.readers.raw import File, Pipe
from eout.table.readers.source import TableSource
from eout.table.table import Table

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class ParquetPart:
    """One file, which must stay as it was when its footer was read."""

    def __init__(self, raw: File | Pipe, folders: Sequence[str] = ()) -> None:
        self.raw, self.title, self.metadata = raw, raw.title, None
        with self.opened() as file:
            self.metadata, fields = file.metadata, file.schema_arrow
            self.n_rows: int = file.metadata.num_rows
            self.n_bytes = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        check_width(len(fields), self.title)
        self.fields = dict(zip(header_names(fields.names, self.title), fields, strict=True))
        pairs = (map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder[1:])
        self.keys = {key: None if value == _NO_VALUE else value for key, value in pairs}

    @contextmanager
    def opened(self) -> Iterator[Any]:
        try:
            # Arrow reads a file that it opened itself without the interpreter's lock.
            with (
                self.raw.open() as stream,
                pa.OSFile(os.fsencode(self.raw.path)) if isinstance(self.raw, File) else stream as file,
            ):
                # Without these two settings, each column of a row group is read whole.
                settings = {"buffer_size": 2**16, "pre_buffer": False}
                # In nanoseconds, Spark's dates would wrap around outside the years 1677 to 2262.
                yield pq.ParquetFile(
                    file, metadata=self.metadata, coerce_int96_timestamp_unit="us", **settings
                )
        except (pa.ArrowException, OSError) as error:
            self._check_unchanged()
            raise InputError(f"{self.title} is a damaged or incomplete Parquet file.") from error

    def batches(self, names: Sequence[str], n_rows: int) -> Iterator[pa.RecordBatch]:
        stored = [self.fields[name].name for name in names if name in self.fields]
        with self.opened() as file:
            for batch in file.iter_batches(n_rows, columns=stored, use_threads=False):
                self._check_unchanged()
                yield batch

    def is_empty(self, name: str) -> bool:
        """Say whether a column holds only missing values, in which case its type is an accident of the writer."""
        return all(batch.column(0).null_count == len(batch) for batch in self.batches([name], 2**16))

    def _check_unchanged(self) -> None:
        if isinstance(self.raw, File):
            self.raw.check_unchanged()


class Parquet(TableSource):
    def __init__(self, parts: list[ParquetPart], title: str, like: Sequence[str] = ()) -> None:
        self.parts, self.title = [part for part in parts if part.n_rows] or parts[:1], title
        self.n_rows = sum(part.n_rows for part in parts)
        self.names = _shared_names(self.parts)
        self.types = {name: _shared_type(self.parts, name) for name in self.names}
        self.plan = self._plan(like)
        # The stored column that each of the table's comes from.
        self.stored = {part: name for name in self.names for part in self.plan.get(name, [name])}
        check_width(len(self.stored), title)
        binary = frozenset(name for name, kind in self.types.items() if is_binary(kind))
        self.blank = Table({}, self.n_rows, title, binary=binary)

    def _plan(self, like: Sequence[str]) -> Plan:
        nested = [name for name, kind in self.types.items() if pa.types.is_nested(kind)]
        if like:
            plan = known_parts(self.types, like)
            return {name: plan[name] for name in plan if name in nested or pa.types.is_null(self.types[name])}
        surveys = [NestedParts(name) for name in nested]
        for part, batch in self._batches(nested) if nested else ():
            for survey in surveys:
                survey.add(self._objects(part, batch, survey.name))
        found = {
            survey.name: [part for part in survey.parts() if part not in self.types] for survey in surveys
        }
        return {name: parts for name, parts in found.items() if parts}

    def table(self) -> Table:
        """Return every row. A large table's plain columns stay on disk until they are asked for."""
        if is_large(self.n_rows, len(self.names)):
            require_room(8 * self.n_rows, f"one column of {self.title}")
            held = self._read(list(self.plan)) if self.plan else {}
            readers = {
                name: partial(held.__getitem__ if name in held else self._column, name)
                for name in self.stored
            }
            return replace(self.blank, columns=LazyColumns(readers), notes=[], memo={})
        return replace(self.blank, columns=self._read(self.names), notes=[], memo={})

    def _read(self, names: list[str]) -> dict[str, Cells]:
        joiners = {part: Joiner(self.n_rows) for name in names for part in self.plan.get(name, [name])}
        n_bytes = sum(part.n_bytes for part in self.parts) * len(names) // max(1, len(self.names))
        require_room(8 * self.n_rows * len(joiners) + n_bytes, self.title)
        for part, batch in self._batches(names):
            for name in names:
                for column, cells in self._flat(part, batch, name).items():
                    joiners[column].add(cells)
        return {name: joiner.joined() for name, joiner in joiners.items()}

    def batches(self) -> Iterator[Table]:
        """Small files and row groups share a batch. A column is converted only if it is used."""
        pieces, start, end = [], 0, 0
        for part, batch in self._batches(self.names):
            pieces.append((part, batch))
            end += len(batch)
            if 2 * (end - start) >= self._batch_rows(part, self.names) or end == self.n_rows:
                flat = cache(partial(self._joined, pieces, end - start))
                columns = LazyColumns({name: partial(self._pick, flat, name) for name in self.stored})
                lines = np.arange(start, end) + 1
                yield replace(self.blank, columns=columns, n_rows=len(lines), lines=lines, notes=[], memo={})
                pieces, start = [], end
        if not self.n_rows:
            yield self.table()

    def expected_rows(self) -> int:
        return self.n_rows

    def _column(self, name: str) -> Cells:
        return join((self._cells(part, batch, name) for part, batch in self._batches([name])), self.n_rows)

    def _pick(self, flat: Callable[[str], dict[str, Cells]], name: str) -> Cells:
        return flat(self.stored[name])[name]

    def _joined(
        self, pieces: Iterable[tuple[ParquetPart, pa.RecordBatch]], n_rows: int, name: str
    ) -> dict[str, Cells]:
        flats = [self._flat(part, batch, name) for part, batch in pieces]
        return {column: join((flat[column] for flat in flats), n_rows) for column in flats[0]}

    def _flat(self, part: ParquetPart, batch: pa.RecordBatch, name: str) -> dict[str, Cells]:
        if name not in self.plan:
            return {name: self._cells(part, batch, name)}
        parts = expand(name, self._objects(part, batch, name), self.plan[name])
        return {column: from_objects(values) for column, values in parts.items()}

    def _objects(self, part: ParquetPart, batch: pa.RecordBatch, name: str) -> list[Any]:
        with _readable(name, part):
            return batch.column(part.fields[name].name).to_pylist()

    def _batches(self, names: Sequence[str]) -> Iterator[tuple[ParquetPart, pa.RecordBatch]]:
        for part in self.parts if self.n_rows else ():
            for batch in part.batches(names, self._batch_rows(part, names)):
                yield part, batch

    def _batch_rows(self, part: ParquetPart, names: Sequence[str]) -> int:
        cell_bytes = part.n_bytes / max(1, part.n_rows * len(self.names))
        return rows_per_batch(len(names) * max(8, cell_bytes))

    def _cells(self, part: ParquetPart, batch: pa.RecordBatch, name: str) -> Cells:
        kind = self.types[name]
        if name not in part.fields:
            value = part.keys[name]
            if kind == pa.int64():
                return Numbers(np.full(len(batch), np.nan if value is None else int(value)), "int")
            return Coded(np.zeros(len(batch), np.int32), [value])
        column = batch.column(part.fields[name].name)
        with _readable(name, part):
            if column.null_count == len(column):
                column = pa.nulls(len(column), kind)
            has_zone = pa.types.is_timestamp(column.type) and column.type.tz  # A cast would lose local time.
            cells = from_arrow(column if column.type == kind or has_zone else column.cast(kind))
        check_cells(cells, name, part.title)
        return cells


@contextmanager
def _readable(name: str, part: ParquetPart) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"Column {shown(name)} of {part.title} cannot be read: {error}.") from error


def _shared_names(parts: list[ParquetPart]) -> list[str]:
    first = parts[0]
    names = {**first.fields, **first.keys}
    for part in parts[1:]:
        # pandas saves a frame's row numbers only if some rows were dropped.
        own = {**part.fields, **part.keys}
        for name in [name for name in names if name not in own and name.startswith("__index_level_")]:
            del names[name]
        for name in {**names, **own}:
            if (name in names) != (name in own) and not name.startswith("__index_level_"):
                has, lacks = (first, part) if name in names else (part, first)
                raise InputError(
                    f"{lacks.title} lacks the column {shown(name)}, which {has.title} has. "
                    "The files of one table must have the same columns."
                )
    return list(names)


def _shared_type(parts: list[ParquetPart], name: str) -> pa.DataType:
    """Return the type that holds a column's values from every file."""
    whole = all(re.fullmatch("0|-?[1-9][0-9]{0,14}", part.keys.get(name) or "0") for part in parts)
    as_key = pa.int64() if whole else pa.string()
    kinds = [(part, part.fields[name].type if name in part.fields else as_key) for part in parts]
    if len({kind for _, kind in kinds}) > 1:
        kinds = [pair for pair in kinds if name not in pair[0].fields or not pair[0].is_empty(name)] or kinds[
            :1
        ]
    first, shared = kinds[0]
    for part, kind in kinds:
        try:
            schemas = [pa.schema([(name, _plain(each))]) for each in (shared, kind)]
            shared = (
                kind if kind == shared else pa.unify_schemas(schemas, promote_options="permissive")[0].type
            )
        except pa.ArrowException:
            raise InputError(
                f"Column {shown(name)} holds {kind} in {part.title}, but {kinds[0][1]} in {first.title}. "
                "The files of one table must agree on what each column holds."
            ) from None
    return shared


def _plain(kind: pa.DataType) -> pa.DataType:
    """Set aside the ways of storing a value that make no difference to what it means."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_date(kind):
        return pa.timestamp("ms")
    if pa.types.is_timestamp(kind):
        return pa.timestamp(kind.unit, kind.tz and "UTC")
    return pa.large_string() if pa.types.is_string_view(kind) else kind
