"""`--increasing`, `--decreasing` and `--max-columns`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import eout
from eout.core.context import Context
from eout.study.families.narrowed import columns_read
from eout.study.features.elimination import best_columns
from tests.made_up import customers, noisy_line, prepared

GRID = np.concatenate([[-1e300, -1e6], np.linspace(-12, 12, 241), [1e6, 1e300]])
DAYS = pd.date_range("2019-12-01", "2023-03-01", freq="3D")


def wavy(kind):
    """Every held column also acts against its direction: alone, with others, and through the calendar."""
    rng, n = np.random.default_rng(0), 500
    up, down, other = rng.normal(size=(3, n))
    day, shop = (
        pd.to_datetime("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        rng.integers(0, 25, n),
    )
    signal = (
        up + 1.5 * np.sin(3 * up) - down + down * other + (shop % 2) * up * -1.5 + 2 * (day.day_of_week > 4)
    )
    signal = signal + (day - day.min()).days / 400 - 1.5
    y = {
        "number": signal + rng.normal(size=n),
        "class": np.where(signal + rng.logistic(size=n) > 0, "b", "a"),
        "count": rng.poisson(np.exp(signal / 3)),
    }[kind]
    up[::9] = np.nan
    return pd.DataFrame(
        {"up": up, "down": down, "other": other, "day": day, "shop": [f"s{k}" for k in shop], "y": y}
    )


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {}),
        ("class", {"positive": "a", "increasing": "down", "decreasing": "up,day"}),
        ("class", {"prefer": "readable", "models": ["points"], "positive": "b"}),
        ("count", {"task": "count", "models": ["boosting"]}),
        ("number", {"models": ["boosting"], "metric": "mae", "max_columns": 3}),
        ("class", {"models": ["tree"], "positive": "b"}),
        ("number", {"models": ["linear"]}),
        ("number", {"models": ["boosting", "ebm", "blend"], "time": "day", "test_size": 0.2}),
    ],
)
def test_directions_hold_on_a_dense_grid(kind, options):
    table = wavy(kind)
    asked = {"increasing": ["up", "day"], "decreasing": "down", "folds": 2, "test_size": 0} | options
    model, rows = eout.learn(table, "y", **asked).model, table[:12].copy()
    rows.loc[0, ["down", "other"]], rows.loc[1, "shop"], rows.loc[2, "other"] = np.nan, "novel", 1e9
    reaches = []
    for column, grid, way in ("up", GRID, 1), ("down", GRID, -1), ("day", DAYS, 1):
        swept = rows.loc[rows.index.repeat(len(grid))].assign(**{column: np.tile(grid, len(rows))})
        predicted = model.predict_proba(swept)[:, 1] if kind == "class" else model.predict(swept)
        steps = way * np.diff(predicted.reshape(len(rows), -1))
        assert steps.min() >= -1e-12
        reaches.append(steps.sum(axis=1).max())
    assert max(reaches) > 0.1


def test_a_slope_of_the_wrong_sign_is_left_out():
    result = eout.learn(noisy_line(300), "y", models=["linear"], decreasing="x1", test_size=0, folds=2)
    assert [term["column"] for term in result.to_dict()["coefficients"]["terms"]] == ["x0", "x2"]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("spend", {"increasing": "agee"}, "Did you mean 'age'"),
        ("spend", {"increasing": "plan"}, "read as category"),
        ("spend", {"increasing": "age", "decreasing": "AGE"}, "both --increasing and --decreasing"),
        ("spend", {"decreasing": "spend"}, "both --target and --decreasing"),
        ("plan", {"increasing": "age"}, "two classes"),
        ("spend", {"increasing": "age", "models": ["forest"]}, "Those that do are"),
        ("spend", {"prefer": "readable", "models": ["boosting"]}, "suits --prefer readable"),
    ],
)
def test_what_cannot_be_promised_is_refused(target, options, message):
    with pytest.raises(eout.InputError, match=message):
        eout.learn(customers(120), target, **options)


def test_the_whole_model_reads_only_so_many_columns(tmp_path, caplog):
    table = customers(500).drop(columns="churn")[["joined", "income", "note", "plan", "age", "spend"]]
    result = eout.learn(table, "spend", max_columns=3, folds=2, quantiles=[0.9], out=tmp_path)
    model, needed = eout.load(tmp_path / "model.eout"), ["note", "plan", "age"]
    assert not [line["note"] for line in result.to_dict()["ladder"] if line["status"] == "skipped"]
    assert columns_read(model.ensemble.members, model.schema) == set(needed)
    assert [column["name"] for column in result.to_dict()["columns"] if column["used"]] == needed
    caplog.clear()
    for predict in model.predict, model.predict_interval, model.predict_quantiles:
        assert_array_equal(predict(table[needed]), predict(table))
    assert model.predict(table[needed].iloc[0].to_dict()) == pytest.approx(model.predict(table)[0])
    assert not caplog.text


def test_choosing_among_noise_does_not_flatter_the_validation():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 301))).add_prefix("x")
    constant, *others = eout.learn(table, "x0", max_columns=8, models=["linear"], test_size=0).to_dict()[
        "ladder"
    ]
    assert min(line["loss"] for line in others) > 0.98 * constant["loss"]


def test_a_copy_gives_way_to_a_column_that_adds_something():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 12))).add_prefix("x")
    table = table.assign(copy=table.x0 + 0.01 * rng.normal(size=1000), y=3 * table.x0 + table.x4 * table.x9)
    chosen = best_columns(prepared(table).problem, np.arange(1000), 3, (), Context(1))
    assert chosen - {"x0", "copy"} == {"x4", "x9"}
