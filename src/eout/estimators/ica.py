"""Independent component analysis."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import serial_blas
from eout.estimators.base import Estimator
from eout.estimators.checks import check_choice, check_integer, check_number, context_for, warn
from eout.estimators.inputs import FLOATS, check_features, require_finite
from eout.learners.ica.fastica import look_gaussian, rotate_in_turn, rotate_together
from eout.learners.ica.signals import Bend, Signals, cube, exp, logcosh, project
from eout.learners.ica.whiten import SignalWhitening, find_whitening

ALGORITHMS = {"parallel": rotate_together, "deflation": rotate_in_turn}


class FastICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Recover independent sources from linear mixtures of them (Hyvarinen, 1999).

    Sources may be sub- or super-Gaussian, and come back in any order and with either sign. `fit` warns if
    two or more look Gaussian, since no method can tell those apart.

    Parameters
    ----------
    n_components : int or None
        None is as many as there are independent channels.
    algorithm : "parallel" or "deflation"
    whiten : "unit-variance", "arbitrary-variance" or False
        With False, X must be white already.
    fun : "logcosh", "exp", "cube" or callable
        A callable takes sources x samples, and returns g of them and each source's mean of g'.
    fun_args : dict or None
        Keywords for `fun`. "logcosh" takes `alpha`, from 1 to 2.
    max_iter : int, default=200
    tol : float, default=1e-4
    w_init : array of shape (n_components, n_components) or None
    whiten_solver : "svd" or "eigh"
        A hint: the covariance is used where it is accurate, and the SVD elsewhere.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Turns centred rows into sources.
    mixing_ : array of shape (n_features, n_components)
    mean_, whitening_ : arrays, unless `whiten` is False
    n_iter_ : int

    Examples
    --------
    >>> time = np.arange(2000) / 50
    >>> sources = np.column_stack([np.sin(2 * time), np.sign(np.sin(3.1 * time))])
    >>> found = FastICA(random_state=0).fit_transform(sources @ [[1, 0.5], [0.7, 1]])
    >>> abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).round(2)
    array([1., 1.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: Any = "logcosh",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
        whiten_solver: str = "svd",
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        check_choice("algorithm", self.algorithm, ALGORITHMS)
        check_choice("whiten", self.whiten, ("unit-variance", "arbitrary-variance", False))
        check_choice("whiten_solver", self.whiten_solver, ("svd", "eigh"))
        limits = check_integer("max_iter", self.max_iter, 1), check_number("tol", self.tol, 0)
        bend, context = self._bend(), context_for()
        X = check_features(self, X, fitting=True, finite=not self.whiten)
        if len(X) < 2:
            raise InputError("Found array with 1 sample, while a minimum of 2 is required by FastICA.")
        with serial_blas():
            whitening = self._whitening(X, context)
            # Whitened values are near 1, so float32 rounds them far less than sampling does.
            dtype = np.float32 if self.whiten and self.tol > 1e-10 else np.float64
            signals = Signals.of(X, whitening.mean, whitening.matrix, dtype, context)
            W, self.n_iter_, converged = ALGORITHMS[self.algorithm](
                signals, self._start(signals.width), bend, *limits
            )
            n_gaussian = np.count_nonzero(look_gaussian(signals, W))
        if n_gaussian > 1:
            message = f"{n_gaussian} of the {len(W)} sources look Gaussian, so they cannot be told apart"
            warn(f"{message}: any rotation of them fits as well.", ConvergenceWarning)
        if not converged:
            warn("FastICA did not converge. Raise max_iter or tol.", ConvergenceWarning)
        root = np.sqrt(len(X))  # scikit-learn whitens to unit length, not unit variance.
        components = W @ whitening.matrix / (root if self.whiten == "arbitrary-variance" else 1)
        mixing = (W @ (whitening.axes * whitening.deviations[:, None])).T
        self.components_ = components.astype(X.dtype)
        self.mixing_ = (mixing * (root if self.whiten == "arbitrary-variance" else 1)).astype(X.dtype)
        if self.whiten:
            self.mean_, self.whitening_ = (
                whitening.mean.astype(X.dtype),
                (whitening.matrix / root).astype(X.dtype),
            )
        self._n_features_out = len(W)
        return self

    def transform(self, X: Any, copy: bool = True) -> Array:
        """Return the sources. X is never changed, whatever `copy` is."""
        X = check_features(self, X, finite=False)
        with serial_blas(), np.errstate(invalid="ignore"):
            sources = project(X, self.mean_ if self.whiten else 0.0, self.components_, 0.0, context_for())
        if not np.isfinite(sources[:, 0]).all():  # A bad cell spoils every source of its row.
            require_finite(self, X)
        return sources

    def inverse_transform(self, X: Any, copy: bool = True) -> Array:
        """Mix sources back into channels."""
        check_is_fitted(self, "mixing_")
        X = check_array(X, dtype=FLOATS)
        if X.shape[1] != self._n_features_out:
            raise InputError(f"X has {X.shape[1]} columns, but there are {self._n_features_out} sources.")
        with serial_blas():
            return project(X, 0.0, self.mixing_, self.mean_ if self.whiten else 0.0, context_for())

    def _bend(self) -> Bend:
        if callable(self.fun):
            return partial(self.fun, **(self.fun_args or {}))
        alpha = check_number("alpha", (self.fun_args or {}).get("alpha", 1.0), 1, 2)
        bends: dict[str, Bend] = {"logcosh": partial(logcosh, alpha=alpha), "exp": exp, "cube": cube}
        check_choice("fun", self.fun, bends)
        return bends[self.fun]

    def _whitening(self, X: Array, context: Context) -> SignalWhitening:
        asked = None if self.n_components is None else check_integer("n_components", self.n_components, 1)
        if not self.whiten:
            if asked:
                warn("Ignoring n_components with whiten=False.")
            return SignalWhitening(np.zeros(X.shape[1]), np.eye(X.shape[1]), np.ones(X.shape[1]))
        try:
            whitening = find_whitening(X, min(asked or X.shape[1], *X.shape), context)
        except InputError:
            require_finite(self, X)
            raise
        if not (rank := len(whitening.axes)):
            raise InputError("Every column of X is constant, so there are no sources to find.")
        if rank < (asked or min(X.shape)):
            message = (
                f"n_components is too large: it will be set to {rank}, the number of independent channels."
            )
            warn(message)
        return whitening

    def _start(self, width: int) -> Array:
        if self.w_init is None:
            return check_random_state(self.random_state).normal(size=(width, width))
        start = check_array(self.w_init, dtype=np.float64, input_name="w_init")
        if start.shape != (width, width):
            raise InputError(f"w_init has invalid shape {start.shape}; it should be {width, width}.")
        return start

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
