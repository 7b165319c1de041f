"""Does the interval hold the true error when rows were made from other rows, and are honest rows left alone?"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.distance import cdist

import eout
from eout.study.data.originals import find_originals
from eout.study.data.roles import Roles
from eout.study.options import Options
from eout.table.read import read_table

DRAWS = 200
FRESH_ROWS = 3000
HEADINGS = ("rows merged", "coverage", "stated error", "true error", "cross-validated", "no AUC")


def columns(X, y, **others):
    return {**{f"x{j}": values for j, values in enumerate(X.T)}, "y": y, **others}


def noise(rng, n_rows, share=0.5, n_columns=6):
    """Inputs that say nothing of the class, so that only memory can beat the baseline."""
    return rng.normal(size=(n_rows, n_columns)), rng.random(n_rows) < share


def copied(rng, fresh, change):
    X, y = noise(rng, FRESH_ROWS if fresh else 250)
    if fresh:
        return columns(X, y)
    order = rng.permutation(3 * len(y))
    return columns(np.vstack([X, change(rng, X, 1), change(rng, X, 2)])[order], np.tile(y, 3)[order])


def jitter(rng, X, _):
    return X + rng.normal(0, 0.05, X.shape)


def rounding(rng, X, digits):
    return X.round(digits)


def jittered_amounts(rng, fresh):
    values = rng.normal(size=(FRESH_ROWS if fresh else 250, 7))
    values = values if fresh else jitter(rng, rng.permutation(np.tile(values, (3, 1))), None)
    return columns(values[:, 1:], values[:, 0])


def restamped(rng, fresh):
    table = copied(rng, fresh, lambda rng, X, _: X)
    return table | {"seen": rng.uniform(0, 1000, len(table["y"]))}


def balanced(rng, fresh, make, share):
    """The rare class is filled up to the size of the other."""
    X, y = noise(rng, FRESH_ROWS if fresh else 400, share)
    if fresh:
        return columns(X, y)
    y[:5] |= y.sum() < 5
    made = make(rng, X[y], len(y) - 2 * y.sum())
    order = rng.permutation(len(y) + len(made))
    return columns(np.vstack([X, made])[order].round(4), np.r_[y, np.ones(len(made), bool)][order])


def resample(rng, X, n_rows):
    return X[rng.integers(len(X), size=n_rows)]


def resample_and_jitter(rng, X, n_rows):
    return jitter(rng, resample(rng, X, n_rows), None)


def smote(rng, X, n_rows):
    neighbors = cdist(X, X).argsort(axis=1)[:, 1:6]
    rows = rng.integers(len(X), size=n_rows)
    others = neighbors[rows, rng.integers(neighbors.shape[1], size=n_rows)]
    return X[rows] + rng.random((n_rows, 1)) * (X[others] - X[rows])


def rare(rng, fresh):
    return columns(*noise(rng, FRESH_ROWS if fresh else 600, 0.01))


def clusters(rng, n_clusters, flipped):
    cluster = rng.integers(n_clusters, size=600)
    X = rng.normal(size=(n_clusters, 4))[cluster] + rng.normal(0, 0.02, (600, 4))
    return columns(X, (cluster % 2 == 0) ^ (rng.random(600) < flipped))


def few_values(rng):
    X = rng.integers(0, [2, 3, 4, 5, 40], (600, 5))
    return columns(X, X[:, :4].sum(axis=1) % 2 == 0)


def one_hot(rng):
    X = np.eye(5)[rng.choice(5, (600, 4), p=[0.5, 0.2, 0.1, 0.1, 0.1])].reshape(600, -1)
    return columns(X, (X[:, 0] + X[:, 6] + X[:, 10] > 1) ^ (rng.random(600) < 0.02))


def catalogue(rng):
    """A few products sell most. Each has its own price and weight."""
    product, quantity = rng.zipf(1.3, 600) % 100, rng.geometric(0.6, 600)
    X = np.column_stack([product, quantity, rng.lognormal(3, 1, (100, 2)).round(2)[product]])
    return columns(X, X[:, 1] * X[:, 2] > 30)


def one_measurement(rng):
    X = rng.integers(0, [2, 3, 4, 5], (600, 4))
    return columns(X, X.sum(axis=1) % 2 == 0, amount=rng.lognormal(3, 1, 600))


def smooth_series(rng):
    shocks = rng.normal(size=(3, 900))
    X = lfilter([0.02], [1, -1.9, 0.9025], shocks)[:, 300:].T.round(3)
    return columns(X, X[:, 0] > X[:, 1])


def easy(rng):
    X, y = noise(rng, 600, 0.3, n_columns=2)
    return columns((X * np.where(y, 0.1, 1)[:, None] + 3 * y[:, None]).round(2), y)


SCORED = {
    "jittered copies": partial(copied, change=jitter),
    "jittered copies (RMSE)": jittered_amounts,
    "rounded copies": partial(copied, change=rounding),
    "copies with their own time": restamped,
    "SMOTE, 15% positives": partial(balanced, make=smote, share=0.15),
    "SMOTE, 3% positives": partial(balanced, make=smote, share=0.03),
    "2% positives copied up to balance": partial(balanced, make=resample, share=0.02),
    "10% positives jittered up to balance": partial(balanced, make=resample_and_jitter, share=0.1),
    "1% positives, no copies": rare,
}
HONEST = {
    "honest: 20 tight clusters": partial(clusters, n_clusters=20, flipped=0),
    "honest: 150 tight clusters, noisy classes": partial(clusters, n_clusters=150, flipped=0.15),
    "honest: few discrete values": few_values,
    "honest: one-hot columns": one_hot,
    "honest: orders from a catalogue": catalogue,
    "honest: discrete values and one measurement": one_measurement,
    "honest: smooth series": smooth_series,
    "honest: a tight class and a wide one": easy,
}
CASES = SCORED | HONEST


class Draw(NamedTuple):
    merged: bool
    covered: bool
    stated: float
    truth: float
    cross_validated: bool
    no_auc: bool


def draw(case, seed):
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    if case in HONEST:
        table = read_table(HONEST[case](rng))
        originals = find_originals(table, Roles.of(table, Options("y")))
        return Draw((originals != np.arange(table.n_rows)).any(), *[np.nan] * 5)
    table, fresh = CASES[case](rng, fresh=False), CASES[case](rng, fresh=True)
    if len(np.unique(table["y"])) == 1:
        table["y"][0] = True
    result = eout.learn(table, "y", models=["neighbors"], jobs=1)
    summary, predicted = result.to_dict(), result.model.predict(fresh)
    test, is_rate = summary["test"], summary["task"] == "classification"
    truth = np.mean(predicted != fresh["y"]) if is_rate else np.sqrt(np.mean((predicted - fresh["y"]) ** 2))
    return Draw(
        any(finding["code"] == "copied-rows" for finding in summary["findings"]),
        test["low"] <= truth <= test["high"],
        test["estimate"],
        truth,
        test["on"] == "cross-validation",
        is_rate and test["metrics"]["auc"]["estimate"] is None,
    )


def summarise(draws):
    means = zip(np.mean(draws, axis=0), (".1%", ".1%", ".3f", ".3f", ".1%", ".1%"), strict=True)
    return ["-" if np.isnan(mean) else format(mean, form) for mean, form in means]
