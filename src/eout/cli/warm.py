"""`eout warm`."""

from typing import Annotated

from eout.cli.console import say
from eout.cli.options import option
from eout.core.context import count_threads
from eout.core.text import counted, printable


def warm(jobs: Annotated[int | None, option("Processes to use. Default: all cores.", "N")] = None) -> None:
    """Compile everything now, as for a container image, so that no later run has to."""
    from eout.warmup.processes import cache_folder, fill_cache

    n_processes, folder = count_threads(jobs), cache_folder()
    say(f"Filling the compile cache under {folder}. From empty, this takes a few minutes.")
    n_compiled = fill_cache(n_processes, say)
    did = f"Compiled {counted(n_compiled, 'kernel')}" if n_compiled else "There was nothing to compile"
    print(printable(f"{did}. The cache under {folder} is complete for this CPU."))
