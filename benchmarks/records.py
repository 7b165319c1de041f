"""The raw results of a run: a JSON-lines file that opens with its setup, and then has a line for each case."""

import argparse
import json
import os
import platform
import secrets
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

PACKAGES = {
    *("eout", "numba", "numpy", "scipy", "polars", "pandas", "pyarrow"),
    *("scikit-learn", "scikit-learn-intelex", "lightgbm", "xgboost", "xgboost-cpu", "catboost"),
    *("faiss-cpu", "glum", "pykdtree", "python-picard", "statsmodels", "flaml", "autogluon.tabular"),
}


def describe_machine() -> dict[str, Any]:
    from llvmlite import binding

    installed = {
        package.name.lower().replace("_", "-"): package.version for package in metadata.distributions()
    }
    return {
        "processor": f"{platform.machine()} {binding.get_host_cpu_name()}",
        "avx512": bool(binding.get_host_cpu_features().get("avx512f")),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": platform.system(),
        "thread_limits": {name: value for name, value in os.environ.items() if name.endswith("_THREADS")},
        "versions": {"Python": platform.python_version()}
        | {name: installed[name] for name in sorted(PACKAGES & installed.keys())},
    }


def read(file: Path | None) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the setup and the cases. Both are empty if there is no such file."""
    lines = list(map(json.loads, file.read_text().splitlines())) if file and file.exists() else []
    return (lines[0], lines[1:]) if lines else ({}, [])


class Record:
    """A run's cases so far. If its file exists the run goes on from there, with the same seed."""

    def __init__(self, file: Path | None, seed: int | None) -> None:
        self.file = file
        saved, self.cases = read(file)
        self.seed = saved.get("seed", secrets.randbelow(10**6)) if seed is None else seed
        setup = {"seed": self.seed, **describe_machine()}
        if not saved:
            self.write([setup])
        elif changed := [key for key in setup if setup[key] != saved.get(key)]:
            raise SystemExit(
                f"{file} is from a run that differs in {', '.join(changed)}. Delete it to start afresh."
            )

    def has(self, name: str) -> bool:
        return any(case["name"] == name for case in self.cases)

    def add(self, *cases: dict[str, Any]) -> None:
        self.cases += cases
        self.write(list(cases))

    def write(self, lines: list[dict[str, Any]]) -> None:
        if self.file:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            with self.file.open("a") as file:
                file.write("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines))


def add_save_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--save", type=Path, metavar="FILE", help="keep raw results here, and skip those it has"
    )
