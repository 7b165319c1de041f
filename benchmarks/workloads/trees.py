"""Boosted trees and forests against their fastest peers, at equal settings."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workload import Workload, public_data

TEST_ROWS = 50_000


class Table(NamedTuple):
    X: Any
    y: Any
    test_X: Any
    test_y: Any
    categories: tuple[int, ...] = ()  # The columns that hold codes.


def cut(X: Any, y: Any, n_rows: int, categories: tuple[int, ...] = ()) -> Table:
    return Table(X[:n_rows].copy(), y[:n_rows].copy(), X[n_rows:].copy(), y[n_rows:].copy(), categories)


def numbers(n_rows: int, n_columns: int, classes: bool = True) -> Table:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows + TEST_ROWS, n_columns), np.float32)
    signal = (
        X[:, :12] @ rng.normal(0, 0.4, 12) + X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) - 0.8
    )
    y = signal + rng.logistic(size=len(X))
    return cut(X, (y > 0).astype(np.int8) if classes else y, n_rows)


def letters() -> Table:
    cells = np.loadtxt(public_data("tables", "letter.csv"), str, delimiter=",", skiprows=1)
    return cut(cells[:, 1:].astype(np.float32), np.unique(cells[:, 0], return_inverse=True)[1], 16_000)


def categories(levels: tuple[int, ...]) -> Table:
    rng = np.random.default_rng(0)
    n = 100_000 + TEST_ROWS
    codes = [(count * rng.random(n) ** 2).astype(int) for count in levels]
    X = np.column_stack([*codes, rng.normal(size=(n, 4))]).astype(np.float32)
    signal = sum(rng.normal(0, 0.5, count)[code] for count, code in zip(levels, codes, strict=True))
    y = signal + X[:, -1] * X[:, -2] + rng.logistic(size=n) > 0
    return cut(X, y.astype(np.int8), 100_000, tuple(range(len(levels))))


def booster(library: str, table: Table, leaves: int = 31, depth: int | None = None) -> Any:
    """Return 100 rounds at a rate of 0.1, on 255 bins with an L2 penalty, as each library spells it."""
    # With many classes XGBoost and intelex double the Hessian, so the same steps take twice the rate and penalty.
    # Theirs is the penalty of 1, because intelex's classifier ignores any other.
    twice = 2 if table.y.max() > 1 else 1
    columns, l2 = list(table.categories), 1 / twice
    if library in ("eout", "scikit-learn"):
        return import_module(
            "eout" if library == "eout" else "sklearn.ensemble"
        ).HistGradientBoostingClassifier(
            max_leaf_nodes=leaves,
            max_depth=depth,
            l2_regularization=l2,
            early_stopping=False,
            categorical_features=columns or None,
        )
    if library == "lightgbm":
        model = import_module("lightgbm").LGBMClassifier(
            num_leaves=leaves, max_depth=depth or -1, reg_lambda=l2, verbose=-1
        )
        model.fit = partial(model.fit, categorical_feature=columns or "auto")
        return model
    if library == "xgboost":
        kinds = ["c" if column in columns else "q" for column in range(table.X.shape[1])]
        growth = (
            {"max_depth": depth}
            if depth
            else {"max_depth": 0, "max_leaves": leaves, "grow_policy": "lossguide"}
        )
        return import_module("xgboost").XGBClassifier(
            n_estimators=100,
            learning_rate=0.1 * twice,
            max_bin=255,
            enable_categorical=True,
            feature_types=kinds,
            **growth,
        )
    depth = depth or leaves.bit_length()
    if library == "catboost":
        # One Newton step a leaf and no combined categories, like the others. Its defaults take much longer.
        plain = {"leaf_estimation_iterations": 1, "max_ctr_complexity": 1, "random_strength": 0}
        quiet = {"verbose": False, "allow_writing_files": False}
        return import_module("catboost").CatBoostClassifier(
            100, 0.1, depth, l2, cat_features=columns or None, **plain, **quiet
        )
    return import_module("daal4py.sklearn.ensemble").GBTDAALClassifier(
        max_iterations=100,
        max_tree_depth=depth,
        shrinkage=0.1 * twice,
        min_observations_in_leaf_node=20,
    )


def forest(library: str, table: Table) -> Any:
    module = {"eout": "eout", "intelex": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble"}[library]
    kind = "Regressor" if table.y.dtype.kind == "f" else "Classifier"
    return getattr(import_module(module), f"RandomForest{kind}")(random_state=0, n_jobs=-1)


def inputs(model: Any, table: Table, X: Any) -> Any:
    """CatBoost takes categories only from columns of whole numbers."""
    if table.categories and type(model).__name__ == "CatBoostClassifier":
        return import_module("pandas").DataFrame(X).astype(dict.fromkeys(table.categories, int))
    return X


def fitting(make: Callable[..., Any], library: str, table: Table) -> Callable[[], Any]:
    model = make(library, table)
    X = inputs(model, table, table.X)
    return lambda: (model.fit(X, table.y), model)[1]


def predicting(make: Callable[..., Any], n_rows: int, library: str, table: Table) -> Callable[[], Any]:
    model = fitting(make, library, table)()
    X = inputs(model, table, table.test_X[:n_rows])
    # The boosters' own entry points skip the checks of their scikit-learn wrappers.
    predict = model.predict_proba
    if library in ("lightgbm", "xgboost"):
        predict = model.booster_.predict if library == "lightgbm" else model.get_booster().inplace_predict
    return lambda: (predict(X), model)[1]


def held_out_loss(table: Table, model: Any, brier: bool = False) -> float:
    """Return log loss, or for forests, whose probabilities may be 0, the squared error."""
    X = inputs(model, table, table.test_X)
    if table.y.dtype.kind == "f":
        return np.mean((model.predict(X) - table.test_y) ** 2)
    chances = model.predict_proba(X)
    truth = np.eye(chances.shape[1], dtype=bool)[table.test_y]
    return ((chances - truth) ** 2).sum(axis=1).mean() if brier else -np.log(chances[truth]).mean()


BOOSTERS = "eout", "lightgbm", "xgboost", "catboost", "scikit-learn", "intelex"
FORESTS = "eout", "intelex", "scikit-learn"


def workload(
    name: str, about: str, data: Any, make: Any, libraries: tuple[str, ...], predict: int = 0
) -> Workload:
    job = partial(predicting, make, predict) if predict else partial(fitting, make)
    loss = partial(held_out_loss, brier=make is forest)
    return Workload(name, about, data, {library: partial(job, library) for library in libraries}, loss, 0.01)


huge, large, medium, small = (partial(numbers, n_rows, 28) for n_rows in (1_000_000, 200_000, 50_000, 10_000))
depth_six = partial(
    booster, leaves=64, depth=6
)  # Every library can limit depth, but not all can limit leaves.
hundreds = partial(categories, (5, 10, 20, 50, 100, 150, 200, 250) * 2)
thousands = partial(categories, (10, 100, 300, 1000, 2000))
regression = partial(numbers, 5000, 20, False)

WORKLOADS = [
    workload("boost", "100 trees of depth 6, 200,000 x 28", large, depth_six, BOOSTERS),
    workload("boost-huge", "100 trees of depth 6, 1,000,000 x 28", huge, depth_six, BOOSTERS),
    # intelex takes no categories, and scikit-learn none with over 255 levels.
    workload(
        "boost-categories", "100 trees, 100,000 x 20, up to 250 levels", hundreds, booster, BOOSTERS[:5]
    ),
    workload("boost-levels", "100 trees, 100,000 x 9, up to 2,000 levels", thousands, booster, BOOSTERS[:4]),
    workload(
        "boost-predict", "100 trees of depth 6 predict 50,000 rows", medium, depth_six, BOOSTERS, TEST_ROWS
    ),
    workload("boost-predict-row", "100 trees of depth 6 predict one row", small, depth_six, BOOSTERS, 1),
    workload("forest", "forest of 100 trees, 50,000 x 28", medium, forest, FORESTS),
    workload("forest-classes", "forest of 100 trees, 26 classes, 16,000 x 16", letters, forest, FORESTS),
    workload("forest-regression", "regression forest, 5,000 x 20", regression, forest, FORESTS),
    workload("forest-predict", "forest of 100 trees predicts 50,000 rows", small, forest, FORESTS, TEST_ROWS),
]
