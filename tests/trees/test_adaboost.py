import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from eout import AdaBoostClassifier, DecisionStump, DecisionTreeClassifier, InputError
from eout.core.context import Context
from eout.learners.links import softmax
from eout.learners.trees.adaboost.trees import fit_adaboost
from eout.learners.trees.binning.binned import bin_features
from eout.learners.trees.predict.predictor import TreePredictor


class SlowStump(DecisionStump):
    """A subclass is boosted like anybody else's estimator."""


def table(n_rows, n_classes=2, seed=0):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=seed)
    return X.astype(np.float32).astype(float), y


def test_takes_scikit_learns_parameters():
    assert ensemble.AdaBoostClassifier().get_params().items() <= AdaBoostClassifier().get_params().items()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (None, None),
        (
            DecisionTreeClassifier(max_depth=2, min_samples_leaf=9),
            tree.DecisionTreeClassifier(max_depth=2, min_samples_leaf=9),
        ),
        (
            DecisionTreeClassifier(max_depth=1, class_weight={1: 1.1}),
            tree.DecisionTreeClassifier(max_depth=1, class_weight={1: 1.1}),
        ),
        (DecisionStump(), DecisionStump()),
        (GaussianNB(), GaussianNB()),
    ],
)
def test_matches_scikit_learn(ours, theirs, n_classes):
    X, y = table(240, n_classes)
    weights, options = (
        np.random.default_rng(0).uniform(0.5, 2, len(y)),
        {"n_estimators": 12, "learning_rate": 0.7},
    )
    ours = AdaBoostClassifier(ours, **options).fit(X, y, weights)
    theirs = ensemble.AdaBoostClassifier(theirs, **options, random_state=0).fit(X, y, weights)
    assert_allclose(ours.estimator_errors_, theirs.estimator_errors_)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_)
    if hasattr(theirs, "feature_importances_"):
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for method in "predict", "decision_function", "predict_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-12)
        assert_allclose(
            *(list(getattr(model, f"staged_{method}")(X)) for model in (ours, theirs)), atol=1e-12
        )


@given(st.integers(20, 200), st.sampled_from([2, 3]))
def test_the_rounds_obey_the_textbook(n_rows, n_classes):
    X, y = table(n_rows, n_classes, seed=n_rows)
    X[::7, 0] = np.nan
    model = AdaBoostClassifier(DecisionStump(), n_estimators=6).fit(X, y)
    assert_array_equal(model.votes_, AdaBoostClassifier(SlowStump(), n_estimators=6).fit(X, y).votes_)
    shares = np.full(n_rows, 1 / n_rows)
    for t, (stump, accuracy) in enumerate(zip(model.estimators_, model.staged_score(X, y), strict=True)):
        assert_allclose(model.distribution(X, y, t), shares)
        assert 1 - accuracy <= model.error_bounds_[t]
        wrong = stump.predict(X) != y
        if not wrong.any():
            break
        error = shares[wrong].sum()
        vote = np.log((1 - error) / error * (n_classes - 1)) / 2
        shares = shares * np.exp(np.where(wrong, vote, -vote))
        assert_allclose(
            [model.errors_[t], model.votes_[t], model.normalizers_[t]], [error, vote, shares.sum()]
        )
        shares /= shares.sum()


@pytest.mark.parametrize("depth", [1, 2])
@given(st.integers(1, 60), st.sampled_from([2, 3]), st.sampled_from([0, 0.3]))
def test_each_tree_is_as_pure_as_one_grown_alone(depth, n_rows, n_classes, missing):
    rng = np.random.default_rng(n_rows)
    X, y, weights = rng.normal(size=(n_rows, 2)), rng.integers(n_classes, size=n_rows), rng.random(n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), n_estimators=1).fit(X, y, weights)
    ours, alone = model.estimators_[0], model.estimator.fit(X, y, weights / weights.sum())
    assert_allclose(ours.predict_proba(X), alone.predict_proba(X), atol=1e-12)
    assert_allclose(sorted(ours.tree_.impurity), sorted(alone.tree_.impurity), atol=1e-12)
    assert_array_equal(model.predict(X), alone.predict(X))


def test_margins_are_the_signed_share_of_the_vote():
    X, y = table(200)
    y = 2 * y - 1
    model = AdaBoostClassifier(DecisionStump(), n_estimators=20).fit(X, y)
    vote = model.votes_ @ [stump.predict(X) for stump in model.estimators_] / model.votes_.sum()
    assert_allclose(model.margins(X, y), y * vote, atol=1e-12)
    assert_allclose(list(model.staged_margins(X, y))[-1], y * vote, atol=1e-12)


def test_a_perfect_hypothesis_ends_boosting_and_decides_alone():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    y = (X[:, 0] > 0) ^ (X[:, 1] > 0)
    model = AdaBoostClassifier(DecisionTreeClassifier(max_depth=3), n_estimators=50, random_state=0).fit(X, y)
    assert 1 < len(model.estimators_) < 50
    assert model.errors_[-1] == model.error_bounds_[-1] == 0
    new = rng.normal(size=(2000, 2))
    assert_array_equal(model.predict(new), model.estimators_[-1].predict(new))


def test_a_hypothesis_no_better_than_chance_ends_boosting():
    model = AdaBoostClassifier(DecisionStump()).fit(np.zeros((7, 1)), [0, 0, 1, 1, 1, 1, 1])
    assert len(model.estimators_) == 1
    with pytest.raises(InputError, match="no better than chance"):
        AdaBoostClassifier(DecisionStump()).fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("rate", "n_rounds"), [(1, 1500), (1000, 30)])
def test_extreme_weights_stay_finite(rate, n_rounds):
    X, y = table(40)
    model = AdaBoostClassifier(DecisionStump(), n_estimators=n_rounds, learning_rate=rate).fit(X, y)
    assert len(model.votes_) == n_rounds
    assert np.isfinite(model.predict_proba(X)).all()


def test_finds_one_positive_row_in_ten_thousand():
    X = np.random.default_rng(0).normal(size=(10_000, 4))
    y = np.arange(10_000) == 77
    assert_array_equal(AdaBoostClassifier(DecisionStump(), n_estimators=100).fit(X, y).predict(X), y)


def test_works_in_a_search_and_survives_pickling():
    X, y = table(200)
    search = GridSearchCV(AdaBoostClassifier(DecisionStump()), {"n_estimators": [1, 20]}, cv=3).fit(X, y)
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"n_estimators": 0},
        {"learning_rate": 0},
        {"estimator": KNeighborsClassifier()},
        {"estimator": DecisionStump},
    ],
)
def test_bad_parameters_are_refused(options):
    with pytest.raises(InputError):
        AdaBoostClassifier(**options).fit(*table(30))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_learner_fits_chosen_rows_and_gives_probabilities(n_classes):
    (X, y), context, training = table(900, n_classes), Context(), np.arange(0, 900, 2)
    binned, held = bin_features(X, None, context, rows=training), np.arange(1, 900, 2)
    vote = fit_adaboost(binned, y, n_classes, context, n_rounds=20, max_depth=2, rate=0.2, training=training)
    scrambled = np.where(np.arange(900) % 2, 0, y)
    again = fit_adaboost(
        binned, scrambled, n_classes, context, n_rounds=5, max_depth=2, rate=0.2, training=training
    )
    early, late = vote.staged_scores(X[held], [5, 20], context)
    assert_allclose(again.predictor().scores(X[held], context), early)
    assert_allclose(
        TreePredictor.from_arrays(vote.predictor(20).to_arrays(), 6).scores(X[held], context), late
    )
    assert log_loss(y[held], softmax(late)) < 0.85 * np.log(n_classes)


def test_ntu_adaboost(data, answers):
    files = (
        np.loadtxt(data / f"course/ntu_techniques/hw2_adaboost_{part}.dat") for part in ("train", "test")
    )
    train, test = ((rows[:, :-1], rows[:, -1]) for rows in files)
    model = AdaBoostClassifier(DecisionStump(), n_estimators=300).fit(*train)
    first = model.estimators_[0]
    found = {f"sum_u_after_{t}": model.error_bounds_[t - 1] for t in (1, 2, 299, 300)}
    found |= {"alpha1": model.votes_[0], "min_eps": model.errors_.min()}
    found |= {"e_in_first_stump": 1 - first.score(*train), "e_out_first_stump": 1 - first.score(*test)}
    found |= {"e_in": 1 - model.score(*train), "e_out": 1 - model.score(*test)}
    published = (
        answers["ntu_tech_adaboost_first_rounds"]["values"] | answers["ntu_tech_adaboost_300"]["values"]
    )
    assert found == pytest.approx(published, abs=1e-6)
    assert 1 - AdaBoostClassifier(n_estimators=300, random_state=0).fit(*train).score(*test) == pytest.approx(
        0.115
    )
