"""Where a study's fits run. Here that is this machine's threads; remote.py runs the same tasks on Dask."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from eout.core.context import Context
from eout.core.threads import map_tasks
from eout.study.data.problem import Problem

R = TypeVar("R")


class Workers:
    n_local_processes = 0  # Those that were started on this machine, each with its own copy of the rows.
    is_short_of_memory = False

    def map(
        self,
        function: Callable[..., R],
        problem: Problem,
        tasks: Sequence[tuple[Any, ...]],
        context: Context,
        *,
        serial: bool = False,
    ) -> list[R]:
        """Return `function(problem, *task, context)` for each task, starting them in order.

        Each task answers for the deadline itself. With `serial` it gets one thread, and else whichever
        are idle. Fits of a large problem take turns, so that memory holds only one.
        """
        inner = context.serial() if serial and not problem.is_large else context
        outer = context.serial() if problem.is_large else context
        return map_tasks(lambda task: function(problem, *task, inner), tasks, outer.untimed())


THREADS = Workers()
