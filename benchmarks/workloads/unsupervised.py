"""k-means and independent components."""

import importlib
from functools import partial

import numpy as np

from benchmarks.workload import Workload

STEPS = 30


def groups(n_rows, n_columns, k, spread=1.0):
    """Overlapping groups, on which Lloyd's iteration keeps moving rows, and k of the rows to start from."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(k, n_columns))[rng.integers(k, size=n_rows)] * spread
    X += rng.normal(size=X.shape)
    return X, X[:k].copy()


def texts(n_rows=20_000, n_words=10_000, k=20):
    from scipy import sparse

    rng = np.random.default_rng(0)
    topics = rng.integers(k, size=(n_rows, 1)) * (rng.random((n_rows, 60)) < 0.5)
    words = ((n_words ** rng.random((n_rows, 60))).astype(np.int32) + 499 * topics) % n_words
    X = sparse.csr_matrix((np.full(words.size, 60**-0.5), words.ravel(), np.arange(n_rows + 1) * 60))
    X.sum_duplicates()
    return X, X[:k].toarray()


def kmeans(module, same_start, data, **options):
    X, start = data
    if same_start:
        options.update(init=start, max_iter=STEPS, tol=0)
    model = importlib.import_module(module).KMeans(len(start), random_state=0, **options)
    return lambda: model.fit(X).cluster_centers_


def faiss_kmeans(same_start, data):
    import faiss

    X, start = (array.astype(np.float32) for array in data)
    options = {"niter": STEPS, "max_points_per_centroid": len(X)} if same_start else {}

    def fit():
        model = faiss.Kmeans(X.shape[1], len(start), seed=0, **options)
        model.train(X, init_centroids=start if same_start else None)
        model.assign(X)  # The others label every row too.
        return model.centroids

    return fit


def inertia(data, centers):
    from sklearn.metrics import pairwise_distances_argmin_min

    return np.square(pairwise_distances_argmin_min(data[0], centers.astype(np.float64))[1]).sum()


def fitting(name, about, data, same_start, is_dense=True):
    contenders = {
        "eout": partial(kmeans, "eout", same_start),
        "scikit-learn": partial(kmeans, "sklearn.cluster", same_start),
        "scikit-learn elkan": partial(kmeans, "sklearn.cluster", same_start, algorithm="elkan"),
        "intelex": partial(kmeans, "sklearnex.cluster", same_start),
    }
    if is_dense:
        contenders["faiss"] = partial(faiss_kmeans, same_start)
    how = f"{STEPS} steps from the same start" if same_start else "default starts"
    return Workload(name, f"k-means, {about}, {how}", data, contenders, inertia, 1e-3)


def labelling(module, data):
    X, start = data
    model = importlib.import_module(module).KMeans(len(start), init=start, max_iter=1).fit(X[:5000])
    return lambda: (model.cluster_centers_, model.predict(X))


def mixture(n_rows, n_sources, seed=0):
    """Laplace, uniform, Student and two-valued sources in turn, mixed at random."""
    rng = np.random.default_rng(seed)
    draws = (
        rng.laplace,
        partial(rng.uniform, -1, 1),
        partial(rng.standard_t, 5),
        partial(rng.choice, [-1.0, 1.0]),
    )
    sources = np.column_stack([draws[source % 4](size=n_rows) for source in range(n_sources)])
    mixing = rng.normal(size=(n_sources, n_sources))
    return sources / sources.std(axis=0) @ mixing.T, mixing


def amari(data, unmixing):
    """Return 0 if the unmixing undoes the mixing up to order and scale, and at most 1."""
    P = np.abs(unmixing @ data[1])
    excess = sum((P.sum(axis=axis) / P.max(axis=axis) - 1).sum() for axis in (0, 1))
    return excess / (2 * len(P) * (len(P) - 1))


def fastica(module, data, **options):
    model = importlib.import_module(module).FastICA(random_state=0, **options)
    return lambda: model.fit(data[0]).components_


def picard(data):
    from picard import picard

    def fit():
        whitening, rotation, _ = picard(data[0].T, ortho=True, extended=True, tol=1e-4, random_state=0)
        return rotation @ whitening

    return fit


ICA = {
    "eout": partial(fastica, "eout"),
    "scikit-learn": partial(fastica, "sklearn.decomposition"),
    "scikit-learn eigh": partial(fastica, "sklearn.decomposition", whiten_solver="eigh"),
    "picard": picard,
}
WIDE, NARROW = partial(groups, 300_000, 32, 64), partial(groups, 1_000_000, 3, 8, 2.0)
WORKLOADS = [
    fitting("kmeans-wide", "300,000 x 32, k = 64", WIDE, True),
    fitting("kmeans-narrow", "1,000,000 x 3, k = 8", NARROW, True),
    fitting("kmeans-narrow-default", "1,000,000 x 3, k = 8", NARROW, False),
    fitting("kmeans-sparse", "20,000 sparse texts, k = 20", texts, False, is_dense=False),
    Workload(
        "kmeans-predict",
        "the nearest of 64 centres, 300,000 x 32",
        WIDE,
        {
            name: partial(labelling, module)
            for name, module in [
                ("eout", "eout"),
                ("scikit-learn", "sklearn.cluster"),
                ("intelex", "sklearnex.cluster"),
            ]
        },
        lambda data, answer: np.square(data[0] - answer[0][answer[1]]).sum(),
        1e-6,
    ),
    Workload("ica", "FastICA, 200,000 x 32", partial(mixture, 200_000, 32), ICA, amari, 0.01),
]
