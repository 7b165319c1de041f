"""Put an estimator through every form of input, since each form may need a kernel of its own."""

import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from eout.core.arrays import Array

MOST_SPARSE_CELLS = 2**20  # Larger sparse tables would reach no other kernel.
METHODS = ("predict", "predict_proba", "transform", "apply", "kneighbors", "radius_neighbors")


def made_up(n_rows: int = 60, n_columns: int = 4, n_classes: int = 0) -> tuple[Array, Array]:
    """Return rows, and numbers or classes that follow from them with noise."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = X[:, 0] + np.sin(2 * X[:, -1]) + rng.normal(size=n_rows) / 2
    return X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def precompile(
    *estimators: Any,
    classes: tuple[int, ...] = (0,),
    shape: tuple[int, int] = (60, 4),
    collinear: bool = False,
) -> None:
    """Fit on each form of a table, with weights and without, and apply each fit to several forms."""
    from sklearn.utils import get_tags
    from sklearn.utils.validation import has_fit_parameter

    for estimator, n_classes in itertools.product(estimators, classes):
        X, y = made_up(*shape, n_classes)
        if collinear:
            X[:, -1] = X[:, 0] + X[:, -1] / 1000
        methods = [name for name in METHODS if hasattr(estimator, name)]
        tables = list(_forms(X, get_tags(estimator).input_tags.sparse and X.size < MOST_SPARSE_CELLS))
        with warnings.catch_warnings(action="ignore"):  # Few steps are taken, so solvers do not converge.
            for table in tables:
                if has_fit_parameter(estimator, "sample_weight"):
                    estimator.fit(table, y, sample_weight=1 + np.arange(len(y)) % 3 / 2)
                estimator.fit(table, y)
                for rows, name in itertools.product((table, tables[0][:1], tables[1][:1]), methods):
                    getattr(estimator, name)(rows)


def _forms(X: Array, with_sparse: bool) -> Iterator[Any]:
    from scipy.sparse import csr_array

    dense = X, X.astype(np.float32)
    yield from dense
    yield from map(np.asfortranarray, dense)
    yield from (np.repeat(table, 2, axis=1)[:, ::2] for table in dense)
    for table, index_type in itertools.product(dense if with_sparse else (), (np.int32, np.int64)):
        sparse = csr_array(np.where(table > 0.5, table, 0))
        sparse.indices, sparse.indptr = sparse.indices.astype(index_type), sparse.indptr.astype(index_type)
        yield sparse
