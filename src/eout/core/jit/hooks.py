"""Uses of Numba's private API. Where a hook is gone, kernels compile as plain `njit` would have them."""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba import types

from eout.core.context import announce_compiling
from eout.core.jit.fingerprint import fingerprint

HOOK_GONE = AttributeError, ImportError
LONGEST_WAIT = 30  # Seconds, for another process that is compiling the same kernel.

# Numba loads other packages' extensions on first use, without a lock, and a second thread would see them half done.
with contextlib.suppress(*HOOK_GONE):
    from numba.core import entrypoints

    entrypoints.init_all()


def cpu_features() -> str:
    """Return the features that kernels are compiled for. A cache that machines share names its own."""
    with contextlib.suppress(*HOOK_GONE):
        from numba.core.codegen import get_host_cpu_features

        return get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
    return ""


def omit_c_wrapper(dispatcher: Any) -> None:
    _set_option(dispatcher, "no_cfunc_wrapper", True)


def omit_python_wrapper(dispatcher: Any) -> None:
    _set_option(dispatcher, "no_cpython_wrapper", True)


def omit_reference_counts(dispatcher: Any) -> None:
    _set_option(dispatcher, "_nrt", False)


def _set_option(dispatcher: Any, name: str, value: bool) -> None:
    with contextlib.suppress(*HOOK_GONE):
        if hasattr(dispatcher.targetdescr.options, name):  # An unknown option would fail the compile.
            dispatcher.targetoptions[name] = value


def widen_integer_arguments(dispatcher: Any) -> None:
    """Numba would compile once more for each constant and each width of integer that a kernel passes."""
    with contextlib.suppress(*HOOK_GONE):
        resolve, unliteral = dispatcher.get_call_template, types.unliteral
        dispatcher.get_call_template = lambda arguments, keywords: resolve(
            tuple(types.int64 if isinstance(kind, types.Integer) else unliteral(kind) for kind in arguments),
            keywords,
        )


def attach_cache(dispatcher: Any, function: Callable[..., Any]) -> None:
    if hasattr(dispatcher, "_cache"):
        with contextlib.suppress(OSError):  # Without its source file, a kernel runs uncached.
            dispatcher._cache = cache = _KernelCache(function)
            compile_or_load = dispatcher.compile

            def compile_and_release(signature: Any) -> Any:
                try:
                    return compile_or_load(signature)
                finally:
                    cache.release()

            dispatcher.compile = compile_and_release


def awaits_caching(dispatcher: Any) -> bool:
    """Return whether a kernel has yet to be compiled for this CPU, and could then be kept for other processes."""
    with contextlib.suppress(*HOOK_GONE):
        cache, machine = dispatcher._cache, dispatcher.targetctx.codegen().magic_tuple()
        return not (dispatcher.signatures or cache.holds_code_for(machine)) and bool(cache.cache_path)
    return False


class _KernelCache:
    """Reads a cache that another user filled, which Numba would pass over, and writes wherever it can.

    Any fault is a miss, be it a damaged file, a full disk or a hook that is gone. Unpickling damaged bytes
    can raise nearly anything. A miss claims the kernel, so that other processes wait for it and load it.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._claim: Any = None
        # Numba alone would miss an edit to a callee in another file.
        sources = fingerprint(Path(function.__code__.co_filename))
        self._stamp = sources + f"{numba.__version__} {numba.config.BOUNDSCHECK}".encode()

    @property
    def cache_path(self) -> str | None:
        return self._writable and self._writable.cache_path

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        compiled = _load(self._preferred, signature, target_context)
        if compiled is None:
            compiled = _load(self._writable, signature, target_context)
        if compiled is None:
            announce_compiling()
            self._wait_for_claim()
            compiled = _load(self._writable, signature, target_context)
        return compiled

    def _wait_for_claim(self) -> None:
        """Callers claim before their callees, so processes cannot wait for each other in a ring."""
        from filelock import FileLock

        if self.cache_path:
            with contextlib.suppress(Exception):
                name = f"{Path(self._function.__code__.co_filename).stem}.{self._function.__name__}.lock"
                self._claim = self._claim or FileLock(Path(self.cache_path, name))
                self._claim.acquire(timeout=LONGEST_WAIT, poll_interval=0.02)

    def release(self) -> None:
        """Give up this thread's claim, if it has one."""
        if self._claim is not None:
            with contextlib.suppress(Exception):
                self._claim.release(force=True)

    def holds_code_for(self, machine: Any) -> bool:
        for place in "_preferred", "_writable":
            with contextlib.suppress(Exception):
                if any(key[1] == machine for key in getattr(self, place)._cache_file.index()):
                    return True
        return False

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from filelock import FileLock

        # Unlocked, two processes could give one file name to the code of two signatures.
        if self.cache_path:
            with contextlib.suppress(Exception), FileLock(Path(self.cache_path, "kernels.lock"), timeout=5):
                self._writable.save_overload(signature, compiled)

    @functools.cached_property
    def _preferred(self) -> Any:
        return self._open(writable=False)

    @functools.cached_property
    def _writable(self) -> Any:
        return self._open(writable=True)

    def _open(self, *, writable: bool) -> Any:
        with contextlib.suppress(Exception):
            cache = _cache_class(writable)(self._function)
            cache._cache_file._source_stamp = self._stamp
            cache._cache_file = _CheckedEntries(cache._cache_file, self._stamp)
            return cache
        return None


@functools.cache
def _cache_class(writable: bool) -> Any:
    """Numba's cache; unless `writable`, in NUMBA_CACHE_DIR or else `__pycache__` even if that is read-only."""
    from numba.core import caching

    if writable:
        return caching.FunctionCache
    locators = [
        type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})
        for locator in (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator)
    ]
    implementation = type("ReadOnlyImpl", (caching.CompileResultCacheImpl,), {"_locator_classes": locators})
    return type("ReadOnlyCache", (caching.FunctionCache,), {"_impl_class": implementation})


def _load(cache: Any, signature: Any, target_context: Any) -> Any:
    with contextlib.suppress(Exception):
        from numba.core.runtime import rtsys

        # `load_overload` would first import all that compiling needs: a third of a short `eout predict`.
        rtsys.initialize(target_context)
        return cache._load_overload(signature, target_context)
    return None


class _CheckedEntries:
    """Numba's index and data files, with each entry tied by a checksum to its sources and its signature.

    Numba writes the index first and reuses file names, so a failed write leaves old code under a new index.
    """

    def __init__(self, files: Any, stamp: bytes) -> None:
        self._files, self._stamp = files, stamp

    def index(self) -> Any:
        return self._files._load_index()

    def load(self, key: Any) -> Any:
        checksum, payload = self._files.load(key) or (None, b"")
        if checksum != self._checksum(payload):
            return None
        own_key, compiled = pickle.loads(payload)
        return compiled if own_key == key else None

    def save(self, key: Any, compiled: Any) -> None:
        try:
            self.index()
        except Exception:
            self._files.flush()  # Starts an empty index.
        payload = self._files._dump((key, compiled))
        self._files.save(key, (self._checksum(payload), payload))

    def _checksum(self, payload: bytes) -> bytes:
        return hashlib.sha256(self._stamp + payload).digest()
