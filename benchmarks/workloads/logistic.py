"""Logistic regression, perceptrons and gradient descent."""

import importlib
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

from benchmarks.workload import Workload

SKLEARN, INTELEX = "sklearn.linear_model", "sklearnex.linear_model"


def classes(n_rows, n_features, n_classes=2):
    """Return columns that five hidden factors correlate, and labels from a softmax of them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    X += 0.2 * rng.normal(size=(n_rows, 5)) @ rng.normal(size=(5, n_features))
    scores = X @ rng.normal(size=(n_features, n_classes)) * np.sqrt(2 / n_features)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def documents(n_rows, n_words, n_classes=2):
    """Return tf-idf rows of words with Zipf's frequencies, a quarter of them in their class's own ranking."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng, sizes = np.random.default_rng(0), np.arange(n_words) + 10.0
    y = rng.integers(n_classes, size=n_rows)
    ranks = rng.choice(n_words, size=(n_rows, 100), p=1 / sizes / (1 / sizes).sum())
    rankings = np.argsort(np.log(sizes) + rng.normal(size=(n_classes, n_words)), axis=1)
    words = np.where(rng.random(ranks.shape) < 0.25, rankings[y[:, None], ranks], ranks)
    counts = sparse.csr_matrix((np.ones(words.size), (np.arange(words.size) // 100, words.ravel())))
    return TfidfTransformer().fit_transform(counts), y


def call(module, name, method, options, data):
    kind = getattr(importlib.import_module(module), name)
    if method.startswith("fit"):
        return lambda: getattr(kind(**options), method)(*data)
    return partial(getattr(kind(**options).fit(*data), method), data[0])


def contender(module, name="LogisticRegression", method="fit", **options):
    return partial(call, module, name, method, options)


def glum(l1_ratio, C, data):
    from glum import GeneralizedLinearRegressor

    options = {"alpha": 1 / (C * len(data[1])), "l1_ratio": l1_ratio, "gradient_tol": 1e-5}
    return lambda: GeneralizedLinearRegressor(family="binomial", **options).fit(*data)


def objective(data, model, l1_ratio=0.0, C=1.0):
    (X, y), coef = data, np.atleast_2d(model.coef_)
    scores = X @ coef.T + model.intercept_
    logs = log_softmax(np.hstack([0 * scores, scores]) if len(coef) == 1 else scores, axis=1)
    penalty = l1_ratio * np.abs(coef).sum() + (1 - l1_ratio) * (coef**2).sum() / 2
    return (penalty / C - logs[np.arange(len(y)), y].sum()) / len(y)


def error_rate(data, model):
    return 1 - model.score(*data)


def logistic(name, about, data, solvers, others=(), tol=1e-5, **penalty):
    """`tol` is for the peers: about what they need to come within a millionth of the optimum."""
    peers = {
        f"scikit-learn {solver}": contender(SKLEARN, solver=solver, tol=tol, max_iter=5000, **penalty)
        for solver in solvers
    }
    if "intelex" in others:
        peers["intelex"] = contender(INTELEX, tol=tol, max_iter=5000)
    if "glum" in others:
        peers["glum"] = partial(glum, penalty.get("l1_ratio", 0), penalty.get("C", 1))
    contenders = {"eout": contender("eout", **penalty), **peers}
    return Workload(
        name, f"logistic regression, {about}", data, contenders, partial(objective, **penalty), 1e-6
    )


def alike(name, about, data, kind, loss, tolerance, others=(), **options):
    contenders = {
        label: contender(module, kind, **options)
        for label, module in [("eout",) * 2, ("scikit-learn", SKLEARN), *others]
    }
    return Workload(name, about, data, contenders, loss, tolerance)


TALL, WIDE = partial(classes, 200_000, 100), partial(classes, 500, 20_000)
MEDIUM = partial(classes, 100_000, 100)
TEXT = partial(documents, 20_000, 50_000)
NEWTON, FIRST_ORDER = ["lbfgs", "newton-cg", "newton-cholesky"], ["lbfgs", "newton-cg", "liblinear"]
EPOCHS = {"max_iter": 5, "tol": None}

WORKLOADS = [
    logistic("binary", "200,000 x 100", TALL, NEWTON, ["intelex", "glum"], 1e-4),
    logistic("multinomial", "100,000 x 100, 10 classes", partial(MEDIUM, 10), NEWTON[:2], ["intelex"], 1e-4),
    logistic("l1", "200,000 x 100, L1", TALL, ["liblinear"], ["glum"], 1e-4, l1_ratio=1, C=0.01),
    logistic("wide", "500 x 20,000", WIDE, FIRST_ORDER[:2], ["intelex"]),
    logistic("text", "20,000 documents", TEXT, FIRST_ORDER, tol=1e-6),
    logistic("text-l1", "20,000 documents, L1", TEXT, ["liblinear"], tol=1e-4, l1_ratio=1),
    alike(
        "cv",
        "LogisticRegressionCV, 100,000 x 100",
        MEDIUM,
        "LogisticRegressionCV",
        lambda data, model: -model.scores_[1].mean(axis=0).max(),
        1e-4,
        # glum is left out: its single fit is already slower than scikit-learn's.
        [("intelex", "sklearnex.preview.linear_model")],
        n_jobs=-1,
    ),
    alike(
        "predict",
        "logistic probabilities, 200,000 x 100",
        TALL,
        "LogisticRegression",
        lambda data, p: -np.log(p[np.arange(len(p)), data[1]]).mean(),
        1e-4,
        [("intelex", INTELEX)],
        method="predict_proba",
    ),
    alike(
        "perceptron",
        "5 shuffled perceptron epochs, 200,000 x 100",
        TALL,
        "Perceptron",
        error_rate,
        0.2,
        **EPOCHS,
    ),
    Workload(
        "descent",
        "5 epochs of one-row logistic descent, 200,000 x 100",
        TALL,
        {
            "eout": contender(
                "eout", "GradientDescentClassifier", learning_rate=0.001, batch_size=1, **EPOCHS
            ),
            "scikit-learn": contender(
                SKLEARN,
                "SGDClassifier",
                loss="log_loss",
                penalty=None,
                learning_rate="constant",
                eta0=0.001,
                **EPOCHS,
            ),
        },
        objective,
        0.02,
    ),
]
