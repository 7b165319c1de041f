from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eout import BestSubsetRegressor, InputError
from tests.linear.squares_naive import FORMS, ridge, table


def error_with(columns, X, y, weights, fit_intercept=True):
    coef, intercept = ridge(X[:, columns], y, 0, weights, fit_intercept)
    return weights @ (y - X[:, columns] @ coef - intercept) ** 2


@given(st.sampled_from([8, 30]), st.integers(3, 9), st.integers(1, 6), st.booleans(), st.integers(0, 999))
def test_matches_trying_every_subset(n, d, k, fit_intercept, seed):
    X, y, weights = table(n, d, seed=seed)
    X = X @ np.random.default_rng(seed).normal(size=(d, d))  # Correlated columns mislead a greedy search.
    if seed % 2:
        X[:, 1] = X[:, 0] - X[:, 2]
    model = BestSubsetRegressor(k, fit_intercept=fit_intercept).fit(X, y, weights)
    best = min(error_with(list(c), X, y, weights, fit_intercept) for c in combinations(range(d), min(k, d)))
    assert model.support_.sum() <= k
    assert_allclose(weights @ (y - model.predict(X)) ** 2, best, rtol=1e-8, atol=1e-9)


def test_finds_what_forward_selection_misses():
    X, _, _ = table(300, 40)
    y = X[:, 10] + X[:, 20] + X[:, 30]
    X[:, 0] = y + 0.5 * X[:, 0]
    assert BestSubsetRegressor(3).fit(X, y).support_.nonzero()[0].tolist() == [10, 20, 30]
    assert BestSubsetRegressor(3, method="forward").fit(X, y).support_[0]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("shape", [(60, 12), (30, 70)])
def test_forward_selection_matches_refitting(form, shape):
    X, y, weights = table(*shape, density=0.6)
    chosen = []
    for _ in range(4):
        chosen.append(min(range(shape[1]), key=lambda j: error_with([*chosen, j], X, y, weights)))
    model = BestSubsetRegressor(4, method="forward").fit(form(X), y, weights)
    assert_array_equal(np.flatnonzero(model.support_), sorted(chosen))


def test_refuses_a_search_that_is_too_long(monkeypatch):
    monkeypatch.setattr("eout.learners.linear.least_squares.subset.MAX_WORK", 1e6)
    with pytest.raises(InputError, match="forward"):
        BestSubsetRegressor(20).fit(*table(100, 60)[:2])
    with pytest.raises(InputError, match="2,000 columns"):
        BestSubsetRegressor(2).fit(*table(5, 2001)[:2])
