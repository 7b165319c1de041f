"""Least squares, ridge regression and the lasso: tall, wide and sparse."""

import importlib
from functools import partial

import numpy as np
from scipy import sparse

from benchmarks.workload import Workload

MODULES = {"eout": "eout", "scikit-learn": "sklearn.linear_model", "intelex": "sklearnex.linear_model"}
IN_INTELEX, IN_INTELEX_PREVIEW = ("LinearRegression", "Ridge"), ("Lasso",)
PENALTIES = np.logspace(-3, 4, 50)


def dense(n, d):
    """Correlated columns, of which up to twenty matter."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d))
    X += 0.5 * rng.standard_normal((n, 1))
    y = X[:, :20] @ rng.normal(size=min(d, 20)) + rng.normal(size=n) + 1
    return X, y


def redundant():
    """A one-hot block, which repeats the intercept, and a timestamp."""
    X, y = dense(300_000, 100)
    X[:, 90:] = X[:, 90:].argmax(axis=1)[:, None] == np.arange(10)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    return X, y


def text(n=20_000, d=50_000):
    """Rows like tf-idf: about eighty words each, drawn by Zipf's law."""
    rng = np.random.default_rng(0)
    words = (d ** rng.random((n, 100))).astype(np.int32)
    X = sparse.csr_matrix((np.ones(words.size), words.ravel(), np.arange(n + 1) * 100), shape=(n, d))
    X.sum_duplicates()
    X.data *= 1 + np.log(n / np.bincount(X.indices)[X.indices])
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    return X, X @ (10 * rng.normal(size=d) * (rng.random(d) < 0.05)) + 0.3 * rng.normal(size=n)


def objective(data, model):
    """What the model minimises. For a cross-validated one, that is its best validation error."""
    X, y = data
    if hasattr(model, "best_score_"):
        return abs(model.best_score_)
    if hasattr(model, "mse_path_"):
        return model.mse_path_.mean(axis=1).min()
    coef, alpha = np.asarray(model.coef_, np.float64), getattr(model, "alpha", 0.0)
    errors = np.square(y - X @ coef.T - model.intercept_).sum()
    if not hasattr(model, "l1_ratio"):  # The floor keeps exact fits from being ranked by their rounding.
        return max(errors + alpha * np.square(coef).sum(), 1e-9 * np.square(y).sum())
    penalty = model.l1_ratio * np.abs(coef).sum() + (1 - model.l1_ratio) * np.square(coef).sum() / 2
    return errors + 2 * len(y) * alpha * penalty


def fit_with(library, name, options, data):
    in_preview = library == "intelex" and name in IN_INTELEX_PREVIEW
    module = "sklearnex.preview.linear_model" if in_preview else MODULES[library]
    kind = getattr(importlib.import_module(module), name)
    return lambda: kind(**options).fit(*data)


def fit_with_glum(alpha, l1_ratio, data):
    from glum import GeneralizedLinearRegressor

    alpha = alpha if l1_ratio else alpha / len(data[1])
    return lambda: GeneralizedLinearRegressor(alpha=alpha, l1_ratio=l1_ratio).fit(*data)


def predict_with(library, data):
    model, X = fit_with(library, "Ridge", {}, data)(), data[0]
    return lambda: model.predict(X)


def fitting(name, estimator, about, data, *, tolerance=1e-7, glum=None, tuned=None, **options):
    """`glum` is its (alpha, l1_ratio) for the same objective, and `tuned` a faster setting of scikit-learn."""
    # With 20,000 columns intelex's least squares had not ended after ten minutes.
    has_intelex = estimator in IN_INTELEX + IN_INTELEX_PREVIEW and not name.endswith(("-wide", "-text"))
    libraries = [library for library in MODULES if library != "intelex" or has_intelex]
    contenders = {library: partial(fit_with, library, estimator, options) for library in libraries}
    if tuned:
        contenders["scikit-learn tuned"] = partial(fit_with, "scikit-learn", estimator, options | tuned)
    if glum:
        contenders["glum"] = partial(fit_with_glum, *glum)
    return Workload(name, f"{estimator}, {about}", data, contenders, objective, tolerance)


def predicting(name, about, data):
    def loss(data, predictions):
        return np.square(data[1] - predictions).mean()

    contenders = {library: partial(predict_with, library) for library in MODULES}
    return Workload(name, f"Ridge.predict, {about}", data, contenders, loss, 1e-5)


TALL = "300,000 x 100", partial(dense, 300_000, 100)
MEDIUM = "50,000 x 100", partial(dense, 50_000, 100)
WIDE = "500 x 20,000", partial(dense, 500, 20_000)
TEXT = "20,000 x 50,000 sparse words", text

WORKLOADS = [
    fitting("plain-tall", "LinearRegression", *TALL, glum=(0, 0)),
    fitting("plain-redundant", "LinearRegression", f"{TALL[0]}, rank 99", redundant),
    fitting("ridgecv-tall", "RidgeCV", *MEDIUM, alphas=PENALTIES),
    fitting("lasso-tall", "Lasso", *TALL, glum=(0.01, 1), tuned={"precompute": True}, alpha=0.01),
    # glum's cross-validation is left out: it takes many times as long as scikit-learn's.
    fitting("lassocv-tall", "LassoCV", *MEDIUM, tolerance=1e-4, tuned={"n_jobs": -1}),
    fitting("ridgecv-wide", "RidgeCV", *WIDE, alphas=PENALTIES),
    fitting("lasso-wide", "Lasso", *WIDE, alpha=0.1),
    fitting("plain-text", "LinearRegression", *TEXT),
    fitting("ridge-text", "Ridge", *TEXT),
    predicting("predict-tall", *TALL),
]
