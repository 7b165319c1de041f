"""Time every estimator beside its fastest peer, on shapes and sizes that are drawn from a seed."""

import argparse
import fnmatch
import random
import sys
from collections.abc import Iterator

from benchmarks.races import Race, add_options, running_order
from benchmarks.records import Record
from benchmarks.render import speed_summary
from benchmarks.shapes import trial
from benchmarks.shapes.catalog import ENTRIES, Entry
from benchmarks.shapes.data import SHAPES
from benchmarks.worker import PATIENCE, NoAnswer, Workers

PEER_PATIENCE = 30  # Seconds for all of a case's calls. The sizes are meant to take a peer about one.


def draw_cases(names: list[str], shapes: list[str], n_shapes: int, seed: int) -> Iterator[tuple[Entry, str]]:
    """Yield one shape of each estimator, then another, so that a run that is cut short is a fair sample."""
    orders = {name: random.Random(f"{seed} {name}").sample(list(SHAPES), len(SHAPES)) for name in names}
    for turn in range(n_shapes):
        for name, order in orders.items():
            usable = [shape for shape in order if shape in shapes and ENTRIES[name].usual_size(shape)]
            if turn < len(usable):
                yield ENTRIES[name], usable[turn]


def run_case(entry: Entry, shape: str, seed: int, workers: Workers, seconds: float) -> list[Race]:
    about = "{:,} x {:,}".format(*entry.size(shape, seed))
    races = {
        step: Race(f"{entry.name}/{shape}/{step}", about, entry.tolerance, entry.races_stand_in)
        for step in (["predict"] if shape == "row" else ["fit", "predict"])
    }
    for label, contender in running_order(entry.contenders(shape), workers.baseline).items():
        hopeless = {step: race.hopeless() for step, race in races.items()}
        patience = PATIENCE if contender == "eout" else PEER_PATIENCE
        try:
            workers[label].call(trial.prepare, entry.name, shape, contender, seed)
            steps = workers[label].call(trial.measure, seconds, hopeless, patience=patience)
        except NoAnswer as reason:
            for race in races.values():
                race.fail(label, reason)
            continue
        for step, figures in steps.items():
            if "seconds" in figures:
                races[step].figures[label] = figures
            else:
                races[step].stopped[label] = figures["first"]
    return list(races.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", default=["*"], metavar="ESTIMATOR", help="with wildcards")
    add("--shape", nargs="+", action="extend", choices=SHAPES, help="draw from just these shapes")
    add(
        "--sample",
        type=int,
        default=len(SHAPES),
        metavar="N",
        help="shapes for each estimator (default: all)",
    )
    add("--seed", type=int, help="draws the shapes, sizes and rows (default: a new one)")
    add_options(parser, seconds=0.03)
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.patterns if not fnmatch.filter(ENTRIES, pattern)]:
        parser.error(f"no estimator is called {unknown[0]}")

    names = [name for pattern in options.patterns for name in fnmatch.filter(ENTRIES, pattern)]
    record = Record(options.save, options.seed)
    print(f"Seed {record.seed}")
    with Workers(options.baseline) as workers:
        for entry, shape in draw_cases(names, options.shape or list(SHAPES), options.sample, record.seed):
            if not record.has(f"{entry.name}/{shape}/predict"):
                races = run_case(entry, shape, record.seed, workers, options.seconds)
                record.add(*(race.as_case() for race in races))
                print(*races, sep="\n", flush=True)
    print("", speed_summary({"drawn shapes": [Race(**case) for case in record.cases]}), sep="\n")
    return int(any("eout" in case.get("failed", ()) for case in record.cases))


if __name__ == "__main__":
    sys.exit(main())
