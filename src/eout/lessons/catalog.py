"""The lessons and their knobs. Nothing heavy is imported here, so that they can be listed at once."""

import math
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from eout.core.errors import InputError


class LessonParameter(NamedTuple):
    """A number of its default's type within limits or, with a default of None, a folder."""

    default: float | None
    meaning: str
    low: float = 0
    high: float = 0

    @property
    def allowed(self) -> str:
        if self.default is None:
            return "a folder"
        return f"a {'whole ' * isinstance(self.default, int)}number from {self.low:,} to {self.high:,}"

    def shown(self, value: Any) -> str:
        return "DIR" if value is None else str(value)

    def read(self, name: str, given: Any) -> Any:
        if self.default is None:
            if given is None or (given and isinstance(given, str | os.PathLike)):
                return given
        else:
            try:
                number = float(given)
            except (TypeError, ValueError, OverflowError):
                number = math.nan
            if self.low <= number <= self.high and type(self.default)(number) == number:
                return type(self.default)(number)
        raise InputError(f"{name} ({self.meaning}) must be {self.allowed}, got {given!r}.")


class Lesson:
    def __init__(self, title: str, **knobs: LessonParameter) -> None:
        self.title = title
        self.knobs = knobs | {"seed": LessonParameter(0, "picks the random numbers", 0, 2**32 - 1)}

    def settle(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return every knob's value: the given one, once checked, or else its default."""
        for name in given:
            if name not in self.knobs:
                raise InputError(f"This lesson has no knob {name!r}. It has {', '.join(self.knobs)}.")
        return {name: knob.read(name, given.get(name, knob.default)) for name, knob in self.knobs.items()}


def _rows(default: int, low: int, high: int) -> LessonParameter:
    return LessonParameter(default, "training rows", low, high)


def _runs(default: int, high: int = 2000) -> LessonParameter:
    return LessonParameter(default, "repeats of the experiment", 10, high)


def _noise(default: float) -> LessonParameter:
    return LessonParameter(default, "standard deviation of the noise", 0, 3)


def _flipped(default: float) -> LessonParameter:
    return LessonParameter(default, "share of labels flipped", 0, 0.4)


LESSONS = {
    "hoeffding": Lesson(
        "Why a sample says something about the world, and why choosing weakens it",
        coins=LessonParameter(1000, "coins, or hypotheses", 1, 5000),
        flips=LessonParameter(10, "flips of each coin, or rows", 2, 1000),
        runs=_runs(2000, 10_000),
        inputs=LessonParameter(5, "inputs of the perceptron", 1, 50),
    ),
    "digits": Lesson(
        "Telling 1 from 5 with the perceptron, the pocket and linear regression",
        first=LessonParameter(1, "one digit", 0, 9),
        second=LessonParameter(5, "the other digit", 0, 9),
        updates=LessonParameter(1000, "most updates of a perceptron", 1, 20_000),
        usps=LessonParameter(None, "holds the USPS files zip.train and zip.test"),
    ),
    "transform": Lesson(
        "A circle becomes a line when the inputs are squared",
        rows=_rows(100, 30, 2000),
        radius=LessonParameter(0.8, "radius of the circle", 0.5, 1),
        noise=_flipped(0.0),
    ),
    "descent": Lesson(
        "Gradient descent: the learning rate, scaling, and the normal equation",
        rows=_rows(60, 10, 5000),
        rate=LessonParameter(0.5, "the middle one of three learning rates", 0.001, 3),
        steps=LessonParameter(25, "steps at each rate", 1, 100),
    ),
    "bias-variance": Lesson(
        "On two rows of a sine, a constant beats a line",
        rows=_rows(2, 2, 30),
        noise=_noise(0.0),
        runs=_runs(50_000, 200_000),
    ),
    "overfitting": Lesson(
        "Degree 2 beats degree 10, even when the target has degree 10",
        rows=_rows(15, 12, 1000),
        noise=_noise(0.5),
        runs=_runs(100, 500),
    ),
    "weight-decay": Lesson(
        "A little regularisation goes a long way, and three ways to constrain a model",
        rows=_rows(15, 12, 500),
        noise=_noise(0.5),
        runs=_runs(100),
    ),
    "validation": Lesson(
        "Why the winner's score is optimistic, why to refit, and what snooping does",
        rows=LessonParameter(40, "rows to share between training and validation", 20, 500),
        noise=_noise(0.7),
        runs=_runs(300),
    ),
    "sampling-bias": Lesson(
        "The bank that sees only the applicants whom it accepted",
        rows=LessonParameter(2000, "applicants", 500, 20_000),
        cutoff=LessonParameter(0.5, "share of applicants, the poorest, whom the old rule refused", 0, 0.8),
        explore=LessonParameter(0.1, "share of the refused who get a loan anyway", 0.01, 1),
    ),
    "neighbors": Lesson(
        "Nearest neighbours: k, distances, local regression and the curse of dimensionality",
        rows=_rows(200, 30, 500),
        noise=_noise(0.3),
    ),
    "bagging": Lesson(
        "An average of cubics against one quartic, and what averaging does for trees",
        rows=_rows(15, 10, 500),
        members=LessonParameter(10, "models in the average", 1, 100),
        noise=_noise(0.4),
        runs=_runs(100, 500),
    ),
    "boosting": Lesson(
        "AdaBoost round by round, good and evil distributions, and margins",
        rows=_rows(300, 50, 3000),
        rounds=LessonParameter(500, "rounds of boosting", 10, 3000),
        noise=_flipped(0.0),
    ),
    "kernels": Lesson(
        "The widest margin, the kernel trick, and the width of a kernel",
        rows=_rows(150, 30, 1000),
        noise=_noise(0.15),
        C=LessonParameter(10.0, "the price of a row inside the margin", 0.01, 1000),
    ),
    "clusters": Lesson(
        "k-means step by step, its starts, choosing k, and where it fails",
        rows=LessonParameter(400, "rows", 100, 3000),
        groups=LessonParameter(5, "groups in the data", 2, 8),
        spread=LessonParameter(0.6, "standard deviation within a group", 0.05, 5),
    ),
    "cocktail": Lesson(
        "The cocktail party: pulling mixed sounds apart with independent components",
        sources=LessonParameter(3, "players, and microphones", 2, 4),
        seconds=LessonParameter(2.0, "length of the recording", 1, 5),
        noise=LessonParameter(0.0, "standard deviation of each microphone's hiss", 0, 0.5),
    ),
}
