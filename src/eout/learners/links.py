"""From raw scores to class probabilities."""

import numpy as np

from eout.core.arrays import Array

TAME_SCORE = 75.0  # The exp of it, added over the classes, fits float32.


def softmax(scores: Array) -> Array:
    """Return probabilities along the last axis. A single score is the log odds of the second class."""
    if scores.shape[-1] == 1:
        with np.errstate(over="ignore"):  # An infinite denominator gives the right limit, 0.
            odds = np.exp(np.concatenate([scores, -scores], axis=-1))
        odds += 1
        return np.reciprocal(odds, out=odds)
    # NumPy is slow to reduce many short rows, so their maxima are found only where exp needs them.
    is_tame = scores.size > 1000 and -TAME_SCORE < scores.min() <= scores.max() < TAME_SCORE
    odds = np.exp(scores if is_tame else scores - scores.max(axis=-1, keepdims=True))
    odds /= np.einsum("...k->...", odds)[..., None]
    return odds
