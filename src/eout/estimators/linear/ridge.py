"""Ridge regression, also called weight decay, for numbers and for classes."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import MultiOutputMixin
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import is_multilabel

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    check_target_penalties,
    check_weights,
    context_for,
    encode_classes,
    refuse_method,
    weigh_classes,
)
from eout.estimators.dask_inputs import ChunkedRegressorMixin
from eout.estimators.inputs import check_training_rows
from eout.estimators.linear.base import LinearClassifier, LinearModel, LinearRegressor
from eout.estimators.linear.fitting import naming_bad_cells
from eout.estimators.linear.squares import (
    keep_weights,
    solve_targets,
    training_rows,
)
from eout.learners.linear.gram import as_columns, dense, with_ones
from eout.learners.linear.least_squares.penalty_choice import penalties_for_bound

SOLVERS = ("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


class _RidgeModel(LinearModel):
    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        max_squared_norm: float | None = None,
        penalize_intercept: bool = False,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.max_squared_norm = max_squared_norm
        self.penalize_intercept = penalize_intercept

    def _fit_rows(self, rows: Rows) -> None:
        check_flags(self, "fit_intercept", "copy_X", "positive", "penalize_intercept")
        check_choice("solver", self.solver, SOLVERS)
        if self.positive and self.solver not in ("auto", "lbfgs"):
            refuse_method("solver", self.solver, "keep the weights positive")
        if self.fit_intercept and self.solver in ("svd", "cholesky", "saga") and issparse(rows.X):
            refuse_method("solver", self.solver, "fit an intercept to sparse rows")
        tol, context = check_number("tol", self.tol, 0), context_for()
        max_steps = None if self.max_iter is None else check_integer("max_iter", self.max_iter, 1)
        has_ones = self.fit_intercept and self.penalize_intercept
        rows, is_centred = rows.through(with_ones) if has_ones else rows, self.fit_intercept and not has_ones
        if self.positive and (has_ones or self.max_squared_norm is not None):
            raise InputError("positive cannot be combined with penalize_intercept or max_squared_norm.")
        if self.max_squared_norm is None:
            penalties = check_target_penalties(self.alpha, as_columns(rows.y).shape[1])
        else:
            bound = check_number("max_squared_norm", self.max_squared_norm, 0, above=True)
            penalties = penalties_for_bound(rows, bound, is_centred, context)
        coef, intercept, _, steps, _ = solve_targets(
            rows, penalties, is_centred, self.positive, context, tol=tol / 100, max_steps=max_steps
        )
        keep_weights(self, rows, coef, intercept)
        self.alpha_ = float(penalties[0]) if len(penalties) == 1 else penalties
        self.n_iter_ = steps
        self.solver_ = "coordinate" if self.positive else "cholesky" if steps is None else "sparse_cg"


class Ridge(MultiOutputMixin, ChunkedRegressorMixin, LinearRegressor, _RidgeModel):
    """Minimise the sum of squared errors plus `alpha` * w'w.

    A Dask array or data frame stays on its workers, and its predictions are a lazy Dask array.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
    max_iter : int, default=None
    tol : float, default=1e-4
        These two limit the iterations on a large sparse X. Every other problem is solved exactly.
    positive : bool, default=False
        Allow no coefficient below zero.
    max_squared_norm : float, default=None
        In place of `alpha`: minimise the squared errors subject to w'w <= `max_squared_norm`.
    penalize_intercept : bool, default=False
        Count the intercept in w, as the Caltech and NTU courses do.
    copy_X, solver, random_state
        Have no effect: X is never changed, and the shape of the data picks the solver.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    alpha_ : float or ndarray of shape (n_targets,)
        The penalty used: the one that `max_squared_norm` equals, or 0 if that bound does not bind.
    n_iter_ : ndarray of shape (n_targets,), or None after an exact solve
    solver_ : str

    References
    ----------
    Abu-Mostafa, Magdon-Ismail and Lin, Learning From Data, section 4.2.

    Examples
    --------
    >>> from eout import Ridge
    >>> X, y = [[0], [1], [2]], [0, 2, 4]
    >>> Ridge(alpha=2).fit(X, y).coef_.round(6)
    array([1.])
    >>> round(Ridge(max_squared_norm=1).fit(X, y).alpha_, 6)
    2.0
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one target, or each column of y."""
        with training_rows(self, X, y, sample_weight) as rows:
            self._fit_rows(rows)
        return self


class RidgeClassifier(LinearClassifier, _RidgeModel):
    """Classify by ridge regression on labels of -1 and +1, each class against the rest.

    With `alpha=0` this is plain linear regression used to classify. The parameters and attributes are
    those of `Ridge`, and these.

    Parameters
    ----------
    class_weight : dict or "balanced", default=None

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)

    References
    ----------
    Abu-Mostafa, Magdon-Ismail and Lin, Learning From Data, section 3.2.

    Examples
    --------
    >>> from eout import RidgeClassifier
    >>> RidgeClassifier().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[2], [3]])
    array(['low', 'high'], dtype='<U4')
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        max_squared_norm: float | None = None,
        penalize_intercept: bool = False,
    ) -> None:
        super().__init__(
            alpha,
            fit_intercept=fit_intercept,
            copy_X=copy_X,
            max_iter=max_iter,
            tol=tol,
            solver=solver,
            positive=positive,
            random_state=random_state,
            max_squared_norm=max_squared_norm,
            penalize_intercept=penalize_intercept,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit one label per row, or a table of 0 and 1 with a column per label."""
        X, y = check_training_rows(self, X, y, several_targets=True, sparse=True, finite=False)
        weights = check_weights(sample_weight, X.shape[0])
        self._is_multilabel = y.ndim == 2 and is_multilabel(y)
        if self._is_multilabel:
            y = dense(y)
            self.classes_, members = np.arange(y.shape[1]), y > 0
            if self.class_weight:
                weights = compute_sample_weight(self.class_weight, y) * (1 if weights is None else weights)
        else:
            self.classes_, codes = encode_classes(y if y.ndim == 1 else column_or_1d(y, warn=True))
            weights = weigh_classes(self.class_weight, self.classes_, codes, weights, by_rows=True)
            members = codes[:, None] == (np.arange(len(self.classes_)) if len(self.classes_) > 2 else 1)
        rows = Rows(X, members.view(np.int8) * np.int8(2) - np.int8(1), weights)
        with naming_bad_cells(self, rows):
            self._fit_rows(rows)
        return self

    def predict(self, X: Any) -> Array:
        """Return each row's class, or its 0 and 1 per label."""
        if getattr(self, "_is_multilabel", False):
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
