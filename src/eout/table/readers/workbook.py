"""Excel and OpenDocument workbooks."""

import io
import itertools
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any

import python_calamine as calamine

from eout.core.errors import InputError
from eout.core.text import listed
from eout.table.cells import EXACT_INTEGERS, plain_cell, shown
from eout.table.limits import MAX_SHEET_CELLS, check_unpacked, require_room
from eout.table.names import match_names
from eout.table.readers.grid import Grid, gather, read_head
from eout.table.readers.layout import HEAD_ROWS, Hints, Row, n_filled
from eout.table.readers.legend import find_legend, has_legend, without_columns
from eout.table.readers.raw import Raw
from eout.table.readers.source import TableSource, WholeSource
from eout.table.table import Table

_BYTES_PER_LETTER = 4  # Of a sheet's XML, once its cells are Python's objects.
_INSTEAD = "Save it as CSV or Parquet."


def from_workbook(raw: Raw, hints: Hints) -> TableSource:
    sheet = hints.options.sheet
    require_room(_BYTES_PER_LETTER * raw.size(), raw.title, _INSTEAD)
    data, title = b"".join(raw.blocks()), raw.title
    try:
        if data.startswith(b"PK"):
            _check_size(data, title)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=True) for name in _candidates(book, sheet, title)
        ]
        chosen = max(sheets, key=lambda candidate: _merit(candidate, hints))
        cells = _unmerged(chosen)
    except calamine.PasswordError as error:
        raise InputError(f"{title} is protected by a password. Save it without one.") from error
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # The reader's own panics are not Exceptions.
        raise InputError(f"{title} is not a readable Excel file or zip archive.") from error
    table = Table({}, 0, title, untyped=True)
    if not sheet and len(book.sheet_names) > 1:
        table.notes.append(f"Read the sheet {shown(chosen.name)} of {title}. Choose another with --sheet.")
    first_line = chosen.start[0] + 1 if chosen.start else 1
    rows = partial(_rows, cells, first_line)
    legend: set[int] = set()
    if has_legend(list(itertools.islice(rows(), HEAD_ROWS))):
        legend, notes = find_legend(list(rows()), hints)
        table.notes += notes
    head = read_head(without_columns(rows(), legend), table, hints)
    body = gather(without_columns(rows(), legend) if legend else rows(), head)
    return WholeSource(next(Grid(head, lambda: [body]).batches()))


def _check_size(data: bytes, title: str) -> None:
    """The reader fills a sheet's whole rectangle, so one stray cell in a far corner would exhaust memory."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    n_bytes = sum(part.file_size for part in archive.infolist())
    check_unpacked(n_bytes, len(data), title)
    require_room(_BYTES_PER_LETTER * n_bytes, title, _INSTEAD)
    for part in archive.namelist():
        if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part):
            with archive.open(part) as sheet:
                stated = re.findall(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if stated and _rectangle(stated)[0] > MAX_SHEET_CELLS:  # Formatting alone can stretch this.
                n_cells, corner = _rectangle(re.findall(rb'<c r="([A-Z]+)(\d+)"[^>/]*>', archive.read(part)))
                if n_cells > MAX_SHEET_CELLS:
                    raise InputError(
                        f"A sheet of {title} reaches to {corner}; the limit is {MAX_SHEET_CELLS:,} cells. "
                        "Clear any stray cells, or save it as CSV."
                    )


def _rectangle(places: list[tuple[bytes, bytes]]) -> tuple[int, str]:
    """Return the number of cells from A1 to the farthest row and column, and the name of that corner."""
    letters = max((column for column, _ in places), key=lambda column: (len(column), column), default=b"A")
    height = max((int(row) for _, row in places), default=1)
    width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters)))
    return height * width, f"{letters.decode()}{height}"


def _candidates(book: Any, sheet: str | None, title: str) -> list[str]:
    """Return the sheet that the user named, or else all that they can see."""
    if not sheet:
        sheets = [about for about in book.sheets_metadata if about.typ == calamine.SheetTypeEnum.WorkSheet]
        visible = [about for about in sheets if about.visible == calamine.SheetVisibleEnum.Visible]
        return [about.name for about in visible or sheets]
    typed, names = str(sheet), book.sheet_names
    by_position = {str(position): name for position, name in enumerate(names, 1)}
    if name := match_names([typed], names).get(typed, by_position.get(typed)):
        return [name]
    offered = listed([shown(name) for name in names], 12)
    raise InputError(f"There is no sheet {shown(typed)} in {title}. It has {offered}.")


def _merit(sheet: Any, hints: Hints) -> tuple[bool, int]:
    """Rank a sheet by whether it has rows, then by the most expected names in one of them."""
    rows = [row for row in sheet.to_python(nrows=HEAD_ROWS) if n_filled(row) > 1 or len(row) == 1]
    return len(rows) > 1, max(map(hints.matches, rows), default=0)


def _unmerged(sheet: Any) -> list[list[Any]]:
    """Return a sheet's cells. A cell that is merged down a column belongs to each of those rows."""
    cells = sheet.to_python()
    first_row, first_column = sheet.start or (0, 0)
    try:
        merges = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:  # OpenDocument.
        merges = []
    for (top, left), (bottom, right) in merges:
        top, bottom, column = top - first_row, bottom - first_row, left - first_column
        if left == right and 0 <= top < len(cells) and 0 <= column < len(cells[top]):
            for row in cells[top + 1 : bottom + 1]:
                row[column] = cells[top][column]
    return cells


def _rows(cells: list[list[Any]], first_line: int) -> Iterator[Row]:
    for line, row in enumerate(cells, first_line):
        yield Row(line, [_cell(cell) for cell in row])


def _cell(cell: Any) -> Any:
    if type(cell) is float and cell.is_integer() and abs(cell) < EXACT_INTEGERS:  # A sheet has only floats.
        return int(cell)
    return plain_cell(cell)
