import numpy as np
import pandas as pd
import pytest

import eout
from eout.report.figures import Bars, effect_figures
from eout.study.explain.effects import WEEKDAYS


def sales(n_rows=900):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.normal(size=(n_rows, 6)), columns=["price", "heat", *(f"noise{k}" for k in range(4))]
    )
    table = table.assign(
        fahrenheit=50 + 9 * table.heat + rng.normal(size=n_rows),
        holiday=(rng.random(n_rows) < 0.1).astype(int),
        day=rng.choice([name[:3] for name in WEEKDAYS], n_rows),
        shop=rng.choice([f"shop {k}" for k in range(20)], n_rows),
    )
    lift = 4 * table.holiday + 2 * (table.day == "Sat") + 2 * (table.shop > "shop 3")
    return table.assign(y=20 - 2 * table.price + table.heat + lift + rng.normal(size=n_rows))


@pytest.fixture(scope="module", params=["linear", "forest"])
def result(request):
    return eout.learn(sales(), "y", models=[request.param], folds=3)


def test_intervals_tell_planted_columns_from_noise_and_twins_are_one_group(result):
    importance = result.importance.set_index("column")
    noise, planted = importance.filter(like="noise", axis=0), importance.loc[["price", "heat", "holiday"]]
    assert ((noise.low <= 0) & (noise.high >= 0)).sum() == 4
    assert (planted.low > 0).all()
    assert sorted(importance.group["heat"]) == ["fahrenheit", "heat"]
    assert importance.share.sum() == pytest.approx(1)
    assert result.ladder.name.tolist()[0] == "constant"


def test_effects_have_the_planted_signs_and_are_those_of_the_saved_model(result):
    effects = {effect["column"]: effect for effect in result.to_dict()["effects"]}
    assert effects["price"]["predictions"][-1] < effects["price"]["predictions"][0] - 3
    off, on = (result.model.predict(sales().assign(holiday=flag)).mean() for flag in (0, 1))
    assert np.diff(effects["holiday"]["predictions"])[0] == pytest.approx(on - off, rel=0.1)
    assert on - off > 2


def test_effects_share_a_scale_order_weekdays_and_draw_flags_as_bars(result):
    figures = {figure.title: figure for figure in effect_figures(result.to_dict())}
    assert isinstance(figures["holiday"], Bars)
    assert [bar.label for bar in figures["day"].rows] == [name[:3] for name in WEEKDAYS]
    assert figures["shop"].footnote == "Not shown: 8 rarer labels."
    charts = [figure for figure in figures.values() if not isinstance(figure, Bars)]
    assert len(charts) > 1
    assert all(chart.y_ticks == charts[0].y_ticks for chart in charts)


def test_of_many_weak_columns_none_is_credited_with_much():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=120)
    table = pd.DataFrame(rng.normal(size=(120, 400)) + 0.35 * y[:, None]).add_prefix("gene").assign(y=y)
    result = eout.learn(table, "y", models=["linear"], folds=3)
    assert 0 < result.importance.share[:5].sum() < 0.15
    assert "No few columns stand out" in repr(result)


@pytest.mark.parametrize("n_days", [120, 800])
def test_a_date_shows_no_season_that_the_model_lacks(n_days):
    rng = np.random.default_rng(0)
    day = pd.Timestamp("2021-11-01") + pd.to_timedelta(rng.integers(n_days, size=1200), "D")
    table = pd.DataFrame(
        {"day": day, "y": np.exp(4 + 0.3 * (day.day_of_week > 4) + rng.normal(0, 0.1, 1200))}
    )
    effects = eout.learn(table, "y", models=["additive"]).to_dict()["effects"]
    assert effects[0]["part"] == "weekday"
    assert np.ptp(effects[1]["predictions"]) < np.ptp(effects[0]["predictions"]) / 2


def test_contributions_add_up_where_the_trend_has_slowed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": np.sort(rng.uniform(0, 500, 500)), "x": rng.normal(size=500)})
    result = eout.learn(table.eval("y = 0.2 * day + 5 * x"), "y", time="day", models=["linear"])
    later = pd.DataFrame({"day": [1000, 3000], "x": 0.0})
    assert result.model.predict(later)[1] < 250
    assert result.contributions(later).sum(axis=1).tolist() == pytest.approx(result.model.predict(later))
