"""Logistic regression."""

import dataclasses
import math
from collections.abc import Collection, Iterator
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    context_for,
    warn,
    warn_deprecated,
)
from eout.estimators.dask_inputs import ChunkedClassifierMixin, check_chunked_rows, encode_chunked_classes
from eout.estimators.linear.callbacks import CallbackSupportMixin, fit_watched, with_callbacks
from eout.estimators.linear.classes import (
    STARTS,
    LogisticModel,
    labelled_rows,
    least_squares_start,
    weighted_rows,
)
from eout.estimators.linear.fitting import naming_bad_cells
from eout.learners.linear.gram import dense, with_ones
from eout.learners.linear.logistic.outliers import fits_despite_outliers
from eout.learners.linear.logistic.quasi_newton import StopReason
from eout.learners.linear.logistic.solve import LogisticFit, LogisticSettings
from eout.learners.linear.predictor import LinearPredictor

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
L1_RATIO_OF = {"l2": 0.0, "l1": 1.0}
NO_OPTIMUM = (
    "so without a penalty the weights have no optimum: they could grow for ever. Give C a finite value."
)
WARNINGS = {
    StopReason.UNFINISHED: "Logistic regression did not converge. Raise max_iter, or lower C.",
    StopReason.SEPARABLE: f"The classes are perfectly separable, {NO_OPTIMUM} The weights returned do separate them.",
    StopReason.PARTLY_SEPARABLE: f"Some rows are perfectly separable from the other classes, {NO_OPTIMUM}",
}


def settings_of(estimator: Any, l1_ratio: float) -> LogisticSettings:
    """Check the parameters that `LogisticRegression` and its cross-validating form share."""
    check_choice("solver", estimator.solver, SOLVERS)
    check_flags(estimator, "fit_intercept")
    check_number("intercept_scaling", estimator.intercept_scaling, 0, 1e150, above=True)
    return LogisticSettings(
        check_number("l1_ratio", l1_ratio, 0, 1),
        bool(estimator.fit_intercept),
        min(check_number("tol", estimator.tol, 0), 1.0) ** 2,
        check_integer("max_iter", estimator.max_iter, 0),
    )


def fits_of(
    estimator: Any,
    rows: Rows,
    n_classes: int,
    penalties: list[float],
    settings: LogisticSettings,
    context: Context,
    start: LinearPredictor | None = None,
) -> Iterator[LogisticFit]:
    """Yield each penalty's fit. liblinear's intercept is the weight of a constant column, and so is penalised."""
    if estimator.solver == "liblinear" and n_classes > 2:
        raise InputError(
            "solver='liblinear' takes two classes. Leave solver out for the multinomial model, or wrap this one in "
            "OneVsRestClassifier."
        )
    if not settings.max_iter and start is None:  # The solver would begin by fitting the intercept.
        zeros = np.zeros((n_classes if n_classes > 2 else 1, rows.n_features + 1))
        unfitted = LinearPredictor(zeros[:, :-1], zeros[:, -1])
        yield from (LogisticFit(unfitted, 0, StopReason.UNFINISHED, []) for _ in penalties)
        return
    if estimator.solver != "liblinear" or not settings.fit_intercept:
        yield from fits_despite_outliers(rows, n_classes, penalties, settings, context, start)
        return
    if rows.is_chunked:
        raise InputError(
            "solver='liblinear' penalises the intercept, which a Dask fit cannot. Leave solver out."
        )
    (_, X, y, weights), scaling = rows.whole(), float(estimator.intercept_scaling)
    X = with_ones(X)
    if isinstance(X, np.ndarray):
        X[:, -1] = scaling
    else:
        X.data[X.indices == X.shape[1] - 1] = scaling
    if start is not None:
        start = LinearPredictor(np.column_stack([start.coef, start.intercept / scaling]), 0 * start.intercept)
    settings = dataclasses.replace(settings, fit_intercept=False)
    for fit in fits_despite_outliers(Rows(X, y, weights), n_classes, penalties, settings, context, start):
        coef = fit.predictor.coef
        yield fit._replace(predictor=LinearPredictor(coef[:, :-1].copy(), scaling * coef[:, -1]))


def warn_about(endings: Collection[StopReason]) -> None:
    for ending, message in WARNINGS.items():
        if ending in endings:
            warn(message, ConvergenceWarning)


class LogisticRegression(CallbackSupportMixin, ChunkedClassifierMixin, LogisticModel):
    """Logistic regression, binary or multinomial, solved to its optimum whatever the columns' scales.

    It minimises C times the weighted sum of log losses, plus l1_ratio * sum|w| + (1 - l1_ratio) * w'w / 2.
    A Dask array or data frame stays on its workers, and its predictions are a lazy Dask array.
    Source: Hastie, Tibshirani and Friedman, The Elements of Statistical Learning, section 4.4.

    Parameters
    ----------
    C : float
        One over the penalty. With `np.inf` there is none, and separable classes get a warning.
    l1_ratio : float
        From 0 for weight decay to 1 for the lasso.
    tol : float
        The objective ends within about `tol**2` of its least value, as a share of it.
    max_iter : int
        An iteration is a Newton step, or up to 30 cheaper steps that share a Hessian.
    start : "zero" or "least_squares"
        Whether to start from the linear regression on labels of -1 and 1. The optimum is the same.
    penalty, fit_intercept, class_weight, warm_start
        As in scikit-learn.
    n_jobs : int or None
        None uses all cores.
    solver, intercept_scaling
        With "liblinear" the intercept is penalised, as the weight of a column that holds `intercept_scaling`.
        Otherwise they change nothing.
    dual, random_state, verbose
        Accepted from scikit-learn code. The method follows from the data.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_
        As in scikit-learn.
    n_updates_, error_history_
        The number of steps measured on all rows, and the mean log loss after each.

    Examples
    --------
    >>> model = LogisticRegression().fit([[1], [2], [3], [4]], ["no", "no", "yes", "yes"])
    >>> model.predict_proba([[2.5], [4]]).round(2)
    array([[0.5 , 0.5 ],
           [0.19, 0.81]])
    """

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        start: str = "zero",
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.start = start

    @with_callbacks
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        check_choice("penalty", self.penalty, ("deprecated", "l1", "l2", "elasticnet", None))
        check_choice("start", self.start, STARTS)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise InputError("l1_ratio must be specified when penalty is elasticnet.")
        self._warn_of_spellings()
        settings = settings_of(self, L1_RATIO_OF.get(str(self.penalty), self.l1_ratio or 0.0))
        C = check_number("C", self.C, 1e-300) if self.penalty else math.inf
        context, start = context_for(self.n_jobs), None
        classes, rows = self._weighted_rows(X, y, sample_weight, context)
        with naming_bad_cells(self, rows):
            if self.warm_start and hasattr(self, "coef_"):
                if len(classes) != len(self.classes_) or self.coef_.shape[1] != rows.n_features:
                    raise InputError("warm_start needs as many classes and columns as the last fit had.")
                start = LinearPredictor(dense(self.coef_), self.intercept_ * settings.fit_intercept)
            elif self.start == "least_squares":
                start = least_squares_start(rows, len(classes), settings.fit_intercept, context)

            def solve(max_iter: int) -> LogisticFit:
                limited = dataclasses.replace(settings, max_iter=max_iter)
                return next(fits_of(self, rows, len(classes), [1 / C], limited, context, start))

            self.classes_, metadata = (
                classes,
                None if sample_weight is None else {"sample_weight": sample_weight},
            )
            fit = fit_watched(self, solve, settings.max_iter, X=X, y=y, metadata=metadata)
        self.n_iter_ = np.array([fit.n_iter], np.int32)
        self.coef_ = fit.predictor.coef.astype(rows.X.dtype, copy=False)
        self.intercept_ = fit.predictor.intercept.astype(rows.X.dtype, copy=False)
        self.n_updates_, self.error_history_ = len(fit.errors), np.array(fit.errors)
        warn_about([fit.ending])
        return self

    def _warn_of_spellings(self) -> None:
        if self.penalty != "deprecated":
            warn_deprecated("penalty", "Use l1_ratio=0 for 'l2', l1_ratio=1 for 'l1', and C=np.inf for None.")
        if self.l1_ratio is None:
            warn_deprecated("l1_ratio=None", "Give a number from 0 to 1.")
        elif L1_RATIO_OF.get(str(self.penalty), self.l1_ratio) != self.l1_ratio:
            warn(f"penalty={self.penalty!r} overrules l1_ratio={self.l1_ratio!r}.")
        if self.penalty is None and (self.C not in (1, math.inf) or self.l1_ratio):
            warn("With penalty=None, C and l1_ratio are ignored.")

    def _weighted_rows(self, X: Any, y: Any, sample_weight: Any, context: Context) -> tuple[Array, Rows]:
        if is_dask(X):
            chunks = check_chunked_rows(self, X, y, sample_weight, hold=True)
            return encode_chunked_classes(chunks, self.class_weight, context)
        classes, rows = labelled_rows(self, X, y, sample_weight)
        return classes, weighted_rows(self, classes, rows)
