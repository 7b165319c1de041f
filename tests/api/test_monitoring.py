"""`eout.evaluate` without labels, by period, and against other models."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import eout
from eout.api import evaluation
from eout.cli.main import run
from tests.table.helpers import in_small_batches


def loans(n_rows, seed, move=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"debt": rng.normal(move, 1, n_rows), "age": rng.normal(size=n_rows)})
    table["noise"], table["town"] = rng.normal(size=n_rows), rng.choice([f"t{n}" for n in range(60)], n_rows)
    odds = np.exp(2 * table.debt + table.age - 2)
    return table.assign(y=np.where(rng.random(n_rows) < odds / (1 + odds), "bad", "good"))


def learn(table, target="y", **options):
    return eout.learn(table, target, models=["linear"], **options)


@pytest.fixture(scope="module")
def result():
    return learn(loans(2500, 0))


def unlabelled(result, table, **options):
    return eout.evaluate(result, table.drop(columns="y"), **options).to_dict()


@pytest.mark.parametrize("n_rows", [1, 12, 300, 20_000])
def test_unchanged_rows_raise_no_alert(result, n_rows):
    found = unlabelled(result, loans(n_rows, 1))
    assert (found["alert"], found["drift"], found["test"], found["rows"]) == (False, [], None, n_rows)


def test_drift_is_ranked_by_what_the_model_leans_on(result):
    table = loans(1000, 1, move=0.5)
    found = unlabelled(result, table.assign(noise=table.noise + 2))
    assert [column["column"] for column in found["drift"]] == ["debt", "noise"]
    assert found["alert"] and found["prediction_drift"]["drifted"]
    only_noise = unlabelled(result, loans(1000, 1).assign(noise=table.noise + 2))
    assert len(only_noise["drift"]) == 1 and not only_noise["alert"]


def test_the_expected_error_follows_a_covariate_shift(result):
    found = eout.evaluate(result, loans(10_000, 1, move=1.0)).to_dict()
    assert found["test"]["estimate"] > found["promised"]["estimate"] + 0.04
    assert found["expected"]["estimate"] == pytest.approx(found["test"]["estimate"], abs=0.02)


def test_rows_whose_labels_are_late_still_count_for_drift(result):
    table = pd.concat([loans(300, 1), loans(700, 2, move=1).assign(y=None)])
    found = eout.evaluate(result, table).to_dict()
    assert (found["test"]["rows"], found["rows"], found["drift"][0]["column"]) == (300, 1000, "debt")
    assert eout.evaluate(result, table.assign(y=None)).to_dict()["test"] is None


def test_a_change_in_the_latest_period_is_not_hidden_by_the_past(result):
    table = pd.concat([loans(3340, 1), loans(310, 2, move=0.8)])
    table["day"] = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.arange(3650) // 10, "D")
    found = eout.evaluate(result, table).to_dict()
    assert [period["period"] for period in found["periods"] if period["drift"]] == ["2023-12"]
    assert found["drift"] == [] and found["alert"] and found["periods"][0]["test"]["rows"] == 310


def test_a_season_is_no_drift_but_other_units_are():
    rng, days = np.random.default_rng(0), pd.date_range("2021-01-01", "2023-12-31").repeat(4)
    table = pd.DataFrame({"day": days, "holiday": (days.day == 1) & (days.month % 4 == 1)})
    table["celsius"] = 10 - 10 * np.cos(days.day_of_year / 58.1) + rng.normal(0, 2, len(days))
    table["y"] = table.celsius + 20 * table.holiday + rng.normal(size=len(days))
    model, august = learn(table[days.year < 2023]), table[(days.year == 2023) & (days.month == 8)]
    assert not unlabelled(model, august)["alert"]
    drift = unlabelled(model, august.assign(celsius=august.celsius * 1.8 + 32))["drift"]
    assert [column["column"] for column in drift] == ["celsius"]


def test_rows_without_a_rare_flag_are_no_drift():
    table = loans(6000, 0).assign(holiday=np.arange(6000) % 18 == 0).astype({"holiday": int})
    later = table[3000:]
    assert unlabelled(learn(table[:3000]), later[later.holiday == 0])["drift"] == []


def test_texts_drift_when_their_words_change():
    def messages(seed, words):
        rng = np.random.default_rng(seed)
        texts = pd.Series([" ".join(rng.choice(words, 8)) for _ in range(400)])
        return pd.DataFrame({"text": texts, "y": texts.str.contains(words[0])})

    words = [a + b + "x" for a in "abcdef" for b in "ghijk"]
    model = learn(messages(0, words))
    assert not unlabelled(model, messages(1, words))["alert"]
    [drift] = unlabelled(model, messages(1, words[:12]))["drift"]
    assert drift["column"] == "text" and "the word" in drift["change"]


@pytest.mark.parametrize("in_batches", [False, True])
def test_models_are_compared_on_rows_that_neither_has_seen(result, in_batches, monkeypatch):
    challenger, new = learn(loans(300, 5), test_size=0, drop=["age"]), loans(2000, 1)
    if in_batches:
        in_small_batches(monkeypatch)
        monkeypatch.setattr(evaluation, "HELD_BYTES", 50_000)
    found = eout.evaluate(result, pd.concat([new, loans(300, 5)]), against=challenger).to_dict()
    ours, theirs = ((each.model.predict(new) != new.y).mean() for each in (result, challenger))
    [gap] = found["differences"]
    assert (found["training_copies"], gap["better"], gap["estimate"]) == (
        300,
        "champion",
        pytest.approx(ours - theirs),
    )


def test_the_command_reports_and_leaves_the_study_alone(result, tmp_path, capfd):
    result.save(folder := tmp_path / "model")
    loans(200, 1).to_csv(path := tmp_path / "new.csv", index=False, sep=";")
    command = ["evaluate", str(folder), str(path), "--against", str(folder / "model.eout"), "--json", "--out"]
    assert run([*command, str(folder)]) == 2
    assert run([*command, str(tmp_path / "out")]) == 0 and (tmp_path / "out" / "report.html").exists()
    found = json.loads(capfd.readouterr().out)
    assert found["alert"] is False and found["differences"][0]["estimate"] == 0
    assert eout.evaluate(folder, path, separator=";").to_dict()["test"] == found["test"]
    with pytest.raises(eout.InputError, match="needs the answers"):
        unlabelled(result, loans(50, 1), against=result)
    with pytest.raises(eout.InputError, match="cannot be set against"):
        eout.evaluate(result, path, against=learn(loans(100, 3), "age"))


def test_a_model_without_its_records_says_so(result, tmp_path):
    result.save(folder := tmp_path / "model")
    alone, rows = shutil.copy(folder / "model.eout", tmp_path), loans(2500, 0)
    at_home = eout.evaluate(folder, rows)
    assert at_home.to_dict()["test"]["exact"] and "cannot recognise" not in repr(at_home)
    for away in eout.evaluate(alone, rows), eout.evaluate(folder, rows, against=alone):
        assert not away.to_dict()["test"]["exact"] and "cannot recognise" in " ".join(repr(away).split())


def test_labelled_rows_with_dates_are_printed_and_reported(result, tmp_path):
    rows = loans(400, 1).assign(day=pd.date_range("2024-01-01", periods=400))
    assert "By period of 'day'" in repr(eout.evaluate(result, rows, out=tmp_path / "out"))
