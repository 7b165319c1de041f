"""Validation and data snooping. After Learning From Data, sections 4.3 and 5.3."""

import numpy as np
from numpy.random import Generator

from eout import PolynomialBasis, Ridge, RidgeClassifier
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREEN, GREY, INK, ORANGE, Page
from eout.lessons.worlds import LINE, distance, error_rate, normalised, sample

DEGREES = (1, 2, 3, 5, 8)
BASIS = PolynomialBasis(max(DEGREES), kind="legendre", include_bias=True).fit(LINE[:, None])
HELD_SHARES = np.array([0.125, 0.25, 0.375, 0.5, 0.625, 0.75])


def run(page: Page, rows: int, noise: float, runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    choose_a_degree(page, rng, rows, noise, runs)
    snoop(page, rng, rows, max(10, runs // 10))


def fit(Z: Array, y: Array, degree: int) -> Array:
    return Ridge(alpha=0.1, fit_intercept=False).fit(Z[:, : degree + 1], y).coef_


def select(Z: Array, y: Array, held: int, target: Array, noise: float) -> list[float]:
    """Return the winner's validation error, its E_out, and its E_out once refitted on all rows."""
    fits = [fit(Z[held:], y[held:], degree) for degree in DEGREES]
    e_val = [np.mean((Z[:held, : len(weights)] @ weights - y[:held]) ** 2) for weights in fits]
    winner = int(np.argmin(e_val))
    refit = fit(Z, y, DEGREES[winner])
    return [e_val[winner], distance(fits[winner], target) + noise**2, distance(refit, target) + noise**2]


def choose_a_degree(page: Page, rng: Generator, rows: int, noise: float, runs: int) -> None:
    page.part(
        "The winner's score, and refitting",
        f"Hold back some of {rows} rows, fit {len(DEGREES)} polynomials to the rest, and keep the one with the least "
        "error on the held rows. Each validation error is a fair estimate, but the least of several is not: the "
        f"winner wins partly by luck. The curves are means of {runs} runs.",
    )
    sizes, errors = (HELD_SHARES * rows).astype(int), []
    for target in normalised(rng.normal(size=(runs, 4))):
        x, y = sample(rng, target, rows, noise)
        Z = BASIS.transform(x[:, None])
        errors.append([select(Z, y, held, target, noise) for held in sizes])
    e_val, e_out, refitted = np.mean(errors, axis=0).T

    frame = {"xlabel": "rows held back", "ylabel": "mean squared error", "xticks": sizes}
    ax = page.axes("The winner's score flatters it", **frame)
    ax.plot(sizes, e_out, "o-", color=BLUE, label="its E_out")
    ax.plot(sizes, e_val, "o-", color=ORANGE, label="its validation error")
    ax.fill_between(sizes, e_val, e_out, color=ORANGE, alpha=0.12, linewidth=0, label="optimism")
    ax.legend()
    ax = page.axes("Refitting wins the rows back", **frame)
    ax.plot(sizes, e_out, "o-", color=BLUE, label="E_out as validated")
    ax.plot(sizes, refitted, "o-", color=GREEN, label="E_out, refitted on all rows")
    ax.axhline(noise**2, color=GREY, linestyle=":", label="the noise alone")
    ax.legend()

    page.found(
        f"With {sizes[0]} rows held back, the winner scores {e_val[0]:.2f} on them and {e_out[0]:.2f} on new rows. "
        f"With {sizes[-1]}, it scores {e_val[-1]:.2f} and {e_out[-1]:.2f}. That is why a test set must take no part "
        "in the choice.",
        e_val=e_val,
        e_out=e_out,
    )
    page.found(
        f"Refitting the winner on all {rows} rows takes that last E_out from {e_out[-1]:.2f} to {refitted[-1]:.2f}.",
        refitted=refitted,
    )


def cross_validate(X: Array, y: Array, snooping: bool) -> float:
    """Return the 5-fold error of a classifier on the 20 columns that agree most with the labels."""
    errors = []
    for fold in range(5):
        held = np.arange(len(y)) // 2 % 5 == fold
        seen = slice(None) if snooping else ~held
        chosen = X[:, np.argsort(abs(y[seen] @ X[seen]))[-20:]]
        model = RidgeClassifier(alpha=10).fit(chosen[~held], y[~held])
        errors.append(error_rate(model, chosen[held], y[held]))
    return float(np.mean(errors))


def snoop(page: Page, rng: Generator, rows: int, runs: int) -> None:
    page.part(
        "Snooping",
        f"Make {rows} rows of 1,000 random columns that have nothing to do with the labels, so that every model is "
        "wrong half the time on new rows. Keep the 20 columns that agree most with the labels, and cross-validate. "
        "Pick the columns either beforehand, on all rows, or inside each fold.",
    )
    y, tables = np.resize([-1, 1], rows), (rng.normal(size=(rows, 1000)) for _ in range(runs))
    snooped, honest = np.transpose(
        [[cross_validate(X, y, True), cross_validate(X, y, False)] for X in tables]
    )

    ax = page.axes("Learning from pure noise", xlabel="cross-validated error rate", ylabel="runs")
    bins = list(np.linspace(0, 1, 21) - 1e-9)
    ax.hist(snooped, bins, color=ORANGE, alpha=0.85, rwidth=0.9, label="columns picked on all rows")
    ax.hist(honest, bins, color=BLUE, alpha=0.85, rwidth=0.9, label="picked inside each fold")
    ax.axvline(0.5, ymax=0.72, color=INK, linestyle=":", label="the truth")
    ax.margins(y=0.45)
    ax.locator_params(axis="y", integer=True)
    ax.legend(loc="upper right")
    page.found(
        f"With the columns picked on all rows, cross-validation reports {snooped.mean():.0%} errors. With the picking "
        f"inside the folds it reports {honest.mean():.0%}. The truth is 50%. Rows that shaped any step of learning "
        "can no longer judge it.",
        snooped=snooped.mean(),
        honest=honest.mean(),
    )
