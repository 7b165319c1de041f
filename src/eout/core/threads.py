"""Spread work over one shared pool of Python threads. Kernels release the GIL, so they run at once."""

import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

from eout.core.context import Context

T = TypeVar("T")
R = TypeVar("R")


def map_tasks(function: Callable[[T], R], items: Iterable[T], context: Context) -> list[R]:
    """Return `[function(item) for item in items]`, computed on the context's threads.

    The calling thread works too and waits only for tasks that have begun, so calls may nest or come
    from several threads. A nested call gets whichever threads fall idle, and never adds to their number.
    """
    items = list(items)
    n_helpers = min(context.threads, len(items)) - 1
    if n_helpers < 1:
        return [_run_checked(function, item, context) for item in items]
    batch = _TaskQueue(function, items, context)
    _pool.offer(batch.help, n_helpers)
    return batch.lead()


def run_blocks(
    function: Callable[..., R], n_rows: int, *arguments: Any, block_rows: int, context: Context
) -> list[R]:
    """Call `function(start, stop, *arguments)` on each block of rows; return the results in order.

    Let the data fix `block_rows`, never the thread count. A single block runs inline.
    """

    def run(start: int) -> R:
        return function(start, min(start + block_rows, n_rows), *arguments)

    return map_tasks(run, range(0, n_rows, block_rows), context)


def _run_checked(function: Callable[[T], R], item: T, context: Context) -> R:
    context.check()
    return function(item)


class _TaskQueue(Generic[T, R]):
    """Tasks that threads claim one at a time."""

    def __init__(self, function: Callable[[T], R], items: list[T], context: Context) -> None:
        self.function: Any = function
        self.items, self.context = items, context
        self.results: list[Any] = [None] * len(items)
        self.tickets = itertools.count()
        self.errors: dict[int, BaseException] = {}
        self.helpers: list[threading.Lock] = []

    def work(self) -> None:
        while not self.errors and (index := next(self.tickets)) < len(self.items):
            try:
                self.results[index] = _run_checked(self.function, self.items[index], self.context)
            except BaseException as error:
                self.errors[index] = error
                if isinstance(error, KeyboardInterrupt):
                    self.context.cancelled.set()

    def help(self) -> None:
        with (working := threading.Lock()):
            self.helpers.append(working)
            self.work()

    def lead(self) -> list[R]:
        try:
            self.work()
            self.wait()
        except KeyboardInterrupt:
            self.context.cancelled.set()
            raise
        results, errors = self.results, self.errors
        # An unanswered offer may outlive this call, and must not keep the tasks' data alive.
        self.function, self.items, self.results = None, [], []
        if errors:
            interrupts = [error for error in errors.values() if isinstance(error, KeyboardInterrupt)]
            raise interrupts[0] if interrupts else errors[min(errors)]
        return results

    def wait(self) -> None:
        for working in self.helpers:
            with working:
                pass


class _Pool:
    """Threads that start on first need and then wait for offers of work."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.offers: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.size = 0
        self.lock = threading.Lock()

    def offer(self, work: Callable[[], None], n_threads: int) -> None:
        if self.size < n_threads:
            with self.lock:
                while self.size < n_threads:
                    threading.Thread(target=self.serve, name="eout", daemon=True).start()
                    self.size += 1
        for _ in range(n_threads):
            self.offers.put(work)

    def serve(self) -> None:
        from eout.core.native_pools import confine_thread

        while True:
            work = self.offers.get()
            confine_thread()
            work()


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.reset)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, so that our threads get the cores and sums keep one order."""
    from eout.core import native_pools  # At the top, it would be part of every kernel's cache key.

    native_pools.hold()
    try:
        yield
    finally:
        native_pools.release()
