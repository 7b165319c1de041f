import json
import subprocess
import sys

import pytest

import eout
from eout.cli.main import run
from tests.made_up import customers
from tests.model.samples import SAMPLES

HOSTILE = "[red]plan\x1b[2J\u202e"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspected")
    table = customers(300).rename(columns={"plan": HOSTILE}).replace("yes", "\x1b]0;yes\x07")
    eout.learn(table, "churn", drop=["spend"], cost=(3, 1), models=["linear"], out=folder)
    return folder


def test_json_holds_what_the_model_needs_and_what_was_promised(folder, capsys):
    assert run(["inspect", str(folder), "--json"]) == 0
    facts, result = (
        json.loads(capsys.readouterr().out),
        json.loads((folder / "result.json").read_text("utf-8")),
    )
    assert (facts["format_version"], facts["eout"], facts["unchanged"]) == (2, eout.__version__, True)
    for key in "id", "target", "classes", "positive", "threshold", "test", "findings", "command":
        assert facts[key] == result[key]
    columns = {column["name"]: column for column in facts["columns"]}
    assert list(columns) == [column["name"] for column in result["columns"] if column["used"]]
    assert columns[HOSTILE]["labels"] == ["basic", "plus", "pro"]
    assert [part["kind"] for member in facts["members"] for part in member["parts"]] == ["linear"]


def test_text_stays_text(folder, capsys):
    assert run(["inspect", str(folder)]) == 0
    text = " ".join(capsys.readouterr().out.split())
    assert text.isprintable()
    for words in "[red]plan", "'income': number; had gaps", "For new rows", "--cost 3:1":
        assert words in text
    assert text.count("from a probability of 0.25 up") == 1


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.stem)
def test_old_files_are_described_and_a_changed_model_is_pointed_out(sample, capsys):
    assert run(["inspect", str(sample)]) == 0
    is_pooled_from_several_studies = len(eout.load(sample).ensemble.members) > 1
    assert ("does not match its id" in capsys.readouterr().out) == is_pooled_from_several_studies


def test_the_compiler_is_not_even_imported():
    command = [sys.executable, "-X", "importtime", "-m", "eout", "inspect", SAMPLES[0]]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "trees (" in ended.stdout
    assert [name for name in ("numba", "scipy", "polars") if f" {name}\n" in ended.stderr] == []
