"""A study's fits on a Dask cluster. Dask places the tasks; each worker is sent the training rows once."""

import contextlib
import math
import queue
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import distributed

from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import serial_blas
from eout.study.problem import Problem, SharedWork
from eout.study.workers import Workers

R = TypeVar("R")

POLL_SECONDS = 0.5
PATIENCE_SECONDS = 30.0  # For a cluster without workers: a lost one is usually back in a few seconds.
MOST_LOST_SENDINGS = 3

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
        problem: Any = worker.data.get(key)
        if problem is None:
            return Lacking(worker.address)
        if self.sample_rows is not None:
            problem = _sample_of(problem, self.sample_rows)
        threads = 1 if self.serial and not problem.is_large else worker.state.nthreads
        context = Context(threads, time.monotonic() + self.deadline - time.time(), _Released(worker, key))
        with _large_fit if problem.is_large else contextlib.nullcontext(), serial_blas():
            return self.function(problem, *self.arguments, context)


class Lacking(NamedTuple):
    """What a worker answers until it has been sent the training rows."""

    address: str


class Cluster(Workers):
    """Each worker holds the rows under a key of its own, since Dask discards idle copies of a shared one."""

    def __init__(self, client: distributed.Client) -> None:
        self.client, self.name = client, f"eout-rows-{uuid.uuid4().hex}"
        self.sent: dict[str, distributed.Future] = {}
        self.lost_sendings = 0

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
        running: dict[distributed.Future, int] = {}
        done: queue.SimpleQueue[distributed.Future] = queue.SimpleQueue()
        results: dict[int, R] = {}

        def submit(position: int) -> None:
            key = f"eout-fit-{uuid.uuid4().hex}"
            future = self.client.submit(calls[position], key=key, priority=-position)
            running[future] = position
            future.add_done_callback(done.put)

        try:
            for position in range(len(calls)):
                submit(position)
            while running:
                context.report(f"On the cluster: {len(results)} of {len(calls)} fits, {len(problem):,} rows")
                future = self._wait_for(done, context)
                position, result = running.pop(future), _result_of(future)
                if isinstance(result, Lacking):
                    self._send(whole, result.address)
                    submit(position)
                else:
                    results[position] = result
        except OSError:
            raise _lost_scheduler() from None
        finally:
            for future in running:
                future.release()
        return [results[position] for position in range(len(calls))]

    def release(self) -> None:
        """Take the rows off the workers, which also stops any fit that is still running."""
        for future in self.sent.values():
            future.release()

    def _send(self, problem: Problem, address: str) -> None:
        if address in self.sent and self.client.who_has([self.sent[address]]).get(self.sent[address].key):
            return
        key = self.name + address
        try:
            self.sent[address] = self.client.scatter({key: problem}, workers=[address], timeout=2)[key]
        except (OSError, KeyError) as error:  # The worker has gone. Another will ask in its place.
            self.lost_sendings += 1
            if self.lost_sendings > MOST_LOST_SENDINGS:
                raise InputError(
                    f"The cluster's workers keep dying as they are sent the table ({error}). Each needs the "
                    "memory for all of it."
                ) from None

    def _wait_for(self, done: queue.SimpleQueue[distributed.Future], context: Context) -> distributed.Future:
        give_up = math.inf
        while True:
            context.untimed().check()
            with contextlib.suppress(queue.Empty):
                return done.get(timeout=POLL_SECONDS)
            if self.client.status != "running":
                raise _lost_scheduler()
            has_workers = bool(self.client.nthreads())
            give_up = math.inf if has_workers else min(give_up, time.monotonic() + PATIENCE_SECONDS)
            if time.monotonic() > give_up:
                raise InputError(
                    f"The Dask cluster has had no worker for {PATIENCE_SECONDS:.0f} s. Start some with `dask worker`."
                )


def _result_of(future: distributed.Future) -> Any:
    try:
        return future.result()
    except CancelledError:
        raise _lost_scheduler() from None
    except distributed.KilledWorker:
        raise InputError(
            "Several of the cluster's workers died on the same fit, most likely for want of memory. "
            "Give them more, or run without a scheduler."
        ) from None


def _lost_scheduler() -> InputError:
    return InputError("The Dask scheduler went away, or cancelled the study's fits. Nothing was saved.")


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
