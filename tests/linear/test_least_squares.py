import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

from eout import LinearRegression
from tests.linear.squares_naive import FORMS, exact_ridge, ridge, table


@pytest.mark.parametrize("shape", [(80, 6), (20, 20), (21, 20), (15, 60), (1, 3), (40, 14_000)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_matches_the_pseudo_inverse(shape, fit_intercept):
    X, y, weights = table(*shape, targets=2)
    weights[0] = 1
    coef, intercept = ridge(X, y, 0, weights, fit_intercept)
    for form in FORMS.values():
        model = LinearRegression(fit_intercept=fit_intercept).fit(form(X), y, weights)
        assert_allclose(model.coef_, coef, atol=1e-7)
        assert_allclose(model.intercept_, intercept, atol=1e-6)


@given(st.integers(3, 25), st.integers(1, 25), st.integers(1, 8), st.integers(0, 99))
def test_rank_and_redundant_columns(n, d, rank, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-3, 4, (n, rank)) @ rng.integers(-1, 2, (rank, d))).astype(float)
    y = rng.normal(size=n)
    model = LinearRegression().fit(X, y)
    ranks = [np.linalg.matrix_rank(np.column_stack([np.ones(n), X[:, :j]])) - 1 for j in range(d + 1)]
    assert model.rank_ == ranks[-1]
    assert_array_equal(model.redundant_columns_, np.flatnonzero(np.diff(ranks) == 0))
    assert_allclose(model.coef_, ridge(X, y)[0], atol=1e-8)
    assert_allclose(model.singular_, np.linalg.svd(X - X.mean(axis=0), compute_uv=False), atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_names_columns_that_are_redundant_up_to_rounding(dtype):
    X, y, _ = table(500, 3)
    frame = pd.DataFrame({"celsius": 20 + X[:, 0], "wind": X[:, 1], "one": 0.1, "rain": X[:, 2]}, dtype=dtype)
    frame["kelvin"] = frame["celsius"] + dtype(273.15)
    model = LinearRegression().fit(frame, y)
    assert model.redundant_columns_.tolist() == ["one", "kelvin"]
    assert_allclose(model.coef_[0], model.coef_[4], rtol=1e-4)


def test_a_copied_column_does_not_disturb_columns_of_another_scale():
    X, y, _ = table(60, 4)
    X *= [1e9, 1, 1e-9, 1e3]
    expected = exact_ridge(X, y)[1:] * [0.5, 1, 1, 1]
    model = LinearRegression().fit(np.column_stack([X, X[:, 0]]), y)
    assert_allclose(model.coef_, [*expected, expected[0]], rtol=1e-9)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("degree", [2, 3, 4])
def test_powers_of_a_year_match_rational_arithmetic(form, degree):
    X = np.arange(1950.0, 2020)[:, None] ** np.arange(1, degree + 1)
    y = table(len(X), 1)[1]
    model = LinearRegression().fit(form(X), y)
    assert_allclose(np.r_[model.intercept_, model.coef_], exact_ridge(X, y), rtol=1e-11)


def test_refinement_adds_blocks_and_weights_without_loss():
    X = np.arange(1950.0, 2020)[:, None] ** np.arange(1, 5)
    y, counts = table(len(X), 1)[1], np.arange(70) % 3
    model = LinearRegression().fit(np.tile(X, (2500, 1)), np.tile(y, 2500), np.tile(counts, 2500))
    assert_allclose(model.coef_, exact_ridge(X.repeat(counts, axis=0), y.repeat(counts))[1:], rtol=1e-10)


def test_standard_errors_match_statsmodels():
    X, y, weights = table(50, 4, targets=2)
    model, kept = LinearRegression().fit(X, y, weights), weights > 0
    for t in range(2):
        expected = sm.WLS(y[kept, t], sm.add_constant(X[kept]), weights[kept]).fit()
        assert_allclose(np.r_[model.intercept_stderr_[t], model.coef_stderr_[t]], expected.bse, rtol=1e-10)
    assert np.isnan(LinearRegression().fit(X[:5], y[:5, 0]).coef_stderr_).all()


@pytest.mark.parametrize("scale", [1, 1e7])
def test_large_sparse_problem_gets_the_least_norm_answer(scale):
    X, y, weights = table(2000, 560, density=0.02)
    X[:, 1], X[:, 2], X[:, 9] = X[:, 0] * 2, (2000 + weights) * scale, 0.3
    model = LinearRegression().fit(sparse.csr_array(X), y, weights)
    assert_allclose(model.coef_, LinearRegression().fit(X, y, weights).coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 12), (30, 300)])
def test_positive_matches_nonnegative_least_squares(shape):
    X, y, weights = table(*shape)
    ours = LinearRegression(positive=True).fit(X, y, weights)
    theirs = linear_model.LinearRegression(positive=True).fit(X, y, weights)
    assert ours.coef_.min() == 0
    assert_allclose(ours.predict(X) * weights, theirs.predict(X) * weights, atol=1e-7)
