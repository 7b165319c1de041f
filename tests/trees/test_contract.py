import inspect

import pytest
import sklearn.ensemble
import sklearn.tree

import eout

ESTIMATORS = [
    eout.HistGradientBoostingClassifier(),
    eout.HistGradientBoostingRegressor(),
    eout.DecisionTreeClassifier(),
    eout.DecisionTreeRegressor(),
    eout.RandomForestClassifier(),
    eout.RandomForestRegressor(),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_has_the_parameters_and_methods_of_its_counterpart(estimator):
    ours, name = type(estimator), type(estimator).__name__
    theirs = getattr(sklearn.tree if name.startswith("Decision") else sklearn.ensemble, name)
    assert theirs().get_params().items() <= ours().get_params().items()
    assert {method for method, _ in inspect.getmembers(theirs, callable) if method[0] != "_"} <= set(
        dir(ours)
    )


@pytest.mark.parametrize("name", ["RandomForestRegressor", "AdaBoostClassifier", "BaggingClassifier"])
def test_an_ensemble_is_a_sequence_of_its_members(name):
    ensemble = getattr(eout, name)(n_estimators=3).fit([[1], [2], [3], [4], [5]], [1, 1, 0, 0, 1])
    assert len(ensemble) == 3
    assert list(ensemble) == ensemble.estimators_
    assert ensemble[-1] is ensemble.estimators_[2]
