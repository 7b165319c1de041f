"""One quantile of a number, by pinball loss."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.tasks.metrics import Metric, pinball, pinball_losses
from eout.tasks.regression import Regression


@dataclass(frozen=True)
class Quantile(Regression):
    level: float = 0.5

    @property
    def loss_metric(self) -> str:
        return "pinball"

    def metric(self, name: str) -> Metric:
        return Metric(lambda rows: pinball(rows, self.level), "pinball loss")

    @property
    def boosting_loss(self) -> Mapping[str, Any]:
        return {"loss": "quantile", "quantile": self.level}

    def row_losses(self, y: Array, predicted: Array) -> Array:
        return pinball_losses(y, predicted, self.level)

    def baseline(self, y: Array, weights: Array) -> Array:
        return np.quantile(y, [self.level], weights=weights, method="inverted_cdf")
