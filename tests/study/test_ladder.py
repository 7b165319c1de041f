import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import eout
from eout.learners.links import softmax
from eout.study.families.forest import Forest
from eout.study.families.ladder import MODEL_NAMES
from eout.study.selection.results import blend_weights
from eout.tasks.blending import PRIOR_PRECISION
from eout.tasks.classification import Classification
from tests.made_up import findings, noisy_line, study


@pytest.mark.parametrize("classes", [False, True])
def test_a_linear_rule_gets_a_linear_model(classes):
    result = study(noisy_line(1000, classes=classes), models=None)
    order = [MODEL_NAMES.index(line["family"]) for line in result["ladder"]]
    assert result["chosen"]["family"] == "linear"
    assert order == sorted(order)
    assert {line["status"] for line in result["ladder"]} == {"finished"}


def test_shuffled_labels_get_the_constant():
    table = noisy_line(classes=True)
    result = study(table.assign(y=np.random.default_rng(1).permutation(table.y)), models=None)
    assert result["chosen"]["family"] == "constant"
    assert findings(result, "no-pattern")


def test_a_parabola_gets_the_lowest_degree_that_fits():
    table = noisy_line(noise=0.3)
    result = study(table.assign(y=table.y + table.x0 * table.x1), models=["linear", "polynomial"])
    assert result["chosen"]["name"] == "polynomial, degree 2"


@pytest.mark.parametrize("family", MODEL_NAMES[2:-1])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_family_learns_and_is_saved_whole(family, n_classes, tmp_path):
    table = noisy_line(300, noise=0.3)
    table = table.assign(y=pd.qcut(table.y, n_classes, labels=False)) if n_classes else table
    if family == "adaboost" and not n_classes:
        with pytest.raises(eout.InputError, match="No model of --models adaboost suits"):
            eout.learn(table, "y", models=[family])
        return
    result = eout.learn(table, "y", models=[family], out=tmp_path)
    summary, loaded = result.to_dict(), eout.load(tmp_path)
    assert summary["chosen"]["family"] == family
    assert summary["test"]["estimate"] < 0.6 * summary["test"]["constant"]["estimate"]
    method = "predict_proba" if n_classes else "predict_interval"
    np.testing.assert_array_equal(getattr(loaded, method)(table), getattr(result.model, method)(table))
    np.testing.assert_allclose(
        getattr(loaded, method)(table[7:8]), getattr(loaded, method)(table)[7:8], rtol=1e-9
    )


def test_a_race_drops_losers_and_keeps_the_winner():
    table = noisy_line(20_500, 2, noise=0.3)
    result = study(table.assign(y=np.sign(table.x0 * table.x1) + table.y), models=["linear", "boosting"])
    lines = {line["name"]: line for line in result["ladder"]}
    assert lines["linear"]["status"] == "dropped"
    assert lines["linear"]["loss"] == pytest.approx(np.hypot(1, 0.3), rel=0.15)
    assert result["test"]["estimate"] < 0.36


def test_a_failing_candidate_leaves_a_note(monkeypatch, failed_candidates):
    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr(Forest, "fit_path", run_out_of_memory)
    result = study(noisy_line(), models=["linear", "forest"])
    assert result["chosen"]["family"] == "linear"
    assert (result["ladder"][-1]["status"], result["ladder"][-1]["note"]) == (
        "skipped",
        "it failed: MemoryError",
    )
    with pytest.raises(RuntimeError, match="Every model failed"):
        study(noisy_line(), models=["forest"])
    failed_candidates.clear()


def test_costly_families_wait_for_a_sign():
    table = noisy_line(400, noise=0.3)
    plain, crossed = (
        {line["family"] for line in study(each, models=None)["ladder"]}
        for each in (table, table.assign(y=table.y + 2 * np.sign(table.x0 * table.x1)))
    )
    assert crossed - plain == {"forest", "network"}


def test_a_large_budget_buys_more_models(monkeypatch):
    monkeypatch.setattr("eout.study.families.ladder.MOST_RUNS", 2)
    ladder = study(noisy_line(200), models=None, folds=2, budget=1e5)["ladder"]
    assert sum(line["name"].endswith("run 2") and line["status"] == "finished" for line in ladder) >= 4
    assert ladder[-1]["name"] == "blend"


def test_a_spent_budget_still_gives_a_tested_model(monkeypatch):
    monkeypatch.setattr("eout.study.selection.ladder.LEAST_RACE_SECONDS", 0)
    result = study(noisy_line(classes=True), models=None, budget=1e-6)
    assert result["chosen"]["family"] == "constant"
    assert result["test"]["low"] < 0.5 < result["test"]["high"]
    assert any("budget" in note for note in result["notes"])


def test_a_trend_is_carried_past_the_training_range():
    rng, day = np.random.default_rng(0), np.arange(900)
    dates = (pd.Timestamp("2021-01-01") + pd.to_timedelta(day, "D")).astype(str)
    table = pd.DataFrame({"date": dates, "y": 50 + 0.2 * day + 15 * (day % 7 < 2) + rng.normal(0, 2, 900)})
    assert study(table, time="date", models=None)["test"]["estimate"] < 4


def test_compound_growth_is_carried_too():
    month = np.arange(144)
    level = 120 * np.exp(0.01 * month) * (1 + 0.2 * np.sin(np.pi * month / 6))
    noise = np.random.default_rng(0).normal(1, 0.02, 144)
    table = {"month": pd.date_range("2010-01-01", periods=144, freq="MS"), "y": level * noise}
    assert study(pd.DataFrame(table), time="month", models=None)["test"]["estimate"] < 14


def test_one_wild_target_is_named_and_hides_no_pattern():
    table = noisy_line(2000, noise=0.1)
    table.loc[3, "y"] = 400
    result = study(table, test_size=0)
    assert result["chosen"]["family"] == "linear"
    assert "400.0 on row 4" in result["notes"][-1]


def test_amounts_get_no_negative_prediction_or_bound():
    table = noisy_line()
    model = eout.learn(table.assign(y=table.y.clip(0)), "y", models=["linear"], task="regression").model
    far = {"x0": [-50.0], "x1": [-50.0], "x2": [-50.0]}
    assert model.predict(far) == 0
    assert model.predict_interval(table).min() == 0


def test_a_number_that_is_one_value_or_missing():
    is_set = np.arange(300) % 3 == 0
    table = {"flag": np.where(is_set, 1.5, np.nan), "y": is_set + noisy_line(300).x0 / 9}
    ladder = study(table, models=None)["ladder"]
    assert all(line["loss"] < 0.2 for line in ladder[1:])


def test_more_columns_than_rows():
    table = noisy_line(200, 1, noise=0.3)
    echoes = np.random.default_rng(1).normal(table[["x0"]], 2, size=(200, 500))
    wide = pd.DataFrame(echoes).add_prefix("gene").assign(y=table.y)
    assert study(wide, models=["linear"])["test"]["estimate"] < 0.6


def test_blend_weights_minimise_the_log_loss():
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 2, (800, 3))
    y = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    outputs = np.log(
        softmax(truth + rng.normal(size=(3, 800, 3)) * np.array([1, 1.5, 30])[:, None, None]) + 1e-9
    )

    def objective(weights):
        given = softmax(np.tensordot(weights, outputs[:2], 1))[np.arange(800), y]
        return PRIOR_PRECISION / 2 * weights @ weights - np.log(given).sum()

    expected = minimize(objective, [0.5, 0.5], bounds=[(0, None)] * 2).x
    assert blend_weights(Classification(3), outputs, y, np.ones(800)) == pytest.approx(
        [*expected, 0], abs=1e-3
    )


def test_a_model_that_would_outlast_the_budget_says_so(monkeypatch):
    monkeypatch.setattr("eout.study.selection.affordable.MOST_SHARE", 0)
    monkeypatch.setattr("eout.study.selection.affordable.ALWAYS_AFFORDABLE", 0)
    result = study(noisy_line(), models=["linear"], budget=600)
    assert result["chosen"]["family"] == "constant"
    assert result["ladder"][1]["note"] == "it would predict too slowly for the budget"


def test_a_sample_that_is_less_skewed_than_the_table_can_still_fit_the_log(monkeypatch):
    monkeypatch.setattr("eout.study.selection.race.FIRST_SAMPLE_ROWS", 100)
    table = noisy_line(3000, noise=0.3)
    table["y"] += 20 + 40 * (table.index % 1000 == 3)
    result = study(table, models=["linear"], test_size=0)
    assert result["ladder"][1]["status"] == "finished"
