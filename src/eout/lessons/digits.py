"""Linear classifiers on handwritten digits. After Learning From Data, sections 3.1 and 3.2."""

import os
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

from eout import InputError, IntensitySymmetry, Perceptron, PocketPerceptron, RidgeClassifier, plot
from eout.core.arrays import Array
from eout.lessons.page import BLUE, GREEN, ORANGE, Page
from eout.lessons.worlds import error_rate

Digits = tuple[Array, Array]  # Rows of pixels from -1 to 1, and their labels.


def run(page: Page, first: int, second: int, updates: int, usps: str | None, seed: int) -> None:
    if first == second:
        raise InputError(f"first and second must be different digits, and both are {first}.")
    tables = [read_usps(usps, name) for name in ("zip.train", "zip.test")] if usps else small_digits(seed)
    train, test = (keep(table, first, second) for table in tables)
    source = "the US Postal Service's envelopes" if usps else "scikit-learn's small digits"
    page.part(
        "By raw pixels",
        f"There are {len(train[1]):,} training and {len(test[1]):,} test images of {first} and {second}, from "
        f"{source}. Each of the {train[0].shape[1]} pixels gets a weight.",
    )
    by_pixels(page, train, test, updates, seed)
    page.part(
        "By intensity and symmetry",
        "Reduce each image to two numbers: how much ink it has, and how like its mirror images it is. Where no line "
        "separates the digits, the perceptron never settles. The pocket makes the same updates, but keeps the "
        "best weights that it has seen.",
    )
    features = IntensitySymmetry().fit(train[0])
    train, test = ((features.transform(X), y) for X, y in (train, test))
    by_features(page, train, test, updates, seed)
    if not usps:
        page.found("These two features were made for the USPS images. To use those, add `--set usps=FOLDER`.")


def compare(page: Page, name: str, train: Digits, test: Digits, updates: int, seed: int) -> dict[str, Any]:
    effort: dict[str, Any] = {"max_updates": updates, "max_iter": updates, "random_state": seed}
    models: dict[str, Any] = {
        "perceptron": Perceptron(tol=None, record_errors=True, **effort),
        "pocket": PocketPerceptron(**effort),
        "linear regression": RidgeClassifier(alpha=0),
        "pocket from regression": PocketPerceptron(start="least_squares", **effort),
    }
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # Not settling is the lesson.
        for model in models.values():
            model.fit(*train)
    e_in, e_out = ({key: error_rate(model, *rows) for key, model in models.items()} for rows in (train, test))
    page.table(["", "E_in", "test error"], {key: [f"{e_in[key]:.2%}", f"{e_out[key]:.2%}"] for key in models})
    page.found(
        f"After {models['perceptron'].n_updates_:,} updates the perceptron is wrong on {e_in['perceptron']:.2%} of "
        f"the training images, and the pocket on {e_in['pocket']:.2%}. On the test images the pocket is wrong on "
        f"{e_out['pocket']:.2%}.",
        **{f"{name}_e_in": e_in, f"{name}_e_out": e_out},
    )
    page.found(
        f"Linear regression takes one step to an E_in of {e_in['linear regression']:.2%}, and a pocket that starts "
        f"there ends at {e_in['pocket from regression']:.2%}."
    )
    return models


def by_pixels(page: Page, train: Digits, test: Digits, updates: int, seed: int) -> None:
    pocket = compare(page, "pixels", train, test, updates, seed)["pocket"]
    (X, y), side = train, round(train[0].shape[1] ** 0.5)
    images = np.concatenate([np.resize(X[y == digit], (10, side, side)) for digit in pocket.classes_])
    framed = np.pad(images, ((0, 0), (1, 1), (1, 1)), constant_values=-1)
    ax = page.axes("Some training images")
    ax.imshow(np.block([list(row) for row in np.split(framed, 4)]), cmap="Greys", interpolation="none")
    ax.set_axis_off()
    ax, most = page.axes("The pocket's weight on each pixel", xticks=[], yticks=[]), abs(pocket.coef_).max()
    shades = ax.imshow(pocket.coef_.reshape(side, side), cmap="RdBu_r", vmin=-most, vmax=most)
    ax.figure.colorbar(shades).set_ticks([-most, most], labels=[f"ink says {d}" for d in pocket.classes_])


def by_features(page: Page, train: Digits, test: Digits, updates: int, seed: int) -> None:
    models = compare(page, "features", train, test, updates, seed)
    ax = page.axes("E_in after each update", xlabel="updates", ylabel="share wrong")
    ax.plot(models["perceptron"].error_history_, color=ORANGE, linewidth=0.5, alpha=0.7, label="perceptron")
    ax.plot(models["pocket"].pocket_error_history_, color=BLUE, label="pocket")
    started = models["pocket from regression"].pocket_error_history_
    ax.plot(started, "--", color=GREEN, label="from regression")
    ax.set_yscale("symlog", linthresh=0.01)
    ax.set_yticks([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5], ["0", "1%", "2%", "5%", "10%", "20%", "50%"])
    ax.set_ylim(0.6 * models["pocket"].pocket_error_history_.min(), 1.5)
    ax.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1.2, fontsize=8)
    columns = {"intensity": train[0][:, 0], "symmetry": train[0][:, 1]}
    for name, title in (("perceptron", "Where the perceptron stopped"), ("pocket", "What the pocket kept")):
        plot.decision_boundary(models[name], columns, train[1], ax=page.axes(title), sizes=12)


def keep(table: Array, first: int, second: int) -> Digits:
    rows = table[np.isin(table[:, 0], (first, second))]
    if len(set(rows[:, 0])) < 2:
        raise InputError(f"The training and the test images must each include a {first} and a {second}.")
    return rows[:, 1:], rows[:, 0].astype(int)


def small_digits(seed: int) -> list[Array]:
    X, y = load_digits(return_X_y=True)
    return np.array_split(np.random.default_rng(seed).permutation(np.column_stack([y, X / 8 - 1])), 2)


def read_usps(folder: str, name: str) -> Array:
    """Read lines that hold a digit and then 256 grey values. The file may be gzipped."""
    path = Path(os.path.expanduser(folder), name)
    path = path if os.path.isfile(path) else path.with_name(f"{name}.gz")
    if not os.path.isfile(path):
        raise InputError(f"usps must be a folder that holds {name} or {name}.gz, and {folder} does not.")
    try:
        with warnings.catch_warnings(action="ignore"):  # An empty file gets the error below.
            table = np.loadtxt(path, ndmin=2)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    if table.shape[1] != 257 or not (abs(table[:, 1:]) <= 1).all():
        raise InputError(f"Each line of {path} must hold a digit and then 256 grey values from -1 to 1.")
    return table
