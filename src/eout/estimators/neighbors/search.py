"""Nearest neighbours without a target, and what all neighbour estimators share."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.neighbors import BallTree, KDTree
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    WrongTypeError,
    check_choice,
    check_integer,
    check_number,
    context_for,
    refuse_method,
)
from eout.estimators.inputs import check_features, require_loadable
from eout.estimators.neighbors.distances import build_index, match_layout, resolve_metric
from eout.estimators.neighbors.mixed import MixedColumns
from eout.learners.neighbors.search.index import Neighbors

TREES = ("ball_tree", "kd_tree")
ALGORITHMS = ("auto", *TREES, "brute")


class NeighborsBase(Estimator):
    """Keeps the training rows and finds the k nearest."""

    n_neighbors: Any
    algorithm: str = "auto"
    leaf_size: int = 30
    metric: Any
    p: float
    metric_params: dict[str, Any] | None
    n_jobs: int | None

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return the distances to each row's nearest training rows, nearest first, and their positions.

        Without `X`, the training rows are the queries, and none is its own neighbour.
        """
        context = context_for(self.n_jobs)
        queries = self._queries(X, context)
        found = self._search(queries, slice(None), self._count(queries, n_neighbors), context)
        return tuple(found) if return_distance else found.rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return a CSR matrix that holds 1, or the distance, from each query to each of its neighbours."""
        check_choice("mode", mode, ("connectivity", "distance"))
        return self._graph(self.kneighbors(X, n_neighbors), mode)

    def _fit_index(self, X: Any) -> None:
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_integer("leaf_size", self.leaf_size, 1)
        name, params = resolve_metric(self.metric, self.p, self.metric_params)
        if self.algorithm in TREES and name == "minkowski" and params["p"] < 1:
            refuse_method(
                "algorithm", self.algorithm, "search with p below 1, which breaks the triangle inequality"
            )
        if isinstance(X, NeighborsBase | BallTree | KDTree):
            X = X._training_rows() if isinstance(X, NeighborsBase) else np.asarray(X.data)
        self._mixed = None
        if name == "gower":
            require_loadable(self, X)
            self._mixed = MixedColumns(X, params.get("categorical"))
        self.effective_metric_, self.effective_metric_params_ = name, params
        rows = self._rows(X, fitting=True)
        categorical = tuple(self._mixed.levels) if self._mixed else ()
        self._saw_sparse = sparse.issparse(rows)
        self._index = build_index(rows, name, params, categorical, context_for(self.n_jobs))
        self.n_samples_fit_ = len(self._index)

    def _training_rows(self) -> Any:
        check_is_fitted(self, "_index")
        if self._mixed:
            raise InputError(
                "An estimator with the Gower distance keeps only codes of its rows. Pass the rows."
            )
        return self._index.X

    def _rows(self, X: Any, *, fitting: bool) -> Any:
        if self._mixed:
            require_loadable(self, X)
            validate_data(self, X, reset=fitting, skip_check_array=True)
            return self._mixed.encode(X)
        if (
            self.effective_metric_ == "precomputed"
            and sparse.issparse(X)
            and X.format in ("bsr", "dia", "dok")
        ):
            raise WrongTypeError(f"The {X.format} format cannot tell a distance of 0 from none. Use csr.")
        finite: Any = "allow-nan" if self.effective_metric_ == "nan_euclidean" else True
        return check_features(self, X, fitting=fitting, sparse=True, finite=finite)

    def _queries(self, X: Any, context: Context) -> Any:
        check_is_fitted(self, "_index")
        if self.algorithm in TREES and sparse.issparse(X) and not self._saw_sparse:
            refuse_method("algorithm", self.algorithm, "take sparse queries")
        return None if X is None else match_layout(self._rows(X, fitting=False), self._index, context)

    def _fitted_k(self) -> Any:
        return self.n_neighbors

    def _count(self, queries: Any, n_neighbors: int | None = None) -> int:
        k = check_integer("n_neighbors", self._fitted_k() if n_neighbors is None else n_neighbors, 1)
        if k > self.n_samples_fit_ - (queries is None):
            expected = f"Expected n_neighbors {'<' if queries is None else '<='} n_samples_fit"
            raise InputError(f"{expected}, but n_neighbors = {k} and n_samples_fit = {self.n_samples_fit_}.")
        return k

    def _search(self, queries: Any, batch: slice, k: int, context: Context) -> Neighbors:
        if queries is None:
            return self._index.search_others(np.arange(*batch.indices(self.n_samples_fit_)), k, context)
        return self._index.search(queries if batch == slice(None) else queries[batch], k, context)

    def _graph(self, found: tuple[Array, Array], mode: str) -> Any:
        distances, rows = found
        starts = np.cumsum([0, *map(len, rows)])
        join = np.ravel if rows.ndim == 2 else np.concatenate
        values = join(distances) if mode == "distance" else np.ones(starts[-1])
        kind = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
        return kind((values, join(rows), starts), shape=(len(rows), self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric != "gower"
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric in ("gower", "nan_euclidean")
        tags.input_tags.string = self.metric == "gower"
        return tags


class NearestNeighbors(NeighborsBase):
    """Exact search for the nearest training rows. Of rows at the same distance, the earlier comes first.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many neighbours `kneighbors` finds.
    radius : float, default=1.0
        How far `radius_neighbors` looks.
    algorithm, leaf_size
        Accepted as hints. The search picks its own method, and every method gives the same answer.
    metric : str or callable, default="minkowski"
        "minkowski", "euclidean", "manhattan", "chebyshev", "cosine", "haversine" or "gower". Gower's
        distance takes numbers, dates, categories and missing values. scikit-learn's other metrics,
        callables and "precomputed" are computed by scikit-learn, for every pair of rows.
    p : float, default=2
        The power of the Minkowski distance.
    metric_params : dict, optional
        "w" holds a weight for each column's term in the distance. For "gower", "categorical" lists the
        columns (names, positions or a mask) that are categories although they hold numbers.
    n_jobs : int, optional
        Threads. None means all cores.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int

    References
    ----------
    Friedman, Bentley and Finkel (1977), An algorithm for finding best matches in logarithmic expected time.
    Gower (1971), A general coefficient of similarity and some of its properties.

    Examples
    --------
    >>> from eout import NearestNeighbors
    >>> people = [[20, "north"], [60, "south"], [30, None], [40, "south"]]
    >>> NearestNeighbors(n_neighbors=2, metric="gower").fit(people).kneighbors([[36, "south"]])
    (array([[0.05, 0.15]]), array([[3, 2]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        if self.n_neighbors is not None:
            check_integer("n_neighbors", self.n_neighbors, 1)
        if self.radius is not None:
            check_number("radius", self.radius, 0)
        self._fit_index(X)
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return the distances and positions of all training rows within `radius`, as arrays of arrays.

        They always come nearest first. Each query may have its own `radius`. Without `X`, as in `kneighbors`.
        """
        if sort_results and not return_distance:
            raise InputError(
                "sort_results needs return_distance=True. The rows come nearest first without it."
            )
        context = context_for(self.n_jobs)
        queries = self._queries(X, context)
        queries, given = self._index.X if X is None else queries, self.radius if radius is None else radius
        if np.shape(given) not in ((), queries.shape[:1]):
            raise InputError(f"radius must be a number, or one for each of the {queries.shape[0]} queries.")
        radii = [check_number("radius", each, 0) for each in np.ravel(given).tolist()]
        distances, rows = self._index.search_within(queries, max(radii), context)
        for q, own in enumerate(radii if len(radii) > 1 else ()):
            distances[q], rows[q] = distances[q][distances[q] <= own], rows[q][distances[q] <= own]
        if X is None:
            for q, found in enumerate(rows):
                distances[q], rows[q] = distances[q][found != q], found[found != q]
        return (distances, rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return a CSR matrix that holds 1, or the distance, from each query to each row within `radius`."""
        check_choice("mode", mode, ("connectivity", "distance"))
        return self._graph(self.radius_neighbors(X, radius), mode)
