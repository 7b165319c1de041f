import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from eout import SVC, InputError
from eout.core.context import Context
from eout.core.errors import Stopped
from eout.learners.kernel.functions import Kernel, Points
from eout.learners.kernel.gram import ComputedGram
from eout.learners.kernel.margin import Limits, fit_margin
from eout.learners.kernel.probability import couple
from tests.kernel.naive import kernel_matrix

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def table(n_rows, n_classes=2, n_features=6, seed=0):
    return make_classification(
        n_rows,
        n_features,
        n_informative=4,
        n_redundant=0,
        n_classes=n_classes,
        flip_y=0.05,
        random_state=seed,
    )


def duality_gap(model, X, y, kernel):
    """Return the gap between the primal and dual objectives, as a share; 0 proves optimality."""
    coef, vectors = model.dual_coef_[0], model.support_vectors_
    assert np.abs(coef).max() <= model.C * (1 + 1e-12)
    assert abs(coef.sum()) <= 1e-8 * np.abs(coef).sum()
    if kernel.name == "linear":
        square = model.coef_[0] @ model.coef_[0]
    else:
        square = coef @ kernel_matrix(vectors, vectors, kernel) @ coef
    primal = square / 2 + model.C * np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    return abs(1 - (np.abs(coef).sum() - square / 2) / primal)


def test_takes_scikit_learns_parameters():
    theirs = svm.SVC().get_params() | {"probability": False}
    assert theirs.items() <= SVC().get_params().items()
    assert not hasattr(SVC(**svm.SVC().get_params()), "predict_proba")


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed", lambda A, B: (A @ B.T + 1) ** 2])
def test_matches_scikit_learn(kernel, n_classes):
    X, y = table(150, n_classes)
    X = kernel_matrix(X, X, Kernel("rbf", 0.2)) if kernel == "precomputed" else X
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"kernel": kernel, "C": 0.3, "tol": 1e-7, "class_weight": "balanced", "coef0": 0.5}
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (SVC, svm.SVC))
    for name in "support_", "n_support_", "support_vectors_", "classes_", "class_weight_", "shape_fit_":
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    for name in ["dual_coef_", "intercept_"] + ["coef_"] * (kernel == "linear"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=2e-3)
    for change in {}, {"break_ties": True}, {"break_ties": False, "decision_function_shape": "ovo"}:
        ours.set_params(**change), theirs.set_params(**change)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
        assert_array_equal(ours.predict(X), theirs.predict(X))


@given(st.integers(8, 700), st.sampled_from(["linear", "poly", "rbf"]), st.sampled_from([0.01, 1, 100]))
def test_reaches_the_optimum(n_rows, name, C):
    X, y = table(n_rows, seed=n_rows)
    X, kernel = X.round(), Kernel(name, 0.1, 2, 1.0)  # Rounding makes ties and copies.
    model = SVC(kernel=name, C=C, gamma=0.1, degree=2, coef0=1, tol=1e-6).fit(X, y)
    assert duality_gap(model, X, y, kernel) < 1e-4


@pytest.mark.parametrize(
    ("n_rows", "n_features", "C", "tol"), [(4000, 6, 1, 1e-3), (3500, 6, 30, 1e-6), (1200, 80, 5, 1e-5)]
)
def test_large_fits_are_optimal_at_any_thread_count(n_rows, n_features, C, tol):
    X, y = table(n_rows, n_features=n_features)
    one, two = (SVC(C=C, gamma=1 / n_features, tol=tol, n_jobs=n).fit(X, y) for n in (1, 2))
    assert duality_gap(one, X, y, Kernel("rbf", 1 / n_features)) < tol
    assert_array_equal(one.dual_coef_, two.dual_coef_)


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize(
    ("scale", "shift", "C"), [(1e6, 0, 1), ([1e-3, 1, 1e3, 1e5, 1e9, 1], 0, 1), (1, 1.7e9, 1), (1, 0, 1e9)]
)
def test_a_linear_fit_converges_on_badly_scaled_data(n_rows, scale, shift, C):
    X, y = table(n_rows)
    X = X * scale + shift
    assert duality_gap(SVC(kernel="linear", C=C).fit(X, y), X, y, Kernel("linear")) < 1e-3


@pytest.mark.parametrize("n_rows", [200, 3000])
@pytest.mark.parametrize("sentinel", [999_999_999, -1e15])
@pytest.mark.parametrize("columns", [0, slice(None)])
def test_a_linear_fit_converges_beside_a_huge_outlier(n_rows, sentinel, columns):
    X, y = table(n_rows)
    X[-1, columns] = sentinel
    model = SVC(kernel="linear").fit(X, y)
    assert duality_gap(model, X, y, Kernel("linear")) < 0.01


@pytest.mark.parametrize("kernel", [Kernel("poly", 30.0, 3, 1.0), Kernel("rbf", 1e-3)])
def test_an_ill_conditioned_kernel_converges(kernel):
    X, y = table(400, n_features=4)
    C = 1e7 if kernel.name == "rbf" else 1
    model = SVC(kernel=kernel.name, gamma=kernel.gamma, coef0=kernel.coef0, C=C).fit(X, y)
    assert duality_gap(model, X, y, kernel) < 1e-3


def test_a_kernel_too_large_for_float64_ends_with_a_usable_model_and_a_warning():
    X, y = table(300, n_features=4)
    with pytest.warns(ConvergenceWarning):
        model = SVC(kernel="poly", gamma=1, coef0=1).fit(1e4 * X, y)
    assert model.score(1e4 * X, y) > SVC(kernel="poly").fit(X, y).score(X, y) - 0.03


def test_a_hard_margin_needs_separable_classes():
    X, y = table(100)
    model = SVC(C=np.inf).fit(X, y)
    assert ((2 * y - 1) * model.decision_function(X)).min() > 0.999
    with pytest.raises(InputError, match="cannot separate"):
        SVC(C=np.inf, kernel="linear").fit(X, y)


def test_integer_weights_equal_repeated_rows():
    X, y = table(90, 3)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = SVC(gamma=0.2, tol=1e-9).fit(X, y, counts)
    repeated = SVC(gamma=0.2, tol=1e-9).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-6)
    assert counts[weighted.support_].all()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_class_without_weight_is_never_predicted(kernel):
    X, y = table(120, 4)
    model = SVC(kernel=kernel, probability=True, random_state=0).fit(X, y, y >= 2)
    assert set(model.predict(X)) == {2, 3}
    assert model.predict_proba(X)[:, :2].max() < 1e-5


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_wide_sparse_rows_give_the_dense_answer(kernel):
    X = sparse.random_array((560, 900), density=0.01, format="csr", random_state=0)
    y = X @ np.random.default_rng(0).normal(size=900) > 0
    thin, full = (SVC(kernel=kernel, tol=1e-8).fit(rows, y) for rows in (X, X.toarray()))
    assert sparse.issparse(thin.support_vectors_)
    assert_allclose(thin.decision_function(X), full.decision_function(X), atol=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_as_good_as_scikit_learns(n_classes):
    X, y = table(1600, n_classes)
    ours, theirs = (kind(probability=True, random_state=0).fit(X[:600], y[:600]) for kind in (SVC, svm.SVC))
    losses = [log_loss(y[600:], model.predict_proba(X[600:])) for model in (ours, theirs)]
    assert losses[0] < 1.02 * losses[1]
    assert_allclose(ours.probA_, theirs.probA_, rtol=0.25)


def test_coupling_recovers_consistent_probabilities():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    odds = np.log(truth[:, first] / truth[:, second])
    assert_allclose(couple(odds, np.tile([1.0, 0.0], (10, 1)), 5), truth, atol=1e-9)


def test_the_sigmoid_kernel_predicts_as_scikit_learns():
    X, y = table(300)
    ours, theirs = (kind(kernel="sigmoid", gamma=0.01).fit(X, y) for kind in (SVC, svm.SVC))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)


def test_works_in_a_search_over_a_pipeline():
    X, y = table(150)
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1e-4, 3]}, cv=3).fit(X, y)
    assert search.best_params_ == {"svc__C": 3}


def test_max_iter_stops_the_fit_with_a_warning():
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=5).fit(*table(100))
    assert (model.n_iter_.tolist(), model.fit_status_) == ([5], 1)


def test_a_cancelled_fit_stops():
    X, y = table(100)
    context = Context()
    context.cancelled.set()
    with pytest.raises(Stopped):
        fit_margin(ComputedGram(Points.of(X, Kernel("rbf"))), 2.0 * y - 1, np.ones(100), Limits(), context)


@pytest.mark.parametrize(
    "options",
    [
        {"C": 0},
        {"kernel": "cubic"},
        {"gamma": -1},
        {"degree": 2.5},
        {"tol": 0},
        {"class_weight": {0: -1}},
        {"kernel": "precomputed"},
        {"kernel": "poly", "degree": 400, "gamma": 100},
    ],
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(InputError), warnings.catch_warnings(action="ignore"):
        SVC(**options).fit(*table(30))


def test_too_many_classes_are_refused_at_once():
    with pytest.raises(InputError, match=r"would need .* GB"), warnings.catch_warnings(action="ignore"):
        SVC().fit(np.arange(400_000.0)[:, None], np.arange(400_000))


@pytest.fixture(scope="module")
def digits(data):
    return [np.loadtxt(data / f"course/caltech/features.{part}") for part in ("train", "test")]


def test_caltech_each_digit_against_the_rest(digits, answers):
    X, digit = digits[0][:, 1:], digits[0][:, 0]
    models = [SVC(C=0.01, kernel="poly", degree=2, gamma=1, coef0=1).fit(X, digit == d) for d in range(10)]
    found = {
        "e_in": [1 - model.score(X, digit == d) for d, model in enumerate(models)],
        "n_support_digits_0_1": [len(model.support_) for model in models[:2]],
        "sum_alpha": [np.abs(model.dual_coef_).sum() for model in models[::2]],
    }
    assert_published(found, answers["caltech_hw8_q2_q4"])
    assert_published(found, answers["ntu_tech_hw1_q16"])


@pytest.mark.parametrize(
    ("name", "options", "costs"),
    [
        ("caltech_hw8_q5_q6_Q2", {"kernel": "poly", "degree": 2}, [1e-4, 1e-3, 0.01, 0.1, 1]),
        ("caltech_hw8_q5_q6_Q5", {"kernel": "poly", "degree": 5}, [1e-4, 1e-3, 0.01, 0.1, 1]),
        ("caltech_hw8_q9_q10", {"kernel": "rbf"}, [0.01, 1, 100, 1e4, 1e6]),
    ],
)
def test_caltech_one_against_five(digits, answers, name, options, costs):
    pairs = [rows[np.isin(rows[:, 0], [1, 5])] for rows in digits]
    train, test = ((rows[:, 1:], rows[:, 0] == 1) for rows in pairs)
    models = [SVC(C=C, gamma=1, coef0=1, **options).fit(*train) for C in costs]
    found = {
        "e_in": [1 - model.score(*train) for model in models],
        "e_out": [1 - model.score(*test) for model in models],
        "n_support": [len(model.support_) for model in models],
    }
    assert_published(found, answers[name])


def assert_published(found, answer):
    for name, value in answer["values"].items():
        tolerance = answer["abs_tol"][name] if isinstance(answer["abs_tol"], dict) else answer["abs_tol"]
        assert_allclose(found[name], value, rtol=0, atol=tolerance, err_msg=name)
