"""From a predictor's scores to the target's scale."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.links import softmax


class Link(NamedTuple):
    """Turns scores into values of the target (one column) or into log probabilities (one per class)."""

    name: str
    offset: float = 0.0  # "log": added to the target before its log. Classes: the least probability.
    scale: float = 1.0  # "log": corrects the mean, which exp(mean log) falls short of.
    most: float = 700.0  # "log": the highest score believed, since exp magnifies a wild input.

    def apply(self, scores: Array) -> Array:
        if self.name == "identity":
            return scores
        if self.name == "log":
            return self.scale * np.exp(np.minimum(scores, self.most)) - self.offset
        return np.log(self.probabilities(scores))

    def probabilities(self, scores: Array) -> Array:
        if self.name == "logit":
            probabilities = softmax(scores)
            totals = 1 + self.offset * probabilities.shape[1]
        else:
            probabilities = np.clip(scores, 0, 1)
            totals = (probabilities + self.offset).sum(axis=1, keepdims=True)
        probabilities += self.offset
        probabilities /= totals
        return probabilities
