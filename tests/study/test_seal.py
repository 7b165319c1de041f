import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import eout
from eout.core.hashing import scramble
from eout.study.data.roles import Roles
from eout.study.data.seal import seal
from eout.study.options import Options
from eout.study.split import Split, make_folds
from eout.table.read import read_table
from tests.made_up import QUICK, customers, findings, noisy_line, study


def sealed_rows(frame, target="y", **options):
    table, options = read_table(frame), Options(target, **options)
    return seal(table, Roles.of(table, options), options).sealed.rows


def test_the_hash_is_splitmix64():
    assert scramble(np.array([0])).tolist() == [0xE220A8397B1DCDAF]


def test_seed_new_columns_and_appended_rows_move_no_row():
    table = noisy_line(1000)
    before = sealed_rows(table[:800])
    after = sealed_rows(table.assign(more=np.arange(1000) % 7), seed=5)
    assert 120 < len(before) < 200
    assert_array_equal(before, after[after < 800])


def test_groups_stay_whole():
    table = noisy_line().assign(site=np.arange(600) % 60)
    is_sealed = table.index.isin(sealed_rows(table, group="site"))
    assert is_sealed.any()
    assert set(table.site[is_sealed]).isdisjoint(table.site[~is_sealed])


def test_the_latest_times_are_sealed_together():
    table = customers()
    is_sealed = table.index.isin(sealed_rows(table, "churn", time="joined"))
    assert table.joined[is_sealed].min() > table.joined[~is_sealed].max()
    assert is_sealed.mean() == pytest.approx(0.2, abs=0.01)


def test_copies_take_one_side_and_count_once():
    once = noisy_line(300, classes=True)
    table = pd.concat([once] * 3, ignore_index=True).assign(row_id=np.arange(900))
    result = study(table)
    assert_array_equal(np.unique(sealed_rows(table) % 300), sealed_rows(once))
    assert result["rows"]["test"] == 3 * result["test"]["rows"]
    assert result["test"]["exact"]
    assert findings(result, "copied-rows")


@pytest.mark.parametrize("n_columns", [3, 14])
def test_repeats_of_yes_no_columns_are_independent_rows(n_columns):
    rng = np.random.default_rng(0)
    answers = (rng.random((2000, 1)) < 0.5) ^ (rng.random((2000, n_columns + 1)) < 0.12)
    table = pd.DataFrame(answers, columns=[*(f"q{j}" for j in range(n_columns)), "y"])
    assert_array_equal(sealed_rows(table), sealed_rows(noisy_line(2000)))


def test_orders_of_a_few_products_are_independent_rows():
    rng = np.random.default_rng(0)
    product, store = rng.integers(0, 40, 3000), rng.integers(0, 8, 3000)
    table = pd.DataFrame(
        {"price": product * 1.5, "weight": product % 13 + 0.5, "store": store, "city": store // 2}
    )
    for y in (rng.random(3000) < 0.02, product % 2 == 0):
        assert_array_equal(sealed_rows(table.assign(y=y)), sealed_rows(noisy_line(3000)))


def test_idle_customers_are_no_copies_but_oversampled_ones_are():
    table = noisy_line(3000, 12, classes=True)
    idle = table.mul(np.arange(3000) % 5 > 1, axis=0)
    assert_array_equal(sealed_rows(idle), sealed_rows(table))
    oversampled = pd.concat([table, *[table[:40]] * 30], ignore_index=True)
    assert set(np.bincount(sealed_rows(oversampled)[sealed_rows(oversampled) >= 3000] % 40)) == {0, 30}


@pytest.mark.parametrize("n_years", [3, 5])
def test_a_few_distinct_times_still_give_a_model_and_an_interval(n_years, tmp_path):
    table = noisy_line(900, noise=0.3).assign(year=2018 + np.arange(900) % n_years)
    test = study(table, time="year", out=tmp_path)["test"]
    assert 0.2 < test["low"] < test["high"] < 0.4


@pytest.mark.parametrize("target", ["churn", "spend"])
@pytest.mark.parametrize("options", [{}, {"time": "joined"}])
def test_sealed_rows_change_no_prediction(target, options):
    table = customers()
    rows = sealed_rows(table, target, **options)
    changed = table.astype({"age": object})
    changed.loc[rows, "age"] = ["unknown", *(1000 + np.arange(len(rows) - 1))]
    changed.loc[rows, ["plan", "note"]] = "new"
    changed.loc[rows, target] = "maybe" if target == "churn" else -1e6
    first, second = (eout.learn(t, target, models=QUICK, **options).to_dict() for t in (table, changed))
    if options:  # After the test, a model in time is refitted on all the rows.
        tested = (eout.learn(t, target, models=QUICK, keep_sealed=True, **options) for t in (table, changed))
        assert len({result.to_dict()["id"] for result in tested}) == 1
        assert [line["loss"] for line in first["ladder"]] == [line["loss"] for line in second["ladder"]]
    else:
        assert first["id"] == second["id"]
    assert first["test"]["estimate"] < second["test"]["estimate"]


def test_a_small_table_is_not_sealed():
    result = study(noisy_line(50))
    assert result["rows"] == {"train": 50, "test": 0}
    assert (result["test"]["on"], result["test"]["exact"]) == ("cross-validation", False)
    assert findings(result, "few-rows")


@given(
    st.lists(st.integers(0, 30), min_size=2, max_size=80).filter(lambda keys: len(set(keys)) > 1),
    st.integers(1, 7),
)
def test_folds_keep_units_whole_and_run_forward(keys, n_folds):
    keys, ones = np.array(keys), np.ones(len(keys))
    for analysis, assessment in make_folds(Split(ones, keys), keys % 2, n_folds, 0):
        assert len(analysis) * len(assessment) > 0
        assert set(keys[analysis]).isdisjoint(keys[assessment])
    for analysis, assessment in make_folds(Split(ones, keys, keys.astype(float)), keys % 2, n_folds, 0):
        assert keys[analysis].max() < keys[assessment].min()
