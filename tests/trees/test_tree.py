import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence

import eout
from eout import DecisionTreeClassifier, DecisionTreeRegressor, InputError
from eout.learners.trees.cart import grow as cart
from tests.trees import naive

X, y = naive.table(1500, values=1000)
WEIGHTS = np.random.default_rng(0).integers(512, 2048, len(y)) / 1024  # Their sums are exact.
TARGETS = {
    "two classes": naive.classes_of(y, 2),
    "seven classes": naive.classes_of(y, 7),
    "two labels": np.column_stack([naive.classes_of(y, 3), X[:, 3] + 500 * y > 600]),
    "number": np.exp(y),
    "two numbers": np.exp(np.column_stack([y, X[:, 3] / 500])),
    "three numbers": np.exp(np.column_stack([y, X[:, 3] / 500, -y])),
}


def both(target, X=X, weights=WEIGHTS, **options):
    name = "DecisionTreeRegressor" if "number" in target else "DecisionTreeClassifier"
    return [
        getattr(module, name)(**options).fit(X, TARGETS[target], weights) for module in (eout, sklearn.tree)
    ]


def test_the_published_tree(data, answers):
    answer = answers["ntu_tech_cart"]
    train, test = (np.loadtxt(data / name) for name in answer["files"])
    for seed in range(5):
        tree = DecisionTreeClassifier(random_state=seed).fit(train[:, :2], train[:, 2])
        errors = [1 - tree.score(rows[:, :2], rows[:, 2]) for rows in (train, test)]
        for name, found in zip(
            ("internal_nodes", "e_in", "e_out"), (tree.get_n_leaves() - 1, *errors), strict=True
        ):
            assert abs(found - answer["values"][name]) <= answer["abs_tol"][name]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("logarithmic", [False, True])
def test_every_node_matches_scikit_learn(target, logarithmic):
    options = {"criterion": "poisson" if "number" in target else "entropy"} if logarithmic else {}
    ours, theirs = both(target, max_depth=4, min_samples_leaf=25, **options)
    for name in (
        "children_left",
        "children_right",
        "feature",
        "threshold",
        "n_node_samples",
        "missing_go_to_left",
    ):
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), name)
    for name in "value", "impurity", "weighted_n_node_samples":
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name), atol=1e-9, err_msg=name)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    assert_array_equal(ours.tree_.compute_node_depths(), theirs.tree_.compute_node_depths())
    assert ours.tree_.max_n_classes == theirs.tree_.max_n_classes
    assert_allclose(ours.predict(X + 0.25), theirs.predict(X + 0.25))
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert ours.get_depth() == theirs.get_depth()


@pytest.mark.parametrize("target", ["two classes", "number"])
@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 9},
        {"min_samples_split": 0.2},
        {"min_weight_fraction_leaf": 0.05},
        {"min_impurity_decrease": 0.01},
        {"ccp_alpha": 0.01},
        {"monotonic_cst": [-1, 1, 0, 0, 0], "min_samples_leaf": 50},
    ],
)
def test_limits_match_scikit_learn(target, options):
    ours, theirs = both(target, **options)
    assert ours.get_n_leaves() == theirs.get_n_leaves() > 2
    assert_allclose(ours.tree_.value[ours.apply(X)], theirs.tree_.value[theirs.apply(X)], atol=1e-9)


def test_missing_values_match_scikit_learn():
    holed = np.where((np.random.default_rng(0).random(X.shape) < 0.2) | (y > 2)[:, None], np.nan, X)
    ours, theirs = both("number", holed, max_depth=4, min_samples_leaf=10)
    assert_allclose(ours.predict(holed), theirs.predict(holed))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_the_pruning_path_matches_scikit_learn(criterion):
    labels = TARGETS["seven classes"]
    ours, theirs = both("seven classes", criterion=criterion, min_samples_leaf=20)
    path, expected = (tree.cost_complexity_pruning_path(X, labels, WEIGHTS) for tree in (ours, theirs))
    assert_allclose(path.ccp_alphas, expected.ccp_alphas, atol=1e-12)
    assert_allclose(path.impurities, expected.impurities)
    sizes = [
        ours.set_params(ccp_alpha=alpha).fit(X, labels, WEIGHTS).get_n_leaves()
        for alpha in path.ccp_alphas[-8:]
    ]
    assert sizes[-1] == 1
    assert (np.diff(sizes) < 0).all()


@given(st.integers(0, 10**6), st.sampled_from(["best", "random"]), st.sampled_from([1e-9, 1, 1e12]))
def test_a_full_tree_recalls_its_rows(seed, splitter, scale):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_cauchy((300, 2)), scale * (1e3 + rng.standard_cauchy(300))
    X[rng.random(300) < 0.3, 1] = np.nan
    tree = DecisionTreeRegressor(splitter=splitter, max_features=1, random_state=seed)
    assert_array_equal(tree.fit(X, y, scale * rng.lognormal(0, 3, 300)).predict(X), y)


def test_a_split_without_gain_is_made_for_the_sake_of_the_next():
    X, labels = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert DecisionTreeClassifier().fit(X, labels).predict(X).tolist() == labels


def test_pausing_and_sparse_input_change_nothing(monkeypatch):
    expected = DecisionTreeRegressor(random_state=0).fit(X, y).tree_.threshold
    monkeypatch.setattr(cart, "CALL_CELLS", 1000)
    assert_array_equal(
        DecisionTreeRegressor(random_state=0).fit(sparse.csc_matrix(X), y).tree_.threshold, expected
    )


def test_the_text_form():
    frame = pd.DataFrame({"age": [1, 2, 3, 4, np.nan, np.nan, np.nan, np.nan]})
    tree = DecisionTreeClassifier().fit(frame, list("aabbcccc"))
    assert tree.to_text().splitlines() == [
        "age is known",
        "  age <= 2.5: a, 100% (2 rows)",
        "  age > 2.5 or missing: b, 100% (2 rows)",
        "age is missing: c, 100% (4 rows)",
    ]
    assert tree.to_text(max_depth=0) == "c, 50% (8 rows, split further)"


def test_scikit_learns_tools_accept_the_tree():
    ours, theirs = both("number", max_depth=3)
    assert sklearn.tree.export_text(ours) == sklearn.tree.export_text(theirs)
    assert sklearn.tree.export_graphviz(ours) == sklearn.tree.export_graphviz(theirs)
    assert_allclose(*(partial_dependence(tree, X, [0], grid_resolution=9).average for tree in (ours, theirs)))


@pytest.mark.parametrize(
    "options", [{"criterion": "gini"}, {"max_features": "all"}, {"min_samples_split": 1}, {"ccp_alpha": -1}]
)
def test_bad_parameters_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        DecisionTreeRegressor(**options).fit(X, y)


@pytest.mark.parametrize("weight", [1e-300, 1e300])
def test_the_size_of_the_weights_does_not_matter(weight):
    tree = DecisionTreeRegressor(max_depth=3)
    assert_allclose(tree.fit(X, y, weight * WEIGHTS).predict(X), tree.fit(X, y, WEIGHTS).predict(X))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_targets", [1, 2])
def test_absolute_error_finds_the_best_split_and_predicts_medians(weighted, n_targets):
    X, y = naive.table(150, 3, values=12, missing=0.1)
    y = np.column_stack([y, y**2])[:, :n_targets]
    weights = np.random.default_rng(1).integers(0, 4, 150) if weighted else np.ones(150, int)
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=4).fit(X, y, weights)
    tree, paths = model.tree_, model.decision_path(X).toarray().T > 0

    def error(rows):
        values = y[rows].repeat(weights[rows], axis=0)
        return np.abs(values - np.median(values, axis=0)).sum() / n_targets if len(values) else np.inf

    for node, rows in enumerate(paths):
        assert_allclose(tree.value[node, :, 0], np.median(y[rows].repeat(weights[rows], axis=0), axis=0))
        assert tree.impurity[node] * weights[rows].sum() == pytest.approx(error(rows))
        if tree.children_left[node] > 0:
            sides = [side for x in X.T for cut in range(12) for side in (x <= cut, ~(x > cut))]
            least = min(error(rows & side) + error(rows & ~side) for side in sides)
            made = error(paths[tree.children_left[node]]) + error(paths[tree.children_right[node]])
            assert made == pytest.approx(least)
    assert_array_equal(model.predict(X).reshape(150, -1), tree.value[model.apply(X), :, 0])


def test_absolute_error_keeps_to_constraints_and_can_be_pruned():
    X, y = naive.table(300, 3)
    model = DecisionTreeRegressor(criterion="absolute_error", monotonic_cst=[1, 0, 0], ccp_alpha=0.002).fit(
        X, y
    )
    grid = np.repeat(X[:30], 40, axis=0)
    grid[:, 0] = np.tile(np.arange(40), 30)
    steps = np.diff(model.predict(grid).reshape(30, 40))
    assert steps.min() == 0 < steps.max()


def test_the_structure_has_the_methods_of_scikit_learn():
    X, y = naive.table(300, 3)
    X, labels = X.astype(np.float32), naive.classes_of(y, 3)
    ours, theirs = (
        kind(max_depth=2).fit(X, labels).tree_
        for kind in (DecisionTreeClassifier, sklearn.tree.DecisionTreeClassifier)
    )
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    for normalize in True, False:
        assert_allclose(
            ours.compute_feature_importances(normalize), theirs.compute_feature_importances(normalize)
        )
    with pytest.raises(InputError, match="3 features"):
        ours.apply(X[:, :2])
