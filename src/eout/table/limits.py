"""The stated limits on a table. They lie far above real use, so that a wrong file is refused quickly."""

from eout.core.context import Context
from eout.core.errors import InputError
from eout.table.cells import Cells, Coded, shown

MAX_COLUMNS = 100_000
MAX_CLASSES = 1_000
MAX_CELL_CHARACTERS = 1_000_000
MAX_SHEET_CELLS = 100_000_000
# Real tables shrink 3 to 100 times when packed. Small files are exempt: they cost little to unpack.
MAX_PACKING_RATIO = 500
ALWAYS_UNPACKED_BYTES = 256 * 2**20


def check_width(n_columns: int, title: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"There are {n_columns:,} columns in {title}; the limit is {MAX_COLUMNS:,}.")


def check_unpacked(unpacked_bytes: int, packed_bytes: int, title: str) -> None:
    limit = max(ALWAYS_UNPACKED_BYTES, MAX_PACKING_RATIO * packed_bytes)
    if unpacked_bytes > limit:
        raise InputError(
            f"{title} unpacks to more than {limit // 2**20:,} MiB, the limit for one so tightly packed. "
            "If it really is a table, unpack it or save it as plain CSV."
        )


def cell_too_long(place: str) -> InputError:
    return InputError(f"A cell in {place} is longer than the limit of {MAX_CELL_CHARACTERS:,} characters.")


def check_cells(cells: Cells, name: str, title: str) -> None:
    if isinstance(cells, Coded):
        for cell in cells.distinct:
            if type(cell) is str and len(cell) > MAX_CELL_CHARACTERS:
                raise cell_too_long(f"column {shown(name)} of {title}")


def require_room(
    n_bytes: float, title: str, instead: str = "Take a sample of its rows, or fewer columns."
) -> None:
    """Refuse a table that must be held whole and cannot be."""
    Context(threads=1).require_memory(n_bytes, f"Reading {title}", instead)


def file_changed(title: str) -> InputError:
    return InputError(f"{title} changed while it was being read. Run again when nothing is writing to it.")
