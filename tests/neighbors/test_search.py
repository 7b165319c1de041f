import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import cosine_distances

from eout.core.context import Context
from eout.core.errors import InputError, Stopped
from eout.learners.neighbors.search import tiles
from eout.learners.neighbors.search.direct import DirectSearch
from eout.learners.neighbors.search.index import Index
from eout.learners.neighbors.search.line import SortedColumn
from eout.learners.neighbors.search.metric import Cosine, DistanceMetric, Gower
from eout.learners.neighbors.search.scan import PanelScan
from eout.learners.neighbors.search.tree import KDTree
from tests.neighbors import naive

CONTEXT = Context(threads=2)

# Each turns standard normal rows into a kind of table that trips searches up.
HAZARDS = {
    "plain": lambda rng, X: X,
    "ties": lambda rng, X: X.round(),
    "copies": lambda rng, X: X[rng.integers(0, min(4, len(X)), len(X))],
    "constant": lambda rng, X: 0 * X + 7,
    "timestamps": lambda rng, X: 1.7e9 + (100 * X).round(),
    "map": lambda rng, X: 48.85 + 1e-7 * X,
    "far clusters": lambda rng, X: X + 1e9 * rng.integers(0, 2, (len(X), 1)),
    "outliers": lambda rng, X: X * np.where(rng.random((len(X), 1)) < 0.03, 1e30, 1),
    "mixed scales": lambda rng, X: X * 10.0 ** rng.integers(-8, 8, X.shape[1]),
    "nested scales": lambda rng, X: X * 10.0 ** rng.integers(-30, 5, (len(X), 1)),
    "sorted": lambda rng, X: np.sort(X, axis=0),
}


@st.composite
def problems(draw, columns):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows, n_queries = draw(st.sampled_from([1, 2, 17, 64, 65, 300, 1100])), draw(st.integers(1, 20))
    rows = HAZARDS[draw(st.sampled_from(sorted(HAZARDS)))](rng, rng.normal(size=(n_rows + 20, draw(columns))))
    rows = rows.astype(draw(st.sampled_from([np.float32, np.float64])))
    k = min(n_rows, draw(st.sampled_from([1, 2, 5, 16, 17, 64, 65, 300, 2000])))
    return rows[:n_rows], rows[rng.integers(0, len(rows), n_queries)], k, rng


def assert_exact(method, X, queries, k, metric):
    keys, rows = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)
    method.improve(queries, keys, rows, CONTEXT)
    expected = naive.minkowski(queries, X, metric.power, metric.weights)[0]
    assert_array_equal(rows, naive.nearest(expected, k))
    assert_array_equal(keys, np.take_along_axis(expected, rows, axis=1))


@pytest.mark.parametrize("kind", [DirectSearch, PanelScan, KDTree])
@settings(max_examples=200)
@given(problems(st.integers(1, 20)), st.sampled_from([1.0, 2.0, np.inf]), st.booleans())
def test_equals_a_naive_search_bit_for_bit(kind, problem, power, weighted):
    X, queries, k, rng = problem
    metric = DistanceMetric(power, rng.choice([0, 0.3, 1, 50], X.shape[1]) if weighted else None)
    assert_exact(kind(Index(X).X, metric, CONTEXT), X, queries, k, metric)


@settings(max_examples=100)
@given(problems(st.just(1)), st.sampled_from([1.0, 2.0]))
def test_one_column_equals_a_naive_search(problem, power):
    X, queries, k, _ = problem
    found, expected = (
        Index(X, DistanceMetric(power)).search(queries, k, CONTEXT),
        naive.minkowski(queries, X, power)[1],
    )
    assert_array_equal(found.rows, naive.nearest(expected, k))
    assert_array_equal(found.distances, np.sort(expected)[:, :k])


@pytest.mark.skipif(not tiles.HAS_WHOLE_PRODUCTS, reason="this CPU has no paired int16 product")
@pytest.mark.parametrize("hazard", ["plain", "ties", "timestamps", "map", "far clusters"])
@pytest.mark.parametrize("n_columns", [16, 51])
def test_int16_shortlists_lose_nothing(hazard, n_columns):
    rng = np.random.default_rng(0)
    X = HAZARDS[hazard](rng, rng.normal(size=(4200, n_columns)))
    X[2000:2300] = X[0] + 1e-4 * (X[2000:2300] - X[1])  # Closer together than int16 can tell.
    scan = PanelScan(Index(X).X, DistanceMetric(), CONTEXT)
    assert_exact(scan, X, X[1950:2020], 7, DistanceMetric())
    assert scan.pairs is not None or hazard == "far clusters"
    assert_exact(scan, X, X[:3] + 9 * X.std(), 7, DistanceMetric())  # Too far out for int16.


@given(problems(st.integers(1, 6)), st.sampled_from([0.5, 1.5, 3.0, 4.0]))
def test_other_powers(problem, power):
    X, queries, k, _ = problem
    found, expected = (
        Index(X, DistanceMetric(power)).search(queries, k, CONTEXT),
        naive.minkowski(queries, X, power)[1],
    )
    assert_allclose(found.distances, np.sort(expected)[:, :k], rtol=1e-11)
    assert_allclose(found.distances, np.take_along_axis(expected, found.rows, axis=1), rtol=1e-11)


def test_whole_powers_keep_ties_exact():
    X = np.random.default_rng(0).integers(0, 7, (500, 3)).astype(float)
    rows = Index(X, DistanceMetric(3.0)).search(X[:20], 200, CONTEXT).rows
    assert_array_equal(rows, naive.nearest(naive.minkowski(X[:20], X, 3)[0], 200))


@given(problems(st.integers(1, 20)), st.sampled_from([1.0, 2.0]))
def test_sparse_rows_equal_a_naive_search(problem, power):
    X, queries, k, rng = problem
    X, queries = (rows * (rng.random(rows.shape) < 0.4) for rows in (X, queries))
    metric = DistanceMetric(power, rng.choice([0.3, 1, 50], X.shape[1]))
    found = Index(sparse.csr_array(X), metric).search(sparse.csr_array(queries), k, CONTEXT)
    assert_array_equal(found.rows, naive.nearest(naive.minkowski(queries, X, power, metric.weights)[0], k))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_cosine_with_zero_rows_multiples_and_weights(layout):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(-9, 9, (200, 6)).astype(float), rng.uniform(0.5, 2, 6)
    X[3], X[10], X[11] = 0, 7 * X[12], 3 * X[12]
    found = Index(layout(X), Cosine(weights=weights)).search(layout(X[:20]), 200, CONTEXT)
    expected = cosine_distances(X[:20] * weights**0.5, X * weights**0.5)
    assert_allclose(found.distances, np.take_along_axis(expected, found.rows, axis=1), atol=1e-14)
    assert_allclose(found.distances, np.sort(expected), atol=1e-14)
    assert found.rows[12, :3].tolist() == [10, 11, 12]


def test_gower_follows_its_definition():
    rng = np.random.default_rng(0)
    X = np.column_stack([1e9 + rng.normal(size=310), rng.integers(0, 4, 310), rng.exponential(size=310)])
    X[rng.random(X.shape) < 0.3] = np.nan
    X, queries, weights = X[10:], X[:10], np.array([1, 2, 0.5])
    found = Index(X, Gower(weights=weights, categorical=(1,))).search(queries, 280, CONTEXT)
    expected = naive.gower(queries, X, [1], weights)
    assert_allclose(found.distances, np.sort(expected)[:, :280], atol=1e-14)
    assert_array_equal(found.rows, naive.nearest(expected.round(13), 280))


@given(problems(st.integers(1, 4)), st.sampled_from([1.0, 2.0]), st.floats(0, 1))
def test_radius_includes_its_boundary(problem, power, share):
    X, queries, _, _ = problem
    keys, expected = naive.minkowski(queries, X, power)
    radius = float(np.quantile(expected, share, method="lower"))
    found = Index(X, DistanceMetric(power)).search_within(queries, radius, CONTEXT)
    for rows, order, distances in zip(found.rows, naive.nearest(keys, len(X)), expected, strict=True):
        assert_array_equal(rows, order[distances[order] <= radius])


@pytest.mark.parametrize("hazard", ["plain", "ties", "copies", "nested scales"])
@pytest.mark.parametrize(
    ("n_columns", "layout"), [(1, np.asarray), (2, np.asarray), (9, np.asarray), (9, sparse.csr_array)]
)
def test_radius_lists_of_any_length(hazard, n_columns, layout):
    rng = np.random.default_rng(0)
    X = HAZARDS[hazard](rng, rng.normal(size=(4000, n_columns)))
    queries = X[:70].copy()
    queries[::64] += 1e7  # The sample finds nothing, so the other lists outgrow their room.
    keys, expected = naive.minkowski(queries, X, 2)
    radius = float(np.quantile(expected, 0.3, method="lower"))
    found = Index(layout(X)).search_within(layout(queries), radius, CONTEXT)
    for q, order in enumerate(naive.nearest(keys, len(X))):
        assert_array_equal(found.rows[q], order[expected[q, order] <= radius])
        assert_array_equal(found.distances[q], expected[q, found.rows[q]])


def test_long_rows_equal_a_naive_search():
    X = np.random.default_rng(0).normal(size=(150, 1003))
    assert_exact(PanelScan(Index(X).X, DistanceMetric(), CONTEXT), X, X[:70] + 0.1, 11, DistanceMetric())


def test_a_row_is_not_its_own_neighbour_among_copies():
    rows = Index(np.zeros((6, 2))).search_others(np.arange(6), 2, CONTEXT).rows
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1], [0, 1]]


def test_the_method_suits_the_data():
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(60_000, 12))
    for X, kind in (
        (wide[:, :1], SortedColumn),
        (wide[:, :3], KDTree),
        (wide, PanelScan),
        (wide[:, :2] @ wide[:2], KDTree),
    ):
        index = Index(X)
        assert index._choose(X[:3000], CONTEXT) is kind
        rows = index.search(X[:3000], 4, CONTEXT).rows
        assert_array_equal(rows[:9], naive.nearest(naive.minkowski(X[:9], X, 2)[0], 4))


def test_threads_batches_and_pickling_change_nothing():
    X = np.random.default_rng(0).normal(size=(5000, 20)).astype(np.float32)
    index = Index(X)
    whole = index.search(X[:500], 9, CONTEXT)
    copy = pickle.loads(pickle.dumps(index))
    assert_array_equal(copy.search(X[7:8], 9, CONTEXT).distances, whole.distances[7:8])
    assert_array_equal(copy.search(X[:500], 9, CONTEXT.serial()), whole)


def test_a_scan_may_pause_between_panels(monkeypatch):
    monkeypatch.setattr("eout.learners.neighbors.search.scan.STRETCH_CELLS", 1)
    X = np.random.default_rng(0).normal(size=(1000, 5)).round()
    assert_exact(PanelScan(Index(X).X, DistanceMetric(), CONTEXT), X, X[:20], 100, DistanceMetric())


def test_the_distance_matrix_is_never_held():
    X = np.random.default_rng(0).normal(size=(10_000, 8))
    Index(X).search(X[:9], 5, CONTEXT)
    tracemalloc.start()
    Index(X).search(X, 5, CONTEXT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) ** 2 * 4 / 100


@pytest.mark.parametrize("shape", [(50, 1), (50, 3), (9000, 2)])
@pytest.mark.parametrize("value", [1e200, np.nan])
def test_distances_that_are_not_finite_are_refused(shape, value):
    X = np.random.default_rng(0).normal(size=shape)
    with pytest.raises(InputError, match="too large"):
        Index(X).search(np.full((1, shape[1]), value), 3, CONTEXT)


def test_limits():
    X = np.zeros((50, 3))
    with pytest.raises(InputError, match="51 neighbours"):
        Index(X).search(X, 51, CONTEXT)
    with pytest.raises(InputError, match="GB"):
        Index(X).search(X, 50, Context(memory=1000))
    with pytest.raises(Stopped):
        Index(X).search(X, 1, Context(deadline=0))


def test_a_cpu_without_wide_registers_gets_the_same_rows():
    program = (
        "import numpy as np; from eout.core.context import Context; "
        "from eout.learners.neighbors.search.index import Index; "
        "X = np.random.default_rng(0).normal(size=(900, 9)); "
        "print(Index(X).search(X, 5, Context()).rows.tolist())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    X = np.random.default_rng(0).normal(size=(900, 9))
    assert printed.strip() == str(Index(X).search(X, 5, CONTEXT).rows.tolist())
