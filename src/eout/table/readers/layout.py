"""Finding the table among a file's first rows: titles above it, its header, and a row of units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from eout.core.errors import InputError
from eout.table.inference.missing import is_missing, is_missing_number
from eout.table.inference.moments import read_moment
from eout.table.inference.numerals import is_known_unit, read_numeral
from eout.table.names import bare, positions
from eout.table.read_options import NONE, ReadOptions

HEAD_ROWS = 100
_COLUMNS_JUDGED = 60
_ROWS_JUDGED = 30
_COMMENTS = ("#", "%", "//")
_ROWS_OF_A_TABLE = 3  # Fewer rows of one shape may be notes.


class Row(NamedTuple):
    line: int
    cells: list[Any]


@dataclass
class Hints:
    """Names that the header should hold, and for new rows, all the training table's names."""

    expected: Sequence[str] = ()
    like: Sequence[str] = ()
    options: ReadOptions = field(default_factory=ReadOptions)
    every_row: bool = False  # Each row will get a prediction, so an empty one counts too.

    @cached_property
    def keys(self) -> set[str]:
        """The names that can identify a header. A position cannot: it could be any row's number."""
        return {bare(name) for name in (*self.expected, *self.like) if read_numeral(name) is None} - {
            "last",
            "first",
        }

    def matches(self, cells: Sequence[Any]) -> int:
        return (
            len(self.keys.intersection(bare(cell) for cell in cells if isinstance(cell, str)))
            if self.keys
            else 0
        )


class Layout(NamedTuple):
    header: list[Any] | None
    start: int  # The first row of data, as a position in the head.
    width: int
    required: int  # A row with fewer cells is short.
    notes: list[str]
    usual: int  # The cells in a whole row, with any empty ones at its end.
    widened: tuple[int, int] = (0, 0)  # The line of a later header that adds columns, and the width above it.


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_value(cell: Any) -> bool:
    """Say whether a cell is a number or a date, as data is and a name seldom is."""
    numeral = read_numeral(cell)
    return (numeral is not None and (not numeral.unit or is_known_unit(numeral.unit))) or read_moment(
        cell
    ) is not None


def n_filled(cells: Sequence[Any]) -> int:
    return len(cells) - sum(map(is_blank, cells))


def find_layout(head: list[Row], hints: Hints, title: str, line_word: str) -> Layout:
    """Lay out a table from its first rows, none of which is blank."""
    rows = [row.cells for row in head]
    if (given := hints.options.header) is None:
        top, has_header = _find_top(rows, hints)
    else:
        top, has_header = _count_notes(rows) if given == NONE else 0, given != NONE
    if not has_header:  # With no header to end the notes, a row of the table's width is data.
        while top and _is_sparse_row(rows[top - 1], rows[top]):
            top -= 1
    if data := _rows_of_data(head[:top]):
        raise InputError(
            f"{title} has rows of data from {line_word} {data[0].line}, above a table that starts on {line_word} "
            f"{head[top].line}. To skip them use --header {head[top].line}; otherwise give each table its own file."
        )
    notes = []
    if top:
        notes.append(f"Skipped the notes above the table, which starts on {line_word} {head[top].line}.")
    start = top + has_header
    if (
        has_header
        and start < len(rows)
        and _is_units_row(rows[start], rows[start + 1 : start + _ROWS_JUDGED], hints.every_row)
    ):
        notes.append(f"Skipped {line_word} {head[start].line}, which holds units rather than data.")
        start += 1
    body = rows[start:]
    width = _commonest_length(body)
    if not has_header:
        return Layout(
            None, start, width, max(map(_trimmed_length, (row[:width] for row in body))), notes, width
        )
    header = list(rows[top])
    if isinstance(header[0], str) and header[0].startswith("#"):  # As NumPy writes a header.
        if header[0] == "#" and len(header) == width + 1:
            del header[0]
        elif header[0].startswith("# ") and not hints.matches(header[:1]) and hints.matches([header[0][2:]]):
            header[0] = header[0][2:]
    if len(header) == width - 1 and _starts_with_row_names(body, width):
        notes.append("The header is one name short, so the first column was taken to hold the rows' names.")
        header.insert(0, "")
    required, widened = _trimmed_length(header), (0, 0)
    for line, cells in head[start:]:
        if len(cells) > len(header) > 1 and cells[: len(header)] == header and not is_blank(cells[-1]):
            notes.append(f"The header on {line_word} {line} adds columns, which count as empty above it.")
            header, required, width, widened = list(cells), len(cells), len(cells), (line, len(header))
            break
    if not any(map(n_filled, (row[len(header) :] for row in body))):
        header += [""] * (width - len(header))
    return Layout(
        header, start, len(header), required, notes, min(max(required, width), len(header)), widened
    )


def _is_sparse_row(row: list[Any], below: list[Any]) -> bool:
    return len(row) == len(below) > 1 and not is_value(below[0]) and not str(row[0]).startswith("# ")


def _rows_of_data(rows: Sequence[Row]) -> list[Row]:
    """Return the rows that make a table: some of one shape, with more in them than a name and its value."""
    shapes: dict[tuple[bool, ...], list[Row]] = {}
    for row in rows:
        cells = [cell for cell in row.cells[:_COLUMNS_JUDGED] if not is_blank(cell)]
        shape = tuple(map(is_value, cells))
        if (
            cells
            and any(shape)
            and len(shape) > (1 if shape[0] else 2)
            and not str(cells[0]).startswith(_COMMENTS)
        ):
            shapes.setdefault(shape, []).append(row)
    return next((alike for alike in shapes.values() if len(alike) >= _ROWS_OF_A_TABLE), [])


def _commonest_length(rows: list[list[Any]]) -> int:
    lengths = Counter(map(len, rows))
    return max(lengths, key=lambda length: (lengths[length] * min(length, 2), length), default=0)


def _trimmed_length(cells: list[Any]) -> int:
    length = len(cells)
    while length and is_blank(cells[length - 1]):
        length -= 1
    return length


def _starts_with_row_names(body: list[list[Any]], width: int) -> bool:
    full = [row for row in body if len(row) == width]
    ends_filled = any(not is_blank(row[-1]) for row in full)
    return ends_filled and len(full) == len(body) > 1 and len({row[0] for row in body}) == len(body)


def _find_top(rows: list[list[Any]], hints: Hints) -> tuple[int, bool]:
    """Return the position of the table's first row, and whether that is a header."""
    filled = list(map(n_filled, rows))
    if filled[0] == max(filled) > 1 and hints.matches(rows[0]) > len(hints.keys) // 2:
        return 0, True
    count, index = _best_named_row(rows, filled, hints)
    if count and _may_be_header(rows, filled, index, count, hints):
        return index, True
    top = _count_notes(rows)
    # Under a padded export note or a row of group names comes a fuller row, and it is a header.
    for index in range(top + 1, min(top + 12, len(rows) - 1)):
        if filled[index] > max(filled[top:index]) and _is_header(rows, index, hints, surely=True):
            return index, True
    return top, _is_header(rows, top, hints)


def _usual(filled: list[int]) -> int:
    return sorted(filled)[len(filled) // 2 if len(filled) > 40 else -1]


def _best_named_row(rows: list[list[Any]], filled: list[int], hints: Hints) -> tuple[int, int]:
    """Return how many expected names the likeliest header holds, and its position.

    A title, an export note or a row of group names may hold a name too, but it has fewer cells, and no
    rows of its own. A row of data may hold one as a label.
    """
    best, at, usual = 0, 0, _usual(filled)
    for index, row in enumerate(rows):
        if not (count := hints.matches(row)) or not (2 * filled[index] > usual or filled[index] > 3):
            continue
        if best and sum(other >= filled[at] for other in filled[at + 1 : index]) >= _ROWS_OF_A_TABLE:
            break
        if count > best or (count == best and filled[index] > filled[at] and _is_header(rows, index, hints)):
            best, at = count, index
    return best, at


def _count_notes(rows: list[list[Any]]) -> int:
    filled, length = list(map(n_filled, rows)), _commonest_length(rows[len(rows) // 2 :])
    top, usual = 0, _usual(filled)
    while top < len(rows) - 1 and _is_above_table(rows[top], filled[top], usual, length):
        top += 1
    return top


def _may_be_header(rows: list[list[Any]], filled: list[int], index: int, count: int, hints: Hints) -> bool:
    """Say whether a row that holds expected names is the header, rather than data that spells one."""
    if count > 2 or not any(other >= filled[index] for other in filled[:index]):
        return count > 1 or not hints.like or _is_header(rows, index, hints)
    return _is_header(rows, index, hints, surely=True)


def _is_above_table(row: list[Any], filled: int, usual: int, length: int) -> bool:
    first = next(cell for cell in row if not is_blank(cell))
    if not isinstance(first, str) or is_value(first) or is_missing(first):
        return False
    if length == 1:
        return first.startswith(("sep=", "```", "# "))
    if filled > 1 and len(row) - length in ((0, 1) if first == "#" else (0, -1)):
        return False  # A header may lack a name for the rows' names, or begin with NumPy's "#".
    return filled == 1 < usual or len(row) < length or first.startswith(_COMMENTS) or filled > 1 + length


def _is_header(rows: list[list[Any]], index: int, hints: Hints, *, surely: bool = False) -> bool:
    """Weigh a row's cells against the columns below them. `surely` asks for proof, not just no objection."""
    row, body = rows[index], rows[index + 1 : index + _ROWS_JUDGED]
    body = [
        cells[-len(row) :] if len(cells) == len(row) + 1 and not is_blank(cells[-1]) else cells
        for cells in body
    ]
    as_name = as_data = 0
    for position in _judged_positions(len(row)):
        cell = row[position]
        below = [
            cells[position]
            for cells in body
            if position < len(cells) and not is_missing_number(cells[position])
        ]
        if (
            is_value(cell)
            or (is_missing(cell) and not is_blank(cell))
            or (not is_blank(cell) and cell in below)
        ):
            as_data += 1
        elif below and not is_missing_number(cell):
            as_name += 2 * sum(map(is_value, below)) > len(below) or 3 * len(set(below)) <= len(below)
    if surely:
        return as_name > 0 and not as_data
    return as_name > as_data or not as_data or _is_numbered_header(row, body, hints, as_name)


def _judged_positions(width: int) -> list[int]:
    return sorted({*range(0, width, -(-width // _COLUMNS_JUDGED)), width - 1})


def _is_numbered_header(row: list[Any], body: list[list[Any]], hints: Hints, as_name: int) -> bool:
    """Say whether a row's numbers name columns: 0, 1, 2 as pandas writes them, years, or wavelengths."""
    texts = [str(cell).strip() for cell in row if not is_blank(cell)]
    numbers = [numeral.value(".") for text in texts if (numeral := read_numeral(text))]
    rising = len(numbers) > 1 and numbers == sorted(set(numbers))
    if rising and numbers[0] > len(row) and not set(texts).isdisjoint(hints.expected):
        return True  # An expected name, and too large to be a position.
    if len(numbers) < len(texts):
        years = all(1900 <= number <= 2100 for number in numbers)
        return rising and (len(numbers) >= 8 or (years and as_name > 0))
    if (
        hints.like
        and list(hints.like) != positions(len(hints.like))
        and len(set(texts) & set(hints.like)) > 1
    ):
        return set(texts) <= set(hints.like) and len(set(texts)) == len(texts) >= len(hints.like) - 1
    if len(texts) < 2 or texts not in (positions(len(texts), 0), positions(len(texts))):
        return False
    fractions = [cell for cells in body[:3] for cell in cells if not re.fullmatch(r"\s*-?\d*\s*", str(cell))]
    return len(texts) >= 6 or len(fractions) >= 2 * len(body[:3]) > 0


def _is_units_row(row: list[Any], body: list[list[Any]], surely: bool) -> bool:
    """Say whether the row under the header has only units, or dashes, where the others have numbers."""
    cells = [cell.strip() if isinstance(cell, str) else cell for cell in row]
    if all(isinstance(cell, str) and re.fullmatch("[-=:+ ]{3,}|", cell) for cell in cells):
        return True
    if not body or any(map(is_value, cells)):
        return False
    units = words = dashes = labels = 0
    for position in _judged_positions(len(cells)):
        cell = cells[position]
        below = [
            other[position]
            for other in body
            if position < len(other) and not is_missing_number(other[position])
        ]
        if is_blank(cell) or not below:
            continue
        unit = str(cell).strip("()[] ")
        looks_like_unit = is_known_unit(unit) or unit != cell
        if 2 * sum(map(is_value, below)) <= len(below):
            if cell in below or not (
                looks_like_unit or is_missing_number(cell) or len(set(below)) < len(below)
            ):
                return False  # A label or an id: this is a row of data.
            labels += not (looks_like_unit or is_missing_number(cell))
        elif cell == "-":
            dashes += 1
        elif not is_missing_number(cell):
            units, words = units + looks_like_unit, words + 1
    if units or labels or len(cells) == 1 or surely:
        return units > 0
    return words > 1 or 0 < words + dashes == n_filled(cells)
