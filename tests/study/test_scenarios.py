"""A number for each use."""

import numpy as np
import pandas as pd
import pytest

import eout
from eout.core.context import Context
from eout.study.data.prepare import prepare
from eout.study.data.roles import Roles
from eout.study.options import Options
from eout.study.scenarios.quick import estimate_uses
from eout.table.read import read_table
from tests.made_up import findings, noisy_line, study, used

AMOUNTS = noisy_line(noise=2)


def patients(n_patients=60, size=10, seed=0):
    """Each has traits that never change and a level of their own, which only their other rows reveal."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(n_patients), size))
    traits = {"age": rng.integers(20, 60, n_patients), "height": rng.integers(160, 190, n_patients)}
    traits |= {"ward": rng.choice(list("abcdef"), n_patients), "sex": rng.choice(["f", "m"], n_patients)}
    table = (
        pd.DataFrame(traits).iloc[who].reset_index(drop=True).assign(who=who, dose=rng.normal(size=len(who)))
    )
    return table.assign(y=table.dose + 2 * rng.normal(size=n_patients)[who] + rng.normal(0, 0.5, len(who)))


def only_scenario(result):
    [scenario] = result["scenarios"]
    return scenario


@pytest.mark.parametrize("as_key", [lambda n: n + 100, lambda n: [f"P{k}" for k in n]])
def test_new_groups_get_their_own_number_and_the_real_key_is_named(as_key):
    table = patients()
    result = eout.learn(table.assign(who=as_key(table.who)), "y", models=["boosting"])
    summary, new = result.to_dict(), patients(1000, 1, seed=1)
    truth = np.sqrt(np.mean((result.model.predict(new.assign(who=as_key(new.who % 50 + 60))) - new.y) ** 2))
    scenario = only_scenario(summary)
    assert (scenario["for"], scenario["columns"], scenario["metric"]) == ("new-groups", ["who"], "rmse")
    assert summary["test"]["high"] < scenario["low"] < truth < scenario["high"]
    assert findings(summary, "hidden-groups")[0]["fix"] == "--group who"
    assert repr(result).index("For a 'who' it has not seen") < repr(result).index("For more rows mixed in")


def test_a_key_that_was_declared_raises_nothing():
    result = study(patients(), group="who")
    assert result["scenarios"] == findings(result, "hidden-groups") == []


def test_groups_without_a_key_are_found_by_their_traits():
    result = study(patients().drop(columns="who"))
    assert {"age", "height"} <= set(only_scenario(result)["columns"])
    assert findings(result, "hidden-groups")[0]["fix"] is None


def test_an_ordinary_category_or_measurement_is_no_group():
    rng = np.random.default_rng(1)
    age, colour = rng.integers(18, 80, 600), rng.integers(0, 7, 600)
    names = np.array(["red", "green", "blue", "grey", "pink", "black", "white"])
    table = AMOUNTS.assign(
        age=age, colour=names[colour], y=AMOUNTS.y + age / 3 + 4 * rng.normal(size=7)[colour]
    )
    assert study(table)["scenarios"] == []


DAYS = pd.date_range("2022-01-01", periods=600)
WAVE = AMOUNTS.y + 8 * np.sin(np.arange(600) / 25)


@pytest.mark.parametrize(
    "when",
    [DAYS, DAYS.strftime("%Y%m%d").astype(int), DAYS.as_unit("s").astype(int), 1960 + np.arange(600) // 10],
    ids=["date", "yyyymmdd", "unix", "year"],
)
def test_time_order_is_flagged_only_where_it_matters(when):
    table = AMOUNTS.assign(when=when)
    result = study(table.assign(y=WAVE).sample(frac=1, random_state=0))
    assert only_scenario(result)["for"] == "later-rows"
    assert findings(result, "time-order")[0]["fix"] == "--time when"
    assert study(table)["scenarios"] == []


def test_the_rows_own_order_counts_unless_it_is_a_sort():
    walks = np.random.default_rng(0).normal(size=(600, 3)).cumsum(axis=0)
    series = pd.DataFrame(walks, columns=["a", "b", "y"])
    assert [only_scenario(study(series))[key] for key in ("for", "columns")] == ["later-rows", []]
    for name in ("y", "x0"):
        assert study(AMOUNTS.sort_values(name))["scenarios"] == []


def test_a_rough_sort_by_the_target_or_a_filing_by_class_is_no_time_order():
    rng = np.random.default_rng(0)
    assert study(AMOUNTS.iloc[np.argsort(AMOUNTS.y + rng.normal(0, 0.5, 600))])["scenarios"] == []
    walks = pd.DataFrame(rng.normal(size=(600, 2)).cumsum(axis=0), columns=["a", "b"])
    assert study(walks.assign(y=np.repeat(list("pqr"), 200)))["scenarios"] == []


def test_subjects_that_are_numbered_down_the_file_are_groups_and_no_clock():
    rng = np.random.default_rng(0)
    who, dose = np.repeat(np.arange(1, 21), 20), rng.uniform(-1, 1, 400)
    table = {"who": who, "dose": dose, "y": 3 * rng.normal(size=21)[who] * dose + rng.normal(0, 0.1, 400)}
    assert [each["columns"] for each in study(table, models=["boosting"])["scenarios"]] == [["who"]]


def test_a_panel_gets_both_numbers():
    rng = np.random.default_rng(0)
    state, year = np.divmod(np.arange(30 * 20), 20)
    y = 3 * rng.normal(size=30)[state] + 2 * rng.normal(size=20).cumsum()[year] + rng.normal(0, 0.3, 600)
    result = study({"state": [f"S{k}" for k in state], "year": 2000 + year, "y": y})
    assert [(each["for"], each["columns"]) for each in result["scenarios"]] == [
        ("new-groups", ["state"]),
        ("later-rows", ["year"]),
    ]


def test_three_groups_get_no_interval_and_the_verdict_says_so():
    result = eout.learn(patients(3, 100), "y", group="who", models=["linear"])
    assert result.to_dict()["test"]["high"] is None
    assert "no interval can be given" in " ".join(repr(result).split())
    assert eout.evaluate(result.model, patients(3, 100, seed=1)).to_dict()["verdict"] is None


def test_test_data_that_shares_groups_is_in_doubt():
    table = AMOUNTS.assign(site=np.arange(600) % 30)
    assert findings(study(table[:400], group="site", test_data=table[400:]), "hidden-groups")[0]["doubt"]
    apart = study(table[table.site < 20], group="site", test_data=table[table.site >= 20])
    assert not findings(apart, "hidden-groups")


def test_bike_sharing_loses_its_sum_and_is_ordered_in_time(data):
    result = study(pd.read_csv(data / "tables" / "bike_sharing.csv.gz")[:3000], "cnt", models=["boosting"])
    assert used(result).isdisjoint({"casual", "registered", "instant"})
    assert findings(result, "time-order")[0]["columns"] == ["dteday"]
    assert not findings(result, "hidden-groups")  # The hour crosses the date as a key would.


@pytest.mark.parametrize("as_classes", [False, True])
def test_quick_models_give_the_numbers_without_a_ladder(as_classes):
    frame, options = patients(), Options("y")
    table = read_table(frame.assign(y=frame.y > 0) if as_classes else frame)
    uses = estimate_uses(prepare(table, Roles.of(table, options), options, Context()), Context())
    [scenario] = uses.scenarios
    assert scenario.finding.fix == ("--group", "who")
    assert uses.validation["high"] < min(scenario.score["estimate"], uses.baseline["estimate"])
