"""The linear classifiers and the transformers, inside scikit-learn's own tools."""

import pickle

import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import eout
from tests.linear.logistic_naive import classes_data

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CLASSIFIERS = [
    eout.LogisticRegression(),
    eout.LogisticRegressionCV(Cs=[0.1, 1], cv=3),
    eout.Perceptron(),
    eout.PocketPerceptron(),
    eout.GradientDescentClassifier(alpha=1.0),
]


@pytest.mark.parametrize("classifier", CLASSIFIERS, ids=str)
def test_in_a_pickled_grid_search(classifier):
    X, _ = classes_data(120, 2)
    y = (X**2).sum(axis=1) > 1.5
    pipeline = make_pipeline(eout.PolynomialBasis(), eout.MeanNormalizer(), classifier)
    search = GridSearchCV(pipeline, {"polynomialbasis__degree": [1, 2]}, cv=2).fit(X, y)
    assert search.best_params_ == {"polynomialbasis__degree": 2}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
