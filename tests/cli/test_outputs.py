"""What commands write, and what they must leave alone."""

import datetime
import multiprocessing
import os
import signal
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eout
from eout.api.folder import check_folder
from eout.cli.main import run
from eout.table.write import write_table, writing_table

rng = np.random.default_rng(0)
TABLE = {"a": rng.normal(size=400), "b": rng.normal(size=400)}
TABLE["y"] = TABLE["a"] + rng.normal(size=400)


@pytest.fixture(scope="module")
def result():
    return eout.learn(TABLE, "y", models=["linear"])


@pytest.fixture
def command(result, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    result.save("model")
    Path("new.csv").write_text("a,b,tag\n-,-,+ve\n,,\n1,2,@name\n")

    def command(line, status=0):
        assert run(line.split()) == status
        return capfd.readouterr()

    return command


def test_each_row_is_predicted_and_the_guard_speaks(command):
    out, err = command("predict model new.csv --keep tag")
    assert [line.split(",")[0] for line in out.splitlines()] == ["tag", "'+ve", "", "'@name"]
    assert "before 2 cells" in err and "--verbatim" in err
    out, err = command("predict model new.csv --keep tag --verbatim")
    assert out.splitlines()[1].startswith("+ve,") and "apostrophe" not in err


def test_overrides_reach_the_reader(command):
    Path("odd.txt").write_bytes("Отчёт\na:b:y\n-1:2:0\n1:2:1\n".encode("cp1251"))
    options = "--separator : --encoding cp1251 --quote none --header 2 --missing -1"
    odd, plain = (command(f"predict model {rest}").out.split() for rest in (f"odd.txt {options}", "new.csv"))
    assert odd[2] == plain[3]
    assert odd[1] != command(f"predict model odd.txt {options}0").out.split()[1]
    assert '"rows": 2' in command(f"evaluate model odd.txt {options} --json").out


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet", "out.xlsx"])
def test_predict_replaces_only_its_own_output(name, command):
    write_table({"prediction": np.arange(3), "mine": np.arange(3)}, Path(name))
    before = Path(name).read_bytes()
    assert "--overwrite" in command(f"predict model new.csv --out {name}", 2).err
    assert Path(name).read_bytes() == before
    for more in ("--overwrite", "--explain --keep tag", ""):
        command(f"predict model new.csv --out {name} {more}")


@pytest.mark.parametrize("name", ["model.eout", "result.json", "report.html", "looks.json"])
def test_a_model_is_not_saved_over_someone_elses_file(name, result, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(eout.InputError, match=f"{name} .* --overwrite"):
        result.save(tmp_path)
    assert os.listdir(tmp_path) == [name]
    result.save(tmp_path, overwrite=True)
    result.save(tmp_path)


def test_a_model_of_another_target_or_table_stays(tmp_path):
    write_table(TABLE, tmp_path / "sales.csv")
    eout.learn(tmp_path / "sales.csv", "y", models=["linear"], out=tmp_path)
    same = {"target": "y", "title": "sales.xlsx", "names": ["a", "b", "c", "y"]}
    check_folder(tmp_path, [], **same)
    for other in ({"target": "b"}, {"title": "costs.csv"}, {"names": ["p", "q", "y"]}):
        with pytest.raises(eout.InputError, match=r"another (target|table)"):
            check_folder(tmp_path, [], **same | other)
        check_folder(tmp_path, [], **same | other, overwrite=True)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("cluster t.csv --k 2", "clusters.csv"),
        ("cluster t.csv --k 2", "report.html"),
        ("lesson hoeffding", "hoeffding.html"),
        ("demo", "eout-demo-tumours.csv"),
    ],
)
def test_other_commands_leave_foreign_files(line, name, command):
    write_table(TABLE, Path("t.csv"))
    Path(name).write_text("mine\n")
    assert "--overwrite" in command(f"{line} --out .", 2).err
    assert Path(name).read_text("utf-8") == "mine\n"


def test_keys_come_back_whole(command):
    keys = {"key": [b"\xff\x00", b"text", None], "id": [2**62 + 1, None, 2**62 + 3]}
    pq.write_table(pa.table({**keys, "a": [1, 2, 3], "b": [1, 2, 3]}), "new.parquet")
    command("predict model new.parquet --keep key --keep id --out out.parquet")
    assert pq.read_table("out.parquet", columns=list(keys)).to_pydict() == keys
    assert f"0xff00,{2**62 + 1}," in command("predict model new.parquet --keep key --keep id").out


def test_a_sheet_keeps_the_moment_of_a_zoned_time(tmp_path):
    moment = datetime.datetime.fromisoformat("2024-03-01T09:30+05:30")
    write_table({"at": np.array([moment])}, tmp_path / "out.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A2"]
    assert datetime.datetime.fromisoformat(cell.value) == moment


@pytest.mark.posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_killed_writer_leaves_nothing(tmp_path):
    def write_until_killed():
        with writing_table(tmp_path / "out.csv") as write:
            write({"a": np.arange(9000)})
            os.kill(os.getpid(), signal.SIGKILL)

    (stale := tmp_path / ".other.csv.0.eout-partial").touch()
    os.utime(stale, (0, 0))
    child = multiprocessing.get_context("fork").Process(target=write_until_killed)
    child.start()
    child.join()
    assert (child.exitcode, os.listdir(tmp_path)) == (-signal.SIGKILL, [])
