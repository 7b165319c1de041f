"""The members of one fit: one on each of a cluster's workers, or without a cluster, one in this process."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.distributed.boosting import hosting
from eout.distributed.boosting.hosting import GONE, MemberRef, Message
from eout.distributed.boosting.shard_set import SharedConfig
from eout.distributed.boosting.store import Store
from eout.distributed.boosting.worker import BoostingWorker, LostWorker
from eout.distributed.chunks import unique_name
from eout.distributed.waiting import WorkerInfo, gather, in_background, list_workers, wait_for

FAN_OUT = 4
# A tree's trips take about as long as one thread needs for this many cells. The first member has no trips
# to wait for, so it takes that many more. A smaller table is all its own.
HEAD_START_CELLS = 6 * 10**6
FAREWELL_SECONDS = 5.0
WORKING_BYTES = 2 * 10**8  # For histograms, and the rows on their way.


class WorkerGroup(NamedTuple):
    """The members of one fit, and their shares of the rows."""

    refs: list[Any]  # Tasks reach a member through its ref's `call`,
    bounds: Array  # The row at which each member's share begins, and the last one's ends.
    threads: list[int]
    call: Callable[..., Any]  # and the client by giving its number to this.


@contextmanager
def start_worker_group(
    client: Any, shared_config: SharedConfig, n_rows: int, context: Context
) -> Iterator[WorkerGroup]:
    """Share the rows among the workers that there are now."""
    if client is None:
        store = Store((context.memory_allowance() - WORKING_BYTES) / 2, None)
        own = _LocalRef(BoostingWorker(shared_config, n_rows, store, context.threads))
        yield WorkerGroup([own], np.array([0, n_rows]), [context.threads], lambda _, *call: own.call(*call))
        return
    head_start = min(n_rows, HEAD_START_CELLS // len(shared_config.columns.features))
    workers = dict(_usable_workers(client, context)[: 1 + 2 * (n_rows - head_start) // max(1, head_start)])
    fit, ended = unique_name("member"), threading.Event()
    refs = [MemberRef(address, fit) for address in workers]
    bounds = np.append(0, head_start + np.arange(1, len(refs) + 1) * (n_rows - head_start) // len(refs))
    shares = {
        ref.address: (ref, workers[ref.address], share, refs[FAN_OUT * i + 1 :][:FAN_OUT])
        for i, (ref, share) in enumerate(zip(refs, np.diff(bounds).tolist(), strict=True))
    }

    def check() -> None:
        context.check()
        if not workers.keys() <= list_workers(client).keys():
            raise LostWorker

    def run(addresses: list[str], *call: Any) -> dict[str, Any]:
        sent = in_background(client.run, *call, workers=addresses)
        try:
            return wait_for(sent, check)
        except GONE as error:
            if not sent.done():
                raise
            raise LostWorker from error

    def call(number: int, *call: Any) -> Any:
        ref = refs[number]
        return run([ref.address], hosting.answer_client, ref, Message(call))[ref.address].opened()

    def tell(function: Callable[..., None]) -> None:
        with suppress(*GONE):
            present = [address for address in list_workers(client) if address in workers]
            client.run(function, fit, workers=present, on_error="ignore")

    def keep_renewing() -> None:
        while not ended.wait(hosting.LEASE_SECONDS / 6):
            in_background(tell, hosting.renew)

    stays: list[Any] = []
    try:
        run(list(workers), hosting.install, shared_config, shares)
        submit = partial(client.submit, hosting.stay, priority=10**6)
        stays += [submit(ref, key=unique_name("stay"), workers=[ref.address]) for ref in refs]
        in_background(keep_renewing)
        yield WorkerGroup(refs, bounds, [worker.threads for worker in workers.values()], call)
    finally:
        ended.set()
        wait([in_background(tell, hosting.end)], FAREWELL_SECONDS)
        for future in stays:
            future.release()


def _usable_workers(client: Any, context: Context) -> list[tuple[str, WorkerInfo]]:
    """A paused worker is short of memory, so it serves only if all are, and then keeps its rows on disk."""
    while not (workers := list_workers(client)):
        gather(
            client, [client.submit(int, pure=False)], context
        )  # An adaptive cluster grows only for a task.
    return [pair for pair in workers.items() if not pair[1].is_paused] or list(workers.items())


class _LocalRef:
    """Stands in for a `MemberRef` where there is no cluster."""

    def __init__(self, member: BoostingWorker) -> None:
        self._member = member

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._member, method)(*arguments)

    def __reduce__(self) -> NoReturn:
        raise InputError(
            "Boosting needs Dask's threaded scheduler or a distributed.Client, not a pool of processes."
        )
