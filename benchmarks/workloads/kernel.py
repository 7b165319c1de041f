"""Support vector machines and kernel ridge regression."""

import importlib
from functools import partial

import numpy as np

from benchmarks.workload import Workload, public_data

SVC = {"eout": "eout", "scikit-learn-intelex": "sklearnex.svm", "scikit-learn": "sklearn.svm"}
RIDGE = {"eout": "eout", "scikit-learn": "sklearn.kernel_ridge"}


def signal(n_rows, n_features=28):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + 0.5 * rng.normal(size=n_rows)


def two_classes(n_rows):
    X, y = signal(n_rows)
    return X, (y > 0).astype(int)


def letters():
    cells = np.loadtxt(public_data("tables", "letter.csv"), delimiter=",", skiprows=1, dtype=str)
    return cells[:, 1:].astype(float), np.unique(cells[:, 0], return_inverse=True)[1]


def digits():
    rows = np.loadtxt(public_data("course", "usps", "zip.train.gz"))
    return rows[:, 1:].copy(), rows[:, 0].astype(int)


def fit(module, name, options, data):
    kind = getattr(importlib.import_module(module), name)
    return lambda: kind(**options).fit(*data)


def predict(n_rows, module, name, options, data):
    model, rows = fit(module, name, options, data)(), data[0][:n_rows]
    return lambda: model.predict(rows)


def fit_low_rank_by_pipeline(data):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline

    X, y = data
    landmarks = X[np.random.default_rng(0).choice(len(X), 1000, replace=False)]  # The rows that eout draws.

    def call():
        mapping = Nystroem(n_components=1000, random_state=0).fit(landmarks)
        return make_pipeline(mapping, Ridge(fit_intercept=False, copy_X=False).fit(mapping.transform(X), y))

    return call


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


def svc(name, about, data, loss=negated_dual, tolerance=1e-5, goal=2.0, job=fit, **options):
    return Workload(name, about, data, contenders(job, SVC, "SVC", **options), loss, tolerance, goal)


def ridge(name, about, n_rows, loss=training_error, goal=2.0, job=fit):
    rivals = contenders(job, RIDGE, "KernelRidge", kernel="rbf")
    return Workload(name, about, partial(signal, n_rows), rivals, loss, 1e-9, goal)


large, medium, small = (partial(two_classes, n_rows) for n_rows in (20_000, 5_000, 300))
low_rank = contenders(fit, {"eout": "eout"}, "KernelRidge", kernel="rbf", n_components=1000, random_state=0)

WORKLOADS = [
    svc("svc", "RBF SVC, 20,000 x 28", large),
    svc("svc-poly", "cubic SVC, 5,000 x 28", medium, kernel="poly"),
    svc("svc-linear", "linear SVC, 10,000 x 28", partial(two_classes, 10_000), kernel="linear"),
    svc("svc-letters", "RBF SVC, 26 classes, 20,000 x 16", letters, multiplier_sum, 1e-3),
    svc("svc-usps", "RBF SVC, 10 classes, 7,291 x 256", digits, multiplier_sum, 1e-3),
    svc("svc-small", "RBF SVC, 300 x 28", small, goal=1.0),
    svc("svc-predict", "SVC predicts 5,000 rows", medium, prediction_error, 0.01, job=partial(predict, 5000)),
    svc("svc-one-row", "SVC predicts 1 row", small, prediction_error, goal=1.0, job=partial(predict, 1)),
    ridge("ridge", "exact RBF kernel ridge, 8,000 x 28", 8000),
    ridge("ridge-small", "exact RBF kernel ridge, 300 x 28", 300, goal=1.0),
    ridge(
        "ridge-predict",
        "kernel ridge predicts 4,000 rows",
        4000,
        prediction_error,
        job=partial(predict, 4000),
    ),
    ridge("ridge-one-row", "kernel ridge predicts 1 row", 300, prediction_error, 1.0, partial(predict, 1)),
    Workload(
        "ridge-low-rank",
        "kernel ridge on 1,000 landmarks, 50,000 x 28",
        partial(signal, 50_000),
        low_rank | {"scikit-learn": fit_low_rank_by_pipeline},
        training_error,
        1e-6,
    ),
]
