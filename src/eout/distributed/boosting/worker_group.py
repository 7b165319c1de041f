"""The members of one fit: Dask actors on a cluster's workers, or without a cluster, one in this process."""

import asyncio
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.boosting.shard_set import SharedConfig
from eout.distributed.boosting.store import Store
from eout.distributed.boosting.worker import LOST, BoostingWorker, Message
from eout.distributed.chunks import unique_name

FAN_OUT = 4
# A tree's trips take about as long as one thread needs for this many cells. The first member has no trips
# to wait for, so it takes that many more. A smaller table is all its own.
HEAD_START_CELLS = 6 * 10**6
POLL_SECONDS = 0.25
SPILL_SHARE = 0.6  # Of a worker's memory limit: where Dask itself starts to spill.
KERNEL_BYTES = 10**8  # What loading or compiling the kernels will add.
# What Dask raises when a worker has gone, its actor has, or the caller's own worker is closing.
GONE = OSError, KeyError, RuntimeError, CancelledError


class WorkerGroup(NamedTuple):
    """The workers of one fit, and their shares of the rows."""

    refs: list[Any]  # Tasks reach a member through its ref's `call`.
    bounds: Array  # The row at which each member's share begins, and the last one's ends.
    threads: list[int]
    lead: Callable[..., Any]  # Calls a method of the first member from the client.


@contextmanager
def start_worker_group(
    client: Any, shared_config: SharedConfig, n_rows: int, context: Context
) -> Iterator[WorkerGroup]:
    """Share the rows among the workers. Dask drops their actors at the end, or if the client dies."""
    if client is None:
        own = _LocalRef(
            BoostingWorker(
                shared_config, n_rows, Store(context.memory_allowance() / 2, None), context.threads
            )
        )
        yield WorkerGroup([own], np.array([0, n_rows]), [context.threads], own.call)
        return
    # In the order of their addresses, members of fits that run at once never wait for each other in a ring.
    workers = sorted(client.nthreads().items())
    if not workers:
        raise ConnectionError(LOST)
    head_start = min(n_rows, HEAD_START_CELLS // len(shared_config.columns.features))
    threads = dict(workers[: 1 + 2 * (n_rows - head_start) // max(1, head_start)])
    refs = [ActorRef(address, unique_name("member")) for address in threads]
    bounds = np.append(0, head_start + np.arange(1, len(refs) + 1) * (n_rows - head_start) // len(refs))

    def lead(*call: Any) -> Any:
        if actors[0].status != "finished":
            raise ConnectionError(LOST)
        # Not a task, which would wait for ever on a worker that has paused for want of memory.
        try:
            return _wait(head.answer(Message(call)).result, client, refs, context).contents
        except GONE as error:
            raise ConnectionError(LOST) from error

    actors: list[Any] = []
    try:
        for i, (ref, share) in enumerate(zip(refs, np.diff(bounds).tolist(), strict=True)):
            given = Message((shared_config, share, refs[FAN_OUT * i + 1 :][:FAN_OUT]))
            actors.append(client.submit(_Actor, given, key=ref.key, workers=[ref.address], actor=True))
        head, *_ = (_wait(actor.result, client, refs, context) for actor in actors)
        yield WorkerGroup(refs, bounds, list(threads.values()), lead)
    finally:
        client.cancel(actors)


def _wait(result: Callable[[float], Any], client: Any, refs: list["ActorRef"], context: Context) -> Any:
    """Left to itself, Dask would wait for ever for a worker that has gone."""
    while True:
        context.check()
        try:
            return result(POLL_SECONDS)
        except TimeoutError:
            if not {ref.address for ref in refs} <= client.nthreads().keys():
                raise ConnectionError(LOST) from None


class _Actor(BoostingWorker):
    def __init__(self, given: Message) -> None:
        import psutil
        from distributed import get_worker

        (shared_config, n_rows, helpers), worker = given.contents, get_worker()
        limit, used = worker.memory_manager.memory_limit, psutil.Process().memory_info().rss
        room = SPILL_SHARE * limit - used - KERNEL_BYTES if limit else Context().memory_allowance()
        # Half is left for chunks on their way, and histograms.
        store = Store(room / 2, worker.local_directory)
        starts = [functools.partial(ref.start, worker) for ref in helpers]
        super().__init__(shared_config, n_rows, store, worker.state.nthreads, starts)


@dataclass(frozen=True)
class ActorRef:
    """Where a member's actor is."""

    address: str
    key: str

    def call(self, *call: Any) -> Any:
        """Call the member from a task on any worker."""
        from distributed import get_worker

        worker = get_worker()
        if worker.address != self.address:
            return self.start(worker, *call)()
        member: Any = worker.state.actors.get(self.key)
        if member is None:
            raise ConnectionError(LOST)
        return member.answer(Message(call)).contents

    def start(self, worker: Any, *call: Any) -> Callable[[], Any]:
        """Call straight from worker to worker. Dask's own proxy opens a client there, and takes half as long again."""
        from distributed.protocol import to_serialize

        send = worker.rpc(self.address).actor_execute
        sent = send(actor=self.key, function="answer", args=[to_serialize(Message(call))])
        future = asyncio.run_coroutine_threadsafe(sent, worker.loop.asyncio_loop)

        def wait() -> Any:
            try:
                reply = future.result()
            except GONE as error:
                raise ConnectionError(LOST) from error
            if reply["status"] != "OK":
                raise reply["exception"]
            return reply["result"].contents

        return wait


class _LocalRef:
    """Stands in for an `ActorRef` where there is no cluster."""

    def __init__(self, member: BoostingWorker) -> None:
        self._member = member

    def call(self, *call: Any) -> Any:
        return self._member.answer(Message(call)).contents

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "Boosting needs Dask's threaded scheduler or a distributed.Client, not a pool of processes."
        )
