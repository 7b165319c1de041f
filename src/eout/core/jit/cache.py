"""Where compiled kernels are kept."""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from numba.core.runtime import rtsys

from eout.core.context import announce_compiling

_PACKAGE = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from eout\.([\w.]+) import (\w*)", re.MULTILINE)


class _StampedCache(caching.FunctionCache):
    """Numba's cache, which alone would miss an edit to a callee in another file."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        imported = _digest_with_imports(Path(function.__code__.co_filename))
        self._cache_file._source_stamp = imported, numba.config.BOUNDSCHECK

    def find(self, signature: Any, target_context: Any) -> Any:
        with contextlib.suppress(OSError):
            return self._load_overload(signature, target_context)


class _FirstChoice(caching.CompileResultCacheImpl):
    """NUMBA_CACHE_DIR, or else `__pycache__`, even if it cannot be written."""

    _locator_classes = tuple(
        type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})
        for locator in (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator)
    )


class KernelCache(_StampedCache):
    """Reads a cache that another user filled, which Numba would pass over, and writes wherever it can."""

    _impl_class = _FirstChoice

    @functools.cached_property
    def _writable(self) -> _StampedCache | None:
        with contextlib.suppress(RuntimeError):  # Nowhere to write.
            return _StampedCache(self._py_func)
        return None

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        # Numba would first import all that compiling needs, which takes a third of a short `eout predict`.
        rtsys.initialize(target_context)
        compiled = self.find(signature, target_context)
        if compiled is None and self._writable is not None:
            compiled = self._writable.find(signature, target_context)
        if compiled is None:
            announce_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        if self._writable is None:
            return
        # Unlocked, two processes could give one file name to the code of two signatures.
        lock = FileLock(Path(self._writable.cache_path, "kernels.lock"), timeout=5)
        with contextlib.suppress(OSError), lock:  # A full disk costs the cache, not the fit.
            self._writable.save_overload(signature, compiled)


@functools.cache
def _digest_with_imports(path: Path) -> bytes:
    """Hash a source file and every module of ours that it imports at its top level, directly or not."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, name in _IMPORT.findall(source.decode()):
        base = _PACKAGE.joinpath(*module.split("."))
        for imported in (base.with_suffix(".py"), base / f"{name}.py", base / "__init__.py"):
            if imported.is_file():
                digest.update(_digest_with_imports(imported))
    return digest.digest()
