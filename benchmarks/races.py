"""What eout and its peers took for one job, who won, and the JSON-lines files that keep it."""

import argparse
import dataclasses
import json
import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Race:
    name: str
    about: str
    goal: float
    tolerance: float  # Losses that differ by at most this fraction, plus any "noise", are of equal quality.
    figures: dict[str, dict[str, float]] = field(default_factory=dict)  # "seconds" and "loss", by contender.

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
    def speed_up(self) -> float:
        return self.seconds(self.rival) / self.seconds("eout")

    def seconds(self, contender: str) -> float:
        return self.figures[contender]["seconds"]

    def time_to_beat(self) -> float:
        """Return the best time so far of a peer that is as good as eout."""
        counts = self.is_complete and self.is_as_good(self.rival, "eout")
        return self.seconds(self.rival) if counts else math.inf

    def hopeless(self, contender: str) -> float:
        """Return the time of a first call that warming up cannot explain, so that a second is no use."""
        if contender == "eout":
            return math.inf
        ours = self.seconds("eout") if "eout" in self.figures else math.inf
        return min(2 * self.time_to_beat() + 0.1, 4 * ours + 0.7, 5)

    def cells(self) -> list[str]:
        """Return our time, the rival's, and the speed-up."""
        return [
            duration(self.seconds("eout")),
            f"{self.rival} {duration(self.seconds(self.rival))}",
            f"{self.speed_up:.2f}x" + ("" if self.is_equal else " (our loss is worse)"),
        ]


class Record:
    """The races of this run, and of earlier ones in the files. A later race replaces one of the same name."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.file, self.only = options.save, options.only
        self.earlier = read_races([self.file] if self.only and self.file and self.file.exists() else [])
        self.races = read_races(options.render or [])

    def wants(self, contender: str) -> bool:
        return not self.only or contender in self.only

    def begin(self, name: str, about: str, goal: float, tolerance: float) -> Race:
        """Return a new race, with the saved figures of the contenders that will not run now."""
        race, saved = Race(name, about, goal, tolerance), self.earlier.get(name)
        if saved and saved.about == about:
            race.figures = {who: figures for who, figures in saved.figures.items() if not self.wants(who)}
        return race

    def add(self, race: Race) -> None:
        self.races[race.name] = race
        if self.file:
            with self.file.open("a") as file:
                print(json.dumps(dataclasses.asdict(race)), file=file)

    def complete(self) -> list[Race]:
        return [race for race in self.races.values() if race.is_complete]

    def exit_status(self) -> int:
        return 0 if all(race.is_equal for race in self.complete()) else 1


def add_options(parser: argparse.ArgumentParser, seconds: float) -> None:
    add = parser.add_argument
    add("--seconds", type=float, default=seconds, help="how long to repeat each call for")
    add("--save", type=Path, metavar="FILE", help="append each result to this JSON-lines file")
    add("--only", nargs="+", metavar="CONTENDER", help="run just these; --save's file supplies the others")
    add("--render", nargs="+", type=Path, metavar="FILE", help="run nothing, and print these files' tables")


def read_races(files: Iterable[Path]) -> dict[str, Race]:
    races = (Race(**json.loads(line)) for file in files for line in file.read_text().splitlines())
    return {race.name: race for race in races}


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def markdown_table(head: list[str], rows: Iterable[list[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *rows)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])


def mean_sentence(races: list[Race]) -> str:
    mean = statistics.geometric_mean(race.speed_up for race in races)
    return f"The geometric mean of these {len(races)} speed-ups is {mean:.1f}x."
