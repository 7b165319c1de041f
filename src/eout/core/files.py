"""Writing files so that a failure never costs the user the earlier one."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from eout.core.errors import InputError

PARTIAL_SUFFIX = ".eout-partial"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes the place of `path` in one step, once the block ends without error."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device is written to, not replaced.
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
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


def input_files(sources: Iterable[object]) -> list[Path]:
    """Return the files among these sources. For "-" that is whichever file standard input may be."""
    paths = (
        "/dev/stdin" if source == "-" else source
        for source in sources
        if isinstance(source, str | os.PathLike)
    )
    return [Path(path).expanduser().absolute() for path in paths]


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Raise `InputError` if one of the outputs is one of the input files, under any name."""
    files = list(filter(os.path.isfile, input_files(inputs)))
    for output in filter(os.path.exists, outputs):
        if any(os.path.samefile(output, file) for file in files):
            raise InputError(f"Writing {output} would overwrite an input. Choose another place with --out.")
