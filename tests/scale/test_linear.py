"""Fits on Dask arrays against the same fits in memory. Dask's threads serve where a cluster shows no more."""

import os
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from eout import KMeans, Lasso, LinearRegression, LogisticRegression, Ridge
from eout.distributed.chunked_rows import ChunkedRows

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")

FOUR = [LinearRegression(), Ridge(), LogisticRegression(), KMeans(3, random_state=0)]


def table(n_rows=600, n_columns=5, n_classes=2):
    """Return X, a number, a class and a weight for each row. The rows are sorted by class."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_columns))
    scores = X @ random.normal(size=(n_columns, n_classes)) / 2 + random.gumbel(size=(n_rows, n_classes))
    order = scores.argmax(axis=1).argsort(kind="stable")
    return X[order], scores[order, 0], scores.argmax(axis=1)[order], random.integers(0, 4, n_rows) / 2


def awkward(X):
    """Chunks of uneven size, some empty, one of a single row, and cut across the columns."""
    third = len(X) // 3
    return da.from_array(X, ((0, third, 1, 0, third, len(X) - 2 * third - 1), (2, X.shape[1] - 2)))


def both(model, X, y, weights=None):
    chunked = clone(model).fit(awkward(X), da.from_array(y, 77), sample_weight=weights)
    return chunked, clone(model).fit(X, y, sample_weight=weights)


def assert_same_line(found, expected, tolerance):
    assert found.coef_.dtype == expected.coef_.dtype
    assert_allclose(found.coef_, expected.coef_, rtol=tolerance, atol=tolerance, strict=True)
    assert_allclose(found.intercept_, expected.intercept_, rtol=tolerance, atol=tolerance)


@pytest.fixture
def passes(monkeypatch):
    """The number of columns of X that each pass has read."""
    widths, reduce_chunks = [], ChunkedRows.reduce_chunks

    def counted(rows, *arguments, **options):
        widths.append(rows.X.shape[1])
        return reduce_chunks(rows, *arguments, **options)

    monkeypatch.setattr(ChunkedRows, "reduce_chunks", counted)
    return widths


@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression(fit_intercept=False),
        LinearRegression(positive=True),
        Ridge([1.0, 300.0]),
        Ridge(50.0, penalize_intercept=True),
        Ridge(max_squared_norm=0.01),
    ],
    ids=str,
)
def test_weighted_regressions_on_two_targets(model):
    X, y, labels, weights = table()
    y = np.column_stack([y, labels])
    found, expected = both(model, X, y, weights)
    assert_same_line(found, expected, 1e-9)
    assert_allclose(found.predict(awkward(X)).compute(), expected.predict(X), atol=1e-9)
    assert_allclose(found.score(awkward(X), y, weights), expected.score(X, y, weights))


def test_least_squares_keeps_its_digits_and_its_analysis():
    x = np.linspace(1, 3, 600)
    X = np.column_stack([np.vander(x, 9)[:, :-1], x + x**2, np.full(600, 0.1)])
    found, expected = both(LinearRegression(), X, np.sin(3 * x))
    assert_same_line(found, expected, 1e-7)
    assert (found.rank_, found.redundant_columns_.tolist()) == (8, [8, 9])
    assert_allclose(found.coef_stderr_, expected.coef_stderr_, rtol=1e-4)


def test_more_columns_than_rows():
    X, y, labels, _ = table(30, 120)
    found, expected = both(LinearRegression(), X, y)
    assert_same_line(found, expected, 1e-9)
    assert_allclose(found.singular_, expected.singular_, atol=1e-6)
    assert_same_line(*both(LogisticRegression(tol=1e-8), X, labels), 1e-5)


@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (2, {"C": np.inf, "start": "least_squares"}),
        (2, {"l1_ratio": 1.0, "C": 0.01, "class_weight": {0: 3.0}}),
        (3, {"class_weight": "balanced", "fit_intercept": False}),
        (3, {"l1_ratio": 0.5, "C": 0.01}),
    ],
)
@pytest.mark.parametrize("n_rows", [600, 40_000])
def test_logistic_regression(n_rows, n_classes, options):
    X, _, labels, weights = table(n_rows, 5, n_classes)
    found, expected = both(LogisticRegression(tol=1e-7, **options), X, labels, weights)
    assert_same_line(found, expected, 1e-5)


def test_a_class_of_no_weight_and_separable_classes():
    X, _, labels, _ = table(n_classes=3)
    assert_same_line(*both(LogisticRegression(tol=1e-7), X, labels, 1.0 * (labels != 1)), 1e-5)
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf).fit(awkward(X), X[:, 0] > 0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_predicts_lazily(n_classes):
    X, _, labels, weights = table(n_classes=n_classes)
    names = np.array(["no", "so-so", "yes"])[labels]
    model = LogisticRegression().fit(awkward(X), names)
    assert model.classes_.dtype == names.dtype
    for method in model.predict, model.predict_proba, model.predict_log_proba, model.decision_function:
        lazy, expected = method(awkward(X)), method(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        (assert_array_equal if method == model.predict else assert_allclose)(lazy.compute(), expected)
    assert_allclose(model.score(awkward(X), names, weights), model.score(X, names, weights))


@pytest.mark.parametrize("model", FOUR[:3], ids=str)
def test_float32_stays_float32(model):
    X, _, labels, _ = table()
    assert_same_line(*both(model, X.astype(np.float32), labels), 1e-3)


@pytest.mark.parametrize("start", ["rows", "with an empty cluster", "k-means++", "random"])
def test_kmeans(start):
    X, _, labels, weights = table(n_classes=3)
    X += 1e6 + 3 * labels[:, None]
    init = {"rows": X[:4], "with an empty cluster": np.vstack([X[:3], X[:1] + 1e3])}.get(start, start)
    found, expected = both(KMeans(4, init=init, n_init=1, random_state=0), X, labels, weights)
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-13)
    assert_array_equal(found.labels_.compute(), expected.labels_)
    assert found.n_iter_ == expected.n_iter_
    assert_allclose([found.inertia_, -found.score(awkward(X), sample_weight=weights)], expected.inertia_)
    assert_allclose(found.transform(awkward(X)).compute(), expected.transform(X), atol=1e-6)
    assert not hasattr(pickle.loads(pickle.dumps(found)), "labels_")


def test_kmeans_on_many_rows_finds_a_tiny_far_cluster():
    X = np.random.default_rng(0).normal(size=(200_000, 20))
    X[:100_000] += 5
    X[-3:] += 1e5
    model = KMeans(3, random_state=0).fit(da.from_array(X, (20_000, -1)))
    assert sorted(np.bincount(model.predict(X))) == [3, 99_997, 100_000]
    assert_allclose(model.inertia_, -model.score(X))


def test_passes_are_few(passes):
    X, y, labels, _ = table(100_000, 10)
    X = da.from_array(X, (2_500, -1))  # More chunks than are added in one place.
    assert_same_line(LinearRegression().fit(X, y), LinearRegression().fit(X.compute(), y), 1e-10)
    assert passes == [10]
    passes.clear()
    LogisticRegression().fit(X, labels)
    assert passes[0] == 0 and len(passes) <= 7


@pytest.mark.parametrize("model", FOUR, ids=str)
def test_a_filtered_data_frame_on_a_cluster(client, model):
    X, _, labels, weights = table()
    frame = pd.DataFrame(X, columns=list("abcde")).assign(e=X[:, 4] > 0, y=labels, w=weights, row=range(600))
    frame, lazy = (each[(each.row < 100) | (each.row > 350)] for each in (frame, dd.from_pandas(frame, 6)))
    found, expected = (
        clone(model).fit(each[list("abcde")], each.y, sample_weight=each.w) for each in (lazy, frame)
    )
    assert found.feature_names_in_.tolist() == list("abcde")
    assert_allclose(found.predict(lazy[list("abcde")]).compute(), expected.predict(frame[list("abcde")]))
    with pytest.raises(ValueError, match="feature names should match"):
        found.predict(lazy[list("badce")])


def test_workers_need_no_scikit_learn():
    code = "import eout.learners.linear.logistic.solve, eout.distributed.kmeans, sys; "
    code += "sys.exit('sklearn' in sys.modules or 'dask' in sys.modules)"
    assert os.spawnl(os.P_WAIT, sys.executable, sys.executable, "-c", code) == 0


@pytest.mark.parametrize("model", FOUR, ids=str)
def test_bad_input_is_refused(model):
    X, _, labels, weights = table()
    with pytest.raises(NotFittedError):
        clone(model).predict(awkward(X))
    holed = X.copy()
    holed[-1, 0], weights[-1] = np.nan, 0
    cases = {
        "Input X contains NaN": (awkward(holed), labels, weights),
        "contains infinity": (awkward(np.nan_to_num(holed, nan=np.inf)), labels, None),
        "too large to square": (awkward(X * 1e200), labels, None),
        "negative": (awkward(X), labels, da.from_array(-weights)),
        "weight is zero": (awkward(X), labels, 0 * weights),
        "inconsistent numbers": (awkward(X), labels, weights[1:]),
        "declares": (da.from_array(X, 100).map_blocks(lambda chunk: chunk[:, :2], meta=X), labels, None),
        "2D": (da.from_array(X[:, 0]), labels, None),
        "0 sample": (da.from_array(X[:0]), labels[:0], None),
    }
    if not isinstance(model, KMeans):
        cases["Input y contains NaN"] = awkward(X), da.from_array(np.where(labels, np.nan, 0)), None
    for message, (features, target, each) in cases.items():
        with pytest.raises(ValueError, match=message):
            clone(model).fit(features, target, sample_weight=each)
    with pytest.raises(ValueError, match="Input X contains NaN"):
        clone(model).fit(X, labels).predict(awkward(holed)).compute()


def test_what_a_classifier_cannot_do_on_chunks():
    X, y, labels, _ = table(20, 1500)
    with pytest.raises(ValueError, match="at most 1,200 weights"):
        LogisticRegression(l1_ratio=1).fit(awkward(X), labels)
    with pytest.raises(ValueError, match="continuous"):
        LogisticRegression().fit(awkward(X), y)


def test_other_estimators_load_what_fits_and_refuse_the_rest():
    X, y, _, _ = table()
    model = Lasso(0.01).fit(da.from_array(X, 100), y)
    assert_array_equal(model.predict(da.from_array(X, 100)), Lasso(0.01).fit(X, y).predict(X))
    huge = da.zeros((10**12, 5), chunks=(10**10, 5))
    with pytest.raises(ValueError, match=r"Lasso loads all of X.*Ridge"):
        Lasso().fit(huge, huge[:, 0])


def test_a_fit_survives_a_lost_worker(client, tmp_path):
    def dying_once(chunk, marker, block_id):  # Local, so that no worker has to import this file.
        if block_id[0] == 3 and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    X, _, labels, _ = table()
    chunks = da.from_array(X, (100, -1)).map_blocks(dying_once, tmp_path / "died", meta=X)
    found = LogisticRegression(tol=1e-7).fit(chunks, labels)
    assert (tmp_path / "died").exists()
    assert_same_line(found, LogisticRegression(tol=1e-7).fit(X, labels), 1e-5)
