"""Local regression as an ordinary estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from eout.core.arrays import Array
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    context_for,
)
from eout.estimators.inputs import check_features, check_training_rows
from eout.learners.neighbors.models.local import Shape
from eout.learners.neighbors.models.smoother import Smoother, best_span


class LocallyWeightedRegression(RegressorMixin, Estimator):
    """Fit a polynomial to the rows nearest each query, with nearer rows counting more (LOESS).

    A term that a neighbourhood cannot determine is left out of that fit, down to a weighted mean.

    Parameters
    ----------
    span : float in (0, 1], optional
        The share of the rows in each neighbourhood, like `frac` in statsmodels' `lowess`. By default, the
        one with the least leave-one-out error.
    degree : {0, 1, 2}, default=1
        A local constant, line or quadratic (with all products of two inputs).
    kernel : {"tricube", "gaussian"}, default="tricube"
        How weight falls toward the last neighbour, where tricube is 0 and the Gaussian is 2.5 deviations out.
    robust_passes : int, default=0
        How many times to refit with less weight on rows that have large residuals, like `it` in `lowess`.
    standardize : bool, default=True
        Measure each input in its standard deviations. Turn it off when the inputs share a unit.
    n_jobs : int, optional
        Threads. None means all cores.

    Attributes
    ----------
    span_ : float
    n_neighbors_ : int
        The rows in each neighbourhood.
    robust_weights_ : array of shape (n_samples,)
        From 1 down to 0 for an outlier.
    cv_results_ : dict of arrays, or None if `span` was given
        Each "span" tried and its leave-one-out "error": mean squared, or mean absolute with robust passes.

    References
    ----------
    Cleveland (1979), Robust locally weighted regression and smoothing scatterplots.
    Cleveland and Devlin (1988), Locally weighted regression: an approach to regression analysis by local
    fitting.

    Examples
    --------
    >>> import numpy as np
    >>> from eout import LocallyWeightedRegression
    >>> x = np.linspace(0, 6, 200)
    >>> LocallyWeightedRegression().fit(x[:, None], np.sin(x)).predict([[np.pi / 6]]).round(2)
    array([0.5])
    """

    def __init__(
        self,
        span: float | None = None,
        *,
        degree: int = 1,
        kernel: str = "tricube",
        robust_passes: int = 0,
        standardize: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.span = span
        self.degree = degree
        self.kernel = kernel
        self.robust_passes = robust_passes
        self.standardize = standardize
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        span = None if self.span is None else check_number("span", self.span, 0, 1, above=True)
        check_choice("kernel", self.kernel, ("tricube", "gaussian"))
        check_choice("standardize", self.standardize, (True, False))
        shape = Shape(check_integer("degree", self.degree, 0, 2), self.kernel == "gaussian")
        passes, context = check_integer("robust_passes", self.robust_passes, 0), context_for(self.n_jobs)
        X, y = check_training_rows(self, X, y, numeric_y=True)
        self._center, self._scale = np.zeros(X.shape[1]), np.ones(X.shape[1])
        if self.standardize and X.shape[1] > 1:
            self._center = X[0].astype(np.float64)  # Unlike the mean, leaves a constant column exactly 0.
            gaps = X - self._center
            widest = np.maximum(np.abs(gaps).max(axis=0), 1e-300)  # Taken out, or squares could overflow.
            deviations = (gaps / widest).std(axis=0) * widest
            self._scale = np.where(deviations > 0, deviations, np.inf)
        self._smoother = Smoother((X - self._center) / self._scale, y, shape)
        self.cv_results_ = None
        if span is None and len(y) > 2:
            ks, errors = self._smoother.compare_spans(passes > 0, context)
            self.cv_results_ = {"span": ks / len(y), "error": errors}
            span = best_span(ks, errors) / len(y)
        self.span_ = span or 1.0
        self.n_neighbors_ = min(max(int(self.span_ * len(y) * (1 + 1e-12)), 2), len(y))
        self.robust_weights_ = self._smoother.reweigh(self.n_neighbors_, passes, context)
        return self

    def predict(self, X: Any) -> Array:
        queries = (check_features(self, X) - self._center) / self._scale
        return self._smoother.predict(queries, self.n_neighbors_, context_for(self.n_jobs))
