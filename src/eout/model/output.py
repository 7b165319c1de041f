"""Prediction intervals and quantiles around a model's values."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.model.ensemble import Ensemble
from eout.model.forecaster import Forecaster
from eout.model.inputs import Inputs

DEFAULT_LEVEL = 0.95


class Widening(NamedTuple):
    """How errors grow as rows in time lie further past the last training row."""

    position: int  # Of the time among the numbers.
    last: float
    reach: float  # The mean distance in validation.
    drift: (
        float  # The share of the squared error, at that distance, that the rows of one period have in common.
    )
    caution: float  # Times that share, since a few periods say little of how far the next may stray.

    def scale(self, distances: Array) -> Array:
        far = np.nan_to_num(distances / self.reach, nan=1.0).clip(0, 1e6)
        return np.sqrt(1 - self.drift + self.caution * self.drift * (1 + far**1.5) / 2)


@dataclass(frozen=True)
class ConformalInterval:
    """How far below and above a prediction the true values fall."""

    knots: Array  # Rising predicted values, between which the reaches are interpolated.
    tails: tuple[float, ...]  # Falling shares of the rows, from a half at most.
    below: Array  # Knots x tails: how far below the prediction each share of the true values begins.
    above: Array
    scale_model: Ensemble | None  # Predicts how much larger than usual the error is for these inputs.
    spread: float = 0.0  # Of the target: what is added to each side for a row unlike any in training.
    widening: Widening | None = None

    def scale(self, inputs: Inputs, ensemble: Ensemble, context: Context) -> Array | float:
        """Return what each row's reaches are multiplied by."""
        if isinstance(ensemble, Forecaster):
            return ensemble.error_scale(inputs)
        scale = 1.0 if self.scale_model is None else self.scale_model.predict(inputs, context)
        if (widening := self.widening) is None:
            return scale
        return scale * widening.scale(inputs.numbers[:, widening.position] - widening.last)

    def offset(self, predicted: Array, share: float) -> Array:
        """Return the unscaled error below which this `share` of the errors lie."""
        reaches, sign = (self.below, -1) if share < 0.5 else (self.above, 1)
        known = np.array([-NormalDist().inv_cdf(tail) for tail in self.tails])
        wanted = abs(NormalDist().inv_cdf(share))
        nearest = np.clip(wanted, known[0], known[-1])  # Beyond the stored tails, errors are taken as normal.
        mix = np.array([np.interp(nearest, known, unit) for unit in np.eye(len(known))])
        return sign * np.interp(predicted, self.knots, reaches @ mix) * (wanted / nearest if nearest else 1)

    def around(self, predicted: Array, scale: Array | float, remoteness: Array, level: float) -> Array:
        below, above = (self.offset(predicted, (1 + side * level) / 2) for side in (-1, 1))
        doubt = self.spread * remoteness**2
        return np.column_stack(
            [
                predicted + scale * np.minimum(below, 0) - doubt,
                predicted + scale * np.maximum(above, 0) + doubt,
            ]
        )


@dataclass(frozen=True)
class QuantileModel:
    level: float
    correction: Ensemble | None  # What the inputs add to the conformal quantile, fitted by pinball loss.
