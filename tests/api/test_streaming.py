"""Predictions and scores of a table in many batches are those of the table in one."""

import io
import logging

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eout
from eout.api import evaluation
from eout.cli.main import run
from eout.study.data import duplicates
from tests.table.helpers import in_small_batches

N = 3000


def shop(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "order_id": np.arange(n_rows) + 1000,
            "price": rng.uniform(1, 900, n_rows).round(3),
            "rate": rng.integers(5, 60, n_rows).astype(str).astype(object) + "%",
            "sold": (pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 365, n_rows), "D")),
            "kind": rng.choice(["a", "b", "c"], n_rows),
            "store": rng.integers(0, 40, n_rows),
            "weight": rng.uniform(0.5, 2, n_rows).round(2),
        }
    )
    signal = (
        table.price / 300
        + table.sold.dt.month / 6
        + (table.kind == "a")
        + table.rate.str[:-1].astype(int) / 30
    )
    table["amount"] = (signal + rng.normal(size=n_rows)).round(4)
    table["back"] = np.where(table.amount > 4, "yes", "no")
    table["sold"] = table.sold.dt.strftime("%d/%m/%Y")
    return table


def learn(folder, target, **options):
    drop = [name for name in ("amount", "back") if name != target]
    return eout.learn(shop(600, 0), target, drop=drop, models=["linear"], out=folder, **options).model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    learn(folder := tmp_path_factory.mktemp("model"), "back")
    return folder


def changed(**columns):
    table = shop(N, 1).astype(object)
    for name, cells in columns.items():
        for row, cell in cells.items() if isinstance(cells, dict) else enumerate(cells):
            table.loc[row, name] = cell
    return table


MESSES = {
    "strays, gaps and new labels": lambda: changed(
        price={700: "ask", 1500: None, 2900: "tbd"}, kind={300: "z", 2000: "w", 2500: None}
    ),
    "one late date settles the order": lambda: changed(
        sold=["03/04/2024"] * 2800 + ["03/25/2024"] + ["05/06/2024"] * 199
    ),
    "one late date agrees with training": lambda: changed(sold={100: "03/25/2024"}),
    "late proof of decimal commas": lambda: changed(price=["12,345"] * 1000 + ["1234,5"] * 2000),
    "fractions for percentages": lambda: changed(rate=[0.0] * 400 + [0.25] * 2600),
    "words only at first": lambda: changed(price=[f"word {row}" for row in range(900)]),
    "a late code": lambda: changed(order_id={2500: "007"}, store={2900: 1.5}, weight={2000: None}),
    "a late gap in the ids": lambda: changed(order_id={2500: None}),
    "no ids at first": lambda: changed(order_id=[None] * 1000),
}


@pytest.mark.parametrize("mess", MESSES)
def test_the_output_and_notes_are_those_of_the_whole_file(mess, folder, tmp_path, monkeypatch, capfd):
    MESSES[mess]().to_csv(tmp_path / "new.csv", index=False)

    def outputs():
        command = ["predict", str(folder), str(tmp_path / "new.csv"), "--keep", "store", "--keep", "weight"]
        assert run([*command, "--out", str(tmp_path / "out.parquet")]) == 0
        assert run(command) == 0
        out, notes = capfd.readouterr()
        text = pd.read_csv(io.StringIO(out), dtype={"order_id": str, "store": str, "weight": str})
        return (
            text,
            pd.read_parquet(tmp_path / "out.parquet"),
            pq.read_schema(tmp_path / "out.parquet"),
            notes,
        )

    whole = outputs()
    in_small_batches(monkeypatch)
    streamed = outputs()
    assert len(whole[0]) == N and pq.read_metadata(tmp_path / "out.parquet").num_row_groups > 5
    assert streamed[2:] == whole[2:]
    for ours, theirs in zip(streamed[:2], whole, strict=False):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9)


def test_kept_times_have_one_form_and_the_top_rows_come_best_first(folder, tmp_path, monkeypatch, capfd):
    table = shop(N, 1).assign(day=pd.Timestamp("2024-01-31"), time=pd.Timestamp("2024-01-31"))
    table.loc[N - 1, "time"] += pd.Timedelta(hours=1)
    table.to_parquet(path := tmp_path / "new.parquet")
    in_small_batches(monkeypatch)
    assert run(["predict", str(folder), str(path), "--keep", "day", "--keep", "time", "--explain"]) == 0
    scored = pd.read_csv(io.StringIO(capfd.readouterr().out))
    assert (scored.day[0], scored.time[0]) == ("2024-01-31", "2024-01-31 00:00:00")
    assert run(["predict", str(folder), str(path), "--top", "300"]) == 0
    best = scored.sort_values(f"p_{eout.load(folder).result['positive']}", ascending=False, kind="stable")
    assert pd.read_csv(io.StringIO(capfd.readouterr().out)).order_id.tolist() == best.order_id[:300].tolist()


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_an_error_far_down_leaves_the_earlier_output(suffix, folder, tmp_path, monkeypatch, capfd):
    (path := tmp_path / "new.csv").write_text(shop(N, 1).to_csv(index=False) + "1," * 20 + "1\n")
    (out := tmp_path / f"out{suffix}").write_text("earlier")
    in_small_batches(monkeypatch)
    assert run(["predict", str(folder), str(path), "--out", str(out), "--overwrite"]) == 2
    assert f"Line {N + 2} " in capfd.readouterr().err
    assert out.read_text("utf-8") == "earlier" and len(list(tmp_path.iterdir())) == 2


def test_a_column_that_no_batch_can_read_is_refused(folder, monkeypatch):
    in_small_batches(monkeypatch)
    with pytest.raises(eout.InputError, match="no cell of it"):
        eout.load(folder).predict(changed(price=[f"word {row}" for row in range(N)]))


@pytest.mark.parametrize(
    "cells",
    [
        {},
        *(
            {"price": cell}
            for cell in ("1,234", "1.234", "123.456", "1,5", "ask", "NA", None, np.inf, True, 10**400)
        ),
        *({"rate": cell} for cell in (0.25, 25, "25%", "", np.float32(3))),
        *({"sold": cell} for cell in ("2024-03-04", "03/25/2024", 45000, None, pd.Timestamp("2024-03-04"))),
        *({"kind": cell} for cell in ("A ", "new", None, np.nan, 3)),
    ],
    ids=lambda cells: str(cells)[:30],
)
def test_a_dict_is_read_as_a_table_of_one_row(cells, folder, caplog):
    model, row = eout.load(folder), shop(1, 1).iloc[0].to_dict() | cells
    with caplog.at_level(logging.WARNING, "eout"):
        expected, notes = model.predict_proba([row]), list(caplog.messages)
        assert_array_equal(model.predict_proba(row), expected)
    assert caplog.messages == 2 * notes


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}/{key}").items()}


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("back", {}),
        ("back", {"metric": "auc", "weight": "weight"}),
        ("back", {"cost": "5:1", "group": "store"}),
        ("kind", {"metric": "balanced_error"}),
        ("amount", {"time": "sold"}),
        ("amount", {"metric": "mae", "weight": "weight", "group": "kind", "test_size": 0}),
    ],
)
def test_a_long_table_is_scored_as_a_short_one(target, options, tmp_path, monkeypatch):
    model, missing = learn(None, target, **options), "maybe" if target == "amount" else None
    new = changed(**{target: {5: None, 1900: None, 2500: "maybe"}, "price": {2200: "ask"}})
    new.loc[[7, 2300], "weight"] = 0
    new.loc[2700, "amount"] = 1e3
    new["store"] += 15
    pd.concat([new, shop(600, 0)[:50], new[100:400].assign(order_id=range(9000, 9300))]).to_csv(
        path := tmp_path / "new.csv", index=False
    )
    whole = leaves(eout.evaluate(model, path, missing=missing).to_dict())
    assert whole["/training_copies"] > 30 and any("300 duplicates" in str(leaf) for leaf in whole.values())
    in_small_batches(monkeypatch)
    monkeypatch.setattr(evaluation, "HELD_BYTES", 100_000)
    monkeypatch.setattr(duplicates, "HASHES_AT_ONCE", 500)
    streamed = leaves(eout.evaluate(model, path, missing=missing).to_dict())
    assert streamed.keys() == whole.keys()
    for name, leaf in whole.items():
        assert streamed[name] == (pytest.approx(leaf, rel=1e-4) if type(leaf) is float else leaf), name


@pytest.mark.parametrize("in_batches", [False, True])
def test_duplicates_are_no_drift(in_batches, folder, monkeypatch):
    new = shop(N, 1)
    dear = pd.concat([new[new.price > 800]] * 4).assign(order_id=lambda rows: 9000 + np.arange(len(rows)))
    if in_batches:
        in_small_batches(monkeypatch)
        monkeypatch.setattr(evaluation, "HELD_BYTES", 100_000)
    once, padded = (eout.evaluate(folder, rows).to_dict() for rows in (new, pd.concat([new, dear])))
    assert (padded["drift"], padded["test"]["rows"]) == (once["drift"], N)


def test_texts_of_unknown_words_are_no_duplicates_of_training_texts():
    rng = np.random.default_rng(0)

    def messages(letters):
        words = ["".join(rng.choice(list(letters), 5)) for _ in range(80)]
        texts = [" ".join(rng.choice(words, 9)) for _ in range(300)]
        return pd.DataFrame({"text": texts, "y": rng.random(300) < 0.5})

    english = messages("abcdefgh")
    english.loc[:19, "text"] = [f"only{row} once{row}" for row in range(20)]
    model = eout.learn(english, "y", models=["linear"], test_size=0).model
    scored = eout.evaluate(model, pd.concat([messages("กขคงจฉชซ"), english[:30]])).to_dict()
    assert (scored["test"]["rows"], scored["training_copies"]) == (300, 30)


def test_rows_that_are_equal_by_chance_all_count(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(0, 8, (N, 4)), columns=list("abcd"))
    table["y"] = table.a + rng.integers(0, 4, N) > 5
    model = eout.learn(table[:500], "y", models=["linear"]).model
    in_small_batches(monkeypatch)
    monkeypatch.setattr(evaluation, "HELD_BYTES", 50_000)
    assert eout.evaluate(model, table).to_dict()["test"]["rows"] == N


def test_pools_of_rows_give_nearly_the_same_interval(monkeypatch):
    model, new = learn(None, "amount"), shop(20_000, 1)
    whole = eout.evaluate(model, new).to_dict()["test"]
    in_small_batches(monkeypatch)
    monkeypatch.setattr(evaluation, "HELD_BYTES", 100_000)
    for module in ("pooled", "scored_rows"):
        monkeypatch.setattr(f"eout.study.evaluation.{module}.N_POOLS", 2048)
    pooled = eout.evaluate(model, new).to_dict()["test"]
    assert_allclose(pooled["estimate"], whole["estimate"], rtol=1e-12)
    assert_allclose(pooled["high"] - pooled["low"], whole["high"] - whole["low"], rtol=0.05)


def test_na_beside_one_label_is_a_gap_and_no_unseen_class(folder):
    new = shop(100, 1).assign(back=["yes"] * 90 + ["NA"] * 10)
    test = eout.evaluate(folder, new).to_dict()["test"]
    assert test["rows"] == 90 and test["notes"] == ["Left out 10 rows with no 'back' (first on row 91)."]


def test_a_run_of_words_in_a_numeric_target_is_refused_in_any_batch(tmp_path, monkeypatch):
    model, new = learn(None, "amount"), shop(N, 1).astype({"amount": object})
    new.loc[2000:, "amount"] = "pending"
    new.to_csv(path := tmp_path / "new.csv", index=False)
    in_small_batches(monkeypatch)
    monkeypatch.setattr(evaluation, "HELD_BYTES", 100_000)
    with pytest.raises(eout.InputError, match="'pending' on line 2002"):
        eout.evaluate(model, path)
    assert eout.evaluate(model, path, missing="pending").to_dict()["test"]["rows"] == 2000


@pytest.mark.parametrize(
    ("data", "out", "status"),
    [("parts", "parts/p.parquet", 2), ("parts/*", "parts/p.parquet", 2), ("parts/0*", "parts/p.parquet", 0)],
)
def test_predictions_do_not_become_a_part_of_their_input(data, out, status, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    shop(20, 1).to_parquet("parts/0.parquet")
    assert run(["predict", str(folder), data, "--out", out]) == status
    assert (tmp_path / out).exists() == (status == 0)
