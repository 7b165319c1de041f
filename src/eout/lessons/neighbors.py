"""Nearest neighbours. After The Elements of Statistical Learning, sections 2.3, 2.5 and 6.1."""

from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.pipeline import make_pipeline

from eout import (
    KNeighborsClassifier,
    KNeighborsClassifierCV,
    KNeighborsRegressor,
    LocallyWeightedRegression,
    MeanNormalizer,
    NearestNeighbors,
    plot,
)
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREY, ORANGE, Page
from eout.lessons.worlds import LINE, draw_sample, error_rate, moons

Rows = tuple[Array, Array]
DIMENSIONS = (2, 5, 10, 20, 50, 100, 200)


def run(page: Page, rows: int, noise: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    train, test = moons(rng, rows, noise), moons(rng, 2000, noise)
    k = choose_k(page, train, test)
    change_the_distance(page, train, test, k)
    regress_locally(page, rng, rows, noise)
    add_dimensions(page, rng, train, test, k)


def choose_k(page: Page, train: Rows, test: Rows) -> int:
    page.part(
        "How many neighbours?",
        "Each point takes the vote of its k nearest training rows. A small k follows every accident of the sample, "
        "and a large k blurs the shape. Leaving out one row at a time chooses k without a test set.",
    )
    ks = np.unique(np.geomspace(1, 0.75 * len(train[1]), 20).astype(int) | 1).tolist()
    search = KNeighborsClassifierCV(ks, weights="uniform").fit(*train)
    models = {k: KNeighborsClassifier(k).fit(*train) for k in ks}
    e_out, best = {k: error_rate(model, *test) for k, model in models.items()}, int(search.n_neighbors_)
    for k in (1, best, ks[-1]):
        plot.decision_boundary(models[k], *train, ax=page.axes(f"k = {k}"), legend=False)
    ax = page.axes("The error at each k", xlabel="k", ylabel="share wrong", xscale="log")
    ax.plot(ks, list(e_out.values()), color=BLUE, label="E_out")
    ax.plot(ks, 1 - search.cv_results_["mean_test_score"], "--", color=GREY, label="leave-one-out")
    ax.plot(ks, [error_rate(model, *train) for model in models.values()], color=ORANGE, label="E_in")
    ax.legend()
    page.found(
        f"With k = 1, E_in is {error_rate(models[1], *train):.0%} and E_out is {e_out[1]:.1%}. Leave-one-out picks "
        f"k = {best}, whose E_out is {e_out[best]:.1%}. With k = {ks[-1]} it is {e_out[ks[-1]]:.1%}.",
        by_k={"one": e_out[1], "chosen": e_out[best], "most": e_out[ks[-1]]},
    )
    return best


def change_the_distance(page: Page, train: Rows, test: Rows, k: int) -> None:
    page.part(
        "What counts as near?",
        "The distance holds all that this method assumes. Try three formulas. Then measure x1 in a unit 100 times "
        "smaller, which changes nothing about the problem.",
    )
    ax, errors = page.axes("The points at distance 1", aspect="equal", ylim=(-1.15, 1.5)), {}
    ring = np.column_stack([np.cos(np.pi * LINE), np.sin(np.pi * LINE)])
    for metric, p in (("manhattan", 1), ("euclidean", 2), ("chebyshev", np.inf)):
        errors[metric] = error_rate(KNeighborsClassifier(k, metric=metric).fit(*train), *test)
        ax.plot(*ring.T / np.linalg.norm(ring, p, axis=1), label=metric.title())
    ax.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1, fontsize=8)
    X, new = train[0] * [100, 1], test[0] * [100, 1]
    scaled = make_pipeline(MeanNormalizer(), KNeighborsClassifier(k))
    for name, model in (("stretched", KNeighborsClassifier(k)), ("standardised", scaled)):
        errors[name] = error_rate(model.fit(X, train[1]), new, test[1])
        plot.decision_boundary(model, X, train[1], ax=page.axes(name.title()), legend=False)
    page.found(
        f"E_out is {errors['manhattan']:.1%} by Manhattan distance, {errors['euclidean']:.1%} by Euclidean and "
        f"{errors['chebyshev']:.1%} by Chebyshev. In the new unit x1 drowns out x2, and it is "
        f"{errors['stretched']:.1%}. Standardising the inputs makes it {errors['standardised']:.1%}.",
        by_distance=errors,
    )


def regress_locally(page: Page, rng: Generator, rows: int, noise: float) -> None:
    page.part(
        "Local regression",
        "To predict a number, average the nearest fifth of the rows. That gives steps, and goes flat at the edges, "
        "where all the neighbours lie on one side. Or fit a line to the same rows, with more weight on the nearer.",
    )
    x = rng.uniform(-1, 1, rows)
    y, truth = 2 * x - np.sin(4 * x) + rng.normal(0, noise, rows), 2 * LINE - np.sin(4 * LINE)
    models: dict[str, Any] = {
        "mean": KNeighborsRegressor(rows // 5),
        "line": LocallyWeightedRegression(span=0.2),
    }
    errors = {}
    for (name, model), colour in zip(models.items(), (ORANGE, BLUE), strict=True):
        fit = model.fit(x[:, None], y).predict(LINE[:, None])
        errors[name] = np.sqrt(np.mean((fit - truth) ** 2))
        ax = page.axes(f"A local {name}")
        draw_sample(ax, x, y, truth)
        ax.plot(LINE, fit, color=colour, zorder=4, label="fit")
        ax.legend()
    page.found(
        f"The local mean misses the target by {errors['mean']:.2f} (root mean square), and the local line by "
        f"{errors['line']:.2f}.",
        local=errors,
    )


def add_dimensions(page: Page, rng: Generator, train: Rows, test: Rows, k: int) -> None:
    page.part(
        "The curse of dimensionality",
        "Keep the two useful inputs, and add random ones of a like size. In many dimensions all rows are about "
        "equally far away, so being the nearest means little.",
    )
    errors, ratios = [], []
    for inputs in DIMENSIONS:
        X, new = (np.hstack([X, rng.normal(0, 0.7, (len(X), inputs - 2))]) for X, _ in (train, test))
        errors.append(error_rate(KNeighborsClassifier(k).fit(X, train[1]), new, test[1]))
        distances, _ = NearestNeighbors(n_neighbors=len(X)).fit(X).kneighbors(new[:100])
        ratios.append(np.mean(distances[:, 0] / distances[:, -1]))
    labels = [str(inputs) for inputs in DIMENSIONS]
    page.axes("Nearest distance ÷ farthest", xlabel="inputs", ylim=(0, 1)).plot(labels, ratios, "o-")
    ax = page.axes("E_out", xlabel="inputs", ylabel="share wrong", ylim=(0, 0.6))
    ax.plot(labels, errors, "o-")
    ax.axhline(0.5, color=GREY, linestyle=":", label="guessing")
    ax.legend(loc="lower right")
    page.found(
        f"With 2 inputs the nearest row is {ratios[0]:.0%} as far as the farthest, and E_out is {errors[0]:.1%}. With "
        f"{DIMENSIONS[-1]} it is {ratios[-1]:.0%} as far, and E_out is {errors[-1]:.1%}.",
        ratios=ratios,
        by_inputs=errors,
    )
