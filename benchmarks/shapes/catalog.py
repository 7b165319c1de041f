"""Every public estimator: its settings, its peers, and the sizes at which they answer within about a second."""

import random
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from benchmarks.shapes.data import MANY_CLASSES, SHAPES, SMALL

DENSE = SHAPES.keys() - {"sparse"}
NARROW = DENSE - {"wide"}
PEERS = "benchmarks.shapes.peers"
SPREAD = 1.5  # A drawn count of rows or columns is within this factor of the usual one.


@dataclass(frozen=True)
class Peer:
    """One way to do the job. The first word of the label names the library, which gets a process."""

    label: str
    maker: str  # A module, if the class has the estimator's name, or else "module:name".
    options: dict[str, Any] = field(default_factory=dict)
    shapes: Collection[str] = tuple(SHAPES)
    shares_options: bool = True  # Whether it takes the estimator's options as well.


@dataclass(frozen=True)
class Entry:
    name: str
    task: str  # "classes", "numbers", "clusters", "sources", "neighbours" or "features".
    peers: list[Peer]
    scale: float = 1  # For the rows of the large shapes, and the columns of the wide one.
    options: dict[str, Any] = field(default_factory=dict)
    by_shape: dict[str, dict[str, Any]] = field(default_factory=dict)  # Further options.
    sizes: dict[str, tuple[int, int] | None] = field(default_factory=dict)  # None leaves a shape out.
    tolerance: float = 0.01
    is_lazy: bool = False  # The first query does the work of fitting, so "fit" is timed with one batch.
    n_seeds: int = 1  # Where time and loss hang on the start, "fit" is one fit for each seed.
    races_stand_in: bool = False  # No library has this estimator, so we wrote or assembled its peer.
    has_fixed_columns: bool = False

    def size(self, shape: str, seed: int) -> tuple[int, int]:
        rng, usual = random.Random(f"{seed} {self.name} {shape}"), self.usual_size(shape)
        rows, columns = (max(2, round(count * SPREAD ** rng.uniform(-1, 1))) for count in usual)
        return rows, usual[1] if self.has_fixed_columns else columns

    def usual_size(self, shape: str) -> tuple[int, int] | None:
        if shape == "classes" and self.task not in ("classes", "clusters"):
            return None
        if shape in self.sizes:
            return self.sizes[shape]
        rows, columns = SHAPES[shape]
        if shape == "wide":
            return rows, max(1009, int(columns * self.scale) | 1)
        return rows if shape in SMALL else int(rows * self.scale) | 1, columns

    def contenders(self, shape: str) -> list[str]:
        return ["eout", *(peer.label for peer in self.peers if shape in peer.shapes)]

    def peer(self, label: str) -> Peer:
        return next(peer for peer in (Peer("eout", "eout"), *self.peers) if peer.label == label)


def sklearn(maker: str, variant: str = "", shapes: Collection[str] = SHAPES, **options: Any) -> Peer:
    return Peer(f"scikit-learn {variant}".strip(), f"sklearn.{maker}", options, shapes)


def intelex(maker: str, shapes: Collection[str] = DENSE, **options: Any) -> Peer:
    """On sparse rows most of its estimators hand over to scikit-learn."""
    return Peer("intelex", f"sklearnex.{maker}", options, shapes)


def unlike(label: str, maker: str, shapes: Collection[str] = SHAPES, **options: Any) -> Peer:
    """A peer whose options are spelled its own way."""
    return Peer(label, maker, options, shapes, shares_options=False)


def both(stem: str) -> list[tuple[str, str, str]]:
    return [
        (f"{stem}{kind}", task, kind) for kind, task in (("Classifier", "classes"), ("Regressor", "numbers"))
    ]


NO_SPARSE = {"sparse": None}
LINEAR = sklearn("linear_model")
LEAST_SQUARES = [intelex("linear_model", NARROW), LINEAR]  # On wide rows intelex takes many minutes.
PENALTIES = {"alphas": [0.01, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4]}
L1 = {"options": {"alpha": 0.02}, "by_shape": {"wide": {"alpha": 0.2}, "sparse": {"alpha": 3e-4}}}
EPOCHS = {"max_iter": 5, "tol": None}
SGD = {"penalty": None, "learning_rate": "constant", "eta0": 1e-4, **EPOCHS}
DESCENT = {"learning_rate": 1e-4, "batch_size": 1, **EPOCHS}


def lasso_peers(l1_ratio: float) -> list[Peer]:
    return [
        sklearn("linear_model", "gram", NARROW, precompute=True),
        LINEAR,
        intelex("preview.linear_model"),
        Peer("glum", "glum:GeneralizedLinearRegressor", {"l1_ratio": l1_ratio}, ["frame"]),
    ]


LINEAR_MODELS = [
    Entry("LinearRegression", "numbers", LEAST_SQUARES, 2, sizes={"sparse": (24_001, 2003)}),
    Entry("Ridge", "numbers", LEAST_SQUARES, 2),
    Entry("RidgeCV", "numbers", [LINEAR], 1, PENALTIES, sizes={"sparse": (1201, 20_011)}),
    Entry("RidgeClassifier", "classes", [LINEAR], 2),
    Entry("Lasso", "numbers", lasso_peers(1), 2, **L1),
    Entry("ElasticNet", "numbers", lasso_peers(0.5), 2, **L1),
    Entry(
        "LassoCV",
        "numbers",
        [sklearn("linear_model", "threads", SHAPES.keys() - SMALL, n_jobs=-1), LINEAR],
        0.5,
        by_shape={shape: {"alphas": 15, "eps": 0.05, "cv": 3} for shape in ("wide", "sparse")},
    ),
    Entry(
        "BestSubsetRegressor",
        "numbers",
        [unlike("scikit-learn", "sklearn.linear_model:OrthogonalMatchingPursuit", n_nonzero_coefs=5)],
        2,
        {"method": "forward"},  # Greedy, as the peer is.
        sizes=NO_SPARSE,
    ),
    Entry(
        "LogisticRegression",
        "classes",
        [
            intelex("linear_model"),
            LINEAR,
            sklearn("linear_model", "newton", NARROW - {"classes"}, solver="newton-cholesky"),
            sklearn("linear_model", "liblinear", ["tiny", "sparse"], solver="liblinear"),
        ],
    ),
    Entry(
        "LogisticRegressionCV", "classes", [intelex("preview.linear_model"), LINEAR], 0.2, {"Cs": 5, "cv": 3}
    ),
    Entry("Perceptron", "classes", [sklearn("linear_model", n_jobs=-1)], tolerance=0.25),
    Entry(
        "PocketPerceptron",
        "classes",
        [Peer("numpy", f"{PEERS}:Pocket")],
        0.5,
        {"max_updates": 100},
        races_stand_in=True,
        tolerance=0.25,
    ),
    Entry(
        "GradientDescentRegressor",
        "numbers",
        [unlike("scikit-learn", "sklearn.linear_model:SGDRegressor", **SGD)],
        options=DESCENT,
    ),
    Entry(
        "GradientDescentClassifier",
        "classes",
        [unlike("scikit-learn", "sklearn.linear_model:SGDClassifier", loss="log_loss", n_jobs=-1, **SGD)],
        options=DESCENT,
    ),
]

IMAGES = {
    "tiny": (5, 7),
    "wide": (61, 97),
    "tall": (9, 11),
    "float32": (15, 17),
    "frame": (9, 11),
    "row": (15, 17),
}
TRANSFORMERS = [
    Entry("MeanNormalizer", "features", [sklearn("preprocessing:StandardScaler")], 2, sizes=NO_SPARSE),
    Entry(
        "PolynomialBasis",
        "features",
        [sklearn("preprocessing:PolynomialFeatures", include_bias=False)],
        0.2,
        sizes={"wide": (101, 401), **NO_SPARSE},
    ),
    Entry(
        "IntensitySymmetry",
        "features",
        [Peer("scikit-learn", f"{PEERS}:digit_features")],
        by_shape={shape: {"image_shape": image} for shape, image in IMAGES.items()},
        sizes={shape: (SHAPES[shape][0], h * w) for shape, (h, w) in IMAGES.items()} | NO_SPARSE,
        races_stand_in=True,
        has_fixed_columns=True,
    ),
]

SEARCHES = [intelex("neighbors"), sklearn("neighbors"), sklearn("neighbors", "threads", ["tall"], n_jobs=-1)]
SEARCH_SIZES = {"tall": (60_013, 4), "wide": SHAPES["wide"]}
NEIGHBOURS = [
    Entry(
        "NearestNeighbors",
        "neighbours",
        [
            Peer("pykdtree", f"{PEERS}:TreeNeighbors", shapes=["tiny", "tall", "row"]),
            Peer("faiss", f"{PEERS}:FaissNeighbors", shapes=DENSE - {"tall"}),
            *SEARCHES,
        ],
        0.2,
        sizes=SEARCH_SIZES,
        tolerance=1e-4,
        is_lazy=True,
    ),
    *(
        Entry(name, task, SEARCHES, 0.2, sizes=SEARCH_SIZES, is_lazy=True)
        for name, task, _ in both("KNeighbors")
    ),
    *(
        Entry(
            f"{name}CV",
            task,
            [Peer("scikit-learn", f"{PEERS}:search_for_k", {"kind": name})],
            0.1,
            {"n_neighbors": [1, 5, 11, 23], "weights": "uniform"},
            sizes={"tall": (12_007, 4)},
            races_stand_in=True,
            tolerance=0.05,
        )
        for name, task, _ in both("KNeighbors")
    ),
    Entry(
        "LocallyWeightedRegression",
        "numbers",
        [Peer("scikit-learn", f"{PEERS}:LocalLines")],
        options={"span": 0.05, "standardize": False},
        by_shape={"tiny": {"span": 0.5}, "tall": {"span": 0.01}},
        sizes={"tall": (12_007, 2), "float32": (3001, 11), "frame": (4001, 5), "wide": None, **NO_SPARSE},
        races_stand_in=True,
        is_lazy=True,
    ),
]

KERNELS = [
    Entry(
        "SVC",
        "classes",
        [intelex("svm", SHAPES), sklearn("svm", "", [*SMALL, "wide", "classes", "sparse"])],
        0.1,
    ),
    Entry(
        "KernelRidge",
        "numbers",
        [sklearn("kernel_ridge")],
        0.06,
        {"kernel": "rbf"},
        sizes={"tall": (3701, 5)},
    ),
]

SEED, ALL_CORES = {"random_state": 0}, {"n_jobs": -1}
BOOSTING = {"max_iter": 50, "early_stopping": False}
XGBOOST = {
    "n_estimators": 50,
    "learning_rate": 0.1,
    "max_depth": 0,
    "max_leaves": 31,
    "grow_policy": "lossguide",
}
XGBOOSTS = {"Classifier": f"{PEERS}:numbered_classes", "Regressor": "xgboost:XGBRegressor"}
# These two cannot limit leaves, so they get the depth that gives 32.
INTELEX = {"max_iterations": 50, "max_tree_depth": 5, "min_observations_in_leaf_node": 20}
CATBOOST = {
    "iterations": 50,
    "depth": 5,
    "learning_rate": 0.1,
    "leaf_estimation_iterations": 1,
    "random_strength": 0,
    "verbose": False,
    "allow_writing_files": False,
}
FEW_WORDS = {"sparse": (3001, 5003)}


def on_threads(maker: str) -> list[Peer]:
    """Threads slow scikit-learn's small jobs down."""
    return [
        sklearn(maker, "threads", SHAPES.keys() - SMALL, **ALL_CORES),
        sklearn(maker, "", [*SMALL, "wide"]),
    ]


TREES = [
    Entry("DecisionStump", "classes", [sklearn("tree:DecisionTreeClassifier", max_depth=1)]),
    *(
        Entry(name, task, [sklearn("tree")], 0.2, SEED, sizes=FEW_WORDS, tolerance=0.05)
        for name, task, _ in both("DecisionTree")
    ),
    *(
        Entry(
            name,
            task,
            [intelex("ensemble"), *on_threads("ensemble")],
            0.2 if task == "classes" else 0.04,
            {"n_estimators": 30, **SEED},
            tolerance=0.05,
        )
        for name, task, _ in both("RandomForest")
    ),
    *(
        Entry(
            name,
            task,
            [
                unlike(
                    "intelex",
                    f"daal4py.sklearn.ensemble:GBTDAAL{kind}",
                    DENSE - {"classes"},
                    shrinkage=0.1,
                    **INTELEX,
                ),
                # With many classes it doubles the Hessian, so the same steps take twice the rate.
                unlike(
                    "intelex multiclass",
                    f"daal4py.sklearn.ensemble:GBTDAAL{kind}",
                    ["classes"],
                    shrinkage=0.2,
                    **INTELEX,
                ),
                unlike("catboost", f"catboost:CatBoost{kind}", **CATBOOST),
                unlike("lightgbm", f"lightgbm:LGBM{kind}", n_estimators=50, verbose=-1),
                unlike("xgboost", XGBOOSTS[kind], SHAPES.keys() - {"wide"}, **XGBOOST),
                sklearn("ensemble"),
            ],
            0.5,
            BOOSTING,
            sizes={"wide": (311, 1009), "classes": (1009, 19), **NO_SPARSE},
            tolerance=0.03,
        )
        for name, task, kind in both("HistGradientBoosting")
    ),
    Entry("AdaBoostClassifier", "classes", [sklearn("ensemble")], 0.04, SEED, tolerance=0.03),
    *(
        Entry(name, task, on_threads("ensemble"), 0.06, SEED, tolerance=0.05)
        for name, task, _ in both("Bagging")
    ),
]

UNSUPERVISED = [
    Entry(
        "KMeans",
        "clusters",
        [
            intelex("cluster", SHAPES),
            sklearn("cluster"),
            Peer("faiss", f"{PEERS}:FaissKMeans", shapes=DENSE),
        ],
        options={"n_clusters": 7, **SEED},
        by_shape={"classes": {"n_clusters": MANY_CLASSES}},
        tolerance=0.05,  # Each library starts from other rows.
        n_seeds=5,
    ),
    Entry(
        "FastICA",
        "sources",
        [sklearn("decomposition", "eigh", NARROW, whiten_solver="eigh"), sklearn("decomposition")],
        0.3,
        SEED,
        by_shape={"wide": {"n_components": 7}},
        sizes=NO_SPARSE,
        tolerance=0.05,
    ),
]

# One rung, so that what is timed is the estimator's own work. `benchmarks.accuracy` runs the whole ladder.
LADDERS = [
    Entry(
        name,
        task,
        [unlike("scikit-learn", f"{PEERS}:search_for_penalty", kind=kind, parameter=parameter)],
        0.2,
        {"models": ["linear"]},
        sizes={"classes": (2003, 19), **NO_SPARSE},
        races_stand_in=True,
        tolerance=0.03,
    )
    for name, task, kind, parameter in [
        ("AutoClassifier", "classes", "LogisticRegression", "C"),
        ("AutoRegressor", "numbers", "Ridge", "alpha"),
    ]
]

ENTRIES = {
    entry.name: entry
    for entry in (*LINEAR_MODELS, *TRANSFORMERS, *NEIGHBOURS, *KERNELS, *TREES, *UNSUPERVISED, *LADDERS)
}
