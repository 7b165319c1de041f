"""The faster forms of plain matrix steps, against the plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from eout import GradientDescentClassifier, GradientDescentRegressor, LogisticRegression, Perceptron, Ridge
from eout.estimators.checks import context_for
from eout.learners.small_matmul import Offset, multiply


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(1, 3, 2), (5001, 19, 37), (2000, 100, 10), (70, 300, 1100), (3000, 400, 1)]
)
def test_slabs_and_joined_rows_give_the_plain_scores(shape, order):
    (n, d, k), rng = shape, np.random.default_rng(0)
    X, weights = np.asarray(rng.normal(size=(n, d)), order=order), rng.normal(size=(d, k))
    scores, intercept = multiply(X, weights), rng.normal(size=k)
    assert_allclose(Offset(intercept).add(scores, scores), X @ weights + intercept, atol=1e-11)
    assert_array_equal(Offset(X[0]).add(X, np.empty_like(X)), X + X[0])


def test_an_interrupted_call_does_not_cancel_the_next():
    context_for().cancelled.set()
    assert not context_for().cancelled.is_set()
    assert context_for(1).threads == 1


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("n", "d", "k"), [(70_001, 1, 3), (9001, 8, 4), (30_003, 19, 37), (600, 128, 5)])
def test_a_large_prediction_takes_the_first_of_the_best_classes(n, d, k, dtype):
    rng = np.random.default_rng(0)  # Small whole numbers give exact scores, and many ties.
    X = rng.integers(-2, 3, (n, d)).astype(dtype)
    model = Perceptron(max_iter=2, tol=None).fit(X[:500], 2 * (np.arange(500) % k))
    assert_array_equal(model.predict(X), 2 * (X @ model.coef_.T + model.intercept_).argmax(axis=1))
    for row, bad in (0, np.nan), (n // 2, np.inf), (n - 1, np.nan):
        spoiled = X.copy()
        spoiled[row, -1] = bad
        with pytest.raises(ValueError, match="Input X contains"):
            model.predict(spoiled)


@pytest.mark.parametrize("model", [Ridge(), Ridge(fit_intercept=False), LogisticRegression()])
def test_a_large_sparse_prediction_equals_the_dense_one(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_001, 60)) * (rng.random((20_001, 60)) < 0.5)
    X[::7] = 0
    model, words = model.fit(X[:200], X[:200, 0] > 0), sparse.csr_array(X)
    for name in "predict", "decision_function", "predict_proba":
        if method := getattr(model, name, None):
            assert_allclose(method(words), method(X), atol=1e-12, strict=True)
    words.data[-1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(words)


@pytest.mark.parametrize("kind", [GradientDescentRegressor, GradientDescentClassifier])
def test_measuring_costs_beside_the_next_pass_changes_nothing(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 200)) * (rng.random((3000, 200)) < 0.2)
    X, y = sparse.csr_array(X), (X[:, 0] > 0) * 1.0
    model = kind(learning_rate=1e-3, batch_size=1, max_iter=4, tol=None).fit(X, y)
    with pytest.warns(ConvergenceWarning):
        in_turn = kind(learning_rate=1e-3, batch_size=1, max_iter=4, tol=0.0).fit(X, y)
    assert_array_equal(model.cost_history_, in_turn.cost_history_)
    assert_array_equal(model.theta_, in_turn.theta_)
    with pytest.raises(ValueError, match="diverges"):
        model.set_params(learning_rate=1e200).fit(X, y)
