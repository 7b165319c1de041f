import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning

from eout import GradientDescentClassifier, GradientDescentRegressor, InputError, LogisticRegression, Ridge
from tests.linear.logistic_naive import classes_data


def problem(n_classes, n_rows=60, n_features=9):
    X, y = classes_data(n_rows, n_features, n_classes or 2)
    return (GradientDescentClassifier, X, y) if n_classes else (GradientDescentRegressor, X, X[:, 0] + y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("batch_size", [None, 7, 1])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_fixed_rate_takes_the_textbook_steps(n_classes, batch_size, form):
    kind, X, y = problem(n_classes)
    Z, weights = np.column_stack([np.ones(60), X]), 1.0 + np.arange(60) % 3
    targets = np.eye(3)[y] if n_classes == 3 else y[:, None]
    link = {0: lambda s: s, 2: expit, 3: lambda s: softmax(s, axis=1)}[n_classes]
    theta = np.full((targets.shape[1], 10), 0.1)
    options = {"learning_rate": 0.02, "batch_size": batch_size, "alpha": 3.0, "start": theta}
    model = kind(max_iter=3, shuffle=False, **options).fit(form(X), y, weights)
    for rows in np.split(np.arange(60), range(batch_size or 60, 60, batch_size or 60)) * 3:
        slopes = (link(Z[rows] @ theta.T) - targets[rows]) * weights[rows, None] / weights.mean()
        theta = theta - 0.02 * (
            slopes.T @ Z[rows] / len(rows) + 3 / weights.sum() * theta * (np.arange(10) > 0)
        )
    assert_allclose(model.theta_, theta.squeeze(), atol=1e-12)
    assert_allclose(
        model.cost_history_[[0, 3]], [model.cost(X, y, at, weights) for at in (model.start, None)]
    )


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(("batch_size", "excess"), [(None, 1e-8), (16, 3e-3), (1, 3e-3)])
def test_the_automatic_rate_finds_the_optimum_on_unscaled_columns(n_classes, batch_size, excess):
    kind, X, y = problem(n_classes, 500, 5)
    X = X * [1e-2, 1, 10, 1e3, 1e5] + [0, 2000, 0, 1e4, 0]
    best = (LogisticRegression() if n_classes else Ridge()).fit(X, y)
    model = kind(batch_size=batch_size, alpha=1.0).fit(X, y)
    theta = np.column_stack([np.atleast_1d(best.intercept_), np.atleast_2d(best.coef_)])
    assert model.cost(X, y) <= model.cost(X, y, theta) * (1 + excess)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_gradient_is_that_of_the_cost(n_classes):
    kind, X, y = problem(n_classes, n_features=3)
    model, theta = kind(alpha=2.0), np.random.default_rng(0).normal(size=(3 if n_classes == 3 else 1, 4))
    numeric = approx_fprime(theta.ravel(), lambda flat: model.cost(X, y, flat.reshape(theta.shape)))
    assert_allclose(model.gradient(X, y, theta).ravel(), numeric, atol=1e-5)
    assert not hasattr(model, "n_features_in_")


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_diverging_rate_is_an_error(n_classes, batch_size):
    kind, X, y = problem(n_classes)
    with pytest.raises(InputError, match="diverges at a learning rate of 50"):
        kind(learning_rate=50, batch_size=batch_size, max_iter=20).fit(X, y)


@pytest.mark.parametrize("batch_size", [None, 1])
def test_partial_fits_continue_one_another(batch_size):
    kind, X, y = problem(3)
    options = {"learning_rate": 0.05, "batch_size": batch_size, "shuffle": False}
    parts, whole = kind(**options), kind(max_iter=3, **options).fit(X, y)
    for _ in range(3):
        parts.partial_fit(X, y, classes=[0, 1, 2])
    assert_allclose(parts.cost_history_, whole.cost_history_)


@pytest.mark.parametrize("size", [1, 20])
def test_a_stream_of_unscaled_rows_is_learned(size):
    X = classes_data(1000, 3)[0] * [1, 100, 1e4] + 2000
    y, model = X @ [1, 0.01, 1e-4], GradientDescentRegressor()
    for start in range(0, 1000, size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("batch_size", [None, 1])
def test_a_short_move_of_the_weights_stops_the_descent(batch_size):
    X = np.random.default_rng(0).uniform(-1, 1, (30, 2))
    Z, signs = np.column_stack([np.ones(30), X]), np.sign(X[:, 0] - X[:, 1] + 0.2)
    w, before, n_passes = np.zeros(3), np.ones(3), 0
    while np.linalg.norm(w - before) >= 0.05:
        before, n_passes = w, n_passes + 1
        for rows in np.split(np.arange(30), 30 if batch_size else 1):
            w = w + 0.3 * (signs[rows] / (1 + np.exp(signs[rows] * (Z[rows] @ w)))) @ Z[rows] / len(rows)
    model = GradientDescentClassifier(
        learning_rate=0.3, batch_size=batch_size, weight_tol=0.05, shuffle=False
    )
    assert model.fit(X, signs).n_iter_ == n_passes > 5
    assert_allclose(model.theta_, w)
    with pytest.warns(ConvergenceWarning):
        model.set_params(max_iter=3).fit(X, signs)
    found = (
        GradientDescentRegressor(batch_size=batch_size, weight_tol=tol).fit(X, signs) for tol in (0.1, None)
    )
    assert next(found).n_iter_ < next(found).n_iter_


def test_caltech_homework_5():
    """Of the choices in questions 8 and 9, the nearest are an E_out of 0.100 and 350 epochs."""
    rng, errors, epochs = np.random.default_rng(0), [], []
    while len(errors) < 20:
        (a, b), X = rng.uniform(-1, 1, (2, 2)), rng.uniform(-1, 1, (1100, 2))
        y = np.sign((X - a) @ [b[1] - a[1], a[0] - b[0]])
        if np.ptp(y[:100]):
            model = GradientDescentClassifier(learning_rate=0.01, batch_size=1, weight_tol=0.01).fit(
                X[:100], y[:100]
            )
            errors.append(model.cost(X[100:], y[100:]))
            epochs.append(model.n_iter_)
    assert np.mean(errors) == pytest.approx(0.1, abs=0.0125)
    assert np.mean(epochs) == pytest.approx(350, abs=50)
