"""Time a call, and do a workload's steps in a worker."""

import pickle
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.workload import load_family

MAX_REPEATS = 2000


def time_calls(call: Callable[[], Any], seconds: float, hopeless: float) -> tuple[dict[str, float], Any]:
    """Return the first and the best time of `call`, repeated for about `seconds`, and its last answer.

    The first call may load or compile code, so another follows unless it took over `hopeless` seconds.
    """
    times: list[float] = []
    while len(times) < MAX_REPEATS:
        answer = None  # Free the last answer first, or it would count towards the peak.
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        if times[0] > hopeless or sum(times[1:]) > seconds:
            break
    return {"seconds": min(times), "first": times[0]}, answer


def store_data(memory: SimpleNamespace, family: str, name: str, store: Path) -> None:
    with store.open("wb") as file:
        pickle.dump(load_family(family)[name].data(), file, protocol=4)


def prepare(memory: SimpleNamespace, family: str, name: str, store: Path, contender: str) -> None:
    memory.workload = load_family(family)[name]
    with store.open("rb") as file:
        memory.data = pickle.load(file)
    memory.call = memory.workload.contenders[contender](memory.data)


def measure(memory: SimpleNamespace, seconds: float, hopeless: float) -> dict[str, float]:
    figures, memory.answer = time_calls(memory.call, seconds, hopeless)
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return figures | {"peak_mb": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def score(memory: SimpleNamespace) -> dict[str, float]:
    return {"loss": float(memory.workload.loss(memory.data, memory.answer))}
