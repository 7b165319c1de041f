"""The fixed-point iteration of Hyvarinen (1999), with guards against saddles and cycles."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.ica.signals import Bend, Signals, cross

# Of log cosh of a standard normal: its mean, and its deviation once the part that follows y^2 is removed.
GAUSSIAN_LOGCOSH, LOGCOSH_DEVIATION = 0.3745672075, 0.0796
SAMPLES_PER_SOURCE, LEAST_SAMPLES = 500, 8000  # For a rough start.
WARM_START_STEPS, WARM_START_TOLERANCE = 40, 1e-3
PATIENCE = 12
LEAST_RATE = 0.2
MOST_ESCAPES = 4
CLEAR_GAIN = 1.1


class Rotation(NamedTuple):
    W: Array
    n_steps: int
    converged: bool


def rotate_together(signals: Signals, start: Array, bend: Bend, max_steps: int, tolerance: float) -> Rotation:
    """Find all the sources at once. Most steps are taken on a sample, if there are many rows."""

    def climb(signals: Signals, W: Array, max_steps: int, tolerance: float) -> Rotation:
        return _iterate(lambda W: signals.newton_step(W, bend), _orthonormal, W, max_steps, tolerance)

    W, n_steps, sample = _orthonormal(start), 0, signals
    n_samples = max(LEAST_SAMPLES, SAMPLES_PER_SOURCE * signals.width)
    if signals.n_samples > 4 * n_samples and len(signals.blocks) > 1 and max_steps > WARM_START_STEPS:
        sample = signals.sample(n_samples)
        W, n_steps, _ = climb(sample, W, WARM_START_STEPS, WARM_START_TOLERANCE)
    best = climb(signals, W, max_steps - n_steps, tolerance)
    n_steps += best.n_steps
    for _ in range(MOST_ESCAPES):
        if n_steps >= max_steps or (W := _off_saddles(signals, sample, best.W)) is best.W:
            break
        other = climb(signals, W, max_steps - n_steps, tolerance)
        n_steps += other.n_steps
        if not other.converged or _contrast(signals, other.W).sum() <= _contrast(signals, best.W).sum():
            break
        best = other
    return best._replace(n_steps=n_steps)


def rotate_in_turn(signals: Signals, start: Array, bend: Bend, max_steps: int, tolerance: float) -> Rotation:
    """Find one source after another, each at right angles to the earlier ones."""
    found: list[Rotation] = []
    W = np.zeros_like(start)

    def apart(w: Array) -> Array:
        w = w - w @ W.T @ W
        return w / (np.linalg.norm(w) or 1.0)

    for source, w in enumerate(start):
        # A step near a saddle is short too, so one direction at a time needs a stricter test.
        strict = min(tolerance, max(tolerance**2, 1e-10))
        found.append(
            _iterate(lambda w: signals.newton_step(w, bend), apart, apart(w[None]), max_steps, strict)
        )
        W[source] = found[-1].W
    return Rotation(W, max(one.n_steps for one in found), all(one.converged for one in found))


def look_gaussian(signals: Signals, W: Array, lags: int = 0) -> Array:
    """Say of each source whether it is no further from Gaussian than a search through noise would find.

    With `lags`, samples that near each other in time may be correlated, and count for less.
    """
    n_samples = np.full(len(W), float(signals.n_samples))
    if lags:

        def sums(Y: Array, _: Array) -> tuple[Array]:
            return (np.array([np.vecdot(Y[:, lag:], Y[:, :-lag]) for lag in range(1, lags + 1)]),)

        n_samples /= 1 + 2 * (signals.mean_of(W, sums)[0] ** 4).sum(axis=0)
    return np.sqrt(_contrast(signals, W) * n_samples) / LOGCOSH_DEVIATION < 2.2 + 1.3 * math.sqrt(len(W))


def _iterate(
    step: Callable[[Array], Array], tidy: Callable[[Array], Array], W: Array, max_steps: int, tolerance: float
) -> Rotation:
    """Step until no row turns by more than the tolerance. Steps shorten when they stop making progress."""
    rate, least, waited = 1.0, math.inf, 0
    for n_steps in range(1, max_steps + 1):
        new = tidy(step(W))
        cosines = np.vecdot(new, W)
        turn = 1 - np.abs(cosines).min()
        if turn < tolerance:
            return Rotation(new, n_steps, True)
        least, waited = (turn, 0) if turn < 0.9 * least else (least, waited + 1)
        if waited == PATIENCE:
            rate, least = max(rate / 2, LEAST_RATE), math.inf
        W = new if rate == 1 else tidy((1 - rate) * W + rate * np.copysign(1, cosines)[:, None] * new)
    return Rotation(W, max_steps, False)


def _orthonormal(W: Array) -> Array:
    left, _, right = np.linalg.svd(W)
    return left @ right


def _contrast(signals: Signals, W: Array) -> Array:
    return logcosh_excess(signals, W) ** 2


def logcosh_excess(signals: Signals, W: Array) -> Array:
    """Return each source's mean log cosh less a Gaussian's: negative if it is peaked, positive if it is flat."""

    def sums(Y: Array, _: Array) -> tuple[Array]:
        sizes = np.abs(Y, out=Y).sum(axis=1)
        np.tanh(Y, out=Y)  # log cosh y = |y| - log(1 + tanh |y|), which cannot overflow.
        Y += 1
        return (sizes - np.log(Y, out=Y).sum(axis=1),)

    return signals.mean_of(W, sums)[0] - GAUSSIAN_LOGCOSH


def _off_saddles(signals: Signals, sample: Signals, W: Array) -> Array:
    """Turn by 45 degrees the pairs that are even blends of two sources; return W itself if there are none.

    The iteration can come to rest there (Tichavsky, Koldovsky and Oja, 2006). Fourth moments name the suspects.
    """

    def sums(Y: Array, _: Array) -> tuple[Array, Array]:
        squares = Y * Y
        return squares @ squares.T, cross(squares * Y, Y)

    even, odd = sample.mean_of(W, sums)
    kurtosis = even.diagonal() - 3
    turned = np.maximum(
        np.abs(np.add.outer(kurtosis, kurtosis) + 6 * (even - 1)) / 2, 2 * np.abs(odd + odd.T)
    )
    gains = np.triu(turned - np.add.outer(np.abs(kurtosis), np.abs(kurtosis)), 1)
    firsts, seconds = [], []
    while gains.max() > 0:
        first, second = divmod(int(gains.argmax()), len(W))
        firsts.append(first)
        seconds.append(second)
        gains[[first, second]] = gains[:, [first, second]] = 0
    if not firsts:
        return W
    new = W.copy()
    new[firsts], new[seconds] = (
        (W[firsts] + W[seconds]) / math.sqrt(2),
        (W[firsts] - W[seconds]) / math.sqrt(2),
    )
    pairs = np.array([firsts, seconds])
    before, after = (_contrast(signals, rows[pairs.ravel()]).reshape(2, -1).sum(axis=0) for rows in (W, new))
    no_better = pairs[:, after <= CLEAR_GAIN * before]
    new[no_better] = W[no_better]
    return W if no_better.size == pairs.size else new
