"""A child process that runs functions on request, so that no library shares a process with another."""

import contextlib
import multiprocessing
import subprocess
import sys
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import psutil

from benchmarks.workload import unpinned_environment


class NoAnswer(Exception):
    """The function raised, crashed or took too long."""


class Worker:
    """Starts on first use, and again after a crash. Between requests it is paused, or its threads would spin."""

    def __init__(self) -> None:
        self.process: psutil.Popen | None = None

    def start(self) -> None:
        self.line, far_end = multiprocessing.Pipe()
        with far_end:
            self.process = psutil.Popen(
                [sys.executable, "-m", "benchmarks.worker", str(far_end.fileno())],
                env=unpinned_environment(),
                pass_fds=[far_end.fileno()],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )

    def call(self, function: Callable[..., Any], *arguments: Any, patience: float) -> Any:
        """Return `function(memory, *arguments)`, where `memory` is a namespace that outlives the call."""
        if self.process is None:
            self.start()
        self.process.resume()
        try:
            self.line.send((function, arguments))
            if not self.line.poll(patience):
                raise TimeoutError(f"no answer within {patience:.3g} s")
            answer = self.line.recv()
        except (EOFError, OSError) as error:
            self.close()
            raise NoAnswer(str(error) or "its process died") from None
        self.process.suspend()
        if isinstance(answer, NoAnswer):
            raise answer
        return answer

    def close(self) -> None:
        if self.process is not None:
            for process in (*self.process.children(recursive=True), self.process):
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
            self.line.close()
            self.process = None


def serve(line: Connection) -> None:
    memory = SimpleNamespace()
    while True:
        function, arguments = line.recv()
        try:
            with warnings.catch_warnings(action="ignore"):
                line.send(function(memory, *arguments))
        except Exception as error:
            line.send(NoAnswer(f"{type(error).__name__}: {error}".splitlines()[0]))


if __name__ == "__main__":
    from benchmarks import worker  # Under its own name, so that the parent can unpickle NoAnswer.

    worker.serve(Connection(int(sys.argv[1])))
