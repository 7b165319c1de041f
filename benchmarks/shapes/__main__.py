"""Time every estimator beside its fastest peer, on shapes that nothing was tuned for."""

import argparse
import fnmatch
import sys
from collections import defaultdict

from benchmarks.races import Race, Record, add_options, duration, markdown_table, mean_sentence
from benchmarks.shapes import trial
from benchmarks.shapes.catalog import ENTRIES, Entry
from benchmarks.shapes.data import SHAPES, SMALL
from benchmarks.worker import NoAnswer, Worker

PATIENCE, PEER_PATIENCE = 300, 15  # Seconds. Ours may have to compile.
STEPS = ("fit", "predict")


def run_case(entry: Entry, shape: str, workers: dict[str, Worker], record: Record, seconds: float) -> None:
    about, goal = "{:,} x {:,}".format(*entry.size(shape)), 1 if shape in SMALL else 2
    races = {
        step: record.begin(f"{entry.name}/{shape}/{step}", about, goal, entry.tolerance)
        for step in (["predict"] if shape == "row" else STEPS)
    }
    for label in filter(record.wants, entry.contenders(shape)):
        worker, patience = workers[label.split()[0]], PATIENCE if label == "eout" else PEER_PATIENCE
        hopeless = {step: race.hopeless(label) for step, race in races.items()}
        try:
            worker.call(trial.prepare, entry.name, shape, label, patience=PATIENCE)
            for step, figures in worker.call(trial.measure, seconds, hopeless, patience=patience).items():
                races[step].figures[label] = figures
        except NoAnswer as reason:
            print(f"{entry.name}/{shape}: {label} left out: {reason}", flush=True)
    for race in races.values():
        record.add(race)
        alone = [f"{who} {duration(race.seconds(who))}" for who in race.figures]
        cells = race.cells() if race.is_complete else alone
        print(f"{race.name:42} {about:>16}  {'  '.join(cells)}", flush=True)


def matrix(races: list[Race]) -> str:
    """Return a table of estimators by shapes, with the speed-ups of fitting and predicting in each cell."""
    cells: dict[tuple[str, str], list[str]] = defaultdict(list)
    for race in races:
        name, shape, _ = race.name.split("/")
        figure = f"{race.speed_up:.{0 if race.speed_up >= 9.95 else 1}f}" + ("" if race.is_equal else "†")
        cells[name, shape].append(f"**{figure}**" if race.speed_up < 1 else figure)
    names = [name for name in ENTRIES if any((name, shape) in cells for shape in SHAPES)]
    rows = ([f"`{name}`", *(" / ".join(cells[name, shape]) for shape in SHAPES)] for name in names)
    return markdown_table(["fit / predict", *SHAPES], rows)


def misses(races: list[Race]) -> str:
    """Return a table of the cases under 1x, the large ones under 2x, and those where our loss is worse."""
    missed = [race for race in races if race.speed_up < race.goal or not race.is_equal]
    missed.sort(key=lambda race: race.speed_up)
    rows = ([f"`{race.name}`", race.about, *race.cells(), f"{race.goal:g}x"] for race in missed)
    head = ["under its goal", "size", "eout", "fastest peer", "speed-up", "goal"]
    return markdown_table(head, rows) if missed else "Every case meets its goal."


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="ESTIMATOR", help="with wildcards")
    parser.add_argument("--shape", nargs="+", action="extend", choices=SHAPES, help="run just these shapes")
    add_options(parser, seconds=0.05)
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.patterns if not fnmatch.filter(ENTRIES, pattern)]:
        parser.error(f"no estimator is called {unknown[0]}")

    record, workers = Record(options), defaultdict(Worker)
    try:
        for pattern in [] if options.render else options.patterns:
            for name in fnmatch.filter(ENTRIES, pattern):
                for shape in filter(ENTRIES[name].size, options.shape or SHAPES):
                    run_case(ENTRIES[name], shape, workers, record, options.seconds)
    finally:
        for worker in workers.values():
            worker.close()
    if races := record.complete():
        print("", matrix(races), "", mean_sentence(races), "", misses(races), sep="\n")
    return record.exit_status()


if __name__ == "__main__":
    sys.exit(main())
