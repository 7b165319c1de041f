import multiprocessing
import threading
import time

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from eout.core.context import Context, count_cores, count_threads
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


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_a_forked_child_gets_its_own_threads():
    test_tasks_run_at_once()
    child = multiprocessing.get_context("fork").Process(target=test_tasks_run_at_once)
    child.start()
    child.join(30)
    assert child.exitcode == 0


def test_blas_is_limited_until_the_last_holder_leaves():
    def blas_threads():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    np.ones((2, 2)) @ np.ones(2)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with serial_blas():
            with serial_blas():
                pass
            assert 1 in blas_threads()
        assert blas_threads() == before


def test_job_counts():
    assert count_threads(None) == count_threads(-1) == count_threads(10**6) == count_cores()
    assert count_threads(1) == count_threads(-(10**6)) == 1
    with pytest.raises(InputError, match="other than 0"):
        count_threads(0)


def test_a_job_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"The fit would need 5\.0 GB .* 1\.0 GB is free\. Sample\."):
        Context(memory=10**9).require_memory(5e9, "The fit", "Sample.")
