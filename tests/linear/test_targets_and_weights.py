"""Labels, targets and class weights, which all estimators read through the same checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.utils import check_array

import eout
from eout.estimators.checks import MANY_LABELS, encode_classes
from eout.estimators.inputs import FLOATS, check_features
from tests.linear.logistic_naive import classes_data

WEIGHTED = [
    eout.RidgeClassifier(),
    eout.LogisticRegression(tol=1e-8),
    eout.Perceptron(shuffle=False, tol=None, max_iter=5),
    eout.SVC(tol=1e-7),
]
each_weighted = pytest.mark.parametrize("model", WEIGHTED, ids=repr)


@pytest.mark.parametrize(
    "labels",
    [np.int8([-1, 127]), np.uint8([0, 3, 255]), np.uint64([2, 2**16]), [False, True], [-2, 5], [7, 2**40]],
    ids=str,
)
def test_counting_labels_equals_sorting_them(labels):
    y = np.random.default_rng(0).choice(labels, MANY_LABELS)
    for ours, expected in zip(encode_classes(y), np.unique(y, return_inverse=True), strict=True):
        assert_array_equal(ours, expected, strict=True)


@each_weighted
@pytest.mark.filterwarnings("ignore:The `probability` parameter")
def test_balanced_classes_with_sample_weights_match_scikit_learn(model):
    X, y = classes_data(90, 4, 3)
    weights = np.random.default_rng(0).integers(1, 4, 90) * (1 + y)
    ours = clone(model).set_params(class_weight="balanced")
    twin = getattr(svm if isinstance(model, eout.SVC) else linear_model, type(model).__name__)()
    twin.set_params(**{name: value for name, value in ours.get_params().items() if name in twin.get_params()})
    scores = [each.fit(X, y, sample_weight=weights).decision_function(X) for each in (ours, twin)]
    assert_allclose(*scores, atol=1e-4)


@each_weighted
@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_a_senseless_class_weight_is_refused(model, weight):
    with pytest.raises(ValueError, match="class_weight"):
        clone(model).set_params(class_weight={0: weight}).fit(*classes_data(30, 2))


def test_balancing_passes_over_a_class_without_weight():
    X, y = classes_data(90, 4, 3)
    model = eout.LogisticRegression(class_weight="balanced").fit(X, y, sample_weight=y > 0)
    assert model.predict_proba(X)[:, 0].max() < 1e-5


@pytest.mark.parametrize(
    "name",
    ["Ridge", "GradientDescentRegressor", "KernelRidge", "KNeighborsRegressor", "LocallyWeightedRegression"],
)
def test_a_target_of_none_is_refused(name):
    with pytest.raises(ValueError, match="y contains NaN"):
        getattr(eout, name)().fit(np.arange(6.0)[:, None], [1.0, 2.0, None, 4.0, 5.0, 6.0])


@pytest.mark.parametrize("name", ["Perceptron", "LogisticRegression", "GradientDescentClassifier"])
def test_text_is_not_a_flag(name):
    with pytest.raises(ValueError, match="True or False"):
        getattr(eout, name)(fit_intercept="False").fit(*classes_data(30, 2))


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    "kinds", [("f4", "f4"), ("f8", "i8"), ("f4", "i1"), ("f4", "i8"), ("?", "f8"), ("?", "f4"), ("i4", "u1")]
)
def test_a_frame_is_read_as_scikit_learn_reads_it(library, kinds):
    make = pytest.importorskip(library).DataFrame
    frame = make({name: np.arange(5).astype(kind) for name, kind in zip("ab", kinds, strict=True)})
    model = eout.Ridge()
    found = check_features(model, frame, fitting=True)
    assert_array_equal(found, check_array(frame, dtype=FLOATS), strict=True)
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        check_features(model, frame[["b", "a"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        check_features(model, found)
    check_features(model, found, fitting=True)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize("order", "CF")
def test_one_bad_cell_among_many_is_found_and_a_huge_one_is_not_bad(order):
    X = np.full((300_000, 4), 1e200, order=order)
    check_features(eout.Ridge(), X, fitting=True)
    X[:], X[-1, 2] = 1.0, np.nan
    with pytest.raises(ValueError, match="contains NaN"):
        check_features(eout.Ridge(), X, fitting=True)


@pytest.mark.parametrize("dtype", [object, str, float])
def test_labels_are_encoded_as_by_sorting(dtype):
    y = np.random.default_rng(0).choice(["10", "2", "7"], 3000).astype(dtype)
    for found, expected in zip(encode_classes(y), np.unique(y, return_inverse=True), strict=True):
        assert_array_equal(found, expected, strict=True)
