"""The manual stays true: its examples run, its links lead somewhere, and it names every option.

Doctests (`>>>`) run by themselves. Here, a page's other Python blocks and its `eout` commands run in order,
among small made-up files, and each `output` block is compared with what the example before it printed.
docs/architecture.md gives the rule for what cannot run.
"""

import contextlib
import json
import math
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import pytest
import typer.main
from scipy.io import wavfile

import eout
from eout.cli.main import app, run
from tests.made_up import customers, noisy_line

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.MULTILINE | re.DOTALL)
PLACEHOLDER = re.compile(r"(?<![\w/-])[A-Z]+\b|\[")
TOKEN = re.compile(r"(\d[\d,]*(?<!,)(?:\.\d+)?)|([A-Za-z_]\w*)")
SECONDS = re.compile(r"[\d.]+ s\b")


def name_of(page):
    return page.relative_to(ROOT).as_posix().removeprefix("docs/")


def blocks(page):
    for language, fenced, indented in BLOCK.findall(page.read_text(encoding="utf-8")):
        yield language, fenced or indented


def runnable(language, code):
    """Yield a block's Python, or the arguments of each of its commands."""
    if ">>>" in code:
        return
    if code.lstrip().startswith("# On "):
        compile(code if language == "python" else "", "example", "exec")
    elif language == "python":
        yield code
    elif language in ("sh", ""):
        for line in code.replace("\\\n", "").splitlines():
            words = shlex.split(line, comments=True) if line.lstrip().startswith("eout ") else []
            if words and not PLACEHOLDER.search(" ".join(words)):
                yield words[1:]


def examples(page):
    for block in blocks(page):
        yield from runnable(*block)


def agreement(shown, printed):
    """Return the share of the shown words that were printed in that order, or that of the numbers if it is lower.

    Last digits differ between processors, so a number need only be within a tenth.
    """
    ours, theirs = (TOKEN.findall(SECONDS.sub("", text)) for text in (shown, printed))
    matcher = SequenceMatcher(None, *([word for _, word in side] for side in (ours, theirs)), autojunk=False)
    found = {i + k: theirs[j + k][0] for i, j, size in matcher.get_matching_blocks() for k in range(size)}
    words = [i in found for i, (_, word) in enumerate(ours) if word]
    numbers = [
        i in found and math.isclose(*(float(x.replace(",", "")) for x in (number, found[i])), rel_tol=0.1)
        for i, (number, _) in enumerate(ours)
        if number
    ]
    return min(np.mean(each) for each in (words, numbers) if each)


def test_agreement_forgives_only_small_changes():
    shown = "It is wrong 13.6% of the time, on 1,199 rows.\n...\nlinear 0.1 s"
    assert agreement(shown, "Saved. It is wrong 13.9% of the time, on 1,204 rows. Then linear 7.5 s") == 1
    assert agreement(shown, "It is wrong 23.6% of the time, on 1,199 rows. linear") == 0.5
    assert agreement(shown, "The error rate is 13.6%, from 1,199 rows. linear") < 0.5
    assert agreement("True", "False") == 0


@pytest.fixture(scope="session")
def example_tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    with contextlib.chdir(folder):
        runpy.run_path(str(ROOT / "docs" / "example_tables.py"), run_name="__main__")
    return folder


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"age": "tenure", "income": "charges", "churn": "Churn"}
    table = customers(260).rename(columns=names).replace({"yes": "Yes", "no": "No"})
    churn = table.drop(columns="spend").assign(phone=[f"555-{row:04}" for row in table.index])
    churn[:200].to_csv("churn.csv", index=False)
    churn[200:].to_csv("new.csv", index=False)
    Path("parts").mkdir()
    for part in range(2):
        churn[:200][part::2].to_parquet(f"parts/{part}.parquet", index=False)
    noisy_line(200).rename(columns={"y": "price"}).to_csv("houses.csv", index=False)
    for seed, name in enumerate(["train.dat", "test.dat"]):
        np.savetxt(name, noisy_line(100, seed=seed, classes=True).replace({"y": {0: -1}}))
    sounds = np.random.default_rng(0).laplace(size=(8000, 2)) @ [[1, 0.5], [0.4, 1]]
    wavfile.write("mix.wav", 8000, (1000 * sounds).astype(np.int16))


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=name_of)
def test_examples_run_and_print_what_is_shown(page, files, example_tables, capfd):
    shutil.copytree(example_tables, ".", dirs_exist_ok=True)
    names, printed = {}, ""
    for language, code in blocks(page):
        if language == "output":
            assert agreement(code, printed) >= 0.8, f"The page shows:\n{code}\nIt printed:\n{printed}"
        for example in runnable(language, code):
            assert "://" not in str(example), "An example that needs another machine opens with `# On ...`."
            if isinstance(example, str):
                exec(compile(example, page.name, "exec"), names)
            else:
                assert run(example) == 0, shlex.join(["eout", *example])
            printed = capfd.readouterr().out


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\(([^():#]*)#?([^():]*)\)", text):
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_site_builds_with_every_page_in_its_menu_and_its_search(tmp_path):
    pytest.importorskip("mkdocs")
    build = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", str(tmp_path)]
    done = subprocess.run(build, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    entries = json.loads((tmp_path / "search" / "search_index.json").read_text("utf-8"))["docs"]
    text = " ".join(entry["text"] for entry in entries)
    for words in [
        "AutoML",
        "confidence interval",
        "hyperparameter",
        "leakage",
        "feature importance",
        "time series",
    ]:
        assert words in text


def test_the_readme_leads_to_every_page():
    linked = re.findall(r"\]\(docs/([^#)]+)", (ROOT / "README.md").read_text("utf-8"))
    assert set(map(name_of, PAGES)) - set(linked) == {"README.md", "index.md"}


def test_every_benchmark_is_listed():
    page, folder = (ROOT / "docs" / "benchmarks.md").read_text("utf-8"), ROOT / "benchmarks"
    scripts = {path.stem for path in folder.glob("[!_]*.py") if '"__main__"' in path.read_text("utf-8")}
    scripts |= {path.parent.name for path in folder.glob("*/__main__.py")}
    assert scripts - set(re.findall(r"^\| `benchmarks\.(\w+)", page, re.MULTILINE)) == {"worker"}


def test_the_reference_has_every_command_and_option():
    sections = re.split(r"^## eout (\w+)$", (ROOT / "docs" / "command.md").read_text("utf-8"), flags=re.M)
    documented = dict(zip(sections[1::2], sections[2::2], strict=True))
    commands = typer.main.get_command(app).commands
    assert set(documented) == set(commands)
    for name, command in commands.items():
        options = {word for option in command.params for word in option.opts if word.startswith("--")}
        assert options - set(re.findall(r"--[\w-]+", documented[name])) == set(), name


@pytest.mark.filterwarnings("ignore:The classes are perfectly separable")
def test_the_homework_calls_fit_and_have_what_the_table_says_to_read():
    text = (ROOT / "docs" / "lessons.md").read_text("utf-8").partition("## Checking homework")[2]
    rows = re.findall(r"\| `([A-Z]\w+\(.*\))` \| (.*) \|", text)
    assert len(rows) > 10
    table = noisy_line(40, 2, classes=True, noise=0).to_numpy()
    names = {name: getattr(eout, name) for name in re.findall(r"[A-Z]\w+(?=\()", str(rows))}
    for call, to_read in rows:
        fitted = eval(call, {**names, "np": np, "lam": 2}).fit(table[:, :-1], table[:, -1])
        assert [name for name in re.findall(r"`(\w+)`", to_read) if not hasattr(fitted, name)] == []
