"""From a path to the reader of its format. The content decides, whatever the suffix."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from eout.core.errors import InputError
from eout.core.files import parquet_parts, parts_root
from eout.table.readers.delimited import from_text
from eout.table.readers.json_lines import from_json
from eout.table.readers.layout import Hints
from eout.table.readers.raw import ZIP_MARK, File, Pipe, open_path, unpacked, zip_member
from eout.table.readers.source import TableSource
from eout.table.readers.statistical import ARFF_START, from_arff, from_program, program_of
from eout.table.readers.text import PROSE_ENCODINGS, Decoding, Text

_WORKBOOK_MARKS = (ZIP_MARK, b"\xd0\xcf\x11\xe0")
_LAKE_MARKS = {"a Delta": "_delta_log", "a Hudi": ".hoodie", "an Iceberg": "metadata/*.metadata.json*"}
_LIBSVM_LINE = re.compile(rb"\s*[-+.,\deE]+(\s+(qid|\d+):[-+.\deE]+)*\s*(#.*)?")
_LIBSVM_PAIR = re.compile(rb"\s\d+:(?![0-5]\d(\s|$))")  # Not a time of day.


def from_file(path: str, hints: Hints) -> TableSource:
    if root := parts_root(path):
        return _from_parts(path, root, hints)
    raw = unpacked(open_path(path))
    if member := zip_member(raw, hints.options.sheet):
        raw, hints = member, replace(hints, options=replace(hints.options, sheet=None))
    options, title, start = hints.options, raw.title, raw.start()
    if start.startswith(_WORKBOOK_MARKS):
        from eout.table.readers.workbook import from_workbook

        options.refuse_others(["sheet", "header"], title, "a workbook")
        return from_workbook(raw, hints)
    if (start.startswith(b"PAR1") and b"\0" in start) or path.lower().endswith(".parquet"):
        from eout.table.readers.parquet import Parquet, ParquetPart

        options.refuse_others([], title, "a Parquet file")
        part = ParquetPart(raw if isinstance(raw, File | Pipe) else Pipe(raw.blocks(), title))
        return Parquet([part], title, hints.like)
    if program := program_of(start):
        options.refuse_others(["encoding"], title, f"a file of {program[0]}")
        return from_program(raw, *program, options.encoding)
    text = Text(raw, options.encoding)
    if ARFF_START.match(text.start):
        options.refuse_others(["encoding"], title, "an ARFF file")
        return from_arff(text)
    if re.match(rb'\s*(\[\s*)?\{\s*["}]', text.start) or path.lower().endswith(
        (".json", ".jsonl", ".ndjson")
    ):
        options.refuse_others(["encoding"], title, "JSON")
        return from_json(text, hints.like)
    options.refuse_others(["separator", "encoding", "quote", "header"], title, "not an Excel file but text")
    if options.separator is None and _is_libsvm(text.start):
        raise InputError(
            f"{title} is in LIBSVM (svmlight) format, which eout does not read. Load it with scikit-learn's "
            "load_svmlight_file, and save it as CSV or Parquet."
        )
    return from_text(text, hints)


def _is_libsvm(start: bytes) -> bool:
    lines = [line for line in start[: 2**16].splitlines()[:20] if line.strip() and not line.startswith(b"#")]
    lines = lines[:-1] or [line.rpartition(b" ")[0] for line in lines]  # The last may be cut short.
    return any(map(_LIBSVM_PAIR.search, lines)) and all(map(_LIBSVM_LINE.fullmatch, lines))


def _from_parts(path: str, root: Path, hints: Hints) -> TableSource:
    from eout.table.readers.parquet import Parquet, ParquetPart

    hints.options.refuse_others([], path, "a set of Parquet files")
    files = parquet_parts(path, root)
    _refuse_lakes({root, *(file.parent for file in files)})
    if not files:
        raise InputError(f"There are no Parquet files in {path}. Give the table's file.")
    while "=" in root.name[1:]:  # The folder year=2024 gives a column, even if it is the one that was named.
        root = root.parent
    places = (file.relative_to(root) for file in files)
    parts = [ParquetPart(File(root / place, str(place)), place.parent.parts) for place in places]
    return Parquet(parts, path, hints.like)


def _refuse_lakes(folders: Iterable[Path]) -> None:
    """Only such a table's log says which of its files still count."""
    for folder in sorted({above for each in map(Path.resolve, folders) for above in (each, *each.parents)}):
        for kind, mark in _LAKE_MARKS.items():
            if any(folder.glob(mark)):
                raise InputError(
                    f"{folder} is {kind} table, whose files include deleted rows. Export it as Parquet."
                )


def as_utf8(data: bytes, title: str) -> bytes:
    """Return text in any common encoding as UTF-8, without a mark."""
    return b"".join(Decoding(lambda: [data], title, among=PROSE_ENCODINGS).blocks())
