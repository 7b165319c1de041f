"""Bias and variance. After Learning From Data, section 2.3, and Caltech's homework 4."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREEN, GREY, ORANGE, Page

GRID = np.linspace(-1, 1, 401)[1::2]  # Midpoints, so that a mean over them is nearly the integral.
TARGET = np.sin(np.pi * GRID)
POWERS = {"b": [0], "ax": [1], "ax + b": [0, 1], "ax²": [2], "ax² + b": [0, 2]}
DRAWN = ("b", "ax", "ax + b")
SIZES = (2, 3, 5, 10, 20)


class BiasAndVariance(NamedTuple):
    weights: Array  # Those of each run's fit.
    terms: Array  # On the grid.
    bias: float
    variance: float


def decompose(rng: Generator, powers: list[int], rows: int, noise: float, runs: int) -> BiasAndVariance:
    x = rng.uniform(-1, 1, (runs, rows, 1))
    y, Z, terms = np.sin(np.pi * x) + noise * rng.normal(size=x.shape), x**powers, GRID[:, None] ** powers
    weights = (np.linalg.pinv(Z) @ y)[:, :, 0]  # Least squares, for all the runs at once.
    bias = np.mean((terms @ weights.mean(axis=0) - TARGET) ** 2)
    variance = np.mean((terms @ np.atleast_2d(np.cov(weights.T))) * terms) * len(powers)
    return BiasAndVariance(weights, terms, float(bias), float(variance))


def run(page: Page, rows: int, noise: float, runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    compare_models(page, rng, rows, noise, runs)
    add_rows(page, rng, noise, max(10, runs // 4))


def compare_models(page: Page, rng: Generator, rows: int, noise: float, runs: int) -> None:
    page.part(
        "Five models of a sine",
        f"The target is sin(πx), for x from -1 to 1. Draw {rows} rows, fit by least squares, and do so {runs:,} times. "
        "The bias is the squared distance from the average fit to the target. The variance is the squared distance "
        "from a fit to the average fit. The expected E_out is their sum, plus the variance of any noise.",
    )
    found = {name: decompose(rng, powers, rows, noise, runs) for name, powers in POWERS.items()}
    for name in DRAWN:
        weights, terms, bias, variance = found[name]
        ax = page.axes(f"{name}: bias {bias:.2f}, variance {variance:.2f}", xlabel="x", ylim=(-2, 2.6))
        ax.plot(GRID, terms @ weights[:60].T, color=GREY, linewidth=0.6, alpha=0.6)
        ax.plot(GRID, TARGET, color=GREEN, label="target")
        ax.plot(GRID, terms @ weights.mean(axis=0), color=BLUE, label="average fit")
        ax.legend(ncols=2, loc="upper center")
    e_out = {name: each.bias + each.variance + noise**2 for name, each in found.items()}
    table = {name: (each.bias, each.variance, e_out[name]) for name, each in found.items()}
    page.table(
        ["h(x)", "bias", "variance", "E_out"],
        {name: [f"{v:,.2f}" for v in row] for name, row in table.items()},
    )
    best, slope = min(e_out, key=e_out.__getitem__), float(found["ax"].weights.mean())
    page.found(
        f"The least E_out is that of h(x) = {best}. For h(x) = ax the average fit is {slope:.2f}x. A very large "
        "variance comes from the rare draws that nearly fail to fix the weights, so it changes with the seed.",
        best=best,
        slope=slope,
        bias={name: each.bias for name, each in found.items()},
        variance={name: each.variance for name, each in found.items()},
    )


def add_rows(page: Page, rng: Generator, noise: float, runs: int) -> None:
    page.part(
        "More rows", "Give the constant and the line more rows. Bias hardly moves, while variance falls."
    )
    e_out, labels = {}, list(map(str, SIZES))
    for name in ("b", "ax + b"):
        found = [decompose(rng, POWERS[name], rows, noise, runs) for rows in SIZES]
        bias, variance = [each.bias for each in found], [each.variance for each in found]
        ax = page.axes(f"h(x) = {name}", xlabel="training rows", ylabel="squared error", ylim=(0, 2))
        ax.bar(labels, bias, color=BLUE, label="bias")
        ax.bar(labels, variance, bottom=bias, color=ORANGE, label="variance")
        ax.legend()
        e_out[name] = np.add(bias, variance) + noise**2
    constant, line = e_out.values()
    page.found(
        f"With {SIZES[0]} rows, E_out is {constant[0]:,.2f} for the constant and {line[0]:,.2f} for the line. With "
        f"{SIZES[-1]} it is {constant[-1]:.2f} and {line[-1]:.2f}. Match the model to the data that you have.",
        e_out=e_out,
    )
