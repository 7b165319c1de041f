import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

from eout import InputError, KernelRidge
from eout.learners.kernel.functions import Kernel
from tests.kernel.naive import kernel_matrix


def table(n_rows, n_features=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    Y = np.column_stack([np.sin(X[:, 0]) + X[:, 1] ** 2, X[:, 2]]) + 0.1 * rng.normal(size=(n_rows, 2))
    return X, Y, rng.integers(0, 4, n_rows).astype(float)


@pytest.mark.parametrize("n_rows", [3, 80, 700])
@pytest.mark.parametrize("kernel", ["linear", "polynomial", "rbf", "laplacian", "cosine", "precomputed"])
def test_matches_scikit_learn(kernel, n_rows):
    X, Y, weights = table(n_rows)
    X = kernel_matrix(X, X, Kernel("rbf")) if kernel == "precomputed" else X
    ours, theirs = (
        kind([0.05, 2.0], kernel=kernel).fit(X, Y, weights)
        for kind in (KernelRidge, kernel_ridge.KernelRidge)
    )
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-7)


def test_an_indefinite_kernel_is_solved_all_the_same():
    X, Y, _ = table(700)
    matrix = kernel_matrix(X, X, Kernel("sigmoid", 0.25, coef0=1.0)) + 0.05 * np.eye(700)
    assert_allclose(matrix @ KernelRidge(0.05, kernel="sigmoid").fit(X, Y).dual_coef_, Y, atol=1e-8)


def test_a_callable_kernel_gets_its_keywords():
    X, Y, _ = table(20)
    model = KernelRidge(kernel=lambda x, z, power: (x @ z + 1) ** power, kernel_params={"power": 2}).fit(X, Y)
    assert_allclose(model.predict(X), KernelRidge(kernel="poly", degree=2, gamma=1).fit(X, Y).predict(X))


@pytest.mark.parametrize("alpha", [1e-10, 1e-4, 1, 1e6])
@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_the_blocked_solver_is_as_accurate_as_lapack(alpha, scale):
    X, Y, _ = table(900)
    one, two = (
        KernelRidge(alpha, kernel="rbf", n_jobs=n).fit(X, scale * Y).dual_coef_ / scale for n in (1, 2)
    )
    matrix = kernel_matrix(X, X, Kernel("rbf", 0.25)) + alpha * np.eye(900)
    assert np.linalg.norm(matrix @ one - Y) < 1e-14 * np.linalg.norm(matrix) * np.linalg.norm(one)
    assert_array_equal(one, two)


def test_no_penalty_averages_the_targets_of_copied_rows():
    model = KernelRidge(0, kernel="rbf").fit([[0.0], [0.0], [2.0]], [1, 3, 7])
    assert_allclose(model.predict([[0.0], [2.0]]), [2, 7])


@pytest.mark.parametrize(
    "options", [{"kernel": "linear"}, {"kernel": "rbf"}, {"kernel": "rbf", "n_components": 90}]
)
def test_wide_sparse_rows_give_the_dense_answer(options):
    X, y = sparse.random_array((300, 900), density=0.01, format="csr", random_state=0), np.arange(300.0)
    thin, full = (KernelRidge(**options, random_state=0).fit(rows, y) for rows in (X, X.toarray()))
    assert_allclose(thin.predict(X), full.predict(X), rtol=1e-7)


@pytest.mark.parametrize(("gamma", "alpha"), [(0.3, 0.5), (0.03, 1e-3)])
def test_the_low_rank_fit_is_ridge_on_nystrom_features(gamma, alpha):
    X, Y, weights = table(7000)
    weights[:3500] = 0  # More than a whole batch.
    model = KernelRidge(alpha, kernel="rbf", gamma=gamma, n_components=60, random_state=0).fit(X, Y, weights)
    features = Nystroem(gamma=gamma, n_components=60).fit(model.X_fit_).transform(X)
    expected = Ridge(alpha, fit_intercept=False).fit(features, Y, weights).predict(features)
    assert_allclose(model.predict(X), expected, atol=5e-6 / alpha)
    assert_allclose(
        kernel_matrix(X, model.X_fit_, Kernel("rbf", gamma)) @ model.dual_coef_,
        expected,
        atol=5e-6 / alpha,
    )


def test_a_fit_too_large_for_memory_is_refused_with_its_size_and_a_way_out():
    X = np.linspace(0, 3, 1_000_000)[:, None]
    with pytest.raises(InputError, match=r"8,000\.0 GB.*n_components"):
        KernelRidge(kernel="rbf").fit(X, X[:, 0])
    for model in KernelRidge(), KernelRidge(kernel="rbf", n_components=10, random_state=0):
        assert model.fit(X, X[:, 0]).score(X[::1000], X[::1000, 0]) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": -1},
        {"alpha": [1, 2, 3]},
        {"kernel": "cubic"},
        {"gamma": -1},
        {"n_components": 0},
        {"n_components": 5, "kernel": "laplacian"},
        {"kernel": "poly", "degree": 0.5, "coef0": 0},
    ],
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(InputError):
        KernelRidge(**options).fit(*table(30)[:2])


def test_ntu_least_squares_svm(data, answers):
    rows, published = (
        np.loadtxt(data / "course/ntu_techniques/hw2_lssvm_all.dat"),
        answers["ntu_tech_kernel_ridge"],
    )
    X, y = rows[:, :-1], rows[:, -1]
    models = [
        KernelRidge(alpha, kernel="rbf", gamma=gamma) for gamma in (32, 2, 0.125) for alpha in (1e-3, 1, 1e3)
    ]
    wrong = np.array([np.sign(model.fit(X[:400], y[:400]).predict(X)) != y for model in models])
    assert_allclose(wrong[:, :400].mean(axis=1), published["values"]["e_in"], atol=published["abs_tol"])
    assert_allclose(wrong[:, 400:].mean(axis=1), published["values"]["e_out"], atol=published["abs_tol"])
