"""From a path to the reader of its format. The content decides, whatever the suffix."""

import re
from pathlib import Path

from eout.core.errors import InputError
from eout.core.files import parquet_parts, parts_root
from eout.table.readers.delimited import from_text
from eout.table.readers.json_lines import from_json
from eout.table.readers.layout import Hints
from eout.table.readers.raw import File, Pipe, open_path, unpacked
from eout.table.readers.source import Source
from eout.table.readers.text import Decoding, Text

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def from_file(path: str, hints: Hints, sheet: str | None) -> Source:
    if root := parts_root(path):
        return _from_parts(path, root, sheet)
    raw = unpacked(open_path(path))
    if (start := raw.start()).startswith(_WORKBOOK_MARKS):
        from eout.table.readers.workbook import from_workbook

        return from_workbook(raw, hints, sheet)
    _refuse_sheet(sheet, raw.title)
    if (start.startswith(b"PAR1") and b"\0" in start) or path.lower().endswith(".parquet"):
        from eout.table.readers.parquet import Parquet, Part

        return Parquet(
            [Part(raw if isinstance(raw, File | Pipe) else Pipe(raw.blocks(), raw.title))], raw.title
        )
    text = Text(raw)
    if re.match(rb'\s*(\[\s*)?\{\s*["}]', text.start) or path.lower().endswith(
        (".json", ".jsonl", ".ndjson")
    ):
        return from_json(text)
    return from_text(text, hints)


def _from_parts(path: str, root: Path, sheet: str | None) -> Source:
    from eout.table.readers.parquet import Parquet, Part

    _refuse_sheet(sheet, path)
    if not (files := parquet_parts(path, root)):
        raise InputError(f"There are no Parquet files in {path}. Give the table's file.")
    if (root / "_delta_log").is_dir():
        raise InputError(f"{path} is a Delta table, whose files include deleted rows. Export it as Parquet.")
    while "=" in root.name[1:]:  # The folder year=2024 gives a column, even if it is the one that was named.
        root = root.parent
    places = (file.relative_to(root) for file in files)
    return Parquet([Part(File(root / place, str(place)), place.parent.parts) for place in places], path)


def _refuse_sheet(sheet: str | None, title: str) -> None:
    if sheet is not None:
        raise InputError(f"{title} is not an Excel file, so it has no sheet to choose.")


def as_utf8(data: bytes, title: str) -> bytes:
    """Return text in any common encoding as UTF-8, without a mark."""
    return b"".join(Decoding(lambda: [data], title).blocks())
