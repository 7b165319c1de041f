import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import eout
from eout.core.context import Context
from eout.distributed.past_memory.plan import _rows_that_fit
from eout.model.inputs import Inputs, Schema
from eout.study.data.packed import PackedNumbers, pack
from eout.study.data.problem import Problem
from eout.study.data.subsampling import subsampled
from eout.study.split import Fold, Split, make_folds
from eout.table.read import open_table
from eout.tasks.classification import Classification

ROWS = np.random.default_rng(0).normal(size=5000)


@pytest.mark.parametrize(
    ("values", "n_bytes"),
    [
        (np.rint(ROWS), 1),
        (np.where(ROWS > 1, np.nan, np.round(ROWS, 2)), 2),
        (np.round(1000 * ROWS, 2), 4),
        (np.array([-128.0, 5]), 2),
        (ROWS.astype(np.float32).astype(float), 4),
        (np.rint(ROWS) / 3, 8),
        (np.rint(1e3 * ROWS) * 1e9 + 1, 8),
        (1e200 * ROWS, 8),
        (np.append(1e9 + ROWS, 0), 8),
        (np.full(5, np.nan), 1),
    ],
)
def test_values_that_recur_are_packed_exactly(values, n_bytes):
    column = pack(values)
    assert column.stored.itemsize == n_bytes
    np.testing.assert_array_equal(column.read(), values)


@pytest.mark.parametrize("values", [ROWS, 1.7e9 + ROWS, -1e6 - ROWS, np.maximum(ROWS, 0)])
def test_measurements_keep_seven_digits_of_their_range(values):
    column = pack(values)
    assert column.stored.dtype == np.float32
    assert np.abs(column.read() - values).max() <= 1e-7 * np.ptp(values)


@given(st.lists(st.floats(allow_infinity=False) | st.integers(-(2**33), 2**33), min_size=1, max_size=9))
def test_any_repeated_values_come_back(values):
    values = np.array(2 * values, dtype=float)
    np.testing.assert_array_equal(pack(values).read(), values)


def test_packed_numbers_read_like_a_matrix():
    X = np.round(ROWS[:60].reshape(20, 3), 1)
    packed, rows, mask = PackedNumbers(map(pack, X.T), 20), np.array([4, 0, 4]), np.array([True, False, True])
    for index in slice(3, None, 4), rows, (slice(None), 1):
        np.testing.assert_array_equal(packed[index], X[index])
    np.testing.assert_array_equal(list(packed[:, mask].take(rows).T), X[rows][:, mask].T)


def test_thinning_keeps_a_rare_class_and_its_share_of_the_weight():
    n_rows = 100_000
    y, rows = (np.arange(n_rows) % 499 == 0).astype(int), np.arange(n_rows)
    inputs = Inputs(rows[:, None].astype(float), np.empty((n_rows, 0), np.int32), np.empty((n_rows, 0), bool))
    problem = Problem(Schema((), (), ()), inputs, y, Classification(2), Split(np.ones(n_rows), rows), [], 0)
    fewer, fold = subsampled(problem, Fold(rows[:90_000], rows[90_000:]), 5000)
    assert len(fold.analysis) == pytest.approx(5200, rel=0.05)
    assert fewer.y[fold.analysis].sum() == y[:90_000].sum()
    share = np.average(fewer.y[fold.analysis], weights=fewer.weights[fold.analysis])
    assert share == pytest.approx(1 / 499, rel=0.05)
    assert fewer.inputs.numbers[fold.analysis].max() < 90_000 <= fewer.inputs.numbers[fold.assessment].min()


@pytest.mark.parametrize(("one_in", "n_assessed"), [(2, 40_000), (1000, 280_000)])
def test_a_huge_table_spares_a_smaller_share_unless_events_are_rare(one_in, n_assessed):
    rows = np.arange(1_400_000)
    [fold] = make_folds(Split(np.ones(len(rows)), rows), (rows % one_in == 0).astype(int), 1, 0)
    assert len(fold.assessment) == n_assessed


@pytest.fixture
def small_is_large(monkeypatch):
    """Makes 2,000 rows a large table, of which a matrix holds about as many."""
    for module in "problem", "prepare", "subsampling":
        monkeypatch.setattr(f"eout.study.data.{module}.LARGE_ROWS", 2000)
    monkeypatch.setattr(
        "eout.study.checks.leaks.SAMPLE_ROWS", 1500
    )  # As ever, the checks get no large table.
    monkeypatch.setattr("eout.study.data.subsampling.MATRIX_CELLS", 1)
    monkeypatch.setattr("eout.study.data.subsampling.ASSESSED_ROWS", 500)


def mixed_table(n_rows, classes):
    rng = np.random.default_rng(0)
    size, price, town = (
        rng.normal(size=n_rows),
        rng.gamma(2, 9, n_rows).round(2),
        rng.integers(40, size=n_rows),
    )
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(n_rows), "h")
    y = np.exp(0.5 * size + 0.3 * np.sin(price / 5) + 0.3 * (town % 2) + rng.normal(0, 0.1, n_rows))
    columns = {
        "size": size,
        "price": np.where(town == 3, np.nan, price),
        "town": town.astype(str),
        "day": day,
    }
    return pd.DataFrame({**columns, "y": np.digitize(y, [0.8, 1.6]) if classes else y})


@pytest.mark.parametrize(("classes", "options"), [(False, {}), (True, {"time": "day"}), (True, {"folds": 3})])
def test_a_large_study_is_about_as_good_and_knows_its_rows(classes, options, request):
    table, models = mixed_table(6000, classes), ["linear", "additive", "boosting", "blend"]
    usual = eout.learn(table, "y", models=["additive"], **options).to_dict()["test"]
    request.getfixturevalue("small_is_large")
    result = eout.learn(table, "y", models=models, population=table[:3000], **options)
    summary = result.to_dict()
    rows = {line["name"]: line["rows"] for line in summary["ladder"]}
    assert rows["additive"] < 2200 < rows["boosting, small trees"]
    assert not any(line["status"] == "skipped" for line in summary["ladder"])
    assert summary["test"]["estimate"] < usual["high"]
    assert not summary["population"]["biased"]
    n_fitted = len(table) if "time" in options else summary["rows"]["train"]  # In time, all are refitted.
    assert eout.evaluate(result.model, table).to_dict()["training_copies"] == n_fitted


def test_a_leak_is_left_out_of_a_large_table(small_is_large):
    table = mixed_table(4000, classes=False)
    summary = eout.learn(table.assign(twice=2 * table.y), "y", models=["linear"]).to_dict()
    assert [column["name"] for column in summary["columns"] if not column["used"]] == ["twice"]


@pytest.mark.parametrize(
    ("n_rows", "gigabytes", "least", "most"),
    [
        (5_000_000, 0.6, 100_000, 150_000),
        (50_000_000, 3, 10**6, 10**6),
        (5_000_000, 3, 5e6, 5e6),
        (900, 0.6, 900, 900),
    ],
)
def test_a_study_holds_all_the_rows_or_as_many_as_fit(n_rows, gigabytes, least, most):
    table = open_table({name: np.broadcast_to(1.0, n_rows) for name in "aby"})
    assert least <= _rows_that_fit(table, Context(memory=int(gigabytes * 1e9))) <= most
    with pytest.raises(eout.InputError, match="Too little memory"):
        _rows_that_fit(table, Context(memory=10**8))


def test_a_long_table_keeps_more_than_its_commonest_words(monkeypatch):
    monkeypatch.setattr("eout.study.data.schema.MOST_WORD_CELLS", 1)
    rng = np.random.default_rng(0)
    telling = rng.integers(40, size=1000)
    texts = [" ".join([*(f"usual{i}" for i in rng.choice(25, 12)), f"rare{word}"]) for word in telling]
    result = eout.learn({"text": texts, "y": telling % 2}, "y", models=["linear"])
    assert result.to_dict()["test"]["estimate"] < 0.05
