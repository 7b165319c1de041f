"""The manual stays true: its examples run, its links lead somewhere, and it names every option.

Doctests (`>>>`) run by themselves. Here, a page's other Python blocks and its `eout` commands run in order,
among small made-up files. README.md gives the rule for what cannot run.
"""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer.main
from scipy.io import wavfile

import eout
from eout.cli.main import app, run
from tests.made_up import customers, noisy_line

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.MULTILINE | re.DOTALL)
PLACEHOLDER = re.compile(r"(?<![\w/-])[A-Z]+\b|\[")


def examples(page):
    """Yield each Python block, and the arguments of each command."""
    for language, fenced, indented in BLOCK.findall(page.read_text(encoding="utf-8")):
        code = fenced or indented
        if ">>>" in code:
            continue
        if code.lstrip().startswith("# On "):
            compile(code if language == "python" else "", page.name, "exec")
        elif language == "python":
            yield code
        elif language in ("sh", ""):
            for line in code.replace("\\\n", "").splitlines():
                words = shlex.split(line, comments=True) if line.lstrip().startswith("eout ") else []
                if words and not PLACEHOLDER.search(" ".join(words)):
                    yield words[1:]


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


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_examples_run(page, files):
    names = {}
    for example in examples(page):
        assert "://" not in str(example), "An example that needs another machine opens with `# On ...`."
        if isinstance(example, str):
            exec(compile(example, page.name, "exec"), names)
        else:
            assert run(example) == 0, shlex.join(["eout", *example])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\(([^():#]*)#?([^():]*)\)", text):
        target = page.parent / (path or page.name)
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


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
