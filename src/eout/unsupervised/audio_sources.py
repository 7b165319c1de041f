"""The sources in a mixed recording."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import counted
from eout.learners.ica.fastica import look_gaussian, rotate_together
from eout.learners.ica.polish import polish
from eout.learners.ica.signals import Signals, logcosh, project
from eout.learners.ica.whiten import find_whitening
from eout.unsupervised.sound import MOST_CHANNELS, Recording

PEAK = 0.9
LEAST_FRAMES_PER_CHANNEL = 20
MOST_STEPS, TOLERANCE = 300, 1e-7
CORRELATED_FRAMES = 64
NOISE_STEPS = 0.75  # Rounding leaves noise of 0.29 steps, and dither 0.5.


class Separation(NamedTuple):
    sources: Array  # frames x sources, loudest first, each with a peak of PEAK.
    mixing: Array  # channels x sources
    is_gaussian: Array
    converged: bool
    notes: list[str]


def separate(recording: Recording, n_sources: int | None, seed: int, context: Context) -> Separation:
    X, notes = recording.samples, list(recording.notes)
    _check(X, n_sources)
    whitening = find_whitening(X, n_sources or X.shape[1], context, floor=NOISE_STEPS * recording.step)
    rank = len(whitening.axes)
    if rank < 2:
        raise InputError("The channels are silent, or copies of one sound, so there is nothing to separate.")
    if rank < (n_sources or X.shape[1]):
        notes.append(f"The {X.shape[1]} channels hold only {rank} different sounds.")
    signals = Signals.of(X, whitening.mean, whitening.matrix, np.float32, context)
    start = np.random.default_rng(seed).normal(size=(rank, rank))
    W, _, converged = rotate_together(signals, start, logcosh, MOST_STEPS, TOLERANCE)
    is_gaussian = look_gaussian(signals, W, min(CORRELATED_FRAMES, len(X) // 100))
    if is_gaussian.sum() > 1:
        notes.append(
            f"{is_gaussian.sum()} of the sources look Gaussian, like noise, so they cannot be told apart."
        )
    elif not converged:
        notes.append(
            "The search did not converge. The recording may hold echoes, or more sources than channels."
        )
    W = polish(signals, W)
    mixing = (whitening.axes.T * whitening.deviations) @ np.linalg.inv(W)
    order = np.argsort(-np.hypot.reduce(mixing, axis=0), kind="stable")
    signs = np.sign(mixing[np.abs(mixing).argmax(axis=0), np.arange(rank)])  # As its loudest channel has it.
    sources = project(X, whitening.mean, (signs[:, None] * W @ whitening.matrix)[order], 0.0, context)
    gains = PEAK / np.array([np.abs(source).max() for source in sources.T])
    sources *= gains
    return Separation(sources, (mixing * signs)[:, order] / gains, is_gaussian[order], converged, notes)


def _check(X: Array, n_sources: int | None) -> None:
    n_frames, n_channels = X.shape
    if n_channels < 2:
        raise InputError(
            "The recording is mono. Unmixing needs a channel for each source: "
            "give one file with two or more channels, or one file from each microphone."
        )
    if n_channels > MOST_CHANNELS:
        raise InputError(
            f"There are {n_channels:,} channels; the limit is {MOST_CHANNELS}. Give a column to each."
        )
    if n_frames < LEAST_FRAMES_PER_CHANNEL * n_channels:
        raise InputError(
            f"The recording has {counted(n_frames, 'frame')}: too few for {n_channels} channels."
        )
    if n_sources is not None and not (
        isinstance(n_sources, int | np.integer) and 2 <= n_sources <= n_channels
    ):
        raise InputError(
            f"--sources must be from 2 to {n_channels}, the number of channels; got {n_sources!r}."
        )
    if not np.isfinite(X).all():
        raise InputError("The recording holds samples that are not finite numbers.")
