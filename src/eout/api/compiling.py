"""Compile a first study's kernels on the spare cores. Numba compiles one at a time, so this takes processes."""

import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from eout.core.context import count_threads

MOST_HELPERS = 3  # More would not shorten the longest chain of kernels.
HELPER_BYTES = 2**30  # Free memory for each, of which it takes about a third.
# With these, a study may need other kernels, runs elsewhere, or has been told what it may use.
UNUSUAL = ("models", "scheduler", "memory")


@contextmanager
def compiling_ahead(options: Mapping[str, Any]) -> Iterator[None]:
    """While the block runs, have silent helpers fill an empty compile cache for a study with these options.

    The study never depends on them: it compiles whatever they have not begun.
    """
    with ExitStack() as stack:
        n_helpers = _count_helpers(options)
        with suppress(OSError):
            for number in range(n_helpers):
                helper = stack.enter_context(_start(number, n_helpers))
                stack.callback(helper.kill)
        yield


def _count_helpers(options: Mapping[str, Any]) -> int:
    spare_cores = count_threads(options.get("jobs")) - 1
    is_python = Path(sys.executable or "").name.lower().startswith("python")  # Not a program that embeds it.
    if not (spare_cores and is_python) or any(options.get(name) is not None for name in UNUSUAL):
        return 0
    from eout.core.jit.hooks import awaits_caching
    from eout.core.memory import free_memory
    from eout.learners.trees.boosting.rounds import boost

    return min(spare_cores, MOST_HELPERS, free_memory() // HELPER_BYTES) if awaits_caching(boost) else 0


def _start(number: int, n_helpers: int) -> "subprocess.Popen[bytes]":
    import numba

    # A notebook may have changed either since it started.
    places = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        "NUMBA_CACHE_DIR": str(numba.config.CACHE_DIR),
    }
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "eout.api.first_kernels", str(number), str(n_helpers)],
        env=os.environ | places | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,  # It closes however this process ends, and the helper then leaves.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
