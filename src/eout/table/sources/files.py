"""From a path to a table: reading bytes, unpacking them, and handing them to their format's reader."""

import gzip
import io
import itertools
import json
import os
import re
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eout.core.errors import InputError
from eout.core.files import parquet_parts, parts_root
from eout.table.limits import MAX_UNPACKED_BYTES, check_unpacked
from eout.table.names import nearest_name
from eout.table.sources.frames import from_memory
from eout.table.sources.layout import Hints
from eout.table.table import Table

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5"),
)
# A lone sign such as £ says nothing of the language, so the commonest code page wins a near tie.
_HEAD_START: dict[str | None, float] = {"Windows-1252": 0.008}


def from_file(path: str, expected: Sequence[str], sheet: str | None, like: Sequence[str]) -> Table:
    title = "standard input" if path == "-" else Path(path).name
    if root := parts_root(path):
        from eout.table.sources.parquet import from_parts

        if not (files := parquet_parts(path, root)):
            raise InputError(f"There are no Parquet files in {path}. Give the table's file.")
        return from_parts(files, root, path).table()
    if os.path.isfile(file := Path(os.path.expanduser(path))) and os.access(file, os.R_OK) and sheet is None:
        with file.open("rb") as raw:
            start = raw.read(200)
        if start.startswith(b"PAR1") and b"\0" in start:
            from eout.table.sources.parquet import Parquet, Part

            return Parquet([Part(file.absolute(), title)], title).table()
    data = _load(path)
    if data.startswith(b"\x1f\x8b"):
        data = _unpack(data, title)
    if data.startswith(_WORKBOOK_MARKS):
        from eout.table.sources.workbook import from_workbook

        return from_workbook(data, title, Hints(expected, like), sheet)
    if sheet is not None:
        raise InputError(f"{title} is not an Excel file, so it has no sheet to choose.")
    if (data.startswith(b"PAR1") and b"\0" in data[:200]) or path.lower().endswith(".parquet"):
        from eout.table.sources.parquet import Parquet, Part

        return Parquet([Part(data, title)], title).table()
    data = as_utf8(data, title)
    if re.match(rb'\s*(\[\s*)?\{\s*["}]', data) or path.lower().endswith((".json", ".jsonl", ".ndjson")):
        return _from_json(data.decode(), title)
    from eout.table.sources.delimited import from_text

    return from_text(data, title, Hints(expected, like))


def _load(path: str) -> bytes:
    if path == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise InputError("Nothing was piped to standard input. Give a file's name instead of '-'.")
        return sys.stdin.buffer.read() if hasattr(sys.stdin, "buffer") else sys.stdin.read().encode()
    file = Path(os.path.expanduser(path))
    try:
        if file.is_char_device() and not path.startswith(("/dev/stdin", "/dev/fd/")):
            raise InputError(f"{path} is a device, not a table.")
        if file.stat().st_size > MAX_UNPACKED_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB.")
        return file.read_bytes()
    except FileNotFoundError:
        nearest = nearest_name(
            file.name, (other.name for other in itertools.islice(file.parent.glob("*.*"), 2000))
        )
        hint = f" Did you mean {file.with_name(nearest)}?" if nearest else ""
        raise InputError(f"There is no file {path}.{hint}") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Give the table's file.") from None
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path[:200]}: {getattr(error, 'strerror', error)}.") from error


def _unpack(packed: bytes, title: str) -> bytes:
    unpacked = io.BytesIO()
    try:
        with gzip.open(source := io.BytesIO(packed)) as file:
            while block := file.read(2**22):
                check_unpacked(unpacked.tell() + len(block), source.tell(), title)
                unpacked.write(block)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{title} is a damaged or incomplete gzip file: {error}.") from error
    return unpacked.getvalue()


def as_utf8(data: bytes, title: str) -> bytes:
    """Return text in any common encoding as UTF-8, without a mark."""
    import chardet

    plain = data.isascii()
    guesses = chardet.detect_all(
        _telling_part(data, plain), ignore_threshold=True, include_encodings=_ENCODINGS
    )
    best = max(guesses, key=lambda guess: guess["confidence"] + _HEAD_START.get(guess["encoding"], 0))
    if (encoding := best["encoding"]) is None:
        raise InputError(f"{title} is not a table that eout can read: CSV, Excel, Parquet or JSON Lines.")
    if plain and not encoding.lower().startswith(("utf-16", "utf-32")):
        return data
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"Line {line} of {title} is not {encoding} text like the rest. Save the file as UTF-8."
        ) from error


def _telling_part(data: bytes, plain: bool) -> bytes:
    """Return the bytes that show a file's encoding. A few accents are lost among pages of digits."""
    if plain or data.count(b"\0", 0, 1000) > 2:
        return data[:4096]
    words, end = [], 0
    for match in itertools.islice(re.finditer(rb"[\x80-\xff][^\n\r,;\t]*", data), 500):
        words.append(data[max(end, match.start() - 12) : match.end()])
        end = match.end()
    return b"\n".join(words) + b"\n"


def _from_json(text: str, title: str) -> Table:
    """Read one object after another, as in JSON Lines, or one list of objects."""
    decode, space = json.JSONDecoder(strict=False).raw_decode, re.compile(r"\s*")
    records: list[Any] = []
    lines, line, start, end = [], 1, 0, 0
    while (position := space.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, position), position
        try:
            record, end = decode(text, position)
        except (ValueError, RecursionError) as error:
            fault = getattr(error, "msg", "it is too long or too deeply nested")
            raise InputError(
                f"Line {getattr(error, 'lineno', line)} of {title} is not valid JSON: {fault}."
            ) from error
        if not isinstance(record, dict) and (records or not isinstance(record, list) or text[end:].strip()):
            raise InputError(f'Line {line} of {title} is not an object such as {{"name": 1}}.')
        records.append(record)
        lines.append(line)
    if len(records) == 1 and (whole := _whole_table(records[0])) is not None:
        return from_memory(whole, title)
    table = from_memory(records, title)
    table.lines, table.line_word = np.array(lines), "line"
    return table


def _whole_table(value: Any) -> Any:
    """Return the rows or the columns that one JSON value holds, or None if it is a single row."""
    if isinstance(value, list) or all(type(column) is list for column in value.values()):
        return value
    first = next(iter(value.values()))
    if all(type(column) is dict and column.keys() == first.keys() for column in value.values()):  # pandas.
        return {name: [column[row] for row in first] for name, column in value.items()}
    return None
