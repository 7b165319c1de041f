import errno
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import eout
from eout.api import folder
from tests.made_up import noisy_line


@pytest.fixture(scope="module")
def results():
    return [eout.learn(noisy_line(seed=seed), "y", models=["linear"]) for seed in (0, 1)]


def contents(path):
    return {file.name: file.read_bytes() for file in path.iterdir() if file.name != "looks.json"}


def test_a_full_disk_leaves_the_earlier_files(results, tmp_path, monkeypatch):
    def fill_the_disk(model, file):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    results[0].save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(folder, "write_model", fill_the_disk)
    with pytest.raises(eout.InputError, match="No space left"):
        results[1].save(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("n_syncs", range(4))
@pytest.mark.posix
def test_a_kill_during_a_save_leaves_one_whole_model(results, tmp_path, n_syncs):
    def save_until_killed():
        syncs = iter(range(n_syncs))
        os.fsync = lambda _: next(syncs, None) is None and os.kill(os.getpid(), signal.SIGKILL)
        results[1].save(tmp_path)

    results[0].save(tmp_path)
    names = set(contents(tmp_path))
    child = multiprocessing.get_context("fork").Process(target=save_until_killed)
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert eout.load(tmp_path).result in [result.to_dict() for result in results]
    results[1].save(tmp_path)
    assert set(contents(tmp_path)) == names


def test_two_saves_at_once_leave_files_that_belong_together(results, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda result: result.save(tmp_path), results * 5))
    model_id = eout.load(tmp_path).result["id"]
    assert model_id in (tmp_path / "result.json").read_text("utf-8")
    assert model_id in (tmp_path / "report.html").read_text("utf-8")


def test_an_input_is_never_overwritten(tmp_path):
    noisy_line().to_json(tmp_path / "result.json", orient="records", lines=True)
    with pytest.raises(eout.InputError, match="would overwrite an input"):
        eout.learn(tmp_path / "result.json", "y", out=tmp_path)
