"""The digests of a model's training records. They would confirm a guess at a row, so the model file has none.

They lie beside it, where `eout evaluate` finds them, and stay behind when the model is handed on.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from eout.core.files import replacing
from eout.model.model import Model

RECORDS_NAME = ".records"


def write_records(model: Model, folder: Path) -> None:
    with replacing(folder / RECORDS_NAME) as file:
        file.write(_heading(model))
        file.write(model.profile.records.astype("<u8", copy=False).tobytes())
    os.chmod(folder / RECORDS_NAME, 0o600)


def with_records(model: Model, folder: Path) -> Model:
    """Return the model with its digests, if the folder has them."""
    try:
        with (folder / RECORDS_NAME).open("rb") as file:
            if file.read(len(heading := _heading(model))) != heading:
                return model
            records = np.fromfile(file, "<u8")
    except OSError:
        return model
    return replace(model, profile=replace(model.profile, records=records))


def lacks_records(model: Model) -> bool:
    """Say whether the model's study had digests that the model does not."""
    return isinstance(n_records := model.result.get("records"), int) and n_records > len(
        model.profile.records
    )


def _heading(model: Model) -> bytes:
    return f"eout records {model.result.get('id')}\n".encode()
