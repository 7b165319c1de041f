"""Which rows are records of their own, and which were made from other rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from eout.core.arrays import Array
from eout.study.data.duplicates import first_occurrences
from eout.study.data.near_duplicates import LEAST_EVIDENCE, near_duplicates, restamped_duplicates
from eout.study.data.points import SCREENED_ROWS, outskirts
from eout.study.data.roles import Roles, record_columns
from eout.study.data.synthetic import SYNTHETIC, synthetic_rows
from eout.table.cells import Numbers
from eout.table.columns import holds_dates
from eout.table.inference.numeric_times import time_spelling
from eout.table.keys import time_axis
from eout.table.readers.source import join_batches
from eout.table.table import Table

Search = Callable[[Table, Sequence[str], str], Array]


def find_originals(table: Table, roles: Roles) -> Array:
    """Return the position of the row that each row duplicates, exactly or nearly: its own if none, or `SYNTHETIC`.

    Of a record's rows the original is the first, or with a time column the earliest.
    """
    if (find_originals, roles.target) in table.memo:
        return table.memo[find_originals, roles.target]
    *inputs, target = names = record_columns(table, roles)
    times = [name for name in inputs if name == roles.time or _holds_times(table, name)]
    others = [name for name in inputs if name not in (*times, roles.group)]
    searches: list[Callable[[Table], Array]] = [partial(first_occurrences, names=names)]
    searches.append(partial(_screened, synthetic_rows, others, target))
    if roles.group is None:  # A group stays on one side as it is, however alike its rows are.
        searches.append(partial(restamped_duplicates, names=inputs, target=target, times=times))
        searches.append(partial(_screened, near_duplicates, others, target))

    originals = rows = np.arange(table.n_rows)
    if roles.time is not None:
        rows = np.argsort(time_axis(table, roles.time), kind="stable")
    for search in searches:
        first = search(table if roles.time is None and len(rows) == table.n_rows else table.take(rows))
        if (is_original := first == np.arange(len(rows))).all():
            continue
        moved = np.append(np.arange(table.n_rows), SYNTHETIC)  # The last place is where SYNTHETIC points.
        moved[rows] = np.append(rows, SYNTHETIC)[first]
        originals, rows = moved[originals], rows[is_original]
    return table.memo.setdefault((find_originals, roles.target), originals)


def with_originals(table: Table, roles: Roles, originals: Array) -> Table:
    """Return a part of a table, which remembers what all the rows showed: alone, it may lack a row's parents."""
    return replace(table, memo={**table.memo, (find_originals, roles.target): originals})


def find_across(training: Table, test: Table, roles: Roles) -> tuple[Table, Array | None]:
    """Mark the test rows that were made from others, if the table was augmented before it was split."""
    if len(found := test.match(training.names)) < len(training.names):
        return training, None
    parts = training, replace(test, columns={name: test.columns[found[name]] for name in training.names})
    both, n_training = join_batches(lambda: parts, training.n_rows + test.n_rows), training.n_rows
    originals = find_originals(both, replace(roles, time=None))  # The training rows come first.
    is_duplicate = originals != np.arange(both.n_rows)
    if not is_duplicate.any() or (originals == first_occurrences(both, record_columns(both, roles))).all():
        return training, None  # The model itself recognises equal rows.
    return with_originals(training, roles, originals[:n_training]), is_duplicate[n_training:]


def _screened(search: Search, names: Sequence[str], target: str, table: Table) -> Array:
    """Search a long table only if a part of it shows something."""
    if table.n_rows > 2 * SCREENED_ROWS:
        first = search(outskirts(table, names), names, target)
        if (first == np.arange(len(first))).all():
            return np.arange(table.n_rows)
    return search(table, names, target) if table.n_rows >= 2 * LEAST_EVIDENCE else np.arange(table.n_rows)


def _holds_times(table: Table, name: str) -> bool:
    """Say whether a column holds dates, numbers that read as times, or numbers that rise with the rows."""
    if holds_dates(table, name):
        return True
    cells = table.column(name)
    return isinstance(cells, Numbers) and bool(
        (cells.values[1:] > cells.values[:-1]).all() or time_spelling(cells.values)
    )
