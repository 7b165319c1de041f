import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from eout import HistGradientBoostingClassifier as Classifier
from eout import HistGradientBoostingRegressor as Regressor
from eout import InputError
from tests.trees import naive

X, y = naive.table(2000, missing=0.05)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(y))


@pytest.fixture(autouse=True, scope="module")
def _serial_peer():
    """scikit-learn's threads spin, and crawl when the cores are shared."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "poisson"},
        {"loss": "gamma"},
        {"l2_regularization": 5.0, "max_depth": 3, "min_samples_leaf": 100},
        {"interaction_cst": [[0, 1], [1, 2]]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_regression_matches_scikit_learn(options, weights):
    options, target = {"max_iter": 5, "max_leaf_nodes": 8} | options, np.exp(y / 2)
    theirs = ensemble.HistGradientBoostingRegressor(**options).fit(X, target, weights)
    assert_allclose(Regressor(**options).fit(X, target, weights).predict(X), theirs.predict(X), rtol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, {0: 3}])
def test_classification_matches_scikit_learn(n_classes, class_weight):
    options, labels = (
        {"max_iter": 4, "max_leaf_nodes": 6, "class_weight": class_weight},
        naive.classes_of(y, n_classes),
    )
    ours, theirs = (
        kind(**options).fit(X, labels) for kind in (Classifier, ensemble.HistGradientBoostingClassifier)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    assert_allclose(ours.predict_proba(X[:1]), ours.predict_proba(X)[:1], rtol=1e-14)
    for method in "predict", "predict_proba", "decision_function":
        stages = list(getattr(ours, f"staged_{method}")(X))
        assert len(stages) == 4
        assert_allclose(stages[-1], getattr(ours, method)(X), atol=1e-14)


@pytest.mark.parametrize(
    ("loss", "quantile"), [("absolute_error", 0.5), ("quantile", 0.1), ("quantile", 0.9)]
)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_a_full_step_puts_each_leaf_at_its_quantile(loss, quantile, weights):
    model = Regressor(loss, quantile=quantile, max_iter=1, learning_rate=1, max_leaf_nodes=6).fit(
        X, y, weights
    )
    predicted = model.predict(X)
    assert len(np.unique(predicted)) == 6
    for value in np.unique(predicted):
        leaf = predicted == value
        options = (
            {"method": "averaged_inverted_cdf"}
            if weights is None
            else {"method": "inverted_cdf", "weights": weights[leaf]}
        )
        assert value == pytest.approx(np.quantile(y[leaf], quantile, **options))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson"])
def test_monotonic_constraints_hold_everywhere(loss):
    model = Regressor(loss, max_iter=20, monotonic_cst=[-1, 1, 0, 0, 0]).fit(X, np.exp(y))
    for feature, sign in (0, -1), (1, 1):
        grid = np.repeat(X[:50], 40, axis=0)
        grid[:, feature] = np.tile(np.arange(40), 50)
        steps = sign * np.diff(model.predict(grid).reshape(50, 40))
        assert steps.min() >= -1e-12
        assert steps.max() > 0.01


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "gamma"])
@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_the_size_of_the_targets_does_not_matter(loss, scale):
    model, target = Regressor(loss, max_iter=40, early_stopping=True, random_state=0), np.exp(y / 2)
    expected = r2_score(target, model.fit(X, target).predict(X))
    assert r2_score(target, model.fit(X, scale * target).predict(X) / scale) == pytest.approx(
        expected, abs=0.01
    )


def test_huge_outliers_leave_the_other_rows_their_pattern():
    flagged = np.column_stack([X, np.arange(len(y)) < 20])
    model = Regressor(learning_rate=1, max_iter=3).fit(flagged, y + 1e10 * flagged[:, -1])
    assert r2_score(y[20:], model.predict(flagged[20:])) > 0.75


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("options", [{"loss": "absolute_error"}, {"loss": "quantile", "quantile": 0.7}])
def test_a_target_that_is_mostly_zero_is_learned(options, sign):
    amounts = sign * np.where(X[:, 0] > np.nanquantile(X[:, 0], 0.8), np.exp(y / 2), 0)
    error = np.abs(Regressor(max_iter=40, **options).fit(X, amounts).predict(X) - amounts)
    assert error.mean() < 0.5 * np.abs(amounts).mean()


def test_a_warm_start_after_an_early_stop_tries_again():
    model = Regressor(learning_rate=1, early_stopping=True, warm_start=True, random_state=0)
    stopped_at = model.fit(X, y).n_iter_
    assert stopped_at < model.fit(X, y).n_iter_ < 100


def test_threads_that_share_the_end_of_a_round_change_nothing():
    X, y = naive.table(9000)
    one, three = (
        Classifier(max_iter=3, early_stopping=True, random_state=0, n_jobs=n).fit(X, naive.classes_of(y, 15))
        for n in (1, 3)
    )
    assert_array_equal(one.decision_function(X), three.decision_function(X))
    assert_array_equal(one.validation_score_, three.validation_score_)


def test_one_positive_in_ten_thousand():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 3))
    labels = rng.random(len(X)) < 1.2e-5 * np.exp(2 * X[:, 0])
    model = Classifier(random_state=0).fit(X[::2], labels[::2])
    constant = log_loss(labels[1::2], np.full(150_000, labels[::2].mean()))
    assert log_loss(labels[1::2], model.predict_proba(X[1::2])) < constant


def test_a_warm_start_goes_on_where_the_fit_ended():
    options = {"subsample": 0.7, "max_features": 0.6, "random_state": 0}
    warm = Regressor(max_iter=4, warm_start=True, **options).fit(X, y)
    warm = pickle.loads(pickle.dumps(warm)).set_params(max_iter=9).fit(X, y)
    cold = Regressor(max_iter=9, **options).fit(X, y)
    assert warm.n_iter_ == 9
    assert_allclose(warm.predict(X), cold.predict(X), atol=1e-4)
    assert_allclose(warm.feature_importances_, cold.feature_importances_, atol=1e-4)
    with pytest.raises(InputError, match="max_iter"):
        warm.set_params(max_iter=3).fit(X, y)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error"])
def test_early_stopping_on_given_rows_matches_scikit_learn(scoring):
    options = {
        "max_leaf_nodes": 4,
        "learning_rate": 0.5,
        "n_iter_no_change": 3,
        "tol": 0.0,
        "scoring": scoring,
        "early_stopping": True,
    }
    ours, theirs = (
        kind(**options).fit(
            X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:], sample_weight_val=WEIGHTS[1500:]
        )
        for kind in (Regressor, ensemble.HistGradientBoostingRegressor)
    )
    assert 3 < ours.n_iter_ == theirs.n_iter_ < 100
    assert_allclose(ours.validation_score_, theirs.validation_score_, rtol=1e-3)
    assert_allclose(ours.train_score_, theirs.train_score_, rtol=1e-3)


def test_early_stopping_keeps_a_lone_row_of_a_class_for_training():
    labels = np.append("lone", np.where(y[1:] > 0, "high", "low"))
    model = Classifier(early_stopping=True, scoring=None, random_state=0).fit(X, labels)
    assert model.n_iter_ < 100
    assert len(model.validation_score_) == model.n_iter_ + 1
    assert model.validation_score_[-1] > 0.8


def test_the_seed_matters_only_if_something_is_drawn():
    first, second = (Regressor(max_iter=5, random_state=seed).fit(X, y).predict(X) for seed in (1, 2))
    assert_array_equal(first, second)
    for options in {"subsample": 0.5}, {"max_features": 0.5}, {"splitter": "random"}:
        first, second = (Regressor(random_state=seed, **options).fit(X, y).predict(X) for seed in (1, 2))
        assert (first != second).any()
        assert r2_score(y, first) > 0.8


def test_a_starting_score_carries_an_exposure():
    rng = np.random.default_rng(0)
    exposure, rate = rng.uniform(1, 50, len(y)), 1 + (X[:, 0] > 20)
    model = Regressor("poisson", max_leaf_nodes=3).fit(
        X, rng.poisson(exposure * rate), init_score=np.log(exposure)
    )
    assert_allclose(model.predict(X), rate, rtol=0.1)
    assert_allclose(model.predict(X, init_score=np.log(exposure)), exposure * model.predict(X))


@pytest.mark.parametrize("form", ["pandas", "polars", "names", "numbers"])
def test_categories_of_many_levels(form):
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(0, 400, 12_000), rng.normal(size=400)

    def make(codes):
        towns = [None if code < 0 else f"town {code}" for code in codes]
        if form == "numbers":
            return np.column_stack([np.where(codes < 0, np.nan, 10.5 * codes), np.ones(len(codes))])
        if form == "polars":
            return pl.DataFrame({"town": pl.Series(towns, dtype=pl.Categorical), "x": 1.0})
        return pd.DataFrame(
            {"town": pd.Series(towns, dtype="category" if form == "pandas" else None), "x": 1.0}
        )

    picks = {"names": ["town"], "numbers": [0]}.get(form, "from_dtype")
    model = Regressor(categorical_features=picks, early_stopping=False, max_iter=60).fit(
        make(codes), effects[codes]
    )
    assert model.is_categorical_.tolist() == [True, False]
    assert r2_score(effects[::-1], model.predict(make(np.arange(400)[::-1]))) > 0.99
    unknown, missing = model.predict(make(np.array([400, -1])))
    assert unknown == missing


def test_noise_in_many_levels_does_not_crowd_out_a_pattern():
    noisy = np.column_stack([X, np.random.default_rng(0).integers(0, 60, len(y))])
    assert Regressor(categorical_features=[5]).fit(noisy, y).feature_importances_[5] < 0.02


def test_works_in_a_searched_pipeline():
    pipeline = make_pipeline(StandardScaler(), Classifier())
    search = GridSearchCV(
        pipeline, {"histgradientboostingclassifier__max_iter": [1, 20]}, cv=2, scoring="neg_log_loss"
    )
    assert list(search.fit(X, y > 0).best_params_.values()) == [20]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "quantile"}, "quantile"),
        ({"loss": "poisson"}, "not negative"),
        ({"max_bins": 256}, "max_bins"),
        ({"learning_rate": 1000}, "diverged"),
        ({"monotonic_cst": [1]}, "monotonic_cst"),
        ({"monotonic_cst": {"age": 1}}, "no column names"),
        ({"monotonic_cst": [1, 0, 0, 0, 0], "categorical_features": [0]}, "Categorical"),
        ({"categorical_features": [5]}, "categorical_features"),
        ({"interaction_cst": [1, 2]}, "interaction_cst"),
        ({"early_stopping": True, "validation_fraction": 5000}, "validation_fraction"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(InputError, match=message):
        Regressor(**options).fit(X, y)
