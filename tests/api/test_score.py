"""`eout.score` against scikit-learn and SciPy, on each form that predictions come in."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics as reference

import eout
from eout.api import scores
from eout.cli.main import run
from tests.api.test_streaming import leaves
from tests.table.helpers import in_small_batches


def two_classes(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n_rows)
    table = pd.DataFrame({"y": (rng.random(n_rows) < 1 / (1 + np.exp(1 - 2 * x))).astype(int)})
    table["good"] = (1 / (1 + np.exp(1 - 2 * x))).round(5)
    table["poor"] = (1 / (1 + np.exp(1 - 2 * x + rng.normal(0, 2, n_rows)))).round(2)
    return table.assign(w=rng.uniform(0.5, 2, n_rows).round(2), shop=rng.choice(list("abc"), n_rows))


def three_classes(n_rows=400):
    rng = np.random.default_rng(0)
    p = rng.dirichlet([0.6] * 3, n_rows)
    y = np.array(["ant", "bee", "cat"])[(rng.random((n_rows, 1)) > p.cumsum(axis=1)).sum(axis=1)]
    return pd.DataFrame({"y": y, "p_cat": p[:, 2], "p_ant": p[:, 0], "p_bee": p[:, 1]}), p


def estimates(table, prediction, **options):
    [found] = eout.score(table, "y", prediction, **options).to_dict()["scores"]
    return {name: score["estimate"] for name, score in found["metrics"].items()}


@pytest.mark.parametrize("weight", [None, "w"])
def test_probabilities_of_two_classes_score_as_in_scikit_learn(weight):
    table = two_classes()
    table.loc[table.y.idxmax(), "poor"] = 0.0
    y, p, w = table.y, table.poor, {"sample_weight": weight and table.w}
    false_alarms, recall, _ = reference.roc_curve(y, p, **w)
    assert estimates(table, "poor", weight=weight) == pytest.approx(
        {
            "error_rate": reference.zero_one_loss(y, p > 0.5, **w),
            "balanced_error": 1 - reference.balanced_accuracy_score(y, p > 0.5, **w),
            "log_loss": reference.log_loss(y, p, **w),
            "auc": reference.roc_auc_score(y, p, **w),
            "f1": reference.f1_score(y, p > 0.5, **w),
            "macro_f1": reference.f1_score(y, p > 0.5, average="macro", **w),
            "average_precision": reference.average_precision_score(y, p, **w),
            "ks": np.abs(recall - false_alarms).max(),
            "brier": reference.brier_score_loss(y, p, **w),
        },
        rel=1e-12,
    )


@pytest.mark.parametrize(
    "prediction", ["p_*", "p_cat,p_ant,p_bee", ["p_bee", "p_cat", "p_ant"], ["a", "b", "c"]]
)
def test_a_column_for_each_class_is_one_model(prediction):
    table, p = three_classes()
    found = estimates(table.assign(a=p[:, 0], b=p[:, 1], c=p[:, 2]), prediction)
    assert found["log_loss"] == pytest.approx(reference.log_loss(table.y, p))
    assert found["brier"] == pytest.approx(reference.brier_score_loss(table.y, p))
    assert found["macro_auc"] == pytest.approx(reference.roc_auc_score(table.y, p, multi_class="ovr"))


def test_labels_get_the_exact_interval_and_no_metric_of_probabilities():
    table, p = three_classes()
    table["guess"] = np.array(["Ant", "bee", "cat"])[p.argmax(axis=1)]
    table.loc[:4, "guess"] = "dog"
    [found] = eout.score(table, "y", "guess").to_dict()["scores"]
    exact = stats.binomtest(int((table.guess.str.lower() != table.y).sum()), len(table)).proportion_ci()
    assert found["exact"] and (found["low"], found["high"]) == pytest.approx(tuple(exact))
    assert list(found["metrics"]) == ["error_rate", "balanced_error", "macro_f1"]
    macro = reference.f1_score(table.y, table.guess.str.lower(), average="macro")
    assert found["metrics"]["macro_f1"]["estimate"] == pytest.approx(macro)


def test_values_make_whole_numbers_amounts():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.integers(1, 6, 300)})
    table["v"] = table.y + rng.normal(size=300)
    found = estimates(table, "v")
    assert found["rmse"] == pytest.approx(reference.root_mean_squared_error(table.y, table.v))
    assert found["r2"] == pytest.approx(reference.r2_score(table.y, table.v))


def test_whole_numbers_that_are_mostly_hit_are_classes():
    y = np.arange(520) % 26
    assert estimates({"y": y, "code": np.where(np.arange(520) < 52, 30, y)}, "code")["error_rate"] == 0.1


def test_scores_only_rank_until_they_get_a_threshold():
    table = two_classes().assign(points=lambda rows: (300 + 550 * rows.good).round())
    found = estimates(table, "points")
    assert list(found) == ["auc", "average_precision", "ks"]
    assert found["ks"] == pytest.approx(
        stats.ks_2samp(table.points[table.y == 1], table.points[table.y == 0])[0]
    )
    assert estimates(table, "points", threshold=500)["error_rate"] == pytest.approx(
        ((table.points >= 500) != table.y).mean()
    )
    for line in eout.score(table, "y", "points").to_dict()["scores"][0]["thresholds"]:
        assert line["precision"] == pytest.approx(table.y[table.points >= line["threshold"]].mean())


@pytest.mark.parametrize(
    ("labels", "name", "options", "positive"),
    [
        (["stays", "goes"], "risk", {}, "goes"),
        (["goes", "stays"], "risk", {}, "stays"),
        (["yes", "no"], "p_no", {}, "yes"),
        (["yes", "no"], "risk", {"positive": "no"}, "no"),
    ],
)
def test_a_lone_probability_finds_its_class(labels, name, options, positive):
    table = two_classes()
    named = pd.DataFrame({"y": np.array(labels)[table.y], name: table.good})
    found = eout.score(named, "y", name, **options).to_dict()
    assert found["positive"] == positive
    assert found["scores"][0]["estimate"] == pytest.approx(reference.roc_auc_score(table.y, table.good))


def test_rows_without_an_answer_or_a_prediction_are_left_out_of_every_score():
    table = two_classes().astype({"y": float})
    table.loc[:9, "y"], table.loc[10:14, "poor"] = np.nan, np.nan
    found = eout.score(table, "y", ["poor", "good"]).to_dict()
    assert [(each["prediction"], each["rows"]) for each in found["scores"]] == [("poor", 585), ("good", 585)]
    assert "Left out 5 rows without a prediction (first on row 11)." in found["notes"]
    [gap] = found["differences"]
    assert gap["estimate"] == pytest.approx(found["scores"][0]["estimate"] - found["scores"][1]["estimate"])
    assert gap["high"] < 0 and gap["better"] == "good" and gap["more_rows"] is None


@pytest.mark.parametrize(
    ("prediction", "options", "message"),
    [
        ("god", {}, "Did you mean 'good'"),
        ("y", {}, "both --target and --prediction"),
        ("shop", {}, "not a number or a class"),
        ([], {}, "Name the column of predictions"),
        ("good", {"threshold": 2}, "between 0 and 1"),
        ("w", {"metric": "log_loss"}, "holds scores"),
        ("good", {"metric": "rmse"}, "is for numbers"),
        ("good", {"by": "town"}, "no column 'town'"),
    ],
)
def test_wrong_calls_are_refused(prediction, options, message):
    with pytest.raises(eout.InputError, match=message):
        eout.score(two_classes(), "y", prediction, **options)


@pytest.mark.parametrize("options", [{"by": "shop", "weight": "w"}, {"group": "key"}, {"time": "key"}])
def test_a_long_sorted_table_is_scored_as_a_short_one(options, tmp_path, monkeypatch):
    table = two_classes(1500).assign(key=np.arange(1500) % 50).sort_values("y")
    table.to_csv(path := tmp_path / "scored.csv", index=False)
    whole = leaves(eout.score(path, "y", ["good", "poor"], **options).to_dict())
    in_small_batches(monkeypatch)
    monkeypatch.setattr(scores, "HELD_BYTES", 20_000)
    monkeypatch.setattr("eout.study.evaluation.pooled.SORTED_ROWS", 300)
    monkeypatch.setattr("eout.tasks.metrics.RANK_BINS", 2**13)
    streamed = leaves(eout.score(path, "y", ["good", "poor"], **options).to_dict())
    assert streamed.keys() == whole.keys()
    for name, leaf in whole.items():
        if name.endswith("estimate") or type(leaf) not in (float, int):
            assert streamed[name] == (pytest.approx(leaf, abs=1e-12) if type(leaf) is float else leaf), name
        else:
            assert streamed[name] == pytest.approx(leaf, rel=0.05, abs=0.01), name


def test_the_command_writes_a_safe_report_and_spares_other_files(tmp_path, capfd):
    two_classes().rename(columns={"good": "<b>x"}).to_csv(path := tmp_path / "scored.csv", index=False)
    command = [
        "score",
        str(path),
        "--target",
        "y",
        "--prediction",
        "<b>x",
        "--out",
        str(out := tmp_path / "out"),
    ]
    assert run(command) == 0 and "The AUC of '<b>x' is 0.8" in capfd.readouterr().out
    assert run([*command, "--json"]) == 0
    assert json.loads(capfd.readouterr().out) == json.loads((out / "result.json").read_text("utf-8"))
    assert "<b>x" not in (page := (out / "report.html").read_text("utf-8")) and "Calibration" in page
    (out / "report.html").write_text("mine")
    assert run(command) == 2 and (out / "report.html").read_text("utf-8") == "mine"


@pytest.mark.parametrize("form", ["{}", "{}_prob", "P({})", "proba_class_{}"])
def test_a_class_may_stand_anywhere_in_a_name(form):
    rng, labels = np.random.default_rng(0), np.array(["cat", "ant", "bee"])
    p = rng.dirichlet([1, 1, 1], 60)
    table = {"y": labels[p.argmax(axis=1)]} | dict(
        zip(names := [*map(form.format, labels)], p.T, strict=True)
    )
    assert eout.score(table, "y", names).to_dict()["scores"][0]["estimate"] == 0
    table = {"y": np.where(p[:, 0] > 0.3, "No", "Yes"), form.format("No"): p[:, 0]}
    assert eout.score(table, "y", form.format("No")).to_dict()["scores"][0]["estimate"] == 1


def test_what_would_be_misread_is_named():
    y, p = np.array(["churned", "stay"] * 30), np.linspace(0, 1, 60)
    with pytest.raises(eout.InputError, match=r"'churn' on .* never 'churned'"):
        eout.score({"y": y, "p": np.char.replace(y, "ed", "")}, "y", "p")
    with pytest.raises(eout.InputError, match="'failed' on"):
        eout.score({"y": y, "p": np.where(p > 0.8, "failed", p.astype(str))}, "y", "p")
    notes = eout.score({"y": y, "a": p, "b": 1 - p}, "y", "a,b").to_dict()["notes"]
    assert "'a' for 'churned'" in notes[0]
