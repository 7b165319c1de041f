"""Hoeffding's inequality and the VC bound. After Learning From Data, sections 1.3 and 2.1."""

import numpy as np
from numpy.random import Generator

from eout import PocketPerceptron, theory
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREY, ORANGE, Page
from eout.lessons.worlds import error_rate, flip

SIZES = (30, 100, 300, 1000, 3000)


def run(page: Page, coins: int, flips: int, runs: int, inputs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    flip_coins(page, rng, coins, flips, runs)
    bound_a_perceptron(page, rng, inputs)


def flip_coins(page: Page, rng: Generator, coins: int, flips: int, runs: int) -> None:
    page.part(
        "One coin against the luckiest of many",
        f"Flip {coins:,} fair coins {flips:,} times each, and do so {runs:,} times. A coin is a hypothesis, "
        "and heads is a mistake: its share of heads is E_in, and its E_out is one half. "
        "Follow the first coin, and the one that showed the fewest heads.",
    )
    heads = rng.binomial(flips, 0.5, (runs, coins))
    fixed, picked = heads[:, 0] / flips, heads.min(axis=1) / flips
    gaps = np.linspace(0.01, min(0.6, 3 / np.sqrt(flips)), 150)
    bound, union = (np.array([theory.hoeffding_probability(g, flips, m) for g in gaps]) for m in (1, coins))
    fixed_off, picked_off = ((abs(share - 0.5) > gaps[:, None]).mean(axis=1) for share in (fixed, picked))

    ax = page.axes("E_in, where E_out is 0.5", xlabel="share of heads", ylabel="runs")
    bins = (np.arange(heads.min(), heads[:, 0].max() + 2) - 0.5) / flips
    ax.hist(fixed, list(bins), color=BLUE, alpha=0.8, rwidth=0.9, label="the first coin")
    ax.hist(picked, list(bins), color=ORANGE, alpha=0.8, rwidth=0.9, label="the luckiest coin")
    ax.legend()
    ax = page.axes("The chance of being far off", xlabel="gap ε", ylabel="P[ |E_in - E_out| > ε ]")
    ax.plot(gaps, fixed_off, color=BLUE, label="the first coin")
    ax.plot(gaps, bound, "--", color=BLUE, linewidth=1.2, label="bound for one coin")
    ax.plot(gaps, picked_off, color=ORANGE, label="the luckiest coin")
    ax.plot(gaps, union, "--", color=ORANGE, linewidth=1.2, label=f"bound for {coins:,}")
    ax.set(ylim=(-0.03, 1.3), yticks=np.linspace(0, 1, 5))
    ax.legend(ncols=2, loc="upper center")

    at = int(np.argmin(abs(bound - 0.1)))
    page.found(
        f"The first coin showed {fixed.mean():.1%} heads on average, and the luckiest {picked.mean():.1%}, "
        "though it is just as fair.",
        fixed_mean=fixed.mean(),
        picked_mean=picked.mean(),
    )
    page.found(
        f"Hoeffding allows a gap above {gaps[at]:.2f} in at most {bound[at]:.0%} of runs. The first coin had one "
        f"in {fixed_off[at]:.1%}, and the luckiest in {picked_off[at]:.1%}. The bound is for a hypothesis fixed "
        f"before the data is seen. For one picked from {coins:,} it is multiplied by {coins:,}.",
        fixed_off=fixed_off,
        picked_off=picked_off,
        bound=bound,
        union_bound=union,
    )


def bound_a_perceptron(page: Page, rng: Generator, inputs: int) -> None:
    dimension = inputs + 1
    page.part(
        "Infinitely many hypotheses: the VC bound",
        "A perceptron has infinitely many weights to choose from, but can label N rows in only so many ways. "
        f"The VC bound counts those. Train one of VC dimension {dimension} on noisy rows, 30 times at each size, "
        "and measure the gap between E_in and E_out.",
    )

    def draw(rows: int) -> tuple[Array, Array]:
        X, y = rng.normal(size=(rows, inputs)), np.resize([-1, 1], rows)
        X[:, 0] = abs(X[:, 0]) * flip(rng, y, 0.15)
        return X, y

    def gap(rows: int) -> float:
        X, y = draw(rows)
        model = PocketPerceptron(max_updates=100).fit(X, y)
        return abs(error_rate(model, *test) - error_rate(model, X, y))

    test = draw(20_000)
    gaps = np.array([[gap(rows) for _ in range(30)] for rows in SIZES])
    bounds = np.array([theory.vc_bound(rows, dimension) for rows in SIZES])

    counts = range(1, 5 * dimension + 1)
    ax = page.axes("Ways to label N rows", xlabel="rows N", yscale="log")
    ax.plot(counts, [2.0**n for n in counts], color=GREY, label="all of them, 2ᴺ")
    ax.plot(counts, [float(theory.perceptron_growth(n, inputs)) for n in counts], label="a perceptron's")
    ax.axvline(dimension, color=GREY, linestyle=":", label="its VC dimension")
    ax.legend()
    ax = page.axes("The bound and the real gap", xlabel="rows N", ylabel="|E_in - E_out|")
    ax.loglog(SIZES, bounds, "--", color=ORANGE, label="VC bound, at 95%")
    ax.loglog(SIZES, gaps.max(axis=1), "o-", color=BLUE, label="largest gap")
    ax.loglog(SIZES, gaps.mean(axis=1), "o-", color=GREY, label="mean gap")
    ax.legend()

    page.found(
        f"From {SIZES[0]} to {SIZES[-1]:,} rows, the largest gap went from {gaps[0].max():.3f} to "
        f"{gaps[-1].max():.3f}, and the bound from {bounds[0]:.2f} to {bounds[-1]:.2f}. The bound is loose, since "
        f"it covers every target and every algorithm: it asks for {theory.vc_rows(0.1, dimension):,} rows to "
        f"promise a gap of 0.1, where the working rule asks for {theory.working_rule_rows(dimension)}.",
        largest_gaps=gaps.max(axis=1),
        vc_bounds=bounds,
    )
