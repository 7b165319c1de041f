import os
import subprocess
import sys

import pytest

from eout.api import compiling
from eout.core import cores, memory
from eout.core.jit import hooks

# It needs a process of its own, in which no other test has added signatures.
JOBS_THEN_A_STUDY = """
import numba
from numba.core import compiler, typed_passes
import eout
from eout.api.first_kernels import JOBS, rounds
from tests.made_up import customers
from tests.warmup.probe import kernels

for job in JOBS:
    job()
ahead = {kernel: set(kernel.signatures) for kernel in kernels() if kernel.signatures}
eout.learn(customers(150), "churn", folds=1, jobs=1)
boost = rounds.boost  # If it came from the cache, only typing it shows which parts it calls.
boost.typingctx.refresh(), boost.targetctx.refresh()
code = compiler.run_frontend(boost.py_func)
typed_passes.type_inference_stage(boost.typingctx, boost.targetctx, code, boost.signatures[0], None)
ours = {"_search", "add_shard", "visit_blocks", "split_shard", "add_leaves", "take_steps"}
print(sorted(k.__name__ for k in ahead if k.__name__ in ours and set(k.signatures) == ahead[k]) == sorted(ours))
"""
ASK_THE_CACHE = """
import sys, tempfile
from eout.core.jit.hooks import awaits_caching
from eout.core.simd.vecmath import log64

def refuse(dir=None):
    raise PermissionError

if sys.argv[1:]:
    tempfile.TemporaryFile = refuse
print(awaits_caching(log64))
log64(2.0)
"""


@pytest.fixture
def started(monkeypatch):
    """Pretend that the cache is empty and three cores are free, and collect the helpers that start."""
    helpers, start = [], compiling._start
    monkeypatch.setattr(cores, "allowed_threads", lambda: 3)
    monkeypatch.setattr(memory, "free_memory", lambda: 2**34)
    monkeypatch.setattr(hooks, "awaits_caching", lambda kernel: True)
    monkeypatch.setattr(compiling, "_start", lambda *place: helpers.append(start(*place)) or helpers[-1])
    return helpers


def test_the_jobs_compile_the_signatures_that_a_study_uses(pytestconfig):
    said = subprocess.check_output([sys.executable, "-c", JOBS_THEN_A_STUDY], cwd=pytestconfig.rootpath)
    assert said.split() == [b"True"]


def test_helpers_end_with_a_study_that_fails(started):
    with pytest.raises(KeyboardInterrupt), compiling.compiling_ahead({}):
        raise KeyboardInterrupt
    assert [helper.returncode is not None for helper in started] == [True, True]


@pytest.mark.parametrize("options", [{"jobs": 1}, {"models": ["linear"]}, {"memory": "1GB"}])
def test_no_helper_starts_where_it_is_not_wanted(started, options):
    with compiling.compiling_ahead(options):
        assert not started


def test_a_study_goes_on_if_no_helper_can_start(started, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    with compiling.compiling_ahead({}):
        assert not started


def test_a_helper_leaves_when_its_parent_is_gone(monkeypatch, tmp_path):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    with compiling._start(0, 1) as helper:
        helper.stdin.close()
    assert helper.returncode == 0
    assert not list(tmp_path.rglob("*.nbc"))


def test_only_an_empty_cache_that_can_be_written_awaits_helpers(tmp_path):
    def awaits(*read_only):
        command = [sys.executable, "-c", ASK_THE_CACHE, *read_only]
        return b"True" in subprocess.check_output(
            command, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        )

    assert [awaits("read-only"), awaits(), awaits()] == [False, True, False]
