"""k-means. After Lloyd (1982), and Arthur and Vassilvitskii (2007) on its starts."""

import numpy as np
from numpy.random import Generator
from sklearn.metrics import adjusted_rand_score, silhouette_score

from eout import KMeans, NearestNeighbors, plot
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREY, INK, ORANGE, Page
from eout.lessons.worlds import moons

STARTS = 60
COUNTS = range(2, 11)


def run(page: Page, rows: int, groups: int, spread: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    angles = 2 * np.pi * (np.arange(groups) + rng.uniform(-0.1, 0.1, groups)) / groups
    centres = 0.8 * groups * np.column_stack([np.cos(angles), np.sin(angles)])
    X = rng.normal(np.resize(centres, (rows, 2)), spread)
    step_by_step(page, rng, X, groups)
    compare_starts(page, X, groups)
    choose_k(page, X, groups)
    break_it(page, rng, rows)


def step_by_step(page: Page, rng: Generator, X: Array, k: int) -> None:
    page.part(
        "Two moves, repeated",
        f"Put {k} centres on random rows. Give each row to its nearest centre, move each centre to the mean of its "
        "rows, and repeat. Neither move can raise the cost, the sum of squared distances, so the process must stop.",
    )
    start = rng.choice(X, k, replace=False)
    costs = [np.sum(NearestNeighbors(n_neighbors=1).fit(start).kneighbors(X)[0] ** 2)]
    last = KMeans(k, init=start, n_init=1, tol=0).fit(X).n_iter_
    models = [KMeans(k, init=start, n_init=1, tol=0, max_iter=steps).fit(X) for steps in range(1, last + 1)]
    costs += [model.inertia_ for model in models]
    trail = np.array([start, *(model.cluster_centers_ for model in models)])
    for steps, title in ((1, "After one step"), (last, "At the end")):
        ax = plot.decision_boundary(models[steps - 1], X, ax=page.axes(title), sizes=12, legend=False)
        ax.plot(*trail[: steps + 1].transpose(2, 0, 1), ".-", color=INK, linewidth=1, zorder=4)
        ax.plot(*trail[steps].T, "X", color=INK, markeredgecolor="white", markersize=11, zorder=5)
    ax = page.axes("The cost", xlabel="step", ylim=(0, 1.05 * costs[0]))
    ax.plot(costs, "o-")
    ax.locator_params(axis="x", integer=True)
    page.found(
        f"The cost fell from {costs[0]:,.0f} to {costs[-1]:,.0f}, and step {last} changed nothing.",
        costs=costs,
    )


def compare_starts(page: Page, X: Array, k: int) -> None:
    page.part(
        "The start matters",
        "The process stops at a local minimum, which may split one group and merge two others. k-means++ picks "
        f"starting rows that are far from each other. Run each kind of start {STARTS} times.",
    )
    fits = {
        init: [KMeans(k, init=init, n_init=1, random_state=seed).fit(X) for seed in range(STARTS)]
        for init in ("random", "k-means++")
    }
    costs = {init: np.array([model.inertia_ for model in models]) for init, models in fits.items()}
    least = min(values.min() for values in costs.values())
    worst, ax = fits["random"][costs["random"].argmax()], page.axes("The worst random start")
    plot.decision_boundary(worst, X, ax=ax, sizes=12, legend=False)
    ax.plot(*worst.cluster_centers_.T, "X", color=INK, markeredgecolor="white", markersize=11, zorder=5)
    ax = page.axes("Where each start ended", xlabel="starts, from best to worst", ylabel="cost")
    for (init, values), colour in zip(costs.items(), (ORANGE, BLUE), strict=True):
        ax.plot(np.sort(values), "o", color=colour, markersize=3.5, alpha=0.8, label=init)
    ax.legend()
    stuck = {init: np.mean(values > 1.01 * least) for init, values in costs.items()}
    page.found(
        f"{stuck['random']:.0%} of the random starts ended more than 1% above the least cost, and "
        f"{stuck['k-means++']:.0%} of the k-means++ starts. So start several times, and keep the least cost.",
        stuck=stuck,
    )


def choose_k(page: Page, X: Array, groups: int) -> None:
    page.part(
        "How many clusters?",
        "More centres lower the cost, so the cost cannot choose k: look for its elbow. The silhouette compares each "
        "row's distance to its own cluster with that to the next one, and does have a peak.",
    )
    models = [KMeans(k, n_init=5, random_state=0).fit(X) for k in COUNTS]
    scores = [silhouette_score(X, model.labels_) for model in models]
    for title, values in (("The cost", [model.inertia_ for model in models]), ("The silhouette", scores)):
        ax = page.axes(title, xlabel="k")
        ax.plot(COUNTS, values, "o-")
        ax.axvline(groups, color=GREY, linestyle=":", label="groups in the data")
        ax.legend()
    chosen = COUNTS[int(np.argmax(scores))]
    page.found(
        f"The silhouette peaks at k = {chosen}. The data was made from {groups} groups.", chosen=chosen
    )


def break_it(page: Page, rng: Generator, rows: int) -> None:
    page.part(
        "Where it fails",
        "k-means looks for round groups, and always returns k of them, whatever the data holds.",
    )
    X, y = moons(rng, rows, 0.06)
    model, cloud = KMeans(2, n_init=5, random_state=0).fit(X), rng.random((rows, 2))
    plot.decision_boundary(model, X, ax=page.axes("Groups that are not round"), sizes=12, legend=False)
    forced = KMeans(4, n_init=5, random_state=0).fit(cloud)
    plot.decision_boundary(forced, cloud, ax=page.axes("No groups at all"), sizes=12, legend=False)
    agreement = adjusted_rand_score(y, model.labels_)
    page.found(
        f"On two half moons, the clusters agree with the true groups by {agreement:.2f}, where 1 is perfect and 0 is "
        f"chance. An even cloud is cut into {len(set(forced.labels_))} tidy clusters that mean nothing.",
        agreement=agreement,
    )
