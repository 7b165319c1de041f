"""Rows that were made from other rows count once, and honest rows are left alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import eout
from benchmarks.simulations.duplicates import CASES, HONEST, SCORED, columns, noise, smote
from eout.study.data import originals, points
from eout.study.data.near_duplicates import link
from eout.study.data.roles import Roles
from eout.study.options import Options
from eout.table.read import read_table
from tests.made_up import customers, findings, noisy_line, study


def find(frame, target="y", **options):
    table = read_table(frame)
    return originals.find_originals(table, Roles.of(table, Options(target, **options)))


def count_records(frame, target="y", **options):
    first = find(frame, target, **options)
    return np.count_nonzero(first == np.arange(len(first)))


@pytest.mark.parametrize("case", SCORED)
def test_each_record_is_found_once(case):
    table = SCORED[case](np.random.default_rng(0), fresh=False)
    n_records = 600 if "no copies" in case else 250 if "copies" in case else 400
    assert count_records(table) == pytest.approx(n_records, abs=2)


@pytest.mark.parametrize("case", HONEST)
def test_honest_rows_are_all_kept(case):
    assert count_records(HONEST[case](np.random.default_rng(0))) == 600


@pytest.mark.parametrize(
    "case", ["jittered copies", "SMOTE, 15% positives", "2% positives copied up to balance"]
)
def test_noise_scores_as_noise(case):
    rng = np.random.default_rng(1)
    table, fresh = CASES[case](rng, fresh=False), CASES[case](rng, fresh=True)
    result = eout.learn(table, "y", models=["neighbors"])
    test = result.to_dict()["test"]
    assert test["low"] <= np.mean(result.model.predict(fresh) != fresh["y"]) <= test["high"] < 0.7
    assert findings(result.to_dict(), "copied-rows")


@pytest.mark.parametrize("case", ["jittered copies", "SMOTE, 15% positives"])
def test_a_test_file_that_was_split_off_after_augmenting(case, tmp_path):
    table = pd.DataFrame(CASES[case](np.random.default_rng(2), fresh=False))
    table[:350].to_csv(tmp_path / "train.csv", index=False)
    table[350:].to_csv(tmp_path / "test.csv", index=False)
    test = study(tmp_path / "train.csv", test_data=tmp_path / "test.csv", models=["neighbors"])["test"]
    auc = test["metrics"]["auc"]
    assert auc["low"] <= 0.5 <= auc["high"] and test["rows"] < 220


def test_duplicates_leave_the_model_as_it_was():
    table = noisy_line(500, classes=True)
    padded = pd.concat([table, *[table[table.y == 1]] * 3], ignore_index=True)
    once, again = (eout.learn(rows, "y", models=["linear"]) for rows in (table, padded))
    assert_array_equal(once.model.predict_proba(table), again.model.predict_proba(table))
    assert once.to_dict()["test"]["estimate"] == again.to_dict()["test"]["estimate"]


def test_jittered_rows_of_a_messy_table_follow_their_originals():
    table, rng = customers(400).drop(columns="spend"), np.random.default_rng(0)
    again = table.assign(
        age=table.age + rng.normal(0, 0.3, 400), income=table.income * rng.normal(1, 0.01, 400)
    )
    both = pd.concat([table, again.assign(customer_id="D" + table.customer_id, joined="2024-05-06")])
    both["income"] = both.income.map(lambda income: "?" if np.isnan(income) else f"{income:.2f}")
    assert np.mean(find(both, "churn") == np.arange(800) % 400) > 0.99


def test_copies_that_round_their_one_amount():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, [60, 4, 3, 2], (300, 4)), columns=["age", "a", "b", "y"])
    income = rng.lognormal(10, 0.5, 300)
    copies = pd.concat([table.assign(income=income.round(digits)) for digits in (2, -1, -2)])
    assert count_records(copies) == pytest.approx(300, abs=8)


def test_with_a_time_column_the_earliest_row_is_the_original():
    table = noisy_line(300, classes=True)
    stamped = pd.concat([table.assign(day=range(300, 600)), table.assign(day=range(300))])
    assert_array_equal(find(stamped, time="day"), 300 + np.arange(600) % 300)


def test_the_like_rows_of_a_named_group_are_all_kept():
    table = pd.concat([noisy_line(200, 5, classes=True).assign(patient=np.arange(200))] * 3)
    table.iloc[:, :5] += np.random.default_rng(0).normal(0, 0.01, (600, 5))
    assert count_records(table, group="patient") == 600


def test_the_few_states_of_an_idle_class_are_no_oversampling():
    table = noisy_line(1000, 6).assign(plan=np.arange(1000) % 3, y=np.arange(1000) < 300)
    table.iloc[:300, :6] = 0.0
    assert count_records(table) == 1000


def test_a_class_along_a_curve_is_kept():
    X, y = noise(np.random.default_rng(0), 900, n_columns=3)
    for along in (X[y, :1] * [1, 2, 3], np.hstack([np.cos(X[y, :1]), np.sin(X[y, :1]), X[y, :1]])):
        X[y] = along
        assert count_records(columns(X.round(6), y)) == 900


def test_a_long_table_is_searched_if_its_outskirts_show_something(monkeypatch):
    for module in (points, originals):
        monkeypatch.setattr(module, "SCREENED_ROWS", 1000)
    X, y = noise(rng := np.random.default_rng(0), 2100, 0.1, n_columns=8)
    assert count_records(columns(X, y)) == 2100
    jittered = np.tile(X, (2, 1)) + rng.normal(0, 0.02, (4200, 8))
    assert count_records(columns(jittered, np.tile(y, 2))) == pytest.approx(2100, abs=5)
    filled = np.vstack([X, smote(rng, X[y], 1500)])
    assert count_records(columns(filled, np.r_[y, np.ones(1500, bool)])) == pytest.approx(2100, abs=5)


@pytest.mark.parametrize("seed", range(3))
def test_linked_rows_are_the_connected_components(seed):
    X = np.random.default_rng(seed).normal(size=(300, 2))
    component = connected_components(cdist(X, X) <= 0.2)[1]
    assert_array_equal(link(X, np.arange(300), 0.2**2), np.unique(component, return_index=True)[1][component])


@pytest.mark.filterwarnings("error")
def test_extreme_and_empty_columns_are_no_trouble():
    table = noisy_line(200, classes=True).assign(empty=np.nan, same=1.5)
    table.loc[:3, "x0"] = [1e308, -1e308, np.inf, np.nan]
    assert count_records(table.assign(huge=table.x1 * 1e300, tiny=table.x2 * 1e-300)) == 200


def test_a_class_too_rare_for_the_seal_is_scored_by_cross_validation():
    result = study(noisy_line(600).assign(y=np.arange(600) % 100 == 7), models=["linear"])
    assert (result["seal"], result["test"]["on"]) == ("too-few", "cross-validation")
    assert result["test"]["metrics"]["auc"]["estimate"] is not None
    assert any("of the class 'True'" in note for note in result["notes"])


def test_one_rare_class_among_many_costs_no_seal():
    labels = np.r_[np.arange(994) % 8, [8] * 6]
    assert study(noisy_line(1000).assign(y=labels), models=["constant"])["seal"] == "random"


def test_an_oversampled_table_is_scored_and_fitted_on_its_records(data):
    result = study(data / "faults" / "oversampled-table" / "data.csv", models=["linear"])
    assert result["test"]["estimate"] < 0.15 and min(result["constant"]) < 0.15


@pytest.mark.parametrize("n_rows", [1200, 4000])
@pytest.mark.parametrize("slips", [0.0, 0.02])
def test_rows_that_are_close_by_chance_are_no_copies_beside_a_strong_column(n_rows, slips):
    rng = np.random.default_rng(0)
    y = rng.random(n_rows) < 0.25
    table = {
        "months": rng.integers(1, 60, n_rows),
        "contract": rng.choice(["monthly", "yearly", "two years"], n_rows),
        "bill": rng.normal(70, 15, n_rows).round(2),
        "calls": rng.poisson(1, n_rows),
        "region": rng.choice(list("nesw"), n_rows),
        "refund": (y ^ (rng.random(n_rows) < slips)) * rng.uniform(20, 80, n_rows).round(2),
    }
    assert count_records(pd.DataFrame(table | {"y": y})) >= n_rows - 2
