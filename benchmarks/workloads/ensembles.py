"""AdaBoost and bagging."""

import importlib
from functools import partial

import numpy as np

from benchmarks.workload import Workload
from benchmarks.workloads.kernel import letters, signal, two_classes

HELD_OUT = 5000


def split(make):
    X, y = make()
    return X[HELD_OUT:], y[HELD_OUT:], X[:HELD_OUT], y[:HELD_OUT]


def rows(make, n_rows):
    return partial(split, partial(make, n_rows + HELD_OUT))


def build(module, name, **options):
    return getattr(importlib.import_module(module), name)(random_state=0, **options)


def adaboost(module):
    return build(module, "AdaBoostClassifier", n_estimators=100)


def textbook_adaboost(module):
    """scikit-learn has no stump of least error, so it keeps its Gini stump."""
    if module != "eout":
        return adaboost(module)
    from eout import DecisionStump

    return adaboost(module).set_params(estimator=DecisionStump())


def bagging(name, module):
    return build(module, name, n_estimators=20, n_jobs=-1)


def fit(make, module, data):
    model = make(module)
    return lambda: model.fit(*data[:2])


def predict(n_rows, make, module, data):
    model, X = make(module).fit(*data[:2]), data[2][:n_rows]
    return lambda: model.predict(X)


def held_out_loss(data, answer):
    predicted = answer if isinstance(answer, np.ndarray) else answer.predict(data[2])
    y = data[3][: len(predicted)]
    return np.mean((predicted - y) ** 2 if y.dtype.kind == "f" else predicted != y)


def workload(name, about, data, job, make, goal=2.0, tolerance=0.01):
    modules = {"eout": "eout", "scikit-learn": "sklearn.ensemble"}
    contenders = {label: partial(job, make, module) for label, module in modules.items()}
    return Workload(name, about, data, contenders, held_out_loss, tolerance, goal)


large, small = rows(two_classes, 20_000), rows(two_classes, 2000)
bagged_classes, bagged_numbers = partial(bagging, "BaggingClassifier"), partial(bagging, "BaggingRegressor")
batch, one_row = partial(predict, HELD_OUT), partial(predict, 1)

WORKLOADS = [
    # The two kinds of stump make different models, whose held-out errors differ by chance.
    workload(
        "stumps", "AdaBoost, 100 stumps of least error, 20,000 x 28", large, fit, textbook_adaboost, 50, 0.04
    ),
    workload("gini-stumps", "AdaBoost, 100 Gini stumps, 20,000 x 28", large, fit, adaboost, 50),
    workload("gini-stumps-small", "AdaBoost, 100 Gini stumps, 2,000 x 28", small, fit, adaboost, 50),
    workload(
        "adaboost-letters", "AdaBoost, 26 classes, 15,000 x 16", partial(split, letters), fit, adaboost, 50
    ),
    workload("adaboost-predict", "AdaBoost predicts 5,000 rows", small, batch, adaboost),
    workload("adaboost-one-row", "AdaBoost predicts 1 row", small, one_row, adaboost),
    # Different random samples alone move the loss by about this much.
    workload(
        "bagging", "20 bagged trees, 10,000 x 28", rows(two_classes, 10_000), fit, bagged_classes, 2, 0.04
    ),
    workload(
        "bagging-small",
        "20 bagged regression trees, 500 x 28",
        rows(signal, 500),
        fit,
        bagged_numbers,
        2,
        0.04,
    ),
    workload("bagging-predict", "20 bagged trees predict 5,000 rows", small, batch, bagged_classes, 2, 0.04),
]
