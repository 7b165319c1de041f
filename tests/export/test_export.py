"""An export gives its model's answers, or is not written."""

import shlex
import sqlite3
import sys

import duckdb
import numpy as np
import onnx
import pandas as pd
import pytest
import sqlglot

import eout
from eout.cli.main import run
from eout.model.export import pipeline
from eout.model.export.dialects import DIALECTS
from eout.study.families import boosting
from tests.export.runners import assert_as_model, assert_exports, fetched, in_sql, typed
from tests.made_up import customers
from tests.study.test_counts import policies, spreading
from tests.study.test_generated import TABLE as GENERATED

EMBEDDED = ["onnx", "duckdb", "sqlite"]
TABLE = customers(500).drop(columns="note")
NEW = TABLE[300:].assign(
    plan=lambda t: (
        t.plan.mask(t.index % 7 == 0, "gold").mask(t.index % 9 == 0).mask(t.index % 11 == 0, "PRO")
    ),
    age=lambda t: t.age.mask(t.index % 5 == 0).mask(t.index % 13 == 0, 9e9),
    joined=pd.date_range("1999-11-01", periods=200, freq="4441h").strftime("%Y-%m-%d %H:%M"),
)


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(boosting, "_schedule", lambda *_: (0.2, 20))


def fitted(target, family, **options):
    drop = list({"churn", "spend"} - {target})
    return eout.learn(TABLE[:300], target, drop=drop, models=[family], test_size=0, folds=2, **options).model


@pytest.mark.parametrize("target", ["churn", "spend"])
@pytest.mark.parametrize("family", ["linear", "additive", "polynomial", "points", "ebm", "tree", "boosting"])
def test_each_family_in_each_format(target, family, tmp_path):
    assert_exports(fitted(target, family), NEW, tmp_path, EMBEDDED)


@pytest.mark.parametrize("family", ["kernel", "network", "forest"])
def test_the_large_families_in_onnx(family, tmp_path):
    assert_exports(
        fitted("plan", family, metric="balanced_error"), NEW.assign(plan="pro"), tmp_path, ["onnx"]
    )
    exported = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(exported, full_check=True)
    assert {node.domain for node in exported.graph.node} <= {"", "ai.onnx.ml"}


@pytest.mark.parametrize(
    ("target", "family"), [("churn", "points"), ("spend", "boosting"), ("plan", "linear")]
)
def test_on_a_postgresql_server(target, family, tmp_path, postgres):
    assert_exports(fitted(target, family), NEW, tmp_path, ["postgres"], postgres)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (policies(900, 0), {"exposure": "years", "drop": ["cost"], "quantiles": [0.5, 0.9]}),
        (spreading(900, 0), {"quantiles": [0.1, 0.5, 0.9]}),
        (spreading(900, 0).assign(day=np.arange(900) // 3), {"time": "day"}),
        (spreading(900, 0).assign(y=lambda t: t.y > 1), {"cost": (5, 1)}),
        (
            spreading(900, 0).assign(y=lambda t: np.digitize(t.y, [-2, 2]) * 5),
            {"models": ["linear", "tree", "blend"]},
        ),
        (spreading(900, 0).assign(y=lambda t: t.index % 2), {"models": ["constant"]}),
    ],
)
def test_each_kind_of_output(table, options, tmp_path):
    model = eout.learn(table[:700], "y", **{"models": ["linear"], "folds": 2, **options}).model
    assert_exports(model, table[700:], tmp_path, EMBEDDED)


HOSTILE = [
    "it's",
    'a "b"',
    "x; DROP TABLE new_rows; --",
    "/* c */",
    "back\\slash\\",
    "`tick`",
    "日本語",
    "100%",
    "{x}$1?:y",
]


@pytest.fixture(scope="module")
def hostile():
    rng = np.random.default_rng(0)
    codes = rng.integers(len(HOSTILE), size=400)
    table = pd.DataFrame(
        {name: rng.normal(size=400) for name in [*HOSTILE[1:], "prediction", "step_1", "score"]}
    )
    table["y"] = np.array(HOSTILE)[(table.sum(axis=1) + codes > 4) * 2]
    table[HOSTILE[0]] = np.array(HOSTILE)[codes]
    return eout.learn(table, "y", models=["linear"], folds=2).model, table


def test_names_and_labels_stay_data(hostile, tmp_path):
    assert_exports(*hostile, tmp_path, EMBEDDED)
    for dialect in DIALECTS:
        text = eout.export(
            hostile[0], tmp_path / "model.sql", dialect=dialect, table="my; schema.rows"
        ).path.read_text("utf-8")
        [query] = sqlglot.parse(text, dialect)
        assert {literal.name for literal in query.find_all(sqlglot.exp.Literal)} >= set(HOSTILE)
        assert {column.name for column in query.find_all(sqlglot.exp.Column)} >= set(HOSTILE)


def test_names_and_labels_stay_data_in_postgresql(hostile, tmp_path, postgres):
    assert_exports(*hostile, tmp_path, ["postgres"], postgres)


def test_the_query_has_the_columns_of_predict(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    NEW.to_csv("new.csv", index=False)
    model = eout.learn(TABLE, "spend", models=["linear"], out="spend").model
    assert run(shlex.split("predict spend new.csv --keep plan --level 0.8 --out out.csv")) == 0
    assert run(shlex.split("export spend --out out.sql --keep plan --level 0.8")) == 0
    exported = pd.DataFrame(in_sql(tmp_path / "out.sql", "duckdb", typed(model, NEW)))
    pd.testing.assert_frame_equal(exported, pd.read_csv("out.csv"), check_dtype=False, rtol=1e-5)
    assert run(shlex.split("export spend --out out.sql --dialect snowflake")) == 0
    assert "Snowflake was not run" in capsys.readouterr().err


def test_a_wrong_export_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "REACH", 2.0)
    for name in ("model.onnx", "model.sql"):
        with pytest.raises(RuntimeError, match="differs from its model"):
            eout.export(fitted("spend", "linear"), tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_refusals_name_the_cause_and_the_cure(tmp_path, monkeypatch):
    texts, linear = eout.learn(customers(300), "churn", models=["linear"]), fitted("churn", "linear")
    monkeypatch.setitem(DIALECTS, "bigquery", DIALECTS["bigquery"]._replace(most_bytes=1000))
    (tmp_path / "mine.sql").write_text("SELECT 1")
    for model, name, options, words in [
        (texts, "a.onnx", {}, "free text in 'note' .* eout fit .* --drop note"),
        (
            fitted("churn", "kernel"),
            "a.sql",
            {},
            "kernel machine.* eout fit .* --models linear,additive,boosting",
        ),
        (
            linear,
            "a.sql",
            {"dialect": "bigquery"},
            "limit for BigQuery.* --prefer readable",
        ),
        (linear, "a.pmml", {}, "must end in"),
        (linear, "a.sql", {"dialect": "oracle"}, "The choices are"),
        (linear, "mine.sql", {}, "--overwrite"),
    ]:
        with pytest.raises(eout.InputError, match=words):
            eout.export(model, tmp_path / name, **options)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(eout.InputError, match=r"pip install '\.\[export\]'"):
        eout.export(linear, tmp_path / "a.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.sql"]


def test_generated_features(tmp_path):
    model = eout.learn(GENERATED, "y", models=["boosting"], folds=1, test_size=0).model
    kinds = {
        term.kind
        for part in model.ensemble.members[0].parts
        for term in part.encoder.terms
        if len(term.columns)
    }
    assert kinds >= {"arithmetic", "crosses"}
    assert_exports(model, GENERATED[:300], tmp_path, ["onnx", "sqlite"])


@pytest.mark.parametrize("options", [{"max_columns": 1}, {"max_columns": 2, "prefer": "readable"}])
def test_only_the_columns_in_use_are_read(options, tmp_path):
    model = eout.learn(TABLE[:300], "spend", drop=["churn"], folds=2, **options).model
    assert_exports(model, NEW, tmp_path, EMBEDDED)
    assert len(onnx.load(tmp_path / "model.onnx").graph.input) <= options["max_columns"]


def test_a_table_may_hold_labels_and_times_in_its_own_types(tmp_path):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(4e10, size=300), "ms")
    table = pd.DataFrame(
        {"size": rng.integers(4, size=300) * 2.5, "flag": rng.random(300) < 0.5, "seen": times}
    )
    table["zip"] = rng.choice(["007", "010", "200"], 300)
    table["y"] = (table["size"] == 5) + 2 * table.flag + (table.zip == "007") + times.hour / 5
    model = eout.learn(table, "y", type={"size": "category"}, models=["additive"], folds=2).model
    stored = table.astype({"zip": int, "seen": str})
    path = eout.export(model, tmp_path / "model.sql", dialect="sqlite").path
    assert_as_model(in_sql(path, "sqlite", stored), model, table)
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        in_sql(path, "sqlite", stored.drop(columns="flag"))
    with duckdb.connect() as engine:
        engine.register("stored", stored.assign(seen=times.tz_localize(None)))
        engine.execute("CREATE TABLE new_rows AS SELECT * REPLACE (size::DECIMAL(9, 3) AS size) FROM stored")
        assert_as_model(
            fetched(engine.execute(eout.export(model, path).path.read_text("utf-8"))), model, table
        )


def test_names_that_differ_only_in_case(tmp_path):
    table, path = (
        pd.DataFrame({"Age": TABLE.age, "age": TABLE.income, "y": TABLE.spend}),
        tmp_path / "model.sql",
    )
    model = eout.learn(table, "y", models=["linear"], folds=2).model
    assert '"Age"' in eout.export(model, path, dialect="postgres").path.read_text("utf-8")
    with pytest.raises(eout.InputError, match="cannot tell the column 'age' from 'Age'"):
        eout.export(model, path)
    exported = eout.export(model := fitted("spend", "linear"), path, dialect="sqlite", keep=["AGE", "shop"])
    assert "must have 'shop'" in repr(exported)
    assert {"age", "shop"} < in_sql(path, "sqlite", typed(model, NEW).assign(shop=1)).keys()


@pytest.mark.parametrize(
    ("options", "dialect"),
    [
        ({"models": ["linear"], "use": ["note"]}, "duckdb"),
        ({"models": ["kernel"], "drop": ["note"]}, "spark"),
    ],
)
def test_the_printed_command_gives_a_model_that_exports(options, dialect, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    customers(250).to_csv("rows.csv", index=False)
    eout.learn("rows.csv", "churn", folds=2, out="model", **options)
    with pytest.raises(eout.InputError) as refusal:
        eout.export("model", "model.sql", dialect=dialect)
    assert run(shlex.split(str(refusal.value).partition(": eout ")[2])) == 0
    assert eout.export("model", "model.sql", dialect=dialect).path.exists()
