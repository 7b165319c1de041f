import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning

from eout import InputError, KMeans
from eout.core.context import Context
from eout.learners.kmeans.lloyd import best_of, spread_start
from eout.learners.kmeans.points import as_points


def rows(n_rows=700, width=6, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.7) + rng.integers(
        2, size=(n_rows, 1)
    )


def test_has_scikit_learns_parameters():
    assert KMeans().get_params() == cluster.KMeans().get_params()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("options", [{}, {"init": "random", "n_init": 3}, {"max_iter": 2}, {"tol": 0.01}])
@pytest.mark.parametrize("weighted", [False, True])
def test_same_seed_gives_scikit_learns_answer(form, options, weighted):
    X, weights = form(rows()), np.arange(700) % 4 if weighted else None
    ours, theirs = (
        kind(11, random_state=1, **options).fit(X, sample_weight=weights) for kind in (KMeans, cluster.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert (ours.inertia_, ours.n_iter_) == (pytest.approx(theirs.inertia_), theirs.n_iter_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-7)
    assert ours.score(X, sample_weight=weights) == pytest.approx(-ours.inertia_)


@given(
    st.integers(0, 999), st.integers(1, 20), st.sampled_from([1e-120, 1, 1e120]), st.sampled_from([0, 1e9])
)
def test_rows_get_their_nearest_centre_and_centres_are_means(seed, k, scale, offset):
    X = (np.random.default_rng(seed).normal(size=(40 + seed % 70, 1 + seed % 9)) + offset) * scale
    X[0] *= 10.0 ** (seed % 25)
    model = KMeans(k, init="random", n_init=1, tol=0, random_state=seed).fit(X)
    distances = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_array_equal(model.labels_, distances.argmin(axis=1))
    assert_array_equal(model.predict(X), model.labels_)
    means = [X[model.labels_ == label].mean(axis=0) for label in range(k)]
    assert_allclose(model.cluster_centers_, means, rtol=1e-9, atol=1e-9 * scale)


def test_a_tie_in_float32_is_settled_in_float64():
    model = KMeans(2, init=[[-1.0], [1.0]]).fit([[-1.0], [1.0]])
    assert model.predict(np.array([[-1e-12], [0.0], [1e-12]])).tolist() == [0, 0, 1]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("max_iter", [1, 300])
def test_no_cluster_is_left_empty(form, max_iter):
    model = KMeans(9, init=np.full((9, 6), 50.0), max_iter=max_iter).fit(form(rows()))
    assert np.bincount(model.labels_, minlength=9).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_too_few_distinct_rows_are_reported(form):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(5, tol=0, random_state=0).fit(form(np.tile(rows(3), (70, 1))))
    assert model.inertia_ == pytest.approx(0, abs=1e-9)
    assert model.n_iter_ < 5


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_threads_do_not_change_the_answer(form):
    X, found = form(rows(50_000, 12)), []
    for threads in 1, 2:
        points = as_points(X, None, Context(threads))
        found.append(best_of(points, [spread_start(points, 20, np.random.default_rng(0))], 5))
    assert_array_equal(found[0].centers, found[1].centers)
    assert_array_equal(found[0].labels, cdist(rows(50_000, 12), found[0].centers).argmin(axis=1))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf])
def test_predict_refuses_cells_that_are_not_finite(form, cell):
    model, X = KMeans(3, random_state=0).fit(form(rows())), rows(5)
    X[3, 2] = cell
    with pytest.raises(ValueError, match=r"NaN|infinity"):
        model.predict(form(X))


def test_sparse_rows_that_use_few_of_their_columns():
    X = sparse.random_array((60, 5000), density=0.002, format="csr", random_state=0)
    model = KMeans(9, random_state=0).fit(X)
    assert_allclose(model.transform(X), cdist(X.toarray(), model.cluster_centers_), atol=1e-7)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match="too large to square"):
        KMeans(2).fit(rows() * 1e200)
    with pytest.raises(InputError, match="shape of the initial centers"):
        KMeans(2, init=np.zeros((2, 5))).fit(rows())
    with pytest.raises(InputError, match="init must be one of"):
        KMeans(2, init="best").fit(rows())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(17_003, 8), (30_011, 21), (29, 5003)])
def test_large_rows_stored_by_column_give_the_same_clusters(shape, dtype):
    X = rows(*shape).astype(dtype)
    by_row, by_column = (KMeans(3, max_iter=3, random_state=0).fit(np.asarray(X, order=way)) for way in "CF")
    assert_array_equal(by_column.cluster_centers_, by_row.cluster_centers_)
    assert_array_equal(by_column.predict(np.asfortranarray(X)), by_row.labels_)
