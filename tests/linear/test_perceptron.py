import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model

from eout import LinearRegression, Perceptron, PocketPerceptron
from eout.learners.linear.online.row_steps import shuffled
from tests.linear.logistic_naive import classes_data


def textbook_updates(X, signs, w, count):
    """Return the weights, intercept first, after each of `count` updates in row order, with sign(0) = -1."""
    Z, history, row = np.column_stack([np.ones(len(X)), X]), [], 0
    while len(history) < count:
        if (Z[row] @ w > 0) != (signs[row] > 0):
            w = w + signs[row] * Z[row]
            history.append(w)
        row = (row + 1) % len(X)
    return np.array(history), [np.mean((Z @ w > 0) != (signs > 0)) for w in history]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fit_intercept": False, "eta0": 0.3, "class_weight": {0: 2.0}},
        {"penalty": "l2", "alpha": 0.01, "tol": None, "max_iter": 4},
        {"penalty": "l1", "alpha": 0.01, "tol": None, "max_iter": 4},
        {"penalty": "elasticnet", "alpha": 0.01, "tol": None, "max_iter": 4},
    ],
)
def test_in_row_order_it_matches_scikit_learn(n_classes, form, options):
    X, y = classes_data(150, 19, n_classes)
    X, weights = form(X * (np.abs(X) > 0.5)), 1.0 + np.arange(150) % 3
    ours = Perceptron(shuffle=False, **options).fit(X, y, sample_weight=weights)
    theirs = linear_model.Perceptron(shuffle=False, **options).fit(X, y, sample_weight=weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)


@pytest.mark.parametrize("start", ["zero", "least_squares"])
def test_the_pocket_holds_the_best_of_the_textbook_updates(start):
    X, y = classes_data(80, 3)
    signs, w = 2.0 * y - 1, np.zeros(4)
    if start == "least_squares":
        line = LinearRegression().fit(X, signs)
        w = np.append(line.intercept_, line.coef_)
    history, errors = textbook_updates(X, signs, w, 60)
    options = {"shuffle": False, "max_updates": 60, "start": start, "zero_score": "negative"}
    plain = Perceptron(record_errors=True, tol=None, **options).fit(X, y)
    pocket = PocketPerceptron(**options).fit(X, y)
    assert plain.n_updates_ == pocket.n_updates_ == 60
    assert_allclose(plain.error_history_, errors)
    assert_allclose(np.append(pocket.last_intercept_, pocket.last_coef_), history[-1])
    best = min(np.mean((X @ w[1:] + w[0] > 0) != y), *errors)
    assert 1 - pocket.score(X, y) == pytest.approx(best) == pocket.pocket_error_history_[-1]


def test_shuffling_follows_the_seed_and_not_the_threads_or_the_layout():
    X, y = classes_data(30_000, 10, 3)
    fits = [(X, 1, 5), (np.asfortranarray(X), 2, 5), (X, 2, 6)]
    a, b, c = (Perceptron(max_iter=2, tol=None, n_jobs=n, random_state=s).fit(A, y).coef_ for A, n, s in fits)
    assert_array_equal(a, b)
    assert not np.allclose(a, c)


def test_a_shuffle_visits_each_row_once_and_mixes_a_sorted_table():
    order = shuffled(np.arange(50_003), np.random.default_rng(0))
    assert_array_equal(np.sort(order), np.arange(50_003))
    assert_allclose((order[:50_000] < 25_000).reshape(-1, 500).mean(axis=1), 0.5, atol=0.2)


def test_parts_add_up_to_a_pass():
    X, y = classes_data(90, 4, 3)
    whole, parts = Perceptron(shuffle=False, max_iter=1, tol=None).fit(X, y), Perceptron(shuffle=False)
    for row in range(90):
        parts.partial_fit(X[row : row + 1], y[row : row + 1], classes=[0, 1, 2])
    assert_allclose(parts.coef_, whole.coef_)
    assert parts.n_updates_ == whole.n_updates_


def test_early_stopping_learns_from_fewer_rows_and_stops():
    X, y = classes_data(600, 5, strength=8)
    model = Perceptron(early_stopping=True).fit(X, y)
    assert model.n_iter_ < 40
    assert model.score(X, y) > 0.8
    assert not np.allclose(model.coef_, Perceptron(max_iter=model.n_iter_, tol=None).fit(X, y).coef_)
