import gzip
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from eout.cli.main import run
from eout.lessons import LESSONS, run_lesson


def write_usps(folder, digits=(1, 5)):
    folder.mkdir()
    rng = np.random.default_rng(0)
    for name in ("zip.train", "zip.test.gz"):
        np.savetxt(folder / name, np.column_stack([np.resize(digits, 8), rng.uniform(-1, 1, (8, 256))]))
    return folder


def test_listing_names_every_lesson_and_imports_nothing_heavy():
    heavy = {"matplotlib", "numba", "numpy", "scipy", "sklearn", "jinja2"}
    code = f"import sys; from eout.cli.main import run; run(['lesson']); print({heavy} & set(sys.modules))"
    lines = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert set(LESSONS) <= {line.partition(" ")[0] for line in lines.splitlines()}
    assert "coins=1000" in lines
    assert lines.endswith("set()\n")


def test_a_lesson_prints_its_findings_and_writes_one_page(tmp_path, capsys):
    assert run(["lesson", "cocktail", "--out", str(tmp_path / "new"), "--set", "sources=2"]) == 0
    printed = capsys.readouterr()
    (page,) = (tmp_path / "new").iterdir()
    assert "2 players" in printed.out
    assert str(page) in printed.err
    html = page.read_text(encoding="utf-8")
    assert (html.count("<img "), html.count("<audio ")) == (7, 3)
    assert "eout lesson cocktail --set sources=2<" in html
    assert "def unmix_a_band" in html
    assert page.stat().st_size < 1_000_000


def test_the_seed_alone_decides_the_numbers_and_the_users_style_is_left_alone():
    before = dict(matplotlib.rcParams)
    first, again, other = (run_lesson("sampling-bias", rows=500, seed=seed).text() for seed in (1, 1, 2))
    assert first == again != other
    assert dict(matplotlib.rcParams) == before


def test_a_folders_name_appears_as_typed(tmp_path):
    page = run_lesson("digits", usps=write_usps(tmp_path / "<b>$数字"), updates=5)
    assert "8 training and 8 test images" in page.text()
    assert "&lt;b&gt;$数字" in page.html()
    assert page._repr_html_().startswith('<iframe sandbox="allow-same-origin" srcdoc="&lt;!doctype html&gt;')


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bosting", "The lessons are hoeffding,"),
        ("--set rows=5", "needs a lesson's name"),
        ("descent --set name=5", "no knob 'name'. It has rows, rate, steps, seed"),
        ("descent --set rows=1e9", "a whole number from 10 to 5,000"),
        ("descent --set rows=20.5", "a whole number"),
        ("descent --set rows", "got ''"),
        ("descent --set rate=nan", "a number from"),
        ("digits --set second=1", "different digits"),
        ("digits --set usps=", "a folder"),
        ("digits --set usps=nowhere", "holds zip.train or zip.train.gz"),
    ],
)
def test_a_wrong_call_is_explained(arguments, message, tmp_path, capsys):
    assert run(["lesson", *arguments.split(), "--out", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "content", [b"", b"plain", gzip.compress(b""), gzip.compress(b"1 2 3"), gzip.compress(b"1 " * 999)[:-9]]
)
def test_a_damaged_usps_file_is_named(content, tmp_path):
    (write_usps(tmp_path / "usps") / "zip.test.gz").write_bytes(content)
    with pytest.raises(ValueError, match=r"zip\.test\.gz"):
        run_lesson("digits", usps=tmp_path / "usps")


def test_usps_files_must_hold_both_digits(tmp_path):
    with pytest.raises(ValueError, match="include a 1 and a 5"):
        run_lesson("digits", usps=write_usps(tmp_path / "usps", digits=(1, 2)))


def test_a_file_in_place_of_the_folder_is_left_alone(tmp_path, capsys):
    (taken := tmp_path / "taken").write_text("mine")
    assert run(["lesson", "cocktail", "--out", str(taken)]) == 2
    assert "Cannot make the folder" in capsys.readouterr().err
    assert taken.read_text("utf-8") == "mine"


def test_the_manual_lists_every_lesson_with_its_knobs():
    manual = (Path(__file__).parents[2] / "docs" / "lessons.md").read_text(encoding="utf-8")
    for name, lesson in LESSONS.items():
        (line,) = (line for line in manual.splitlines() if line.startswith(f"| `{name}` |"))
        assert all(f"`{knob}`" in line for knob in lesson.knobs.keys() - {"seed"})
