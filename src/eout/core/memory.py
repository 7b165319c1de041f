"""How much memory this process can still get, and the limit that a user sets on it."""

import contextlib
import ctypes
import gc
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

from eout.core.errors import InputError

# A container sees the whole machine's memory as free, and is killed at its own limit.
CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
STARTING_BYTES = 250 * 10**6  # The most that the program itself holds when a job starts.

_ceilings: list[int] = []  # On the resident size, from each job that is running under a limit.


def resident_memory() -> int:
    return psutil.Process().memory_info().rss


def free_memory() -> int:
    """A user's limit replaces what the system says, which on macOS leaves out all that it could compress."""
    if ceilings := _ceilings.copy():
        return max(0, min(ceilings) - resident_memory())
    free = psutil.virtual_memory().available
    for path in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No such container, or no limit.
            free = min(free, int(Path(path).read_text()) - resident_memory())
    return max(0, free)


@contextlib.contextmanager
def memory_limit(size: str | float | None) -> Iterator[None]:
    """Allow the job this much. The program counts, but not the data that a host program already holds."""
    if size is None:
        yield
        return
    _ceilings.append(ceiling := parse_size(size) + max(0, resident_memory() - STARTING_BYTES))
    try:
        yield
    finally:
        _ceilings.remove(ceiling)


def parse_size(size: str | float) -> int:
    """Return a size in bytes.

    >>> parse_size("1.5 GB"), parse_size("2KiB"), parse_size(4e9)
    (1500000000, 2048, 4000000000)
    """
    text = f"{size:f}" if isinstance(size, float) else str(size)
    found = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+) *(?:([kmgt])(i?))?b?", text.strip().lower())
    if found is None or (not found[2] and float(found[1]) < 10**6):
        raise InputError(f"--memory takes a size with its unit, such as 4GB or 800MB; got {size!r}.")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** " kmgt".index(found[2] or " "))


def give_back_memory() -> None:
    """Return to the system what has been freed. Allocators keep it, and it counts against a limit."""
    gc.collect(1)
    if (arrow := sys.modules.get("pyarrow")) is not None:
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
