import inspect

import pytest
import sklearn.ensemble
import sklearn.tree
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import eout

ESTIMATORS = [
    eout.HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=5),
    eout.HistGradientBoostingRegressor(max_iter=20, min_samples_leaf=5),
    eout.DecisionTreeClassifier(),
    eout.DecisionTreeRegressor(),
    eout.RandomForestClassifier(5),
    eout.RandomForestRegressor(5),
]


def expected_failures(estimator):
    name = type(estimator).__name__
    if name.startswith("RandomForest"):
        reason = "A bootstrap sample has as many draws as there are rows, whatever their weights."
        kinds = "dense", "sparse"
    elif name.startswith("Hist"):
        reason, kinds = "min_samples_leaf counts rows, whatever their weights.", ("dense",)
    else:
        return {}
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in kinds}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_has_the_parameters_and_methods_of_its_counterpart(estimator):
    ours, name = type(estimator), type(estimator).__name__
    theirs = getattr(sklearn.tree if name.startswith("Decision") else sklearn.ensemble, name)
    assert theirs().get_params().items() <= ours().get_params().items()
    assert {method for method, _ in inspect.getmembers(theirs, callable) if method[0] != "_"} <= set(
        dir(ours)
    )
    check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "AdaBoostClassifier", "BaggingClassifier"])
def test_an_ensemble_is_a_sequence_of_its_members(name):
    ensemble = getattr(eout, name)(n_estimators=3).fit([[1], [2], [3], [4], [5]], [1, 1, 0, 0, 1])
    assert len(ensemble) == 3
    assert list(ensemble) == ensemble.estimators_
    assert ensemble[-1] is ensemble.estimators_[2]
