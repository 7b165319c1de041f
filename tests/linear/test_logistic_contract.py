"""scikit-learn's contract, for the linear classifiers, gradient descent and the transformers."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import eout
from tests.linear.logistic_naive import classes_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TRANSFORMERS = [eout.MeanNormalizer(), eout.PolynomialBasis(), eout.IntensitySymmetry()]
CLASSIFIERS = [
    eout.LogisticRegression(),
    eout.LogisticRegressionCV(Cs=[0.1, 1], cv=3),
    eout.Perceptron(),
    eout.PocketPerceptron(),
    eout.GradientDescentClassifier(alpha=1.0),
]
ESTIMATORS = [*CLASSIFIERS, eout.GradientDescentRegressor(alpha=1.0), *TRANSFORMERS]


def expected_failures(estimator):
    if "Perceptron" not in type(estimator).__name__:
        return {}
    reason = "One update of twice the size is not two visits to a row: the second may find it right."
    return {f"check_sample_weight_equivalence_on_{form}_data": reason for form in ("dense", "sparse")}


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_column_names(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
    if estimator in TRANSFORMERS:
        estimator_checks.check_transformer_get_feature_names_out_pandas(type(estimator).__name__, estimator)


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=str)
def test_in_a_pickled_grid_search(classifier):
    X, _ = classes_data(120, 2)
    y = (X**2).sum(axis=1) > 1.5
    pipeline = make_pipeline(eout.PolynomialBasis(), eout.MeanNormalizer(), classifier)
    search = GridSearchCV(pipeline, {"polynomialbasis__degree": [1, 2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"polynomialbasis__degree": 2}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
