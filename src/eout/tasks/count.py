"""Counts, and amounts with many zeros: never negative, and noisier the larger they are expected to be."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.tasks.blending import least_error
from eout.tasks.metrics import Metric, deviance, deviances
from eout.tasks.regression import Regression

AMOUNT_POWER = 1.5  # Halfway between Poisson and gamma, as is usual for claims.
LEAST_RATE = 1e-4  # Of the mean. A prediction of zero would make any event infinitely surprising.
REWEIGHTINGS = 3


@dataclass(frozen=True)
class Count(Regression):
    """Poisson deviance for whole numbers. A `power` above 1 makes it Tweedie deviance, for amounts."""

    power: float = 1.0

    name = "count"
    noun = "counts"
    metrics: ClassVar[Mapping[str, Metric]] = {
        "deviance": Metric(lambda rows: deviance(rows, 1.0), "Poisson deviance"),
        "tweedie_deviance": Metric(lambda rows: deviance(rows, AMOUNT_POWER), "Tweedie deviance"),
        **Regression.metrics,
    }
    negligible_loss = 0.1

    @classmethod
    def of(cls, y: Array, n_classes: int, metric: str | None) -> Self:
        return cls(lowest=LEAST_RATE * float(y.mean()))

    @classmethod
    def of_amounts(cls, y: Array) -> Self:
        return cls(lowest=LEAST_RATE * float(y.mean()), power=AMOUNT_POWER)

    @classmethod
    def from_stored(cls, n_classes: int, ensemble: Mapping[str, Any]) -> Self:
        return cls(lowest=float(ensemble["lowest"]), power=1.0 if ensemble["power"] == 1 else AMOUNT_POWER)

    def to_stored(self) -> dict[str, Any]:
        return super().to_stored() | {"power": self.power}

    @property
    def loss_metric(self) -> str:
        return "deviance" if self.power == 1 else "tweedie_deviance"

    @property
    def boosting_loss(self) -> Mapping[str, Any]:
        return {"loss": "poisson" if self.power == 1 else "tweedie"}

    def row_losses(self, y: Array, predicted: Array) -> Array:
        return deviances(y, predicted, self.power)

    def blend_weights(self, outputs: Array, y: Array, weights: Array, start: Array) -> Array:
        """Least squares, with each row weighed by the inverse of its variance, settles where deviance is least."""
        shares = start / start.sum()
        for _ in range(REWEIGHTINGS):
            inverse = weights / np.maximum(shares @ outputs[:, :, 0], 0.05 * y.mean() + 1e-100) ** self.power
            shares = least_error(outputs[:, :, 0] - y, inverse / inverse.mean(), False, may_be_heavy=False)
        return shares

    def strata(self, y: Array) -> Array:
        return (y > 0).astype(np.int8)

    def reported_metrics(self) -> list[str]:
        return [self.loss_metric, *Regression.metrics]

    def tidy(self, predicted: Array, bounds: Array, sides: Array) -> Array:
        bounds = np.maximum(bounds, 0) * (predicted > 0)[:, None]  # Without exposure, nothing can happen.
        if self.power != 1:
            return bounds
        # No count lies between a bound and the next whole number inside it; the likeliest count stays inside.
        inward = np.where(sides < 0, np.ceil(bounds - 1e-9), np.floor(bounds + 1e-9))
        nearest = np.floor(predicted)[:, None]
        return np.select(
            [sides < 0, sides > 0],
            [np.minimum(inward, nearest), np.maximum(inward, nearest)],
            np.round(bounds),
        )
