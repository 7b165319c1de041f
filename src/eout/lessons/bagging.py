"""Averaging models that were fitted to random samples of the rows. After Breiman (1996)."""

from typing import Any

import numpy as np
from numpy.random import Generator

from eout import BaggingRegressor, DecisionTreeRegressor, LinearRegression, PolynomialBasis
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREY, ORANGE, PURPLE, Page
from eout.lessons.worlds import LINE, draw_sample

NAMES = ("averaged cubics", "one cubic", "one quartic")
POWERS = PolynomialBasis(4).fit(LINE[:, None])


def run(page: Page, rows: int, members: int, noise: float, runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    average_cubics(page, rng, rows, members, noise, runs)
    average_trees(page, rng, 4 * rows, members, noise, max(10, runs // 3))


def target(x: Array) -> Array:
    return np.sin(2.2 * x)


def noisy_rows(rng: Generator, rows: int, noise: float) -> tuple[Array, Array]:
    x = rng.uniform(-1, 1, rows)
    return x, target(x) + rng.normal(0, noise, rows)


def draw_bag(page: Page, title: str, x: Array, y: Array, bag: Any, inputs: Array) -> None:
    ax = page.axes(title)
    draw_sample(ax, x, y, target(LINE))
    for member in bag.estimators_:
        ax.plot(LINE, member.predict(inputs), color=BLUE, linewidth=0.6, alpha=0.35)
    ax.plot(LINE, bag.predict(inputs), color=BLUE, label="their average")
    ax.legend(loc="upper left")


def powers(x: Array) -> Array:
    return POWERS.transform(x[:, None])


def fit_polynomials(x: Array, y: Array, members: int, seed: int) -> list[Any]:
    Z = powers(x)
    bag = BaggingRegressor(LinearRegression(), members, max_samples=0.8, bootstrap=False, random_state=seed)
    return [bag.fit(Z[:, :3], y), LinearRegression().fit(Z[:, :3], y), LinearRegression().fit(Z, y)]


def predict(model: Any, x: Array) -> Array:
    return model.predict(powers(x)[:, : model.n_features_in_])


def average_cubics(page: Page, rng: Generator, rows: int, members: int, noise: float, runs: int) -> None:
    page.part(
        "Averaged cubics against one quartic",
        f"Fit {members} cubics, each to a random 80% of {rows} noisy rows, and average them. Compare that with one "
        f"quartic on all the rows and, to be fair, with one cubic. Do so on {runs} samples. The figures show one "
        "that is hard on the quartic: a fifth of the samples are harder.",
    )
    trials, e_in, e_out = [], np.zeros((runs, len(NAMES))), np.zeros((runs, len(NAMES)))
    for trial in range(runs):
        x, y = noisy_rows(rng, rows, noise)
        models = fit_polynomials(x, y, members, seed=trial)
        trials.append((x, y, models))
        e_in[trial] = [np.mean((predict(model, x) - y) ** 2) for model in models]
        e_out[trial] = [np.mean((predict(model, LINE) - target(LINE)) ** 2) + noise**2 for model in models]
    lead = e_out[:, 2] - e_out[:, 0]

    x, y, (bag, _, quartic) = trials[np.argsort(lead)[runs * 4 // 5]]
    draw_bag(page, f"{members} cubics", x, y, bag, powers(LINE)[:, :3])
    ax = page.axes("Their average, and one quartic")
    draw_sample(ax, x, y, target(LINE))
    ax.plot(LINE, predict(bag, LINE), color=BLUE, label="averaged cubics")
    ax.plot(LINE, predict(quartic, LINE), color=ORANGE, label="one quartic")
    ax.legend(loc="upper left")

    inside, outside, won = np.median(e_in, axis=0), np.median(e_out, axis=0), np.mean(lead > 0)
    table = {name: [f"{inside[place]:.3f}", f"{outside[place]:.3f}"] for place, name in enumerate(NAMES)}
    page.table(["median squared error", "E_in", "E_out"], table)
    page.found(
        f"The quartic fits the training rows more closely. On new rows, the averaged cubics beat it in {won:.0%} of "
        f"the samples, and one cubic beat it in {np.mean(e_out[:, 1] < e_out[:, 2]):.0%}. An average of cubics is "
        "itself a cubic, and least squares is already steady, so the degree matters more here than the averaging.",
        e_in=inside,
        e_out=outside,
        won=won,
    )


def average_trees(page: Page, rng: Generator, rows: int, members: int, noise: float, runs: int) -> None:
    page.part(
        "Where averaging pays",
        f"A tree that is grown until it fits all {rows} rows changes wildly with the sample. Average {members} of "
        "them, each grown on rows drawn with replacement. Split the error into bias, which is how far the mean fit "
        f"over {runs} samples is from the target, and variance, which is how far single fits are from that mean.",
    )
    tree, bag = DecisionTreeRegressor(), BaggingRegressor(n_estimators=members)
    fits = np.zeros((2, runs, len(LINE)))
    for trial in range(runs):
        x, y = noisy_rows(rng, rows, noise)
        bag.set_params(random_state=trial)
        fits[:, trial] = [model.fit(x[:, None], y).predict(LINE[:, None]) for model in (tree, bag)]
    bias, variance = np.mean((fits.mean(axis=1) - target(LINE)) ** 2, axis=1), fits.var(axis=1).mean(axis=1)

    ax = page.axes("One tree")
    draw_sample(ax, x, y, target(LINE))
    ax.plot(LINE, fits[0, -1], color=ORANGE, linewidth=1.5, label="its fit")
    ax.legend(loc="upper left")
    draw_bag(page, f"{members} trees", x, y, bag, LINE[:, None])
    ax, names = page.axes("The error beyond the noise", ylabel="mean square"), ["one tree", "the average"]
    ax.bar(names, bias, 0.55, color=GREY, label="bias²")
    ax.bar(names, variance, 0.55, bottom=bias, color=PURPLE, label="variance")
    ax.legend()
    page.found(
        f"Averaging takes the variance from {variance[0]:.3f} to {variance[1]:.3f}, and the squared bias from "
        f"{bias[0]:.3f} to {bias[1]:.3f}. Bagging is for learners whose error is mostly variance.",
        bias=bias,
        variance=variance,
    )
