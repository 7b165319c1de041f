"""AdaBoost and bagging."""

import importlib
from functools import partial

import numpy as np

from benchmarks.workload import Workload
from benchmarks.workloads.kernel import signal, two_classes

HELD_OUT = 5000


def split(make, n_rows):
    X, y = make(n_rows + HELD_OUT)
    return X[HELD_OUT:], y[HELD_OUT:], X[:HELD_OUT], y[:HELD_OUT]


def fit(module, name, data, **options):
    model = getattr(importlib.import_module(module), name)(random_state=0, **options)
    return lambda: model.fit(*data[:2])


def held_out_loss(data, model):
    predicted, y = model.predict(data[2]), data[3]
    return np.mean((predicted - y) ** 2 if y.dtype.kind == "f" else predicted != y)


def workload(name, about, estimator, make, n_rows, tolerance, **options):
    modules = {"eout": "eout", "scikit-learn": "sklearn.ensemble"}
    contenders = {label: partial(fit, module, estimator, **options) for label, module in modules.items()}
    if "n_jobs" in options:  # Its processes may cost more than they save.
        contenders["scikit-learn serial"] = partial(contenders["scikit-learn"], n_jobs=None)
    data = partial(split, make, n_rows)
    return Workload(name, f"{about}, {n_rows:,} x 28", data, contenders, held_out_loss, tolerance)


BAGS = {"tolerance": 0.04, "n_estimators": 20, "n_jobs": -1}  # Other samples alone move the loss that much.

WORKLOADS = [
    workload(
        "adaboost", "AdaBoost, 100 stumps", "AdaBoostClassifier", two_classes, 5000, 0.01, n_estimators=100
    ),
    workload("bagging", "20 bagged trees", "BaggingClassifier", two_classes, 5000, **BAGS),
    workload("bagging-small", "20 bagged regression trees", "BaggingRegressor", signal, 500, **BAGS),
]
