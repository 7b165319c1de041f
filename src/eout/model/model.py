"""A fitted model, from raw cells to predictions."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from numbers import Real
from typing import Any

import numpy as np

from eout.core.arrays import Array, is_dask
from eout.core.context import Context
from eout.core.errors import InputError
from eout.model.batches import Reader, overlapped
from eout.model.bounds import number_bounds, remoteness
from eout.model.contributions import BASE, Explainer
from eout.model.ensemble import Ensemble
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs, Schema
from eout.model.output import DEFAULT_LEVEL, ConformalInterval, QuantileModel
from eout.model.profile import Profile
from eout.model.row import read_row
from eout.table.read import open_table
from eout.table.readers.source import TableSource
from eout.table.table import Table
from eout.table.target import Target
from eout.tasks import Task
from eout.tasks.decision import Decision

log = logging.getLogger("eout")

RowFunction = Callable[[Inputs, Context], Array]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `eout.learn` chose and tested, and what `eout.load` opens.

    Each `predict` method takes a file's path, a pandas, Polars or Arrow table, a dict of columns, one
    row as a dict, or a list of such rows. Columns are matched by name, and extra ones are ignored.
    Unseen categories, numbers far outside the training range, and missing values that training never had
    are counted in a warning to the `eout` logger.
    Long tables are read in batches. A Dask data frame gives a lazy Dask array.
    """

    schema: Schema
    target: Target
    table_names: tuple[str, ...]  # Every column of the training table, to name those of a headerless one.
    id_columns: tuple[str, ...]
    ensemble: Ensemble
    decision: Decision | None
    conformal_interval: ConformalInterval | None
    profile: Profile
    quantile_models: tuple[QuantileModel, ...] = ()
    missing: tuple[str, ...] = ()  # What `--missing` declared in training.
    result: Mapping[str, Any] = field(default_factory=dict)  # As in result.json.

    def __repr__(self) -> str:
        return f"<eout.Model: {self.target.task} of {self.target.name!r}>"

    @property
    def task(self) -> Task:
        return self.ensemble.task

    @cached_property
    def classes_(self) -> Array:
        """The labels as they were given, in the order of the columns of `predict_proba`."""
        if not self.target.classes:
            raise AttributeError("A regression model has no classes.")
        is_text = any(isinstance(label, str) for label in self.target.classes)
        return np.array(self.target.classes, dtype=object if is_text else None)

    def predict(self, data: Any) -> Array:
        """Return the predicted label or value of each row."""
        return self._each_row(data, self._labels, np.empty(0) if self.decision is None else self.classes_[:0])

    def predict_proba(self, data: Any) -> Array:
        """Return each row's probability of each of `classes_`."""
        if self.decision is None:
            raise InputError("This model predicts numbers, not classes. Use predict or predict_interval.")
        return self._each_row(data, self.ensemble.predict, np.empty((0, len(self.classes_))))

    def predict_interval(self, data: Any, level: float = DEFAULT_LEVEL) -> Array:
        """Return the low and high end of an interval that holds each row's true value with this probability."""
        if self.conformal_interval is None:
            raise InputError("This model predicts classes, not numbers. Use predict or predict_proba.")
        return self._each_row(
            data, self._after_predicting(partial(self.interval, level=level)), np.empty((0, 2))
        )

    def predict_quantiles(self, data: Any) -> Array:
        """Return, as rows x levels, the quantiles that the study was asked for, the lowest first."""
        if not self.quantile_models:
            raise InputError(
                "This model has no quantiles. Fit one with --quantiles, or use predict_interval."
            )
        return self._each_row(
            data, self._after_predicting(self.quantiles), np.empty((0, len(self.quantile_models)))
        )

    def explain(self, data: Any, base: bool = False) -> dict[str, Array]:
        """Return, for each column, how far it pushed each row's prediction from the base value.

        With two classes the prediction is the probability of the positive one; with more, of the predicted one.
        With `base`, a last entry "(base)" holds that value, and the entries add up to the prediction.
        """
        names = [*(column.name for column in self.schema.columns), BASE]
        parts = self._each_row(data, self._after_predicting(self.contributions), np.empty((0, len(names))))
        return dict(zip(names if base else names[:-1], parts.T, strict=False))

    def contributions(
        self, inputs: Inputs, predicted: Array, context: Context, decision: Decision | None = None
    ) -> Array:
        labels = None
        if decision := decision or self.decision:
            is_binary = len(self.target.classes) == 2
            labels = np.full(len(predicted), decision.positive) if is_binary else decision.decide(predicted)
        return self._explainer.explain(inputs, labels, context)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.schema, self.ensemble, self.profile)

    @cached_property
    def number_bounds(self) -> Array:
        return number_bounds(self.schema)

    def interval(
        self, inputs: Inputs, predicted: Array, context: Context, level: float = DEFAULT_LEVEL
    ) -> Array:
        require_level(level)
        assert self.conformal_interval is not None
        scale, remote = self._error_scale(inputs, context), remoteness(inputs.numbers, self.number_bounds)
        return self.task.tidy(
            predicted, self.conformal_interval.around(predicted, scale, remote, level), np.array([-1, 1])
        )

    def quantiles(self, inputs: Inputs, predicted: Array, context: Context) -> Array:
        assert self.conformal_interval is not None
        scale, offset = self._error_scale(inputs, context), self.conformal_interval.offset
        columns = [
            predicted
            + scale * offset(predicted, each.level)
            + (each.correction.predict(inputs, context) if each.correction else 0)
            for each in self.quantile_models
        ]
        # Sorting them where they cross never raises their pinball loss (Chernozhukov et al., 2010).
        return self.task.tidy(predicted, np.sort(np.column_stack(columns)), np.zeros(1))

    def _error_scale(self, inputs: Inputs, context: Context) -> Array | float:
        assert self.conformal_interval is not None
        return self.conformal_interval.scale(inputs, self.ensemble, context)

    def open(self, data: Any, sheet: str | None = None) -> TableSource:
        """Open new rows, using the model's column names to find their header."""
        expected = [
            column.name for column in self.schema.columns if not column.is_optional
        ] or self.table_names
        return open_table(
            data,
            expected=expected,
            sheet=sheet,
            like=self.table_names,
            target=self.target.name,
            missing=self.missing,
        )

    def read(self, data: Any) -> Table:
        return self.open(data).table()

    def parse(self, table: Table) -> tuple[Inputs, list[str]]:
        """Return a table's inputs, and notes on how its cells were read."""
        return (reader := Reader(self.schema)).inputs(table), reader.notes()

    def _labels(self, inputs: Inputs, context: Context) -> Array:
        predicted = self.ensemble.predict(inputs, context)
        return predicted if self.decision is None else self.classes_[self.decision.decide(predicted)]

    def _after_predicting(self, step: Callable[[Inputs, Array, Context], Array]) -> RowFunction:
        return partial(_after_predicting, self.ensemble, step)

    def _each_row(self, data: Any, function: RowFunction, like: Array) -> Array:
        if is_dask(data):
            from eout.distributed.partitions import predict_partitions

            return predict_partitions(partial(self._in_batches, function), data, self.schema.columns, like)
        if (
            isinstance(data, Mapping)
            and not self.missing
            and not isinstance(self.ensemble, Forecaster)  # Its rows may need a note.
            and (row := read_row(self.schema, data, self.table_names))
        ):
            _warn(row[1])
            return function(row[0], Context(threads=1))
        return self._in_batches(function, data, Context())

    def _in_batches(self, function: RowFunction, data: Any, context: Context) -> Array:
        reader, results = Reader(self.schema, self.ensemble), list[Array]()
        batches = reader.batches(self.open(data), len(self.target.classes))
        overlapped(batches, lambda batch: function(batch[1], context), results.append, context)
        _warn(reader.notes())
        return np.concatenate(results)


def require_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"--level must lie between 0 and 1, such as 0.8; got {level!r}.")


def _after_predicting(
    ensemble: Ensemble, step: Callable[[Inputs, Array, Context], Array], inputs: Inputs, context: Context
) -> Array:
    return step(inputs, ensemble.predict(inputs, context), context)


def _warn(notes: list[str]) -> None:
    for note in notes:
        log.warning("%s", note)
