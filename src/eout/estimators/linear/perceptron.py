"""The perceptron, and the pocket algorithm."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedShuffleSplit

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.rows import Rows
from eout.core.threads import map_tasks
from eout.estimators.checks import (
    check_choice,
    check_flags,
    check_integer,
    check_number,
    context_for,
    draw_seed,
    warn,
)
from eout.estimators.inputs import require_finite
from eout.estimators.linear.classes import (
    STARTS,
    SparsifiableClassifier,
    classes_of_stream,
    labelled_rows,
    least_squares_start,
    weighted_rows,
)
from eout.estimators.linear.fitting import naming_bad_cells
from eout.learners.linear.gram import dense
from eout.learners.linear.online.perceptron import PerceptronFit, PerceptronSettings, fit_perceptron
from eout.learners.linear.online.row_steps import laid_out

SPARSE_INTERCEPT_RATE = 0.01  # As in scikit-learn: the intercept is updated far more often than any weight.


class _Perceptrons(SparsifiableClassifier):
    """One perceptron for two classes, or one for each class against the rest."""

    fit_intercept: bool
    eta0: float
    shuffle: bool
    max_iter: int
    start: str
    zero_score: str
    class_weight: Any
    random_state: Any
    n_jobs: int | None

    def _shared_settings(self, max_updates: int | None) -> PerceptronSettings:
        check_flags(self, "fit_intercept", "shuffle")
        check_choice("start", self.start, STARTS)
        check_choice("zero_score", self.zero_score, ("mistake", "negative"))
        return PerceptronSettings(
            rate=check_number("eta0", self.eta0, 0, 1e300, above=True),
            intercept_rate=float(bool(self.fit_intercept)),
            zero_is_mistake=self.zero_score == "mistake",
            shuffle=bool(self.shuffle),
            max_epochs=check_integer("max_iter", self.max_iter, 1),
            max_updates=2**62 if max_updates is None else check_integer("max_updates", max_updates, 0, 2**62),
        )

    def _first_weights(self, classes: Array, rows: Rows, coef: Any, intercept: Any) -> Array:
        """Return each perceptron's weights, followed by its intercept."""
        w = np.zeros((1 if len(classes) == 2 else len(classes), rows.n_features + 1))
        if coef is None and self.start == "least_squares":
            with naming_bad_cells(self, rows):
                line = least_squares_start(rows, len(classes), self.fit_intercept, context_for(self.n_jobs))
            w[:, :-1], w[:, -1] = line.coef, line.intercept
        for name, given, part in ("coef_init", coef, w[:, :-1]), ("intercept_init", intercept, w[:, -1]):
            if given is not None:
                if np.size(given) != part.size or not np.isfinite(given).all():
                    raise InputError(f"{name} must hold finite numbers in the shape {part.shape}.")
                part[:] = np.reshape(given, part.shape)
        return w

    def _train(
        self,
        classes: Array,
        rows: Rows,
        w: Array,
        settings: PerceptronSettings,
        held_out: Array | None = None,
    ) -> list[PerceptronFit]:
        context, seed = context_for(self.n_jobs), draw_seed(self.random_state)
        rows = laid_out(rows, context)
        weighted = weighted_rows(self, classes, rows, by_rows=True)
        if not isinstance(rows.X, np.ndarray):
            settings = dataclasses.replace(
                settings, intercept_rate=settings.intercept_rate * SPARSE_INTERCEPT_RATE
            )
        if held_out is not None or settings.max_updates < 2**62:  # Then some rows may go unread.
            require_finite(self, rows.X)

        def train(k: int) -> PerceptronFit:
            is_own, weights, validation = rows.y == k + (len(w) == 1), weighted.weights, None
            # Against the rest, only the own class has its class weight.
            if len(w) > 1 and weights is not None:
                weights = np.where(is_own, weights, 1.0 if rows.weights is None else rows.weights)
            signs = is_own * 2.0 - 1.0
            if held_out is not None:
                validation = Rows(*Rows(rows.X, signs, rows.weights).take(held_out).whole()[1:])
                weights = np.ones(len(signs)) if weights is None else weights.copy()
                weights[held_out] = 0.0
            return fit_perceptron(Rows(rows.X, signs, weights), w[k], settings, seed + k, context, validation)

        is_small = rows.X.size < 2**14
        with naming_bad_cells(self, weighted):
            fits = map_tasks(train, range(len(w)), context.serial() if is_small else context)
        w = np.array([fit.w if fit.pocket is None else fit.pocket for fit in fits], rows.X.dtype)
        self.classes_, self.coef_, self.intercept_ = classes, w[:, :-1].copy(), w[:, -1].copy()
        self.n_iter_ = max(fit.n_epochs for fit in fits)
        self.n_updates_ = sum(fit.n_updates for fit in fits)
        self.error_history_ = (
            _per_class([np.array(fit.errors) for fit in fits]) if settings.record_errors else None
        )
        return fits


def _per_class(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values


class Perceptron(_Perceptrons):
    """The perceptron learning algorithm: add each misclassified row, times its label, to the weights.

    Source: Abu-Mostafa, Magdon-Ismail and Lin, Learning From Data, section 1.1.

    Parameters
    ----------
    shuffle : bool
        Whether each pass takes the rows in a new random order, or in their own.
    max_iter, tol, n_iter_no_change
        Training ends after a clean pass, after `max_iter` passes, or when the loss has not fallen by
        `tol` for `n_iter_no_change` passes. The textbook algorithm has `tol=None`.
    max_updates : int or None
        A cap on each perceptron's updates.
    start : "zero" or "least_squares"
        Whether to start from the linear regression on labels of -1 and 1.
    zero_score : "mistake" or "negative"
        Whether a score of exactly zero is always corrected, or predicts the first class.
    record_errors : bool
        Whether to measure the training error after each update, which scores every row each time.
    n_jobs : int or None
        None uses all cores.
    penalty, alpha, l1_ratio, fit_intercept, eta0, random_state, class_weight, warm_start, early_stopping,
    validation_fraction, verbose
        As in scikit-learn.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, t_
        As in scikit-learn.
    n_updates_ : int
    error_history_ : array or None
        The share of rows misclassified after each update. With more than two classes, a list by class.

    Examples
    --------
    >>> model = Perceptron(shuffle=False, record_errors=True).fit([[2, 1], [-1, 2], [-1, -3]], [1, -1, 1])
    >>> model.n_updates_, model.error_history_.round(2)
    (3, array([0.67, 0.33, 0.  ]))
    """

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        max_updates: int | None = None,
        start: str = "zero",
        zero_score: str = "mistake",
        record_errors: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.max_updates = max_updates
        self.start = start
        self.zero_score = zero_score
        self.record_errors = record_errors

    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        settings, held_out = self._settings(), None
        classes, rows = labelled_rows(self, X, y, sample_weight)
        if self.warm_start and hasattr(self, "coef_"):
            coef_init = dense(self.coef_) if coef_init is None else coef_init
            intercept_init = self.intercept_ if intercept_init is None else intercept_init
        if self.early_stopping:
            share = check_number("validation_fraction", self.validation_fraction, 0, 1, above=True)
            splitter = StratifiedShuffleSplit(1, test_size=share, random_state=draw_seed(self.random_state))
            held_out = next(splitter.split(rows.y, rows.y))[1]
        w = self._first_weights(classes, rows, coef_init, intercept_init)
        fits = self._train(classes, rows, w, settings, held_out)
        self.t_ = 1.0 + self.n_iter_ * len(rows)
        if self.tol is not None and not all(fit.finished for fit in fits):
            message = "The perceptron was still changing after max_iter passes. Raise max_iter."
            warn(message, ConvergenceWarning)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Make one pass over these rows. The first call must name all `classes`."""
        if self.early_stopping:
            raise InputError("partial_fit does not support early_stopping.")
        settings, is_fitted = dataclasses.replace(self._settings(), max_epochs=1), hasattr(self, "coef_")
        classes, rows = labelled_rows(
            self, X, y, sample_weight, classes_of_stream(self, classes), not is_fitted
        )
        earlier = (dense(self.coef_), self.intercept_) if is_fitted else (None, None)
        n_updates, t = (self.n_updates_, self.t_) if is_fitted else (0, 1.0)
        self._train(classes, rows, self._first_weights(classes, rows, *earlier), settings)
        self.n_updates_, self.t_ = self.n_updates_ + n_updates, t + len(rows)
        return self

    def _settings(self) -> PerceptronSettings:
        check_choice("penalty", self.penalty, (None, "l2", "l1", "elasticnet"))
        alpha = check_number("alpha", self.alpha, 0, 1e300) if self.penalty else 0.0
        ratio = {"l2": 0.0, "l1": 1.0}.get(str(self.penalty), check_number("l1_ratio", self.l1_ratio, 0, 1))
        return dataclasses.replace(
            self._shared_settings(self.max_updates),
            l1=alpha * ratio,
            l2=alpha * (1 - ratio),
            tol=None if self.tol is None else check_number("tol", self.tol, 0),
            patience=check_integer("n_iter_no_change", self.n_iter_no_change, 1),
            record_errors=bool(self.record_errors),
        )


class PocketPerceptron(_Perceptrons):
    """A perceptron that keeps the weights with the fewest training mistakes so far.

    Each update takes a pass over the rows. Source: Learning From Data, section 3.1, after Gallant (1990).

    Parameters
    ----------
    max_updates : int
        Training ends after so many updates, after `max_iter` passes, or after a clean pass.
    shuffle, start, zero_score, fit_intercept, eta0, class_weight, random_state, n_jobs
        As in `Perceptron`.

    Attributes
    ----------
    classes_, coef_, intercept_
        The weights in the pocket, which may be the starting ones.
    last_coef_, last_intercept_
        Where the plain perceptron ended.
    n_iter_, n_updates_, error_history_
        As in `Perceptron`.
    pocket_error_history_ : array
        The error of the pocket's weights after each update.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3], [4], [5]], [0, 0, 1, 0, 1, 1]
    >>> round(PocketPerceptron(max_updates=50).fit(X, y).score(X, y), 2)
    0.83
    """

    def __init__(
        self,
        *,
        max_updates: int = 1000,
        max_iter: int = 1000,
        shuffle: bool = True,
        start: str = "zero",
        zero_score: str = "mistake",
        fit_intercept: bool = True,
        eta0: float = 1.0,
        class_weight: Any = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.max_updates = max_updates
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.start = start
        self.zero_score = zero_score
        self.fit_intercept = fit_intercept
        self.eta0 = eta0
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Any, y: Any, coef_init: Any = None, intercept_init: Any = None, sample_weight: Any = None
    ) -> Self:
        settings = dataclasses.replace(
            self._shared_settings(self.max_updates), pocket=True, record_errors=True
        )
        classes, rows = labelled_rows(self, X, y, sample_weight)
        fits = self._train(
            classes, rows, self._first_weights(classes, rows, coef_init, intercept_init), settings
        )
        last = np.array([fit.w for fit in fits])
        self.last_coef_, self.last_intercept_ = last[:, :-1], last[:, -1]
        lowest = [np.minimum.accumulate([fit.first_error, *fit.errors])[1:] for fit in fits]
        self.pocket_error_history_ = _per_class(lowest)
        return self
