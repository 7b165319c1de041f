"""Prediction intervals around a model's values."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.model.ensemble import Ensemble
from eout.tasks.decision import Decision as Decision


@dataclass(frozen=True)
class ConformalInterval:
    """How far below and above a prediction 95% of true values fall."""

    knots: Array  # Rising predicted values, between which the two reaches are interpolated.
    below: Array
    above: Array
    scale_model: Ensemble | None  # Predicts how much larger than usual the error is for these inputs.

    def around(self, predicted: Array, scale: Array | float, lowest: float | None) -> Array:
        low = predicted - scale * np.interp(predicted, self.knots, self.below)
        high = predicted + scale * np.interp(predicted, self.knots, self.above)
        return np.column_stack([low if lowest is None else np.maximum(low, lowest), high])
