"""What every solver is handed besides its data: threads, deadline, memory and progress."""

import dataclasses
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral

from eout.core.errors import InputError, Stopped

# Called just before a kernel is compiled, so that an interface can explain the wait.
compile_listeners: list[Callable[[], None]] = []


def announce_compiling() -> None:
    for listener in compile_listeners:
        listener()


def count_cores() -> int:
    """Return how many cores a job may use, within any limit that a container or a host program sets."""
    from eout.core.cores import allowed_threads  # At the top, it would be part of every kernel's cache key.

    return allowed_threads()


def count_threads(n_jobs: int | None) -> int:
    """Turn a user's `n_jobs` into a thread count: None and -1 are all that are allowed, -2 all but one.

    A positive number overrules a host program's limit, but adds no threads for cores that are not there.
    """
    from eout.core.cores import usable_cores

    if n_jobs is None:
        return count_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"The number of jobs must be a whole number other than 0, got {n_jobs!r}.")
    return min(int(n_jobs), usable_cores()) if n_jobs > 0 else max(1, count_cores() + 1 + int(n_jobs))


@dataclass(frozen=True)
class Context:
    """The resources of one job. No result may depend on `threads`."""

    threads: int = field(default_factory=count_cores)
    deadline: float = math.inf  # On the clock of time.monotonic.
    cancelled: threading.Event = field(default_factory=threading.Event)
    memory: int | None = None  # Bytes; None allows what the machine has free.
    progress: Callable[[str], None] | None = None

    def check(self) -> None:
        """Raise `Stopped` if the job should end. Solvers call this between steps."""
        if self.cancelled.is_set():
            raise Stopped("The job was cancelled.")
        if time.monotonic() > self.deadline:
            raise Stopped("The job ran out of time.")

    def serial(self) -> "Context":
        """Return the context for one of several tasks that already share the threads."""
        return self if self.threads == 1 else dataclasses.replace(self, threads=1)

    def untimed(self) -> "Context":
        """Return the context for work that must be done however late it is."""
        return dataclasses.replace(self, deadline=math.inf)

    def report(self, step: str) -> None:
        if self.progress is not None:
            self.progress(step)

    def memory_allowance(self) -> int:
        """Return how many bytes the job may still allocate."""
        if self.memory is not None:
            return self.memory
        from eout.core.memory import free_memory

        return free_memory()

    def require_memory(self, n_bytes: float, job: str, instead: str) -> None:
        """Refuse `job` before it starts if it cannot fit, saying what to do `instead`."""
        if self.memory is None and n_bytes < 2**26:  # Not worth asking the system about.
            return
        allowed = self.memory_allowance()
        if n_bytes > allowed:
            sizes = f"{n_bytes / 1e9:,.1f} GB of memory, and {allowed / 1e9:,.1f} GB is free"
            raise InputError(f"{job} would need {sizes}. {instead}")
