"""Notice when the threads of a spin pool only take turns on a few cores, and use fewer for a while."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

LEAST_SECONDS = 0.05 if sys.platform == "win32" else 0.004  # Windows counts CPU time in ticks of 16 ms.
CROWDED = 3  # Threads to a core.
RESPITE = 20  # How many times as long as it took to notice.


class Crowding:
    """Sharing a tree costs work for each thread, which is wasted on threads that do not run at once."""

    def __init__(self) -> None:
        self.cores, self.until = 1, 0.0
        self.is_sure = False  # Whether the last long call had the cores that it asked for.

    def allows(self, threads: int) -> int:
        return min(threads, self.cores) if time.monotonic() < self.until else threads

    def is_trying(self, threads: int) -> bool:
        """Say whether the next call should be short, since it may show that the cores are crowded."""
        return threads > CROWDED and not self.is_sure and time.monotonic() >= self.until

    @contextmanager
    def watching(self, threads: int) -> Iterator[None]:
        """Members of a spin pool never sleep, so CPU time over wall time is the number of cores they had."""
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        if threads > CROWDED and wall >= LEAST_SECONDS:
            self.is_sure = CROWDED * max(cpu / wall, 1) >= threads
            if not self.is_sure:
                self.cores, self.until = max(1, round(cpu / wall)), time.monotonic() + min(RESPITE * wall, 5)
