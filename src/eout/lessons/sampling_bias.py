"""Sampling bias. After Learning From Data, section 5.2."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.random import Generator
from scipy.special import expit
from sklearn.pipeline import make_pipeline

from eout import LogisticRegression, PolynomialBasis, plot
from eout.core.arrays import Array
from eout.lessons.page import GREEN, GREY, INK, ORANGE, Page
from eout.lessons.worlds import error_rate

SHOWN = 400


def run(page: Page, rows: int, cutoff: float, explore: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    test = applicants(rng, 20_000)
    learn_from_customers(page, rng, rows, cutoff, test)
    look_for_a_cure(page, rng, rows, cutoff, explore, test)


def bearable_debt(income: Array) -> Array:
    return np.minimum(0.7, 1.6 * income - 0.1)


def applicants(rng: Generator, rows: int) -> tuple[Array, Array]:
    """Return income and debt, each from 0 to 1, and whether the loan would go bad."""
    X = rng.random((rows, 2))
    return X, rng.random(rows) < expit(20 * (X[:, 1] - bearable_debt(X[:, 0])))


def learn(X: Array, y: Array) -> Any:
    return make_pipeline(PolynomialBasis(2), LogisticRegression(C=30)).fit(X, y)


def draw_rule(page: Page, title: str, model: Any, X: Array, y: Array, seen: Array) -> Axes:
    """Draw a model's rule over all applicants. Those that it never saw are mere specks."""
    ax, line = page.axes(title), np.linspace(0, 1, 101)
    columns, sizes = {"income": X[:SHOWN, 0], "debt": X[:SHOWN, 1]}, np.where(seen[:SHOWN], 22, 5)
    plot.decision_boundary(model, columns, y[:SHOWN], ax=ax, sizes=sizes, legend=False)
    ax.plot(line, bearable_debt(line), "--", color=INK, linewidth=1.5, label="true rule", zorder=4)
    ax.legend(loc="lower right")
    return ax


def learn_from_customers(
    page: Page, rng: Generator, rows: int, cutoff: float, test: tuple[Array, Array]
) -> None:
    page.part(
        "What the bank sees",
        f"{rows:,} people apply for a loan, and an old rule refuses the poorest {cutoff:.0%}. The bank finds out who "
        "repays (blue) and who defaults (orange) only among those that it accepted. The small specks are the rest. "
        "It trains a model on its customers, to use on all applicants.",
    )
    X, y = applicants(rng, rows)
    accepted, customers = X[:, 0] >= cutoff, test[0][:, 0] >= cutoff
    at_random = rng.permutation(accepted)
    biased, fair = learn(X[accepted], y[accepted]), learn(X[at_random], y[at_random])
    ax = draw_rule(page, "Trained on the accepted", biased, X, y, accepted)
    ax.axvspan(-1, cutoff, color=GREY, alpha=0.3, linewidth=0, label="refused")
    ax.legend(loc="lower right")
    draw_rule(page, "Trained on as many, drawn at random", fair, X, y, at_random)

    believed = error_rate(biased, test[0][customers], test[1][customers])
    real, unbiased = error_rate(biased, *test), error_rate(fair, *test)
    page.found(
        f"Tested on fresh customers, the model is wrong on {believed:.1%}. That is all the bank can measure. On all "
        f"applicants it is wrong on {real:.1%}. The same model, trained on as many applicants drawn at random, is "
        f"wrong on {unbiased:.1%}.",
        believed=believed,
        real=real,
        unbiased=unbiased,
    )


def look_for_a_cure(
    page: Page, rng: Generator, rows: int, cutoff: float, explore: float, test: tuple[Array, Array]
) -> None:
    page.part(
        "More rows, or different rows?",
        f"Wait for more customers, or lend to {explore:.0%} of the refused, picked at random. Reweighting the "
        "customers would not do, since none of them is like the refused. Each point is a mean of 5 runs.",
    )
    sizes = rows * np.array([1, 2, 4, 8, 16])
    waiting, exploring = np.zeros((2, len(sizes)))
    for place, size in enumerate(sizes):
        for _ in range(5):
            X, y = applicants(rng, size)
            accepted = X[:, 0] >= cutoff
            lent = accepted | (rng.random(size) < explore)
            waiting[place] += error_rate(learn(X[accepted], y[accepted]), *test) / 5
            exploring[place] += error_rate(model := learn(X[lent], y[lent]), *test) / 5
    floor = np.mean((test[0][:, 1] > bearable_debt(test[0][:, 0])) != test[1])

    ax, labels = page.axes("Error on all applicants", xlabel="applicants"), [f"{size:,}" for size in sizes]
    ax.plot(labels, waiting, "o-", color=ORANGE, label="customers only")
    ax.plot(labels, exploring, "o-", color=GREEN, label=f"with {explore:.0%} of the refused")
    ax.axhline(floor, color=GREY, linestyle=":", label="the true rule")
    ax.set_ylim(0, 1.4 * max(*waiting, *exploring))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend()
    draw_rule(page, f"With {explore:.0%} of the refused", model, X, y, lent)
    page.found(
        f"With {sizes[-1]:,} applicants instead of {rows:,}, the error goes from {waiting[0]:.1%} to "
        f"{waiting[-1]:.1%}. Lending to some of the refused gives {exploring[0]:.1%} with the first {rows:,}, where "
        f"the true rule has {floor:.1%}. `eout fit --population FILE` looks for such bias in your own data.",
        waiting=waiting,
        exploring=exploring,
    )
