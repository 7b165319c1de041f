"""The output folder: a model, its result, its report, and the log of looks at the sealed rows."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from eout.api.overwriting import ADVICE, holds_text, refuse_foreign, stored_result
from eout.core.errors import InputError
from eout.core.files import PARTIAL_SUFFIX, input_stem, refuse_overwriting, replacing
from eout.model.file import MODEL_NAME, write_model
from eout.model.model import Model
from eout.model.records_file import RECORDS_NAME, write_records
from eout.report.page import render_page
from eout.table.cells import shown
from eout.table.names import bare
from eout.table.table import IN_MEMORY

RESULT_NAME = "result.json"
REPORT_NAME = "report.html"
LOOKS_NAME = "looks.json"
LOCK_NAME = ".lock"


def check_folder(
    folder: Path,
    inputs: list[Any],
    *,
    overwrite: bool = False,
    target: str | None = None,
    title: str = IN_MEMORY,
    names: Collection[str] = (),
) -> None:
    """Refuse a folder in which saving a model would fail, or would cost anything but an earlier try at it.

    `target` is the new model's, and `title` and `names` are its table's. Until the table has been read, leave
    them out: everything else is checked.
    """
    check_writable(folder, inputs)
    if overwrite:
        return
    check_result_files(folder)
    refuse_foreign(folder / LOOKS_NAME, lambda path: path.read_bytes().startswith(b'[{"model"'))
    refuse_foreign(folder / RECORDS_NAME, lambda path: path.read_bytes().startswith(b"eout records"))
    # A damaged model is known by the result beside it.
    earlier = stored_result(folder / MODEL_NAME) or stored_result(folder / RESULT_NAME)
    refuse_foreign(folder / MODEL_NAME, lambda _: "target" in earlier)
    if target is None or not (folder / MODEL_NAME).exists() or "target" not in earlier:
        return
    if bare(str(earlier["target"])) != bare(target):
        raise InputError(f"{folder} holds a model of another target, {shown(earlier['target'])}. {ADVICE}")
    if not _is_same_table(earlier, title, names):
        raise InputError(f"{folder} holds a model of another table, {shown(earlier.get('data'))}. {ADVICE}")


def _is_same_table(earlier: dict[str, Any], title: str, names: Collection[str]) -> bool:
    """A table stays itself when rows are added, some columns are reworked, or it is saved in another format."""
    titles = {str(earlier.get("data")), title}
    if IN_MEMORY not in titles and len(set(map(input_stem, titles))) > 1:
        return False
    before = {bare(column["name"]) for column in earlier["columns"]} - {bare(earlier["target"])}
    now = set(map(bare, names)) - {bare(earlier["target"])}
    return 2 * len(before & now) >= min(len(before), len(now))


def check_result_files(folder: Path) -> None:
    refuse_foreign(folder / RESULT_NAME, stored_result)
    refuse_foreign(folder / REPORT_NAME, holds_text('<meta name="eout-model"', "<title>Clusters in "))


def check_writable(folder: Path, inputs: list[Any]) -> None:
    """Refuse, before the work starts, a folder that cannot be written or that would cost an input."""
    outputs = [folder / name for name in (MODEL_NAME, RESULT_NAME, REPORT_NAME, LOOKS_NAME, LOCK_NAME)]
    refuse_overwriting([folder, *outputs], inputs)
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"Cannot write into {folder}: {nearest} is not a folder. Choose another with --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write into {folder}: permission denied. Choose another with --out.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and hold it against other runs."""
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK_NAME))
        except OSError as error:
            raise InputError(f"Cannot write into {folder}: {error.strerror or error}.") from error
        yield


def to_json(result: Any) -> str:
    return json.dumps(result, indent=2, allow_nan=False) + "\n"


def save_model(model: Model, folder: Path) -> None:
    """Write all three files in full, and only then let them take the places of the earlier ones."""
    texts = {RESULT_NAME: to_json(model.result), REPORT_NAME: render_page(model.result)}
    with locked(folder), writing_texts(folder, texts), replacing(folder / MODEL_NAME) as file:
        write_model(model, file)
        write_records(model, folder)


@contextmanager
def writing_texts(folder: Path, texts: dict[str, str]) -> Iterator[None]:
    """Write these files into a locked folder. They take their places only if the block succeeds."""
    for name in (*texts, MODEL_NAME, LOOKS_NAME, RECORDS_NAME):
        for left_by_a_kill in folder.glob(f".{name}.*{PARTIAL_SUFFIX}"):
            left_by_a_kill.unlink(missing_ok=True)
    with ExitStack() as stack:
        for name, text in texts.items():
            file = stack.enter_context(replacing(folder / name))
            file.write(text.encode(errors="backslashreplace"))
            file.flush()
        yield
