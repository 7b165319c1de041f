import io
import warnings

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import font_manager, style
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from sklearn.neighbors import KNeighborsClassifier

import eout
from eout import InputError, plot

pytestmark = pytest.mark.filterwarnings("error")

ODD = ["$a_{ and $b", "<b>价格</b>", "_hidden"]
X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
ABOVE = np.where(X[:, 1] > 0.5 * X[:, 0], "above", "below")


@pytest.fixture(autouse=True)
def only_matplotlibs_own_fonts_and_settings(monkeypatch):
    fonts = font_manager.fontManager
    own = [font for font in fonts.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(fonts, "ttflist", own)
    with style.context("default"):
        yield


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def result():
    table = {"across": X[:, 0], "up": X[:, 1], "side": ABOVE}
    return eout.learn(table, target="side", models=["linear"])


def regions(ax):
    return [item.get_paths()[0] for item in ax.collections if isinstance(item, ContourSet) and item.filled]


def rows_drawn(ax):
    return [len(item.get_offsets()) for item in ax.collections if isinstance(item, PathCollection)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def assert_halves(ax):
    above, below = regions(ax)
    clear = abs(X[:, 1] - 0.5 * X[:, 0]) > 0.2
    assert (above.contains_points(X[clear]) == (ABOVE[clear] == "above")).all()
    assert (below.contains_points(X[clear]) == (ABOVE[clear] == "below")).all()


@pytest.mark.parametrize("form", [lambda r: r, lambda r: r.to_dict(), lambda r: r.model])
def test_a_study_is_drawn_from_its_result_dict_or_model(result, form, ax):
    study = result.to_dict()
    assert plot.ladder(form(result), ax=ax) is ax
    assert [label.get_text() for label in ax.get_yticklabels()] == [line["name"] for line in study["ladder"]]
    finished = [line["loss"] for line in study["ladder"] if line["status"] == "finished"]
    assert list(ax.containers[0][0].get_xdata()) == finished
    ax.clear()
    assert plot.learning_curve(form(result), ax=ax) is ax
    points = [[point["rows"], point["loss"]] for point in study["learning_curve"]["points"]]
    assert ax.lines[0].get_xydata().tolist() == points


def test_the_ladder_marks_training_loss_the_choice_and_early_leavers(ax):
    lines = [
        {"name": "a", "loss": 3.0, "standard_error": 0.5, "training_loss": 2.5, "status": "finished"},
        {"name": "b", "loss": None, "standard_error": None, "training_loss": None, "status": "failed"},
        {"name": "c", "loss": 1.0, "standard_error": 0.0, "training_loss": None, "status": "finished"},
        {"name": "d", "loss": 2.0, "standard_error": None, "training_loss": 0.5, "status": "dropped"},
    ]
    plot.ladder({"ladder": lines, "ladder_metric": "rmse", "chosen": {"name": "c"}, "target": "y"}, ax=ax)
    assert set(legend(ax)) == {"validation", "left the race early", "training", "chosen"}
    assert ax.containers[0][2][0].get_segments()[0].tolist() == [[2.5, 0], [3.5, 0]]
    np.testing.assert_array_equal(ax.lines[-1].get_xdata(), [2.5, np.nan, 0.5])
    assert ax.patches[0].get_center()[1] == pytest.approx(1)


def test_without_axes_a_new_figure_is_made(result):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = plot.ladder(result).figure
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_an_estimators_learning_curve_is_measured(ax):
    plot.learning_curve(KNeighborsClassifier(1), X, ABOVE, ax=ax)
    validation, training = (line.get_ydata() for line in ax.lines)
    assert not training.any()
    assert 0 < validation[-1] < validation[0] < 0.5
    ax.clear()
    noise = np.random.default_rng(1).normal(0, 3, len(X))
    plot.learning_curve(eout.LinearRegression(), X, X[:, 0] + noise, ax=ax)
    assert ax.get_ylabel() == "RMSE"
    assert ax.lines[0].get_ydata()[-1] == pytest.approx(noise.std(), rel=0.03)


@pytest.mark.parametrize("model", [eout.RidgeClassifier(), KNeighborsClassifier()])
@pytest.mark.parametrize("frame", [None, pd.DataFrame, pl.DataFrame])
def test_regions_hold_the_rows_of_their_class(model, frame, ax):
    rows = frame({"across": X[:, 0], "up": X[:, 1]}) if frame else X
    assert plot.decision_boundary(model.fit(rows, ABOVE), rows, ABOVE, ax=ax, resolution=40) is ax
    assert_halves(ax)
    assert rows_drawn(ax) == [(side == ABOVE).sum() for side in legend(ax)]
    assert ax.get_ylabel() == ("up" if frame else "x2")


@pytest.mark.parametrize("rows", [X, {"other": ABOVE, "up": X[:, 1], "across": X[:, 0]}])
def test_a_studys_model_finds_its_columns_by_name(result, rows, ax):
    plot.decision_boundary(result, rows, ax=ax, resolution=40)
    assert_halves(ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("across", "up")


def test_a_model_whose_score_is_zero_everywhere_has_one_region(ax):
    model = eout.RidgeClassifier().fit(X, ABOVE)
    model.coef_, model.intercept_ = 0 * model.coef_, 0 * model.intercept_
    (region,) = regions(plot.decision_boundary(model, X, ABOVE, ax=ax, resolution=10))
    assert region.contains_points(X).all()


def test_many_classes_get_distinct_colours_and_rows_with_gaps_are_left_out(ax):
    labels, gappy = np.arange(len(X)) % 26, X.copy()
    gappy[0, 0] = np.nan
    plot.decision_boundary(KNeighborsClassifier(1).fit(X, labels), gappy, labels, ax=ax, resolution=20)
    assert sum(rows_drawn(ax)) == len(X) - 1
    assert len({tuple(key.get_facecolor()[0]) for key in ax.get_legend().legend_handles}) == 26


def test_a_predicted_number_becomes_shades(ax):
    plot.decision_boundary(eout.LinearRegression().fit(X, 10 * X[:, 0]), X, ax=ax, resolution=10)
    assert ax.collections[0].zmax == pytest.approx(10 * ax.get_xlim()[1])
    assert ax.figure.axes[1].get_ylabel() == "prediction"


@pytest.mark.filterwarnings("ignore:Glyph")  # This machine may have no Chinese font.
def test_users_text_appears_as_typed(result):
    figure, labels = Figure(), np.resize(ODD, len(X))
    boundary, ladder = figure.subplots(2)
    model = KNeighborsClassifier().fit(X, labels)
    plot.decision_boundary(model, dict(zip(ODD, X.T, strict=False)), labels, ax=boundary, resolution=10)
    study = result.to_dict() | {"target": ODD[0]}
    study["ladder"][0]["name"] = "means by $x_{$"
    plot.ladder(study, ax=ladder)
    # The viewer's fonts draw an SVG's text, so it does not matter that Matplotlib has no Chinese one.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(svg := io.StringIO(), format="svg")
    for text, times in {
        "$a_{ and $b": 3,
        "&lt;b&gt;价格&lt;/b&gt;": 2,
        "_hidden": 1,
        "means by $x_{$": 1,
    }.items():
        assert svg.getvalue().count(f"{text}</text>") == times


def test_another_installed_font_fills_in_a_missing_character(ax):
    # Of the fonts that Matplotlib ships, only STIX has this one. A missing glyph would warn.
    plot.decision_boundary(eout.RidgeClassifier().fit(X, ABOVE), {"Ⓐ": X[:, 0], "b": X[:, 1]}, ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert len(ax.xaxis.label.get_fontfamily()) == 2


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (np.ones((5, 3)), {}, "two inputs"),
        ([["a", "b"]], {}, "two numeric inputs"),
        (np.full((2, 2), np.nan), {}, "no row"),
        (X, {"y": [1, 2]}, "each of the 300 rows"),
        (X, {"resolution": 10**6}, "resolution"),
    ],
)
def test_a_boundary_refuses_what_it_cannot_draw(rows, options, message, ax):
    with pytest.raises(InputError, match=message):
        plot.decision_boundary(eout.RidgeClassifier().fit(X, ABOVE), rows, ax=ax, **options)


def test_what_is_not_a_study_or_has_no_curve_is_refused(result):
    with pytest.raises(InputError, match="not a str"):
        plot.ladder("result.json")
    with pytest.raises(InputError, match="no learning curve"):
        plot.learning_curve(result.to_dict() | {"learning_curve": None})
    with pytest.raises(InputError, match="needs X and y"):
        plot.learning_curve(eout.Ridge())
