"""Cells that read two ways are settled by their whole column, even if it comes in batches."""

from collections.abc import Callable, Hashable
from typing import TypeVar

from eout.table.table import Table

T = TypeVar("T")

# In a batch's memo, a function that returns how the whole table settled its ambiguities.
WHOLE_TABLE = "whole table"


def settle(table: Table, ambiguity: Hashable, decide: Callable[[], T]) -> T:
    decisions = table.memo[WHOLE_TABLE]() if WHOLE_TABLE in table.memo else table.memo
    if ambiguity not in decisions:
        decisions[ambiguity] = decide()
    return decisions[ambiguity]
