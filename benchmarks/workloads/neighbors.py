"""Nearest neighbours and local regression."""

import importlib
from functools import partial

import numpy as np

from benchmarks.workload import Workload

LIBRARIES = {"eout": "eout", "scikit-learn": "sklearn.neighbors", "intelex": "sklearnex.neighbors"}


def normal_rows(n_rows, n_queries, n_columns, dtype=np.float32):
    rows = np.random.default_rng(0).normal(size=(n_rows + n_queries, n_columns)).astype(dtype)
    return rows[:n_rows], rows[n_rows:]


def curved_sheet():
    """Sixteen columns that depend on three hidden ones, as the columns of real tables often do."""
    mixing = np.random.default_rng(1).normal(size=(3, 16))
    return tuple(np.tanh(rows @ mixing / 2) for rows in normal_rows(300_000, 50_000, 3))


def by_estimator(module, k, power, data):
    model = importlib.import_module(module).NearestNeighbors
    settings = {
        "n_neighbors": k,
        "p": power,
        "n_jobs": -1 if len(data[1]) > 300 else None,
    }
    return lambda: model(**settings).fit(data[0]).kneighbors(data[1])[1]


def by_faiss(k, power, data):
    import faiss

    metric = faiss.METRIC_L2 if power == 2 else faiss.METRIC_L1
    return lambda: faiss.knn(data[1], data[0], k, metric=metric)[1]


def by_scipy(k, power, data):
    from scipy.spatial import KDTree

    build = partial(KDTree, balanced_tree=False, compact_nodes=False)
    return lambda: build(data[0]).query(data[1], k, p=power, workers=-1)[1]


def by_pykdtree(k, power, data):
    from pykdtree.kdtree import KDTree

    return lambda: KDTree(data[0]).query(data[1], k)[1]


def mean_distance(power, data, rows):
    X, queries = data
    gaps = X[rows[:2000]].astype(np.float64) - queries[:2000, None]
    return np.linalg.norm(gaps, power, axis=2).mean()


def search(name, about, data, peers, k=10, power=2):
    """Build and query together."""
    ways = {library: partial(by_estimator, module) for library, module in LIBRARIES.items()}
    ways |= {"faiss": by_faiss, "scipy": by_scipy, "pykdtree": by_pykdtree}
    contenders = {peer: partial(ways[peer], k, power) for peer in ("eout", *peers)}
    return Workload(name, about, data, contenders, partial(mean_distance, power), 1e-5)


def within_radius(module, radius, data):
    model = importlib.import_module(module).NearestNeighbors(radius=radius, n_jobs=-1)
    return lambda: model.fit(data[0]).radius_neighbors(data[1])[1]


def radius_search(name, about, data, radius):
    """Only ours sorts each list. intelex hands this search to scikit-learn."""
    contenders = {peer: partial(within_radius, LIBRARIES[peer], radius) for peer in ("eout", "scikit-learn")}
    return Workload(name, about, data, contenders, lambda _, lists: -sum(map(len, lists)), 1e-5)


def labelled(n_rows, n_queries, n_columns):
    X, queries = normal_rows(n_rows, n_queries, n_columns, np.float64)
    labels = [(rows[:, 0] * rows[:, 1] + rows[:, 2] > 0).astype(int) for rows in (X, queries)]
    return X, labels[0], queries, labels[1]


def error_rate(data, predicted):
    return np.mean(predicted != data[3][: len(predicted)])


def classify_one(module, data):
    model = importlib.import_module(module).KNeighborsClassifier().fit(*data[:2])
    return lambda: model.predict(data[2][:1])


def classify(name, about, data, job):
    contenders = {library: partial(job, module) for library, module in LIBRARIES.items()}
    return Workload(name, about, data, contenders, error_rate, 0.0)


def noisy_wave(n_rows):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, n_rows)
    return x, np.sin(x) + 0.3 * rng.standard_t(3, n_rows)


def smooth_by_eout(data):
    from eout import LocallyWeightedRegression

    X = data[0][:, None]
    return lambda: LocallyWeightedRegression(span=0.2, robust_passes=3).fit(X, data[1]).predict(X)


def smooth_by_statsmodels(data):
    from statsmodels.nonparametric.smoothers_lowess import lowess

    return lambda: lowess(data[1], data[0], frac=0.2, it=3, return_sorted=False)


def smooth(name, n_rows):
    return Workload(
        name,
        f"Robust local lines through {n_rows:,} points, span 0.2",
        partial(noisy_wave, n_rows),
        {"eout": smooth_by_eout, "statsmodels": smooth_by_statsmodels},
        lambda data, fitted: np.mean((fitted - np.sin(data[0])) ** 2),
        1e-6,
    )


SCANS, TREES = ("scikit-learn", "intelex", "faiss"), ("scikit-learn", "intelex", "scipy", "pykdtree")

WORKLOADS = [
    search("wide", "10 neighbours of 10,000 in 50,000 x 64", partial(normal_rows, 50_000, 10_000, 64), SCANS),
    search(
        "tall", "10 neighbours of 200,000 in 1,000,000 x 3", partial(normal_rows, 10**6, 200_000, 3), TREES
    ),
    search(
        "manhattan",
        "10 Manhattan neighbours of 2,000 in 50,000 x 64",
        partial(normal_rows, 50_000, 2000, 64),
        SCANS,
        power=1,
    ),
    search(
        "line", "10 neighbours of 200,000 in 1,000,000 x 1", partial(normal_rows, 10**6, 200_000, 1), TREES
    ),
    search(
        "many-queries",
        "10 neighbours of 200,000 in 20,000 x 3",
        partial(normal_rows, 20_000, 200_000, 3),
        TREES,
    ),
    search("sheet", "10 neighbours of 50,000 in 300,000 x 16, on a curved sheet", curved_sheet, TREES),
    radius_search(
        "radius-wide",
        "about 1,000 rows near each of 2,000 in 20,000 x 64",
        partial(normal_rows, 20_000, 2000, 64),
        9.65,
    ),
    radius_search(
        "radius-tall",
        "about 1,000 rows near each of 5,000 in 100,000 x 3",
        partial(normal_rows, 100_000, 5000, 3),
        0.48,
    ),
    classify(
        "one-query", "Classify one row among 50,000 x 64", partial(labelled, 50_000, 1, 64), classify_one
    ),
    smooth("lowess", 5000),
]
