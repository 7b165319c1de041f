import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import mean_absolute_error

from eout import DecisionTreeRegressor, InputError, RandomForestClassifier, RandomForestRegressor
from eout.core.context import Context
from eout.learners.trees.binning.binned import bin_features
from eout.learners.trees.cart.forest import ForestSettings, fit_forest
from tests.trees import naive

X, y = naive.table(800, missing=0.03)
NEW_X, NEW_Y = naive.table(3000, missing=0.03, seed=1)
LABELS = naive.classes_of(y, 3)


@pytest.mark.parametrize("random_thresholds", [False, True])
def test_as_accurate_as_scikit_learn(random_thresholds):
    options = {"splitter": "random", "bootstrap": False} if random_thresholds else {}
    theirs = ensemble.ExtraTreesRegressor if random_thresholds else ensemble.RandomForestRegressor
    forests = RandomForestRegressor(60, random_state=0, **options), theirs(60, random_state=0)
    ours, expected = (np.mean((forest.fit(X, y).predict(NEW_X) - NEW_Y) ** 2) for forest in forests)
    assert ours < 1.03 * expected


def test_each_member_is_the_tree_of_its_own_draw():
    forest = RandomForestRegressor(3, max_samples=0.5, max_depth=3, random_state=0).fit(X, y)
    for member, rows in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        assert len(rows) == 400
        assert_allclose(
            member.predict(X[rows]), DecisionTreeRegressor(max_depth=3).fit(X[rows], y[rows]).predict(X[rows])
        )


def test_the_forest_is_the_mean_of_its_members():
    forest = RandomForestClassifier(5, min_samples_leaf=3, random_state=0).fit(X, LABELS)
    members = forest.estimators_
    assert_allclose(forest.predict_proba(X), np.mean([tree.predict_proba(X) for tree in members], axis=0))
    assert_allclose(
        forest.feature_importances_, np.mean([tree.feature_importances_ for tree in members], axis=0)
    )
    assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in members])
    paths, starts = forest.decision_path(X)
    assert paths[np.arange(len(X))[:, None], forest.apply(X) + starts[:-1]].toarray().all()


def test_out_of_bag_predictions_come_from_the_trees_that_did_not_see_the_row():
    forest = RandomForestRegressor(30, oob_score=mean_absolute_error, random_state=0).fit(X, y)
    unseen = [~np.isin(np.arange(len(y)), rows) for rows in forest.estimators_samples_]
    expected = np.average([tree.predict(X) for tree in forest.estimators_], axis=0, weights=unseen)
    assert_allclose(forest.oob_prediction_, expected)
    assert forest.oob_score_ == pytest.approx(mean_absolute_error(y, expected))


def test_rows_that_every_tree_drew_are_left_out_of_the_score():
    with pytest.warns(UserWarning, match="no out-of-bag score"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(X[:, :1], X[:, 0] > 20)
    assert forest.oob_score_ == 1
    assert forest.oob_decision_function_.shape == (800, 2)


def test_threads_and_warm_starts_change_nothing():
    expected = RandomForestClassifier(8, n_jobs=1, random_state=0).fit(X, LABELS).predict_proba(NEW_X)
    forest = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, LABELS)
    assert len(forest.estimators_) == 3
    with pytest.raises(InputError, match="warm start"):
        forest.set_params(n_estimators=4).fit(X, LABELS > 0)
    assert_array_equal(forest.set_params(n_estimators=8).fit(X, LABELS).predict_proba(NEW_X), expected)
    assert len(forest.estimators_) == 8


@pytest.mark.parametrize("labels", [LABELS[:5], LABELS + 1], ids=["too few", "other classes"])
def test_a_refused_warm_start_keeps_the_forest(labels):
    forest = RandomForestClassifier(3, warm_start=True).fit(X, LABELS)
    expected = forest.predict(X)
    with pytest.raises(ValueError, match=r"inconsistent|classes"):
        forest.set_params(n_estimators=5).fit(X, labels)
    assert_array_equal(forest.predict(X), expected)


def test_weights_set_the_chance_of_being_drawn():
    forest = RandomForestRegressor(20, random_state=0).fit(X, y, np.arange(800) % 4 * 1e-3)
    shares = np.bincount(np.concatenate(forest.estimators_samples_) % 4) / 16_000
    assert shares[0] == 0
    assert_allclose(shares, np.arange(4) / 6, atol=0.02)


def test_classes_are_balanced_within_each_draw():
    forest = RandomForestClassifier(3, class_weight="balanced_subsample").fit(X, y > 1.5)
    assert_allclose([tree.tree_.value[0, 0] for tree in forest.estimators_], 0.5)


@pytest.mark.parametrize("random_thresholds", [False, True])
def test_a_forest_on_chosen_rows_and_categories(random_thresholds):
    rng, context = np.random.default_rng(0), Context()
    codes = np.tile(np.arange(300.0), 4)[:, None]
    labels = np.append(np.tile(rng.integers(0, 40, 300), 3), np.full(300, 40))
    settings = ForestSettings(n_trees=3, bootstrap=False, random_thresholds=random_thresholds)
    forest = fit_forest(
        bin_features(codes, [300], context), labels, settings, context, n_classes=41, training=np.arange(900)
    )
    assert_array_equal(forest.scores(codes[:300], context), np.eye(41)[labels[:300]])
    assert len(forest.trees.values) == np.count_nonzero(forest.trees.nodes["left"] == 0)
