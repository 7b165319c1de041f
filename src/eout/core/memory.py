"""How much memory this process can still get."""

import contextlib
from pathlib import Path

import psutil

# A container sees the whole machine's memory as free, and is killed at its own limit.
CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


def free_memory() -> int:
    free = psutil.virtual_memory().available
    for path in CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # No such container, or no limit.
            free = min(free, int(Path(path).read_text()) - psutil.Process().memory_info().rss)
    return max(0, free)
