"""Counting the looks at a sealed set. Each new model scored on it makes a lucky score likelier."""

import hashlib
import json
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eout.api.folder import LOOKS_NAME, locked
from eout.core.files import replacing
from eout.core.hashing import scramble
from eout.table.table import Table

FIRST_ROWS = 20  # These name the table, whatever is sealed and whatever rows are added later.
MOST_COLUMNS = 100
SKETCH_ROWS = 128


class Look(NamedTuple):
    """One model scored on some rows of a table, which is known by digests of its first cells."""

    model: str
    target: str
    columns: list[str]
    rows: list[int]  # The least hashes of the sealed rows' positions: a sample on which two sets agree.

    @classmethod
    def at(cls, sealed: Table, target: str, model_id: str) -> "Look":
        positions = np.arange(sealed.n_rows) if sealed.rows is None else sealed.rows
        first_rows = range(min(positions.max() + 1, FIRST_ROWS))

        def digest(name: str) -> str:
            cells = "\n".join(str(sealed.columns[name].at(row)).removesuffix(".0") for row in first_rows)
            return hashlib.sha256(cells.encode(errors="replace")).hexdigest()[:12]

        target = sealed.find(target, "target")
        others = sorted({digest(name) for name in sealed.names if name != target})
        hashes = scramble(scramble(positions)) >> np.uint64(32)  # Twice, since once is what chose the rows.
        tested = f"{model_id} {len(positions)}"  # A refit on all rows is the same whatever was sealed.
        return cls(tested, digest(target), others[:MOST_COLUMNS], np.sort(hashes)[:SKETCH_ROWS].tolist())

    def shares_rows_with(self, other: "Look") -> bool:
        """Reworking some columns leaves them the same rows, and so does sealing more or fewer."""
        both_sampled = min(self.rows[-1], other.rows[-1])
        rows = ({row for row in look.rows if row <= both_sampled} for look in (self, other))
        same_table = self.target == other.target and _mostly_shared(set(self.columns), set(other.columns))
        return same_table and _mostly_shared(*rows)


def _mostly_shared(some: set[Any], others: set[Any]) -> bool:
    return 2 * len(some & others) >= min(len(some), len(others))


_process_log: dict[str, list[Look]] = {}
_process_lock = threading.Lock()


def record_look(look: Look, folder: Path | None) -> int:
    """Log the look, in the folder or else in this process, and return which look at these rows it is."""
    if folder is None:
        with _process_lock:
            return _enter(look, _process_log.setdefault(look.target, []))
    with locked(folder):
        log = _read_log(folder / LOOKS_NAME)
        number = _enter(look, log)
        with replacing(folder / LOOKS_NAME) as file:
            file.write(json.dumps([entry._asdict() for entry in log]).encode())
    return number


def _enter(look: Look, log: list[Look]) -> int:
    models = [entry.model for entry in log if entry.shares_rows_with(look)]
    if look.model not in models:
        log.append(look)
        models.append(look.model)
    return models.index(look.model) + 1


def _read_log(path: Path) -> list[Look]:
    try:
        return [
            Look(str(e["model"]), str(e["target"]), list(map(str, e["columns"])), list(map(int, e["rows"])))
            for e in json.loads(path.read_bytes())
            if e["rows"]
        ]
    except (OSError, ValueError, TypeError, KeyError, OverflowError):  # A lost log must not stop a fit.
        return []
