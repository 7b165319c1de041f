import json
import subprocess
import sys

import pytest

# The command itself, on the exercise that compiles least.
WARM = """
from eout.cli.main import main
from eout.warmup.exercises import EXERCISES
for name in set(EXERCISES) - {"features"}:
    del EXERCISES[name]
main()
"""


@pytest.fixture
def warm(monkeypatch):
    def warm(cache):
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(cache))
        return subprocess.run([sys.executable, "-c", WARM, "warm"], capture_output=True, text=True)

    return warm


def test_the_exercises_leave_nothing_for_other_jobs_to_compile(pytestconfig):
    probe = subprocess.run(
        [sys.executable, "-m", "tests.warmup.probe"],
        capture_output=True,
        text=True,
        cwd=pytestconfig.rootpath,
    )
    assert probe.returncode == 0, probe.stderr
    assert json.loads(probe.stdout) == {"unreached": [], "needed later": []}


def test_a_second_process_compiles_nothing(warm, tmp_path):
    ended = warm(tmp_path)
    assert ended.returncode == 0, ended.stderr
    ran, checked = ended.stderr.splitlines()[1:]
    assert "features: compiled" in ran
    assert checked == "Checked 1 of 1, features: all in the cache"
    assert f"under {tmp_path} is complete" in ended.stdout
    assert list(tmp_path.glob("*/*.nbc"))


def test_a_cache_that_cannot_be_written_is_an_error(warm, tmp_path):
    (tmp_path / "file").touch()
    ended = warm(tmp_path / "file" / "cache")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert ended.stderr.startswith(f"Error: Cannot write the compile cache in {tmp_path}")
