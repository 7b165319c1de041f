import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from tests.made_up import findings, noisy_line, study, used

rng = np.random.default_rng(1)
LABELS, AMOUNTS = noisy_line(classes=True, noise=1.5), noisy_line(noise=2)


@pytest.mark.parametrize(
    "table",
    [LABELS.assign(leak=LABELS.y.map({0: "stayed", 1: "left"})), AMOUNTS.assign(leak=np.exp(AMOUNTS.y))],
)
def test_a_recoded_target_is_left_out_unless_kept(table):
    result = study(table)
    assert [finding["columns"] for finding in findings(result, "target-leak")] == [["leak"]]
    assert used(result) == {"x0", "x1", "x2"}
    assert "leak" in used(study(table, use=["leak"]))


def test_parts_of_the_target_are_left_out_when_others_remain():
    tax = rng.uniform(0, 3, 600).round(2)
    table = AMOUNTS.assign(net=(AMOUNTS.y - tax).round(3), tax=np.where(rng.random(600) < 0.1, np.nan, tax))
    assert used(study(table)) == {"x0", "x1", "x2"}
    assert used(study(table[["net", "tax", "y"]])) == {"net", "tax"}


@pytest.mark.parametrize(
    "table",
    [
        LABELS.assign(leak=LABELS.y ^ (rng.random(600) < 0.03)),
        LABELS.assign(leak=np.where(LABELS.y & (rng.random(600) < 0.7), rng.normal(size=600), np.nan)),
        LABELS.assign(leak=LABELS.y * (rng.random(600) < 0.7) * rng.uniform(1, 9, 600)),
        LABELS.assign(leak=[f"left after call {n} about the bill" * y for n, y in enumerate(LABELS.y)]),
        AMOUNTS.assign(leak=AMOUNTS.y + rng.normal(0, 0.2, 600)),
    ],
)
def test_a_suspect_stays_in_but_puts_the_score_in_doubt(table):
    result = study(table)
    [finding] = findings(result, "target-leak")
    assert (finding["columns"], finding["fix"]) == (["leak"], "--drop leak")
    assert finding["command"].endswith("--drop leak")
    assert finding["doubt"]["heeded_score"] > 1.5 * result["test"]["estimate"]
    assert "leak" in used(result)
    assert not result["test"]["exact"]


@pytest.mark.parametrize("load", [load_iris, load_wine, load_breast_cancer])
def test_easy_honest_tables_raise_no_doubt(load):
    result = study(load(as_frame=True).frame, "target")
    assert [
        finding for finding in result["findings"] if finding["doubt"] or finding["code"] == "target-leak"
    ] == []


def test_a_near_sum_is_a_suspect():
    table = AMOUNTS.assign(a=(tax := rng.normal(0, 2, 600)), b=AMOUNTS.y - tax + rng.normal(0, 0.04, 600))
    assert findings(study(table), "target-leak")[0]["fix"] == "--drop a --drop b"


def test_two_leaks_do_not_hide_each_other():
    table = LABELS.assign(**{name: LABELS.y ^ (rng.random(600) < 0.03) for name in "ab"})
    assert {name for finding in findings(study(table), "target-leak") for name in finding["columns"]} == {
        "a",
        "b",
    }


def test_the_date_of_a_running_total_is_no_leak():
    table = AMOUNTS.assign(day=pd.date_range("2022-01-01", periods=600), y=rng.poisson(20, 600).cumsum())
    result = study(table, time="day")
    assert not findings(result, "target-leak")
    assert result["test"]["estimate"] < 0.05 * result["test"]["constant"]["estimate"]


def test_row_numbers_of_a_sorted_file_are_left_out():
    table = LABELS.sort_values("y").assign(n=np.arange(600))
    result = study(table)
    assert findings(result, "id-column")[0]["columns"] == ["n"]
    assert "n" not in used(result)


def test_a_class_with_one_row_is_reported():
    table = LABELS.assign(y=[2, *LABELS.y[1:]])
    assert findings(study(table, test_size=0), "rare-class")[0]["evidence"] == {"rows": {"2": 1}}
