import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.nonparametric.smoothers_lowess import lowess

from eout import InputError, LocallyWeightedRegression
from tests.neighbors import naive


def wave(n_rows, n_columns=1, noise=0.2):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 6, (n_rows, n_columns))
    return X, np.sin(X).sum(axis=1) + noise * rng.standard_t(4, n_rows)


@pytest.mark.parametrize("passes", [0, 3])
@pytest.mark.parametrize("span", [0.1, 2 / 3, 1.0])
@pytest.mark.parametrize("digits", [1, 9])
def test_agrees_with_lowess(span, passes, digits):
    X, y = wave(300)
    X, grid = X.round(digits), np.linspace(-0.2, 6.2, 23)
    model = LocallyWeightedRegression(span, robust_passes=passes).fit(X, y)
    assert_allclose(model.predict(X), lowess(y, X[:, 0], span, passes, return_sorted=False), atol=1e-9)
    assert_allclose(model.predict(grid[:, None]), lowess(y, X[:, 0], span, passes, xvals=grid), atol=1e-9)


@pytest.mark.parametrize("n_columns", [1, 3])
@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", ["tricube", "gaussian"])
def test_fits_and_leave_one_out_errors_equal_weighted_least_squares(n_columns, degree, kernel):
    X, y = wave(70, n_columns)
    X, queries, y = X[:60], X[60:], y[:60]
    model = LocallyWeightedRegression(degree=degree, kernel=kernel, standardize=False).fit(X, y)
    shape = degree, kernel == "gaussian"
    expected = [naive.local_fit(X, y, query, model.n_neighbors_, *shape) for query in queries]
    assert_allclose(model.predict(queries), expected, atol=1e-8)
    spans, errors = model.cv_results_.values()
    assert model.span_ == spans[errors.argmin()]
    k = round(spans[-3] * 60)
    refits = [naive.local_fit(np.delete(X, i, 0), np.delete(y, i), X[i], k, *shape) for i in range(60)]
    assert errors[-3] == pytest.approx(np.mean((refits - y) ** 2))


@pytest.mark.parametrize("n_columns", [1, 2])
def test_origin_and_units_do_not_matter(n_columns):
    X, y = wave(200, n_columns)
    moved = 1.7e9 + X * [1e200, 1.0][:n_columns]
    model = LocallyWeightedRegression(0.3, degree=2)
    assert_allclose(model.fit(moved, y + 1e8).predict(moved) - 1e8, model.fit(X, y).predict(X), atol=1e-5)


@pytest.mark.parametrize("n_columns", [1, 2])
def test_robust_passes_ignore_outliers(n_columns):
    X, clean = wave(600, n_columns, noise=0.05)
    y = clean + 30 * (np.arange(600) % 25 == 0)
    model = LocallyWeightedRegression(robust_passes=3, degree=2).fit(X, y)
    assert np.abs(model.predict(X) - clean).mean() < 0.1
    assert not model.robust_weights_[::25].any()


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("degree", [1, 2])
def test_degenerate_neighbourhoods_give_a_mean(n_columns, degree):
    model = LocallyWeightedRegression(0.5, degree=degree)
    X = np.repeat([[0.0] * n_columns, [10.0] * n_columns], 4, axis=0)
    y, queries = np.array([1, 2, 3, 6, 50, 50, 50, 50]), np.array([[0.0] * n_columns, [1.0] * n_columns])
    assert_allclose(model.fit(X, y).predict(queries), 3)
    X[:4, 0] += 1e-9 * np.arange(4)  # A slope through these would be a billion.
    assert 1 <= model.fit(X, y).predict(queries)[1] <= 6
    assert model.fit(X[:1], [4]).predict(queries).tolist() == [4, 4]


def test_collinear_and_constant_columns_change_nothing():
    X, y = wave(100)
    wide = np.column_stack([X, 3 * X + 1, np.full(100, 0.1)])
    model = LocallyWeightedRegression(0.3, degree=2)
    assert_allclose(model.fit(wide, y).predict(wide), model.fit(X, y).predict(X), atol=1e-8)


@pytest.mark.parametrize("slope", [0, 2])
def test_robust_passes_keep_an_exact_fit(slope):
    X = wave(50)[0]
    model = LocallyWeightedRegression(0.3, robust_passes=2).fit(X, slope * X[:, 0])
    assert_allclose(model.predict([[7.0]]), 7 * slope)
    assert model.robust_weights_.min() > 0.99


def test_too_many_terms_are_refused():
    with pytest.raises(InputError, match="1,326 terms"):
        LocallyWeightedRegression(degree=2).fit(*wave(10, 50))
