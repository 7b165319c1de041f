import gc
import importlib
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from filelock import FileLock
from numba.core import caching
from numba.core.cpu import CPUTargetOptions

import eout
from eout.core.jit import fingerprint, hooks

CALLEE = """
from eout.core.jit import kernel_part

@kernel_part()
def step(x):
    return x + {}
"""
CALLER = """
from eout.core.jit import kernel_entry
from eout.made_up.callee import step

@kernel_entry
def twice(x):
    return step(step(x))
"""

# Root may write anywhere, so this refuses the probe with which Numba tests a folder, as a read-only one does.
CALL_A_KERNEL = """
import os
from numba.misc.appdirs import AppDirs
import sys, tempfile
from eout.core.context import compile_listeners

def refuse(dir=None, make=tempfile.TemporaryFile):
    if any(folder in dir for folder in sys.argv[1:]):
        raise PermissionError
    return make(dir=dir)

tempfile.TemporaryFile = refuse
AppDirs.user_cache_dir = os.environ["USER_CACHE"]  # No variable moves it on Windows.
compile_listeners.append(lambda: print("compiling"))
from eout.core.simd.vecmath import log64
log64(2.0)
"""


def test_a_read_only_cache_is_read_and_what_it_lacks_is_kept_elsewhere(tmp_path):
    def compiles(cache, *read_only):
        folders = {
            "NUMBA_CACHE_DIR": str(tmp_path / cache),
            "USER_CACHE": str(tmp_path / "user"),
        }
        command = [sys.executable, "-c", CALL_A_KERNEL, "__pycache__", *map(str, read_only)]
        return b"compiling" in subprocess.check_output(command, env=os.environ | folders)

    assert compiles("filled")
    assert not compiles("filled", tmp_path)
    assert compiles("empty", tmp_path / "empty")
    assert not compiles("empty", tmp_path / "empty")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Import a kernel afresh, as a new process would, and return its result and whether it was cached."""
    (folder := tmp_path / "made_up").mkdir()
    (folder / "caller.py").write_text(CALLER)
    monkeypatch.setattr(eout, "__path__", [*eout.__path__, str(tmp_path)])
    monkeypatch.setattr(fingerprint, "_PACKAGE", tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        fingerprint.fingerprint.cache_clear()
        hooks._cache_class.cache_clear()
        vars(eout).pop("made_up", None)
        for name in "", ".caller", ".callee":
            sys.modules.pop(f"eout.made_up{name}", None)

    def run(size=1, x=0):
        forget()
        (folder / "callee.py").write_text(CALLEE.format(size))
        importlib.invalidate_caches()
        twice = importlib.import_module("eout.made_up.caller").twice
        return twice(x), bool(twice.stats.cache_hits)

    yield run
    forget()


def test_editing_a_callee_in_another_file_recompiles(run):
    assert [run(1), run(1), run(2), run(2)] == [(2, False), (2, True), (4, False), (4, True)]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: np.random.default_rng(0).bytes(len(data)),
        lambda data: data[: len(data) // 2] + b"\xff" * 64 + data[len(data) // 2 + 64 :],
    ],
    ids=["empty", "cut short", "noise", "overwritten"],
)
def test_a_damaged_file_is_a_miss_and_is_replaced(run, tmp_path, suffix, damage):
    run()
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert [run(), run()] == [(2, False), (2, True)]


def test_a_write_that_fails_after_an_upgrade_does_not_revive_the_old_kernel(run, monkeypatch):
    def disk_full(*_):
        raise OSError("No space left on device")

    run(1)
    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_save_data", disk_full)
        assert run(2) == (4, False)
    assert [run(2), run(2)] == [(4, False), (4, True)]


def test_the_code_of_another_signature_is_a_miss(run, tmp_path):
    run(x=0), run(x=0.5)
    of_integers, of_floats = sorted(tmp_path.rglob("caller*.nbc"), key=Path.as_posix)
    of_floats.write_bytes(of_integers.read_bytes())
    assert run(x=0.5) == (2.5, False)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (caching, "InTreeCacheLocator"),
        (caching, "FunctionCache"),
        (caching.Cache, "_load_overload"),
        (caching.IndexDataCacheFile, "_dump"),
    ],
)
def test_kernels_run_without_a_hook_of_the_cache(run, monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    assert [run(1)[0], run(2)[0]] == [2, 4]


def test_kernels_run_without_the_private_options(run, monkeypatch):
    for name in "_nrt", "no_cpython_wrapper", "no_cfunc_wrapper":
        monkeypatch.delattr(next(kind for kind in CPUTargetOptions.__mro__ if name in vars(kind)), name)
    assert run() == (2, False)


def test_a_kernel_that_another_process_has_claimed_is_loaded_once_it_is_done(run, tmp_path, monkeypatch):
    run()
    [index] = tmp_path.rglob("caller*.nbi")
    finished, acquire = index.read_bytes(), FileLock.acquire
    index.unlink()

    def wait_for_the_other(lock, *arguments, **keywords):
        index.write_bytes(finished)
        return acquire(lock, *arguments, **keywords)

    monkeypatch.setattr(FileLock, "acquire", wait_for_the_other)
    assert run() == (2, True)


def test_a_claim_that_is_never_given_up_only_delays(run, tmp_path, monkeypatch):
    run(1)
    [claim] = tmp_path.rglob("caller*.nbi")
    monkeypatch.setattr(hooks, "LONGEST_WAIT", 0.05)
    with FileLock(claim.with_name("caller.twice.lock")):
        assert run(2) == (4, False)


def test_a_kernel_that_fails_to_compile_gives_up_its_claim(run, tmp_path):
    with pytest.raises(numba.TypingError):
        run(x="text")
    [folder] = tmp_path.rglob("__pycache__")
    with FileLock(folder / "caller.twice.lock", timeout=0) as claim:
        assert claim.is_locked
    assert gc.isenabled()
