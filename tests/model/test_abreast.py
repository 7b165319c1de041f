import numpy as np
import pytest
from numpy.testing import assert_array_equal

import eout
from eout.core.context import Context
from eout.learners.trees.predict.predictor import TreePredictor
from eout.learners.trees.predict.single_row import plan_single_row


def predictor_of(estimator):
    return next(value for value in vars(estimator).values() if isinstance(value, TreePredictor))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_scores_are_exactly_those_of_the_plain_walk(n_classes):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(400, 2)), rng.integers(0, 70, 400)])
    X[rng.random(X.shape) < 0.15] = np.nan
    y = (np.nan_to_num(X[:, 0] > 0) + np.isnan(X[:, 1]) + np.nan_to_num(X[:, 2]) % 2) % n_classes
    options = {"categorical_features": [2], "min_samples_leaf": 3, "max_iter": 140}
    deep = predictor_of(eout.HistGradientBoostingClassifier(**options).fit(X, y))
    leaves_only = predictor_of(
        eout.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=300).fit(X, y)
    )
    predictor = TreePredictor.average([deep, leaves_only, deep])
    thresholds = predictor.trees.nodes["threshold"][:300].clip(-1e30, 1e30).astype(np.float32)
    at_edges = np.column_stack([thresholds, np.nextafter(thresholds, 9), np.arange(300) - 2])
    rows, abreast = np.vstack([X, at_edges]).astype(np.float32).astype(np.float64), plan_single_row(predictor)
    assert_array_equal(
        [abreast.scores(row[None], None)[0] for row in rows], predictor.scores(rows, Context())
    )


def test_leaves_of_several_values_are_declined():
    X = np.random.default_rng(0).normal(size=(60, 2))
    assert plan_single_row(predictor_of(eout.RandomForestClassifier(3).fit(X, np.arange(60) % 3))) is None
