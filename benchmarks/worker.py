"""Child processes that run functions on request, so that no library shares a process with another.

Each library is imported once, by a parent that does nothing but fork. A new process then costs milliseconds.
"""

import contextlib
import importlib
import multiprocessing
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import psutil

from benchmarks.workload import unpinned_environment

PATIENCE = 600  # Seconds for a step that has no limit of its own. Ours may have to compile.
POOL_START = 5  # Further seconds for a call that has started processes.
OURS = ["numba", "sklearn.base", "eout"]
PRELOADS = {
    "eout": OURS,
    "baseline": OURS,
    "scikit-learn": ["sklearn.ensemble", "sklearn.cluster"],
    "intelex": ["sklearnex.ensemble", "sklearnex.linear_model"],
    "statsmodels": ["statsmodels.nonparametric.smoothers_lowess"],
}


class NoAnswer(Exception):
    """The function raised, crashed or took too long."""


class TooSlow(NoAnswer):
    pass


class Forked(NamedTuple):
    pid: int


class Worker:
    """Its process is paused between requests, or its threads would spin while another is timed."""

    def __init__(self, library: str, source: Path | None = None) -> None:
        environment = unpinned_environment()
        if source:
            environment["PYTHONPATH"] = os.pathsep.join([str(source), environment.get("PYTHONPATH", "")])
        self.line, far_end = multiprocessing.Pipe()
        with far_end:
            self.parent = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.worker", str(far_end.fileno()), library],
                env=environment,
                pass_fds=[far_end.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,  # Ctrl-C reaches only the run, which then closes its workers.
            )
        self.process = psutil.Process(self.line.recv().pid)

    def call(self, function: Callable[..., Any], *arguments: Any, patience: float = PATIENCE) -> Any:
        """Return `function(memory, *arguments)`, where `memory` is a namespace that lasts until `renew`."""
        self.process.resume()
        self.line.send((function, arguments))
        if not (self.line.poll(patience) or self.line.poll(POOL_START * bool(self.process.children()))):
            self.renew()
            raise TooSlow(f"stopped after {patience:.2g} s")
        answer = self.line.recv()
        if isinstance(answer, Forked):
            self.process = psutil.Process(answer.pid)
            raise NoAnswer("its process died")
        self.process.suspend()
        if isinstance(answer, NoAnswer):
            raise answer
        return answer

    def renew(self) -> None:
        """Replace the process with a fresh fork."""
        self.kill()
        while not isinstance(message := self.line.recv(), Forked):
            pass
        self.process = psutil.Process(message.pid)

    def kill(self) -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in (self.process, *self.process.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()

    def close(self) -> None:
        self.parent.kill()
        self.parent.wait()
        self.kill()
        self.line.close()


class Workers(contextlib.ExitStack):
    """One worker for each library, which the first word of a contender's label names."""

    def __init__(self, baseline: Path | None = None) -> None:
        super().__init__()
        self.baseline, self.started = baseline, {}

    def __getitem__(self, label: str) -> Worker:
        library = label.split()[0]
        if library not in self.started:
            self.started[library] = Worker(library, self.baseline if library == "baseline" else None)
            self.callback(self.started[library].close)
        return self.started[library]


def serve(line: Connection) -> None:
    memory = SimpleNamespace()
    line.send(Forked(os.getpid()))
    while True:
        function, arguments = line.recv()
        try:
            with warnings.catch_warnings(action="ignore"):
                line.send(function(memory, *arguments))
        except Exception as error:
            line.send(NoAnswer(f"{type(error).__name__}: {error}".splitlines()[0]))


def keep_forking(line: Connection, library: str) -> None:
    for module in ("scipy.sparse", *PRELOADS.get(library, [library])):
        with contextlib.suppress(ImportError):  # The contender that needs it will say so.
            importlib.import_module(module)
    while child := os.fork():
        if os.waitpid(child, 0)[1] == 0:
            return
    with contextlib.suppress(EOFError, ConnectionError):  # The run has ended.
        serve(line)
    os._exit(0)


if __name__ == "__main__":
    from benchmarks import worker  # Under its own name, so that the run can unpickle its messages.

    worker.keep_forking(Connection(int(sys.argv[1])), sys.argv[2])
