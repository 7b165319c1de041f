"""Counting the looks at a sealed set. Each new model scored on it makes a lucky score likelier."""

import hashlib
import json
import threading
from pathlib import Path
from typing import NamedTuple

from eout.api.folder import LOOKS_NAME, locked, to_json
from eout.core.files import replacing
from eout.table.table import Table

FIRST_ROWS = 20  # Rows added to the table later leave these sealed, and so keep the count.
MOST_COLUMNS = 100


class Look(NamedTuple):
    """One model scored on one sealed set, which is known by digests of its cells."""

    model: str
    target: str
    columns: list[str]

    @classmethod
    def at(cls, sealed: Table, target: str, model_id: str) -> "Look":
        rows = range(min(sealed.n_rows, FIRST_ROWS))

        def digest(name: str) -> str:
            cells = "\n".join(str(sealed.at(name, row)).removesuffix(".0") for row in rows)
            return hashlib.sha256(cells.encode(errors="replace")).hexdigest()[:12]

        target = sealed.find(target, "target")
        others = sorted({digest(name) for name in sealed.names if name != target})
        return cls(model_id, digest(target), others[:MOST_COLUMNS])

    def shares_rows_with(self, other: "Look") -> bool:
        """Adding, dropping or reworking some columns leaves them the same rows."""
        shared = len(set(self.columns) & set(other.columns))
        return self.target == other.target and 2 * shared >= min(len(self.columns), len(other.columns))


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
            file.write(to_json([entry._asdict() for entry in log]).encode())
    return number


def _enter(look: Look, log: list[Look]) -> int:
    models = [entry.model for entry in log if entry.shares_rows_with(look)]
    if look.model not in models:
        log.append(look)
        models.append(look.model)
    return models.index(look.model) + 1


def _read_log(path: Path) -> list[Look]:
    try:
        entries = json.loads(path.read_bytes())
        return [Look(str(e["model"]), str(e["target"]), list(map(str, e["columns"]))) for e in entries]
    except (OSError, ValueError, TypeError, KeyError):  # A lost log must not stand in the way of a fit.
        return []
