"""Regularisation. After Learning From Data, section 4.2, and Lin's Machine Learning Foundations, lecture 14."""

import numpy as np
from numpy.polynomial.legendre import legval, poly2leg
from numpy.random import Generator

from eout import BestSubsetRegressor, LinearRegression, PolynomialBasis, Ridge, theory
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, Page
from eout.lessons.worlds import LINE, distance, draw_sample, normalised, sample

TERMS = 11
POWERS = PolynomialBasis(TERMS - 1, include_bias=True).fit(LINE[:, None])
LEGENDRE = PolynomialBasis(TERMS - 1, kind="legendre", include_bias=True).fit(LINE[:, None])
PENALTIES = np.array([0, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 100])
KINDS = ("low order", "few weights", "small weights")


def run(page: Page, rows: int, noise: float, runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    vary_the_penalty(page, rng, rows, noise, runs)
    compare_constraints(page, rng, rows + 5, noise, runs)


def vary_the_penalty(page: Page, rng: Generator, rows: int, noise: float, runs: int) -> None:
    page.part(
        "A little goes a long way",
        f"Fit a polynomial of degree 10 to {rows} rows of a noisy target of degree 3. Weight decay minimises the "
        "squared errors plus λ times the sum of the squared weights.",
    )
    trials, e_in, e_out = [], [], []
    for target in normalised(rng.normal(size=(runs, 4))):
        x, y = sample(rng, target, rows, noise)
        Z = POWERS.transform(x[:, None])
        models = [Ridge(alpha=penalty, fit_intercept=False).fit(Z, y) for penalty in PENALTIES]
        fits = [poly2leg(model.coef_) for model in models]
        trials.append((x, y, Z, target, fits))
        e_in.append([np.mean((legval(x, fit) - y) ** 2) for fit in fits])
        e_out.append([distance(fit, target) + noise**2 for fit in fits])
    inside, outside = np.median(e_in, axis=0), np.median(e_out, axis=0)
    best = int(outside.argmin())

    x, y, Z, target, fits = trials[np.argsort([errors[0] for errors in e_out])[runs // 2]]
    for place, colour in ((0, ORANGE), (best, BLUE), (7, PURPLE)):
        free = theory.effective_degrees_of_freedom(Z, PENALTIES[place])
        ax = page.axes(f"λ = {PENALTIES[place]:g}: {free:.1f} effective weights")
        draw_sample(ax, x, y, legval(LINE, target))
        ax.plot(LINE, legval(LINE, fits[place]), color=colour, label="fit")
        ax.legend(ncols=2, loc="upper center")
    ax, labels = (
        page.axes(f"The median of {runs} runs", xlabel="λ", yscale="log"),
        [f"{p:g}" for p in PENALTIES],
    )
    ax.plot(labels, outside, "o-", color=BLUE, label="E_out")
    ax.plot(labels, inside, "o-", color=ORANGE, label="E_in")
    ax.legend()

    page.found(
        f"With no penalty the median E_out is {outside[0]:,.2f}. A λ of only {PENALTIES[3]:g} makes it "
        f"{outside[3]:.2f}, while E_in goes from {inside[0]:.3f} to {inside[3]:.3f}. The best λ is "
        f"{PENALTIES[best]:g}, with {outside[best]:.2f}. At {PENALTIES[-1]:g}, E_out is {outside[-1]:.2f}.",
        e_in=inside,
        e_out=outside,
    )


def constrained_fits(Z: Array, y: Array) -> list[Array]:
    low_order = LinearRegression(fit_intercept=False).fit(Z[:, :3], y).coef_
    few = BestSubsetRegressor(k=3, fit_intercept=False).fit(Z, y).coef_
    small = Ridge(max_squared_norm=3, fit_intercept=False).fit(Z, y).coef_
    return [np.pad(low_order, (0, TERMS - 3)), few, small]


def compare_constraints(page: Page, rng: Generator, rows: int, noise: float, runs: int) -> None:
    page.part(
        "Three constraints",
        "To regularise is to constrain the weights. Low order: only the first three may be nonzero. Few weights: "
        "any three may. Small weights: all may, but their squares sum to at most 3, which is weight decay by another "
        f"name. Try each on the Legendre terms of {rows} rows, from three kinds of target.",
    )
    first_three = np.tile(np.arange(TERMS) < 3, (runs, 1))
    masks = (first_three, rng.permuted(first_three, axis=1), np.ones((runs, TERMS)))
    errors = np.zeros((len(masks), runs, len(KINDS)))
    for kind, mask in enumerate(masks):
        for trial, target in enumerate(normalised(rng.choice([-1, 1], (runs, TERMS)) * mask)):
            x, y = sample(rng, target, rows, noise)
            fits = constrained_fits(LEGENDRE.transform(x[:, None]), y)
            errors[kind, trial] = [distance(fit, target) + noise**2 for fit in fits]

    target = normalised(np.array([0, 0.7, 0, -1, 0, 1, 0, 0, 0, 0, 0]))
    x, y = sample(rng, target, rows, noise)
    fits = constrained_fits(LEGENDRE.transform(x[:, None]), y)
    for name, fit, colour in zip(KINDS, fits, (ORANGE, GREEN, BLUE), strict=True):
        ax = page.axes(name.capitalize(), xlabel="degree of the term", ylabel="weight", xticks=range(TERMS))
        ax.bar(range(TERMS), fit, color=colour, label="fit")
        ax.plot(target, "D", color=INK, label="a target with three terms")
        ax.axhline(0, color=GREY, linewidth=0.8)
        ax.set_ylim(np.array([-1.1, 1.6]) * abs(np.array([*fits, target])).max())
        ax.legend(ncols=2, loc="upper center")

    medians, targets = (
        np.median(errors, axis=1),
        ("the first three terms", "any three terms", "all the terms"),
    )
    table = {name: [f"{error:.3f}" for error in row] for name, row in zip(targets, medians, strict=True)}
    page.table(["median E_out, if the target has", *KINDS], table)
    winners = [KINDS[place] for place in medians.argmin(axis=1)]
    page.found(
        f"The best constraint is {winners[0]} when the target has {targets[0]}, {winners[1]} when it has "
        f"{targets[1]}, and {winners[2]} when it has {targets[2]}. A constraint is a guess about the target.",
        winners=winners,
    )
