"""The command on large tables and on a cluster: `python -m benchmarks.scale [PART]...`

large: fit, predict and evaluate on 1 and 10 million rows of Parquet. cluster: a study on two worker processes.
memory: a Parquet folder of four times --memory, here and on two workers of which one is killed.
study: `learn` on a million rows, beside one default LightGBM fit.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.workload import unpinned_environment

COLUMNS, PART_ROWS = 20, 100_000
MEMORY_MB, WIDE_COLUMNS = 600, 100


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    status: int
    output: str


def write_table(path: Path, n_rows: int) -> None:
    """Write float64 columns and a yes/no target, in parts: a child process inherits its parent's peak."""
    names = [*(f"x{column}" for column in range(COLUMNS)), "y"]
    schema = pa.schema([(name, pa.bool_() if name == "y" else pa.float64()) for name in names])
    with pq.ParquetWriter(path, schema) as writer:
        for part in range(n_rows // PART_ROWS):
            rng = np.random.default_rng(part)
            X = rng.normal(size=(COLUMNS, PART_ROWS))
            signal = X[:5].sum(axis=0) + 2 * X[5] * X[6] + 2 * np.sin(2 * X[7])
            writer.write_table(pa.table([*X, signal + rng.logistic(size=PART_ROWS) > 0], schema=schema))


def write_folder(folder: Path, n_bytes: float) -> int:
    """Write files of float64 columns, a category and a yes/no target up to this size. Return the rows."""
    folder.mkdir()
    effects, n_parts = np.random.default_rng(0).normal(0, 0.5, 500), 0
    while sum(path.stat().st_size for path in folder.iterdir()) < n_bytes:
        rng = np.random.default_rng(n_parts := n_parts + 1)
        X, shop = rng.normal(size=(WIDE_COLUMNS, PART_ROWS // 2)), rng.integers(500, size=PART_ROWS // 2)
        signal = 2 * (X[0] > 0) * np.sign(X[1]) + 2 * (X[2] > 0.5) * (X[3] < 0) + effects[shop]
        columns = {f"x{number}": values for number, values in enumerate(X)}
        columns |= {
            "shop": np.char.add("shop ", shop.astype(str)),
            "y": signal + rng.logistic(size=len(shop)) > 0,
        }
        pq.write_table(pa.table(columns), folder / f"{n_parts:04}.parquet", use_dictionary=["shop"])
    return n_parts * PART_ROWS // 2


def eout(folder: Path, *arguments: str, check: bool = True) -> Run:
    command, start = [sys.executable, "-m", "eout", *arguments], time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        child = subprocess.Popen(
            command, cwd=folder, env=unpinned_environment(), stdout=output, stderr=messages
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0), messages.seek(0)
        if check and status:
            raise SystemExit(f"{' '.join(arguments)}\n{messages.read()}")
        peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
        return Run(seconds, peak_mb, child.returncode, output.read())


def large(folder: Path) -> None:
    print("| command | rows | seconds | peak MB | outcome |\n|---|---|---|---|---|")
    for n_rows in 1_000_000, 10_000_000:
        write_table(folder / "rows.parquet", n_rows)
        commands = [
            f"fit rows.parquet --target y --json --out {n_rows}",
            f"predict {n_rows} rows.parquet --out predicted.parquet",
            f"evaluate {n_rows} rows.parquet --json",
        ]
        for command in commands:
            run = eout(folder, *command.split())
            result = json.loads(run.output or "{}")
            outcome = [result["chosen"]["name"]] if "chosen" in result else []
            outcome += [f"error rate {result['test']['estimate']:.2%}"] if result else []
            figures = f"{n_rows:,} | {run.seconds:.1f} | {run.peak_mb:,.0f} | {', '.join(outcome)}"
            print(f"| `{command.split()[0]}` | {figures} |", flush=True)


def cluster(folder: Path) -> None:
    import psutil
    from distributed import LocalCluster

    write_table(folder / "some.parquet", 200_000)
    fit = "fit", "some.parquet", "--target", "y", "--json", "--keep-sealed"

    def show(case: str, run: Run) -> None:
        print(f"| {case} | {run.seconds:.1f} | {json.loads(run.output)['id']} |", flush=True)

    print("| `fit`, 200,000 x 20 | seconds | the model's id |\n|---|---|---|")
    show("on threads", eout(folder, *fit))
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers:
        remote = *fit, "--scheduler", workers.scheduler_address
        show("on two workers", whole := eout(folder, *remote))
        victim = psutil.Process(next(iter(workers.workers.values())).pid)
        threading.Timer(whole.seconds / 2, victim.kill).start()
        show("with one killed halfway", eout(folder, *remote))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = eout(folder, *fit, "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}", check=False)
    print(f"\nAn unreachable scheduler: status {run.status} after {run.seconds:.1f} s.")


def memory(folder: Path) -> None:
    import psutil
    from distributed import LocalCluster

    n_rows = write_folder(folder / "parts", 4e6 * MEMORY_MB)
    fit = "fit", "parts", "--target", "y", "--metric", "log_loss", "--json"
    limited = *fit, "--memory", f"{MEMORY_MB}MB"

    def show(case: str, run: Run) -> None:
        result = json.loads(run.output)
        test = f"{result['test']['rows']:,} | {result['test']['estimate']:.5f} | {result['chosen']['name']}"
        print(f"| {case} | {run.seconds:.1f} | {run.peak_mb:,.0f} | {test} |", flush=True)

    print(
        f"| `fit`, {n_rows:,} rows, {4 * MEMORY_MB:,} MB | seconds | peak MB | test rows | log loss | chosen |"
    )
    print("|---|---|---|---|---|---|")
    show(f"`--memory {MEMORY_MB}MB`", eout(folder, *limited, "--out", "limited"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as workers,
        workers.get_client() as client,
    ):
        killed, ended = [], threading.Event()

        def kill_one_while_it_boosts() -> None:
            while not killed and not ended.wait(1):
                for pid, n_trips in client.run(_boosting_progress).values():
                    if n_trips > 200 and not killed:
                        killed.append(psutil.Process(pid).kill())

        threading.Thread(target=kill_one_while_it_boosts, daemon=True).start()
        run = eout(folder, *limited, "--scheduler", workers.scheduler_address, "--out", "cluster")
        ended.set()
        show(f"and on two workers, {len(killed)} killed while boosting", run)
    show("without a limit", eout(folder, *fit, "--out", "unlimited"))


def study(folder: Path) -> None:
    import lightgbm
    import pandas as pd
    from sklearn.metrics import log_loss, root_mean_squared_error

    import eout as library

    print("| 1,000,000 x 20 | study, s | LightGBM, s | fits | our loss | LightGBM's | chosen |")
    print("|---|---|---|---|---|---|---|")
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1_200_000, COLUMNS))).add_prefix("x")
    smooth = X.iloc[:, :5].sum(axis=1) + 2 * X.x5 * X.x6 + 2 * np.sin(2 * X.x7)
    steps = 2 * (X.x0 > 0) * np.sign(X.x1) + 2 * (X.x2 > 0.5) * (X.x3 < 0) + X.x4.abs()
    targets = {
        "smooth classes": smooth + rng.logistic(size=len(X)) > 0,
        "smooth numbers": smooth + rng.normal(size=len(X)),
        "stepped classes": steps + rng.logistic(size=len(X)) > 1,
    }
    for name, y in targets.items():
        is_class, rows = y.dtype == bool, X.assign(y=y)
        peer = (lightgbm.LGBMClassifier if is_class else lightgbm.LGBMRegressor)(verbose=-1)
        for n_rows in 200_000, 1_000_000:  # The first pass warms both.
            times = [time.perf_counter()]
            result = library.learn(rows[:n_rows], "y")
            times.append(time.perf_counter())
            peer.fit(X[:n_rows], y[:n_rows])
            ours, theirs = np.diff([*times, time.perf_counter()])
        losses = [
            log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))
            if is_class
            else root_mean_squared_error(y[n_rows:], model.predict(X[n_rows:]))
            for model in (result.model, peer)
        ]
        figures = f"{ours:.1f} | {theirs:.1f} | {ours / theirs:.1f} | {losses[0]:.4f} | {losses[1]:.4f}"
        print(f"| {name} | {figures} | {result.to_dict()['chosen']['name']} |", flush=True)


def _boosting_progress() -> tuple[int, int]:
    from eout.distributed.boosting.hosting import _hosts

    return os.getpid(), sum(host.member._n_trips for host in _hosts.values())


def main() -> None:
    parts = {"large": large, "cluster": cluster, "memory": memory, "study": study}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().parts or parts:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
