import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold
from threadpoolctl import threadpool_limits

from eout import InputError, LogisticRegression, LogisticRegressionCV, Perceptron
from eout.core.context import Context
from eout.core.rows import Rows
from eout.learners.linear.logistic.solve import logistic_path
from eout.learners.links import softmax
from tests.linear.logistic_naive import classes_data, objective, optimality_gap

pytestmark = [
    pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]
EXACT = {"solver": "newton-cholesky", "tol": 1e-11}


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array, np.float32])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False, "C": 0.05}, {"class_weight": "balanced"}])
def test_matches_scikit_learn(n_classes, form, options):
    X, y = classes_data(300, 11, n_classes)
    weights = np.arange(300) % 4
    ours = LogisticRegression(**options).fit(form(X), y, weights)
    theirs = linear_model.LogisticRegression(**EXACT, **options).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-4)
    assert_allclose(ours.predict_proba(form(X)), theirs.predict_proba(X), atol=2e-4)
    assert_allclose(np.exp(ours.predict_log_proba(X)), ours.predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_converges_on_unscaled_columns(load, l1_ratio):
    X, y = load(return_X_y=True)
    assert optimality_gap(LogisticRegression(l1_ratio=l1_ratio).fit(X, y), X, y, 1, l1_ratio) < 1e-5


@pytest.mark.parametrize("shape", [(400, 6, 2), (400, 6, 3), (40_000, 12, 2), (30_000, 20, 5)])
def test_units_and_origins_do_not_change_an_unpenalised_fit(shape):
    X, y = classes_data(*shape)
    moved = (X + 1e4 * (np.arange(shape[1]) % 2)) * np.logspace(-6, 8, shape[1])
    plain, other = (LogisticRegression(C=np.inf).fit(A, y).predict_proba(A) for A in (X, moved))
    assert_allclose(plain, other, atol=5e-4)


@pytest.mark.parametrize("shape", [(200, 8, 2), (200, 8, 3), (60, 400, 2), (60, 900, 4), (20_000, 10, 2)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_meets_the_conditions_for_an_optimum(shape, l1_ratio, form):
    X, y = classes_data(*shape)
    X[np.abs(X) < 1] = 0
    model = LogisticRegression(C=0.5, l1_ratio=l1_ratio).fit(form(X), y)
    assert optimality_gap(model, X, y, 0.5, l1_ratio) < 5e-5


def test_l1_matches_scikit_learn_and_gives_exact_zeros():
    X, y = classes_data(150, 12, 3)
    options = {"C": 0.1, "l1_ratio": 0.8}
    ours = LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="saga", tol=1e-9, max_iter=9999, **options).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_wide_rows_with_a_few_huge_columns(n_classes):
    X, y = classes_data(50, 300, n_classes)
    X[:, :2] *= 1e9
    assert optimality_gap(LogisticRegression().fit(X, y), X, y) < 1e-5


def test_rare_levels_and_a_rare_class_in_many_rows():
    X, y = classes_data(40_000, 30)
    X[:, 10:] = np.arange(len(y))[:, None] // 8 == np.arange(20) * 100
    y[np.flatnonzero(y)[300:]] = 0
    with threadpool_limits(1):
        theirs = linear_model.LogisticRegression(C=100, **EXACT).fit(X, y)
    assert objective(LogisticRegression(C=100).fit(X, y), X, y, 100) < objective(theirs, X, y, 100) * (
        1 + 1e-7
    )


@given(st.integers(4, 40), st.integers(1, 20), st.integers(2, 4), st.floats(-4, 6), st.integers(0, 99))
def test_any_small_problem_is_solved(n_rows, n_features, n_classes, log_C, seed):
    X, _ = classes_data(n_rows, n_features, seed=seed)
    X, y = np.hstack([X, X[:, :1], np.ones((n_rows, 1))]), np.arange(n_rows) % n_classes
    assert optimality_gap(LogisticRegression(C=10**log_C).fit(X, y), X, y, 10**log_C) < 1e-4


@pytest.mark.parametrize("shape", [(50, 2), (20_000, 5), (30, 500)])
def test_separable_classes_get_a_clear_warning_and_separating_weights(shape):
    X, _ = classes_data(*shape)
    with pytest.warns(ConvergenceWarning, match="classes are perfectly separable"):
        model = LogisticRegression(C=np.inf).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) == 1


def test_one_separable_class_or_level_gets_a_warning_too():
    X, y = classes_data(3000, 4)
    X[:, 0] = (y == 1) & (np.arange(3000) < 40)
    for rows in (X, y), load_iris(return_X_y=True):
        with pytest.warns(ConvergenceWarning, match="Some rows are perfectly separable"):
            LogisticRegression(penalty=None).fit(*rows)


def test_many_whole_labels_come_back_as_given():
    X, y = classes_data(3000, 3, 3)
    labels = np.array([-1, 5, 127], np.int8)
    assert_array_equal(
        LogisticRegression().fit(X, labels[y]).predict(X),
        labels[LogisticRegression().fit(X, y.astype(str)).predict(X).astype(int)],
        strict=True,
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_tall_fit_ends_within_its_tolerance(n_classes):
    X, y = classes_data(30_000, 30, n_classes)
    least = objective(LogisticRegression(tol=1e-7).fit(X, y), X, y)
    for tol in np.geomspace(1e-5, 1e-2, 7):
        assert objective(LogisticRegression(tol=tol).fit(X, y), X, y) - least < 2 * tol**2 * least


def test_too_few_iterations_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert LogisticRegression(max_iter=1).fit(*load_wine(return_X_y=True)).n_iter_ == [1]


def test_better_starts_reach_the_same_optimum_sooner():
    X, y = classes_data(300, 5)
    cold, from_line = LogisticRegression().fit(X, y), LogisticRegression(start="least_squares").fit(X, y)
    assert_allclose(from_line.coef_, cold.coef_, atol=1e-5)
    assert from_line.error_history_[0] < cold.error_history_[0]
    assert len(cold.error_history_) == cold.n_updates_ > 0
    assert cold.set_params(warm_start=True).fit(X, y).n_updates_ == 0


@pytest.mark.parametrize("n_classes", [2, 3])
def test_threads_do_not_change_the_answer(n_classes):
    X, y = classes_data(40_000, 30, n_classes)
    assert_array_equal(*(LogisticRegression(n_jobs=n).fit(X, y).coef_ for n in (1, 2)))


@pytest.mark.parametrize(
    ("model", "n_classes", "form"),
    [
        (LogisticRegression(n_jobs=2), 2, np.asarray),
        (LogisticRegression(n_jobs=2), 5, np.asfortranarray),
        (LogisticRegression(n_jobs=2, l1_ratio=1), 2, np.asarray),
        (Perceptron(max_iter=1, tol=None), 2, np.asfortranarray),
    ],
)
def test_a_tall_fit_needs_a_quarter_of_the_input_at_most(model, n_classes, form):
    X, y = classes_data(100_000, 100, n_classes)
    X = form(X)
    model.fit(X, y)  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("shape", [(30, 3, 2), (30, 3, 3), (20, 200, 2), (20_000, 9, 2)])
def test_unusable_cells_are_refused(bad, shape):
    X, y = classes_data(*shape)
    X[-1, -1] = bad
    with pytest.raises(ValueError, match=r"NaN|infinity|too large"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize(
    "options", [{"C": 0}, {"l1_ratio": 2}, {"solver": "x"}, {"solver": "liblinear", "intercept_scaling": 0}]
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(InputError):
        LogisticRegression(**options).fit(*classes_data(20, 2))


@pytest.mark.parametrize("shape", [(500, 6, 3), (60_000, 40, 2)])
def test_the_path_on_a_view_equals_separate_fits_on_a_copy(shape):
    X, y = classes_data(*shape)
    kept, penalties = np.flatnonzero(np.arange(len(y)) % 5), [1000, 30, 1]
    path = logistic_path(Rows(X, y).take(kept), shape[2], penalties, Context())
    for penalty, predictor in zip(penalties, path, strict=True):
        assert_allclose(
            predictor.coef, LogisticRegression(C=1 / penalty).fit(X[kept], y[kept]).coef_, atol=5e-4
        )


@pytest.mark.parametrize(
    ("n_classes", "present"), [(2, [0]), (2, [1]), (3, [1]), (3, [0, 2]), (5, [1, 2, 4])]
)
def test_absent_classes_get_a_tiny_probability(n_classes, present):
    X, y = classes_data(200, 3, n_classes)
    rows = Rows(X, y).take(np.flatnonzero(np.isin(y, present)))
    (predictor,) = logistic_path(rows, n_classes, [1.0], Context())
    absent = np.delete(softmax(predictor.scores(X, Context())), present, axis=1)
    assert 0 < absent.min() <= absent.max() < 1e-6


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss", "use_legacy_attributes": False, "class_weight": "balanced"},
        {"scoring": "neg_brier_score", "refit": False, "fit_intercept": False},
        {"scoring": "neg_log_loss", "l1_ratios": [0.2, 1.0], "solver": "saga", "tol": 1e-7, "max_iter": 9999},
    ],
)
def test_cross_validation_matches_scikit_learn(n_classes, options):
    X, y = classes_data(120, 4, n_classes)
    options, weights = {"Cs": [1.0, 0.1, 5.0], "cv": 3, **EXACT, **options}, 1.0 + np.arange(120) % 2
    ours = LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(**options).fit(X, y, weights)
    for name in "C_", "Cs_", "coef_", "intercept_", "scores_", "coefs_paths_":
        a, b = getattr(ours, name), getattr(theirs, name)
        if isinstance(b, dict):
            assert list(a) == list(b)
            a, b = list(a.values()), list(b.values())
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, atol=1e-3, err_msg=name)
    assert_array_equal(ours.l1_ratio_, theirs.l1_ratio_)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-4)


def test_groups_are_routed_to_the_splitter():
    (X, y), groups = classes_data(90, 3), np.arange(90) % 6
    with config_context(enable_metadata_routing=True):
        routed = LogisticRegressionCV(cv=GroupKFold(3)).fit(X, y, groups=groups)
    by_hand = LogisticRegressionCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_array_equal(routed.scores_[1], by_hand.scores_[1])
