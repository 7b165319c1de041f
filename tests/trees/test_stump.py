import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import tree

from eout import AdaBoostClassifier, DecisionStump


def least_error(X, y, weights):
    """Try every feature, threshold, side for missing values and pair of classes."""

    def wrong(side):
        return weights[side].sum() - max(weights[side & (y == label)].sum() for label in set(y))

    sides = [
        (column <= threshold) | (np.isnan(column) & missing_left)
        for column in X.T
        for threshold in [-np.inf, *column[~np.isnan(column)]]
        for missing_left in (False, True)
    ]
    return min(wrong(left) + wrong(~left) for left in sides) / weights.sum()


@pytest.mark.parametrize("missing", [0, 0.3, 0.9])
@given(
    st.integers(1, 40), st.integers(1, 4), st.sampled_from([2, 2, 3, 6]), st.sampled_from([1e-300, 1, 1e300])
)
def test_no_stump_has_a_lower_error(missing, n_rows, n_features, n_classes, scale):
    rng = np.random.default_rng([n_rows, n_features])
    X, y = rng.normal(size=(n_rows, n_features)).round(1), rng.integers(n_classes, size=n_rows)
    X[rng.random(X.shape) < missing] = np.nan
    weights = rng.random(n_rows) * np.append(1, rng.random(n_rows - 1) < 0.8)
    stump = DecisionStump().fit(X, y, scale * weights)
    assert stump.error_ == pytest.approx(least_error(X, y, weights), abs=1e-12)
    assert stump.error_ == pytest.approx(np.average(stump.predict(X) != y, weights=weights), abs=1e-12)


@pytest.mark.parametrize("n_values", [4, 400])
def test_both_scans_find_the_best_stump_for_many_classes(n_values):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(n_values, size=(200, 3)).astype(float), rng.random(200)
    y = (4 * X[:, 1] // n_values + rng.integers(3, size=200)).astype(int)
    X[rng.random(X.shape) < 0.1] = np.nan
    assert DecisionStump().fit(X, y, weights).error_ == pytest.approx(least_error(X, y, weights), abs=1e-12)
    ours = AdaBoostClassifier(n_estimators=1).fit(X, y, weights)[0]
    theirs = tree.DecisionTreeClassifier(max_depth=1).fit(X, y, weights)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X))


def test_ties_go_to_a_constant_then_the_first_feature_then_the_lowest_threshold():
    X = np.array([[0, 1, 1], [0, 2, 2], [0, 3, 3], [0, 4, 4]])
    stump = DecisionStump().fit(X, [0, 1, 0, 1], np.full(4, 0.1))
    assert (stump.feature_, stump.threshold_) == (1, 1.5)
    constant = DecisionStump().fit(X, [1, 0, 1, 1])
    assert (constant.threshold_, constant.sign_) == (-np.inf, 1)


@pytest.mark.parametrize("pair", [[1.0, np.nextafter(1, 2)], [1.6e308, 1.7e308], np.float32([1, 1 + 2**-23])])
def test_separates_any_two_values(pair):
    X = np.reshape(pair, (2, 1))
    assert_array_equal(DecisionStump().fit(X, ["a", "b"]).predict(X), ["a", "b"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_columns_give_one_answer_in_any_form(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 200)) * (rng.random((3000, 200)) < 0.5)
    y = np.where(X[:, 150] > 0.3, 0, rng.integers(1, n_classes, 3000))
    stumps = [
        DecisionStump(n_jobs=n).fit(form(X), y) for n, form in [(1, np.asfortranarray), (2, sparse.csr_array)]
    ]
    assert stumps[0].feature_ == stumps[1].feature_ == 150
    assert stumps[0].threshold_ == stumps[1].threshold_ == pytest.approx(0.3, abs=0.01)


def test_ntu_best_stump(data, answers):
    train, test = (np.loadtxt(data / f"course/ntu_foundations/hw2_{part}.dat") for part in ("train", "test"))
    stump = DecisionStump().fit(train[:, :-1], train[:, -1])
    found = {"e_in": stump.error_, "feature": stump.feature_, "threshold": stump.threshold_, "s": stump.sign_}
    found["e_out"] = 1 - stump.score(test[:, :-1], test[:, -1])
    assert found == pytest.approx(answers["ntu_hw2_q19_q20"]["values"], abs=1e-6)
