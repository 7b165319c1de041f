import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import eout
from eout.core.context import Context
from eout.learners.trees.binning.binned import bin_features
from eout.learners.trees.binning.sparse import bin_sparse, is_sparse
from tests.trees import naive

rng = np.random.default_rng(0)
DENSE = rng.normal(size=(900, 120)).round(2) * (rng.random((900, 120)) < 0.8 / np.arange(1, 121))
DENSE[:, 0], DENSE[:, 5] = rng.normal(size=900), 0
y = DENSE[:, :30] @ rng.normal(size=30) + 0.3 * rng.normal(size=900)
DENSE[:, 1:4][rng.random((900, 3)) < 0.05] = np.nan
X = sparse.csr_matrix(DENSE)
WEIGHTS = rng.uniform(0.5, 2, 900) * (rng.random(900) > 0.1)


@pytest.mark.parametrize("max_bins", [10, 1000])
def test_the_bins_are_those_of_the_dense_matrix(max_bins):
    assert is_sparse(X)
    ours = bin_sparse(X, max_bins, WEIGHTS, Context())
    dense = bin_features(DENSE, None, Context(), max_bins=max_bins, weights=WEIGHTS)
    assert_array_equal(ours.columns.edges, dense.columns.edges)
    codes = np.tile(ours.zero_codes, (900, 1))
    starts, columns, others = ours.by_row
    codes[np.repeat(np.arange(900), np.diff(starts)), columns] = others
    assert_array_equal(codes.T, dense.codes)


@pytest.mark.parametrize(
    ("kind", "target", "options"),
    [
        (eout.DecisionTreeRegressor, y, {}),
        (eout.DecisionTreeRegressor, np.column_stack([y, y**2, -y]), {"max_leaf_nodes": 20}),
        (eout.DecisionTreeRegressor, np.exp(y / 4), {"criterion": "poisson"}),
        (eout.DecisionTreeClassifier, y > 0, {"criterion": "entropy", "min_impurity_decrease": 1e-3}),
        (eout.DecisionTreeClassifier, naive.classes_of(y, 5), {"min_impurity_decrease": 1e-3}),
    ],
)
def test_a_tree_is_that_of_the_dense_matrix(kind, target, options):
    ours, dense = (kind(min_samples_leaf=15, **options).fit(rows, target, WEIGHTS) for rows in (X, DENSE))
    assert ours.get_n_leaves() > 10
    assert_array_equal(ours.tree_.feature, dense.tree_.feature)
    assert_allclose(ours.tree_.threshold, dense.tree_.threshold)
    assert_allclose(ours.tree_.value, dense.tree_.value, atol=1e-12)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_forest_is_as_good_and_predicts_either_form_alike(splitter):
    ours, dense = (
        eout.RandomForestClassifier(40, splitter=splitter, oob_score=True, random_state=0).fit(rows, y > 0)
        for rows in (X, DENSE)
    )
    assert ours.oob_score_ == pytest.approx(dense.oob_score_, abs=0.04)
    assert_array_equal(ours.predict_proba(X), ours.predict_proba(DENSE))
    assert_array_equal(ours.apply(X), ours.apply(DENSE))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("member", [None, eout.DecisionStump()])
def test_boosted_stumps_are_those_of_the_dense_matrix(member, n_classes):
    labels = naive.classes_of(y, n_classes)
    ours, dense = (
        eout.AdaBoostClassifier(member, n_estimators=25).fit(rows, labels, WEIGHTS) for rows in (X, DENSE)
    )
    assert_allclose(ours.errors_, dense.errors_)


def test_cells_given_twice_add_up_and_stored_zeros_are_zeros():
    rows = sparse.csr_matrix(([1.0, 1.0, 0.0, 1.0], [7, 7, 7, 7], [0, 2, 3, 4, *[4] * 27]), (30, 9))
    target = rows.toarray()[:, 7]
    assert_array_equal(eout.DecisionTreeRegressor().fit(rows, target).predict(rows), target)


def test_a_table_far_too_wide_to_be_dense():
    rows = sparse.csr_matrix(
        (np.ones(60_000), np.arange(60_000) % 3 * 400_000, np.arange(60_001)), (60_000, 10**6)
    )
    labels = np.arange(60_000) % 3
    assert eout.DecisionTreeClassifier().fit(rows, labels).score(rows, labels) == 1
