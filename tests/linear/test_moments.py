import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import moments_of
from eout.learners.linear.least_squares.path import ridge_path
from eout.learners.linear.predictor import LinearPredictor
from tests.linear.squares_naive import FORMS, ridge, table


def assert_moments(moments, X, y, weights):
    Z = np.column_stack([X, y]).astype(float)
    mean = np.average(Z, axis=0, weights=weights)
    scatter = ((Z - mean).T * (1 if weights is None else weights)) @ (Z - mean)
    assert_allclose(moments.mean, mean, rtol=1e-11, atol=1e-12)
    assert_allclose(moments.scatter, scatter, rtol=0, atol=1e-9 * (1 + scatter.max()))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("density", [1, 0.01])
def test_far_columns_keep_their_digits_at_any_thread_count(form, density):
    X, y, weights = table(12_000, 70, targets=2, density=density)
    X[:, 3], X[:, 4] = 1e8 + weights, 0.1
    one, two = (moments_of(Rows(form(X), y, weights), Context(threads=n)) for n in (1, 2))
    assert_moments(one, X, y, weights)
    assert_array_equal(one.scatter, two.scatter)
    assert not one.xx[4].any()


@pytest.mark.parametrize("form", [np.array, np.float32, lambda X: np.asfortranarray(X[::-1])[::-1]])
def test_panels_match_the_formula(form, monkeypatch):
    monkeypatch.setattr("eout.learners.linear.gram.PANEL_CELLS", 0)
    for n, d, targets in (1, 1, 1), (300, 14, 1), (129, 16, 0), (700, 37, 3):
        X, y, weights = table(n, d, targets=targets)
        X = (X + 100 * np.arange(d)).astype(np.float32).astype(float)
        for given_weights in None, weights + 0.5:
            assert_moments(moments_of(Rows(form(X), y, given_weights), Context()), X, y, given_weights)


def test_rows_of_zero_weight_cannot_mislead_the_shift():
    X, y, weights = table(500, 3)
    X[50:] += 1e9
    weights[50:] = 0
    assert_moments(moments_of(Rows(X, y, weights), Context()), X[:50], y[:50], weights[:50])


@given(st.integers(1, 39), st.integers(0, 99))
def test_folds_add_up(cut, seed):
    X, y, weights = table(40, 3, seed=seed)
    parts = np.split(np.random.default_rng(seed).permutation(40), [cut])
    first, second = (moments_of(Rows(X, y, weights).take(part), Context()) for part in parts)
    assert_moments(first + second, X, y, weights)


def test_path_on_one_hot_columns_matches_the_svd():
    X, y, weights = table(300, 4, targets=2)
    X = np.column_stack([X, np.eye(5)[np.arange(300) % 5], np.eye(3)[np.arange(300) % 3]])
    for penalties in [0.1, 10.0], [0.0, 1e-12, 10.0]:
        coef, intercept = ridge_path(moments_of(Rows(X, y, weights), Context()), penalties, Context())
        for i, penalty in enumerate(penalties):
            expected = ridge(X, y, penalty, weights)
            assert_allclose(coef[i], expected[0], atol=1e-9)
            assert_allclose(intercept[i], expected[1], atol=1e-9)


def test_path_on_a_small_table_loads_neither_scipy_nor_numba():
    code = """
import sys, numpy as np
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.gram import moments_of
from eout.learners.linear.least_squares.path import ridge_path
ridge_path(moments_of(Rows(np.eye(300), np.arange(300.0)), Context()), [0, 1], Context())
assert not {"scipy", "numba"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "form", [*FORMS.values(), np.float32, lambda X: sparse.csr_matrix(X, dtype=np.float32)]
)
def test_scores_of_a_large_batch(form):
    X = table(12_000, 50)[0].astype(np.float32).astype(float)
    predictor = LinearPredictor(X[:3], X[3, :3])
    assert_allclose(predictor.scores(form(X), Context()), X @ X[:3].T + X[3, :3], atol=1e-12)
