import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from eout import InputError, RandomForestRegressor
from eout.core.context import Context
from eout.learners.trees.binning.binned import bin_features
from eout.learners.trees.boosting.booster import Booster, BoostingSettings
from eout.learners.trees.cart.forest import ForestSettings, fit_forest
from eout.learners.trees.predict.predictor import TreePredictor
from tests.trees import naive

CONTEXT = Context()
X, y = naive.table(2500, values=300, missing=0.05)
ROWS = X.copy()
ROWS[:6] = np.array([np.inf, -np.inf, -1, 300, 1e300, np.nan])[:, None]


@pytest.fixture(scope="module")
def predictors():
    made = {}
    for name, levels in ("numbers", None), ("categories", [300, 0, 0, 0, 0]):
        binned, classes = bin_features(X, levels, CONTEXT), naive.classes_of(y, 3)
        booster = Booster(binned, classes, BoostingSettings("log_loss", min_category_rows=2), n_classes=3)
        booster.grow(4, CONTEXT)
        made[f"boosted {name}"] = booster.predictor()
        made[f"forest {name}"] = fit_forest(
            binned, classes, ForestSettings(n_trees=3, min_leaf_rows=3), CONTEXT, n_classes=3
        )
    assert made["boosted numbers"]._binned_trees is not None
    assert len(made["boosted categories"].trees.sets)
    assert len(made["boosted categories"]._binned_trees.planes) > 32
    return made


def test_batches_of_any_size_follow_the_nodes(predictors):
    for predictor in predictors.values():
        scores = predictor.scores(ROWS, CONTEXT)
        assert_allclose(scores[:60], naive.scores(predictor, ROWS[:60]), rtol=1e-13)
        for size in 0, 1, 10, 1000:
            assert_array_equal(predictor.scores(ROWS[:size], CONTEXT), scores[:size])


def test_unknown_codes_go_with_missing_ones(predictors):
    rows = np.tile(X[10], (5, 1))
    rows[:, 0] = np.nan, -1, 300, 400, 1e9
    for name in "boosted categories", "forest categories":
        scores = predictors[name].scores(rows, CONTEXT)
        assert (scores == scores[0]).all()


def test_the_average_of_predictors_scores_their_mean(predictors):
    members = list(predictors.values())
    expected = np.mean([member.scores(X, CONTEXT) for member in members], axis=0)
    assert_allclose(TreePredictor.average(members).scores(X, CONTEXT), expected, atol=1e-13)


def test_arrays_round_trip(predictors):
    for predictor in predictors.values():
        loaded = TreePredictor.from_arrays(predictor.to_arrays(), 5)
        assert_array_equal(loaded.scores(ROWS, CONTEXT), predictor.scores(ROWS, CONTEXT))
        with pytest.raises(InputError, match="fewer columns"):
            loaded.scores(X[:1, :1], CONTEXT)


@pytest.mark.parametrize(
    ("name", "value"),
    [("left", 10**6), ("feature", 5), ("rule", 3), ("sizes", 1), ("outputs", 3), ("n_entries", 1)],
)
def test_damage_that_would_mislead_a_kernel_is_refused(predictors, name, value):
    arrays = {key: array.copy() for key, array in predictors["boosted numbers"].to_arrays().items()}
    arrays[name][0] = value
    with pytest.raises(InputError):
        TreePredictor.from_arrays(arrays, 5)


@settings(max_examples=80)
@given(st.data())
def test_whatever_loads_can_predict(predictors, data):
    arrays = predictors[data.draw(st.sampled_from(sorted(predictors)))].to_arrays()
    name = data.draw(st.sampled_from([name for name in sorted(arrays) if len(arrays[name])]))
    arrays[name] = damaged = arrays[name].copy()
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 70))
    loaded = None
    with contextlib.suppress(InputError):
        loaded = TreePredictor.from_arrays(arrays, 5)
    assert loaded is None or np.isfinite(loaded.scores(ROWS, CONTEXT)).all()


def test_numbers_that_float32_cannot_tell_apart_still_go_their_own_way():
    X, y = naive.table(300, 3, missing=0.1)
    X = X * [1e-12, 1e60, 1e-60] + [1, 0, 0]
    predictor = RandomForestRegressor(10, random_state=0).fit(X, y)._predictor
    assert_allclose(predictor.scores(X, Context()), naive.scores(predictor, X))
