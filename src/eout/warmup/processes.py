"""Run the exercises in processes of their own, since compiling holds the GIL."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from eout.core.errors import InputError
from eout.core.text import counted
from eout.warmup.exercises import EXERCISES

# The second pass proves that the cache works. A third repairs entries that two processes wrote at once.
MOST_PASSES = 3
ADVICE = "Set NUMBA_CACHE_DIR to a folder that you can write to, now and whenever eout runs."


def cache_folder() -> Path:
    """Return the folder under which compiled kernels are kept, or say why none will be."""
    import numba

    from eout.core.simd.vecmath import exp64

    if numba.config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT is set, so nothing can be compiled.")
    asked, path = numba.config.CACHE_DIR, None
    with suppress(RuntimeError):  # Numba finds nowhere to write.
        path = numba.njit(exp64.py_func, cache=True).stats.cache_path  # type: ignore[attr-defined]
    if path is None or not path.startswith(asked):
        raise InputError(f"Cannot write the compile cache{f' in {asked}' if asked else ''}. {ADVICE}")
    return Path(path).absolute().parents[Path(path).name == "__pycache__"]


def fill_cache(n_processes: int, report: Callable[[str], None]) -> int:
    """Compile what the cache lacks, and return how many kernels that was."""
    folder, waiting, total = cache_folder(), list(EXERCISES), 0
    for number in range(MOST_PASSES):
        counts = {}
        for name, count in _run_all(waiting, n_processes):
            counts[name] = count
            did = f"compiled {counted(count, 'kernel')}" if count else "all in the cache"
            report(f"{'Checked' if number else 'Ran'} {len(counts)} of {len(waiting)}, {name}: {did}")
        total += sum(counts.values())
        if not (waiting := [name for name in waiting if counts[name]]):
            return total
    raise InputError(
        f"The compile cache in {folder} does not keep what is written. Is the disk full? {ADVICE}"
    )


def _run_all(names: Sequence[str], n_processes: int) -> Iterator[tuple[str, int]]:
    """Yield each exercise as it ends, with the number of kernels that it compiled."""
    waiting = list(names)
    running: dict[str, tuple[subprocess.Popen[bytes], IO[bytes]]] = {}
    with ExitStack() as stack:
        while waiting or running:
            while waiting and len(running) < n_processes:
                name, output = waiting.pop(0), stack.enter_context(tempfile.TemporaryFile())
                command = [sys.executable, "-P", "-m", "eout.warmup", name]
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
                stack.callback(process.wait)
                stack.callback(process.kill)
                running[name] = process, output
            time.sleep(0.05)
            for name in [name for name, (process, _) in running.items() if process.poll() is not None]:
                process, log = running.pop(name)
                log.seek(0)
                said = os.fsdecode(log.read())
                if process.returncode:
                    raise RuntimeError(
                        f"Compiling for {name} ended with status {process.returncode}.\n{said}"
                    )
                yield name, int(said.split()[-1])
