"""From the `scheduler` option to the workers of a study."""

import asyncio
import importlib.util
import logging
import pkgutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from eout import __version__
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import listed
from eout.study.selection.workers import THREADS, Workers

CONNECT_SECONDS = 8
# By default, a local cluster drops for good a lost worker that takes over 15 s to start again.
KEEP_RESTARTING_WORKERS = {"distributed.deploy.lost-worker-timeout": "1 day"}
IGNORE_INTERRUPTS = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def workers_for(scheduler: Any, context: Context) -> Iterator[Workers]:
    """Yield this machine's threads, or a cluster. A client that the caller made is left open."""
    if scheduler is None:
        yield THREADS
        return
    if importlib.util.find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. In eout's folder, run: pip install '.[dask]'")
    from eout.distributed.study import Cluster

    with ExitStack() as stack:
        client = _connect(scheduler, stack, context)
        _require_our_version(client)
        cluster = Cluster(client, context.threads if scheduler == "local" else 0)
        stack.callback(cluster.release)
        yield cluster


def _connect(scheduler: Any, stack: ExitStack, context: Context) -> Any:
    import dask
    from distributed import Client
    from distributed.deploy import Cluster

    if isinstance(scheduler, Client):
        if scheduler.status != "running" or scheduler.asynchronous:
            raise InputError("The Dask client must be open, and not asynchronous.")
        return scheduler
    if not isinstance(scheduler, str | Cluster) or not str(scheduler).strip():
        raise InputError(
            f"--scheduler takes an address such as tcp://HOST:8786, 'local' or a Dask client, got {scheduler!r}."
        )
    context.report("Connecting to the cluster")
    if scheduler == "local":
        stack.enter_context(dask.config.set(KEEP_RESTARTING_WORKERS))
        scheduler = stack.enter_context(_start_local_cluster(context.threads))
    if isinstance(scheduler, str):
        try:
            with ThreadPoolExecutor(1) as thread:  # A notebook's own thread already runs an event loop.
                thread.submit(asyncio.run, _knock(scheduler)).result()
        except Exception as error:  # Whatever listens there may answer anything.
            raise InputError(
                f"Cannot reach a Dask scheduler at {scheduler}: {str(error).rstrip('.') or 'it did not answer'}. "
                "Give the address that `dask scheduler` prints, or --scheduler local."
            ) from None
    client = Client(scheduler, set_as_default=False)
    stack.callback(client.close, timeout=CONNECT_SECONDS)
    return client


async def _knock(address: str) -> None:
    """Ask who is there. A client would wait for ever on a port that accepts and then says nothing."""
    from distributed import Security, rpc

    async with (
        asyncio.timeout(CONNECT_SECONDS),
        rpc(address, connection_args=Security().get_connection_args("client")) as server,
    ):
        if (kind := (await server.identity())["type"]) != "Scheduler":
            raise ValueError(f"a Dask {kind.lower()} is there")


def _start_local_cluster(n_workers: int) -> Any:
    from distributed import LocalCluster

    try:
        return LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its status page is served even so.
            memory_limit=0,  # An equal share each would kill the one that holds the largest fit.
            preload=[IGNORE_INTERRUPTS],  # Ctrl-C reaches them too, and it is for this process to close them.
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        raise InputError(
            f"A local cluster did not start ({error}). Its processes import the calling script, so there "
            'the call must stand under `if __name__ == "__main__":`.'
        ) from None


def _require_our_version(client: Any) -> None:
    """Other code would fit other models, or fail to read the tasks."""
    ask = pkgutil.resolve_name, "eout:__version__"
    versions = client.run(*ask, on_error="return")
    try:
        versions["the scheduler"] = client.run_on_scheduler(*ask)
    except ImportError:
        versions["the scheduler"] = None
    if others := [
        name for name, found in versions.items() if found != __version__ and not isinstance(found, OSError)
    ]:
        raise InputError(
            f"Every machine of the cluster needs eout {__version__}. Install it on {listed(others)}."
        )
