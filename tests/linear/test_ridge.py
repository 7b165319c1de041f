import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

from eout import InputError, Ridge, RidgeClassifier, RidgeCV
from tests.linear.squares_naive import FORMS, exact_ridge, ridge, table

ALPHAS = np.logspace(-2, 3, 6)
shapes = pytest.mark.parametrize("shape", [(60, 7), (25, 40)], ids=["tall", "wide"])


@pytest.mark.parametrize("shape", [(60, 7), (25, 40), (400, 150), (100, 900)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_matches_the_formula_with_a_penalty_per_target(shape, fit_intercept):
    X, y, weights = table(*shape, targets=2, density=0.2)
    X[:, -1] += 50
    alphas = [0.5, 20]
    expected = [ridge(X, y[:, t], alpha, weights, fit_intercept) for t, alpha in enumerate(alphas)]
    for form in FORMS.values():
        model = Ridge(alphas, fit_intercept=fit_intercept, tol=1e-8).fit(form(X), y, weights)
        for t, (coef, intercept) in enumerate(expected):
            assert_allclose(model.coef_[t], coef, atol=1e-7)
            assert_allclose(model.predict(X)[:, t], X @ coef + intercept, atol=1e-6)


@pytest.mark.parametrize("model", [Ridge(3.0), RidgeCV([3.0]), RidgeCV([3.0], cv=3)], ids=repr)
@pytest.mark.parametrize("n", [40, 9])
def test_a_timestamp_beside_small_columns(model, n):
    X, y, _ = table(n, 10)
    X[:, 4] = 1.7e9 + 3e7 * X[:, 4]
    assert_allclose(model.fit(X, y).coef_, exact_ridge(X, y, 3.0)[1:], rtol=1e-5)


@shapes
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_penalized_intercept_is_a_column_of_ones(shape, form):
    X, y, weights = table(*shape)
    Z = np.column_stack([X, np.ones(len(X))])
    for kind in Ridge, RidgeCV:
        model = kind(penalize_intercept=True).fit(form(X), y, weights)
        expected = kind(fit_intercept=False).fit(Z, y, weights)
        assert_allclose(np.r_[model.coef_, model.intercept_], expected.coef_, atol=1e-10)


@shapes
def test_a_bound_and_its_penalty_give_the_same_model(shape):
    X, y, weights = table(*shape, targets=2)
    bounded = Ridge(max_squared_norm=0.3).fit(X, y, weights)
    assert_allclose(np.square(bounded.coef_).sum(axis=1), 0.3, rtol=1e-9)
    assert_allclose(Ridge(bounded.alpha_).fit(X, y, weights).coef_, bounded.coef_)
    loose = Ridge(max_squared_norm=1e6).fit(X, y[:, 0])
    assert loose.alpha_ == 0
    assert_allclose(loose.coef_, ridge(X, y[:, 0])[0])


@shapes
def test_positive(shape):
    X, y, weights = table(*shape)
    expected = linear_model.Ridge(2.0, positive=True, tol=1e-12).fit(X, y, weights)
    assert_allclose(Ridge(2.0, positive=True).fit(X, y, weights).coef_, expected.coef_, atol=1e-4)


def test_too_few_iterations_are_reported():
    X, y, _ = table(300, 250, density=0.05)
    with pytest.warns(ConvergenceWarning):
        assert Ridge(max_iter=2).fit(sparse.csr_array(X), y).n_iter_ == [2]


@pytest.mark.parametrize("labels", ["two", "four", "table"])
def test_classifier_matches_scikit_learn(labels):
    X, y, _ = table(90, 5, targets=4)
    y = {"two": np.where(y[:, 0] > 4, "b", "a"), "four": y.argmax(axis=1), "table": (y > 3) * 1}[labels]
    ours, theirs = (
        kind(class_weight="balanced").fit(X, y) for kind in (RidgeClassifier, linear_model.RidgeClassifier)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
    assert_array_equal(ours.predict(X), theirs.predict(X))


@shapes
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_equals_refitting(shape, form, fit_intercept):
    X, y, weights = table(*shape)
    X[:, 2] = X[:, 1]
    model = RidgeCV([1e-9, 2], fit_intercept=fit_intercept, store_cv_results=True).fit(form(X), y, weights)
    for i in range(0, len(X), 4):
        for a, alpha in enumerate(model.alphas):
            coef, intercept = ridge(X, y, alpha, weights * (np.arange(len(X)) != i), fit_intercept)
            assert_allclose(
                model.cv_results_[i, a], weights[i] * (y[i] - X[i] @ coef - intercept) ** 2, rtol=1e-6
            )


@shapes
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 4},
        {"cv": KFold(3, shuffle=True, random_state=0), "fit_intercept": False},
        {"cv": TimeSeriesSplit(3)},
        {"cv": ShuffleSplit(2, random_state=0), "scoring": "neg_mean_absolute_error"},
    ],
    ids=str,
)
def test_cross_validation_matches_scikit_learn(shape, options):
    X, y, weights = table(*shape, targets=3)
    y[:, 2] = weights
    ours, theirs = (
        kind(ALPHAS, **options).fit(X, y, weights + 0.1) for kind in (RidgeCV, linear_model.RidgeCV)
    )
    for name in vars(theirs):
        if name.endswith("_"):
            assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("model", "word"),
    [
        (Ridge(-1), "alpha"),
        (Ridge(np.nan), "alpha"),
        (Ridge([1, 2]), "number of targets"),
        (Ridge(max_squared_norm=0), "max_squared_norm"),
        (Ridge(solver="qr"), "solver"),
        (Ridge(fit_intercept="no"), "True or False"),
        (RidgeCV([0, 1]), "above 0"),
        (RidgeCV([]), "alphas"),
        (RidgeCV(cv=3, store_cv_results=True), "cv=None"),
    ],
)
def test_bad_parameters(model, word):
    with pytest.raises(InputError, match=word):
        model.fit(*table(20, 3)[:2])
