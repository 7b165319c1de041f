import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

import eout
from benchmarks.cluster_counts import as_table, cloud, separated_groups
from eout.cli.main import run

# Real prose on four topics: the docstrings in installed packages, and words that would name each.
TOPICS = {
    "filters": ("scipy", "signal/_filter_design.py", {"filter", "frequency", "analog", "digital"}),
    "strings": ("pandas", "core/strings/accessor.py", {"str", "string", "strings", "series"}),
    "scores": ("sklearn", "metrics/_classification.py", {"labels", "pred", "classification", "score"}),
    "series": ("numpy", "polynomial/chebyshev.py", {"chebyshev", "polynomial", "coefficients"}),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def essays():
    found = []
    for topic, (package, file, _) in TOPICS.items():
        source = Path(find_spec(package).origin).parent.joinpath(file).read_text(encoding="utf-8")
        found += [(topic, text) for text in re.findall(r'(?s)"""(.*?)"""', source) if len(text) > 800][:20]
    return found


def shoppers(n_rows=300):
    rng = np.random.default_rng(0)
    group = rng.choice(3, n_rows, p=[0.5, 0.3, 0.2])
    return group, pd.DataFrame(
        {
            "id": [f"C{row:04}" for row in range(n_rows)],
            "age": rng.normal(np.take([25, 45, 70], group), 2).round(),
            "spend": np.where(
                rng.random(n_rows) < 0.02, np.nan, rng.normal(np.take([50, 400, 150], group), 12).round(2)
            ),
            "plan": np.take(["basic", "gold", "basic"], group),
            "newsletter": rng.choice(["yes", "no"], n_rows),
            "joined": np.datetime64("2020-01-01") + rng.integers(900, size=n_rows),
        }
    )


def test_a_table_from_the_command_line(capsys):
    group, table = shoppers()
    table.to_csv("shop.csv", index=False)
    assert run(["cluster", "shop.csv", "--drop", "joined"]) == 0
    text = capsys.readouterr().out
    assert all(
        words in text for words in ("plan is gold: 100%, against 0%", "age is higher", "They are stable")
    )
    assert "newsletter is" not in text
    written = pd.read_csv("shop-clusters/clusters.csv")
    pd.testing.assert_frame_equal(written.drop(columns="cluster"), pd.read_csv("shop.csv"))
    assert (written["cluster"] == group).all()
    result = json.loads(Path("shop-clusters/result.json").read_text("utf-8"))
    assert result["k"] == 3
    assert [column["name"] for column in result["columns"] if not column["used"]] == ["id", "joined"]
    assert result["projection"]["cluster"] == group.tolist()
    assert list(eout.cluster("shop-clusters/clusters.csv", 2).to_table())[-2:] == [
        "earlier cluster",
        "cluster",
    ]


@pytest.mark.parametrize("k", [2, 3, 5, 9, 12])
def test_separated_groups_are_counted(k):
    assert eout.cluster(as_table(separated_groups(k, seed=k))).k == k


@pytest.mark.parametrize("kind", ["Gaussian", "uniform"])
@pytest.mark.parametrize("seed", range(6))
def test_one_cloud_has_no_clusters(kind, seed):
    found = eout.cluster(as_table(cloud(kind, seed)))
    assert found.k == 1
    assert "No clusters" in str(found)


def test_the_values_of_unrelated_discrete_columns_are_not_clusters():
    rng = np.random.default_rng(0)
    table = {
        "sex": rng.choice(["f", "m"], 900),
        "stars": rng.integers(1, 6, 900),
        "town": rng.choice(list("abcd"), 900),
    }
    assert eout.cluster(table).k == eout.cluster(table | {"height": rng.normal(size=900)}).k == 1


def test_groups_along_one_column_are_not_lost_in_noise():
    rng = np.random.default_rng(0)
    assert eout.cluster({"x": rng.normal(np.arange(480) % 6 * 10), "noise": rng.normal(size=480)}).k == 6


def test_overlapping_groups_are_found_and_called_so():
    wine = load_wine()
    found = eout.cluster(as_table(wine.data))
    assert adjusted_rand_score(wine.target, found.labels) > 0.85
    assert "overlap:" in str(found)


def test_slices_of_one_cloud_are_called_unstable():
    text = " ".join(str(eout.cluster(as_table(np.random.default_rng(0).normal(size=(300, 8))), k=4)).split())
    assert "no clusters of its own" in text
    assert "not stable" in text


def test_a_long_table_is_sampled_but_labelled_in_full_at_any_thread_count():
    group, table = shoppers(10_500)
    found = [eout.cluster(table[["age", "plan"]], jobs=jobs).to_dict() | {"seconds": 0} for jobs in (1, 2)]
    assert found[0] == found[1]
    assert found[0]["sampled_rows"] < len(table)
    assert [cluster["size"] for cluster in found[0]["clusters"]] == np.bincount(group).tolist()


@pytest.mark.parametrize("options", [[], ["--k", "4", "--lengths"]])
def test_documents_are_grouped_by_topic_and_named(essays, options):
    Path("essays").mkdir()
    for number, (topic, text) in enumerate(essays):
        Path(f"essays/{topic} {number}.txt").write_text(text, encoding=("utf-8", "utf-16")[number % 2])
    Path("essays/empty.txt").touch()
    Path("essays/photo.png").write_bytes(b"\x89PNG" + bytes(range(256)))
    for _ in range(2):  # The second run must not read the first one's output.
        assert run(["cluster", "essays", "--out", "essays/out", *options]) == 0
    written, result = (
        pd.read_csv("essays/out/clusters.csv"),
        json.loads(Path("essays/out/result.json").read_text("utf-8")),
    )
    topics = written["file"].str.split().str[0]
    assert (result["k"], len(written), len(result["notes"])) == (4, len(essays), 2)
    assert adjusted_rand_score(topics, written["cluster"]) > 0.9
    for cluster in result["clusters"]:
        topic = topics[written["cluster"] == cluster["cluster"]].mode()[0]
        assert TOPICS[topic][2] & {trait["value"] for trait in cluster["traits"]}


def test_a_text_column_is_grouped_by_topic(essays):
    topics, texts = zip(*essays, strict=True)
    found = eout.cluster({"text": list(texts)}, k=4)
    assert adjusted_rand_score(topics, found.labels) > 0.9
    assert "words in text:" in str(found)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("t.csv --k 0", "--k must be"),
        ("t.csv --k 9", "9 clusters of 6 rows"),
        ("t.csv --k 4", "4 clusters of 3 distinct rows"),
        ("t.csv --drop z", "no column 'z'"),
        ("t.csv --drop x --drop y", "no column to cluster by"),
        ("t.csv --lengths", "for a folder"),
        ("old/clusters.csv --out old", "overwrite an input"),
        ("t.csv --out fitted", "belongs to a model"),
        ("t.csv --out t.csv", "overwrite an input"),
        ("fitted", "needs at least 2"),
        ("old --drop x", "for tables"),
        ("absent.csv", "no file"),
    ],
)
def test_wrong_input(tmp_path, capsys, line, message):
    for name in "t.csv", "old/clusters.csv", "fitted/model.eout":
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("x,y\n" + "1.5,2.5\n3.5,1.5\n9.5,7.5\n" * 2)
    before = sorted(tmp_path.rglob("*"))
    assert run(["cluster", *line.split()]) == 2
    assert message in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before


def test_a_notebook_shows_progress_and_clears_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "IPython", ipython := Mock())
    eout.cluster({"x": [1.5, 2, 3, 9]}, out="out")
    shown = [call.args[0]["text/plain"] for call in ipython.display.display().update.call_args_list]
    assert (shown[0], *shown[-2:]) == ("Reading...", "Saving...", "")
