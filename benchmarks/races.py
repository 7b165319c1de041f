"""What eout and its peers took for one job, and who won."""

import argparse
import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.records import add_save_option

# The likeliest winners run first, so that the others can be stopped early.
FIRST = ("eout", "pykdtree", "intelex", "faiss", "xgboost", "lightgbm")


@dataclass
class Race:
    name: str
    about: str
    tolerance: float  # Losses that differ by at most this fraction, plus any "noise", are of equal quality.
    is_stand_in: bool = False  # No library has this estimator, so the peer is code of our own.
    figures: dict[str, dict[str, float]] = field(default_factory=dict)  # "seconds" and "loss", by contender.
    stopped: dict[str, float] = field(default_factory=dict)  # Seconds of a first call that could not win.
    failed: dict[str, str] = field(default_factory=dict)  # The kind of failure; its message may hold paths.

    @property
    def is_complete(self) -> bool:
        return "eout" in self.figures and len(self.figures) > 1

    def is_as_good(self, contender: str, other: str) -> bool:
        loss, bar = self.figures[contender]["loss"], self.figures[other]
        return loss <= bar["loss"] + self.tolerance * abs(bar["loss"]) + bar.get("noise", 0)

    @property
    def rival(self) -> str:
        """The fastest peer. Those whose answer is worse than ours are passed over, unless they all are."""
        peers = [name for name in self.figures if name != "eout"]
        as_good = [name for name in peers if self.is_as_good(name, "eout")]
        return min(as_good or peers, key=self.seconds)

    @property
    def is_equal(self) -> bool:
        return self.is_as_good("eout", self.rival)

    @property
    def counts(self) -> bool:
        """Whether the speed-up belongs in a summary."""
        return self.is_complete and self.is_equal and not self.is_stand_in

    @property
    def speed_up(self) -> float:
        return self.seconds(self.rival) / self.seconds("eout")

    def seconds(self, contender: str) -> float:
        return self.figures[contender]["seconds"]

    def hopeless(self) -> float:
        """Return the time of a first call that is further behind the rival than noise and warming explain."""
        has_rival = self.is_complete and self.is_as_good(self.rival, "eout")
        return 1.5 * self.seconds(self.rival) + 0.5 if has_rival else math.inf

    def fail(self, contender: str, reason: Exception) -> None:
        print(f"{self.name}: {contender} left out: {reason}", flush=True)
        self.failed[contender] = str(reason).partition(":")[0]

    def marked_speed_up(self) -> str:
        figure = f"{self.speed_up:.{2 if self.speed_up < 1.5 else 1 if self.speed_up < 9.95 else 0}f}"
        return figure + "†" * (not self.is_equal) + "‡" * self.is_stand_in

    def cells(self) -> list[str]:
        """Return our time, the rival's, and the speed-up."""
        rival = f"{self.rival} {duration(self.seconds(self.rival))}"
        return [duration(self.seconds("eout")), rival, self.marked_speed_up()]

    def __str__(self) -> str:
        return f"{self.name:44} {'  '.join(self.cells()) if self.is_complete else 'no race'}  ({self.about})"

    def as_case(self) -> dict[str, Any]:
        """Return the race for its record, with times cut to the digits that mean something."""
        case = dataclasses.asdict(self)
        for figures in (*case["figures"].values(), case["stopped"]):
            for key, value in figures.items():
                if key != "loss" and isinstance(value, float):
                    figures[key] = float(f"{value:.4g}")
        return {key: value for key, value in case.items() if value or key == "tolerance"}


def running_order(labels: Iterable[str], baseline: Path | None) -> dict[str, str]:
    """Return the contenders in turn, each with the label of the code that it runs."""
    if baseline:
        return {"eout": "eout", "baseline": "eout"}
    ranks = {library: rank for rank, library in enumerate(FIRST)}
    return {
        label: label for label in sorted(labels, key=lambda label: ranks.get(label.split()[0], len(FIRST)))
    }


def source_folder(text: str) -> Path:
    if not Path(text, "eout", "__init__.py").exists():
        raise argparse.ArgumentTypeError(f"{text} holds no package called eout")
    return Path(text).resolve()


def add_options(parser: argparse.ArgumentParser, seconds: float) -> None:
    add = parser.add_argument
    add("--seconds", type=float, default=seconds, help="how long to repeat each call for")
    add("--baseline", type=source_folder, metavar="SRC", help="race the eout in this folder, and no peer")
    add_save_option(parser)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
