"""Arrays that wait in a temporary file, so that a long table's results need not be held."""

import pickle
import tempfile
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import IO

import numpy as np

from eout.core.arrays import Array
from eout.core.files import temporary_errors

HELD_BYTES = 2**23  # So much is simply held, and a short table needs no file.

Kept = Callable[[], Array]


class Spool:
    def __init__(self) -> None:
        self.n_bytes = 0

    def keep(self, values: Array) -> Kept:
        """Return a function that gives the array back. Numbers are mapped, so only what is used is read."""
        self.n_bytes += values.nbytes * (10 if values.dtype == object else 1)
        if self.n_bytes <= HELD_BYTES or not values.size:
            return lambda: values
        with temporary_errors():
            start = self._file.seek(0, 2)
            data = pickle.dumps(values) if values.dtype == object else values.tobytes()
            self._file.write(data + bytes(-len(data) % 8))
            self._file.flush()
        dtype, shape = values.dtype, values.shape
        return lambda: self._read(start, dtype, shape)

    def _read(self, start: int, dtype: np.dtype, shape: tuple[int, ...]) -> Array:
        if dtype.hasobject:
            self._file.seek(start)
            return pickle.load(self._file)
        return np.asarray(np.memmap(self._file, dtype, "r+", start, shape))

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
