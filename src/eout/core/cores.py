"""How many threads this process has room for, and how many its host program wants it to use."""

import functools
import math
import os
from pathlib import Path

from eout.core import native_pools


def usable_cores() -> int:
    """Return how many cores this process may run on, or its container's quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, cpu_quota() or cores)


def allowed_threads() -> int:
    """Return how many threads a job gets unless it asks for a number.

    joblib and Dask tell their worker processes how many they may use through OMP_NUM_THREADS.
    """
    limits = usable_cores(), native_pools.setting("OMP_NUM_THREADS"), native_pools.limit()
    return min(filter(None, limits))


@functools.cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the tightest CPU quota of this process's control groups and their parents, in whole cores."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):  # A container may have its own group mounted as the top one.
            words = " ".join(_read(mount / folder / name) for name in files).split()
            if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
