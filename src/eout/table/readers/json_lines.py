"""JSON: one object after another, one list of objects, or one object of columns."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from eout.core.errors import InputError
from eout.table.limits import require_room
from eout.table.names import header_names
from eout.table.readers.frames import from_memory, from_records
from eout.table.readers.nested import NestedParts, Plan, holds_nested, known_parts
from eout.table.readers.source import TableSource, WholeSource
from eout.table.readers.text import Text
from eout.table.table import Table

_BYTES_PER_LETTER = 8  # Of JSON text, once it is Python's objects.


def from_json(text: Text, like: Sequence[str]) -> TableSource:
    if not text.is_short and re.match(rb"\s*\{.*\}[ \r]*\n", text.start):
        return _Lines(text, like)
    require_room(
        _BYTES_PER_LETTER * text.size(), text.title, "Save it as Parquet, or with one object a line."
    )
    records, lines = _records(b"".join(text.chunks()).decode(), 1, text.title)
    if len(records) == 1 and (whole := _whole_table(records[0], like)) is not None:
        return from_memory(whole, text.title, like)
    return WholeSource(_placed(from_records(records, text.title).flattened(like), lines))


class _Lines(TableSource):
    def __init__(self, text: Text, like: Sequence[str]) -> None:
        self.text, self.like = text, like

    def batches(self) -> Iterator[Table]:
        for records, lines in self._chunks():
            frame = from_records(records, self.text.title, list(self._keys))
            yield _placed(frame.flattened(plan=self._plan), lines)

    def expected_rows(self) -> int:
        return self.text.expected_lines()

    @cached_property
    def _keys(self) -> dict[str, bool]:
        """Whether each key ever holds a list or an object. The last row may be the first to name a key."""
        keys: dict[str, bool] = {}
        for records, _ in self._chunks():
            for key in dict.fromkeys(itertools.chain.from_iterable(records)):
                keys[key] = keys.get(key) or holds_nested([record.get(key) for record in records])
        return keys

    @cached_property
    def _plan(self) -> Plan:
        names = dict(zip(self._keys, header_names(self._keys, self.text.title), strict=True))
        if self.like:
            return known_parts(set(names.values()), self.like)
        surveys = {key: NestedParts(name) for key, name in names.items() if self._keys[key]}
        for records, _ in self._chunks() if surveys else ():
            for key, survey in surveys.items():
                survey.add([record.get(key) for record in records])
        return {survey.name: survey.parts() for survey in surveys.values()}

    def _chunks(self) -> Iterator[tuple[list[Any], list[int]]]:
        line = 1
        for chunk in self.text.chunks():
            if not chunk.isspace():
                yield _records(chunk.decode(), line, self.text.title)
            line += chunk.count(b"\n")


def _placed(source: TableSource, lines: list[int]) -> Table:
    return replace(source.table(), lines=np.array(lines), line_word="line")


def _records(text: str, first_line: int, title: str) -> tuple[list[Any], list[int]]:
    """Return the values in a text, and the line on which each starts."""
    decode, space = json.JSONDecoder(strict=False).raw_decode, re.compile(r"\s*")
    records: list[Any] = []
    lines, line, start, end = [], first_line, 0, 0
    while (position := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, position), position
        try:
            record, end = decode(text, position)
        except (ValueError, RecursionError) as error:
            line = first_line + error.lineno - 1 if isinstance(error, json.JSONDecodeError) else line
            fault = getattr(error, "msg", "it is too long or too deeply nested")
            raise InputError(f"Line {line} of {title} is not valid JSON: {fault}.") from error
        if not isinstance(record, dict) and (
            records or first_line > 1 or not isinstance(record, list) or text[end:].strip()
        ):
            raise InputError(f'Line {line} of {title} is not an object such as {{"name": 1}}.')
        records.append(record)
        lines.append(line)
    return records, lines


def _whole_table(value: Any, like: Sequence[str]) -> Any:
    """Return the rows or the columns that one JSON value holds, or None if it is a single row."""
    if isinstance(value, list) or all(type(column) is list for column in value.values()):
        return value
    if known_parts(value, like) and not set(like).intersection(value):
        return None
    first = next(iter(value.values()))
    if all(type(column) is dict and column.keys() == first.keys() for column in value.values()):  # pandas.
        return {name: [column[row] for row in first] for name, column in value.items()}
    return None
