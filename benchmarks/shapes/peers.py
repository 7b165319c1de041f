"""Thin adapters for peers with another interface, and our stand-ins for estimators that no peer has."""

import numpy as np


class Options:
    def __init__(self, **options):
        vars(self).update(options)


class FaissNeighbors(Options):
    def fit(self, X, y=None):
        self.rows = np.ascontiguousarray(X, np.float32)
        return self

    def kneighbors(self, X):
        import faiss

        squares, rows = faiss.knn(np.ascontiguousarray(X, np.float32), self.rows, 5)
        return np.sqrt(squares), rows


class TreeNeighbors(Options):
    def fit(self, X, y=None):
        from pykdtree.kdtree import KDTree

        self.tree = KDTree(np.ascontiguousarray(X))
        return self

    def kneighbors(self, X):
        return self.tree.query(np.ascontiguousarray(X), 5)


class FaissKMeans(Options):
    def fit(self, X, y=None):
        import faiss

        self.model = faiss.Kmeans(X.shape[1], self.n_clusters, seed=self.random_state)
        self.model.train(np.ascontiguousarray(X, np.float32))
        self.cluster_centers_, self.labels_ = self.model.centroids, self.predict(X)
        return self

    def predict(self, X):
        return self.model.assign(np.ascontiguousarray(X, np.float32))[1]


class LocalLines(Options):
    """scikit-learn finds each neighbourhood, and NumPy solves them all at once."""

    def fit(self, X, y):
        from sklearn.neighbors import NearestNeighbors

        self.X, self.y = np.asarray(X, np.float64), y
        self.search = NearestNeighbors(n_neighbors=int(self.span * len(y))).fit(self.X)
        return self

    def predict(self, X):
        X = np.asarray(X, np.float64)
        distances, rows = self.search.kneighbors(X)
        terms = np.dstack([np.ones(rows.shape), self.X[rows] - X[:, None]])
        weighted = terms.mT * ((1 - (distances / distances[:, -1:]) ** 3) ** 3)[:, None]
        gram = weighted @ terms + 1e-9 * np.eye(terms.shape[2])
        return np.linalg.solve(gram, weighted @ self.y[rows, None])[:, 0, 0]


class Pocket(Options):
    """The textbook's pocket algorithm, one class against the rest."""

    def fit(self, X, y):
        self.classes_, codes = np.unique(y, return_inverse=True)
        X = X if hasattr(X, "tocsr") else np.asarray(X)
        positives = range(len(self.classes_)) if len(self.classes_) > 2 else [1]
        lines = [self.best_line(X, codes == positive) for positive in positives]
        self.coef_, self.intercept_ = map(np.array, zip(*lines, strict=True))
        return self

    def best_line(self, X, is_positive):
        rng, weights, bias, fewest = np.random.default_rng(0), np.zeros(X.shape[1], X.dtype), 0, np.inf
        for _ in range(self.max_updates + 1):
            wrong = np.flatnonzero((X @ weights > -bias) != is_positive)
            if len(wrong) < fewest:
                fewest, pocket = len(wrong), (weights, bias)
            if not len(wrong):
                break
            at = wrong[rng.integers(len(wrong))]
            sign, row = 1 if is_positive[at] else -1, X[at].toarray()[0] if hasattr(X, "tocsr") else X[at]
            weights, bias = weights + sign * row, bias + sign
        return pocket

    def predict(self, X):
        from sklearn.utils import check_array

        scores = check_array(X, accept_sparse=True) @ self.coef_.T + self.intercept_
        return self.classes_[scores.argmax(axis=1) if len(self.coef_) > 1 else (scores[:, 0] > 0).astype(int)]


def digit_features(image_shape):
    from sklearn.preprocessing import FunctionTransformer

    def measure(X):
        images = X.reshape(len(X), *image_shape)
        gaps = np.abs(images - images[:, ::-1]) + np.abs(images - images[:, :, ::-1])
        return np.column_stack([(X.mean(axis=1) + 1) / 2, -4 * gaps.mean(axis=(1, 2))])

    return FunctionTransformer(measure, validate=True)


def search_for_k(kind, n_neighbors, weights):
    from sklearn import neighbors
    from sklearn.model_selection import GridSearchCV

    grid = {"n_neighbors": n_neighbors, "weights": [weights]}
    return GridSearchCV(getattr(neighbors, kind)(), grid, cv=3)


def search_for_penalty(kind, parameter):
    from sklearn import linear_model
    from sklearn.impute import SimpleImputer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    steps = [("fill", SimpleImputer()), ("scale", StandardScaler()), ("fit", getattr(linear_model, kind)())]
    return GridSearchCV(Pipeline(steps), {f"fit__{parameter}": np.logspace(-3, 3, 4)})


def numbered_classes(**options):
    """XGBoost, which takes no labels but 0, 1, 2 and so on."""
    from xgboost import XGBClassifier

    class Numbered(Options):
        def fit(self, X, y):
            self.classes_, codes = np.unique(y, return_inverse=True)
            self.model = XGBClassifier(**options).fit(X, codes)
            return self

        def predict(self, X):
            return self.classes_[self.model.predict(X)]

    return Numbered()
