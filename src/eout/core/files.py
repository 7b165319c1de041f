"""Which files an input stands for, and writing files so that a failure never costs the earlier one."""

import glob
import itertools
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from eout.core.errors import InputError

PARTIAL_SUFFIX = ".eout-partial"
PARQUET_SUFFIXES = ".parquet", ".parq", ".pq"
SHEET_SUFFIXES = ".csv", ".tsv", ".txt", ".xlsx"
_STALE_SECONDS = 3600
_WILDCARD = re.compile(r"[*?[]")


@contextmanager
def replacing(path: Path, *, unnamed: bool = False) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` in one step, once the block ends without error.

    For a long job, `unnamed` holds the bytes until then in a file that the system removes even after a kill.
    """
    try:
        if path.exists() and not path.is_file():  # A pipe or a device is written to, not replaced.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        _remove_stale(target.parent)
        if unnamed:
            with tempfile.TemporaryFile(dir=target.parent) as held:
                yield held
                held.seek(0)
                with replacing(path) as file:
                    shutil.copyfileobj(held, file, 2**20)
            return
        partial = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
        try:
            with partial.open("xb") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _remove_stale(folder: Path) -> None:
    """Remove what a kill left in the moment of saving."""
    for partial in folder.glob(f".*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _STALE_SECONDS:
                partial.unlink()


@contextmanager
def temporary_errors() -> Iterator[None]:
    """Word the failure of a temporary file."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot use a temporary file: {error.strerror or error}. Set TMPDIR to a folder with more room."
        ) from error


def file_version(path: Path) -> tuple[int, int, int] | None:
    """Return what changes when a file is written to or replaced."""
    try:
        about = path.stat()
    except OSError:
        return None
    return about.st_ino, about.st_size, about.st_mtime_ns


def parts_root(source: str) -> Path | None:
    """Return the folder that holds a folder's or a pattern's files, or None if `source` is one file."""
    path = Path(os.path.expanduser(source))
    if os.path.lexists(path) or not _WILDCARD.search(source):
        return path.absolute() if source not in ("-", "") and os.path.isdir(path) else None
    return next(
        folder.absolute()
        for folder in path.parents
        if os.path.isdir(folder) or not _WILDCARD.search(str(folder))
    )


def parquet_parts(source: str, root: Path) -> list[Path]:
    """Return the Parquet files in a folder or under a pattern, with part-2 before part-10."""
    found = glob.glob(_pattern_under(root, source), root_dir=root, recursive=True)
    inside = (
        glob.glob(os.path.join(glob.escape(name), "**"), root_dir=root, recursive=True) for name in found
    )
    places = {Path(name) for name in itertools.chain(found, *inside)}
    files = (root / place for place in sorted(places, key=_natural_order) if not _is_private(place))
    parts: dict[str, Path] = {}
    for file in filter(_is_parquet, files):
        parts.setdefault(os.path.realpath(file), file)  # A link must not bring the same rows twice.
    return list(parts.values())


def _pattern_under(root: Path, source: str) -> str:
    return str(Path(os.path.expanduser(source)).absolute().relative_to(root))


def _is_private(place: Path) -> bool:
    """Say whether this is a writer's own file, such as _SUCCESS or _temporary/part-0.parquet."""
    return any(name.startswith("_") and "=" not in name for name in place.parts)


def _natural_order(path: Path) -> list[tuple[str, str]]:
    return [(re.sub("[0-9]+", lambda digits: digits[0].zfill(30), name), name) for name in path.parts]


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return not path.is_dir()
    if path.suffix.lower() not in ("", ".snappy", ".gz", ".gzip", ".zstd") or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(4) == b"PAR1"
    except OSError:
        return True  # Reading it will say what is wrong, where passing it over would lose rows.


def input_files(sources: Iterable[object]) -> list[Path]:
    """Return the files among these sources. For "-" that is whichever file standard input may be."""
    files = []
    for source in _paths(sources):
        if root := parts_root(source):
            files += parquet_parts(source, root)
        else:
            files.append(Path(os.path.expanduser("/dev/stdin" if source == "-" else source)).absolute())
    return files


def input_stem(source: str) -> str:
    """Return a short name for a table, from which to name what is made of it."""
    if root := parts_root(source):
        return Path(os.path.abspath(root)).name.removesuffix(".parquet") or "table"
    return "stdin" if source == "-" else Path(Path(source).name.removesuffix(".gz").removesuffix(".zip")).stem


def refuse_overwriting(outputs: Iterable[Path], inputs: Sequence[object]) -> None:
    """Raise `InputError` if an output is one of the input files, under any name, or would become one.

    An output that cannot be replaced is refused too, so that no work is done for nothing.
    """
    files = list(filter(os.path.isfile, input_files(inputs)))
    for output in outputs:
        if os.path.exists(output) and any(os.path.samefile(output, file) for file in files):
            raise InputError(f"Writing {output} would overwrite an input. Choose another place with --out.")
        if sys.platform == "win32" and output.suffix.lower() in SHEET_SUFFIXES and os.path.isfile(output):
            _refuse_held_open(output)
        if any(_would_join(output.absolute(), source) for source in _paths(inputs)):
            raise InputError(
                f"{output} would become a part of the input table. Choose another place with --out."
            )


def _refuse_held_open(output: Path) -> None:
    try:
        os.rename(output, output)  # Changes nothing, and needs the same rights as replacing it.
    except PermissionError:
        raise InputError(
            f"Cannot write {output}: another program, such as Excel, has it open. Close it, or choose another --out."
        ) from None


def _would_join(output: Path, source: str) -> bool:
    if (root := parts_root(source)) is None or output.suffix.lower() not in PARQUET_SUFFIXES:
        return False
    pattern = Path(glob.escape(str(root)), _pattern_under(root, source))
    return any(place.match(str(pattern)) for place in (output, *output.parents))


def _paths(sources: Iterable[object]) -> list[str]:
    return [os.fsdecode(source) for source in sources if isinstance(source, str | os.PathLike)]
