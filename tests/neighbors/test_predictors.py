import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from eout.core.context import Context
from eout.core.errors import InputError
from eout.learners.neighbors.models.local import Shape, fit_locally
from eout.learners.neighbors.models.predictor import LocalPredictor, NeighborsPredictor
from eout.learners.neighbors.models.votes import make_targets, vote
from eout.learners.neighbors.search.index import Index
from tests.neighbors import naive

CONTEXT = Context()
RNG = np.random.default_rng(0)
X, QUERIES = (RNG.normal(size=(n, 3)).astype(np.float32) for n in (80, 7))
CODES, WEIGHTS = RNG.integers(0, 3, 80), RNG.uniform(1, 5, 80)
TARGETS = make_targets(CODES, 3, WEIGHTS)
PREDICTORS = [
    NeighborsPredictor(Index(X), TARGETS, 5, "distance"),
    LocalPredictor(Index(X), TARGETS, 30, Shape(ridge=2.0)),
]


def test_one_search_serves_every_k_and_weighting():
    near, ks = Index(X).search(QUERIES, 20, CONTEXT), [1, 2, 7, 20]
    scores = vote(near, TARGETS, ks, CONTEXT)
    for power, step, q in np.ndindex(scores.shape[:3]):
        rows, distances = near.rows[q, : ks[step]], near.distances[q, : ks[step]]
        expected = np.average(np.eye(3)[CODES[rows]], axis=0, weights=WEIGHTS[rows] / distances**power)
        assert_allclose(scores[power, step, q], expected)
    with pytest.raises(InputError, match="at most 20"):
        vote(near, TARGETS, [21], CONTEXT)


def test_neighbours_without_weight_still_give_a_mean():
    targets = make_targets(np.array([1.0, 3, 9]), weights=np.array([0, 0, 1.0]))
    near = Index(np.array([[0.0], [1], [2]])).search(np.zeros((1, 1)), 3, CONTEXT)
    assert_allclose(vote(near, targets, [2, 3], CONTEXT)[0].ravel(), [2, 9])


def test_one_search_serves_every_span_of_a_penalised_fit_to_classes():
    near, ks = Index(X).search(QUERIES, 50, CONTEXT), [3, 20, 50]
    fitted = fit_locally(X, TARGETS, QUERIES, near, ks, Shape(ridge=2.0), CONTEXT)
    for step, q in np.ndindex(fitted.shape[:2]):
        expected = naive.local_fit(
            X.astype(float), np.eye(3)[CODES], QUERIES[q], ks[step], 1, False, 2, WEIGHTS
        )
        assert_allclose(fitted[step, q], expected, atol=1e-10)


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_arrays_round_trip(predictor):
    copy = type(predictor).from_arrays(predictor.to_arrays(), 3)
    assert_array_equal(copy.scores(QUERIES, CONTEXT), predictor.scores(QUERIES, CONTEXT))
    assert copy.scores(QUERIES[:0], CONTEXT).shape == (0, 3)


@pytest.mark.parametrize("predictor", PREDICTORS)
@pytest.mark.parametrize(
    "damage",
    [
        {"k": np.array(81)},
        {"k": np.array(0)},
        {"n_outputs": np.array(2)},
        {"offsets": CODES - 1},
        {"X": X[:, :2]},
        {"X": X * np.nan},
        {"values": np.ones((79, 1))},
        {"weights": 0 * WEIGHTS},
        {"weighting": np.array(2), "shape": np.array([3.0, 0, 0])},
    ],
)
def test_damaged_arrays_are_refused(predictor, damage):
    with pytest.raises(InputError):
        type(predictor).from_arrays(predictor.to_arrays() | damage, 3)
