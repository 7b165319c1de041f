"""The files of Weka, Stata, SPSS and SAS, each read whole by a library of the `formats` extra."""

import importlib
import io
import re
from collections.abc import Sequence
from typing import Any

from eout.core.errors import InputError
from eout.table.cells import EXACT_INTEGERS, from_objects, plain_cell
from eout.table.limits import require_room
from eout.table.readers.frames import Frame
from eout.table.readers.raw import Raw
from eout.table.readers.source import TableSource
from eout.table.readers.text import Text

ARFF_START = re.compile(rb"(?:\s*%[^\n]*\n)*+\s*@relation\s", re.IGNORECASE)
_STARTS = {
    ("Stata", "read_dta"): rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    ("SPSS", "read_sav"): rb"\$FL[23]",
    ("SAS", "read_sas7bdat"): rb"\0{12}\xc2\xea\x81\x60",
    ("SAS", "read_xport"): rb"HEADER RECORD\*{7}LIB",
}
_ATTRIBUTE = r"""(?im)^[ \t]*(@attribute)\s+("[^"\n]*"|'[^'\n]*'|[^\s{]+)[ \t]*"""
_BYTES_PER_BYTE = 12  # Once the cells are Python's objects.
_INSTEAD = "Save it as CSV or Parquet."


def program_of(start: bytes) -> tuple[str, str] | None:
    """Return the program whose files start so, and the name of pyreadstat's function for them."""
    return next((found for found, pattern in _STARTS.items() if re.match(pattern, start)), None)


def from_program(raw: Raw, program: str, function: str, encoding: str | None) -> TableSource:
    read = getattr(_library("pyreadstat", program, raw.title), function)
    require_room(_BYTES_PER_BYTE * raw.size(), raw.title, _INSTEAD)
    data = io.BytesIO(b"".join(raw.blocks()))
    try:
        columns, about = read(data, output_format="dict", encoding=encoding)
    except Exception as error:  # Damage surfaces as errors of many kinds.
        raise InputError(
            f"{raw.title} is not a readable {program} file: {error}. If its text is at fault, use --encoding."
        ) from error
    cells, labelled = {name: _whole_if_all(values) for name, values in columns.items()}, set()
    for name, labels in about.variable_value_labels.items():
        # Where only some values have a label, as at the ends of a scale, the numbers are what matters.
        if set(cells[name]) <= {*labels, None}:
            cells[name] = list(map(labels.get, cells[name]))
            labelled.add(name)
    return _frame(list(cells), list(cells.values()), labelled, raw.title)


def from_arff(text: Text) -> TableSource:
    arff = _library("arff", "ARFF", text.title)
    require_room(_BYTES_PER_BYTE * text.size(), text.title, _INSTEAD)
    content = re.sub(r"\r\n?", "\n", b"".join(text.chunks()).decode())
    # The library needs single spaces here, knows no dates, and would cut the fraction off an "integer".
    for kind, instead in (("", ""), (r"date\b.*", "string"), (r"(integer|real)\b.*", "numeric")):
        content = re.sub(_ATTRIBUTE + kind, rf"\1 \2 {instead}", content)
    try:
        loaded = arff.loads(content)
    except (arff.ArffException, ValueError, IndexError) as error:
        raise InputError(f"{text.title} is not a readable ARFF file: {_said(error)}") from error
    names = [name for name, _ in loaded["attributes"]]
    nominal = {name for name, kind in loaded["attributes"] if isinstance(kind, list)}
    columns = [_whole_if_all([row[at] for row in loaded["data"]]) for at in range(len(names))]
    return _frame(names, columns, nominal, text.title)


def _said(error: Exception) -> str:
    try:
        return str(error)
    except (TypeError, ValueError):  # The library fails to word a line that holds a percent sign.
        return f"line {getattr(error, 'line', '?')} is at fault."


def _library(name: str, kind: str, title: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            f"To read the {kind} file {title}, run this in eout's folder: pip install '.[formats]'"
        ) from None


def _whole_if_all(values: Sequence[Any]) -> list[Any]:
    """These formats hold whole numbers as floats."""
    cells: list[Any] = list(map(plain_cell, values))
    if all(
        cell is None or (type(cell) is float and cell.is_integer() and abs(cell) < EXACT_INTEGERS)
        for cell in cells
    ):
        return [None if cell is None else int(cell) for cell in cells]
    return cells


def _frame(names: list[str], columns: list[list[Any]], categorical: set[str], title: str) -> TableSource:
    frame = Frame(names, columns, from_objects, len(columns[0]) if columns else 0, title)
    frame.blank.categorical = frozenset(
        name for name, given in zip(frame.columns, names, strict=True) if given in categorical
    )
    return frame
