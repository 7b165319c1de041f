"""Nonlinear transforms. After Learning From Data, section 3.4."""

import numpy as np
from numpy.random import Generator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from eout import LogisticRegression, PocketPerceptron, PolynomialBasis, plot
from eout.core.arrays import Array
from eout.lessons.page import BLUE, ORANGE, Page
from eout.lessons.worlds import error_rate, flip

DEGREES = range(1, 9)


def run(page: Page, rows: int, radius: float, noise: float, seed: int) -> None:
    rng = np.random.default_rng(seed)
    square_the_inputs(page, rng, rows, radius, noise)
    count_the_price(page, rng, rows, radius, max(noise, 0.1))


def circle(rng: Generator, rows: int, radius: float, noise: float) -> tuple[Array, Array]:
    while True:  # Until both classes are there.
        X = rng.uniform(-1, 1, (rows, 2))
        y = flip(rng, np.where((X**2).sum(axis=1) < radius**2, 1, -1), noise)
        if np.ptp(y):
            return X, y


def square_the_inputs(page: Page, rng: Generator, rows: int, radius: float, noise: float) -> None:
    page.part(
        "Square the inputs",
        f"Of {rows:,} rows, those inside a circle are +1 (orange). The circle x1² + x2² = r² is a straight line in the "
        "inputs x1² and x2², so a linear model can learn it there: it need only be linear in its weights.",
    )
    (X, y), test = circle(rng, rows, radius, noise), circle(rng, 10_000, radius, noise)
    line = PocketPerceptron().fit(X, y)
    curve = make_pipeline(FunctionTransformer(np.square), PocketPerceptron()).fit(X, y)

    for title, model, inputs in (
        ("A line in the inputs", line, X),
        ("A line in their squares", curve[-1], {"x1²": X[:, 0] ** 2, "x2²": X[:, 1] ** 2}),
        ("That line, in the inputs", curve, X),
    ):
        plot.decision_boundary(model, inputs, y, ax=page.axes(title, aspect="equal"), legend=False)

    plain, squared = ((error_rate(model, X, y), error_rate(model, *test)) for model in (line, curve))
    page.found(
        f"The pocket's best line is wrong on {plain[0]:.1%} of the training rows and {plain[1]:.1%} of new ones. "
        f"On the squares, the same algorithm is wrong on {squared[0]:.1%} and {squared[1]:.1%}.",
        plain=plain,
        squared=squared,
    )


def count_the_price(page: Page, rng: Generator, rows: int, radius: float, noise: float) -> None:
    page.part(
        "The price of a transform",
        "We chose the squares because we knew the target. Without that knowledge one takes every term up to some "
        f"degree, and each term adds to the VC dimension. Flip {noise:.0%} of the labels, and fit logistic "
        "regression at each degree, on 10 samples.",
    )
    samples, test = [circle(rng, rows, radius, noise) for _ in range(10)], circle(rng, 3000, radius, noise)
    e_in, e_out = np.zeros((2, len(DEGREES)))
    for place, degree in enumerate(DEGREES):
        for X, y in samples:
            model = make_pipeline(PolynomialBasis(degree, kind="legendre"), LogisticRegression(C=1e3)).fit(
                X, y
            )
            e_in[place] += error_rate(model, X, y) / len(samples)
            e_out[place] += error_rate(model, *test) / len(samples)

    ax = page.axes("More terms, a wider gap", xlabel="degree", ylabel="share wrong")
    ax.plot(DEGREES, e_out, "o-", color=BLUE, label="E_out")
    ax.plot(DEGREES, e_in, "o-", color=ORANGE, label="E_in")
    ax.legend()
    plot.decision_boundary(model, X, y, ax=page.axes(f"Degree {degree} on one sample"), legend=False)

    best = int(e_out.argmin())
    page.found(
        f"Degree {DEGREES[best]} does best on new rows, with an E_out of {e_out[best]:.1%}. Degree {degree} has "
        f"{model[0].n_output_features_ + 1} weights: its E_in is {e_in[-1]:.1%}, and its E_out {e_out[-1]:.1%}.",
        best_degree=DEGREES[best],
        e_in=e_in,
        e_out=e_out,
    )
