"""Where a worker keeps its rows: in memory while they fit, and beyond that in a file."""

import functools
import mmap
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence

import numpy as np

from eout.core.arrays import Array

SEGMENT_BYTES = 2**28  # Each mapping holds a file descriptor, so there should be few.
LINE = 64


class Store:
    """The file has no name, so it vanishes with the store, even if the process is killed."""

    def __init__(self, allowance: float, folder: str | None) -> None:
        self._allowance, self._folder = allowance, folder
        self._lock = threading.Lock()
        self._used = self._size = 0

    def keep(self, arrays: Sequence[Array]) -> tuple[Sequence[Array], Callable[[], None]]:
        """Return the arrays or their like on disk, and what to call after each use to give memory back."""
        starts = np.cumsum([0, *(_rounded(array.nbytes, LINE) for array in arrays)]).tolist()
        n_bytes = _rounded(starts[-1], mmap.PAGESIZE)
        with self._lock:
            if n_bytes <= self._allowance:
                self._allowance -= n_bytes
                return arrays, lambda: None
            if self._used + n_bytes > self._size:
                self._add_segment(max(n_bytes, SEGMENT_BYTES))
            first, self._used, mapped = self._used, self._used + n_bytes, []
            for array, start in zip(arrays, starts, strict=False):
                # On a full disk this raises an error, where writing through the mapping would crash.
                self._file.seek(first + start)
                self._file.write(array.data)
                mapped.append(np.ndarray(array.shape, array.dtype, self._map, first + start))
                mapped[-1].flags.writeable = array.flags.writeable
            self._file.flush()
            return mapped, functools.partial(_unmap, self._map, first, n_bytes)

    def _add_segment(self, size: int) -> None:
        self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._file.truncate(size)
        self._map, self._used, self._size = mmap.mmap(self._file.fileno(), size), 0, size


def _rounded(n_bytes: int, unit: int) -> int:
    return -(-n_bytes // unit) * unit


def _unmap(segment: mmap.mmap, start: int, n_bytes: int) -> None:
    """Dask counts mapped pages against the worker. The system keeps them cached while it has room."""
    if hasattr(segment, "madvise"):
        segment.madvise(mmap.MADV_DONTNEED, start, n_bytes)
