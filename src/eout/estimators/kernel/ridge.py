"""Kernel ridge regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Rows
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    check_target_penalties,
    check_weights,
    context_for,
    draw_seed,
)
from eout.estimators.inputs import check_features, check_training_rows
from eout.learners.kernel.functions import NAMES, Kernel, Points, dense_if_faster
from eout.learners.kernel.gram import ComputedGram, StoredGram
from eout.learners.kernel.nystrom import NystromMap
from eout.learners.kernel.predictor import KernelPredictor
from eout.learners.kernel.ridge import (
    BATCH_ROWS,
    require_exact_memory,
    solve_dual,
    solve_low_rank,
    solve_primal,
)
from eout.learners.linear.gram import dense
from eout.learners.linear.predictor import LinearPredictor

BATCH_CELLS = 2**22
MAX_PRIMAL_COLUMNS = 4096


class KernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Ridge regression in a kernel's feature space, without an intercept (Saunders et al., 1998).

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1
        The penalty on the squared norm of the function.
    kernel : str or callable, default="linear"
        "linear", "poly", "rbf" or "sigmoid"; another name that `sklearn.metrics.pairwise_kernels` knows;
        "precomputed"; or a function of two rows.
    gamma, degree, coef0
        As in `(gamma x.z + coef0)^degree` and `exp(-gamma |x - z|^2)`. gamma is `1 / n_features` by default.
    kernel_params : dict, optional
        Keywords for a callable kernel.
    n_components : int, optional
        Fit a low-rank model on this many landmark rows, drawn at random. Time then grows in line with the
        rows, and memory not at all. By default the fit is exact, and needs up to `8 * n_rows**2` bytes.
    random_state : int or RandomState, optional
        Draws the landmarks.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    X_fit_ : array or sparse matrix
        The training rows, or the landmarks.
    dual_coef_ : array of shape (len(X_fit_),) or (len(X_fit_), n_targets)
        Predictions are `kernel(X, X_fit_) @ dual_coef_`.
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> X = np.linspace(0, 3, 200)[:, None]
    >>> model = KernelRidge(alpha=1e-4, kernel="rbf", n_components=20, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 6], [np.pi / 2]]).round(2).tolist()
    [0.5, 1.0]
    """

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: str | Callable[..., float] = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X, y = check_training_rows(self, X, y, numeric_y=True, several_targets=True, sparse=True)
        Y, context, kernel = y.reshape(len(y), -1), context_for(self.n_jobs), self._own_kernel(X.shape[1])
        alphas = np.full(Y.shape[1], check_target_penalties(self.alpha, Y.shape[1]))
        problem = Y, check_weights(sample_weight, len(y)), alphas, context
        self.X_fit_ = X
        self._predictor: KernelPredictor | LinearPredictor | None = None
        if kernel is None:
            require_exact_memory(len(y), context, copies=2)
            coef = solve_dual(StoredGram.of(self._other_kernel(X)), *problem)
        elif self.n_components is not None and self.n_components < len(y):
            coef = self._fit_low_rank(X, kernel, *problem)
        elif kernel.name == "linear":
            coef = self._fit_linear(X, *problem)
        else:
            points = Points.of(dense_if_faster(X), kernel)
            coef = solve_dual(ComputedGram(points), *problem)
            self._predictor = KernelPredictor.ungrouped(kernel, points.X.copy(), coef, np.zeros(Y.shape[1]))
        self.dual_coef_ = coef[:, 0] if y.ndim == 1 else coef
        return self

    def _own_kernel(self, n_features: int) -> Kernel | None:
        """Check the kernel's parameters; return it unless it is one that scikit-learn evaluates for us."""
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, [*kernel_metrics(), "precomputed"])
        gamma = 1 / n_features if self.gamma is None else check_number("gamma", self.gamma, 0, 1e300)
        shape = (
            check_number("degree", self.degree, 0, 1e300),
            check_number("coef0", self.coef0, -1e300, 1e300),
        )
        name = "poly" if self.kernel == "polynomial" else self.kernel
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
            check_choice("With n_components, kernel", name, ["linear", "poly", "rbf"])
        return Kernel(name, gamma, *shape) if isinstance(name, str) and name in NAMES else None

    def _other_kernel(self, X: Any, centres: Any = None) -> Array:
        shape = {"gamma": self.gamma} if self.gamma is not None else {}
        keywords = (self.kernel_params or {}) if callable(self.kernel) else shape
        return dense(pairwise_kernels(X, centres, metric=self.kernel, filter_params=True, **keywords))

    def _fit_linear(self, X: Any, Y: Array, weights: Array | None, alphas: Array, context: Context) -> Array:
        """Solve in whichever is smaller, the rows or the columns."""
        if X.shape[1] < min(len(Y), MAX_PRIMAL_COLUMNS) and alphas.all():
            slopes = solve_primal(Rows(X, Y, weights), alphas, context)
            coef = (Y - X @ slopes) / alphas * (1.0 if weights is None else weights[:, None])
        else:
            points = Points.of(dense_if_faster(X), Kernel("linear"))
            coef = solve_dual(ComputedGram(points), Y, weights, alphas, context)
            slopes = X.T @ coef
        self._predictor = LinearPredictor(slopes.T, np.zeros(Y.shape[1]))
        return coef

    def _fit_low_rank(
        self, X: Any, kernel: Kernel, Y: Array, weights: Array | None, alphas: Array, context: Context
    ) -> Array:
        rows = np.arange(len(Y)) if weights is None else np.flatnonzero(weights)
        rank = min(self.n_components or 0, len(rows))
        n_bytes = 8 * rank * (4 * rank + context.threads * (rank + 2 * BATCH_ROWS))
        context.require_memory(n_bytes, f"A kernel ridge fit of rank {rank:,}", "Lower n_components.")
        rng = np.random.default_rng(draw_seed(self.random_state))
        self.X_fit_ = X[np.sort(rng.choice(rows, rank, replace=False))]
        mapping = NystromMap(dense_if_faster(self.X_fit_), kernel, context)
        slopes = solve_low_rank(mapping, Rows(X, Y, weights), alphas, context)
        self._predictor = mapping.predictor(slopes.T, np.zeros(Y.shape[1]))
        return self._predictor.coef

    def predict(self, X: Any) -> Array:
        X = check_features(self, X, sparse=True)
        if self._predictor is None:
            step = max(1, BATCH_CELLS // len(self.dual_coef_))
            batches = (X[start : start + step] for start in range(0, X.shape[0], step))
            return np.concatenate(
                [self._other_kernel(rows, self.X_fit_) @ self.dual_coef_ for rows in batches]
            )
        scores = self._predictor.scores(X, context_for(self.n_jobs))
        return scores[:, 0] if self.dual_coef_.ndim == 1 else scores
