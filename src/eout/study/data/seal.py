"""Setting the test rows aside, before anything is learned from the table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.hashing import uniform_hash
from eout.core.text import counted
from eout.study.data.companions import read_companion
from eout.study.data.originals import find_across, find_originals, with_originals
from eout.study.data.problem import LARGE_ROWS
from eout.study.data.roles import Roles, read_weights
from eout.study.data.synthetic import SYNTHETIC
from eout.study.options import DEFAULT_TEST_SIZE, Options
from eout.table.cells import shown
from eout.table.keys import group_hashes, time_axis, value_codes
from eout.table.table import Table
from eout.table.target import infer_target, labelled_rows

LEAST_SEALED_ROWS = 20
LEAST_SEALED_GROUPS = 5
LEAST_SEALED_CLASS_ROWS = 5
MAIN_CLASS_SHARE = 0.1  # Of the rows outside the commonest class.
LEAST_TRAINING_ROWS = 5


@dataclass(frozen=True)
class Sides:
    """The training rows, and the sealed rows that only the test may read."""

    training: Table
    sealed: Table | None
    how: str  # "random", "group", "time", "file", "none" (not wanted) or "too-few".
    notes: list[str]
    sealed_duplicates: Array | None = None  # Which sealed rows were made from others, where the seal knows.
    whole: Table | None = None  # Both sides, where the sealed rows are the latest of one table.

    @property
    def n_sealed(self) -> int:
        return 0 if self.sealed is None else self.sealed.n_rows


def seal(table: Table, roles: Roles, options: Options) -> Sides:
    rows, notes = usable_rows(table, roles.target, roles.weight, options.classes)
    if len(rows) < LEAST_TRAINING_ROWS:
        raise InputError(
            f"Only {counted(len(rows), 'row')} of {table.title} {'has' if len(rows) == 1 else 'have'} a target. "
            f"At least {LEAST_TRAINING_ROWS} are needed."
        )
    usable = table.take(rows)
    if options.test_data is not None:
        sealed, sealed_notes = _read_test_data(table, roles, options)
        training, is_duplicate = find_across(usable, sealed, roles)
        return Sides(training, sealed, "file", [*notes, *sealed_notes], is_duplicate)
    share = DEFAULT_TEST_SIZE if options.test_size is None else options.test_size
    if share == 0:
        return Sides(usable, None, "none", notes)

    own, originals = np.arange(len(rows)), find_originals(usable, roles)
    groups = None if roles.group is None else group_hashes(usable, roles.group)
    if roles.time is not None:
        how, is_sealed = "time", _latest(time_axis(usable, roles.time), share)
    elif groups is not None:
        how, is_sealed = "group", uniform_hash(groups) < share
    else:
        how, is_sealed = (
            "random",
            uniform_hash(rows[np.where(originals == SYNTHETIC, own, originals)]) < share,
        )

    is_duplicate = originals != own
    few_groups = (
        groups is not None and len(np.unique(groups[is_sealed & ~is_duplicate])) < LEAST_SEALED_GROUPS
    )
    if np.count_nonzero(is_sealed & ~is_duplicate) < LEAST_SEALED_ROWS or few_groups:
        return Sides(usable, None, "too-few", notes)
    if (records := usable.take(~is_sealed & ~is_duplicate)).n_rows < LEAST_TRAINING_ROWS:
        raise InputError(f"--test-size {share:g} leaves too few rows to train on.")
    if why := _too_few_of_a_class(records, roles.target, options.task, share):
        return Sides(usable, None, "too-few", [*notes, why])
    positions = np.append(np.cumsum(~is_sealed) - 1, SYNTHETIC)  # The last place is where SYNTHETIC points.
    training = with_originals(usable.take(~is_sealed), roles, positions[originals[~is_sealed]])
    whole = usable if how == "time" else None
    return Sides(training, usable.take(is_sealed), how, notes, is_duplicate[is_sealed], whole)


def _too_few_of_a_class(training: Table, target: str, task: str | None, share: float) -> str | None:
    """Say so if the test can expect too few rows of a main class. The sealed rows' own classes stay unread."""
    if training.n_rows > LARGE_ROWS:  # Its one validation set would hold no more of them.
        return None
    _, first, _, counts = np.unique_all(value_codes(training, target))
    if len(counts) == 1:
        return f"Nothing was sealed, since the other rows would all have had the same {shown(target)}."
    is_main = counts >= MAIN_CLASS_SHARE * (counts.sum() - counts.max())
    rarest = np.where(is_main, counts, np.inf).argmin()
    expected = counts[rarest] * share / (1 - share)
    if (
        not is_main.any()
        or expected >= LEAST_SEALED_CLASS_ROWS
        or not infer_target(training, target, task).classes
    ):
        return None
    return (
        f"Nothing was sealed, since a test would hold only about {counted(max(1, round(expected)), 'row')} of the "
        f"class {shown(training.at(target, first[rarest]))}. Cross-validation scores all of them."
    )


def usable_rows(table: Table, target: str, weight: str | None, classes: Any) -> tuple[Array, list[str]]:
    """Return the rows that have a target, of the classes asked for, and some weight; and say what was left."""
    rows, notes = labelled_rows(table, target, classes)
    if weight is None or not len(rows):
        return rows, list(notes)
    weighed = rows[read_weights(table.take(rows), weight) > 0]
    unweighed = len(rows) - len(weighed)
    return weighed, [
        *notes,
        *([f"Left out {counted(unweighed, 'row')} of weight zero."] if unweighed else []),
    ]


def _latest(times: Array, share: float) -> Array:
    """Mark about the latest `share` of the rows, cutting between two different times."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 3:
        raise InputError("--time needs at least three different times: two to train on and one to test on.")
    from_here_on = counts[::-1].cumsum()[::-1]
    return times >= distinct[2 + np.abs(from_here_on[2:] - share * len(times)).argmin()]


def _read_test_data(table: Table, roles: Roles, options: Options) -> tuple[Table, list[str]]:
    sealed = read_companion(options.test_data, table, roles.target, options, [roles.target])
    rows, notes = usable_rows(sealed, sealed.find(roles.target, "target"), roles.weight, options.classes)
    if not len(rows):
        raise InputError(f"The test data, {sealed.title}, has no row with a target.")
    return sealed.take(rows), [f"In the test data: {note}" for note in (*sealed.notes, *notes)]
