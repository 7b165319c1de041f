"""The study's ladder as a scikit-learn estimator."""

import dataclasses
import math
import time
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_into_dataframe
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from eout.core.arrays import Array
from eout.core.context import Context, count_threads
from eout.core.errors import InputError
from eout.core.text import counted
from eout.core.threads import serial_blas
from eout.estimators.base import Estimator
from eout.estimators.checks import check_weights, context_for, draw_seed, encode_classes
from eout.estimators.inputs import check_features, require_loadable
from eout.model.inputs import Inputs, Schema
from eout.study.budget import Budget
from eout.study.data.prepare import prepare
from eout.study.data.roles import Roles
from eout.study.data.seal import LEAST_TRAINING_ROWS
from eout.study.options import Options
from eout.study.privacy import without_traces
from eout.study.run import fit_model
from eout.table.read import read_table
from eout.table.table import Table

TARGET, WEIGHT, GROUP = "<target>", "<weight>", "<group>"


class _Ladder(Estimator):
    _task: ClassVar[str]

    def __init__(
        self,
        *,
        models: Sequence[str] | None = None,
        prefer: str = "simple",
        metric: str | None = None,
        folds: int | None = None,
        budget: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.models = models
        self.prefer = prefer
        self.metric = metric
        self.folds = folds
        self.budget = budget
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Run the ladder on all the rows. Rows that share one of the `groups` stay in one fold."""
        started, table = time.monotonic(), self._table(X, fitting=True)
        _, y = check_X_y(np.zeros((table.n_rows, 1)), y, y_numeric=self._task == "regression", estimator=self)
        check_consistent_length(y, groups)
        weights = check_weights(sample_weight, len(y))
        rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        if len(rows) < LEAST_TRAINING_ROWS:
            raise InputError(f"Got {counted(len(rows), 'sample')}; the ladder needs {LEAST_TRAINING_ROWS}.")
        given = {TARGET: self._encode(y, rows), WEIGHT: weights, GROUP: groups}
        extra = read_table({name: np.asarray(values) for name, values in given.items() if values is not None})
        settings = {name: getattr(self, name) for name in ("models", "prefer", "metric", "folds", "budget")}
        options = Options(TARGET, task=self._task, seed=draw_seed(self.random_state), **settings)
        types = {} if is_into_dataframe(X) else dict.fromkeys(table.names, "number")
        group, weight = (name if name in extra.names else None for name in (GROUP, WEIGHT))
        table = dataclasses.replace(table, columns={**table.columns, **extra.columns}).take(rows)
        context = Context(count_threads(self.n_jobs), started + (options.budget or math.inf))
        with serial_blas():
            training = prepare(table, Roles(TARGET, group, None, weight, (), (), types), options, context)
            budget = Budget(context)
            ladder, choice, self.model_ = fit_model(without_traces(training, budget), options, budget)
        self._plain_columns = _plain_columns(self.model_.schema, table.names)
        self.chosen_ = choice.entry.name
        self.ladder_ = [dataclasses.asdict(line) for line in ladder.lines]
        return self

    def _encode(self, y: Array, rows: Array) -> Array:
        return np.asarray(y, dtype=np.float64)

    def _table(self, X: Any, fitting: bool = False) -> Table:
        """Name the columns as in training: scikit-learn matches them by position."""
        if is_into_dataframe(X):
            require_loadable(self, X)
            frame = validate_data(self, X, reset=fitting, skip_check_array=True)
            table = read_table(frame, like=None if fitting else self.model_.table_names)
        else:
            table = read_table(check_features(self, X, fitting=fitting, finite="allow-nan"))
        names = table.names if fitting else self.model_.table_names[: self.n_features_in_]
        return dataclasses.replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))

    def _estimate(self, X: Any) -> tuple[Inputs, Array]:
        check_is_fitted(self, "model_")
        inputs = self._plain_inputs(X) or self.model_.parse(self._table(X))[0]
        return inputs, self.model_.ensemble.predict(inputs, context_for(self.n_jobs))

    def _plain_inputs(self, X: Any) -> Inputs | None:
        """Return the inputs if X is an array of numbers with nothing to parse."""
        if self._plain_columns is None or is_into_dataframe(X):
            return None
        X = check_features(self, X, finite="allow-nan")
        numbers = np.asarray(X[:, self._plain_columns], np.float64)
        low, high = self.model_.number_bounds
        if (numbers < low).any() or (numbers > high).any():
            return None
        return Inputs(numbers, np.empty((len(X), 0), np.int32), np.empty((len(X), 0), bool))


def _plain_columns(schema: Schema, names: Sequence[str]) -> Array | slice | None:
    """Return which columns are the model's inputs as they stand, or None if some must be interpreted."""
    if any(
        column.kind != "number" or column.numbers.unit or column.numbers.missing for column in schema.columns
    ):
        return None
    position = {name: j for j, name in enumerate(names)}
    used = [position[source.column] for source in schema.numbers]
    return slice(len(used)) if used == list(range(len(used))) else np.array(used)


class AutoClassifier(ClassifierMixin, _Ladder):
    """Cross-validate models from simple to complex, and keep the simplest that is as good as the best.

    This is `eout.learn` without the sealed test and the checks, which belong around an estimator and not
    inside it. A data frame may hold numbers, categories, dates, text and missing values; an array holds numbers.

    `models`, `prefer`, `metric`, `folds` and `budget` are the options of `eout fit`. After fitting,
    `chosen_` names the model, `ladder_` lists each candidate's loss, and `model_` is the `eout.Model`.

    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoClassifier(models=["linear"]).fit(X, y)
    >>> model.chosen_, model.score(X, y) > 0.95
    ('linear', True)
    """

    _task = "classification"

    def _encode(self, y: Array, rows: Array) -> Array:
        self.classes_, codes = encode_classes(y)
        if len(np.unique(codes[rows])) < 2:
            raise InputError("The rows hold only one class; a classifier needs two or more.")
        return codes

    def predict(self, X: Any) -> Array:
        probabilities = self._estimate(X)[1]
        assert self.model_.decision is not None
        return self.classes_[self.model_.classes_[self.model_.decision.decide(probabilities)]]

    def predict_proba(self, X: Any) -> Array:
        known = self._estimate(X)[1]  # A class whose rows all weigh nothing is unknown to the model.
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, self.model_.classes_] = known
        return probabilities


class AutoRegressor(RegressorMixin, _Ladder):
    """`AutoClassifier` for numbers, with the same parameters and attributes, and prediction intervals.

    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> AutoRegressor(models=["linear"]).fit(X, y).predict_interval(X).shape
    (442, 2)
    """

    _task = "regression"

    def predict(self, X: Any) -> Array:
        return self._estimate(X)[1]

    def predict_interval(self, X: Any, level: float = 0.95) -> Array:
        """Return the low and high end of an interval that holds each row's true value with this probability."""
        inputs, predicted = self._estimate(X)
        return self.model_.interval(inputs, predicted, context_for(self.n_jobs), level)
