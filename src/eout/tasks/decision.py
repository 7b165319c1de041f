"""From probabilities to a class."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array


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
