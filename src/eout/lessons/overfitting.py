"""Stochastic and deterministic noise. After Learning From Data, section 4.1."""

import numpy as np
from numpy.polynomial.legendre import legval
from numpy.random import Generator

from eout import LinearRegression, PolynomialBasis
from eout.core.arrays import Array
from eout.lessons.page import BLUE, INK, ORANGE, Page
from eout.lessons.worlds import LINE, distance, draw_sample, normalised, sample

BASIS = PolynomialBasis(10, kind="legendre", include_bias=True).fit(LINE[:, None])
SIZES = np.array([15, 20, 25, 30, 40, 50, 60, 80, 100])
VARIANCES = np.linspace(0, 2.5, 11)
DEGREES = np.array([10, 12, 15, 20, 30, 40, 50, 60, 80, 100])


def run(page: Page, rows: int, noise: float, runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    page.part(
        "Two learners, two targets",
        f"Fit polynomials of degree 2 and 10 to {rows:,} rows. One target has degree 10 and noise. The other has "
        "degree 50 and no noise at all. The errors are mean squares, and each target's own mean square is 1.",
    )
    duel(page, rng, "noisy", 10, rows, noise, runs)
    duel(page, rng, "noiseless", 50, rows, 0.0, runs)
    draw_maps(page, rng, runs)


def fit_both(x: Array, y: Array) -> list[Array]:
    """Return the Legendre weights of the least-squares fits of degree 2 and 10, to each column of y."""
    Z = BASIS.transform(x[:, None])
    return [LinearRegression(fit_intercept=False).fit(Z[:, : degree + 1], y).coef_ for degree in (2, 10)]


def duel(page: Page, rng: Generator, name: str, degree: int, rows: int, noise: float, runs: int) -> None:
    trials, e_in, e_out = [], [], []
    for target in normalised(rng.normal(size=(runs, degree + 1))):
        x, y = sample(rng, target, rows, noise)
        fits = fit_both(x, y)
        trials.append((x, y, target, fits))
        e_in.append([np.mean((legval(x, fit) - y) ** 2) for fit in fits])
        e_out.append([distance(fit, target) + noise**2 for fit in fits])
    excess = np.diff(e_out).ravel()

    x, y, target, fits = trials[np.argsort(excess)[runs // 2]]
    ax = page.axes(f"A typical run: {name} degree {degree}")
    draw_sample(ax, x, y, legval(LINE, target))
    ax.plot(LINE, legval(LINE, fits[0]), color=BLUE, label="degree 2")
    ax.plot(LINE, legval(LINE, fits[1]), color=ORANGE, label="degree 10")
    ax.legend(ncols=3, loc="upper center")

    inside, outside, lost = np.median(e_in, axis=0), np.median(e_out, axis=0), np.mean(excess > 0)
    page.found(
        f"On {name} targets of degree {degree}, going from degree 2 to 10 takes the median E_in from {inside[0]:.2f} "
        f"to {inside[1]:.2f}, and the median E_out from {outside[0]:,.2f} to {outside[1]:,.2f}. Degree 10 did worse "
        f"on new rows in {lost:.0%} of {runs} runs.",
        **{name: {"e_in": inside, "e_out": outside, "lost": lost}},
    )


def overfit_share(rng: Generator, degrees: Array, variances: Array, runs: int) -> Array:
    """Return how often degree 10 loses, for each pair of target degree and noise, at each size."""
    lost = np.zeros((len(degrees), len(SIZES)))
    terms = np.arange(degrees.max() + 1) <= degrees[:, None]
    basis = PolynomialBasis(int(degrees.max()), kind="legendre", include_bias=True).fit(LINE[:, None])
    for _ in range(runs):
        # One draw serves the whole map, so that neighbouring cells differ only in what the axes say.
        x, targets = rng.uniform(-1, 1, SIZES[-1]), normalised(rng.normal(size=terms.shape[1]) * terms)
        y = basis.transform(x[:, None]) @ targets.T + np.outer(rng.normal(size=len(x)), variances**0.5)
        for place, rows in enumerate(SIZES):
            simple, flexible = fit_both(x[:rows], y[:rows])
            lost[:, place] += distance(flexible, targets) > distance(simple, targets)
    return lost / runs


def draw_maps(page: Page, rng: Generator, runs: int) -> None:
    page.part(
        "Two kinds of noise",
        "The part of a target that a model cannot express misleads it just as random noise does, so it is called "
        "deterministic noise. The first map varies the random noise on targets of degree 10. The second varies the "
        "target's degree, with no random noise. Red is where degree 10 usually does worse than degree 2.",
    )
    maps = {
        "stochastic": overfit_share(rng, np.full(len(VARIANCES), 10), VARIANCES, runs),
        "deterministic": overfit_share(rng, DEGREES, np.zeros(len(DEGREES)), runs),
    }
    sides = ((VARIANCES, "variance of the noise"), (DEGREES, "degree of the target"))
    for (name, lost), (levels, label) in zip(maps.items(), sides, strict=True):
        ax = page.axes(f"{name.title()} noise", xlabel="training rows", ylabel=label)
        shades = ax.contourf(SIZES, levels, 100 * lost, levels=np.linspace(-1e-9, 100, 11), cmap="RdBu_r")
        ax.contour(SIZES, levels, lost, levels=[0.5], colors=INK, linewidths=1.2)
        ax.figure.colorbar(shades, label="runs in which degree 10 loses", format="%.0f%%", ticks=[0, 50, 100])

    random, fixed = (lost[:, SIZES == 30].ravel() for lost in maps.values())
    page.found(
        f"With 30 rows, degree 10 loses {random[0]:.0%} of runs when there is no noise of either kind, "
        f"{random[-1]:.0%} under random noise of variance {VARIANCES[-1]}, and {fixed[-1]:.0%} on a noiseless target "
        f"of degree {DEGREES[-1]}. With {SIZES[-1]} rows, the last two are {maps['stochastic'][-1, -1]:.0%} and "
        f"{maps['deterministic'][-1, -1]:.0%}. Match the model to the data that you have, not to the target.",
        **maps,
    )
