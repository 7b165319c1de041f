"""The last stage of a model: from probabilities to decisions, and from values to intervals."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.model.ensemble import Ensemble


@dataclass(frozen=True)
class Decision:
    """How probabilities become one class."""

    positive: int  # The class of interest.
    threshold: float | None = None  # Say the positive class from this probability up.
    boosts: tuple[float, ...] | None = None  # Multiply each class's probability by these first.

    def decide(self, probabilities: Array) -> Array:
        merits = probabilities * (1.0 if self.boosts is None else np.array(self.boosts))
        if self.threshold is not None:
            merits[:, self.positive] = np.where(probabilities[:, self.positive] >= self.threshold, np.inf, -1)
        return merits.argmax(axis=1)


@dataclass(frozen=True)
class ConformalInterval:
    """How far below and above a prediction 95% of true values fall."""

    knots: Array  # Rising predicted values, between which the two reaches are interpolated.
    below: Array
    above: Array
    stretch: Ensemble | None  # Predicts how much larger than usual the error is for these inputs.

    def around(self, predicted: Array, stretch: Array | float, lowest: float | None) -> Array:
        low = predicted - stretch * np.interp(predicted, self.knots, self.below)
        high = predicted + stretch * np.interp(predicted, self.knots, self.above)
        return np.column_stack([low if lowest is None else np.maximum(low, lowest), high])
