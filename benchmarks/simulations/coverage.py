"""How often does the 95% interval hold the tested model's true error?"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import eout

DRAWS = 1000
FRESH_ROWS = 40_000
HEADINGS = (
    "marked exact",
    "coverage, exact",
    "coverage, approximate",
    "mean width",
    "over binomial",
    "caveat",
)


def columns(X, y, **others):
    return {**{f"x{j}": values for j, values in enumerate(X.T)}, "y": y, **others}


def flipped(rng, n_rows, fresh, error):
    X = rng.normal(size=(FRESH_ROWS if fresh else n_rows, 3))
    X += 0.3 * np.sign(X.sum(axis=1, keepdims=True))
    return columns(X, (X.sum(axis=1) > 0) ^ (rng.random(len(X)) < error))


def yes_no(rng, fresh):
    X = rng.random((FRESH_ROWS if fresh else 1000, 3)) < 0.5
    return columns(X, (X.sum(axis=1) >= 2) ^ (rng.random(len(X)) < 0.2))


def tripled(rng, fresh):
    table = flipped(rng, 500, fresh, 0.2)
    order = rng.permutation(3 * len(table["y"])) // 3
    return table if fresh else {name: values[order] for name, values in table.items()}


def grouped(rng, fresh):
    """Groups of 5 to some hundreds of rows, each with its own inputs and its own rate of noise."""
    sizes = 5 + rng.lognormal(3.3, 0.9, 2000 if fresh else 40).astype(int)
    group = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(group), 3)) + rng.normal(0, 0.7, (len(sizes), 3))[group]
    y = (X.sum(axis=1) > 0) ^ (rng.random(len(X)) < rng.beta(2, 8, len(sizes))[group])
    return columns(X, y, site=group)


def series(rng, fresh):
    """Inputs and noise with a lag-one correlation of 0.9. Fresh rows share the sealed rows' times."""
    n_rows = FRESH_ROWS * 5 if fresh else 2000
    *inputs, noise = lfilter([np.sqrt(1 - 0.81)], [1, -0.9], rng.normal(size=(4, n_rows + 100)))[:, 100:]
    day = 1600 + np.arange(n_rows) % 400 if fresh else np.arange(n_rows)
    return columns(np.array(inputs).T, sum(inputs) + noise, day=day)


def skewed(rng, fresh, noise):
    X = rng.normal(size=(FRESH_ROWS * 5 if fresh else 2000, 3))
    return columns(
        X, X.sum(axis=1) + (rng.gamma(4, size=len(X)) if noise == "gamma" else rng.lognormal(size=len(X)))
    )


def shifted(rng, fresh):
    """The population lies further along x0, where the labels are noisier."""
    X = rng.normal(size=(FRESH_ROWS if fresh else 2000, 3)) + np.array([0.7 * fresh, 0, 0])
    return columns(X, (X[:, 1] + X[:, 2] > 0) ^ (rng.random(len(X)) < np.where(X[:, 0] > 0.5, 0.35, 0.1)))


CASES = {
    **{
        f"{n_rows:,} rows, {error:.0%} error": (partial(flipped, n_rows=n_rows, error=error), {})
        for n_rows in (150, 2000)
        for error in (0.02, 0.3)
    },
    "three yes/no columns": (yes_no, {}),
    "every row three times": (tripled, {}),
    "40 uneven groups": (grouped, {"group": "site"}),
    "autocorrelated series (RMSE)": (series, {"time": "day"}),
    "gamma(4) errors (RMSE)": (partial(skewed, noise="gamma"), {}),
    "lognormal errors (RMSE)": (partial(skewed, noise="lognormal"), {}),
    "shifted population": (shifted, {"population": None}),
}


class Draw(NamedTuple):
    exact: bool
    covered: bool
    width: float
    over_binomial: float
    caveat: bool


def draw(case, seed):
    make, options = CASES[case]
    rng = np.random.default_rng([seed, list(CASES).index(case)])
    table, fresh = make(rng, fresh=False), make(rng, fresh=True)
    if "population" in options:
        options = {"population": {name: values[:2000] for name, values in make(rng, fresh=True).items()}}
    result = eout.learn(table, "y", models=["linear"], jobs=1, **options)
    summary, predicted = result.to_dict(), result.model.predict(fresh)
    test, score = summary["test"], summary["population"] or summary["test"]
    is_rate = summary["task"] == "classification"
    truth = np.mean(predicted != fresh["y"]) if is_rate else np.sqrt(np.mean((predicted - fresh["y"]) ** 2))
    if score["estimate"] is None:
        return Draw(False, False, np.nan, np.nan, False)
    width, binomial = score["high"] - score["low"], np.nan
    if is_rate:
        low, high = eout.theory.binomial_interval(score["estimate"] * test["rows"], test["rows"])
        binomial = high - low
    return Draw(
        score["exact"], score["low"] <= truth <= score["high"], width, width / binomial, bool(test["caveats"])
    )


def summarise(draws):
    exact, covered, width, over_binomial, caveat = map(np.array, zip(*draws, strict=True))
    coverages = (
        f"{covered[kind].mean():.1%} of {kind.sum():,}" if kind.any() else "-" for kind in (exact, ~exact)
    )
    ratio = "-" if np.isnan(over_binomial).all() else f"{np.nanmean(over_binomial):.2f}"
    return [f"{exact.mean():.0%}", *coverages, f"{np.nanmean(width):.3f}", ratio, f"{caveat.mean():.0%}"]
