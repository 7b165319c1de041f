"""Each loss as weighted least squares about the present scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from eout.core.arrays import Array

LEAST_CURVATURE = 1e-6
LARGEST_EXPONENT = 50.0
LARGEST_LOG_MOVE = 4.0
ROUNDED_CORNER = 0.2  # Absolute errors below this share of the usual one count by their square.


@dataclass(frozen=True)
class AdditiveLoss:
    """A loss and its rows. Targets and scores are outputs x rows, in units that make them about 1 in size."""

    name: str  # "log_loss", "squared_error", "absolute_error" or "poisson".
    targets: Array
    weights: Array  # 0 for rows that are not fitted, and on average 1 for the others.
    unit: float

    @classmethod
    def of(cls, name: str, y: Array, n_classes: int, weights: Array) -> Self:
        weights = weights / weights[weights > 0].mean()
        if n_classes:
            classes = np.arange(int(n_classes == 2), n_classes)
            return cls(name, (y == classes[:, None]).astype(np.float64), weights, 1.0)
        mean = np.average(y, weights=weights)
        unit = float(mean if name == "poisson" else np.average(np.abs(y - mean), weights=weights)) or 1.0
        return cls(name, y[None, :] / unit, weights, unit)

    @property
    def is_logarithmic(self) -> bool:
        return self.name in ("log_loss", "poisson")

    @property
    def score_unit(self) -> float:
        """What a change of 1 in a score comes to in the target's own units."""
        return 1.0 if self.is_logarithmic else self.unit

    def in_units(self, scores: Array) -> Array:
        return scores + np.log(self.unit) if self.is_logarithmic else scores * self.unit

    def from_units(self, scores: Array) -> Array:
        return scores - np.log(self.unit) if self.is_logarithmic else scores / self.unit

    def take(self, rows: Array | slice) -> Self:
        return type(self)(self.name, self.targets[:, rows], self.weights[rows], self.unit)

    def expected(self, scores: Array) -> Array:
        """Return the targets that these scores predict."""
        if not self.is_logarithmic:
            return scores
        if len(scores) > 1:
            odds = np.exp(scores - scores.max(axis=0))
            return odds / odds.sum(axis=0)
        odds = np.exp(np.minimum(scores, LARGEST_EXPONENT))
        return odds if self.name == "poisson" else odds / (1 + odds)

    def best_constant(self) -> Array:
        if self.name == "absolute_error":
            return np.quantile(self.targets[0], [0.5], weights=self.weights, method="inverted_cdf")
        means = self.targets @ self.weights / self.weights.sum()
        if not self.is_logarithmic:
            return means
        least = 0.5 / np.count_nonzero(self.weights)  # What no row showed is not yet impossible.
        is_odds = self.name == "log_loss" and len(means) == 1
        return np.log(np.maximum(means, least) / (np.maximum(1 - means, least) if is_odds else 1))

    def newton_step(self, scores: Array) -> tuple[Array, Array]:
        """Return how far each score should move, and the weight of its doing so."""
        means = self.expected(scores)
        errors = self.targets - means
        if self.name == "squared_error":
            return errors, self.weights[None, :].copy()
        sizes = np.abs(errors)
        if self.name == "absolute_error":
            usual = np.average(sizes[0], weights=self.weights) or 1.0
            return errors, self.weights / np.maximum(sizes / usual, ROUNDED_CORNER)
        variances = means if self.name == "poisson" else means * (1 - means)
        # A row that is confidently wrong has almost no curvature, and would ask for an enormous move.
        curvatures = np.maximum(variances + LEAST_CURVATURE, sizes / LARGEST_LOG_MOVE)
        return errors / curvatures, curvatures * self.weights

    def dispersion(self, scores: Array) -> float:
        """Return what a useless parameter would gain: the mean squared error, or its like."""
        residuals, curvatures = self.newton_step(scores)
        return float(((residuals * curvatures) ** 2 / self.weights).sum() / curvatures.sum())
