"""Classes. Targets are positions among the labels, outputs log probabilities, and predictions probabilities."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.learners.links import softmax
from eout.tasks.base import Task, weighted_sum
from eout.tasks.blending import least_log_loss
from eout.tasks.link import Link
from eout.tasks.metrics import (
    Metric,
    balanced_error,
    brier,
    cost,
    error_rate,
    f1,
    log_loss,
    log_losses,
    macro_f1,
)
from eout.tasks.ranking import auc, average_precision, ks, macro_auc

MOST_ENCODED_CLASSES = 6


@dataclass(frozen=True)
class Classification(Task):
    name = "classification"
    noun = "classes"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "error_rate": Metric(error_rate, "error rate", is_share=True, counts_rows=True),
        "balanced_error": Metric(balanced_error, "balanced error", is_share=True),
        "log_loss": Metric(log_loss, "log loss"),
        "auc": Metric(auc, "AUC", is_share=True, higher_is_better=True),
        "f1": Metric(f1, "F1", is_share=True, higher_is_better=True),
        "cost": Metric(cost, "cost per row"),
        "brier": Metric(brier, "Brier score"),
        "average_precision": Metric(
            average_precision, "average precision", is_share=True, higher_is_better=True
        ),
        "ks": Metric(ks, "KS statistic", is_share=True, higher_is_better=True),
        "macro_f1": Metric(macro_f1, "macro F1", is_share=True, higher_is_better=True),
        "macro_auc": Metric(macro_auc, "macro AUC", is_share=True, higher_is_better=True),
    }
    links = ("logit", "probability")
    negligible_loss = (
        0.3  # On a separable table the loss goes on shrinking long after it has ceased to matter.
    )

    @classmethod
    def of(cls, y: Array, n_classes: int, metric: str | None) -> Self:
        return cls(n_classes)

    @property
    def loss_metric(self) -> str:
        return "log_loss"

    @property
    def headline_metric(self) -> str:
        return "error_rate"

    @property
    def boosting_loss(self) -> Mapping[str, Any]:
        return {"loss": "log_loss"}

    def row_losses(self, y: Array, predicted: Array) -> Array:
        return log_losses(y, predicted)

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.bincount(y, weights, self.n_classes) / weights.sum()

    def link(self, n_rows: int, n_votes: float = np.inf) -> Link:
        return Link("probability", max(0.5 / (n_votes * self.n_classes), _least_probability(n_rows)))

    def raw_link(self, n_rows: int) -> Link:
        return Link("logit", _least_probability(n_rows))

    def n_outputs(self, link: Link) -> int:
        return 1 if self.n_classes == 2 and link.name == "logit" else self.n_classes

    def pool(self, weights: Iterable[float], outputs: Iterable[Array]) -> Array:
        """Weights that add up to more than 1 sharpen the probabilities."""
        return softmax(weighted_sum(weights, outputs))

    def blend_weights(self, outputs: Array, y: Array, weights: Array, start: Array) -> Array:
        return least_log_loss(outputs, y, weights, start)

    def strata(self, y: Array) -> Array:
        return y

    def centred_targets(self, y: Array, weights: Array) -> Iterator[Array]:
        commonest = np.argsort(-np.bincount(y), kind="stable")
        for label in commonest[: 1 if self.n_classes == 2 else MOST_ENCODED_CLASSES]:
            yield (y == label) - np.average(y == label, weights=weights)

    def reported_metrics(self) -> list[str]:
        own = ["auc", "f1", "average_precision", "ks"] if self.n_classes == 2 else ["macro_auc"]
        return ["error_rate", "balanced_error", "log_loss", *own, "macro_f1", "brier"]


def _least_probability(n_rows: int) -> float:
    """No class is called impossible: a fold may simply not have met it."""
    return min(1e-3, 0.02 / n_rows)
