"""A hash of all the source that a kernel may be compiled from."""

import functools
import hashlib
import re
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from eout\.([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def fingerprint(path: Path) -> bytes:
    """Hash a source file and every module of ours that it imports at its top level, directly or not."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, names in _IMPORT.findall(source.decode()):
        base = _PACKAGE.joinpath(*module.split("."))
        files = [base.with_suffix(".py")]
        if base.is_dir():
            files = [base / f"{name}.py" for name in ("__init__", *re.findall(r"\w+", names))]
        for imported in filter(Path.is_file, files):
            digest.update(fingerprint(imported))
    return digest.digest()
