import json
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eout
from tests.made_up import QUICK, customers, findings, noisy_line, study

TABLE, NEW = customers().drop(columns="spend"), customers(200, seed=1)


@pytest.fixture(scope="module")
def result():
    return eout.learn(TABLE, "churn", prefer="accurate")


def test_a_row_predicts_the_same_however_it_arrives(result, tmp_path):
    model = result.model
    expected = model.predict_proba(NEW)
    NEW.to_csv(tmp_path / "new.csv", index=False)
    result.save(tmp_path / "out")
    for same in (
        NEW[NEW.columns[::-1]],
        pl.from_pandas(NEW),
        pa.table(NEW),
        tmp_path / "new.csv",
        NEW.to_dict("records"),
    ):
        assert_array_equal(model.predict_proba(same), expected)
    assert_array_equal(eout.load(tmp_path / "out" / "model.eout").predict_proba(NEW), expected)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(NEW), expected)
    assert_allclose(
        [model.predict_proba(row)[0] for row in NEW.to_dict("records")[:20]], expected[:20], rtol=1e-9
    )


def test_the_same_table_gives_the_same_model_on_any_threads(result):
    alone = eout.learn(TABLE, "churn", prefer="accurate", jobs=1)
    assert alone.to_dict()["id"] == result.to_dict()["id"]
    losses = [[line["loss"] for line in each.to_dict()["ladder"]] for each in (alone, result)]
    assert losses[0] == losses[1]


@pytest.mark.parametrize("labels", [(False, True), (-1, 7), (0.5, 1.5), ("007", "010"), ("nein", "ja ü")])
def test_labels_come_back_as_given(labels):
    table = noisy_line(200, classes=True)
    table["y"] = [labels[y] for y in table.y]
    predicted = eout.learn(table, "y", models=["linear"], task="classification").model.predict(table).tolist()
    assert {(label, type(label)) for label in predicted} == {(label, type(label)) for label in labels}


@pytest.mark.posix
def test_threads_and_forks(result):
    expected = result.model.predict_proba(NEW)
    with ThreadPoolExecutor(4) as pool:
        for predicted in pool.map(result.model.predict_proba, [NEW] * 8):
            assert_array_equal(predicted, expected)
        assert (
            len({summary["id"] for summary in pool.map(lambda _: study(TABLE[:200], "churn"), range(3))}) == 1
        )
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_array_equal(result.model.predict_proba(NEW), expected), daemon=True
    )
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_learn_writes_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = eout.learn(noisy_line(), "y", models=["linear"])
    assert list(tmp_path.iterdir()) == []
    result.save("out")
    assert (
        json.loads((tmp_path / "out" / "result.json").read_text("utf-8"))
        == result.to_dict()
        == eout.load("out").result
    )
    assert result.to_dict()["id"] in (tmp_path / "out" / "report.html").read_text("utf-8")


def test_names_stay_text_in_the_page_and_the_terminal(tmp_path):
    name = "<script>\x1b[2J价格"
    result = eout.learn(noisy_line().rename(columns={"x0": name}), "y", models=["linear"], out=tmp_path)
    assert "&lt;script&gt;\\x1b[2J价格" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "\x1b" not in str(result)


@pytest.mark.parametrize("in_folder", [False, True])
def test_looks(in_folder, tmp_path):
    table, out = noisy_line(classes=True), tmp_path if in_folder else None
    first = study(table, out=out)["test"]
    assert study(table, out=out, drop=["x0"], keep_sealed=True)["test"] is None
    second = study(table[:-6].assign(x3=table.x0 * table.x1), out=out, drop=["x2"])
    assert (first["look"], first["exact"]) == (1, True)
    assert (second["test"]["look"], second["test"]["exact"], second["test"]["level"]) == (2, False, 0.975)
    assert findings(second, "repeat-look")
    assert study(table, out=out)["test"] == first
    assert study(noisy_line(classes=True, seed=1), out=out)["test"]["look"] == 1


def test_evaluate_leaves_out_training_copies_and_names_drift():
    table, new = noisy_line(1000), noisy_line(500, seed=1)
    model = eout.learn(table, "y", test_data=noisy_line(300, seed=2), models=QUICK).model
    fresh = eout.evaluate(model, new).to_dict()
    mixed = eout.evaluate(model, {name: np.append(new[name], table[name][:100]) for name in new}).to_dict()
    assert (fresh["verdict"], fresh["drift"], fresh["training_copies"]) == ("as promised", [], 0)
    assert (mixed["training_copies"], mixed["test"]["estimate"]) == (
        100,
        pytest.approx(fresh["test"]["estimate"]),
    )
    moved = eout.evaluate(model, new.assign(x1=new.x1 + 2))
    assert [column["column"] for column in moved.to_dict()["drift"]] == ["x1"]
    assert "WORSE than promised" in str(moved)
    assert "every row is a copy" in str(eout.evaluate(model, table))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "boostng"}, "Did you mean boosting"),
        ({"test_size": 20}, "--test-size"),
        ({"drop": ["y"]}, "both --target and --drop"),
        ({"drop": ["x0", "x1", "x2"]}, "no column to learn from"),
        ({"metric": "auc"}, "was read as numbers"),
        ({"weight": "x0"}, "is negative at row"),
        ({"cost": "5"}, "MISS:FALSE_ALARM"),
        ({"jobs": 0}, "other than 0"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(eout.InputError, match=message):
        eout.learn(noisy_line(), "y", **options)
