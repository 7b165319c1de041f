import numpy as np
from sklearn.model_selection import cross_val_score

import eout
from tests.made_up import QUICK, customers


def test_a_messy_frame_gives_the_model_that_learn_gives():
    table = customers()
    X = table.drop(columns=["churn", "spend"])
    auto = eout.AutoClassifier(models=QUICK).fit(X, table.churn)
    learned = eout.learn(table.drop(columns="spend"), "churn", models=QUICK, test_size=0).model
    np.testing.assert_allclose(auto.predict_proba(X), learned.predict_proba(X))
    np.testing.assert_array_equal(auto.predict(X), learned.predict(X))
    assert cross_val_score(eout.AutoRegressor(models=["additive"]), X, table.spend, cv=2).min() > 0.5


def test_an_array_is_predicted_as_the_model_would_parse_it():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    X[:, 1], X[::9, 2] = 7, np.nan
    for rows in X, X[:, 2:].astype(np.float32):
        auto = eout.AutoRegressor(models=["linear"]).fit(rows, X[:, 3] + rng.normal(size=200))
        np.testing.assert_array_equal(auto.predict(rows), auto.model_.predict(rows))
