"""Run workloads for eout and its peers in turn, each in a process of its own."""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.workload import Workload, families, load_family

# These pin OpenBLAS to older, slower code on some machines.
BLAS_PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
PATIENCE = 60  # Seconds for one contender.
TABLE_HEAD = (
    "| workload | job | eout | fastest peer | speed-up | goal | peak MB, eout / peer |\n" + "|---" * 7 + "|"
)

Results = dict[str, dict[str, float]]


def unpinned_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in BLAS_PINS}


def run_child(*arguments: str) -> bool:
    """Run `benchmarks.measure`, and say why if it fails."""
    command = [sys.executable, "-m", "benchmarks.measure", *arguments]
    try:
        child = subprocess.run(
            command, env=unpinned_environment(), capture_output=True, text=True, timeout=PATIENCE
        )
    except subprocess.TimeoutExpired:
        child = subprocess.CompletedProcess(command, 1, stderr=f"no answer within {PATIENCE} s")
    if child.returncode:
        reason = child.stderr.strip().rpartition("\n")[2] or f"exit status {child.returncode}"
        print(f"  {arguments[3] if len(arguments) > 3 else 'data':28} not run: {reason}")
    return child.returncode == 0


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def run_workload(family: str, workload: Workload, contenders: list[str], seconds: float) -> Results:
    print(f"{family}/{workload.name}: {workload.about}", flush=True)
    results: Results = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in contenders if run_child(family, workload.name, folder) else []:
            if run_child(family, workload.name, folder, name, str(seconds)):
                row = results[name] = json.loads(Path(folder, "result.json").read_text())
                times = f"{duration(row['seconds']):>9}  first call {duration(row['first']):>9}"
                print(
                    f"  {name:28} {times}  peak {row['peak_mb']:5.0f} MB  loss {row['loss']:.10g}", flush=True
                )
    return results


def compare(workload: Workload, results: Results) -> tuple[str, bool]:
    """Return the table cells that set eout against the fastest peer, and whether our quality is equal.

    Peers whose answer is worse than ours are passed over, unless they all are.
    """
    ours = results["eout"]
    peers = {name: row for name, row in results.items() if name != "eout"}

    def as_good(row: dict[str, float], other: dict[str, float]) -> bool:
        return row["loss"] <= other["loss"] + workload.tolerance * abs(other["loss"])

    rivals = [name for name in peers if as_good(peers[name], ours)] or list(peers)
    fastest = min(rivals, key=lambda name: peers[name]["seconds"])
    theirs = peers[fastest]
    equal = as_good(ours, theirs)
    cells = [
        workload.about,
        duration(ours["seconds"]),
        f"{fastest} {duration(theirs['seconds'])}",
        f"{theirs['seconds'] / ours['seconds']:.2f}x" + ("" if equal else " (our loss is worse)"),
        f"{workload.goal:g}x",
        f"{ours['peak_mb']:.0f} / {theirs['peak_mb']:.0f}",
    ]
    return " | ".join(cells), equal


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="FAMILY or FAMILY/NAME, with wildcards")
    parser.add_argument("--list", action="store_true", help="name the workloads and run none")
    parser.add_argument("--only", nargs="+", metavar="CONTENDER", help="run just these")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to repeat each call for")
    options = parser.parse_args()

    table, all_equal = [], True
    for pattern in options.patterns:
        family_pattern, _, name_pattern = pattern.partition("/")
        for family in fnmatch.filter(families(), family_pattern):
            workloads = load_family(family)
            for name in fnmatch.filter(workloads, name_pattern or "*"):
                workload = workloads[name]
                if options.list:
                    print(f"{family}/{name}: {workload.about}")
                    continue
                contenders = [c for c in workload.contenders if c in (options.only or workload.contenders)]
                results = run_workload(family, workload, contenders, options.seconds)
                if "eout" in results and len(results) > 1:
                    cells, equal = compare(workload, results)
                    table.append(f"| `{family}/{name}` | {cells} |")
                    all_equal &= equal
    if table:
        print("", TABLE_HEAD, *table, sep="\n")
    return 0 if all_equal else 1


if __name__ == "__main__":
    sys.exit(main())
