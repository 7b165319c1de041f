"""What a benchmark is made of."""

import importlib
import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# These pin OpenBLAS to older, slower code on some machines.
BLAS_PINS = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


@dataclass(frozen=True)
class Workload:
    """One job, done by eout and by each peer on the same data.

    A contender takes the data, does what is off the clock (its imports, or the fit before a timed
    prediction), and returns the call to time. `loss` scores what that call returned; lower is better.
    Contenders import their library inside the function, so that each process holds only one.
    """

    name: str
    about: str
    data: Callable[[], Any]
    contenders: dict[str, Callable[[Any], Callable[[], Any]]]  # Labels open with the library.
    loss: Callable[[Any, Any], float]
    tolerance: float  # Losses that differ by at most this fraction are of equal quality.


def public_data(*parts: str) -> Path:
    """Return a path in the folder that EOUT_DATA names."""
    if "EOUT_DATA" not in os.environ:
        raise FileNotFoundError("EOUT_DATA does not name the folder of public data")
    return Path(os.environ["EOUT_DATA"], *parts)


def unpinned_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in BLAS_PINS}


def families() -> list[str]:
    return [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "workloads")])]


def load_family(family: str) -> dict[str, Workload]:
    workloads = importlib.import_module(f"benchmarks.workloads.{family}").WORKLOADS
    return {workload.name: workload for workload in workloads}
