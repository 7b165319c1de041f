"""The same call means the same as in scikit-learn, and no input leaves an estimator in a state to crash."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import DistanceMetric
from sklearn.neighbors import KDTree
from sklearn.utils import all_estimators, get_tags

import eout
from eout.core import threads

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::FutureWarning"
)

THEIRS = dict(all_estimators())
OURS = {
    name: kind
    for name in eout.__all__
    if isinstance(kind := getattr(eout, name), type) and issubclass(kind, BaseEstimator)
}
QUICK = {
    "n_estimators": 3,
    "max_iter": 5,
    "Cs": 2,
    "cv": 2,
    "n_clusters": 3,
    "models": ["linear"],
    "folds": 2,
}
OUTPUTS = ("predict", "transform", "kneighbors")


def quick(name, **options):
    model = OURS[name]()
    return model.set_params(
        **{key: value for key, value in QUICK.items() if key in model.get_params()} | options
    )


def problem(model=None, n_rows=60, n_columns=4):
    rng = np.random.default_rng(0)
    X = rng.laplace(size=(n_rows, n_columns))
    y = X[:, 0] - X[:, 1] + rng.normal(size=n_rows)
    return X, (y > 0).astype(int) if model is None or is_classifier(model) else y


def output_of(model):
    return next(getattr(model, method) for method in OUTPUTS if hasattr(model, method))


@pytest.mark.parametrize("name", sorted(OURS))
def test_a_refused_refit_leaves_no_model(name):
    X, y = problem(model := quick(name))
    wider = np.tile(X, 4)
    wider[3, 2] = np.inf
    with pytest.raises(ValueError):
        model.fit(X, y).fit(wider, y[: -1 if get_tags(model).target_tags.required else None])
    for rows in X, np.tile(X, 4):
        with pytest.raises(NotFittedError):
            output_of(model)(rows)


@pytest.mark.parametrize("name", [name for name in OURS if "warm_start" in OURS[name]().get_params()])
def test_a_refused_warm_start_keeps_the_model(name):
    X, y = problem(model := quick(name, warm_start=True))
    before = model.fit(X, y).predict(X)
    if "n_estimators" in model.get_params():
        model.n_estimators += 1
    with pytest.raises(ValueError):
        model.fit(np.tile(X, 2), y[1:])
    assert_array_equal(model.predict(X), before)


def test_weights_that_would_underflow_are_refused():
    with pytest.raises(eout.InputError, match="too small"):
        eout.LinearRegression().fit(*problem(), sample_weight=5e-324)


def test_centres_of_another_width_are_refused():
    X, _ = problem()
    model = eout.KMeans(2).fit(X)
    model.cluster_centers_ = model.cluster_centers_[:, :2]
    with pytest.raises(eout.InputError, match="cluster_centers_"):
        model.predict(X)


def malformed(X):
    for layout, part, place, value in [
        ("csr", "indices", 5, 10**8),
        ("csr", "indices", 5, -(10**8)),
        ("csr", "indptr", 2, 10**8),
        ("csr", "indptr", -1, 10**8),
        ("csc", "indices", 5, 10**8),
        ("bsr", "indices", 1, 10**8),
        ("coo", "row", 5, 10**8),
    ]:
        matrix = sparse.csr_array(X).asformat(layout)
        getattr(matrix, part)[place] = value
        yield matrix
    matrix = sparse.lil_array(X)
    matrix.rows[0][-1] = 10**8
    yield matrix


@pytest.mark.parametrize("name", [name for name in OURS if get_tags(OURS[name]()).input_tags.sparse])
def test_sparse_indices_out_of_bounds_are_refused(name):
    X, y = problem(model := quick(name))
    fitted = clone(model).fit(X, y)
    for matrix in malformed(X):
        with pytest.raises(eout.InputError, match="indices"):
            model.fit(matrix, y)
        with pytest.raises(eout.InputError, match="indices"):
            output_of(fitted)(matrix)


@pytest.mark.parametrize("name", sorted(OURS.keys() & THEIRS.keys()))
def test_tags_promise_the_same_targets(name):
    ours, theirs = (get_tags(kinds[name]()) for kinds in (OURS, THEIRS))
    assert ours.target_tags == theirs.target_tags or not theirs.target_tags.required
    if theirs.classifier_tags:
        assert ours.classifier_tags.multi_label == theirs.classifier_tags.multi_label


@pytest.mark.parametrize(
    "name", [name for name in OURS if name in THEIRS and "class_weight" in OURS[name]().get_params()]
)
def test_balanced_classes_with_sample_weights(name):
    X, y = np.zeros((200, 1)), np.arange(200) % 4 == 0
    options = {"bootstrap": False} if "Forest" in name else {"shuffle": False} if name == "Perceptron" else {}
    ours, theirs = (
        kinds[name](class_weight="balanced", **options).fit(X, y, sample_weight=np.where(y, 9.0, 1.0))
        for kinds in (OURS, THEIRS)
    )
    method = "predict_proba" if hasattr(ours, "predict_proba") else "decision_function"
    if name == "Perceptron":  # They stop at different passes.
        method = "predict"
    assert_allclose(getattr(ours, method)(X[:1]), getattr(theirs, method)(X[:1]), atol=1e-3)


@pytest.mark.parametrize("scoring", ["r2", None])
def test_boosting_tolerance_is_in_the_units_of_the_score(scoring):
    X, y = problem(eout.Ridge(), 500)
    options = {"scoring": scoring, "tol": 0.02, "early_stopping": True, "validation_fraction": None}
    ours, theirs = (kinds["HistGradientBoostingRegressor"](**options).fit(X, y) for kinds in (OURS, THEIRS))
    assert abs(ours.n_iter_ - theirs.n_iter_) <= 2 < 100 - theirs.n_iter_


def test_a_forests_trees_answer_with_positions():
    X, y = problem()
    forest = eout.RandomForestClassifier(1, bootstrap=False).fit(X, np.array(["no", "yes"])[y])
    assert_array_equal(forest.classes_[forest.estimators_[0].predict(X).astype(int)], forest.predict(X))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("options", [{}, {"intercept_scaling": 7.0}, {"l1_ratio": 1, "C": 0.3}])
def test_liblinear_penalises_the_intercept(layout, options):
    X, _ = problem()
    X, y = layout(X), X[:, 0] > -1.5
    options = {"solver": "liblinear", "C": 0.02, "tol": 1e-7} | options
    ours, theirs = (kinds["LogisticRegression"](**options).fit(X, y) for kinds in (OURS, THEIRS))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    path = eout.LogisticRegressionCV(
        Cs=[options.pop("C")], l1_ratios=[options.pop("l1_ratio", 0)], cv=2, **options
    )
    assert_allclose(path.fit(X, y).predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("y_scale", [1, 1e-170])
@pytest.mark.parametrize("scales", [1e-170, 1e-158, [1, 1e-170, 1e-290, 1]])
def test_least_squares_on_tiny_numbers(layout, scales, y_scale):
    X, y = problem(eout.Ridge())
    plain, tiny = (
        eout.LinearRegression().fit(X, y),
        eout.LinearRegression().fit(layout(X * scales), y * y_scale),
    )
    assert_allclose(tiny.coef_ / y_scale * scales, plain.coef_)
    assert_allclose(tiny.coef_stderr_ / y_scale * scales, plain.coef_stderr_)
    assert tiny.rank_ == 4
    for model in eout.Ridge(alpha=0), eout.LinearRegression(positive=True):
        assert_allclose(
            model.fit(layout(X * scales), y).coef_ * scales, clone(model).fit(X, y).coef_, atol=1e-6
        )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("size", [1e9, 1e15, 1e40])
@pytest.mark.parametrize(
    ("n_rows", "n_classes", "l1_ratio"), [(300, 2, 0), (300, 3, 0), (300, 2, 1), (30_000, 2, 0)]
)
def test_a_huge_cell_on_the_right_side_leaves_the_logistic_fit_alone(
    layout, size, n_rows, n_classes, l1_ratio
):
    X, y = problem(eout.Ridge(), n_rows)
    y = np.digitize(y, [0, 2][: n_classes - 1])
    X[0, 0], y[0] = size, n_classes - 1
    without = eout.LogisticRegression(l1_ratio=l1_ratio).fit(X[1:], y[1:])
    model = eout.LogisticRegression(l1_ratio=l1_ratio).fit(layout(X), y)
    assert_allclose(model.predict_proba(X), without.predict_proba(X), atol=2e-3)


def test_a_huge_cell_on_the_wrong_side_silences_only_its_own_column():
    X, y = problem(n_rows=300)
    X[0, 0], y[0], X[1, 1], y[1] = 1e15, 0, -1e15, 1
    without, model = eout.LogisticRegression().fit(X[2:, 1:], y[2:]), eout.LogisticRegression().fit(X, y)
    assert_allclose(model.coef_[0], [0, *without.coef_[0]], atol=2e-3)
    assert_array_equal(model.predict(X[:2]), y[:2])


@pytest.mark.parametrize("name", [name for name in OURS if "n_jobs" in OURS[name]().get_params()])
def test_one_job_starts_no_thread(name, monkeypatch):
    monkeypatch.setattr("eout.core.context.count_cores", lambda: 4)
    monkeypatch.setattr("eout.estimators.inputs.BLOCK_CELLS", 64)
    monkeypatch.setattr("eout.learners.linear.predictor.BLOCK_CELLS", 64)
    monkeypatch.setattr("eout.learners.linear.predictor.CACHED_CELLS", 64)
    monkeypatch.setattr(threads._pool, "offer", lambda *_: pytest.fail("A thread was asked for."))
    X, y = problem(model := quick(name, n_jobs=1), 600)
    if "Bagging" in name or "AdaBoost" in name:
        model.set_params(estimator=eout.RidgeClassifier() if is_classifier(model) else eout.Ridge())
    output_of(model.fit(X, y))(X)


@pytest.mark.parametrize(
    ("model", "category", "words"),
    [
        (eout.LogisticRegression(penalty="l2"), FutureWarning, "penalty is deprecated"),
        (eout.LogisticRegression(penalty="l1", l1_ratio=0.5), UserWarning, "overrules l1_ratio"),
        (eout.LogisticRegression(penalty=None, C=4), UserWarning, "C and l1_ratio are ignored"),
        (
            eout.LogisticRegressionCV(Cs=2, l1_ratios=[0]),
            FutureWarning,
            "give scoring='accuracy', use_legacy",
        ),
        (eout.DecisionTreeRegressor(criterion="friedman_mse"), FutureWarning, "same trees"),
        (eout.RidgeCV(cv=60), UserWarning, "No penalty could be scored"),
        (eout.KNeighborsClassifier(metric_params={"p": 1}), SyntaxWarning, "overrules p=2"),
        (eout.Lasso(precompute=problem()[0].T @ problem()[0]), UserWarning, "not used"),
    ],
)
def test_ignored_and_deprecated_settings_warn(model, category, words):
    with pytest.warns(category, match=words):
        model.fit(*problem())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Ridge", {"solver": "svd", "positive": True}),
        ("Ridge", {"solver": "cholesky"}),
        ("KNeighborsRegressor", {"algorithm": "kd_tree", "p": 0.5}),
        ("LogisticRegression", {"solver": "liblinear"}),
    ],
)
def test_a_named_method_that_cannot_do_the_job_is_refused(name, options):
    with pytest.raises(eout.InputError, match=r"Leave \w+ out"):
        OURS[name](**options).fit(sparse.csr_array(problem()[0]), np.arange(60) % 3)


def test_callbacks_see_each_iteration_change_nothing_and_may_stop_the_fit():
    pytest.importorskip("sklearn.callback")

    class Watcher:
        def __init__(self, stop_at):
            self.seen, self.stop_at = [], stop_at

        def setup(self, estimator, context): ...
        def teardown(self, estimator, context): ...
        def on_fit_task_begin(self, estimator, context): ...

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            if context.task_name == "iteration" and fitted_estimator is not None:
                self.seen.append(fitted_estimator.coef_)
            return len(self.seen) == self.stop_at

    X, y = problem()
    plain = eout.LogisticRegression().fit(X, y)
    for stop_at, count in (None, plain.n_iter_[0]), (2, 2):
        model = eout.LogisticRegression().set_callbacks(watcher := Watcher(stop_at)).fit(X, y)
        assert len(watcher.seen) == model.n_iter_[0] == count
        assert_array_equal(watcher.seen[-1], model.coef_)
        assert np.array_equal(model.coef_, plain.coef_) == (stop_at is None)


def test_neighbours_take_a_tree_a_metric_object_and_a_radius_for_each_query():
    X, _ = problem()
    radii = np.linspace(0.5, 4, len(X))
    expected = KDTree(X, metric="manhattan").query_radius(X, radii, return_distance=True, sort_results=True)[
        0
    ]
    for metric, rows in (
        ("manhattan", KDTree(X)),
        (DistanceMetric.get_metric("manhattan"), eout.NearestNeighbors().fit(X)),
    ):
        found = (
            eout.NearestNeighbors(metric=metric).fit(rows).radius_neighbors(X, radii, return_distance=False)
        )
        assert list(map(list, found)) == list(map(list, expected))


def test_bagging_routes_metadata_to_its_members_predictions():
    class Shifted(eout.Ridge):
        def predict(self, X, shift=0):
            return super().predict(X) + shift

    X, y = problem()
    with config_context(enable_metadata_routing=True):
        bag = eout.BaggingRegressor(Shifted().set_predict_request(shift=True), 2).fit(X, y)
        assert_allclose(bag.predict(X, shift=5), bag.predict(X) + 5)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(ConvergenceWarning) as caught:
        eout.LogisticRegression(max_iter=1).fit(*problem())
    assert caught[0].filename == __file__
