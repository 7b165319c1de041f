"""k-means clustering."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.sparse import well_formed
from eout.distributed.chunked_rows import ChunkedRows
from eout.distributed.chunks import with_same_chunks
from eout.distributed.kmeans import ChunkedPoints, chunked_inertia, label_chunk, measure_chunk
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    check_weights,
    context_for,
    warn,
)
from eout.estimators.dask_inputs import (
    check_chunked_features,
    check_chunked_rows,
    predict_lazily,
)
from eout.estimators.inputs import check_features, require_finite
from eout.learners.kmeans.lloyd import KMeansSolution, best_of, draw_starts, inertia_of
from eout.learners.kmeans.points import TOO_LARGE, as_points, distances_to, nearest
from eout.learners.linear.gram import dense

RANDOM_STARTS = 10


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """Group rows around k centres, so that the weighted sum of squared distances to them is small.

    Lloyd's iteration (1982) from greedy k-means++ starts (Arthur and Vassilvitskii, 2007). Takes dense or
    sparse rows. A cluster that runs empty is given the row that lies farthest from its centre.

    A Dask array or data frame stays on its workers. Its labels and distances are lazy Dask arrays, and a
    pickle leaves such `labels_` out.

    Parameters
    ----------
    n_clusters : int, default=8
    init : "k-means++", "random", array of centres, or callable(X, n_clusters, random_state)
    n_init : "auto" or int, default="auto"
        Starts to try. "auto" is 10 for "random" and for a callable, and otherwise 1.
    max_iter : int, default=300
    tol : float, default=1e-4
        Stop once the centres' squared moves sum to this share of the columns' mean variance.
    random_state : int, RandomState or None
    verbose : int
        Whether to say how the best run ended.
    copy_x, algorithm
        Accepted for scikit-learn's sake. X is never changed, and both algorithms have the same answer.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int

    Examples
    --------
    >>> model = KMeans(2, random_state=0).fit([[1, 0], [1, 2], [9, 0], [9, 2]])
    >>> sorted(model.cluster_centers_.tolist()), model.inertia_
    ([[1.0, 1.0], [9.0, 1.0]], 4.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        k = check_integer("n_clusters", self.n_clusters, 1)
        limits = check_integer("max_iter", self.max_iter, 1), check_number("tol", self.tol, 0)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        if self.algorithm == "elkan" and k == 1:
            warn("With one cluster, algorithm='elkan' has no distances to save.", RuntimeWarning)
        solution = (self._fit_chunks if is_dask(X) else self._fit_array)(X, sample_weight, k, limits)
        if solution.n_filled < k:
            message = f"Number of distinct clusters ({solution.n_filled}) found smaller than n_clusters ({k})"
            warn(f"{message}: X has too few distinct rows.", ConvergenceWarning)
        if self.verbose:
            print(f"Initialization complete for {self._n_init} start(s). {_ending(solution, limits[0])}")
        self.inertia_, self.n_iter_, self._n_features_out = solution.inertia, solution.n_steps, k
        return self

    def _fit_array(self, X: Any, sample_weight: Any, k: int, limits: tuple[int, float]) -> KMeansSolution:
        X = check_features(self, X, fitting=True, sparse=True, finite=False)
        _check_size(X, k)
        with np.errstate(all="ignore"):
            points = as_points(X, check_weights(sample_weight, X.shape[0]), context_for())
            if not np.isfinite(points.variance()):
                self._refuse(X)
        solution = best_of(points, self._starts(X, k, partial(draw_starts, points)), *limits)
        self.cluster_centers_, self.labels_ = solution.centers.astype(X.dtype, copy=False), solution.labels
        if X.dtype != np.float64:  # Rounding the centres can move a row that lies on a border.
            labels = np.zeros(points.length, np.int32)
            points.label(self.cluster_centers_.astype(np.float64), labels)
            self.labels_ = labels[: X.shape[0]]
        return solution

    def _fit_chunks(self, X: Any, sample_weight: Any, k: int, limits: tuple[int, float]) -> KMeansSolution:
        rows = check_chunked_rows(self, X, None, sample_weight, hold=True)
        _check_size(rows.X, k)
        points = ChunkedPoints(rows, context_for())
        solution = points.best_of(self._starts(rows.X, k, points.starts), *limits)
        self.cluster_centers_ = solution.centers.astype(rows.X.dtype, copy=False)
        self.labels_ = self.predict(X)
        return solution

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Array:
        """Return the position of each row's nearest centre."""
        if is_dask(X):
            return self._lazily(label_chunk, X)
        return self._nearest(self._features(X, finite=False))

    def transform(self, X: Any) -> Array:
        """Return each row's distance to every centre."""
        if is_dask(X):
            return self._lazily(measure_chunk, X)
        return distances_to(self._features(X, finite=True), self.cluster_centers_, context_for())

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of these rows."""
        if is_dask(X):
            rows = ChunkedRows(*with_same_chunks(check_chunked_features(self, X), None, sample_weight))
            return -chunked_inertia(rows, self.cluster_centers_, context_for())
        X = self._features(X, finite=False)
        labels, points = (
            self._nearest(X),
            as_points(X, check_weights(sample_weight, X.shape[0]), context_for()),
        )
        return -inertia_of(points, np.array(self.cluster_centers_, np.float64, order="C"), labels)

    def _features(self, X: Any, *, finite: bool) -> Any:
        X = check_features(self, X, sparse=True, finite=finite)
        shape = np.shape(self.cluster_centers_)  # Scripts do assign their own.
        if shape[1:] != X.shape[1:] or not shape[0]:
            raise InputError(f"cluster_centers_ has the shape {shape}, but X has {X.shape[1]} features.")
        return X

    def _lazily(self, function: Callable[..., Array], X: Any) -> Any:
        check_is_fitted(self)
        return predict_lazily(self, X, function, self.cluster_centers_)

    def _nearest(self, X: Any) -> Array:
        labels = nearest(X, self.cluster_centers_, context=context_for())
        return self._refuse(X) if labels is None else labels

    def _refuse(self, X: Any) -> NoReturn:
        require_finite(self, X)
        raise InputError(TOO_LARGE)

    def _starts(self, X: Any, k: int, draw: Callable[..., Iterator[Array]]) -> Iterator[Array]:
        init, n_starts = self.init, None if self.n_init == "auto" else check_integer("n_init", self.n_init, 1)
        self._n_init = 1
        if not (isinstance(init, str) or callable(init)):
            if n_starts not in (None, 1):
                message = (
                    f"Explicit initial center position passed: performing one init, not n_init={n_starts}."
                )
                warn(message, RuntimeWarning)
            yield _checked_start(init, k, X)
            return
        self._n_init = count = n_starts or (1 if init == "k-means++" else RANDOM_STARTS)
        if callable(init):
            random = check_random_state(self.random_state)
            yield from (_checked_start(init(X, k, random_state=random), k, X) for _ in range(count))
        else:
            check_choice("init", init, ("k-means++", "random"))
            yield from draw(k, init == "k-means++", count, check_random_state(self.random_state))

    def __getstate__(self) -> dict[str, Any]:
        # Lazy labels would bring the training rows along, or point at a cluster that is gone.
        return {name: value for name, value in super().__getstate__().items() if not is_dask(value)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _ending(solution: KMeansSolution, max_iter: int) -> str:
    """Say how the best run ended, in the words that people search scikit-learn's logs for."""
    if not solution.last_move:
        reason = "strict convergence"
    elif solution.n_steps < max_iter:
        reason = f"center shift {solution.last_move:.3g} within tolerance"
    else:
        reason = "max_iter reached"
    return f"Iteration {solution.n_steps}, inertia {solution.inertia:.6g}: {reason}."


def _check_size(X: Any, k: int) -> None:
    if X.shape[0] < k:
        raise InputError(f"n_samples={X.shape[0]} should be >= n_clusters={k}.")
    Context().require_memory(32 * k * X.shape[1], f"Keeping {k:,} centres", "Ask for fewer clusters.")


def _checked_start(centers: Any, k: int, X: Any) -> Array:
    centers = dense(
        check_array(well_formed(centers), dtype=np.float64, accept_sparse=True, input_name="init")
    )
    if centers.shape != (k, X.shape[1]):
        raise InputError(
            f"The shape of the initial centers {centers.shape} does not match "
            f"the number of clusters and of features, {k, X.shape[1]}."
        )
    return centers
