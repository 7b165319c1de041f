import pytest


@pytest.fixture(scope="session")
def cluster():
    """Two worker processes on loopback, started once."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "2GB"}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Its status page takes any free port.
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """A client of that cluster. It is Dask's default scheduler for this test only."""
    with cluster.get_client() as client:
        client.wait_for_workers(2)
        yield client
