"""Whether a study fits in memory, and if not, how many rows of it do."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.memory import give_back_memory, parse_size, resident_memory
from eout.distributed.scheduler import workers_for
from eout.study.data.memory import require_room
from eout.study.data.problem import LARGE_ROWS, Problem
from eout.study.data.subsampling import MOST_ROWS
from eout.study.families.ladder import refuse_unknown
from eout.study.options import Options
from eout.study.run import Study, run_study
from eout.study.selection.workers import THREADS, Workers
from eout.table.read import open_table
from eout.table.readers.joining import LazyColumns, is_large
from eout.table.readers.source import TableSource
from eout.table.table import Table

R = TypeVar("R")

PROGRAM_BYTES = 330 * 10**6  # With the libraries and kernels that a study loads.
FIT_BYTES = 120 * 10**6  # What one fit may need however few its rows are.
CELL_BYTES = 48  # A cell as an input, in the smaller samples, and as several features.
ROW_BYTES = 300
LEAST_SAMPLE_ROWS = 2000


class InTurn(Workers):
    """Runs one fit at a time, and keeps nothing of one candidate for the next."""

    is_short_of_memory = True

    def map(
        self,
        function: Callable[..., R],
        problem: Problem,
        tasks: Sequence[tuple[Any, ...]],
        context: Context,
        *,
        serial: bool = False,
    ) -> list[R]:
        results = []
        for position, task in enumerate(tasks):
            results.append(function(problem, *task, context))
            if position + 1 == len(tasks) or tasks[position + 1][0] is not task[0]:
                problem.shared.forget()
                give_back_memory()
        return results


def run_within_memory(
    data: Any, options: Options, context: Context, scheduler: Any, memory: Any, on_read: Callable[..., None]
) -> Study:
    """Run the study on the whole table if that fits, and else on a sample, with the rest streamed."""
    refuse_unknown(options.models)
    if memory is not None and parse_size(memory) < (least := PROGRAM_BYTES + FIT_BYTES + 50 * 10**6):
        raise InputError(
            f"--memory must be at least {least // 10**6}MB, of which the program itself takes most."
        )
    if memory is not None and isinstance(scheduler, str) and scheduler == "local":
        scheduler = None  # Each further process would hold the program again.
    with workers_for(scheduler, context) as workers:
        context.report("Reading the table")
        source = open_table(data, expected=[options.target], options=options.reading)
        is_small = memory is None and source.expected_rows() <= LARGE_ROWS
        if not is_small and (n_rows := _rows_that_fit(source, context)) < source.expected_rows():
            from eout.distributed.past_memory.study import run_past_memory

            client = getattr(workers, "client", None)
            return run_past_memory(source, n_rows, options, context, InTurn(), client, on_read)
        if memory is not None and workers is THREADS and _room(context) < 4 * FIT_BYTES * context.threads:
            workers = InTurn()
        return run_study(source, options, context, workers, on_read)


def _room(context: Context) -> int:
    return context.memory_allowance() - max(0, PROGRAM_BYTES - resident_memory())


def _rows_that_fit(source: TableSource, context: Context) -> int:
    """Return how many rows a study can hold. A sample needs no more than a million."""
    room, n_rows = _room(context) - FIT_BYTES, source.expected_rows()
    first = next(source.batches())
    width, table_bytes = len(first.names), _bytes_per_row(first)

    def packed_rows_fit(n_rows: int, held_bytes: float) -> bool:
        try:
            require_room(n_rows, width, replace(context, memory=max(0, int(room - n_rows * held_bytes))))
        except InputError:
            return False
        return True

    # Of a large Parquet table only one column is held, but that may be a column of text.
    stays_on_disk = isinstance(first.columns, LazyColumns) and is_large(n_rows, width)
    if n_rows > LARGE_ROWS and packed_rows_fit(n_rows, table_bytes - 8 * width * stays_on_disk):
        return n_rows
    fitting = min(n_rows, int(room / (2 * table_bytes + CELL_BYTES * width + ROW_BYTES)))
    if fitting > LARGE_ROWS:
        fitting = min(fitting, MOST_ROWS, n_rows - 1)
        while fitting > LARGE_ROWS and not packed_rows_fit(fitting, table_bytes):
            fitting = max(LARGE_ROWS, fitting * 3 // 4)
    if fitting < min(n_rows, LEAST_SAMPLE_ROWS):
        raise InputError(
            f"Too little memory is allowed for even {LEAST_SAMPLE_ROWS:,} rows of {first.title}, which has "
            f"{width:,} columns. Allow more with --memory, or use a table with fewer columns."
        )
    return fitting


def _bytes_per_row(table: Table) -> float:
    """Each different text is a Python string."""
    texts = (cell for name in table.names for cell in getattr(table.column(name), "distinct", ()))
    return 8 * len(table.names) + sum(160 + len(str(cell)) for cell in texts) / table.n_rows
