"""The training rows as every candidate sees them."""

import dataclasses
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.model.inputs import Inputs, Schema, Source
from eout.study.data.packed import PackedNumbers
from eout.study.split import Fold, Split, make_folds
from eout.tasks import Task

T = TypeVar("T")

LARGE_ROWS = 150_000  # Past this, one validation set tells the candidates apart, and memory starts to matter.
SAMPLE_FOLDS = 5


class SharedWork:
    """Results that folds and candidates share, each made once by the first task that needs it."""

    def __init__(self) -> None:
        self.results: dict[Hashable, Any] = {}
        self.locks: dict[Hashable, threading.Lock] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SharedWork, ()  # Another process makes its own.

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with self.locks.setdefault(key, threading.Lock()):
            if key not in (results := self.results):
                results[key] = make()
            return results[key]

    def forget(self) -> None:
        self.results = {}


@dataclass(frozen=True, eq=False)
class Problem:
    schema: Schema
    inputs: Inputs
    y: Array  # Values, or positions among the classes.
    task: Task
    split: Split
    folds: list[Fold]
    seed: int
    trend_column: str | None = None  # The column along which new rows will lie past the training range.
    # With this column, `y` holds rates and the weights include it. It is an input, but yields no feature.
    exposure: str | None = None
    shared: SharedWork = field(default_factory=SharedWork)
    sampled_from: "tuple[Problem, int] | None" = None  # With these, another process can draw the same sample.

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n_classes(self) -> int:
        return self.task.n_classes

    @property
    def is_large(self) -> bool:
        return len(self) > LARGE_ROWS

    @property
    def weights(self) -> Array:
        return self.split.weights

    @property
    def uneven_weights(self) -> Array | None:
        """The weights, or None where they are all equal and a solver can skip them."""
        return self.shared.get("weights", lambda: None if np.ptp(self.weights) == 0 else self.weights)

    def loss(self, rows: Array, predicted: Array) -> float:
        """Return the mean loss that settles each candidate's penalty, size or number of rounds."""
        return float(np.average(self.task.row_losses(self.y[rows], predicted), weights=self.weights[rows]))

    def exposures(self, rows: Array) -> Array | None:
        if self.exposure is None or Source(self.exposure) not in self.schema.numbers:
            return None
        return self.inputs.numbers[:, self.schema.numbers.index(Source(self.exposure))][rows]

    def observed(self, rows: Array, predicted: Array) -> tuple[Array, Array, Array]:
        """Return the rows' targets, predictions and weights as the user knows them: totals, and not rates."""
        y, weights = self.y[rows], self.weights[rows]
        if (exposures := self.exposures(rows)) is None:
            return y, predicted, weights
        weights = np.divide(weights, exposures, out=np.zeros(len(y)), where=exposures > 0)
        return y * exposures, predicted * exposures, weights / weights.mean()

    def refolded(self, split: Split, n_folds: int) -> "Problem":
        strata = self.task.strata(self.y)
        return dataclasses.replace(self, split=split, folds=make_folds(split, strata, n_folds, self.seed))

    def sample(self, n_rows: int, n_folds: int) -> "Problem":
        """Return the problem on at most `n_rows` rows drawn at random, with folds of its own."""
        if n_rows >= len(self):
            return self.refolded(self.split, n_folds)
        rng = np.random.default_rng(self.seed)
        # One row from each of the smallest and largest unit and time leaves something to cut folds on.
        keys = self.split.units if self.split.times is None else self.split.times
        rows = np.union1d(rng.choice(len(self), n_rows, replace=False), [keys.argmin(), keys.argmax()])
        fewer = self.take(rows)
        return fewer.refolded(fewer.split, n_folds)

    def for_round(self, n_rows: int) -> "Problem":
        """Return the sample that an early round of the race runs on."""
        return dataclasses.replace(
            self.sample(n_rows, 1 if n_rows > LARGE_ROWS else SAMPLE_FOLDS), sampled_from=(self, n_rows)
        )

    def take(self, rows: Array) -> "Problem":
        """Return the problem on these rows, as yet without folds."""
        numbers, codes, words = self.inputs
        stays_packed = isinstance(numbers, PackedNumbers) and len(rows) > LARGE_ROWS
        inputs = Inputs(numbers.take(rows) if stays_packed else numbers[rows], codes[rows], words[rows])
        split = self.split.take(rows)
        return dataclasses.replace(
            self, inputs=inputs, y=self.y[rows], split=split, folds=[], shared=SharedWork(), sampled_from=None
        )

    def without(self, names: set[str]) -> "Problem":
        """Return the problem without the inputs that come from these columns."""
        if not names:
            return self
        schema, inputs = self.schema.without(names), self.inputs.without(self.schema, names)
        return dataclasses.replace(self, schema=schema, inputs=inputs, shared=SharedWork())
