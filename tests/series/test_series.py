"""Series from end to end: finding them, forecasting from a key and a date, the backtest and the refit."""

import dataclasses
import logging

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import eout
from eout.model.calendar import Calendar
from eout.study.series.history import History
from eout.study.series.smoothing import smooth


def shops(n_shops=6, n_months=84, seed=0):
    """Monthly sales with a level of their own, growth, a season and promotions."""
    rng, month = np.random.default_rng(seed), np.tile(np.arange(n_months), n_shops)
    shop, promotion = np.repeat(np.arange(n_shops), n_months), rng.random(n_shops * n_months) < 0.3
    level = (
        100
        * 1.8**shop
        * np.exp(0.004 * month + rng.normal(0, 0.01, (n_shops, n_months)).cumsum(axis=1).ravel())
    )
    sales = level * (1 + 0.3 * np.sin(month * np.pi / 6) + 0.2 * promotion + rng.normal(0, 0.02, len(shop)))
    dates = (np.datetime64("2015-01") + month).astype("M8[s]")
    return pd.DataFrame({"shop_id": 700 + shop, "month": dates, "promotion": promotion, "sales": sales})


def learn(rows, **options):
    return eout.learn(rows, "sales", time="month", jobs=1, **{"models": ["linear", "blend"], **options})


@pytest.fixture(scope="module")
def fitted():
    rows = shops(n_months=96)
    is_later = rows["month"] >= "2022-01-01"
    return learn(rows[~is_later]), rows[is_later]


def test_a_numbered_key_names_the_series_and_naive_rules_come_first(fitted):
    summary = fitted[0].to_dict()
    series, test = summary["time"]["series"], summary["test"]
    assert (series["keys"], series["count"], series["period"], series["horizon"]) == (
        ["shop_id"],
        6,
        "month",
        12,
    )
    names = [line["name"] for line in summary["ladder"]]
    assert names[:5] == ["constant", "last value", "recent mean", "last season", "smoothing"]
    assert test["gain"]["estimate"] == pytest.approx(test["naive"]["estimate"] - test["estimate"])
    assert test["estimate"] < 0.7 * test["naive"]["estimate"] < 0.7 * test["constant"]["estimate"]
    assert sum(line["rows"] for line in series["by_distance"]) == test["rows"] == summary["rows"]["test"]
    assert not test["notes"]
    text = " ".join(repr(fitted[0]).split())
    assert "The best naive rule" in text and "a backtest of the method" in text and "months ahead" in text


def test_a_saved_model_forecasts_from_the_key_and_date_and_does_better_with_more(fitted, tmp_path):
    result, later = fitted
    result.save(tmp_path)
    model = eout.load(tmp_path)
    assert_array_equal(model.predict_interval(later), result.model.predict_interval(later))
    given, bare = (model.predict(rows) / later["sales"] - 1 for rows in (later, later[["shop_id", "month"]]))
    assert np.abs(given).mean() < 0.05 < np.abs(bare).mean() < 0.11
    assert model.predict(later.iloc[5].to_dict()) == pytest.approx(model.predict(later)[5])
    assert model.explain(later)["promotion"][later["promotion"]].min() > 0
    assert eout.evaluate(model, later).to_dict()["verdict"] == "as promised"
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "History, backtest and forecast" in page and "705" in page


def test_intervals_widen_with_the_distance_and_odd_rows_are_noted(fitted, caplog):
    rows = {
        "shop_id": [703, 703, 703, 1, 703],
        "promotion": [False] * 5,
        "month": ["2022-01-01", "2023-01-01", "2030-01-01", "2022-01-01", "2019-01-01"],
    }
    with caplog.at_level(logging.WARNING, "eout"):
        widths = np.diff(fitted[0].model.predict_interval(rows)).ravel()
    assert widths[0] < widths[1] < widths[2] and widths[3] > 5 * widths[0]
    for note in "2 rows lay more than 12 months ahead", "no known series", "within the history":
        assert note in caplog.text
    with pytest.raises(eout.InputError, match="can then have no forecast"):
        fitted[0].model.predict({"shop_id": [703, 703], "month": ["2022-01-01", None]})


def test_nothing_after_an_origin_changes_a_forecast_from_it():
    rows = shops()
    changed = rows.assign(sales=np.where(rows["month"] >= "2021-03-01", rows["sales"][::-1], rows["sales"]))
    first, second = (learn(each, horizon=3).to_dict() for each in (rows, changed))
    for part in "validation", "chosen", "importance":
        assert first[part] == second[part]
    by_name = {shown["name"]: shown["backtest"] for shown in second["charts"]["series"]}
    shown = next(shown for shown in first["charts"]["series"] if shown["name"] in by_name)
    # The seal begins in August 2020, so the last origin before the change is January 2021.
    is_before = np.array(shown["backtest"]["times"]) < pd.Timestamp("2021-05-01").timestamp()
    is_same = np.array(shown["backtest"]["values"]) == by_name[shown["name"]]["values"]
    assert is_before.sum() == 9 and (is_same == is_before).all()


def test_states_read_nothing_after_their_origin():
    rng = np.random.default_rng(0)
    kept = rng.random(300) < 0.8
    series, periods = np.repeat(np.arange(5), 60)[kept], np.tile(np.arange(60), 5)[kept]
    values = rng.lognormal(size=(len(series), 3))
    whole = History(Calendar("month", 0, 1, 12), 5, series, periods, values[:, 0], values[:, 1:])
    for origin in 3, 17, 40:
        seen, blind = whole.states_at(origin), whole.take(periods <= origin).states_at(origin)
        for field in dataclasses.fields(seen):
            assert_array_equal(getattr(seen, field.name), getattr(blind, field.name))


def test_smoothing_follows_the_textbook_recursion():
    y = np.random.default_rng(0).normal(size=30).cumsum()
    y[[7, 8]] = np.nan
    level, trend, season, n_seen = y[0], 0.0, np.zeros(4), 1
    for t in range(1, 30):
        trend *= 0.9
        level += trend
        if not np.isnan(error := y[t] - level - season[t % 4]):
            n_seen += 1
            level, trend = level + max(0.3, 1 / n_seen) * error, trend + 0.1 * error
            season[t % 4] += 0.2 * error
    grid = np.array([[0.3], [0.1], [0.2], [0.0]])
    fit = smooth(y[None], np.ones((1, 30)), np.zeros((1, 4)), np.zeros((1, 30)), np.zeros(1, bool), grid, 0.9)
    assert_allclose([*fit.level, *fit.trend, *fit.season[0]], [level, trend, *season])


def test_the_refit_knows_the_latest_rows_and_keep_sealed_does_not():
    rows = shops()
    rows.loc[rows["month"] >= "2020-10-01", "sales"] *= 3
    rows = pd.concat([rows, rows.tail(4).assign(shop_id=9, sales=[50, 52, 49, 51])])
    ahead = {"shop_id": [700, 9], "month": ["2022-01-01"] * 2}
    refitted, sealed = (learn(rows, keep_sealed=keep, models=["naive", "blend"]) for keep in (False, True))
    assert refitted.model.predict(ahead)[0] > 2 * sealed.model.predict(ahead)[0]
    assert 30 < refitted.model.predict(ahead)[1] < 90
    assert not sealed.to_dict()["time"]["refitted"] and "in 95% interval" not in repr(sealed)


DAYS = np.datetime64("2021-01-04") + np.arange(84)
CALENDARS = {
    "month ends": (pd.date_range("2015-01-31", periods=60, freq="ME"), "month", 12),
    "quarters": (pd.date_range("2005-01-01", periods=60, freq="QS"), "quarter", 4),
    "dated years": (pd.date_range("1960-01-01", periods=60, freq="YS"), "year", 1),
    "years": (np.arange(1960, 2020), "year", 1),
    "fractions of years": ((1990 + np.arange(60) / 12).round(3), "period", 12),
    "weeks": (pd.date_range("2020-01-05", periods=60, freq="W"), "week", 52),
    "working days": (DAYS[np.is_busday(DAYS)], "day", 7),
    "hours": (pd.date_range("2021-03-27", periods=60, freq="h"), "hour", 24),
    "Unix days": (DAYS[:60].astype("M8[s]").astype(int), "day", 7),
    "a counter": (np.arange(1, 61), "period", 5),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_calendars(name):
    times, period, season = CALENDARS[name]
    rng, pattern = np.random.default_rng(0), np.resize([0, 4, 1, -3, -2], 60)
    rows = {
        "region": np.repeat(["n", "s"], 120),
        "item": np.tile(np.repeat([1, 2], 60), 2),
        "month": np.tile(times, 4),
        "sales": np.tile(pattern, 4) + rng.normal(size=240),
    }
    result = learn(pd.DataFrame(rows).sample(frac=0.95, random_state=0), models=["naive"], test_size=0)
    series = result.to_dict()["time"]["series"]
    assert (sorted(series["keys"]), series["period"], series["season"]) == (
        ["item", "region"],
        period,
        season,
    )


def bookings(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    day, nights = np.sort(rng.integers(0, 150, n_rows)), rng.integers(1, 9, n_rows)
    sales = 50 + day + 30 * np.abs(nights - 4) + rng.normal(0, 5, n_rows)
    return pd.DataFrame({"month": np.datetime64("2021-01-01") + day, "nights": nights, "sales": sales})


def test_events_are_no_series_but_are_refitted_and_their_trend_is_damped(tmp_path):
    result = learn(bookings(), models=["additive"], out=tmp_path)
    summary, model = result.to_dict(), eout.load(tmp_path)
    assert summary["time"] == {"series": None, "refitted": True}
    assert summary["test"]["naive"]["estimate"] < summary["test"]["constant"]["estimate"]
    rows = {"month": ["2021-06-10", "2022-06-10", "2061-06-10"], "nights": [4] * 3}
    soon, later, never = model.predict(rows)
    assert soon == pytest.approx(210, abs=12) and soon + 60 < later < never < soon + 200
    assert_array_equal(model.predict_interval(rows), result.model.predict_interval(rows))


def test_independent_rows_with_a_date_each_are_no_series():
    rows = bookings(300).assign(month=np.datetime64("2021-01-01") + np.random.default_rng(1).permutation(300))
    assert learn(rows, test_size=0).to_dict()["time"]["series"] is None
    assert learn(rows, test_size=0, horizon=2).to_dict()["time"]["series"]["keys"] == []


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (bookings, {"horizon": 3}, "one row for each series and 'month'"),
        (shops, {"series": "promotion"}, "one row for each 'promotion' and 'month'"),
        (shops, {"series": "shop_id", "group": "shop_id"}, "does not go with --group"),
        (shops, {"series": "month"}, "both --series and --time"),
        (shops, {"horizon": 60}, "at most half as far"),
    ],
)
def test_what_cannot_be_forecast_is_refused(rows, options, message):
    with pytest.raises(eout.InputError, match=message):
        learn(rows(), **options)


@pytest.mark.parametrize("kind", ["zeros", "flat", "huge", "short"])
def test_awkward_series_get_finite_forecasts(kind):
    rows, rng = shops(n_months=9 if kind == "short" else 40), np.random.default_rng(0)
    if kind == "zeros":
        rows["sales"] = rng.poisson(0.3, len(rows)) * (rows["shop_id"] > 701)
    rows["sales"] = {"flat": rows["shop_id"] * 1.5, "huge": -1e30 * rows["sales"]}.get(kind, rows["sales"])
    model = learn(
        rows, use="shop_id", task="count" if kind == "zeros" else "regression", quantiles=[0.1, 0.9]
    ).model
    ahead = {"shop_id": [700, 705, 1], "month": ["2019-01-01"] * 3}
    low, high = model.predict_interval(ahead).T
    assert np.isfinite([low, high, model.predict(ahead), *model.predict_quantiles(ahead).T]).all()
    assert (low <= high).all()


def test_a_series_that_follows_its_columns_is_learned_directly(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(2, 160))
    sales = 4 * x[0] * x[1] + rng.normal(0, 0.2, 160).cumsum() + rng.normal(0, 0.3, 160)
    months = (np.datetime64("2000-01") + np.arange(160)).astype("M8[s]")
    rows = pd.DataFrame({"month": months, "a": x[0], "b": x[1], "sales": sales})
    result = learn(rows[:148], models=["polynomial"], test_size=0)
    assert result.model.ensemble.direct
    result.save(tmp_path)
    predicted = eout.load(tmp_path).predict(rows[148:])
    assert_array_equal(predicted, result.model.predict(rows[148:]))
    assert np.abs(predicted - sales[148:]).mean() < 1


def test_intervals_of_events_grow_with_the_amount():
    rng = np.random.default_rng(0)
    day = np.sort(rng.integers(0, 500, 1000))
    amounts = 20 * np.exp(0.005 * day + rng.normal(0, 0.1, 1000))
    rows = pd.DataFrame({"month": np.datetime64("2015-01-01") + day, "sales": amounts})
    low, high = learn(rows[:800]).model.predict_interval(rows[800:], level=0.8).T
    assert np.mean((low <= amounts[800:]) & (amounts[800:] <= high)) > 0.73
