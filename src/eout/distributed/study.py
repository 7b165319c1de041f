"""A study's fits on a Dask cluster. Dask places the tasks; each worker is sent the training rows once."""

import contextlib
import queue
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import distributed

from eout.core.context import Context
from eout.core.errors import InputError, Stopped
from eout.core.memory import resident_memory
from eout.core.threads import serial_blas
from eout.distributed.waiting import POLL_SECONDS, ClusterWatch, WorkerInfo, list_workers
from eout.study.data.problem import Problem, SharedWork
from eout.study.selection.workers import Workers

R = TypeVar("R")

FETCH_SECONDS = 5.0
GRACE_SECONDS = 1.0  # Past a deadline, for the fits that it cut short to come back.
MOST_LOST_SENDINGS = 3
NEEDS_MEMORY = "Each worker needs about as much memory as the whole study does on one machine."

_large_fit = threading.Lock()


@dataclass(frozen=True, eq=False)
class Call:
    """One task as it travels, and as a worker runs it."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    data: str  # With a worker's address, the key under which that worker holds the training rows.
    sample_rows: int | None
    deadline: float  # On the wall clock, which machines share.
    serial: bool

    def __call__(self) -> Any:
        worker = distributed.get_worker()
        key = self.data + worker.address
        held: Any = worker.data.get(key)
        if held is None:
            return Lacking(worker.address)
        problem, limit = held.problem, held.worker.memory_limit
        if self.sample_rows is not None:
            problem = _sample_of(problem, self.sample_rows)
        threads = 1 if self.serial and not problem.is_large else held.worker.threads
        with _large_fit if problem.is_large else contextlib.nullcontext(), serial_blas():
            deadline = time.monotonic() + self.deadline - time.time()
            memory = limit - resident_memory() if limit else None
            context = Context(threads, deadline, _Released(worker, key), memory)
            try:
                return self.function(problem, *self.arguments, context)
            except Stopped as stopped:  # Dask would log it as a failure.
                return stopped


@dataclass(frozen=True, eq=False)
class Held:
    """What a worker is sent once: the training rows, and what the scheduler says of that worker."""

    problem: Problem
    worker: WorkerInfo


class Lacking(NamedTuple):
    """What a worker answers until it has been sent the training rows."""

    address: str


class Cluster(Workers):
    """Each worker holds the rows under a key of its own, since Dask discards idle copies of a shared one."""

    def __init__(self, client: distributed.Client, n_local_processes: int) -> None:
        self.client, self.name = client, f"eout-rows-{uuid.uuid4().hex}"
        self.n_local_processes = n_local_processes
        self.sent: dict[str, distributed.Future] = {}
        self.lost_sendings = 0
        self.fetch_seconds = FETCH_SECONDS

    def map(
        self,
        function: Callable[..., R],
        problem: Problem,
        tasks: Sequence[tuple[Any, ...]],
        context: Context,
        *,
        serial: bool = False,
    ) -> list[R]:
        whole, sample_rows = problem.sampled_from or (problem, None)
        deadline = time.time() + context.deadline - time.monotonic()
        calls = [Call(function, task, self.name, sample_rows, deadline, serial) for task in tasks]
        results: dict[int, R] = {}
        context.report(f"On the cluster: 0 of {len(calls)} fits, {len(problem):,} rows")
        try:
            for position, result in self._run(calls, whole, context):
                if isinstance(result, Stopped):
                    raise result
                results[position] = result
                context.report(f"On the cluster: {len(results)} of {len(calls)} fits, {len(problem):,} rows")
        except (OSError, CancelledError):
            raise InputError("The Dask scheduler went away, or cancelled the study's fits.") from None
        except distributed.KilledWorker:
            raise InputError(
                f"Several of the cluster's workers died on the same fit. {NEEDS_MEMORY}"
            ) from None
        # The cluster has let the budget pass. Here, each task at once does the least that it must.
        late = [position for position in range(len(calls)) if position not in results]
        results.update(
            zip(late, super().map(function, problem, [tasks[i] for i in late], context), strict=True)
        )
        return [results[position] for position in range(len(calls))]

    def release(self) -> None:
        """Take the rows off the workers, which also stops any fit that is still running."""
        for future in self.sent.values():
            future.release()

    def _run(self, calls: list[Call], whole: Problem, context: Context) -> Iterator[tuple[int, Any]]:
        """Yield each call's position and result as it arrives, until the deadline is well past."""
        running: dict[distributed.Future, int] = {}
        watch = ClusterWatch(self.client, context.untimed())
        done: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()

        def submit(position: int) -> None:
            future = self.client.submit(
                calls[position], key=f"eout-fit-{uuid.uuid4().hex}", priority=-position
            )
            running[future] = position
            future.add_done_callback(done.put)

        try:
            for position in range(len(calls) if time.monotonic() < context.deadline else 0):
                submit(position)
            while running and time.monotonic() < context.deadline + GRACE_SECONDS:
                context.untimed().check()
                if (arrived := self._next_result(done)) is None:
                    watch.check()
                    continue
                future, result = arrived
                position, watch = running.pop(future), ClusterWatch(self.client, context.untimed())
                if isinstance(result, Lacking):
                    self._send(whole, result.address)
                    submit(position)
                else:
                    yield position, result
        finally:
            for future in running:
                future.release()

    def _next_result(
        self, done: queue.SimpleQueue[distributed.Future]
    ) -> tuple[distributed.Future, Any] | None:
        try:
            future = done.get(timeout=POLL_SECONDS)
            return future, future.result(timeout=self.fetch_seconds)
        except TimeoutError:  # It was lost with its worker, and is being redone; or the network is slow.
            self.fetch_seconds *= 2
            future.add_done_callback(done.put)
        except queue.Empty:
            pass
        return None

    def _send(self, problem: Problem, address: str) -> None:
        if address in self.sent and self.client.who_has([self.sent[address]]).get(self.sent[address].key):
            return
        key = self.name + address
        try:
            held = Held(problem, list_workers(self.client)[address])
            self.sent[address] = self.client.scatter({key: held}, workers=[address], timeout=2)[key]
        except (OSError, KeyError):  # The worker has gone. Another will ask in its place.
            self.lost_sendings += 1
            if self.lost_sendings > MOST_LOST_SENDINGS:
                raise InputError(
                    f"The cluster's workers keep dying as they get the table. {NEEDS_MEMORY}"
                ) from None


def _sample_of(problem: Problem, n_rows: int) -> Problem:
    samples = problem.shared.get("samples", SharedWork)
    if n_rows not in samples.results:
        samples.forget()
    return samples.get(n_rows, lambda: problem.for_round(n_rows))


class _Released(threading.Event):
    """Cancels a fit once its study has let go of the rows."""

    def __init__(self, worker: distributed.Worker, key: str) -> None:
        super().__init__()
        self.worker, self.key = worker, key

    def is_set(self) -> bool:
        return super().is_set() or self.key not in self.worker.data
