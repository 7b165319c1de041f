"""What a family of models says of itself."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate


@dataclass(frozen=True)
class Family:
    """Its rank, from simple to complex, is its place in `ladder.FAMILIES`."""

    name: str
    # The candidates for a problem, scaled to its size; with more effort if the flag is set.
    candidates: Callable[[Problem, bool], Iterator[Candidate]]
    tasks: tuple[str, ...] = ("classification", "regression", "count")
    on_request: bool = False  # It runs only when `--models` names it.
    has_log_link: bool = False  # It can lower a deviance itself. The others run on counts only on request.


def effective_width(problem: Problem) -> float:
    """Return the width of the table as trees feel it."""
    schema = problem.schema
    return max(1, len(schema.numbers) + 2 * len(schema.categories) + len(schema.words) / 4)
