import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from eout.core.context import Context
from eout.core.errors import InputError
from eout.learners.kernel.functions import NAMES, Centres, Kernel, Points
from eout.learners.kernel.nystrom import NystromMap
from eout.learners.kernel.predictor import KernelPredictor
from tests.kernel.naive import kernel_matrix


def expansion(centres, kernel, rng):
    return KernelPredictor.ungrouped(
        kernel, centres, rng.normal(size=(centres.shape[0], 2)), rng.normal(size=2)
    )


@given(
    st.sampled_from(NAMES),
    st.sampled_from([1, 7, 300]),
    st.sampled_from([1, 40, 700]),
    st.integers(0, 10),
    st.sampled_from([np.asarray, np.asfortranarray, sparse.csr_array]),
    st.sampled_from([np.asarray, sparse.csr_matrix]),
)
def test_scores_match_the_formula(name, n_rows, n_centres, degree, row_form, centre_form):
    rng = np.random.default_rng(n_rows + degree)
    X, centres = rng.normal(size=(n_rows, 4)), rng.normal(size=(n_centres, 4))
    kernel = Kernel(name, 0.1, degree, 0.5)
    model = expansion(centre_form(centres), kernel, rng)
    expected = kernel_matrix(X, centres, kernel) @ model.coef + model.intercept
    assert_allclose(model.scores(row_form(X), Context()), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offsets", [[1.7e9], [0, 1e3], [0, 1e7, -1e12], [0, 1e200]])
def test_rbf_is_accurate_far_from_the_origin(offsets, form):
    rng = np.random.default_rng(0)
    X, centres = (rng.normal(size=(n, 3)) + rng.choice(offsets, (n, 1)) for n in (200, 90))
    model = expansion(form(centres), Kernel("rbf", 0.5), rng)
    expected = kernel_matrix(X, centres, model.kernel) @ model.coef + model.intercept
    assert_allclose(model.scores(form(X), Context()), expected, atol=1e-10)


def test_a_predictor_survives_storage():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 3))
    model = expansion(X[:9], Kernel("rbf", 0.3), rng)
    scores = model.scores(X, Context())
    for copy in KernelPredictor.from_arrays(model.to_arrays(), 3), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.scores(X, Context()), scores)


@pytest.mark.parametrize(
    "damage",
    [
        {"function": [9]},
        {"parameters": [-1.0, 3.0, 0.0]},
        {"starts": [0, 10]},
        {"starts": [5, 2]},
        {"outputs": [[0, 2]]},
        {"coef": np.zeros((8, 2))},
        {"centres": np.full((9, 3), np.nan)},
    ],
)
def test_damaged_arrays_are_refused(damage):
    arrays = expansion(np.zeros((9, 3)), Kernel("rbf"), np.random.default_rng(0)).to_arrays()
    with pytest.raises(InputError):
        KernelPredictor.from_arrays(arrays | {name: np.array(value) for name, value in damage.items()}, 3)


@pytest.mark.parametrize("gamma", [1e-4, 0.2, 30.0])
def test_nystrom_features_reproduce_the_kernel_at_the_landmarks(gamma):
    rng = np.random.default_rng(0)
    X, kernel = rng.normal(size=(600, 3)), Kernel("rbf", gamma)
    rows = rng.integers(600, size=400)  # Some landmarks repeat.
    mapping = NystromMap(X[rows], kernel, Context())
    features = mapping.features(X, Context())
    assert_allclose(features @ features[rows].T, kernel_matrix(X, X[rows], kernel), atol=1e-4)
    assert_array_equal(NystromMap(X[rows], kernel, Context(1)).features(X, Context(1)), features)

    coef, intercept = rng.normal(size=(3, 400)), rng.normal(size=3)
    scores = mapping.predictor(coef, intercept).scores(X, Context())
    assert_allclose(scores, features @ coef.T + intercept, atol=1e-7)


@pytest.mark.parametrize(("gamma", "size"), [(0.05, 1.0), (0.5, 1.0), (0.05, 1e-50), (0.05, 1e50)])
def test_signs_from_float32_are_those_of_the_scores(gamma, size):
    rng = np.random.default_rng(0)
    centres, coef, X = rng.normal(size=(600, 9)), size * rng.normal(size=(600, 1)), rng.normal(size=(2000, 9))
    kernel = Kernel("rbf", gamma)
    X[1:500] = X[0] + 1e-9 * X[1:500]  # These straddle the boundary, far closer than float32 can tell.
    X[-1] *= 1e3
    predictor = KernelPredictor.ungrouped(
        kernel, centres, coef, -kernel_matrix(X[:1], centres, kernel)[0] @ coef
    )
    scores, signed = predictor.scores(X, Context())[1:], predictor.signed_scores(X, Context())[1:]
    assert 100 < (scores[:499] > 0).sum() < 400
    assert_array_equal(np.sign(signed), np.sign(scores))
    assert size != 1 or not np.allclose(signed, scores, rtol=1e-9)


def test_sparse_tiles_with_common_rare_and_repeated_cells():
    rng = np.random.default_rng(0)
    columns = (500 ** rng.random(300 * 12)).astype(int)  # Unsorted, and some twice in a row.
    X = sparse.csr_array((rng.normal(size=len(columns)), columns, np.r_[0, np.arange(301) * 12]), (301, 500))
    kernel = Kernel("rbf", 0.1)
    points, expected = Points.of(X, kernel), kernel_matrix(X.toarray(), X.toarray(), kernel)
    assert_allclose(Centres(points).tile(points[:90], 37, 211), expected[:90, 37:211])


def test_long_rows_mirror_half_of_their_matrix():
    X, kernel = np.random.default_rng(0).normal(size=(150, 200)), Kernel("rbf", 0.01)
    assert_allclose(Centres(Points.of(X, kernel)).own_matrix(Context()), kernel_matrix(X, X, kernel))
