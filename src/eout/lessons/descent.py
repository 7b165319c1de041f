"""Gradient descent for linear regression. After Ng's Machine Learning, weeks 1 and 2."""

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator

from eout import GradientDescentRegressor, LinearRegression, MeanNormalizer
from eout.core.arrays import Array
from eout.core.text import amount
from eout.lessons.page import BLUE, GREEN, GREY, INK, ORANGE, Page

COST = GradientDescentRegressor(fit_intercept=False)  # Asked only for its cost and its gradient.


def run(page: Page, rows: int, rate: float, steps: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    try_rates(page, rng, rows, rate, steps)
    scale_inputs(page, rng, rows)


def descend(X: Array, y: Array, rate: float, steps: int) -> Array:
    """Return the weights at the start and after each step. This is the whole algorithm."""
    path = [np.zeros(X.shape[1])]
    for _ in range(steps):
        path.append(path[-1] - rate * COST.gradient(X, y, path[-1]))
    return np.array(path)


def curvatures(X: Array) -> Array:
    """Return how sharply the cost bends in its flattest and in its steepest direction."""
    return np.linalg.eigvalsh(X.T @ X / len(X))


def draw_path(ax: Axes, X: Array, best: Array, path: Array, colour: str, reach: float) -> None:
    """Draw the steps on the contours of the cost, in a square of `reach` times the distance to go."""
    side = reach * np.linalg.norm(best) * np.linspace(-1, 1, 200)
    across, up = 0.8 * best[0] + side, 0.7 * best[1] + side
    away = np.stack(np.meshgrid(across, up), axis=-1) - best
    excess = (away @ (X.T @ X) * away).sum(axis=-1)
    ax.contour(across, up, np.sqrt(excess), levels=14, colors=GREY, linewidths=0.6)
    ax.plot(*path.T, "o-", color=colour, linewidth=0.8, markersize=3)
    ax.plot(*best, "*", color=INK, markersize=12, label="normal equation")
    ax.legend(loc="lower right")
    ax.set(xlim=across[[0, -1]], ylim=up[[0, -1]], aspect="equal")


def try_rates(page: Page, rng: Generator, rows: int, rate: float, steps: int) -> None:
    page.part(
        "The learning rate",
        f"Fit price = θ0 + θ1 · area to {rows:,} made-up houses. The cost, half the mean squared error, is a bowl "
        f"over the two weights. Start at zero and take {steps} steps downhill, at three rates.",
    )
    X = np.column_stack([np.ones(rows), rng.uniform(0, 2, rows)])
    y = X @ [0.5, 2.5] + rng.normal(0, 0.4, rows)
    best, limit = LinearRegression(fit_intercept=False).fit(X, y).coef_, 2 / curvatures(X)[-1]

    rates, colours, costs = (rate / 25, rate, 1.01 * limit), (GREEN, BLUE, ORANGE), []
    for tried, colour in zip(rates, colours, strict=True):
        path = descend(X, y, tried, steps)
        costs.append([COST.cost(X, y, theta) for theta in path])
        ax = page.axes(f"Rate {tried:.3g}", xlabel="θ0", ylabel="θ1")
        draw_path(ax, X, best, path, colour, reach=1.5)
    ax, least = page.axes("The cost after each step", xlabel="step", yscale="log"), COST.cost(X, y, best)
    for tried, history, colour in zip(rates, costs, colours, strict=True):
        ax.plot(history, color=colour, label=f"rate {tried:.3g}")
    ax.axhline(least, color=INK, linestyle=":", linewidth=1.2, label="normal equation")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 0.1))

    start, (small, middle, large) = costs[0][0], (history[-1] for history in costs)
    page.found(
        f"The cost starts at {amount(start, 3)}, and the least possible is {amount(least, 3)}. A rate of "
        f"{rates[0]:.3g} ends at {amount(small, 3)}, and a rate of {rate:.3g} at {amount(middle, 3)}. Above "
        f"{limit:.3g}, each step overshoots by more than the last: {rates[2]:.3g} ends at {amount(large, 3)}.",
        start=start,
        least=least,
        small=small,
        middle=middle,
        large=large,
    )


def scale_inputs(page: Page, rng: Generator, rows: int) -> None:
    page.part(
        "Scaling, and the normal equation",
        "Now predict from age in years and from the number of rooms, both centred. Ages vary far more, so the bowl "
        "is a narrow valley, and its steep walls limit the rate. Dividing each input by its standard deviation "
        "makes it round. Each descent gets the best fixed rate for its bowl.",
    )
    houses = rng.normal([30, 5], [7, 1], (rows, 2))
    y = houses @ [-4, 12] + rng.normal(0, 5, rows)
    y -= y.mean()
    needed, gaps = {}, {}
    for name, X in ("raw", houses - houses.mean(axis=0)), ("scaled", MeanNormalizer().fit_transform(houses)):
        best, rate = LinearRegression(fit_intercept=False).fit(X, y).coef_, 2 / curvatures(X).sum()
        model = GradientDescentRegressor(learning_rate=rate, max_iter=20_000, fit_intercept=False).fit(X, y)
        needed[name] = int(np.argmax(model.cost_history_ <= 1.001 * COST.cost(X, y, best)))
        gaps[name] = abs(model.coef_ - best).max()
        ax = page.axes(
            f"{name.title()} inputs: {needed[name]} steps", xlabel="weight of age", ylabel="weight of rooms"
        )
        draw_path(ax, X, best, descend(X, y, rate, needed[name]), BLUE, reach=0.9)
    page.found(
        f"To come within 0.1% of the least cost took {needed['raw']} steps on the raw inputs, and {needed['scaled']} "
        f"on the scaled ones. Left to run, descent ends within {max(gaps.values()):.0e} of the weights that the "
        "normal equation gives at once, with no rate to choose. Descent is for when that equation is too large, "
        "or the cost has none.",
        steps=needed,
        weight_gap=max(gaps.values()),
    )
