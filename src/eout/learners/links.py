"""From raw scores to class probabilities."""

import numpy as np

from eout.core.arrays import Array


def softmax(scores: Array) -> Array:
    """Return probabilities along the last axis. A single score is the log odds of the second class."""
    if scores.shape[-1] == 1:
        with np.errstate(over="ignore"):  # An infinite denominator gives the right limit, 0.
            odds = np.exp(np.concatenate([scores, -scores], axis=-1))
        odds += 1
        return np.reciprocal(odds, out=odds)
    odds = scores - scores.max(axis=-1, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds
