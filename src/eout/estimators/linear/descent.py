"""Linear and logistic regression by gradient descent, step for step as the courses do it."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.core.threads import serial_blas
from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    check_weights,
    context_for,
    draw_seed,
    require_finite_target,
    warn,
)
from eout.estimators.inputs import require_finite
from eout.estimators.linear.base import LinearModel, LinearRegressor
from eout.estimators.linear.classes import (
    STARTS,
    LogisticModel,
    check_batch,
    classes_of_stream,
    labelled_rows,
    least_squares_start,
    weighted_rows,
)
from eout.learners.linear.columns import ColumnSummary, summarise_columns
from eout.learners.linear.least_squares.solve import least_squares
from eout.learners.linear.logistic.logloss import Point
from eout.learners.linear.online.descent import Cost, DescentFit, DescentSettings, descend, descend_once
from eout.learners.linear.online.row_steps import laid_out


class _GradientDescent(LinearModel):
    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        batch_size: int | None = None,
        max_iter: int = 1000,
        tol: float | str | None = "auto",
        weight_tol: float | None = None,
        alpha: float = 0.0,
        start: Any = "zero",
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.tol = tol
        self.weight_tol = weight_tol
        self.alpha = alpha
        self.start = start
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        settings, (classes, rows) = self._settings(), self._rows(X, y, sample_weight, None, True)
        with serial_blas():
            cost = self._cost_of(classes, rows)
            fit = descend(cost, self._first_theta(cost, classes), settings, draw_seed(self.random_state))
        self._keep(classes, rows, fit, fit.costs)
        self._weight_seen = cost.weight
        self._summary: ColumnSummary | None = None
        if (settings.tol is not None or settings.weight_tol) and not fit.converged:
            message = "Gradient descent had not settled after max_iter passes. Raise max_iter."
            warn(message, ConvergenceWarning)
        return self

    def cost(self, X: Any, y: Any, theta: Any = None, sample_weight: Any = None) -> float:
        """Return the cost on these rows at `theta`, or at the fitted weights. With `theta`, no fit is needed."""
        return self._point(X, y, theta, sample_weight).loss

    def gradient(self, X: Any, y: Any, theta: Any = None, sample_weight: Any = None) -> Array:
        """Return the gradient of `cost`, laid out like `theta_`."""
        return self._shown(self._point(X, y, theta, sample_weight).gradient)

    def _rows(self, X: Any, y: Any, weights: Any, known: Array | None, is_first: bool) -> tuple[Any, Rows]:
        """Return the classes, or None for regression, and the checked rows."""
        raise NotImplementedError

    def _keep(self, classes: Any, rows: Rows, fit: DescentFit, costs: Any) -> None:
        self.theta_, self.cost_history_ = self._shown(fit.theta), np.array(costs)
        self.n_iter_, self.learning_rate_ = len(costs) - 1, fit.rate
        theta = fit.theta.astype(rows.X.dtype)
        self.coef_, self.intercept_ = theta[:-1].T.copy(), theta[-1].copy()
        if classes is None:
            self.coef_, self.intercept_ = self.coef_[0], float(self.intercept_[0])
        else:
            self.classes_ = classes

    def _learn_more(self, X: Any, y: Any, sample_weight: Any, known: Array | None) -> Self:
        settings, is_first = self._settings(), not hasattr(self, "coef_")
        classes, rows = self._rows(X, y, sample_weight, known, is_first)
        with serial_blas():
            cost, summary = self._cost_of(classes, rows), None
            seen = cost.weight + (0 if is_first else self._weight_seen)
            cost.l2 *= cost.weight / seen
            if settings.rate is None and isinstance(rows.X, np.ndarray):
                summary = summarise_columns(rows, cost.context)
                summary = summary if is_first or self._summary is None else self._summary + summary
            theta = self._first_theta(cost, classes) if is_first else self._theta_from(self.theta_, cost)
            seed, n_earlier = draw_seed(self.random_state), 0 if is_first else self.n_iter_
            fit = descend_once(cost, theta, settings, seed, summary, n_earlier)
        self._keep(
            classes, rows, fit, fit.costs if is_first else np.append(self.cost_history_, fit.costs[-1])
        )
        self._weight_seen, self._summary = seen, summary
        return self

    def _settings(self) -> DescentSettings:
        check_flags(self, "fit_intercept", "shuffle")
        is_automatic, tol = self.learning_rate == "auto", self.tol
        if tol == "auto":
            tol = None if not is_automatic else 1e-10 if self.batch_size is None else 1e-5
        return DescentSettings(
            None if is_automatic else check_number("learning_rate", self.learning_rate, 0, 1e300, above=True),
            None if self.batch_size is None else check_integer("batch_size", self.batch_size, 1),
            check_integer("max_iter", self.max_iter, 1),
            None if tol is None else check_number("tol", tol, 0),
            bool(self.shuffle),
            0.0 if self.weight_tol is None else check_number("weight_tol", self.weight_tol, 0, above=True),
        )

    def _cost_of(self, classes: Any, rows: Rows) -> Cost:
        require_finite(self, rows.X)
        n_classes, alpha = 0 if classes is None else len(classes), check_number("alpha", self.alpha, 0, 1e300)
        context = context_for(self.n_jobs)
        rows = rows if self.batch_size is None else laid_out(rows, context)
        return Cost(rows, n_classes, alpha, bool(self.fit_intercept), context)

    def _point(self, X: Any, y: Any, theta: Any, sample_weight: Any) -> Point:
        if theta is None:
            check_is_fitted(self)
        is_fitted = hasattr(self, "coef_")
        reader = self if is_fitted else clone(self)  # Reading rows for the first time records their columns.
        cost = self._cost_of(
            *reader._rows(X, y, sample_weight, getattr(self, "classes_", None), not is_fitted)
        )
        with serial_blas():
            return cost.at(self._theta_from(self.theta_ if theta is None else theta, cost))

    def _first_theta(self, cost: Cost, classes: Any) -> Array:
        if not isinstance(self.start, str):
            return self._theta_from(self.start, cost)
        check_choice("start", self.start, STARTS)
        if self.start == "zero":
            return np.zeros(cost.shape)
        if classes is None:
            line = least_squares(cost.rows, cost.context, fit_intercept=cost.fit_intercept)
        else:
            line = least_squares_start(cost.rows, len(classes), cost.fit_intercept, cost.context)
        return np.vstack([line.coef.T, line.intercept]).copy()

    def _theta_from(self, given: Any, cost: Cost) -> Array:
        """Turn weights that begin with the intercept, if there is one, into the learners' layout."""
        given, theta = np.atleast_2d(np.asarray(given, np.float64)), np.zeros(cost.shape)
        shape = cost.shape[1], cost.shape[0] - 1 + cost.fit_intercept
        if given.shape != shape or not np.isfinite(given).all():
            first = ", the intercept first" if cost.fit_intercept else ""
            raise InputError(
                f"The weights must be {shape[0]} x {shape[1]} finite numbers{first}, got {given.shape}."
            )
        theta[: shape[1]] = np.roll(given.T, -cost.fit_intercept, axis=0)
        return theta

    def _shown(self, theta: Array) -> Array:
        shown = (np.roll(theta, 1, axis=0) if self.fit_intercept else theta[:-1]).T
        return shown[0] if len(shown) == 1 else shown


class GradientDescentRegressor(_GradientDescent, LinearRegressor):
    """Linear regression by gradient descent on half the mean squared error.

    Source: Ng, Machine Learning (Coursera), exercise 1.

    Parameters
    ----------
    learning_rate : float or "auto"
        A number gives the textbook steps, and an error if they diverge. "auto" finds its own rates and
        steps as if the columns were standardised.
    batch_size : int or None
        The rows in a step: None for all, 1 for stochastic descent.
    max_iter : int
        The number of passes over the rows.
    tol : float, None or "auto"
        Stop when the cost changes by a smaller share. With "auto", a fixed rate makes all its passes.
    weight_tol : float or None
        Also stop once a pass moves the weights, the intercept among them, by less than this Euclidean distance.
    alpha : float
        Adds alpha * w'w / (2 * rows) to the cost. The intercept is not penalised.
    start : "zero", "least_squares" or weights laid out like `theta_`
    shuffle : bool
        Whether each pass of small batches takes the rows in a new random order.
    fit_intercept, random_state, n_jobs

    Attributes
    ----------
    coef_, intercept_, n_iter_
    theta_ : array
        The intercept, if one is fitted, and then the weights.
    cost_history_ : array
        The cost at the start and after each pass.
    learning_rate_ : float
        The last rate used.

    Examples
    --------
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> GradientDescentRegressor().cost(X, y, theta=[0, 2])
    0.5
    >>> GradientDescentRegressor(learning_rate=0.3, max_iter=200).fit(X, y).theta_.round(3)
    array([1., 2.])
    """

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, from the weights so far."""
        return self._learn_more(X, y, sample_weight, None)

    def _rows(self, X: Any, y: Any, weights: Any, known: Array | None, is_first: bool) -> tuple[Any, Rows]:
        X, y = check_batch(self, X, y, is_first, numeric_y=True)
        require_finite_target(y)
        return None, Rows(X, y, check_weights(weights, len(y)))


class GradientDescentClassifier(_GradientDescent, LogisticModel):
    """Logistic regression, binary or multinomial, by gradient descent on the mean log loss.

    It has the parameters and attributes of `GradientDescentRegressor`, and `class_weight` and `classes_`.
    With more than two classes, `theta_` has a row for each. Source: Learning From Data, section 3.3.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
    >>> GradientDescentClassifier().gradient(X, y, theta=[0, 0])
    array([ 0.  , -0.25])
    >>> GradientDescentClassifier().fit(X, y).theta_.round(2)
    array([-1.36,  0.91])
    """

    def __init__(
        self,
        *,
        learning_rate: float | str = "auto",
        batch_size: int | None = None,
        max_iter: int = 1000,
        tol: float | str | None = "auto",
        weight_tol: float | None = None,
        alpha: float = 0.0,
        start: Any = "zero",
        fit_intercept: bool = True,
        shuffle: bool = True,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            batch_size=batch_size,
            max_iter=max_iter,
            tol=tol,
            weight_tol=weight_tol,
            alpha=alpha,
            start=start,
            fit_intercept=fit_intercept,
            shuffle=shuffle,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows, from the weights so far. The first call must name all `classes`."""
        return self._learn_more(X, y, sample_weight, classes_of_stream(self, classes))

    def _rows(self, X: Any, y: Any, weights: Any, known: Array | None, is_first: bool) -> tuple[Any, Rows]:
        classes, rows = labelled_rows(self, X, y, weights, known, is_first)
        return classes, weighted_rows(self, classes, rows)
