"""Spoken voices from espeak-ng, and how cleanly they come back."""

import subprocess

import numpy as np
from scipy.io import wavfile

VOICES = ("en-us", "en-gb+f3", "en-gb-scotland+m3", "en-us+f2", "en-gb+m1")
LINES = (
    "The ferry leaves at seven, so bring a warm coat and something to read on the way across.",
    "Nobody had watered the tomatoes for a week, and yet they looked better than they did in June.",
    "If you turn left after the bakery, you will find a small yard where they repair old bicycles.",
    "Our train was late again, which gave me time to finish the crossword and start on the letters.",
    "Please put the blue boxes upstairs, and leave the heavy ones beside the kitchen door for now.",
)


def speak(folder, voice, line):
    subprocess.run(["espeak-ng", "-v", voice, "-w", folder / "voice.wav", line], check=True)
    rate, samples = wavfile.read(folder / "voice.wav")
    return rate, samples / 2**15


def side_by_side(sounds):
    return np.column_stack([sound[: min(map(len, sounds))] for sound in sounds])


def mixed(sources, rng):
    mix = sources @ rng.normal(size=(sources.shape[1], sources.shape[1]))
    return 0.9 * mix / np.abs(mix).max()


def decibels(sources, found):
    """Return each true source's signal-to-interference ratio in the output that holds it best."""
    sources = sources - sources.mean(axis=0)
    powers = np.square(np.linalg.lstsq(sources, found.astype(float))[0]) * sources.var(axis=0)[:, None]
    return (10 * np.log10(powers / (powers.sum(axis=0) - powers))).max(axis=1)
