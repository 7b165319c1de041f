import signal

import pytest

from eout.distributed.scheduler import KEEP_RESTARTING_WORKERS

MOST_SECONDS = 180  # Enough to compile the kernels on a busy machine.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # Its status page takes any free port.
}


@pytest.fixture(autouse=True)
def _never_hangs():
    """Dask waits for ever by default. The alarm rings again, in case the cleaning up hangs too."""
    if not hasattr(signal, "SIGALRM"):
        yield
        return
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"No end after {MOST_SECONDS} s."))
    signal.setitimer(signal.ITIMER_REAL, MOST_SECONDS, 30)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, before)


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, started once. One that a test kills comes back, however slowly."""
    dask, distributed = pytest.importorskip("dask"), pytest.importorskip("distributed")
    with (
        dask.config.set(KEEP_RESTARTING_WORKERS),
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, memory_limit="2GB", **LOOPBACK
        ) as cluster,
    ):
        yield cluster


@pytest.fixture
def client(cluster):
    """A client of that cluster. It is Dask's default scheduler for this test only."""
    with cluster.get_client() as client:
        client.wait_for_workers(2, timeout=MOST_SECONDS / 2)
        yield client


@pytest.fixture
def threaded_client():
    """Makes a client of a cluster of its own, whose workers are in this process and so start at once."""
    distributed = pytest.importorskip("distributed")
    return lambda n_workers, threads=1: distributed.Client(
        n_workers=n_workers, threads_per_worker=threads, processes=False, protocol="tcp", **LOOPBACK
    )
