"""Support vector machines and kernels. After Lin's Machine Learning Techniques, lectures 1 to 4."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.random import Generator

from eout import SVC, Perceptron, PolynomialBasis, plot
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREY, INK, ORANGE, Page
from eout.lessons.worlds import error_rate, moons

Rows = tuple[Array, Array]
GAMMAS = np.geomspace(0.01, 1000, 11)


def run(page: Page, rows: int, noise: float, C: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    widen_the_margin(page, rng)
    train, test = moons(rng, rows, noise), moons(rng, 4000, noise)
    swap_the_kernel(page, train, test, C)
    narrow_the_kernel(page, train, test, C)


def draw_machine(ax: Axes, model: SVC, X: Array, y: Array) -> None:
    plot.decision_boundary(model, X, y, ax=ax, legend=False, resolution=150)
    ax.plot(*X[model.support_].T, "o", color=INK, fillstyle="none", markersize=9, markeredgewidth=0.7)


def margin(line: Any, X: Array, y: Array) -> float:
    return (y * line.decision_function(X)).min() / np.linalg.norm(line.coef_)


def widen_the_margin(page: Page, rng: Generator) -> None:
    page.part(
        "The widest margin",
        "Many lines separate these rows, and a perceptron stops at the first that it meets. A support vector machine "
        "takes the line farthest from both classes. The ringed rows, its support vectors, hold that line in place.",
    )
    y = np.resize([-1, 1], 30)
    X = rng.uniform(-1, 1, (30, 2)) + y[:, None] * [1.2, 0.6]
    machine = SVC(kernel="linear", C=np.inf, tol=1e-8).fit(X, y)
    perceptrons = [Perceptron(tol=None, random_state=order).fit(X, y) for order in range(8)]
    margins = [margin(model, X, y) for model in (machine, *perceptrons)]
    from_few = SVC(kernel="linear", C=np.inf, tol=1e-8).fit(X[machine.support_], y[machine.support_])

    def draw_line(ax: Axes, model: Any, level: float, style: str) -> None:
        w, b = model.coef_[0], model.intercept_[0]
        foot = (level - b) * w / (w @ w)
        ax.axline(tuple(foot), (foot[0] - w[1], foot[1] + w[0]), color=INK, linestyle=style, linewidth=0.9)

    many, widest = (page.axes(title, aspect="equal") for title in ("Eight perceptrons", "The widest margin"))
    plot.decision_boundary(perceptrons[0], X, y, ax=many, legend=False)
    for perceptron in perceptrons[1:]:
        draw_line(many, perceptron, 0, "-")
    draw_machine(widest, machine, X, y)
    for level in (-1, 1):
        draw_line(widest, machine, level, "--")
    moved = abs(from_few.coef_ - machine.coef_).max()
    page.found(
        f"The perceptrons' margins run from {min(margins[1:]):.2f} to {max(margins[1:]):.2f}, and the machine's is "
        f"{margins[0]:.2f}. Training on its {len(machine.support_)} support vectors alone moves its weights by "
        f"{moved:.4f}.",
        margins=margins,
        moved=moved,
    )


def swap_the_kernel(page: Page, train: Rows, test: Rows, C: float) -> None:
    page.part(
        "The kernel trick",
        "The machine uses the rows only through their inner products. A kernel gives the inner product of transformed "
        "rows without transforming them: (1 + x·z)³ stands for ten polynomial terms, and exp(-|x - z|²) for "
        "infinitely many.",
    )
    machines = {
        "linear": SVC(kernel="linear", C=C),
        "cubic": SVC(kernel="poly", degree=3, gamma=1, coef0=1, C=C),
        "Gaussian": SVC(kernel="rbf", gamma=1, C=C),
    }
    e_out = {name: error_rate(machine.fit(*train), *test) for name, machine in machines.items()}
    for name, machine in machines.items():
        draw_machine(page.axes(f"The {name} kernel"), machine, *train)
    X, times_in_the_cube = train[0], np.array([1, 3, 3, 3, 6, 3, 1, 3, 3, 1])
    Z = PolynomialBasis(3, include_bias=True).fit_transform(X) * np.sqrt(times_in_the_cube)
    gap = abs(Z @ Z.T - (1 + X @ X.T) ** 3).max()
    page.found(
        f"The cubic kernel and the ten explicit terms give inner products that differ by at most {gap:.0e}. E_out is "
        f"{e_out['linear']:.1%} with the linear kernel, {e_out['cubic']:.1%} with the cubic and "
        f"{e_out['Gaussian']:.1%} with the Gaussian.",
        gap=gap,
        by_kernel=e_out,
    )


def narrow_the_kernel(page: Page, train: Rows, test: Rows, C: float) -> None:
    page.part(
        "A kernel can still overfit",
        "A larger gamma in exp(-gamma |x - z|²) narrows the bump around each support vector. Leaving out any other row "
        "changes nothing, so the share of support vectors bounds the leave-one-out error, and gives a warning that "
        "needs no test set.",
    )
    machines = [SVC(gamma=gamma, C=C).fit(*train) for gamma in GAMMAS]
    e_in, e_out = ([error_rate(machine, *rows) for machine in machines] for rows in (train, test))
    supports = [len(machine.support_) / len(train[1]) for machine in machines]
    ax = page.axes("From too wide to too narrow", xlabel="gamma", ylabel="share of rows", xscale="log")
    ax.plot(GAMMAS, supports, "--", color=GREY, label="support vectors")
    ax.plot(GAMMAS, e_out, "o-", color=BLUE, label="E_out")
    ax.plot(GAMMAS, e_in, "o-", color=ORANGE, label="E_in")
    ax.legend()
    draw_machine(page.axes(f"gamma = {GAMMAS[-3]:g}"), machines[-3], *train)
    best = int(np.argmin(e_out))
    page.found(
        f"A gamma of {GAMMAS[best]:.3g} does best, with an E_out of {e_out[best]:.1%} and {supports[best]:.0%} of the "
        f"rows as support vectors. At {GAMMAS[-1]:g}, E_in is {e_in[-1]:.1%}, E_out is {e_out[-1]:.1%}, and "
        f"{supports[-1]:.0%} are support vectors.",
        e_in=e_in,
        e_out=e_out,
        supports=supports,
    )
