import contextlib
import io
import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

import eout
from eout.cli.main import main, run
from tests.made_up import customers, noisy_line
from tests.model.samples import NEW_ROWS, SAMPLES

EOUT = [sys.executable, "-m", "eout"]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(300).to_csv("churn.csv", index=False)
    return tmp_path


@pytest.fixture
def command(capfd):
    def command(line, status=0):
        assert run(line.split()) == status
        return capfd.readouterr()

    return command


def test_fit_predict_and_evaluate(here, command):
    out, err = command("fit churn.csv --target Churn --drop spend --models linear,additive")
    assert "For new rows like these, expect it to be wrong" in out
    assert "churn-eout" in err
    new = customers(80, seed=1).sample(frac=1, random_state=0)
    new.to_csv("new.csv", index=False)
    table = pd.read_csv(
        io.StringIO(command("predict churn-eout/model.eout new.csv --keep plan --threshold 0.2").out)
    )
    positive = eout.load("churn-eout").result["positive"]
    assert list(table) == ["customer_id", "plan", "prediction", "p_no", "p_yes"]
    assert table.customer_id.tolist() == new.customer_id.tolist()
    assert ((table.prediction == positive) == (table[f"p_{positive}"] >= 0.2)).all()
    assert json.loads(command("evaluate churn-eout new.csv --json").out)["test"]["rows"] == 80


def test_explain_names_the_strongest_columns(here, command):
    command("fit churn.csv --target spend --drop churn --models additive")
    table = pd.read_csv(io.StringIO(command("predict churn-eout churn.csv --explain").out))
    assert (table.push_1.abs() >= table.push_2.abs()).all()
    assert table.push_1[table.reason_1 == "plan = pro"].min() > 0


def test_json_is_all_that_standard_output_holds_and_its_command_repeats_the_study(here, command):
    result = json.loads(
        command("fit churn.csv --target spend --models linear --type age=number --seed 3 --json").out
    )
    assert result == json.loads((here / "churn-eout" / "result.json").read_text("utf-8"))
    assert json.loads(command(result["command"].removeprefix("eout") + " --json").out)["id"] == result["id"]
    command("predict churn-eout churn.csv --out scored.parquet")
    assert list(pd.read_parquet("scored.parquet")) == ["customer_id", "prediction", "low", "high"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit missing.csv --target y", "missing.csv"),
        ("fit churn.csv --target chrun", "Did you mean 'churn'?"),
        ("fit empty.csv --target y", "empty"),
        ("fit constant.csv --target y", "every"),
        ("fit churn.csv --target churn --out churn.csv", "overwrite an input"),
        ("predict churn.csv churn.csv", "is damaged or is not an eout model"),
        ("predict missing.eout churn.csv", "Cannot open the model"),
        ("predict missing.eout churn.csv --out churn.csv", "overwrite an input"),
        ("plan", "--precision"),
    ],
)
def test_wrong_input_gets_one_message(here, command, line, message):
    (here / "empty.csv").touch()
    noisy_line().assign(y=1).to_csv("constant.csv", index=False)
    before = set(here.iterdir())
    out, err = command(line, status=2)
    [error] = [line for line in err.splitlines() if not line.endswith("...")]
    assert error.startswith("Error: ")
    assert message in error
    assert (out, set(here.iterdir())) == ("", before)


def test_a_pattern_that_the_shell_expanded_gets_a_hint(command):
    assert "pattern in quotes" in command("fit a.parquet b.parquet --target y", status=2).err


def test_plan(command):
    assert json.loads(command("plan --precision 0.05 --json").out) == {
        "rows": {"exact": 402, "hoeffding": 738}
    }
    assert "4.3%" in command("plan --rows 1000 --vc-dimension 3").out


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *EOUT[1:], "--help"], capture_output=True, text=True
    )
    assert "predict" in imports.stdout
    assert [name for name in ("numpy", "numba", "sklearn", "polars") if f" {name}\n" in imports.stderr] == []


def test_demo_and_then_nothing_more_to_compile(here, command):
    assert "expect it to be wrong" in command("demo").out
    again = subprocess.run([*EOUT, "demo"], capture_output=True, text=True, check=True)
    assert "Compiling" not in again.stderr


@pytest.mark.posix
def test_an_interrupt_while_compiling_leaves_the_earlier_model(here, command):
    command("fit churn.csv --target churn --models linear")
    before = (here / "churn-eout" / "model.eout").read_bytes()
    cold = {**os.environ, "NUMBA_CACHE_DIR": str(here / "cache")}
    with subprocess.Popen(
        [*EOUT, "fit", "churn.csv", "--target", "churn"], stderr=subprocess.PIPE, env=cold
    ) as fit:
        assert any(b"Compiling" in line for line in fit.stderr)
        fit.send_signal(signal.SIGINT)
        rest = fit.stderr.read()
    assert (fit.returncode, rest.splitlines()[-1], b"Traceback" in rest) == (130, b"Interrupted.", False)
    assert (here / "churn-eout" / "model.eout").read_bytes() == before


def test_a_closed_pipe_ends_the_command_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    rows = SAMPLES[0].with_name("new_rows.json")
    for arguments in ["predict", SAMPLES[0], rows], ["--help"]:
        ended = subprocess.run([*EOUT, *arguments], stdout=writer, stderr=subprocess.PIPE, text=True)
        assert (ended.returncode, "Error" in ended.stderr) == (141, False)
    os.close(writer)


def test_a_closed_socket_is_not_fatal_and_a_clusters_exit_handlers_run():
    script = """
import atexit, socket, sys
from eout.cli.main import app, main

@app.command()
def talk():
    sys.modules["distributed"] = sys
    atexit.register(print, "closed", flush=True)
    near, far = socket.socketpair()
    far.close()
    try:
        near.send(b"?")
    except BrokenPipeError:
        print("survived")

main()
"""
    ended = subprocess.run([sys.executable, "-c", script, "talk"], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.split()) == (0, ["survived", "closed"])


def test_another_program_may_call_main_and_capture_its_output(monkeypatch):
    rows = SAMPLES[0].with_name("new_rows.json")
    monkeypatch.setattr(sys, "argv", ["eout", "predict", str(SAMPLES[0]), str(rows)])
    with contextlib.redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit) as ended:
        main()
    assert (ended.value.code, len(output.getvalue().splitlines())) == (0, 1 + len(NEW_ROWS))
