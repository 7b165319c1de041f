"""Time every command as a whole process, with an empty compile cache and a full one, beside peers' scripts."""

import argparse
import compileall
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl
from scipy.io import wavfile
from sklearn.metrics import adjusted_rand_score, log_loss

import eout
from benchmarks.workload import public_data, unpinned_environment

SCRIPTS = Path(__file__).parent / "scripts"
N_GROUPS = N_SOURCES = 4
TIME_IMPORT = "import time; start = time.perf_counter(); import eout; print(time.perf_counter() - start)"
TIME_ONE_ROW = """
import csv, eout, timeit
model, row = eout.load("titanic-eout"), next(csv.DictReader(open("titanic.csv")))
print(min(timeit.repeat(lambda: model.predict(row), number=100)) / 100)
"""


@dataclass(frozen=True)
class Job:
    command: str
    peers: Mapping[str, str] = field(default_factory=dict)  # Each peer's script, with its arguments.
    quality: Callable[[Path, str], str] | None = None  # Of what eout or a peer has left in the folder.
    cold: bool = True


def survival(folder: Path, who: str) -> str:
    truth, chances = (pl.read_csv(folder / f"{name}.csv") for name in ("test", who))
    return f"log loss {log_loss(truth['Survived'], chances['p_1']):.3f}"


def groups(folder: Path, who: str) -> str:
    found = pl.read_csv(folder / ("blobs-clusters" if who == "eout" else "") / "clusters.csv")["cluster"]
    return f"adjusted Rand {adjusted_rand_score(np.arange(len(found)) % N_GROUPS, found):.2f}"


def separation(folder: Path, who: str) -> str:
    paths = (folder / ("mix-sources" if who == "eout" else "")).glob("source-*.wav")
    both = np.corrcoef(np.load(folder / "sources.npy").T, [wavfile.read(path)[1] for path in paths])
    shared = np.square(both[:N_SOURCES, N_SOURCES:]).max(axis=1).min()
    return f"{10 * np.log10(shared / (1 - shared)):.0f} dB"


def titanic(action: str) -> dict[str, str]:
    return {peer: f"titanic.py {peer} {action}" for peer in ("scikit-learn", "LightGBM", "CatBoost")}


JOBS = (
    Job("fit titanic.csv --target Survived"),
    Job("fit train.csv --target Survived --test-size 0", titanic("fit"), survival, cold=False),
    Job("predict train-eout test.csv --out eout.csv", titanic("predict"), survival),
    Job("evaluate train-eout test.csv", titanic("evaluate")),
    Job("inspect train-eout"),
    Job("plan --precision 0.02", {"statsmodels": "plan.py"}),
    Job("cluster blobs.csv", {"scikit-learn": "cluster.py"}, groups),
    Job("unmix mix.wav", {"scikit-learn": "unmix.py"}, separation),
    Job("demo"),
    Job("lesson descent"),
    Job("--help"),
)


@dataclass(frozen=True)
class Bench:
    folder: Path
    repeats: int

    def run(self, *arguments: object, **variables: str) -> tuple[float, subprocess.CompletedProcess]:
        environment = unpinned_environment() | variables
        command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
        ended = subprocess.run(command, env=environment, cwd=self.folder, capture_output=True, text=True)
        if ended.returncode:
            raise SystemExit(f"{' '.join(command)}\n{ended.stderr}")
        return time.perf_counter() - start, ended

    def time_eout(self, job: Job, with_cold: bool) -> list[str]:
        command, cache = ["-m", "eout", *job.command.split()], {}
        if with_cold and job.cold:
            cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=self.folder)}
        first = self.run(*command, **cache)[0]
        runs = [self.run(*command, **cache) for _ in range(self.repeats)]
        compiled = any("Compiling" in ended.stderr for _, ended in runs)
        cold = f"{first:.2f}" if cache else "-"
        return [cold, f"{np.median([seconds for seconds, _ in runs]):.2f}", "YES" if compiled else "no"]

    def time_peer(self, script: str) -> float:
        name, *arguments = script.split()
        return float(np.median([self.run(SCRIPTS / name, *arguments)[0] for _ in range(self.repeats)]))


def make_inputs(folder: Path) -> None:
    table = pl.read_csv(shutil.copy(public_data("tables", "titanic.csv"), folder))
    is_test = np.arange(len(table)) % 3 == 0
    table.filter(is_test).write_csv(folder / "test.csv")
    table.filter(~is_test).write_csv(folder / "train.csv")
    rng = np.random.default_rng(0)
    blobs = rng.normal(0, 3, (N_GROUPS, 8))[np.arange(5000) % N_GROUPS] + rng.normal(size=(5000, 8))
    pl.DataFrame(blobs.round(3)).write_csv(folder / "blobs.csv")
    np.save(folder / "sources.npy", sources := rng.laplace(size=(441_000, N_SOURCES)))
    mix = sources @ rng.normal(size=(N_SOURCES, N_SOURCES))
    wavfile.write(folder / "mix.wav", 44_100, (30_000 * mix / np.abs(mix).max()).astype(np.int16))


def every_command(bench: Bench, with_cold: bool) -> None:
    make_inputs(bench.folder)
    times = [
        (
            bench.time_eout(job, with_cold),
            {peer: bench.time_peer(script) for peer, script in job.peers.items()},
        )
        for job in JOBS
    ]
    print("| command | empty cache, s | full cache, s | compiled again | quality | peers' scripts |")
    print("|---" * 6 + "|")
    for job, (own, peers) in zip(JOBS, times, strict=True):
        quality = {who: job.quality(bench.folder, who) for who in ("eout", *peers) if job.quality}
        beside = [
            ", ".join(filter(None, [f"{peer} {peers[peer]:.2f} s", quality.get(peer)])) for peer in peers
        ]
        print("|", " | ".join([f"`{job.command}`", *own, quality.get("eout", ""), "; ".join(beside)]), "|")
    for what, script in (
        ("`import eout`", TIME_IMPORT),
        ("one row as a dict, from a saved model", TIME_ONE_ROW),
    ):
        print(f"\n{what}: {1000 * float(bench.run('-c', script)[1].stdout):.2f} ms")


def first_fit(bench: Bench) -> None:
    make_inputs(bench.folder)
    for _ in range(bench.repeats):
        cold, warm, again = bench.time_eout(JOBS[0], with_cold=True)
        print(f"`{JOBS[0].command}`: empty cache {cold} s, full cache {warm} s, compiled again: {again}")


def budgets(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 20)).round(4)
    signal = X[:, :5].sum(axis=1) + 2 * X[:, 5] * X[:, 6] + 2 * np.sin(2 * X[:, 7])
    pl.DataFrame(X).with_columns(y=signal + rng.logistic(size=len(X)) > 0).write_csv(
        bench.folder / "large.csv"
    )
    fit = "-m", "eout", "fit", "large.csv", "--target", "y", "--json"
    bench.run(*fit)
    for budget in (), ("--budget", 3), ("--budget", 10), ("--budget", 30):
        seconds, ended = bench.run(*fit, *budget)
        result = json.loads(ended.stdout)
        outcome = f"{result['chosen']['name']}, error rate {result['test']['estimate']:.1%}"
        print(
            f"| `{' '.join(map(str, ('fit', *budget)))}`, 1,000,000 x 20 | {seconds:.1f} s ({outcome}) |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.command", description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="runs of which to take the median; default: 3")
    parser.add_argument("--no-cold", action="store_true", help="skip the runs with an empty cache")
    parser.add_argument(
        "--large", action="store_true", help="also time --budget on a table of a million rows"
    )
    parser.add_argument("--first-fit", action="store_true", help="time only `fit`, from several empty caches")
    arguments = parser.parse_args()
    compileall.compile_dir(eout.__path__[0], quiet=1)  # As installing does.
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.repeats)
        if arguments.first_fit:
            first_fit(bench)
        else:
            every_command(bench, not arguments.no_cold)
        if arguments.large:
            budgets(bench)


if __name__ == "__main__":
    main()
