"""A legend or a summary that stands beside a sheet's table."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from eout.table.readers.layout import HEAD_ROWS, Hints, Row, is_blank, is_value

_MOST_LEGEND_ROWS = 50


def has_legend(rows: Sequence[Row]) -> bool:
    """Say whether something seems to stand beside the table, beyond an empty column or touching it."""
    filled = _filled(rows)
    has_room = any(len(row.cells) > max(filled, default=0) + 2 for row in rows)  # For one further down.
    return has_room or len(_blocks(rows, filled)) > 1


def find_legend(rows: Sequence[Row], hints: Hints) -> tuple[set[int], list[str]]:
    """Return the columns of each block that is at most half as tall as the table, and a note on each block."""
    if not (filled := _filled(rows)):
        return set(), []
    blocks = {
        block: (min(filled[at][0] for at in block), max(filled[at][-1] for at in block) + 1)
        for block in _blocks(rows, filled, touching=not hints.every_row)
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
            notes.append(
                f"Skipped a legend or notes beside the table, on rows {rows[top].line} to {rows[bottom - 1].line}."
            )
    return columns, notes


def without_columns(rows: Iterable[Row], columns: Collection[int]) -> Iterator[Row]:
    for line, cells in rows:
        yield Row(line, [cell for at, cell in enumerate(cells) if at not in columns])


def _filled(rows: Sequence[Row]) -> dict[int, list[int]]:
    """Return the rows in which each column holds something."""
    filled = defaultdict[int, list[int]](list)
    for index, row in enumerate(rows):
        for at, cell in enumerate(row.cells):
            if not is_blank(cell):
                filled[at].append(index)
    return dict(filled)


def _blocks(rows: Sequence[Row], filled: dict[int, list[int]], *, touching: bool = True) -> list[range]:
    runs = itertools.groupby(range(max(filled, default=-1) + 1), filled.__contains__)
    blocks = [range(run[0], run[-1] + 1) for is_filled, group in runs if is_filled and (run := list(group))]
    if touching and blocks and (start := _touching_legend(rows, filled, blocks[-1])):
        blocks[-1:] = [range(blocks[-1].start, start), range(start, blocks[-1].stop)]
    return blocks


def _touching_legend(rows: Sequence[Row], filled: dict[int, list[int]], block: range) -> int:
    """Return the first of the last columns that hold one short list of words, none of them twice, or 0."""
    start, used, has_words = 0, set[int](), False
    for at in reversed(block[1:]):
        used.update(filled[at])
        if len(used) > min(_MOST_LEGEND_ROWS, len(rows) // 2):
            break
        cells = [rows[index].cells[at] for index in filled[at]]
        if len(set(cells)) < len(cells):
            break
        has_words = has_words or (len(cells) > 2 and not any(map(is_value, cells)))
        if has_words and max(used) - min(used) <= len(used):
            start = at
    return start
