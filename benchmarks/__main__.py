"""Run workloads for eout and its peers in turn, each in a new process, so that its peak memory is its own."""

import argparse
import fnmatch
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from benchmarks import measure
from benchmarks.races import Race, Record, add_options, duration, markdown_table, mean_sentence
from benchmarks.worker import NoAnswer, Worker
from benchmarks.workload import Workload, families, load_family

PATIENCE = 120  # Seconds for one step of one contender.


def matching(patterns: list[str]) -> Iterator[tuple[str, Workload]]:
    for pattern in patterns:
        family_pattern, _, name_pattern = pattern.partition("/")
        for family in fnmatch.filter(families(), family_pattern):
            workloads = load_family(family)
            for name in fnmatch.filter(workloads, name_pattern or "*"):
                yield family, workloads[name]


def run_contender(race: Race, contender: str, job: tuple[str, str, Path], seconds: float) -> str:
    hopeless = race.hopeless(contender)
    # A peer is stopped once it cannot win: this leaves time for two calls that could, and the repeats.
    patience = PATIENCE if contender == "eout" else min(PATIENCE, 3 * race.time_to_beat() + seconds + 1)
    with closing(Worker()) as worker:
        try:
            worker.call(measure.prepare, *job, contender, patience=PATIENCE)
            row = worker.call(measure.measure, seconds, hopeless, patience=patience)
            race.figures[contender] = row = row | worker.call(measure.score, patience=PATIENCE)
        except NoAnswer as reason:
            return f"left out: {reason}"
    times = f"{duration(row['seconds']):>9}  first call {duration(row['first']):>9}"
    return f"{times}  peak {row['peak_mb']:5.0f} MB  loss {row['loss']:.10g}"


def run_workload(family: str, workload: Workload, maker: Worker, record: Record, seconds: float) -> None:
    race = record.begin(f"{family}/{workload.name}", workload.about, workload.goal, workload.tolerance)
    with tempfile.TemporaryDirectory() as folder:
        job = family, workload.name, Path(folder, "data.pickle")
        try:
            maker.call(measure.store_data, *job, patience=PATIENCE)
        except NoAnswer as reason:
            print(f"  no data: {reason}")
            return
        for contender in filter(record.wants, workload.contenders):
            print(f"  {contender:28} {run_contender(race, contender, job, seconds)}", flush=True)
    record.add(race)


def table(races: list[Race]) -> str:
    def row(race: Race) -> list[str]:
        peaks = (f"{race.figures[who]['peak_mb']:.0f}" for who in ("eout", race.rival))
        return [f"`{race.name}`", race.about, *race.cells(), f"{race.goal:g}x", " / ".join(peaks)]

    head = ["workload", "job", "eout", "fastest peer", "speed-up", "goal", "peak MB, eout / peer"]
    return markdown_table(head, map(row, races))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="FAMILY or FAMILY/NAME, with wildcards")
    parser.add_argument("--list", action="store_true", help="name the workloads and run none")
    add_options(parser, seconds=0.4)
    options = parser.parse_args()

    record = Record(options)
    with closing(Worker()) as maker:
        for family, workload in matching([] if options.render else options.patterns):
            print(f"{family}/{workload.name}: {workload.about}", flush=True)
            if not options.list:
                run_workload(family, workload, maker, record, options.seconds)
    if races := record.complete():
        print("", table(races), "", mean_sentence(races), sep="\n")
    return record.exit_status()


if __name__ == "__main__":
    sys.exit(main())
