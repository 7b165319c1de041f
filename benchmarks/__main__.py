"""Race eout and its peers on the larger jobs, each in a new process, so that its peak memory is its own."""

import argparse
import fnmatch
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import measure
from benchmarks.races import Race, add_options, running_order
from benchmarks.records import Record
from benchmarks.render import speed_summary
from benchmarks.worker import PATIENCE, NoAnswer, TooSlow, Workers
from benchmarks.workload import Workload, families, load_family


def matching(patterns: list[str]) -> Iterator[tuple[str, Workload]]:
    for pattern in patterns:
        family_pattern, _, name_pattern = pattern.partition("/")
        for family in fnmatch.filter(families(), family_pattern):
            workloads = load_family(family)
            for name in fnmatch.filter(workloads, name_pattern or "*"):
                yield family, workloads[name]


def run_workload(family: str, workload: Workload, workers: Workers, seconds: float) -> Race:
    race = Race(f"{family}/{workload.name}", workload.about, workload.tolerance)
    with tempfile.TemporaryDirectory() as folder:
        job = family, workload.name, Path(folder, "data.pickle")
        try:
            workers["numpy"].call(measure.store_data, *job)
        except NoAnswer as reason:
            race.fail("data", reason)
            return race
        for label, contender in running_order(workload.contenders, workers.baseline).items():
            worker, limit = workers[label], min(race.hopeless(), PATIENCE)
            try:
                worker.call(measure.prepare, *job, contender)
                first = worker.call(measure.warm_up, patience=limit)
                race.figures[label] = first | worker.call(measure.measure, seconds)
            except NoAnswer as reason:
                if isinstance(reason, TooSlow) and limit < PATIENCE:
                    race.stopped[label] = limit
                else:
                    race.fail(label, reason)
            worker.renew()
    return race


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="FAMILY or FAMILY/NAME, with wildcards")
    parser.add_argument("--list", action="store_true", help="name the workloads and run none")
    add_options(parser, seconds=0.2)
    options = parser.parse_args()
    if unknown := [pattern for pattern in options.patterns if not any(matching([pattern]))]:
        parser.error(f"no workload is called {unknown[0]}; --list names them")
    if options.list:
        for family, workload in matching(options.patterns):
            print(f"{family}/{workload.name}: {workload.about}")
        return 0

    record = Record(options.save, seed=0)  # Every workload makes its data from this seed.
    with Workers(options.baseline) as workers:
        for family, workload in matching(options.patterns):
            if not record.has(f"{family}/{workload.name}"):
                race = run_workload(family, workload, workers, options.seconds)
                record.add(race.as_case())
                print(race, flush=True)
    print("", speed_summary({"larger jobs": [Race(**case) for case in record.cases]}), sep="\n")
    return int(any("eout" in case.get("failed", ()) for case in record.cases))


if __name__ == "__main__":
    sys.exit(main())
