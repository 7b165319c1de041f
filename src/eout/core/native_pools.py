"""The thread pools of BLAS and OpenMP: the limit that a user put on them, and holding BLAS to one thread."""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

_LOADERS = "numpy", "scipy.linalg", "sklearn"  # Importing each of these loads another library.


class _ThisThread(threading.local):
    holds = 0
    undo: tuple[Callable[[], None], ...] = ()


class _Pools:
    """Most BLAS libraries have one limit for the process, which the last holder lifts, whichever thread it is.

    MKL, and OpenBLAS built on OpenMP, have one for each thread.
    """

    def __init__(self) -> None:
        self.loaded: list[bool] = []
        self.shared: list[Any] = []
        self.per_thread: list[Any] = []
        self.openmp: list[Any] = []
        self.before: dict[Any, int] = {}  # The limits of the shared libraries that are being held.
        self.lock, self.holders, self.here = threading.Lock(), 0, _ThisThread()

    def after_fork(self) -> None:
        self.lock, self.holders = threading.Lock(), self.here.holds
        if not self.holders:
            self.lift()

    def find(self) -> None:
        loaded = [name in sys.modules for name in _LOADERS]
        if loaded == self.loaded:
            return
        from threadpoolctl import ThreadpoolController

        known = {library.filepath for library in (*self.shared, *self.per_thread, *self.openmp)}
        for library in ThreadpoolController().lib_controllers:
            if library.filepath in known:
                continue
            if library.user_api == "openmp":
                self.openmp.append(library)
            elif library.user_api == "blas":
                is_per_thread = library.internal_api == "mkl" or _kind(library) == ("openblas", "openmp")
                (self.per_thread if is_per_thread else self.shared).append(library)
        self.loaded = loaded

    def hold(self) -> None:
        with self.lock:
            self.find()
            self.holders += 1
            for library in self.shared:
                if library not in self.before:
                    self.before[library] = library.get_num_threads()
                    _set_shared(library, 1)
        if not self.here.holds:
            self.here.undo = tuple(map(_confine, self.per_thread))
        self.here.holds += 1

    def release(self) -> None:
        self.here.holds -= 1
        if not self.here.holds:
            for undo in reversed(self.here.undo):
                undo()
            self.here.undo = ()
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.lift()

    def lift(self) -> None:
        for library, threads in self.before.items():
            if library.get_num_threads() == 1:  # Any other limit is one that the user has set since.
                _set_shared(library, threads)
        self.before = {}

    def confine_thread(self) -> None:
        """Hold BLAS to one thread for good on the calling thread, which must be one of ours."""
        for library in self.per_thread:
            _confine(library)

    def limit(self) -> int | None:
        """Return the limit that `threadpool_limits` has set, going by its effect on the libraries."""
        if "threadpoolctl" not in sys.modules:
            return None
        with self.lock:
            self.find()
            counts = {each: self.before.get(each) or each.get_num_threads() for each in self.shared}
        if not self.here.undo:
            counts |= {each: each.get_num_threads() for each in (*self.per_thread, *self.openmp)}
        return min((count for each, count in counts.items() if _is_lowered(each, count)), default=None)


def setting(variable: str) -> int | None:
    """Return the thread count in an environment variable. Of a list, the first is for the outermost level."""
    first = os.environ.get(variable, "").partition(",")[0].strip()
    return int(first) or None if first.isdecimal() else None


def _kind(library: Any) -> tuple[str, str | None]:
    return library.internal_api, getattr(library, "threading_layer", None)


def _is_lowered(library: Any, count: int | None) -> bool:
    """A library that has no threads, or got its count from a variable meant for it alone, says nothing of ours."""
    api, layer = _kind(library)
    if not count or api not in ("openmp", "openblas", "mkl") or layer in ("disabled", "sequential"):
        return False
    return api == "openmp" or count < (setting(f"{api.upper()}_NUM_THREADS") or sys.maxsize)


def _set_shared(library: Any, threads: int) -> None:
    if library.get_num_threads() == threads:
        return
    # From 3.8 on, threadpoolctl obeys only the first thread to ask, until that thread gives up its claim.
    clear_claim = getattr(library, "clear_controlling_thread", lambda force: None)
    clear_claim(force=True)
    library.set_num_threads(threads)
    clear_claim(force=True)


def _confine(library: Any) -> Callable[[], None]:
    """Limit the calling thread alone, which threadpoolctl's setter does only in some versions. Return the undo."""
    if library.internal_api == "mkl":
        set_threads = library.dynlib.MKL_Set_Num_Threads_Local
        return functools.partial(set_threads, set_threads(1))
    before = library.dynlib.omp_get_max_threads()
    library.dynlib.omp_set_num_threads(1)
    return functools.partial(library.dynlib.omp_set_num_threads, before)


_pools = _Pools()
hold, release, confine_thread, limit = _pools.hold, _pools.release, _pools.confine_thread, _pools.limit
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.after_fork)
