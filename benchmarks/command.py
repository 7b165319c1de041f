"""Time whole `eout` processes: a first and a later run on a small table, and budgets on a large one."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.workload import public_data, unpinned_environment

REPEATS = 5


def time_command(*arguments: object, cache: Path) -> float:
    environment = {**unpinned_environment(), "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-m", "eout", *map(str, arguments)]
    start = time.perf_counter()
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def small_table(folder: Path) -> None:
    titanic, cache = public_data("tables", "titanic.csv"), folder / "cache"
    fit, predict = ("fit", titanic, "--target", "Survived", "--out", folder), ("predict", folder, titanic)
    print(f"| `fit`, empty compile cache | {time_command(*fit, cache=cache):.1f} s |")
    print(f"| `predict`, empty compile cache | {time_command(*predict, cache=folder / 'empty'):.1f} s |")
    for command in fit, predict, ("--help",):
        print(
            f"| `{command[0]}` | {np.median([time_command(*command, cache=cache) for _ in range(REPEATS)]):.2f} s |"
        )


def large_table(folder: Path) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 20)).round(4)
    signal = X[:, :5].sum(axis=1) + 2 * X[:, 5] * X[:, 6] + 2 * np.sin(2 * X[:, 7])
    pl.DataFrame(X).with_columns(y=signal + rng.logistic(size=len(X)) > 0).write_csv(folder / "large.csv")
    fit = "fit", folder / "large.csv", "--target", "y", "--out", folder
    time_command(*fit, cache=folder / "cache")
    for budget in (), ("--budget", 3), ("--budget", 10), ("--budget", 30):
        seconds = time_command(*fit, *budget, cache=folder / "cache")
        result = json.loads((folder / "result.json").read_text())
        outcome = f"{result['chosen']['name']}, error rate {result['test']['estimate']:.1%}"
        print(
            f"| `{' '.join(map(str, ('fit', *budget)))}`, 1,000,000 x 20 | {seconds:.1f} s ({outcome}) |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.command", description=__doc__)
    parser.add_argument("--large", action="store_true", help="also time a table of a million rows")
    with_large = parser.parse_args().large
    with tempfile.TemporaryDirectory() as folder:
        small_table(Path(folder))
        if with_large:
            large_table(Path(folder))


if __name__ == "__main__":
    main()
