import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from eout.core import cores, native_pools
from eout.core.context import Context, count_cores, count_threads
from eout.core.cores import usable_cores as count_real_cores
from eout.core.errors import InputError, Stopped
from eout.core.threads import map_tasks, run_blocks, serial_blas


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_blocks_cover_the_rows_in_order(threads):
    blocks = run_blocks(lambda start, stop: (start, stop), 10, block_rows=4, context=Context(threads))
    assert blocks == [(0, 4), (4, 8), (8, 10)]


def test_tasks_run_at_once():
    barrier = threading.Barrier(3, timeout=20)
    assert sorted(map_tasks(lambda _: barrier.wait(), range(3), Context(3))) == [0, 1, 2]


def test_calls_may_nest():
    context = Context(3)
    sums = map_tasks(lambda n: sum(map_tasks(abs, range(-n, 0), context)), range(30), context)
    assert sums == [n * (n + 1) // 2 for n in range(30)]


def test_an_error_in_a_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_tasks(lambda n: 1 / n, [3, 2, 0, 1], Context(2))


def test_a_passed_deadline_stops_the_work():
    with pytest.raises(Stopped, match="time"):
        map_tasks(abs, range(4), Context(2, deadline=time.monotonic() - 1))


def test_an_interrupt_cancels_the_other_tasks():
    def interrupt(_):
        raise KeyboardInterrupt

    context = Context(2)
    with pytest.raises(KeyboardInterrupt):
        map_tasks(interrupt, range(4), context)
    with pytest.raises(Stopped, match="cancelled"):
        context.check()


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_gets_its_own_threads():
    test_tasks_run_at_once()
    child = multiprocessing.get_context("fork").Process(target=test_tasks_run_at_once)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def blas_threads():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def four_cores(monkeypatch):
    for name in ("OMP", "OPENBLAS", "MKL"):
        monkeypatch.delenv(f"{name}_NUM_THREADS", raising=False)
    monkeypatch.setattr(cores, "usable_cores", lambda: 4)
    with threadpool_limits(4):
        if count_real_cores() in {pool["num_threads"] for pool in threadpool_info()} - {4}:
            pytest.skip("a library here takes no more threads than there are real cores")
        yield


def test_blas_is_limited_until_the_last_holder_leaves():
    np.ones((2, 2)) @ np.ones(2)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with serial_blas():
            with serial_blas():
                pass
            assert 1 in blas_threads()
        assert blas_threads() == before


def test_blas_gets_its_threads_back_from_another_thread_than_took_them(four_cores):
    before, first, second = blas_threads(), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(blas_threads).result() <= {1}
        other.submit(second.__exit__, None, None, None).result()
        assert blas_threads() == before
        with threadpool_limits(3):
            assert blas_threads() <= {3}


def test_a_limit_for_each_thread_is_set_on_each_and_undone(monkeypatch):
    local = threading.local()

    def set_local(threads):
        before, local.threads = getattr(local, "threads", 0), threads
        return before

    def read(_):
        barrier.wait()
        return local.threads

    mkl = type("MKL", (), {"internal_api": "mkl", "filepath": "mkl"})()
    mkl.dynlib = SimpleNamespace(MKL_Set_Num_Threads_Local=set_local)
    barrier, context = threading.Barrier(3, timeout=20), Context(3)
    monkeypatch.setattr(native_pools._pools, "per_thread", [mkl])
    with serial_blas():
        assert map_tasks(read, range(3), context) == [1, 1, 1]
    assert local.threads == 0


def test_job_counts(four_cores):
    assert count_threads(None) == count_threads(-1) == count_threads(10**6) == count_cores() == 4
    assert count_threads(1) == count_threads(-(10**6)) == 1
    with pytest.raises(InputError, match="other than 0"):
        count_threads(0)


@pytest.mark.parametrize(("text", "threads"), [("2", 2), ("3,1", 3), ("64", 4), ("0", 4), ("", 4), ("x", 4)])
def test_omp_num_threads_is_the_default(four_cores, monkeypatch, text, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert Context().threads == count_threads(None) == count_threads(-1) == threads
    assert count_threads(4) == 4


def test_threadpool_limits_are_obeyed_and_our_own_hold_is_no_limit(four_cores):
    with threadpool_limits(2):
        assert count_cores() == 2
    with serial_blas():
        assert count_cores() == 4


def test_a_variable_for_blas_alone_is_no_limit(four_cores, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("MKL_NUM_THREADS", "1")
    with threadpool_limits(1, "blas"):
        assert count_cores() == 4


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "800000 100000"}, 3),
        ("2:cpu,cpuacct:/docker/a", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_a_containers_quota_is_read(tmp_path, groups, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cores.cpu_quota(tmp_path) == quota


def test_a_job_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"The fit would need 5\.0 GB .* 1\.0 GB is free\. Sample\."):
        Context(memory=10**9).require_memory(5e9, "The fit", "Sample.")
