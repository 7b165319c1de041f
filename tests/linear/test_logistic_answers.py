"""The courses' published answers, through the public estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from eout import (
    GradientDescentClassifier,
    GradientDescentRegressor,
    IntensitySymmetry,
    LinearRegression,
    LogisticRegression,
    MeanNormalizer,
    Perceptron,
    PolynomialBasis,
)


@pytest.fixture
def homework(data, answers):
    """Return an answer's check, and then the inputs and targets of each of its files."""

    def load(name):
        entry = answers[name]

        def check(**found):
            assert found.keys() == entry["values"].keys()
            for key, value in found.items():
                assert_allclose(value, entry["values"][key], rtol=1e-9, atol=entry["abs_tol"], err_msg=key)

        tables = [
            np.loadtxt(data / file, delimiter="," if "/ng/" in file else None) for file in entry["files"]
        ]
        return check, *(part for table in tables for part in (table[:, :-1], table[:, -1]))

    return load


def theta_of(model):
    return np.append(model.intercept_, model.coef_)


def test_ntu_perceptron(homework):
    check, X, y = homework("ntu_hw1_q15")
    model = Perceptron(shuffle=False, tol=None, zero_score="negative").fit(X, y)
    check(updates=model.n_updates_, w=theta_of(model))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ntu_hw3_q18", {"learning_rate": 0.001, "max_iter": 2000}),
        ("ntu_hw3_q19", {"learning_rate": 0.01, "max_iter": 2000}),
        ("ntu_hw3_q20", {"learning_rate": 0.001, "max_iter": 2, "batch_size": 1, "shuffle": False}),
    ],
)
def test_ntu_logistic_descent(homework, name, options):
    check, X, y, X_test, y_test = homework(name)
    model = GradientDescentClassifier(**options).fit(X, y)
    check(e_out=1 - model.score(X_test, y_test), w_first3=model.theta_[:3])


def test_ng_squared_cost_and_descent(homework):
    check, X, y = homework("ng_ex1_cost")
    check(cost=[GradientDescentRegressor().cost(X, y, theta) for theta in ([0, 0], [-1, 2])])
    model = GradientDescentRegressor(learning_rate=0.01, max_iter=1500).fit(X, y)
    homework("ng_ex1_gd")[0](theta=model.theta_, cost=model.cost_history_[-1])
    model = GradientDescentRegressor().fit(X, y)
    homework("ng_ex1_ls")[0](theta=model.theta_, cost=model.cost(X, y))


def test_ng_normalised_houses(homework):
    check, X, y = homework("ng_ex1_multi")
    model, scaled = LinearRegression().fit(X, y), MeanNormalizer(ddof=1).fit_transform(X)
    by_descent = GradientDescentRegressor(learning_rate=0.3).fit(scaled, y)
    check(theta=theta_of(model), price=model.predict([[1650, 3]]), theta_scaled=by_descent.theta_)


def test_ng_admissions(homework):
    check, X, y = homework("ng_ex2_cost")
    descent, zero, test = GradientDescentClassifier(), [0, 0, 0], [-24, 0.2, 0.2]
    check(
        cost=[descent.cost(X, y, zero), descent.cost(X, y, test)],
        gradient_at_0=descent.gradient(X, y, zero),
        gradient_at_test=descent.gradient(X, y, test),
    )
    for model in LogisticRegression(C=np.inf).fit(X, y), descent.fit(X, y):
        homework("ng_ex2_fit")[0](
            theta=theta_of(model),
            cost=descent.cost(X, y, theta_of(model)),
            probability=model.predict_proba([[45, 85]])[0, 1],
            accuracy=model.score(X, y),
        )


def test_ng_microchips(homework):
    check, X, y = homework("ng_ex2_reg_cost")
    Z, descent = PolynomialBasis(6).fit_transform(X), GradientDescentClassifier(alpha=10)
    check(cost=descent.cost(Z, y, np.ones(28)), gradient_first5=descent.gradient(Z, y, np.ones(28))[:5])
    model = LogisticRegression().fit(Z, y)
    cost = GradientDescentClassifier(alpha=1).cost(Z, y, theta_of(model))
    homework("ng_ex2_reg_fit")[0](accuracy=model.score(Z, y), cost=cost, theta_first5=theta_of(model)[:5])


def test_caltech_digit_features(data):
    images = np.loadtxt(data / "course/usps/zip.train.gz")[:, 1:]
    published = np.loadtxt(data / "course/caltech/features.train")[:, 1:]
    assert_allclose(IntensitySymmetry().fit_transform(images), published, atol=1e-6)
