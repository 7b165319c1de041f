import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest

import eout
from tests.made_up import noisy_line

MODELS = ["linear", "polynomial", "neighbors", "boosting", "blend"]


def curved(n_rows, classes=False):
    table = noisy_line(n_rows, noise=0.5)
    y = table.y + np.sin(3 * table.x0) + table.x1 * table.x2
    return table.assign(y=y > 0 if classes else y, town=np.arange(n_rows) % 7)


def assert_same_study(here, there, table):
    assert there.to_dict()["id"] == here.to_dict()["id"]
    for key in "chosen", "learning_curve":
        assert there.to_dict()[key] == here.to_dict()[key]
    np.testing.assert_array_equal(there.model.predict(table), here.model.predict(table))


def test_a_cluster_gives_the_local_model(client):
    table = curved(1000, classes=True)
    here, there = (eout.learn(table, "y", models=MODELS, scheduler=each) for each in (None, client))
    assert_same_study(here, there, table)
    assert client.status == "running"


def test_each_worker_gets_the_rows_once_and_keeps_nothing(client, monkeypatch):
    table, receivers, scatter = curved(21_000), [], client.scatter

    def counted_scatter(*arguments, workers, **options):
        receivers.extend(workers)
        return scatter(*arguments, workers=workers, **options)

    monkeypatch.setattr(client, "scatter", counted_scatter)
    options = {"models": ["linear", "polynomial"], "keep_sealed": True}
    there = eout.learn(table, "y", scheduler=client, **options)
    assert_same_study(eout.learn(table, "y", **options), there, table)
    assert sorted(receivers) == sorted(client.nthreads())
    for _ in range(200):
        if not any(client.has_what().values()):
            break
        time.sleep(0.05)
    assert not any(client.has_what().values())


@pytest.mark.posix
def test_a_worker_killed_midway_changes_nothing(client):
    table, victims = curved(1000), []

    def kill_one(step):
        if step.startswith("On the cluster") and not step.startswith("On the cluster: 0") and not victims:
            victims.append(min(client.run(os.getpid).values()))
            os.kill(victims[0], signal.SIGKILL)

    there = eout.learn(table, "y", models=MODELS, scheduler=client, progress=kill_one)
    assert victims[0] not in client.run(os.getpid).values()
    assert_same_study(eout.learn(table, "y", models=MODELS), there, table)


def test_the_command_starts_a_local_cluster(tmp_path):
    table = curved(300)
    table.to_parquet(tmp_path / "rows.parquet")
    fit = "fit", "rows.parquet", "--target", "y", "--models", "linear", "--scheduler", "local", "--json"
    done = subprocess.run([sys.executable, "-m", "eout", *fit], cwd=tmp_path, capture_output=True, check=True)
    assert json.loads(done.stdout)["id"] == eout.learn(table, "y", models=["linear"]).to_dict()["id"]
    assert b"Traceback" not in done.stderr


@pytest.mark.parametrize("listens", [False, True])
def test_an_unreachable_scheduler_is_a_clear_error(listens, monkeypatch):
    monkeypatch.setattr("eout.distributed.scheduler.CONNECT_SECONDS", 0.5)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        with pytest.raises(eout.InputError, match="Cannot reach a Dask scheduler at tcp://127"):
            eout.learn(curved(100), "y", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")


@pytest.mark.parametrize("scheduler", ["", 8786, "carrier-pigeon://127.0.0.1:1", "127.0.0.1:port"])
def test_what_is_no_scheduler_is_refused(scheduler):
    with pytest.raises(eout.InputError, match="scheduler"):
        eout.learn(curved(100), "y", scheduler=scheduler)


def test_a_study_waits_for_a_worker_that_is_queued(threaded_client, monkeypatch):
    monkeypatch.setattr("eout.distributed.waiting.PAUSE_SECONDS", 0.0)
    with threaded_client(0) as client:

        def start_one(step):
            if step.startswith("Waiting for"):
                client.cluster.scale(1)

        result = eout.learn(curved(100), "y", models=["linear"], scheduler=client, progress=start_one)
    assert result.to_dict()["chosen"]["family"] == "linear"


def test_workers_with_another_version_are_named(client, monkeypatch):
    monkeypatch.setattr("eout.distributed.scheduler.__version__", "0.0.1")
    with pytest.raises(eout.InputError, match=r"needs eout 0\.0\.1\. Install it on tcp://"):
        eout.learn(curved(100), "y", scheduler=client)


def test_without_dask_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(eout.InputError, match=r"pip install '.*\[dask\]'"):
        eout.learn(curved(100), "y", scheduler="local")


def test_a_budget_holds_when_no_worker_is_free():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as empty:
        result = eout.learn(curved(200), "y", scheduler=empty, budget=0.5).to_dict()
    assert result["chosen"]["family"] == "constant"
    assert any("budget" in note for note in result["notes"])


def test_a_workers_address_is_no_scheduler(client):
    with pytest.raises(eout.InputError, match="a Dask worker is there"):
        eout.learn(curved(100), "y", scheduler=min(client.nthreads()))
