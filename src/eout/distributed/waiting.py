"""Waiting on a cluster. Left to itself, Dask would wait for ever for workers that it has paused."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from eout.core.context import Context
from eout.core.errors import InputError

R = TypeVar("R")

POLL_SECONDS = 0.5
PAUSE_SECONDS = 30.0  # A paused worker goes on within seconds if it has anything to spill.


class WorkerInfo(NamedTuple):
    threads: int
    memory_limit: int  # 0 if it has none.
    is_paused: bool


def list_workers(client: Any) -> dict[str, WorkerInfo]:
    """Return the workers that are not on their way out, by address."""
    if client.status != "running":
        raise ConnectionError("The Dask scheduler went away.")
    found = client.scheduler_info(n_workers=-1).get("workers", {})
    return {
        address: WorkerInfo(each["nthreads"], each["memory_limit"] or 0, each["status"] == "paused")
        for address, each in sorted(found.items())
        if each["status"] in ("running", "paused")
    }


class ClusterWatch:
    """Tells a cluster that is stuck from one that is busy, or whose workers are still in a batch queue."""

    def __init__(self, client: Any, context: Context) -> None:
        self.client, self.context, self.give_up = client, context, math.inf

    def check(self) -> None:
        """Call this while nothing arrives."""
        self.context.check()
        if not (workers := list_workers(self.client)):
            self.context.report("Waiting for the cluster's first worker")
        is_stuck = workers and all(worker.is_paused for worker in workers.values())
        if is_stuck and not any(self.client.call_stack().values()):
            self.give_up = min(self.give_up, time.monotonic() + PAUSE_SECONDS)
        else:
            self.give_up = math.inf
        if time.monotonic() >= self.give_up:
            raise InputError(
                f"Dask has kept every worker paused for {PAUSE_SECONDS:.0f} s, for want of memory. "
                "Free what the workers hold, or give them more."
            )


def gather(client: Any, futures: Sequence[Any], context: Context) -> list[Any]:
    """Return the results, which Dask makes again if they are lost with a worker."""
    try:
        return wait_for(in_background(client.gather, futures), ClusterWatch(client, context).check)
    except BaseException:
        client.cancel(futures)
        raise


@contextmanager
def outside_the_pool() -> Iterator[None]:
    """A fit that is itself a task, as in a search on Dask, must lend its thread to the tasks that it waits for."""
    from distributed import rejoin, secede

    try:
        secede()
    except (ValueError, KeyError):  # It is no task, or has left already.
        yield
        return
    try:
        yield
    finally:
        rejoin()


def in_background(function: Callable[..., R], *arguments: Any, **options: Any) -> Future[R]:
    """Make a call that may never return, on a thread that the program does not wait for when it ends."""
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def wait_for(future: Future[R], check: Callable[[], None]) -> R:
    """Return the result, unless `check` raises in the meantime."""
    while True:
        try:
            future.exception(POLL_SECONDS)
        except TimeoutError:
            check()
        else:
            return future.result()
