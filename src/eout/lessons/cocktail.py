"""Independent component analysis. After Hyvärinen and Oja (2000)."""

import warnings

import numpy as np
from numpy.random import Generator

from eout import FastICA
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREEN, GREY, ORANGE, PURPLE, Page

RATE = 8000
SCALE = 2 ** (np.array([0, 2, 4, 7, 9]) / 12)


def run(page: Page, sources: int, seconds: float, noise: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    time = np.arange(int(seconds * RATE)) / RATE
    players = np.column_stack([tune(rng, time, player) for player in range(sources)])
    # Each microphone hears every player, and its own a little more.
    mixing = rng.uniform(0.6, 0.9, (sources, sources)) + 0.5 * np.eye(sources)
    unmix_a_band(page, rng, time, players, mixing, noise)
    explain(page, rng, players[:, :2], mixing[:2, :2])


def tune(rng: Generator, time: Array, player: int) -> Array:
    """Return plucked notes, at a pitch and a tempo of the player's own."""
    beat, since = np.divmod(time * (2 + 1.5 * player) + 0.37 * player, 1)
    pitch = 150 * 1.87**player * rng.choice(SCALE, int(beat[-1]) + 1)[beat.astype(int)]
    sound = np.sin(2 * np.pi * pitch * time) * np.exp(-5 * since) * np.minimum(1, 50 * since)
    return sound / sound.std()


def clarity(sources: Array, heard: Array) -> tuple[Array, Array]:
    """Return the channel that is most like each source, and the source's power over the rest there, in dB."""
    shared = np.corrcoef(sources.T, heard.T)[: sources.shape[1], sources.shape[1] :] ** 2
    best = shared.max(axis=1)
    return shared.argmax(axis=1), 10 * np.log10(best / (1 - best))


def unmix_a_band(
    page: Page, rng: Generator, time: Array, players: Array, mixing: Array, noise: float
) -> None:
    count = len(mixing)
    page.part(
        "Pull the players apart",
        f"{count} players each play a tune, and each of {count} microphones hears a different sum of them. "
        "Independent component analysis (ICA) gets only the recordings. It cannot know the players' order, loudness "
        "or sign, so its outputs are sorted here to match.",
    )
    heard = players @ mixing.T + rng.normal(0, noise, players.shape)
    unmixed = FastICA(random_state=0).fit_transform(heard)
    (_, before), (order, after) = clarity(players, heard), clarity(players, unmixed)
    colours = [BLUE, ORANGE, GREEN, PURPLE]
    for title, sounds in (("Players", players), ("Microphones", heard), ("Unmixed", unmixed[:, order])):
        ax = page.axes(title, xlabel="seconds")
        for row, sound in enumerate(sounds.T):
            loudness = (
                abs(sound[: len(sound) // 40 * 40]).reshape(-1, 40).max(axis=1) / abs(sound).max() * 0.45
            )
            colour = GREY if sounds is heard else colours[row]
            ax.fill_between(time[39::40], -row - loudness, -row + loudness, color=colour, linewidth=0)
        ax.set_yticks(-np.arange(count), [str(row + 1) for row in range(count)])
    page.sound("Microphone 1", heard[:, 0], RATE)
    for row, channel in enumerate(order):
        page.sound(f"Unmixed {row + 1}", unmixed[:, channel], RATE)
    page.found(
        f"At their best microphone, the players stand {before.min():.0f} to {before.max():.0f} dB above everything "
        f"else. After unmixing, they stand {after.min():.0f} to {after.max():.0f} dB above it. Every 10 dB is ten "
        "times the power.",
        before=before,
        after=after,
    )


def explain(page: Page, rng: Generator, players: Array, mixing: Array) -> None:
    page.part(
        "Why it works, and when it cannot",
        "Plot two microphones against each other. Removing their correlation, as PCA does, leaves a cloud that could "
        "still be turned by any angle. Sounds are far from Gaussian, so the cloud has arms, and ICA turns those onto "
        "the axes. Gaussian sources give a round cloud, with no angle to find.",
    )

    def whiten(heard: Array) -> Array:
        return np.linalg.svd(heard - heard.mean(axis=0), full_matrices=False)[0] * np.sqrt(len(heard))

    def unmix(sources: Array) -> Array:
        with warnings.catch_warnings(action="ignore"):  # FastICA rightly warns of the Gaussian sources.
            return FastICA(random_state=0).fit_transform(sources @ mixing.T)

    heard, hisses = players @ mixing.T, rng.normal(size=(15, 4000, 2))
    clouds = {
        "Two microphones": heard,
        "After PCA": whiten(heard),
        "After ICA": unmix(players),
        "Gaussian sources, after ICA": unmix(hisses[0]),
    }
    for (title, cloud), colour in zip(clouds.items(), (GREY, PURPLE, BLUE, ORANGE), strict=True):
        ax = page.axes(title, aspect="equal", xlim=(-5, 5), ylim=(-5, 5))
        ax.plot(*rng.choice(cloud / cloud.std(), 4000).T, ".", color=colour, markersize=2, alpha=0.5)
    pca, ica = (clarity(players, clouds[name])[1].min() for name in ("After PCA", "After ICA"))
    gaussian = np.median([clarity(hiss, unmix(hiss))[1].min() for hiss in hisses])
    page.found(
        f"PCA leaves a player {pca:.0f} dB above the other, and ICA {ica:.0f} dB. On Gaussian sources, ICA's median "
        f"over {len(hisses)} tries is {gaussian:.0f} dB, which is luck. `eout unmix` does this for WAV files.",
        pca=pca,
        ica=ica,
        gaussian=gaussian,
    )
