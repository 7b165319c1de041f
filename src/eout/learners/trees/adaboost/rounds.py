"""AdaBoost (Freund and Schapire, 1997), in the form that takes many classes (SAMME; Zhu et al., 2009)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context

H = TypeVar("H")

LEAST_SHARE = np.finfo(np.float64).eps  # A row whose weight reached 0 could never count again.


@dataclass(frozen=True)
class Rounds(Generic[H]):
    """The rounds that were kept. There are none if the first was no better than chance."""

    hypotheses: list[H]
    errors: Array
    weights: Array  # rate * (log((1 - error) / error) + log(classes - 1)): twice the textbook's vote.

    def normalizers(self) -> Array:
        """Return each round's Z. Their running product bounds the training error."""
        with np.errstate(over="ignore", invalid="ignore"):
            sums = (1 - self.errors) * np.exp(-self.weights / 2) + self.errors * np.exp(self.weights / 2)
        return np.where(self.errors > 0, sums, 0.0)


def boost(
    learn: Callable[[Array], tuple[H, Any]],
    codes: Array,
    weights: Array,
    n_rounds: int,
    rate: float,
    context: Context,
) -> Rounds[H]:
    """Run up to `n_rounds`. `learn(distribution)` returns a hypothesis and its class for each row."""
    live = weights > 0
    n_classes = np.count_nonzero(np.bincount(codes[live]))
    distribution = first_distribution(weights)
    hypotheses, errors, votes = [], [], list[float]()
    for _ in range(n_rounds):
        context.check()
        hypothesis, predicted = learn(distribution)
        wrong = predicted != codes
        error = float((distribution * wrong).sum())
        if error > 0 and error >= 1 - 1 / n_classes - 1e-12:
            break
        hypotheses.append(hypothesis)
        errors.append(error)
        if error == 0:  # Its true vote is infinite. This one outweighs all the others, which is as good.
            votes.append(1 + sum(votes))
            break
        votes.append(rate * math.log((1 - error) / error * (n_classes - 1)))
        distribution = next_distribution(distribution, wrong, votes[-1], live)
    return Rounds(hypotheses, np.array(errors), np.array(votes))


def first_distribution(weights: Array) -> Array:
    return _normalised(weights / weights.max(), weights > 0)


def next_distribution(distribution: Array, wrong: Array, weight: float, live: Array) -> Array:
    """Shrink the rows that a round got right, which cannot overflow as growing the others could."""
    shrink = max(math.exp(-weight), 1e-200)
    return _normalised(distribution * (wrong * (1 - shrink) + shrink), live)


def _normalised(shares: Array, live: Array) -> Array:
    shares *= 1 / shares.sum()
    return np.maximum(shares, LEAST_SHARE * live, out=shares) if shares.min() < LEAST_SHARE else shares
