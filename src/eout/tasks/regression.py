"""Numbers, predicted by their mean or, where errors count by their size, by their median."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.tasks.base import Task, weighted_sum
from eout.tasks.blending import least_error
from eout.tasks.link import Link
from eout.tasks.metrics import Metric, bias, mae, r2, rmse, wape


@dataclass(frozen=True)
class Regression(Task):
    name = "regression"
    noun = "numbers"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "rmse": Metric(rmse, "RMSE", power=0.5),
        "mae": Metric(mae, "MAE"),
        "r2": Metric(r2, "R²", higher_is_better=True, is_signed=True),
        "wape": Metric(wape, "WAPE"),
        "bias": Metric(bias, "bias", is_signed=True, is_a_goal=False),
    }
    links = ("identity", "log")
    negligible_loss = 0.01

    @classmethod
    def of(cls, y: Array, n_classes: int, metric: str | None) -> Self:
        return cls(lowest=0.0 if y.min() >= 0 else None, absolute=metric in ("mae", "wape"))

    @property
    def loss_metric(self) -> str:
        return "rmse"

    @property
    def boosting_loss(self) -> Mapping[str, Any]:
        return {"loss": "absolute_error" if self.absolute else "squared_error"}

    def row_losses(self, y: Array, predicted: Array) -> Array:
        return np.abs(y - predicted) if self.absolute else (y - predicted) ** 2

    def baseline(self, y: Array, weights: Array) -> Array:
        if self.absolute:
            return np.quantile(y, [0.5], weights=weights, method="inverted_cdf")
        return np.array([np.average(y, weights=weights)])

    def link(self, n_rows: int, n_votes: float = np.inf) -> Link:
        return Link("identity")

    def pool(self, weights: Iterable[float], outputs: Iterable[Array]) -> Array:
        values = weighted_sum(weights, outputs)[:, 0]
        return values if self.lowest is None else np.maximum(values, self.lowest)

    def blend_weights(self, outputs: Array, y: Array, weights: Array, start: Array) -> Array:
        return least_error(outputs[:, :, 0] - y, weights, self.absolute)

    def centred_targets(self, y: Array, weights: Array) -> Iterator[Array]:
        yield (y - np.average(y, weights=weights)) / (y.std() or 1.0)
