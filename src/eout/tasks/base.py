"""What a task must say of itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.tasks.link import Link
from eout.tasks.metrics import Metric


@dataclass(frozen=True)
class Task(ABC):
    """A kind of target. A member's *outputs* are rows x columns, and `pool` turns them into *predictions*."""

    n_classes: int = 0
    lowest: float | None = None  # No value is predicted below this.
    absolute: bool = False  # Whether errors count by their size rather than its square.
    power: float = 0.0  # To which the mean is raised in the variance. From 1 up, models use a log link.

    name: ClassVar[str]  # In `--task` and in model files.
    noun: ClassVar[str]  # What its targets are called in messages.
    metrics: ClassVar[Mapping[str, Metric]]
    links: ClassVar[tuple[str, ...]]
    negligible_loss: ClassVar[float]  # The share of a path's first loss below which gains hardly matter.

    @classmethod
    @abstractmethod
    def of(cls, y: Array, n_classes: int, metric: str | None) -> Self:
        """Return the task of these training targets, when the choice is made on `metric`."""

    @classmethod
    def from_stored(cls, n_classes: int, ensemble: Mapping[str, Any]) -> Self:
        """Rebuild the task from what `to_stored` put in a model file."""
        return cls(n_classes, None if ensemble["lowest"] is None else float(ensemble["lowest"]))

    def to_stored(self) -> dict[str, Any]:
        return {"lowest": self.lowest}

    @property
    @abstractmethod
    def loss_metric(self) -> str:
        """What the choice is made on by default."""

    @property
    def headline_metric(self) -> str:
        """What the test reports by default."""
        return self.loss_metric

    def metric(self, name: str) -> Metric:
        return self.metrics[name]

    @property
    @abstractmethod
    def boosting_loss(self) -> Mapping[str, Any]:
        """The settings that make a booster lower this task's loss."""

    @abstractmethod
    def row_losses(self, y: Array, predicted: Array) -> Array:
        """Return the losses whose mean settles each candidate's penalty, size or number of rounds."""

    @abstractmethod
    def baseline(self, y: Array, weights: Array) -> Array:
        """Return the best scores that ignore the inputs, on the scale of `link`."""

    @abstractmethod
    def link(self, n_rows: int, n_votes: float = np.inf) -> Link:
        """Return the link for scores that average the targets of `n_votes` of `n_rows` training rows."""

    def raw_link(self, n_rows: int) -> Link:
        """Return the link for scores that were fitted to `boosting_loss`."""
        return self.link(n_rows)

    def n_outputs(self, link: Link) -> int:
        return 1

    @abstractmethod
    def pool(self, weights: Iterable[float], outputs: Iterable[Array]) -> Array:
        """Return the predictions of members with these weights and outputs."""

    @abstractmethod
    def blend_weights(self, outputs: Array, y: Array, weights: Array, start: Array) -> Array:
        """Return the non-negative weights whose pool has the least loss. `outputs` has one entry a member."""

    def strata(self, y: Array) -> Array:
        """Number the kinds of row of which each fold and each sample should get its share."""
        return np.zeros(len(y), dtype=np.int8)

    @abstractmethod
    def centred_targets(self, y: Array, weights: Array) -> Iterator[Array]:
        """Yield a few numeric views of the target, with mean 0 and a size of about 1."""

    def reported_metrics(self) -> list[str]:
        return list(self.metrics)

    def tidy(self, predicted: Array, bounds: Array, sides: Array) -> Array:
        """Return rows x columns of bounds or quantiles as values that the target can take.

        `sides` has -1 for an interval's low end, 1 for its high end, and 0 for a quantile.
        """
        return bounds if self.lowest is None else np.maximum(bounds, self.lowest)


def weighted_sum(weights: Iterable[float], outputs: Iterable[Array]) -> Array:
    terms = (weight * output for weight, output in zip(weights, outputs, strict=True))
    return sum(terms, start=next(terms))
