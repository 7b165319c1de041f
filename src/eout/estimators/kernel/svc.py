"""The support vector classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.rows import row_range
from eout.core.sparse import well_formed
from eout.estimators.base import Estimator
from eout.estimators.checks import (
    check_choice,
    check_integer,
    check_number,
    check_weights,
    class_weights,
    context_for,
    draw_seed,
    encode_classes,
    require_two_classes,
    warn,
    warn_deprecated,
)
from eout.estimators.inputs import check_features, check_training_rows
from eout.learners.kernel.functions import (
    NAMES,
    Kernel,
    Points,
    central_point,
    dense_if_faster,
    squared_lengths,
)
from eout.learners.kernel.gram import ComputedGram, Gram, StoredGram
from eout.learners.kernel.margin import Limits
from eout.learners.kernel.predictor import KernelPredictor
from eout.learners.kernel.probability import couple
from eout.learners.kernel.svm import OneVsOne, count_votes, fit_one_vs_one
from eout.learners.linear.predictor import LinearPredictor
from eout.learners.predictor import Predictor

BATCH_CELLS = 2**22  # Bounds the memory of the pairwise scores, which grows with the classes squared.


def _has_probabilities(estimator: "SVC") -> bool:
    return estimator.probability != "deprecated" and bool(estimator.probability)


class SVC(ClassifierMixin, Estimator):
    """A soft-margin support vector machine (Cortes and Vapnik, 1995), one against one for many classes.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of margin violation. `np.inf` asks for a hard margin.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two sets of rows and returns their kernel matrix.
    degree, gamma, coef0
        As in `(gamma x.z + coef0)^degree`, `exp(-gamma |x - z|^2)` and `tanh(gamma x.z + coef0)`.
        gamma="scale" is `1 / (n_features * X.var())`, and "auto" is `1 / n_features`.
    probability : bool, default=False
        Learn `predict_proba` from five-fold scores, which takes about four times as long.
    tol : float, default=1e-3
        The largest violation of the optimality conditions, in units of the margin.
    cache_size : float, default=200
        Megabytes that each pair of classes may use to store kernel values.
    class_weight : dict or "balanced", optional
        Multiplies C, as `sample_weight` does.
    max_iter : int, default=-1
        A limit on pairwise steps. With -1 the limit grows with the rows, and slow fits change solver.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        One score for each class, or for each pair of classes.
    break_ties : bool, default=False
        Settle equal votes by the summed scores, instead of for the first class.
    random_state : int or RandomState, optional
        Draws the folds for `probability`.
    shrinking, verbose
        Accepted for compatibility. They do not change the model.
    n_jobs : int, optional
        Threads; all cores by default.

    Attributes
    ----------
    support_, support_vectors_, n_support_
        The rows with a non-zero multiplier, class by class, and their number in each class.
    dual_coef_ : array of shape (n_classes - 1, n_support)
        Label times multiplier, against each other class.
    intercept_, n_iter_, probA_, probB_ : arrays of shape (n_pairs,)
    coef_ : array of shape (n_pairs, n_features)
        Only with the linear kernel.
    fit_status_ : int
        0 if the fit converged, and 1 if not.
    classes_, class_weight_, shape_fit_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> model = SVC(kernel="linear", C=100).fit([[0, 0], [2, 2], [3, 4]], ["no", "yes", "yes"])
    >>> model.support_.tolist(), model.coef_.round(3).tolist(), model.intercept_.round(3).tolist()
    ([0, 1], [[0.5, 0.5]], [-1.0])
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Any = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        limits, context = self._check_parameters(), context_for(self.n_jobs)
        if callable(self.kernel):  # Its rows may be anything, such as strings.
            check_consistent_length(X, y := column_or_1d(y, warn=True))
        else:
            X, y = check_training_rows(self, X, y, sparse=self.kernel != "precomputed")
        classes, codes = encode_classes(y)
        require_two_classes(classes)
        weights = check_weights(sample_weight, len(y))
        weights = np.ones(len(y)) if weights is None else weights
        self.class_weight_ = class_weights(self.class_weight, classes, codes, None)
        costs = weights * self.class_weight_[codes]
        costs[costs > 0] *= self.C
        gram, origin = self._training_gram(X, len(y), context)
        calibration = (weights, draw_seed(self.random_state)) if _has_probabilities(self) else None
        machines = fit_one_vs_one(gram, codes, len(classes), costs, limits, context, calibration)
        self.classes_, self.shape_fit_ = classes, getattr(X, "shape", (len(y),))
        self._keep(machines, X, gram, origin)
        if not machines.converged:
            message = "SVC stopped short of tol. Scale the columns, lower C, or raise max_iter if it is set."
            warn(message, ConvergenceWarning)
        return self

    def _check_parameters(self) -> Limits:
        check_number("C", self.C, 0, above=True)
        if not callable(self.kernel):
            check_choice("kernel", self.kernel, [*NAMES, "precomputed"])
        if isinstance(self.gamma, str):
            check_choice("gamma", self.gamma, ["scale", "auto"])
        else:
            check_number("gamma", self.gamma, 0, 1e300)
        check_integer("degree", self.degree, 0)
        check_number("coef0", self.coef0, -1e300, 1e300)
        check_choice("probability", self.probability, [False, True, "deprecated"])
        check_choice("decision_function_shape", self.decision_function_shape, ["ovr", "ovo"])
        check_choice("break_ties", self.break_ties, [False, True])
        max_iter = check_integer("max_iter", self.max_iter, -1)
        return Limits(
            tol=check_number("tol", self.tol, 0, above=True),
            max_steps=None if max_iter == -1 else max_iter,
            cache_bytes=2**20 * check_number("cache_size", self.cache_size, 0, above=True),
        )

    def _training_gram(self, X: Any, n_rows: int, context: Context) -> tuple[Gram, Array | None]:
        """Return the kernel matrix, and the point from which a linear kernel measures the rows."""
        job = f"A support vector machine on {n_rows:,} rows"
        if callable(self.kernel):
            context.require_memory(8 * n_rows**2, job, "A kernel given by name needs no full matrix.")
            X = _called_kernel(self.kernel, X, X)
        if callable(self.kernel) or self.kernel == "precomputed":
            if X.shape != (n_rows, n_rows):
                raise InputError(f"The kernel matrix must be square, one row per label; got {X.shape}.")
            return StoredGram.of(X), None
        X = dense_if_faster(X)
        context.require_memory(40 * X.size + 200 * n_rows, job, "Fit a sample, or use LogisticRegression.")
        X = X.astype(np.float64, copy=False)
        if self.kernel == "linear" and not sparse.issparse(X):
            origin = central_point(X)  # Changes only the intercept, and saves digits.
            return ComputedGram(Points.of(X - origin, Kernel("linear"))), origin
        self._gamma = self._gamma_for(X)
        kernel = Kernel(self.kernel, self._gamma, self.degree, float(self.coef0))
        return ComputedGram(Points.of(X, kernel)), None

    def _gamma_for(self, X: Any) -> float:
        if self.gamma != "scale":
            return 1 / X.shape[1] if self.gamma == "auto" else float(self.gamma)
        with np.errstate(over="ignore", invalid="ignore"):
            variance = _variance(X)
        if not variance < 1e300 or 0 < variance < 1e-300:
            raise InputError("The values in X are too large or too small to square. Scale the columns.")
        return 1 / (X.shape[1] * float(variance)) if variance > 0 else 1.0

    def _keep(self, machines: OneVsOne, X: Any, gram: Gram, origin: Array | None) -> None:
        support, intercept = machines.support, machines.intercept
        self._rows = X if callable(self.kernel) else None
        self._predictor: Predictor
        if machines.weights is not None:
            intercept = intercept if origin is None else intercept - machines.weights @ origin
            self._predictor = LinearPredictor(machines.weights, intercept)
        elif isinstance(gram, StoredGram):
            self._predictor = LinearPredictor(machines.spread_coef().T, intercept)
        else:
            expansion = gram.points.X[support], machines.coef, intercept, machines.starts, machines.outputs
            self._predictor = KernelPredictor(gram.points.kernel, *expansion)
        self._outputs, self._sigmoids = machines.outputs, machines.sigmoids
        self._sign = -1.0 if len(self.classes_) == 2 else 1.0  # A lone score favours the second class.
        self.support_, self.n_support_ = support.astype(np.int32), np.diff(machines.starts).astype(np.int32)
        self.support_vectors_ = (
            np.empty((0, 0)) if isinstance(gram, StoredGram) else X[support].astype(float, copy=False)
        )
        self.intercept_ = self._sign * intercept
        self.dual_coef_: Any = self._sign * machines.coef.T
        if sparse.issparse(self.support_vectors_):
            self.dual_coef_ = type(X)(self.dual_coef_)
        self.n_iter_, self.fit_status_ = machines.n_steps.astype(np.int32), int(not machines.converged)

    @property
    def probA_(self) -> Array:
        warn_deprecated("probA_", "Use predict_proba.")
        return self._platt()[0]

    @property
    def probB_(self) -> Array:
        warn_deprecated("probB_", "Use predict_proba.")
        return self._platt()[1]

    def _platt(self) -> Array:
        """Return the slopes and the offsets of the sigmoids, with libsvm's signs."""
        check_is_fitted(self)
        return np.empty((2, 0)) if self._sigmoids is None else -self._sigmoids.T

    @property
    def coef_(self) -> Any:
        check_is_fitted(self)
        if self.kernel != "linear" or not isinstance(self._predictor, LinearPredictor):
            raise AttributeError("coef_ exists only after a fit with the linear kernel.")
        coef = self._sign * self._predictor.coef
        coef.flags.writeable = False  # An edit would be lost without a word.
        return type(self.dual_coef_)(coef) if sparse.issparse(self.dual_coef_) else coef

    def _from_scores(self, X: Any, convert: Callable[[Array], Array], *, by_sign: bool = False) -> Array:
        """Return `convert` of the pairwise scores, in which a positive score favours the first class."""
        if callable(self.kernel):
            check_is_fitted(self)
            X = _called_kernel(self.kernel, X, self._rows)
        else:
            X = check_features(self, X, sparse=self.kernel != "precomputed")
        if callable(self.kernel) or self.kernel == "precomputed":
            X = X[:, self.support_]
        context, step = context_for(self.n_jobs), max(1, BATCH_CELLS // len(self.classes_) ** 2)
        scores = self._predictor.scores
        if by_sign and isinstance(self._predictor, KernelPredictor):
            scores = self._predictor.signed_scores
        batches = (row_range(X, start, start + step) for start in range(0, X.shape[0], step))
        return np.concatenate([convert(scores(batch, context)) for batch in batches])

    def _class_scores(self, scores: Array) -> Array:
        wins, totals = count_votes(scores, self._outputs)
        return wins + totals / (3 * np.abs(totals) + 3)  # Under 1/3 in size, so it only settles ties.

    def _winners(self, scores: Array) -> Array:
        if scores.shape[1] == 1:
            return (scores[:, 0] <= 0).view(np.int8)
        return (
            self._class_scores(scores) if self.break_ties else count_votes(scores, self._outputs)[0]
        ).argmax(axis=1)

    def decision_function(self, X: Any) -> Array:
        """Return the signed distance from the boundary in margins or, for many classes, a score for each."""

        def convert(scores: Array) -> Array:
            if scores.shape[1] == 1:
                return -scores[:, 0]
            return self._class_scores(scores) if self.decision_function_shape == "ovr" else scores

        return self._from_scores(X, convert)

    def predict(self, X: Any) -> Array:
        """Return the class that wins most contests."""
        if self.break_ties and self.decision_function_shape == "ovo":
            raise InputError("break_ties must be False when decision_function_shape is 'ovo'.")
        winners = self._from_scores(X, self._winners, by_sign=True)
        return self.classes_[winners]

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """Return calibrated probabilities. Near the boundary the likeliest class may not be `predict`'s."""
        check_is_fitted(self)
        if (sigmoids := self._sigmoids) is None:
            raise NotFittedError("predict_proba needs a fit with probability=True.")
        return self._from_scores(X, lambda scores: couple(scores, sigmoids, len(self.classes_)))

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        return np.log(self.predict_proba(X))


def _variance(X: Any) -> Any:
    if isinstance(X, np.ndarray):
        return X.var()
    n_cells = X.shape[0] * X.shape[1]
    return squared_lengths(X).sum() / n_cells - (X.data[: X.nnz].sum() / n_cells) ** 2


def _called_kernel(function: Callable[[Any, Any], Any], rows: Any, training_rows: Any) -> Array:
    values = function(rows, training_rows)
    return check_array(
        well_formed(values).toarray() if sparse.issparse(values) else values, input_name="kernel values"
    )
