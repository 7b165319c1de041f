"""Counts, amounts with many zeros, and quantiles."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sklearn import metrics
from sklearn.linear_model import TweedieRegressor

import eout
from eout.core.context import Context
from eout.learners.linear.tweedie import tweedie_path
from eout.table.read import read_table
from eout.table.target import infer_target
from eout.tasks import METRICS
from eout.tasks.metrics import Outcomes

rng = np.random.default_rng(0)


def policies(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=n_rows), "years": rng.uniform(0.05, 2, n_rows).round(3)})
    events = rng.poisson(table.years * np.exp(0.6 * table.x - 1))
    return table.assign(y=events, cost=(rng.gamma(2 * events + 1e-9, 100) * (events > 0)).round(2))


@pytest.mark.parametrize(
    ("name", "values", "task"),
    [
        ("y", rng.poisson(0.1, 3000), "count"),
        ("y", rng.poisson(1.5, 500), "count"),
        ("num_visits", rng.poisson(30, 500), "count"),
        ("y", rng.integers(0, 6, 500), "classification"),
        ("y", rng.choice(5, 500, p=[0.54, 0.18, 0.12, 0.12, 0.04]), "classification"),
        ("rating", rng.poisson(0.8, 500), "classification"),
        ("claims", rng.integers(0, 2, 500), "classification"),
        ("y", rng.integers(100, 2000, 500) * (rng.random(500) < 0.7), "regression"),
    ],
)
def test_what_is_a_count(name, values, task):
    assert infer_target(read_table({name: values}), name, None).task == task


@pytest.mark.parametrize("power", [1.0, 1.5])
def test_the_solver_agrees_with_scikit_learn(power):
    table = policies(800, 0)
    X, y, weights = table[["x", "years"]].to_numpy(), table.y / table.y.mean(), np.resize([0.5, 1.5], 800)
    y /= np.average(y, weights=weights)
    [ours] = tweedie_path(X, y.to_numpy(), weights, power, [8.0], Context(), tolerance=1e-9)
    theirs = TweedieRegressor(power=power, alpha=0.01, tol=1e-10).fit(X, y, weights)
    assert_allclose([*ours.coef[0], *ours.intercept], [*theirs.coef_, theirs.intercept_], atol=1e-5)


def test_metrics_agree_with_scikit_learn():
    y, predicted, weights = rng.poisson(2, 300) * 1.0, rng.uniform(1, 3, 300), rng.uniform(size=300)
    expected = {
        "deviance": metrics.mean_poisson_deviance(y, predicted, sample_weight=weights),
        "tweedie_deviance": metrics.mean_tweedie_deviance(y, predicted, sample_weight=weights, power=1.5),
        "r2": metrics.r2_score(y, predicted, sample_weight=weights),
        "wape": weights @ abs(y - predicted) / (weights @ y),
        "bias": np.average(predicted - y, weights=weights),
    }
    assert {
        name: METRICS[name].score(Outcomes(y, predicted, weights)).value for name in expected
    } == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "other", "metric"), [("y", "cost", "deviance"), ("cost", "y", "tweedie_deviance")]
)
def test_predictions_grow_with_the_exposure_and_add_up(target, other, metric, tmp_path):
    table, new = policies(3000, 0), policies(5000, 1)
    test = eout.learn(table, target, exposure="years", drop=[other], out=tmp_path).to_dict()["test"]
    model = eout.load(tmp_path)
    predicted = model.predict(new)
    assert test["metric"] == metric
    assert test["gain"]["estimate"] > 0
    assert predicted.sum() == pytest.approx(new[target].sum(), rel=0.08)
    assert_allclose(model.predict(new.assign(years=2 * new.years)), 2 * predicted)
    assert model.predict({"x": 1, "years": 0}) == 0
    assert_array_equal(model.predict_interval({"x": 1, "years": 0}), [[0, 0]])
    later = eout.evaluate(model, new).to_dict()["test"]
    flat = new.years * model.result["constant"][0]
    power = 1 if target == "y" else 1.5
    assert later["constant"]["estimate"] == pytest.approx(
        metrics.mean_tweedie_deviance(new[target], flat, power=power), rel=0.02
    )
    with pytest.raises(eout.InputError, match="exposure"):
        model.predict({"x": 1, "years": -1})


def test_a_count_gets_whole_number_intervals():
    model = eout.learn(policies(2000, 0), "y", drop=["cost"], models=["linear"]).model
    new = policies(5000, 1)
    low, high = model.predict_interval(new).T
    assert not (low % 1).any() and not (high % 1).any()
    assert 0.94 < new.y.between(low, high).mean() < 0.995


def test_an_event_without_exposure_is_refused():
    table = policies(300, 0)
    with pytest.raises(eout.InputError, match="is zero, though something was counted"):
        eout.learn(table.assign(years=table.years * (table.y < 2)), "y", exposure="years", test_size=0)


def spreading(n_rows, seed):
    """The noise is skewed one way or the other by a column that says nothing of the mean."""
    rng = np.random.default_rng(seed)
    x, side = rng.uniform(-2, 2, n_rows), rng.choice([-1, 1], n_rows)
    return pd.DataFrame({"x": x, "side": side, "y": 3 * x + side * (rng.exponential(size=n_rows) - 1)})


def test_quantiles_are_fitted_tested_and_never_cross(tmp_path):
    levels, new = [0.1, 0.5, 0.9], spreading(10_000, 1)
    result = eout.learn(spreading(5000, 0), "y", quantiles="0.9,0.1,0.5", models=["linear"], out=tmp_path)
    quantiles = eout.load(tmp_path).predict_quantiles(new)
    assert (np.diff(quantiles) >= 0).all()
    for side in (-1, 1):
        assert_allclose(
            (new.y.to_numpy()[:, None] <= quantiles)[new.side == side].mean(axis=0), levels, atol=0.05
        )
    for level, predicted, tested in zip(
        levels, quantiles.T, result.to_dict()["test"]["quantiles"], strict=True
    ):
        assert tested["level"] == level
        assert metrics.mean_pinball_loss(new.y, predicted, alpha=level) == pytest.approx(
            tested["pinball"]["estimate"], rel=0.15
        )


@pytest.mark.parametrize("level", [0.5, 0.8, 0.99, 0.999])
def test_an_interval_at_any_level(level):
    x = np.random.default_rng(0).normal(size=(2, 4000))
    model = eout.learn({"x": x[0], "y": x.sum(axis=0)}, "y", models=["linear"], test_size=0).model
    widths = np.diff(model.predict_interval({"x": x[0]}, level=level))
    assert widths.mean() == pytest.approx(2 * norm.ppf((1 + level) / 2), rel=0.1)


def test_car_claims_match_a_poisson_glm(data):
    table = pd.read_csv(data / "car_claims.csv.gz").drop(columns="claimcst0")
    held_out = table.pop("held_out") == 1
    model = eout.learn(
        table[~held_out], "numclaims", exposure="exposure", test_size=0, models=["additive"]
    ).model
    actual, predicted = table.numclaims[held_out], model.predict(table[held_out])
    assert metrics.mean_poisson_deviance(actual, predicted) < 0.3815
    assert predicted.sum() == pytest.approx(actual.sum(), rel=0.05)


def test_the_baseline_weighs_each_row_by_its_exposure():
    years = np.resize([0.05, 1.0], 600) * np.random.default_rng(0).uniform(0.9, 1.1, 600)
    claims = np.random.default_rng(1).poisson(
        np.resize([0.5, 1.0], 600)
    )  # Short policies have a higher rate.
    table = {"x": np.arange(600) % 7, "years": years, "claims": claims}
    model = eout.learn(table, "claims", exposure="years", models=["constant"], test_size=0).model
    assert model.result["constant"][0] == pytest.approx(claims.sum() / years.sum(), rel=0.01)
    assert model.predict({"x": 0, "years": 2.0}) == pytest.approx(2 * claims.sum() / years.sum(), rel=0.01)
