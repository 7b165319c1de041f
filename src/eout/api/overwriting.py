"""Which files a command may replace unasked: those that eout wrote, known by what they hold."""

import json
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from eout.core.errors import InputError
from eout.model.file import MANIFEST_NAME, MOST_MANIFEST_BYTES
from eout.table.read import open_table

ADVICE = "Choose another place with --out, or replace it with --overwrite."
_PREDICTIONS = re.compile(
    r"(?m)^prediction(\nlow\nhigh|(\n[pq]_.*)+)+(\nreason_\d+\npush_\d+)*(\npush_rest\nbase)?\Z",
)
_DAMAGE = (OSError, ValueError, KeyError, TypeError, RuntimeError, zipfile.BadZipFile)


def refuse_foreign(path: Path, is_ours: Callable[[Path], object]) -> None:
    """Nothing is lost with an empty file, a pipe or a device."""
    with suppress(*_DAMAGE):
        if not path.is_file() or not path.stat().st_size or is_ours(path):
            return
    raise InputError(f"{path} exists, and is not an earlier output of this command. {ADVICE}")


def column_names(path: Path) -> list[str]:
    return next(open_table(path, expected=["prediction"]).batches()).names


def holds_predictions(path: Path) -> bool:
    """A column that someone added at the end makes the file theirs."""
    return _PREDICTIONS.search("\n".join(column_names(path))) is not None


def holds_text(*marks: str) -> Callable[[Path], bool]:
    return lambda path: any(mark.encode() in path.read_bytes() for mark in marks)


def stored_result(path: Path) -> dict[str, Any]:
    """Return the result that a result.json or a model file holds, or nothing if eout did not write it."""
    with suppress(*_DAMAGE):
        if path.suffix == ".json":
            result = json.loads(path.read_bytes())
        else:
            with zipfile.ZipFile(path) as archive, archive.open(MANIFEST_NAME) as manifest:
                result = json.loads(manifest.read(MOST_MANIFEST_BYTES))["result"]
        if isinstance(result, dict) and any(
            keys <= result.keys() for keys in ({"eout", "target", "columns"}, {"suggested_k", "clusters"})
        ):
            return result
    return {}
