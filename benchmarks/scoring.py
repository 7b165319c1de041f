"""Scoring a file of predictions: the time to an AUC with its interval, beside a bootstrap, and the peak memory.

    python benchmarks/scoring.py [--rows 1000000] [--draws 200] [--timed-draws N]

`eout score` is timed as a whole command, from its start to its last metric. The bootstrap is given its arrays.
With --timed-draws, only so many draws are run and their time is scaled up; 0 skips the bootstrap.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

BLOCK_ROWS = 250_000


def block(seed: int, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(1 - 1.5 * rng.normal(size=n_rows)))
    return (rng.random(n_rows) < chance).astype(np.int8), chance


def blocks(n_rows: int) -> list[tuple[int, int]]:
    return [(start, min(BLOCK_ROWS, n_rows - start)) for start in range(0, n_rows, BLOCK_ROWS)]


def run_command(n_rows: int) -> tuple[dict, float, float, float]:
    """Return the score, the wall and CPU seconds, and the peak megabytes."""
    import polars as pl

    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder) / "scored.csv").open("wb") as file:
            for start, size in blocks(n_rows):
                pl.DataFrame(dict(zip("yp", block(start, size), strict=True))).write_csv(
                    file, include_header=not start
                )
        command = [
            sys.executable,
            "-m",
            "eout",
            "score",
            str(path),
            "--target",
            "y",
            "--prediction",
            "p",
            "--json",
        ]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output, (_, _, used) = process.stdout.read(), os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    return json.loads(output)["scores"][0], seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--timed-draws", type=int)
    given = parser.parse_args()
    score, wall, cpu, megabytes = run_command(given.rows)
    print(f"eout score  AUC {score['estimate']:.12f} ({score['low']:.5f} to {score['high']:.5f})", end="  ")
    print(f"{wall:.2f} s, {cpu:.2f} CPU s, {megabytes:.0f} MB")
    if not (n_timed := given.draws if given.timed_draws is None else given.timed_draws):
        return

    from sklearn.metrics import roc_auc_score

    y, p = map(np.concatenate, zip(*(block(*each) for each in blocks(given.rows)), strict=True))
    rng, clocks = np.random.default_rng(0), (time.perf_counter, time.process_time)
    started = [clock() for clock in clocks]
    draws = [
        roc_auc_score(y[rows], p[rows])
        for rows in (rng.integers(len(y), size=len(y)) for _ in range(n_timed))
    ]
    theirs = [(clock() - start) * given.draws / n_timed for clock, start in zip(clocks, started, strict=True)]
    low, high = np.quantile(draws, [0.025, 0.975])
    print(
        f"bootstrap   AUC {roc_auc_score(y, p):.12f} ({low:.5f} to {high:.5f})  "
        f"{theirs[0]:.2f} s, {theirs[1]:.2f} CPU s"
    )
    print(f"eout is {theirs[0] / wall:.1f} times as fast by the clock, and {theirs[1] / cpu:.1f} by CPU time")


if __name__ == "__main__":
    main()
