"""Support vector machines and kernel ridge regression."""

import importlib
from functools import partial

import numpy as np

from benchmarks.workload import Workload, public_data

SVC = {"eout": "eout", "intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}
RIDGE = {"eout": "eout", "scikit-learn": "sklearn.kernel_ridge"}


def signal(n_rows, n_features=28):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.5 * rng.normal(size=n_rows)


def two_classes(n_rows):
    X, y = signal(n_rows)
    return X, (y > 0).astype(int)


def digits():
    rows = np.loadtxt(public_data("course", "usps", "zip.train.gz"))
    return rows[:, 1:].copy(), rows[:, 0].astype(int)


def fit(module, name, options, data):
    kind = getattr(importlib.import_module(module), name)
    return lambda: kind(**options).fit(*data)


def predict(n_rows, module, name, options, data):
    model, rows = fit(module, name, options, data)(), data[0][:n_rows]
    return lambda: model.predict(rows)


def contenders(job, modules, name, **options):
    return {label: partial(job, module, name, options) for label, module in modules.items()}


def negated_dual(data, model):
    """Return the two-class objective, computed the same way for everyone."""
    from sklearn.metrics.pairwise import pairwise_kernels

    coef, vectors = model.dual_coef_[0], data[0][model.support_]
    shape = {"gamma": 1 / (data[0].shape[1] * data[0].var()), "coef0": 0, "filter_params": True}
    square = sum(
        coef[i : i + 256] @ pairwise_kernels(vectors[i : i + 256], vectors, model.kernel, **shape) @ coef
        for i in range(0, len(coef), 256)
    )
    return square / 2 - np.abs(coef).sum()


def multiplier_sum(data, model):
    return np.abs(model.dual_coef_).sum()


def training_error(data, model):
    return prediction_error(data, model.predict(data[0][:2000]))


def prediction_error(data, predictions):
    return np.mean((predictions - data[1][: len(predictions)]) ** 2)


def svc(name, about, data, loss=negated_dual, tolerance=1e-5, job=fit, **options):
    return Workload(name, about, data, contenders(job, SVC, "SVC", **options), loss, tolerance)


def ridge(name, about, n_rows, loss=training_error, job=fit):
    rivals = contenders(job, RIDGE, "KernelRidge", kernel="rbf")
    return Workload(name, about, partial(signal, n_rows), rivals, loss, 1e-9)


medium = partial(two_classes, 5000)

WORKLOADS = [
    svc("svc", "RBF SVC, 15,000 x 28", partial(two_classes, 15_000)),
    svc("svc-poly", "cubic SVC, 5,000 x 28", medium, kernel="poly"),
    svc("svc-linear", "linear SVC, 5,000 x 28", medium, kernel="linear"),
    svc("svc-usps", "RBF SVC, 10 classes, 7,291 x 256", digits, multiplier_sum, 1e-3),
    svc("svc-predict", "SVC predicts 5,000 rows", medium, prediction_error, 0.01, job=partial(predict, 5000)),
    ridge("ridge", "exact RBF kernel ridge, 6,000 x 28", 6000),
]
