"""Studies of small tables that are said not to fit, against the same studies in memory."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import eout
from eout.core.context import Context
from eout.core.memory import free_memory, memory_limit, resident_memory
from eout.distributed.boosting import worker_group
from eout.distributed.past_memory import boosting, plan
from eout.distributed.past_memory.rows import SEALED, SEALED_DUPLICATE, LongTable, first_sealed_time
from eout.study.data.roles import Roles
from eout.study.data.seal import _latest, seal
from eout.study.options import Options
from eout.table.read import open_table

N = 12_000
PAST = {"memory": "9GB", "models": ["linear", "boosting", "blend"]}


@pytest.fixture(autouse=True)
def _little_fits(monkeypatch):
    monkeypatch.setattr(plan, "_rows_that_fit", lambda *_: 1200)
    monkeypatch.setattr("eout.table.readers.joining.BATCH_BYTES", 160_000)
    monkeypatch.setattr("eout.table.spool.HELD_BYTES", 0)
    monkeypatch.setattr("eout.study.families.boosting._schedule", lambda *_: (0.25, 40))
    # These are chosen on the sample, and one so small finds other features than the whole table does.
    monkeypatch.setattr("eout.study.families.boosting.generated_features", lambda *_: [])


def made_up(classes=False):
    """A table with duplicates in other files, rows without a target, and labels that a sample will lack."""
    rng = np.random.default_rng(0)
    a, b, town = *rng.normal(size=(2, N)), rng.integers(150, size=N)
    y = np.sin(2 * a) * b + rng.normal(size=150)[town] + rng.normal(0, 0.3, N)
    table = pd.DataFrame(
        {
            "a": a,
            "b": b,
            "town": [f"town {number}" for number in town],
            "patient": rng.integers(900, size=N),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(2000, size=N), "D"),
            "w": rng.integers(0, 8, N) / 2,
            "y": np.where(y > 0, "high", "low") if classes else y,
        }
    )
    table.loc[3000:5999:2, "y"] = None
    return table.iloc[np.append(np.arange(N - 600), 7 * np.arange(600))].reset_index(drop=True)


def as_folder(table, folder):
    for start in range(0, len(table), 2500):
        table[start : start + 2500].to_parquet(folder / f"{start:05}.parquet", index=False)
    return folder


@pytest.mark.parametrize(
    ("options", "as_text"),
    [
        ({}, False),
        ({"group": "patient"}, False),
        ({"time": "day", "test_size": 0.3}, True),
        ({"weight": "w", "classes": ["high", "low"]}, True),
    ],
)
def test_the_same_rows_are_sealed(options, as_text, tmp_path):
    table, options = made_up(classes="classes" in options), Options("y", **options)
    if as_text:
        table.to_csv(tmp_path / "rows.csv", index=False)
    source = open_table(tmp_path / "rows.csv" if as_text else as_folder(table, tmp_path))
    roles = Roles.of(whole := source.table(), options)
    expected, long = seal(whole, roles, options), LongTable(source, 1200, roles, options, Context(1))
    sides = np.concatenate([rows.sides for rows in long.marks()])
    assert long.how == expected.how
    assert_array_equal(np.flatnonzero(np.isin(sides, [SEALED, SEALED_DUPLICATE])), expected.sealed.rows)
    assert_array_equal(sides[expected.sealed.rows] == SEALED_DUPLICATE, expected.sealed_duplicates)
    assert expected.sealed_duplicates.any()
    assert np.isin(long.sample(1200)[1].positions, expected.training.rows).all()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), max_size=80), st.sampled_from([0.01, 0.2, 0.25, 0.5, 0.99]))
def test_the_first_sealed_time_is_that_of_the_whole_column(times, share):
    times = np.array([3, 8, 9, *times], dtype=float)
    cut = first_sealed_time(lambda: np.array_split(times, 4), share)
    assert_array_equal(times >= cut, _latest(times, share))


@pytest.mark.parametrize("classes", [False, True])
def test_all_the_rows_are_learned_from_and_tested(classes, tmp_path):
    table, options = (
        made_up(classes),
        {"drop": ["day", "patient", "w"], "metric": "log_loss" if classes else None},
    )
    folder = as_folder(table, tmp_path)
    past, whole = (
        eout.learn(folder, "y", **PAST, **options),
        eout.learn(folder, "y", models=["boosting"], folds=1, **options),
    )
    found, expected = past.to_dict(), whole.to_dict()
    assert (found["rows"], found["test"]["rows"]) == (expected["rows"], expected["test"]["rows"])
    assert expected["test"]["look"] == found["test"]["look"] + 1  # The log of looks knows the rows too.
    assert found["test"]["estimate"] < expected["test"]["high"]
    assert max(line["rows"] for line in found["ladder"]) > 7000
    assert "did not fit in memory" in repr(past)
    copies = [eout.evaluate(each.model, table).to_dict()["training_copies"] for each in (past, whole)]
    assert copies[0] == copies[1] > 7000


@pytest.mark.parametrize("role", [{"group": "patient"}, {"time": "day"}])
def test_validation_rows_stay_apart_in_every_file(role, tmp_path, monkeypatch):
    table, fits, fit_path = made_up(), [], boosting.BoostingOnAllRows.fit_path

    def watched(candidate, problem, fold, *rest):
        used = [rows.positions[candidate.choose(rows)] for rows in candidate.rows.table.marks()]
        held = table.a.isin(problem.inputs.numbers[fold.assessment, 0])
        fits.append((table.iloc[np.concatenate(used)], table[held]))
        return fit_path(candidate, problem, fold, *rest)

    monkeypatch.setattr(boosting.BoostingOnAllRows, "fit_path", watched)
    eout.learn(as_folder(table, tmp_path), "y", weight="w", memory="9GB", models=["boosting"], **role)
    (used, held), (last, last_held) = fits[0], fits[-1]
    assert len(used) > 4000 and len(held) > 300 and not set(used.a) & set(held.a)
    if "group" in role:
        assert not set(used.patient) & set(held.patient)
    if "time" in role:
        assert used.day.max() < held.day.min() < last.day.max()
    assert last_held.empty and len(last) > 1.1 * len(used)  # The refit holds nothing back.


@pytest.mark.parametrize("options", [{}, {"max_columns": 3}, {"prefer": "readable"}])
def test_directions_and_few_columns_hold_on_all_the_rows(options):
    table = made_up().drop(columns=["day", "patient"]).dropna()
    table["y"] += 2 * table.b * (table.a > 0)
    result = eout.learn(table, "y", increasing=["a"], **PAST, **options)
    found, model = result.to_dict(), result.model
    assert "--memory 9GB" in found["command"]
    grid = table[:50].drop(columns="a").merge(pd.DataFrame({"a": np.linspace(-3, 3, 40)}), how="cross")
    assert np.diff(model.predict(grid).reshape(50, 40)).min() > -1e-9
    if "prefer" not in options:
        assert (
            next(line for line in found["ladder"] if line["name"] == found["chosen"]["name"])["rows"] > 6000
        )
    if "max_columns" in options:
        assert_array_equal(model.predict(table[["a", "b", "town"]]), model.predict(table))


def test_a_line_that_will_not_be_beaten_stays_on_the_sample():
    x = np.random.default_rng(0).normal(size=(2, N))
    found = eout.learn({"x": x[0], "y": x[0] + x[1] / 1000}, "y", **PAST).to_dict()
    assert found["chosen"]["family"] == "linear"
    assert any("no gain" in note for note in found["notes"])


def test_a_rare_class_a_count_and_a_test_file():
    table = made_up(classes=True).drop(columns=["day", "patient"]).dropna()
    table.loc[[9001, 9002, 9003], "y"] = "odd"
    found = eout.learn(table[1000:], "y", test_data=table[:1000], **PAST).to_dict()
    assert (found["classes"], found["seal"]) == (["high", "low", "odd"], "file")
    assert 0 < found["test"]["rows"] < 1000  # Some have a duplicate among the training rows.

    claims = np.random.default_rng(0).poisson(table.w * np.exp(np.sin(3 * table.a)))
    model = eout.learn(table.assign(y=claims), "y", exposure="w", memory="9GB", models=["boosting"]).model
    assert model.predict(table).sum() == pytest.approx(claims.sum(), rel=0.05)


def test_a_cluster_that_loses_a_worker_gives_as_good_a_model(threaded_client, monkeypatch):
    monkeypatch.setattr(worker_group, "HEAD_START_CELLS", 3000)
    table, steps = made_up().drop(columns=["day", "patient", "w"]), []
    with threaded_client(2) as client:

        def close_one(step):
            steps.append(step)
            if sum(each.startswith("Fitting all") for each in steps) == 5 and step.startswith("Fitting all"):
                client.sync(next(iter(client.cluster.workers.values())).close, executor_wait=False)

        there = eout.learn(table, "y", scheduler=client, progress=close_one, **PAST)
    assert any("worker was lost" in step for step in steps)
    here = eout.learn(table, "y", **PAST)
    assert there.to_dict()["test"]["estimate"] == pytest.approx(here.to_dict()["test"]["estimate"], rel=0.005)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"memory": "lots"}, "size with its unit"),
        ({"memory": 4}, "size with its unit"),
        ({"memory": float("nan")}, "size with its unit"),
        ({"memory": "10MB"}, "at least"),
        ({"memory": "9GB", "population": {"a": [1]}}, "--population needs the whole table"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(eout.InputError, match=message):
        eout.learn(made_up(), "y", **options)


def test_a_limit_overrules_what_the_system_says():
    with memory_limit("900TB"):
        assert free_memory() > 899e12
        with memory_limit("1GB"):
            assert 750e6 - 5e7 < free_memory() <= 1e9 - min(resident_memory(), 250e6) + 5e7
    assert free_memory() < 899e12
