"""Made-up targets that several lessons share. Since the truth is known, so is the error on new rows."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.polynomial import legendre
from numpy.random import Generator

from eout.core.arrays import Array
from eout.lessons.page import GREY, INK

LINE = np.linspace(-1, 1, 400)


def error_rate(model: Any, X: Array, y: Array) -> float:
    return float(np.mean(model.predict(X) != y))


def flip(rng: Generator, labels: Array, share: float) -> Array:
    """Give each label of -1 or +1 this chance of the wrong sign."""
    return np.where(rng.random(len(labels)) < share, -labels, labels)


def moons(rng: Generator, rows: int, noise: float) -> tuple[Array, Array]:
    """Return rows from two half circles that hook into each other, labelled -1 and +1 in turn."""
    y, angle = np.resize([-1, 1], rows), rng.uniform(0, np.pi, rows)
    X = y[:, None] * np.column_stack([0.5 - np.cos(angle), 0.25 - np.sin(angle)])
    return X + rng.normal(0, noise, X.shape), y


def mean_square(weights: Array) -> Any:
    """Return the mean square over [-1, 1] of the Legendre series whose weights run along the last axis."""
    return (weights**2 / (2 * np.arange(weights.shape[-1]) + 1)).sum(axis=-1)


def normalised(weights: Array) -> Array:
    """Scale each Legendre series to a mean square of 1, so that noise is measured against the signal."""
    return weights / np.sqrt(mean_square(weights))[..., None]


def distance(fit: Array, target: Array) -> Any:
    """Return the mean squared gap between Legendre series: E_out, less the variance of the noise."""
    gap = np.zeros((*target.shape[:-1], max(fit.shape[-1], target.shape[-1])))
    gap[..., : fit.shape[-1]] += fit
    gap[..., : target.shape[-1]] -= target
    return mean_square(gap)


def sample(rng: Generator, target: Array, rows: int, noise: float) -> tuple[Array, Array]:
    """Return random x in [-1, 1], and the Legendre series `target` there, with noise."""
    x = rng.uniform(-1, 1, rows)
    return x, legendre.legval(x, target) + rng.normal(0, noise, rows)


def draw_sample(ax: Axes, x: Array, y: Array, truth: Array) -> None:
    """Draw the rows and the target's values along LINE, and fix the view so that a wild fit leaves it."""
    ax.plot(LINE, truth, color=GREY, linewidth=1.5, label="target")
    ax.plot(x, y, "o", color=INK, markersize=min(4.5, 25 / len(x) ** 0.5), zorder=3)
    low, high = np.percentile(truth, [2, 98])
    low, high = min(low, y.min()), max(high, y.max())
    ax.set(
        xlabel="x", ylabel="y", xlim=(-1.03, 1.03), ylim=(1.15 * low - 0.15 * high, 1.3 * high - 0.3 * low)
    )
