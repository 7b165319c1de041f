"""A fit's members on Dask workers: how they are started, called and ended.

A member is no task, so a worker that is busy or paused still serves it. Members call each other through a
handler on the workers' own servers, and so over the cluster's ports and under its TLS.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from eout.core.context import Context
from eout.core.memory import resident_memory
from eout.distributed.boosting.shard_set import SharedConfig
from eout.distributed.boosting.store import Store
from eout.distributed.boosting.worker import BoostingWorker, LostWorker
from eout.distributed.waiting import POLL_SECONDS, WorkerInfo, wait_for

LEASE_SECONDS = 120.0  # A member whose client has been silent for so long lets go of its rows.
SPILL_SHARE = 0.6  # Of a worker's memory limit: where Dask itself starts to spill.
KERNEL_BYTES = 10**8  # What loading or compiling the kernels will add.
# What Dask raises when a worker has gone, or the caller's own worker is closing.
GONE = OSError, RuntimeError, CancelledError

_hosts: dict[str, "_Host"] = {}


@dataclass
class Message:
    """Travels as one pickle, where Dask would take a tuple or a list apart."""

    contents: Any

    def opened(self) -> Any:
        if isinstance(self.contents, Exception):
            raise self.contents
        return self.contents


@dataclass(frozen=True)
class MemberRef:
    """Where a member is."""

    address: str
    fit: str

    @property
    def key(self) -> str:
        return self.fit + self.address

    def call(self, *call: Any) -> Any:
        """Call the member from a task on any worker."""
        from distributed import get_worker

        return self.start(get_worker(), *call)()

    def start(self, worker: Any, *call: Any) -> Callable[[], Any]:
        """Call straight from worker to worker, and return what waits for the answer."""
        from distributed.protocol import to_serialize

        own = _hosts.get(self.fit + worker.address)
        if worker.address == self.address:
            sent = _answer(self.key, Message(call))
        else:
            sent = worker.rpc(self.address).eout_boosting(key=self.key, call=to_serialize(Message(call)))
        future = asyncio.run_coroutine_threadsafe(sent, worker.loop.asyncio_loop)

        def check() -> None:
            if own is not None and own.ended.is_set():
                future.cancel()
                raise LostWorker

        def wait() -> Any:
            try:
                answer = wait_for(future, check)
            except GONE as error:
                raise LostWorker from error
            return answer.opened()

        return wait


class _Host:
    """Runs a member's calls in turn, on a thread of its own."""

    def __init__(self, key: str, member: BoostingWorker) -> None:
        self.member, self.thread, self.ended = member, ThreadPoolExecutor(1), threading.Event()
        self.expiry = time.monotonic() + LEASE_SECONDS
        threading.Thread(target=self._outlive, args=[key], daemon=True).start()

    def answer(self, call: Message) -> Message:
        method, *arguments = call.contents
        try:
            return Message(getattr(self.member, method)(*arguments))
        except Exception as error:
            return Message(error.with_traceback(None))  # Its frames would keep the rows alive.

    def _outlive(self, key: str) -> None:
        while time.monotonic() < self.expiry and threading.main_thread().is_alive():
            if self.ended.wait(POLL_SECONDS):
                break
        self.ended.set()
        _hosts.pop(key, None)


def install(
    shared_config: SharedConfig,
    shares: dict[str, tuple[MemberRef, WorkerInfo, int, Sequence[MemberRef]]],
    dask_worker: Any,
) -> None:
    """Start this worker's member. `shares` gives each address its ref, its number of rows and its helpers."""
    ref, (threads, limit, _), n_rows, helpers = shares[dask_worker.address]
    room = SPILL_SHARE * limit - resident_memory() - KERNEL_BYTES if limit else Context().memory_allowance()
    store = Store(room / 2, dask_worker.local_directory)  # Half is for chunks on their way, and histograms.
    starts = [lambda *call, helper=helper: helper.start(dask_worker, *call) for helper in helpers]
    dask_worker.handlers["eout_boosting"] = answer
    _hosts[ref.key] = _Host(ref.key, BoostingWorker(shared_config, n_rows, store, threads, starts))


async def answer(key: str, call: Message) -> Any:
    from distributed.protocol import to_serialize

    return to_serialize(await _answer(key, call))


async def _answer(key: str, call: Message) -> Message:
    if (host := _hosts.get(key)) is None:  # The worker may have come back at the same address.
        return Message(LostWorker())
    return await asyncio.wrap_future(host.thread.submit(host.answer, call))


async def answer_client(ref: MemberRef, call: Message) -> Message:
    return await _answer(ref.key, call)


def stay(ref: MemberRef) -> None:
    """Last as long as the member, without taking a thread. An adaptive cluster retires no worker that runs this."""
    from distributed import secede

    if (host := _hosts.get(ref.key)) is not None:
        ended, host = host.ended, None
        secede()
        ended.wait()


def renew(fit: str, dask_worker: Any) -> None:
    if (host := _hosts.get(fit + dask_worker.address)) is not None:
        host.expiry = time.monotonic() + LEASE_SECONDS


def end(fit: str, dask_worker: Any) -> None:
    if (host := _hosts.pop(fit + dask_worker.address, None)) is not None:
        host.ended.set()
