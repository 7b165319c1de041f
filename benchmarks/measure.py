"""The work of one child process: make a workload's data, or time one contender on it."""

import json
import pickle
import resource
import sys
import time
import warnings
from pathlib import Path

from benchmarks.workload import Workload, load_family

MAX_REPEATS = 2000


def measure(workload: Workload, contender: str, data: object, seconds: float) -> dict[str, float]:
    """Time the first call, then repeat it for about `seconds` and keep the best time."""
    call = workload.contenders[contender](data)
    times: list[float] = []
    while len(times) < MAX_REPEATS:
        answer = None  # Free the last answer first, or it would count towards the peak.
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        # One call of a very slow peer is enough. Ours always runs again, as its first may compile.
        if sum(times[1:]) > seconds or (contender != "eout" and times[0] > 5 * seconds):
            break
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {
        "seconds": min(times),
        "first": times[0],
        "peak_mb": peak / (2**20 if sys.platform == "darwin" else 2**10),
        "loss": float(workload.loss(data, answer)),
    }


def main(family: str, name: str, folder: str, contender: str = "", seconds: str = "") -> None:
    workload = load_family(family)[name]
    store = Path(folder, "data.pickle")
    if not contender:
        store.write_bytes(pickle.dumps(workload.data(), protocol=4))
        return
    warnings.simplefilter("ignore")
    with store.open("rb") as file:
        data = pickle.load(file)
    Path(folder, "result.json").write_text(json.dumps(measure(workload, contender, data, float(seconds))))


if __name__ == "__main__":
    main(*sys.argv[1:])
