import datetime
import inspect

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics, neighbors
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eout
from eout import (
    InputError,
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    KNeighborsRegressorCV,
    LocallyWeightedRegression,
    NearestNeighbors,
)

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(120, 4)), RNG.normal(size=(15, 4))
Y = X[:, 0] + RNG.normal(size=120) / 2
LABELS = np.array(["b", "a", "c"])[np.digitize(Y, [-0.7, 0.3])]


@pytest.mark.parametrize("name", ["NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor"])
def test_has_scikit_learns_parameters_methods_and_attributes(name):
    ours, theirs = (getattr(module, name)().fit(X, Y > 0) for module in (eout, neighbors))
    assert ours.get_params() == theirs.get_params()
    for member in (member for member in dir(theirs) if not member.startswith(("_", "set_"))):
        if member != "radius" and callable(getattr(ours, member)):
            parameters = [
                list(inspect.signature(getattr(model, member)).parameters) for model in (ours, theirs)
            ]
            assert parameters[0] == parameters[1]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"p": 1},
        {"p": 2.5},
        {"p": 3, "metric_params": {"w": np.array([1, 0, 2, 0.5])}},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
        {"metric": "canberra"},
        {"metric": "mahalanobis", "metric_params": {"VI": np.diag([1, 2, 3, 4.0])}},
        {"metric": lambda a, b: np.abs(a - b).sum()},
    ],
)
def test_searches_and_graphs_match_scikit_learn(settings):
    ours, theirs = (kind(**settings).fit(X[:60]) for kind in (NearestNeighbors, neighbors.NearestNeighbors))
    for queries in QUERIES, None:
        assert_allclose(ours.kneighbors(queries), theirs.kneighbors(queries))
        for method in "kneighbors_graph", "radius_neighbors_graph":
            graphs = [getattr(model, method)(queries, mode="distance") for model in (ours, theirs)]
            assert type(graphs[0]) is type(graphs[1])
            assert_allclose(graphs[0].toarray(), graphs[1].toarray())


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("several", [False, True])
def test_predictions_match_scikit_learn(weights, several):
    labels, y = (np.column_stack([v, v[::-1]]) if several else v for v in (LABELS, Y))
    for queries in np.vstack([QUERIES, X[:3]]), None:
        ours, theirs = (m.KNeighborsClassifier(4, weights=weights).fit(X, labels) for m in (eout, neighbors))
        assert_array_equal(ours.predict(queries), theirs.predict(queries))
        assert_allclose(ours.predict_proba(queries), theirs.predict_proba(queries), atol=1e-12)
        ours, theirs = (m.KNeighborsRegressor(4, weights=weights).fit(X, y) for m in (eout, neighbors))
        assert_allclose(ours.predict(queries), theirs.predict(queries))


@pytest.mark.parametrize("density", [0.02, 0.5])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
def test_sparse_and_dense_rows_agree(density, metric):
    rows = sparse.random_array((80, 300), density=density, random_state=0, format="csr")
    expected = NearestNeighbors(metric=metric).fit(rows.toarray()).kneighbors(rows[:9])[0]
    for queries in rows[:9].tocoo(), rows[:9].toarray():
        assert_allclose(
            NearestNeighbors(metric=metric).fit(rows).kneighbors(queries)[0], expected, atol=1e-14
        )


def test_haversine_matches_scikit_learn():
    places = np.random.default_rng(0).uniform(-1, 1, (4000, 2)) * [np.pi / 2, np.pi]
    ours, theirs = (m.NearestNeighbors(metric="haversine").fit(places) for m in (eout, neighbors))
    assert_allclose(ours.kneighbors(places[:50] + 0.01), theirs.kneighbors(places[:50] + 0.01))
    for radius in 0.3, 4:
        found = (
            model.radius_neighbors(places[:70], radius, sort_results=True)[1] for model in (ours, theirs)
        )
        assert_array_equal(*map(np.concatenate, found))


def test_precomputed_distances():
    model = KNeighborsRegressor(metric="precomputed").fit(cdist(X, X), Y)
    assert_allclose(model.predict(cdist(QUERIES, X)), KNeighborsRegressor().fit(X, Y).predict(QUERIES))


def test_in_a_pipeline_and_a_grid_search():
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), kind()), {"kneighborsclassifier__n_neighbors": [1, 9]})
        for kind in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    ]
    assert_allclose(*(search.fit(X, LABELS).cv_results_["mean_test_score"] for search in searches))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_gower_reads_mixed_frames(frame):
    days = [datetime.datetime(2020, 1, day) for day in (1, 11, 5)]
    table = frame({"age": [20, None, 60], "town": ["a", "b", None], "zip": [1, 2, 9], "day": days})
    model = NearestNeighbors(n_neighbors=3, metric="gower", metric_params={"categorical": ["zip"]}).fit(table)
    distances, rows = model.kneighbors(frame({"age": [30], "town": ["new"], "zip": [1], "day": days[:1]}))
    assert rows.tolist() == [[0, 2, 1]]
    assert_allclose(distances, [[(0.25 + 1) / 4, (0.75 + 1 + 0.4) / 3, 1]])
    with pytest.raises(InputError, match="Column 0"):
        model.kneighbors(frame({"age": ["old"], "town": ["a"], "zip": [1], "day": days[:1]}))
    with pytest.raises(ValueError, match="feature names"):
        model.kneighbors(frame({"age": [30]}))


def test_gower_knows_each_kind_of_missing_value():
    cells = np.array([[0, "a"], [1, None], [2, np.nan], [4, pd.NA], [None, "b"]], dtype=object)
    distances, rows = NearestNeighbors(metric="gower").fit(cells).kneighbors(cells[:1])
    assert (distances.tolist(), rows.tolist()) == ([[0, 0.25, 0.5, 1, 1]], [[0, 1, 2, 3, 4]])


@pytest.mark.parametrize(
    ("scoring", "method", "score"),
    [
        (None, "predict", metrics.accuracy_score),
        ("balanced_accuracy", "predict", metrics.balanced_accuracy_score),
        ("neg_log_loss", "predict_proba", lambda *pair: -metrics.log_loss(*pair)),
        ("neg_brier_score", "predict_proba", lambda *pair: -metrics.brier_score_loss(*pair)),
        ("neg_mean_squared_error", "predict", lambda *pair: -metrics.mean_squared_error(*pair)),
        ("neg_mean_absolute_error", "predict", lambda *pair: -metrics.mean_absolute_error(*pair)),
        ("r2", "predict", metrics.r2_score),
    ],
)
def test_leave_one_out_scores_equal_refits(scoring, method, score):
    numeric = scoring in KNeighborsRegressorCV._scorings
    chooser, plain = (
        (KNeighborsRegressorCV, KNeighborsRegressor)
        if numeric
        else (KNeighborsClassifierCV, KNeighborsClassifier)
    )
    rows, y = X[:30].round(), (Y if numeric else LABELS)[:30]
    model = chooser([1, 6, 99], scoring=scoring).fit(rows, y)
    results = list(zip(*model.cv_results_.values(), strict=True))
    assert len(results) == 4
    for k, weights, found in results:
        predicted = cross_val_predict(plain(k, weights=weights), rows, y, cv=LeaveOneOut(), method=method)
        assert found == pytest.approx(score(y, predicted))
    assert (model.n_neighbors_, model.weights_, model.best_score_) == max(results, key=lambda row: row[2])
    winner = plain(model.n_neighbors_, weights=model.weights_).fit(rows, y)
    assert_array_equal(model.predict(QUERIES), winner.predict(QUERIES))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (KNeighborsRegressor(0), "n_neighbors"),
        (KNeighborsRegressor(121), "n_samples_fit = 120"),
        (KNeighborsRegressor(weights="near"), "weights"),
        (KNeighborsRegressor(weights=lambda distances: 0 * distances), "only zeros"),
        (KNeighborsRegressor(metric="mahalanobis"), "needs 'VI'"),
        (KNeighborsRegressor(metric="taxi"), "metric must be"),
        (KNeighborsRegressor(metric="precomputed"), "square"),
        (KNeighborsRegressor(metric="haversine"), "latitude"),
        (KNeighborsRegressor(p=0), "p must be"),
        (KNeighborsRegressor(metric_params={"w": [1, 2]}), "4 finite weights"),
        (KNeighborsRegressor(metric_params={"V": 1}), "does not take 'V'"),
        (KNeighborsRegressor(metric="gower", metric_params={"categorical": [4]}), "not a column"),
        (KNeighborsRegressorCV([]), "no k"),
        (KNeighborsRegressorCV(weights=[]), "weights"),
        (KNeighborsRegressorCV(scoring="accuracy"), "scoring"),
        (LocallyWeightedRegression(1.5), "span"),
        (LocallyWeightedRegression(degree=3), "degree"),
    ],
)
def test_wrong_settings_are_explained(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(X, Y).predict(QUERIES)


def test_a_sparse_graph_serves_as_precomputed_distances():
    X = np.random.default_rng(0).normal(size=(80, 3))
    search = eout.NearestNeighbors(n_neighbors=6).fit(X)
    graph = search.kneighbors_graph(X, mode="distance")
    model = eout.NearestNeighbors(n_neighbors=4, metric="precomputed").fit(graph)
    np.testing.assert_array_equal(model.kneighbors(graph), search.kneighbors(X, 4))
    np.testing.assert_array_equal(model.kneighbors(), search.kneighbors(n_neighbors=4))
    assert model.radius_neighbors(graph, 0.3)[1][5].tolist() == search.radius_neighbors(X, 0.3)[1][5].tolist()
    with pytest.raises(eout.InputError, match="holds only 6"):
        model.kneighbors(graph, 7)
