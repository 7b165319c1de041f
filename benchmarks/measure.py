"""Time a call, and do a workload's steps in a worker."""

import pickle
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.workload import load_family

MIN_REPEATS, MAX_REPEATS = 3, 2000
LONG = 1.0  # Seconds of timed calls, after which fewer than MIN_REPEATS will do.


def time_once(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = call()
    return time.perf_counter() - start, answer


def time_repeats(call: Callable[[], Any], seconds: float) -> dict[str, float]:
    """Return the median time of a call that has been made before, repeated for about `seconds`."""
    times, total = [], 0.0
    while len(times) < MAX_REPEATS and total < (seconds if len(times) >= MIN_REPEATS else max(seconds, LONG)):
        times.append(time_once(call)[0])
        total += times[-1]
    return {"seconds": statistics.median(times), "calls": len(times)}


def store_data(memory: SimpleNamespace, family: str, name: str, store: Path) -> None:
    with store.open("wb") as file:
        pickle.dump(load_family(family)[name].data(), file, protocol=4)


def prepare(memory: SimpleNamespace, family: str, name: str, store: Path, contender: str) -> None:
    tempfile.tempdir = str(store.parent)  # The run removes this folder, which a killed process cannot.
    memory.workload = load_family(family)[name]
    with store.open("rb") as file:
        memory.data = pickle.load(file)
    memory.call = memory.workload.contenders[contender](memory.data)


def warm_up(memory: SimpleNamespace) -> dict[str, float]:
    first, memory.answer = time_once(memory.call)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"first": first, "peak_mb": round(peak)}


def measure(memory: SimpleNamespace, seconds: float) -> dict[str, float]:
    times = time_repeats(memory.call, seconds)
    return times | {"loss": float(memory.workload.loss(memory.data, memory.answer))}
