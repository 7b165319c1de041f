import numpy as np
import pandas as pd
import pytest
from scipy import stats

import eout
from tests.made_up import findings, noisy_line, study

LABELS, NEW_LABELS = noisy_line(1500, classes=True), noisy_line(800, seed=1, classes=True)


def test_the_test_is_the_saved_models_error_with_its_exact_interval():
    result = eout.learn(LABELS, "y", test_data=NEW_LABELS, models=["linear"])
    test, wrong = result.to_dict()["test"], int((result.model.predict(NEW_LABELS) != NEW_LABELS.y).sum())
    assert (test["estimate"], test["exact"], test["look"]) == (pytest.approx(wrong / 800), True, 1)
    assert (test["low"], test["high"]) == pytest.approx(tuple(stats.binomtest(wrong, 800).proportion_ci()))
    assert test["gain"]["estimate"] == pytest.approx(test["constant"]["estimate"] - test["estimate"])


def test_a_class_that_training_never_saw_is_an_error():
    result = study(LABELS, test_data=NEW_LABELS.assign(y=7), metric="auc")
    assert result["test"]["estimate"] is None
    assert "positive class" in result["test"]["reason"]
    assert result["test"]["metrics"]["error_rate"]["estimate"] == 1


@pytest.mark.parametrize("metric", ["balanced_error", "log_loss", "auc", "f1", "rmse", "mae"])
def test_each_metric_chooses_and_has_an_interval(metric):
    result = study(noisy_line(classes=metric not in ("rmse", "mae")), metric=metric)
    test = result["test"]
    assert result["ladder_metric"] == test["metric"] == metric
    assert test["low"] < test["estimate"] < test["high"]
    assert test["gain"]["low"] > 0
    assert not test["exact"]


def test_costs_set_the_threshold():
    result = eout.learn(LABELS, "y", cost="4:1", positive=1, models=["linear"])
    assert result.to_dict()["threshold"] == 0.2
    assert (result.model.predict(NEW_LABELS) == (result.model.predict_proba(NEW_LABELS)[:, 1] >= 0.2)).all()


def test_a_costly_mistake_that_was_not_seen_still_widens_the_interval():
    table = noisy_line(400, classes=True, noise=0)
    test = study(table.assign(x0=table.x0 + 9 * table.y), cost="20:1")["test"]
    assert test["estimate"] == 0
    assert test["high"] > 20 * 3 / test["rows"]


def test_weights_shape_the_fit_and_are_no_input():
    table = noisy_line(800, noise=0.1)
    trusted = np.arange(800) % 2 == 0
    table = table.assign(y=np.where(trusted, table.y, -table.y), w=np.where(trusted, 1000, 1))
    result = eout.learn(table, "y", weight="w", models=["linear"])
    assert result.model.predict({"x0": 1, "x1": 0, "x2": 0}) == pytest.approx(1.5, abs=0.05)
    assert result.to_dict()["test"]["estimate"] < 0.3


def test_a_rare_class_leads_the_verdict():
    table = noisy_line(2000)
    text = str(eout.learn(table.assign(y=table.y > 3.8), "y", models=["linear"]))
    assert text.index("AUC is") < text.index("expect it to be wrong")


def test_prediction_intervals_cover_and_widen_with_the_noise():
    def draw(seed):
        table = noisy_line(4000, seed=seed, noise=0)
        loud = np.random.default_rng(seed + 9).integers(0, 2, 4000)
        return table.assign(loud=loud, y=table.y + np.random.default_rng(seed + 5).normal(0, 0.5 + 2 * loud))

    new = draw(1)
    low, high = eout.learn(draw(0), "y", models=["linear"]).model.predict_interval(new).T
    coverage = ((low <= new.y) & (new.y <= high)).groupby(new.loud).mean()
    assert coverage.between(0.92, 0.98).all()
    assert (high - low)[new.loud == 1].mean() > 3 * (high - low)[new.loud == 0].mean()


def test_it_says_when_a_few_rows_carry_the_loss():
    table = noisy_line(2000)
    wild = table.assign(y=table.y + np.random.default_rng(3).lognormal(0, 2, 2000))
    assert "A few rows carry the loss" in study(wild, models=["linear"])["test"]["caveats"][0]
    assert study(table, models=["linear"])["test"]["caveats"] == []


def test_the_learning_curve_tells_hunger_from_a_plateau():
    assert study(noisy_line(3000))["learning_curve"]["more_rows_help"] == "no"
    table = noisy_line(1000, noise=0)
    hungry = table.assign(y=np.sin(2 * table.x0) * table.x1 + table.x2**2)
    assert study(hungry, models=["neighbors"])["learning_curve"]["more_rows_help"] == "yes"


def harder_to_the_right(n_rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    x, z = rng.normal(shift, 1, n_rows), rng.normal(size=n_rows)
    return pd.DataFrame({"x": x, "z": z, "y": (z > 0) ^ (rng.random(n_rows) < np.where(x > 0.5, 0.4, 0.1))})


def test_a_shifted_population_gets_its_own_estimate():
    sealed, population = (
        harder_to_the_right(3000, 2),
        harder_to_the_right(3000, 1, shift=0.8).drop(columns="y"),
    )
    result = eout.learn(
        harder_to_the_right(3000, 0), "y", test_data=sealed, population=population, models=["linear"]
    )
    summary, true_ratio = result.to_dict(), np.exp(0.8 * sealed.x)
    expected = np.average(result.model.predict(sealed) != sealed.y, weights=true_ratio)
    assert findings(summary, "sampling-bias")[0]["columns"] == ["x"]
    assert summary["test"]["high"] < summary["population"]["low"]
    assert summary["population"]["estimate"] == pytest.approx(expected, abs=0.01)
    assert summary["population"]["effective_rows"] == pytest.approx(3000 / np.exp(0.8**2), rel=0.15)


def test_a_like_population_is_not_biased():
    result = study(harder_to_the_right(2000, 0), population=harder_to_the_right(2000, 1))
    assert not findings(result, "sampling-bias")
    assert result["population"]["estimate"] == pytest.approx(result["test"]["estimate"])


def test_applicants_who_were_always_rejected_get_no_estimate():
    result = study(harder_to_the_right(3000, 0).query("x > -0.6"), population=harder_to_the_right(2000, 1))
    assert result["population"]["estimate"] is None
    assert findings(result, "no-overlap")[0]["evidence"]["share"] == pytest.approx(0.27, abs=0.05)
