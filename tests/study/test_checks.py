import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from benchmarks.simulations import findings as simulated
from benchmarks.simulations.findings import leaking_columns
from eout.study.checks.association import Response
from eout.study.checks.leaks import SAMPLE_ROWS, sample_keeping_rare_classes
from tests.made_up import findings, noisy_line, prepared, study, used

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


@pytest.mark.parametrize("case", [case for case in simulated.CASES if case != simulated.POPULATION])
@pytest.mark.parametrize("seed", [0, 1])
def test_planted_columns_are_named_and_no_others(case, seed):
    _, is_planted = simulated.CASES[case]
    assert simulated.draw(case, seed) == ("target-leak", is_planted is not None)


def test_a_formula_is_spelled_out_among_many_columns():
    rng, table = np.random.default_rng(2), noisy_line(n_columns=30)
    price, units, rebate = rng.uniform(5, 50, 600), rng.integers(1, 20, 600), rng.uniform(0, 300, 600)
    table = table.assign(price=price, units=units, rebate=rebate, y=price * units - rebate)
    [finding] = findings(study(table, models=["linear"]), "target-leak")
    assert finding["message"].startswith("('price' * 'units') - 'rebate' alone removes")
    assert finding["fix"] == "--drop price --drop units --drop rebate"
    assert not findings(study(table, models=["linear"], use=["price,units,rebate"]), "target-leak")


def test_a_word_in_the_only_column_is_named_without_a_fix():
    table = {"y": LABELS.y} | simulated.word(np.random.default_rng(0), LABELS.y.to_numpy(bool))
    [finding] = findings(study(table, models=["linear"]), "target-leak")
    assert "'leak' has the word 'refunded'" in finding["message"]
    assert (finding["fix"], finding["doubt"]) == (None, {"heeded_score": None})


def test_gaps_are_named_even_where_the_problem_is_easy():
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"})
    assert leaking_columns(table.assign(leak=table["mean area"].where(table.y == 0))) == {"leak"}


@pytest.mark.parametrize("order", [["day"], ["store", "day"], ["rain"], ["y"]])
def test_a_key_is_no_leak_in_any_order_of_rows(order):
    table = pd.DataFrame(simulated.stores(np.random.default_rng(0), None)).sort_values(order)
    assert not leaking_columns(table)
    # The same levels are a suspect once they do not come back at every date.
    assert "store" in leaking_columns(table.drop(columns=["day", "floor"]).sort_values("rain"))


def test_series_that_drift_together_are_no_leak():
    rng = np.random.default_rng(0)
    walk = rng.normal(0.1, 1, 600).cumsum()
    table = AMOUNTS.assign(y=walk, other=walk + 0.07 * rng.normal(size=600).cumsum())
    assert not leaking_columns(table)
    assert leaking_columns(table.sample(frac=1, random_state=0)) == {"other"}


def test_a_file_sorted_by_its_target_is_no_series():
    table = AMOUNTS.assign(leak=AMOUNTS.y + np.random.default_rng(0).normal(0, 0.3, 600))
    assert leaking_columns(table.sort_values("y")) == {"leak"}


def test_the_sample_keeps_a_rare_class_and_its_weight():
    problem = prepared(noisy_line(20_000).assign(y=np.arange(20_000) < 60)).problem
    sample = sample_keeping_rare_classes(problem)
    assert len(sample) <= SAMPLE_ROWS + 2
    assert sample.y.sum() == 60
    assert np.average(sample.y, weights=sample.weights) == pytest.approx(0.003, rel=0.01)


def test_the_share_left_estimates_the_best_brier_score():
    rng = np.random.default_rng(0)
    chance = (1 + np.sin(x := rng.uniform(0, 20, 20_000))) / 2
    y = rng.random(len(x)) < chance
    best = np.mean((y - chance) ** 2) / y.var()
    assert Response.of(y, is_ordered=False).share_left(x) == pytest.approx(best, abs=0.02)


def test_a_value_that_only_names_a_subject_settles_nothing():
    rng = np.random.default_rng(0)
    subject = rng.integers(200, size=3000)
    y, trait = rng.normal(size=(2, 200))[:, subject]
    assert Response.of(y, is_ordered=True).share_left(trait) > 0.7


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


@pytest.mark.parametrize(("praise", "is_leak"), [(["good", "great"], False), (["refunded"], True)])
def test_a_lone_text_leaks_only_if_one_word_settles_the_class(praise, is_leak):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    filler = rng.choice(["the", "film", "was", "very", "story", "music", "actor", "scene"], (400, 6))
    said = np.where(y, rng.choice(praise, 400), "the" if is_leak else rng.choice(["bad", "awful"], 400))
    reviews = [" ".join([*words, word]) for words, word in zip(filler, said, strict=True)]
    assert bool(findings(study({"review": reviews, "y": y}, models=["linear"]), "target-leak")) == is_leak
