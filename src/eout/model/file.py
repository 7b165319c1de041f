"""The model file: a zip of one JSON manifest and `.npy` arrays. Opening one runs no code from it."""

import io
import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.stored import require
from eout.model.manifest import Packer, Unpacker
from eout.model.migrations import migrated
from eout.model.model import Model
from eout.model.records_file import with_records

MODEL_NAME = "model.eout"
MANIFEST_NAME = "manifest.json"
FORMAT_VERSION = 2
MOST_BYTES = 2**32  # Unpacked. The largest models that a study makes are some hundred megabytes.
MOST_MANIFEST_BYTES = 2**28

T = TypeVar("T")


class Contents(NamedTuple):
    path: Path
    saved: tuple[int, ...]  # Year, month, day, hour, minute and second, in the writer's time zone.
    manifest: dict[str, Any]  # As it was written. `migrated` gives it in the current format.
    arrays: list[Array]


def write_model(model: Model, file: BinaryIO) -> None:
    packed = Packer(model)
    manifest = {
        "format": "eout",
        "version": FORMAT_VERSION,
        "arrays": len(packed.arrays),
        "model": packed.description,
        "result": model.result,
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(MANIFEST_NAME, json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(packed.arrays):
            # Hashes do not compress, and trying would be most of the time to save a large study.
            archive.compression = zipfile.ZIP_STORED if array.dtype == np.uint64 else zipfile.ZIP_DEFLATED
            with archive.open(f"{number}.npy", "w") as entry:
                np.lib.format.write_array(entry, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model file, or the one in a folder that `eout fit` wrote."""
    return read_file(path, _unpack)


def _unpack(contents: Contents) -> Model:
    manifest = migrated(contents.manifest, contents.arrays)
    model = Unpacker(manifest["model"], contents.arrays).model(dict(manifest["result"]))
    return with_records(model, contents.path.parent)


def read_file(path: str | os.PathLike[str], interpret: Callable[[Contents], T]) -> T:
    """Return what `interpret` makes of a model file, or of a folder's. Any error on the way means damage."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Give the path of a model file, not a {type(path).__name__}.")
    path = Path(path, MODEL_NAME) if os.path.isdir(path) else Path(path)
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"Cannot open the model {path}: {error.strerror}.") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            manifest = _read_manifest(archive)
            if manifest["version"] <= FORMAT_VERSION:
                unpacked = sum(entry.file_size for entry in archive.infolist())
                require(unpacked <= MOST_BYTES, "it unpacks to more than the limit of 4 GB")
                arrays = [_read_array(archive, f"{number}.npy") for number in range(manifest["arrays"])]
                return interpret(Contents(path, archive.getinfo(MANIFEST_NAME).date_time, manifest, arrays))
    except Exception as error:  # Damage can surface as almost any error of zipfile, json or NumPy.
        detail = f" ({str(error).rstrip('.')})" if isinstance(error, InputError) else ""
        message = f"{path} is damaged or is not an eout model{detail}. Restore it, or run `eout fit` again."
        raise InputError(message) from error
    raise InputError(
        f"{path} was saved by a newer eout, in format version {manifest['version']}; this one reads up to "
        f"version {FORMAT_VERSION}. Upgrade eout to open it."
    )


def _read_manifest(archive: zipfile.ZipFile) -> dict[str, Any]:
    small = archive.getinfo(MANIFEST_NAME).file_size <= MOST_MANIFEST_BYTES
    require(small, "its manifest unpacks to more than the limit of 256 MB")
    manifest = json.loads(_read_entry(archive, MANIFEST_NAME))
    known = manifest["format"] == "eout" and type(manifest["version"]) is int and manifest["version"] > 0
    require(known, "its format is unknown")
    return manifest


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as entry:  # Without a size, zipfile would inflate a lying entry whole.
        return entry.read(archive.getinfo(name).file_size)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Read an array without allocating what its header merely claims."""
    content = _read_entry(archive, name)
    header = io.BytesIO(content)
    np.lib.format.read_magic(header)
    shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(header)
    require(dtype.kind in "biuf", "an array is not numeric")
    return np.frombuffer(content, dtype, offset=header.tell()).reshape(
        shape, order="F" if fortran_order else "C"
    )
