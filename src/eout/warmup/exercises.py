"""Small jobs that between them reach every kernel. Shapes are just large enough to choose the larger methods."""

import importlib.util
import tempfile
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

import eout
from eout.study.families.ladder import MODEL_NAMES
from eout.warmup.precompile import made_up, precompile

CLASSES = (2, 3)
WIDE, TALL, LARGE = (20, 300), (2100, 3), (70_000, 30)


def boosting() -> None:
    precompile(eout.HistGradientBoostingClassifier(max_iter=2), classes=CLASSES)
    precompile(eout.HistGradientBoostingRegressor(max_iter=2), shape=TALL)
    precompile(eout.HistGradientBoostingRegressor(loss="absolute_error", early_stopping=True, max_iter=2))
    X, y = made_up()
    for dtype in np.float64, np.float32:
        codes = np.abs(X).round().astype(dtype)
        eout.HistGradientBoostingRegressor(categorical_features=[0], max_iter=2).fit(codes, y).predict(codes)
    if importlib.util.find_spec("dask"):
        import dask
        import dask.array as da

        with dask.config.set(scheduler="threads"):
            eout.HistGradientBoostingRegressor(loss="absolute_error", max_iter=2).fit(da.from_array(X), y)


def trees() -> None:
    precompile(eout.DecisionTreeRegressor(ccp_alpha=0.01), eout.BaggingRegressor(n_estimators=2))
    precompile(eout.RandomForestClassifier(2, oob_score=True), classes=CLASSES)
    by_gini = eout.AdaBoostClassifier(eout.DecisionTreeClassifier(max_depth=1), n_estimators=2)
    precompile(eout.AdaBoostClassifier(n_estimators=2), by_gini, eout.DecisionStump(), classes=(2, 3, 20))
    X, y = made_up(200, 2, 3)
    eout.AdaBoostClassifier(n_estimators=2).fit(X.round(), y)
    eout.RandomForestRegressor(8).fit(X, y).predict(X)
    words = csr_array(X * (X > 2))
    eout.DecisionTreeRegressor().fit(words, y).predict(words)
    for max_bins in None, 255:
        eout.DecisionTreeRegressor(criterion="absolute_error", max_bins=max_bins).fit(X, y)


def neighbors() -> None:
    for shape in (60, 1), (60, 4):
        precompile(eout.KNeighborsRegressor(), eout.LocallyWeightedRegression(robust_passes=1), shape=shape)
    precompile(eout.KNeighborsClassifierCV(n_neighbors=5), classes=(3,))
    precompile(eout.NearestNeighbors())
    eout.NearestNeighbors().fit(csr_array(np.eye(300))).kneighbors()
    X = made_up(4100, 16)[0]
    eout.NearestNeighbors().fit(X).kneighbors(X[:64])
    for rows in X[:200], X[:200].astype(np.float32):
        for distance in {"p": 3}, {"metric": "gower"}:
            eout.NearestNeighbors(**distance).fit(rows).kneighbors(rows)


def least_squares() -> None:
    for shape in (60, 4), WIDE:
        precompile(eout.LinearRegression(), eout.Ridge(), eout.RidgeCV(), eout.Lasso(0.1), shape=shape)
    precompile(eout.LinearRegression(), collinear=True)
    precompile(eout.LinearRegression(), shape=LARGE)
    precompile(eout.Ridge(), shape=(400, 300))
    precompile(eout.LassoCV(alphas=2, cv=2), eout.BestSubsetRegressor(3), shape=(60, 8))


def features() -> None:
    precompile(eout.PolynomialBasis(), eout.MeanNormalizer(), eout.IntensitySymmetry())


def linear_classifiers() -> None:
    precompile(eout.LogisticRegression(max_iter=1), classes=(2,), shape=LARGE)
    precompile(eout.Perceptron(max_iter=1), classes=CLASSES, shape=(8000, 120))
    for shape in (60, 4), WIDE:
        precompile(eout.LogisticRegression(max_iter=3), classes=CLASSES, shape=shape)
    precompile(eout.LogisticRegression(l1_ratio=1, max_iter=2), eout.Perceptron(max_iter=2), classes=CLASSES)
    precompile(
        eout.PocketPerceptron(max_iter=2),
        eout.GradientDescentClassifier(batch_size=1, max_iter=2),
        classes=(2,),
    )
    precompile(
        eout.GradientDescentRegressor(max_iter=2), eout.GradientDescentRegressor(batch_size=1, max_iter=2)
    )


def kernel_machines() -> None:
    precompile(eout.SVC(), eout.SVC(kernel="poly"), classes=(2,))
    precompile(eout.KernelRidge(kernel="rbf"))
    words = csr_array(np.eye(300))
    eout.SVC().fit(words, np.arange(300) % 2).predict(words)
    eout.SVC(tol=0.5).fit(*made_up(3100, 2, 2))


def clusters() -> None:
    precompile(eout.KMeans(3, max_iter=3), eout.FastICA(max_iter=3))
    precompile(eout.KMeans(2, max_iter=1), shape=(1100, 120))
    for dtype in np.float64, np.float32:  # A row halfway between two centres is settled by another kernel.
        eout.KMeans(2).fit(np.array([[0], [2]], dtype)).predict(np.array([[1]], dtype))


def studies() -> None:
    X, y = made_up(150, 2)
    table = {"a": X[:, 0], "b": X[:, 1], "kind": np.array(list("pqr"))[np.arange(len(X)) % 3]}
    for target in y, y > 0, np.digitize(y, [-0.5, 0.5]):
        with tempfile.TemporaryDirectory() as folder:
            eout.learn({**table, "y": target}, "y", models=MODEL_NAMES, folds=2, out=folder)
            eout.load(folder).explain(table)
    eout.learn({**table, "y": y}, "y", models=["boosting"], folds=2).model.predict(
        {"a": 0, "b": 0, "kind": "p"}
    )
    eout.learn({"day": np.arange(len(y)), "y": y}, "y", time="day", models=["linear"])
    eout.cluster(table)


def special_studies() -> None:
    X, y = made_up(150, 2)
    table = {"a": X[:, 0], "b": X[:, 1], "y": y}
    eout.learn(table, "y", prefer="readable", folds=1)
    words = np.array(["poor", "plain", "fine"])[np.digitize(X, [-0.5, 0.5])]
    reviews = [
        f"the room was {room} and the food was {food} on day {i}" for i, (room, food) in enumerate(words)
    ]
    for target in y, y > 0, np.digitize(y, [-0.5, 0.5]), (np.arange(len(y)) % 8).astype(str):
        eout.learn({"review": reviews, "y": target}, "y", type={"review": "text"}, folds=1)
    sales = {"day": np.arange(len(y)) // 2, "shop": np.tile(["p", "q"], len(y) // 2), "y": 10 + y}
    eout.learn(sales, "y", time="day", series="shop", horizon=2, folds=1)
    X, y = made_up(60, 400)
    eout.learn(X, y, folds=1)


# The longest come first, and studies last, since they share their kernels with all the others.
EXERCISES: dict[str, Callable[[], None]] = {
    exercise.__name__.replace("_", " "): exercise
    for exercise in (
        neighbors,
        boosting,
        trees,
        linear_classifiers,
        least_squares,
        clusters,
        kernel_machines,
        features,
        special_studies,
        studies,
    )
}
