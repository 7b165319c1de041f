"""scikit-learn's contract, for every public estimator."""

import pytest
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import estimator_checks

import eout

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# Settings that suit the checks' tiny tables, or reach other code. Any other estimator has its defaults.
SETTINGS = {
    "AdaBoostClassifier": [{"n_estimators": 8}, {"estimator": eout.DecisionStump(), "n_estimators": 8}],
    "AutoClassifier": [{"models": ["linear"], "folds": 2}],
    "AutoRegressor": [{"models": ["linear"], "folds": 2}],
    "BaggingClassifier": [{"n_estimators": 5}],
    "BaggingRegressor": [{"n_estimators": 5}],
    "FastICA": [{"max_iter": 20}],
    "GradientDescentClassifier": [{"alpha": 1.0}],
    "GradientDescentRegressor": [{"alpha": 1.0}],
    "HistGradientBoostingClassifier": [{"max_iter": 10, "min_samples_leaf": 5}],
    "HistGradientBoostingRegressor": [{"max_iter": 20, "min_samples_leaf": 5}],
    "KernelRidge": [{}, {"kernel": "rbf"}],
    "KMeans": [{"n_clusters": 3, "n_init": 2}],
    "LassoCV": [{"alphas": 8}],
    "LogisticRegressionCV": [{"Cs": [0.1, 1], "cv": 3}],
    "RandomForestClassifier": [{"n_estimators": 5}],
    "RandomForestRegressor": [{"n_estimators": 5}],
    "SVC": [{}, {"kernel": "linear"}],
}
# Why a whole weight is not the same as so many copies of a row, by a part of the estimator's name.
WEIGHTS_ARE_NOT_REPEATS = {
    "Auto": "Repeating rows changes the folds; weighting them does not.",
    "Bagging": "Weights set the chances of a random draw, so they equal repeated rows only on average.",
    "HistGradientBoosting": "min_samples_leaf counts rows, whatever their weights.",
    "KMeans": "A start draws rows at random, and repeating or shuffling them changes the draw.",
    "Perceptron": "One update of twice the size is not two visits to a row: the second may find it right.",
    "RandomForest": "A bootstrap sample has as many draws as there are rows, whatever their weights.",
    "SVC": "The fit is exact only to tol, and gamma='scale' ignores weights, as in scikit-learn.",
}
PUBLIC = {name: getattr(eout, name) for name in eout.__all__}
ESTIMATORS = [
    kind(**settings)
    for name, kind in PUBLIC.items()
    if isinstance(kind, type) and issubclass(kind, BaseEstimator)
    for settings in SETTINGS.get(name, [{}])
]


def expected_failures(estimator):
    name = type(estimator).__name__
    if name in ("Ridge", "RidgeClassifier"):
        return {"check_non_transformer_estimators_n_iter": "An exact solve has no iterations to count."}
    return {
        f"check_sample_weight_equivalence_on_{form}_data": reason
        for part, reason in WEIGHTS_ARE_NOT_REPEATS.items()
        if part in name
        for form in ("dense", "sparse")
    }


def test_everything_public_that_fits_is_checked():
    checked = {type(estimator).__name__ for estimator in ESTIMATORS}
    assert checked == {name for name, kind in PUBLIC.items() if hasattr(kind, "fit")} >= SETTINGS.keys()


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names(estimator):
    name = type(estimator).__name__
    estimator_checks.check_dataframe_column_names_consistency(name, estimator)
    if isinstance(estimator, TransformerMixin):
        estimator_checks.check_transformer_get_feature_names_out_pandas(name, estimator)
