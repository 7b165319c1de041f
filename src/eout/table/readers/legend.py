"""A legend or a summary that stands beside a sheet's table, beyond an empty column."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from eout.table.cells import shown
from eout.table.readers.layout import HEAD_ROWS, Hints, Row, is_blank


def has_empty_column(rows: Sequence[Row]) -> bool:
    """Say whether an empty column parts some filled ones."""
    return len(_blocks({at for row in rows for at, cell in enumerate(row.cells) if not is_blank(cell)})) > 1


def find_legend(rows: Sequence[Row], hints: Hints) -> tuple[set[int], list[str]]:
    """Return the columns of each block that is at most half as tall as the table, and a note on each block."""
    filled: defaultdict[int, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        for at, cell in enumerate(row.cells):
            if not is_blank(cell):
                filled[at].append(index)
    blocks = {
        block: (min(filled[at][0] for at in block), max(filled[at][-1] for at in block) + 1)
        for block in _blocks(filled)
    }
    table = max(blocks, key=lambda block: max(len(filled[at]) for at in block))
    height = blocks[table][1] - blocks[table][0]
    in_table = [cell for row in rows[:HEAD_ROWS] for cell in row.cells[table.start : table.stop]]
    columns, notes = set[int](), []
    for block, (top, bottom) in blocks.items():
        first = rows[top].cells[block.start : block.stop]
        is_needed = hints.matches([*in_table, *first]) > hints.matches(in_table)
        if 2 * (bottom - top) <= height and not is_needed:
            columns.update(block)
            text = shown(next(cell for cell in first if not is_blank(cell)))
            notes.append(
                f"Skipped the cells beside the table that start with {text}, on row {rows[top].line}."
            )
    return columns, notes


def without_columns(rows: Iterable[Row], columns: Collection[int]) -> Iterator[Row]:
    for line, cells in rows:
        yield Row(line, [cell for at, cell in enumerate(cells) if at not in columns])


def _blocks(filled: Collection[int]) -> list[range]:
    runs = itertools.groupby(range(max(filled, default=-1) + 1), filled.__contains__)
    return [range(run[0], run[-1] + 1) for is_filled, group in runs if is_filled and (run := list(group))]
