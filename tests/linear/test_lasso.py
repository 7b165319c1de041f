import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ShuffleSplit

from eout import ElasticNet, Lasso, LassoCV, LinearRegression
from eout.core.context import Context
from eout.learners.linear.lasso.coordinate import ColumnMajor, solve_columns, solve_gram
from tests.linear.squares_naive import FORMS, table


def assert_optimal(model, X, y, weights, tol):
    """Each column's pull must equal the penalty's where its weight is nonzero, and not exceed it elsewhere."""
    residual = (y - model.predict(X)) * weights / weights.sum()
    l1 = model.alpha * model.l1_ratio
    pull, free = residual @ X - (model.alpha - l1) * model.coef_, model.coef_ != 0
    assert 0 < free.sum() < len(free)
    assert_allclose(pull[free], l1 * np.sign(model.coef_[free]), atol=tol)
    assert (pull if model.positive else abs(pull))[~free].max() <= l1 + tol
    assert not model.fit_intercept or abs(residual.sum()) < 1e-9


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("shape", [(100, 30), (60, 900), (700, 300)])
@pytest.mark.parametrize(
    "options", [{"l1_ratio": 1}, {"l1_ratio": 0.02}, {"positive": True}, {"fit_intercept": False}], ids=str
)
def test_meets_the_conditions_for_an_optimum(form, shape, options):
    X, y, weights = table(*shape, density=0.3)
    X[:, 20], X[:, 21] = 0.1, X[:, 0]
    assert_optimal(ElasticNet(0.03, **options).fit(form(X), y, weights), X, y, weights, 1e-4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("shape", [(200, 30), (40, 400), (300, 200)])
def test_converges_on_correlated_unscaled_columns(form, shape):
    X, y, weights = table(*shape)
    X = (X + 100 * X[:, :1]) * np.logspace(-2, 2, shape[1]) + 1000
    assert_optimal(Lasso(0.01).fit(form(X), y, weights), X, y, weights, 1e-7 * X.std(axis=0).max())


def test_several_targets_and_a_warm_start():
    X, y, weights = table(80, 12, targets=3)
    ours, theirs = (kind(0.1, tol=1e-10).fit(X, y, weights) for kind in (ElasticNet, linear_model.ElasticNet))
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert max(ours.set_params(warm_start=True).fit(X, y, weights).n_iter_) <= 2


def test_no_penalty_is_least_squares():
    X, y, _ = table(50, 5)
    assert_allclose(Lasso(0).fit(X, y).coef_, LinearRegression().fit(X, y).coef_)


def test_too_few_sweeps_are_reported():
    X, y, _ = table(50, 20)
    with pytest.warns(ConvergenceWarning):
        assert Lasso(0.001, max_iter=1).fit(X + X[:, :1], y).dual_gap_ > 1e-4


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
@pytest.mark.parametrize("shape", [(90, 20), (50, 300)])
@pytest.mark.parametrize(
    "options", [{}, {"cv": ShuffleSplit(2, random_state=0), "fit_intercept": False}], ids=str
)
def test_cross_validation_matches_scikit_learn(form, shape, options):
    X, y, weights = table(*shape, density=0.5)
    options = {"alphas": 12, "eps": 0.03, "tol": 1e-9, "max_iter": 10**5, **options}
    ours = LassoCV(**options).fit(form(X), y, weights)
    theirs = linear_model.LassoCV(**options).fit(X, y, weights)
    for name in "alphas_", "mse_path_", "alpha_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-3, atol=1e-3, err_msg=name)
    assert_array_equal(LassoCV(n_jobs=1, **options).fit(form(X), y, weights).mse_path_, ours.mse_path_)


def test_path_matches_scikit_learn():
    X, y, _ = table(60, 9)
    for ours, theirs in zip(
        ElasticNet.path(X, y, alphas=7), linear_model.enet_path(X, y, alphas=7, tol=1e-12), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_descent_on_columns_agrees_with_descent_on_their_products(form):
    X, y, weights = table(200, 10, density=0.5)
    X[:, 3] = X[:, 1] + X[:, 2]
    Z, l1 = np.column_stack([X, np.ones(200)]), np.arange(10.0)
    start, context = np.ones(10), Context()
    residual = weights * (y - X @ start)
    expected = solve_gram(
        Z.T * weights @ Z, residual @ Z, np.r_[start, 0], np.r_[l1, 0], np.r_[start, 0], context, tol=1e-20
    )
    found = solve_columns(
        ColumnMajor.of(form(X)), weights, residual, start, l1, 1.0, context, fit_intercept=True, tol=1e-20
    )
    assert expected.converged and found.converged
    assert_allclose(np.r_[found.coef, found.intercept_step], expected.coef, atol=1e-7)
