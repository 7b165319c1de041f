"""A table that is only ever read in batches, sealed by the rules of `study.data.seal`.

What is known of each row waits on disk: its side, and the key by which rows are kept apart.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.hashing import scramble, uniform_hash
from eout.core.memory import free_memory, give_back_memory
from eout.core.text import counted
from eout.study.data.duplicates import DuplicateFinder, hashed_columns
from eout.study.data.roles import Roles, record_columns
from eout.study.data.seal import LEAST_SEALED_GROUPS, LEAST_SEALED_ROWS, usable_rows
from eout.study.options import DEFAULT_TEST_SIZE, Options
from eout.table.cells import Numbers, evenly_spaced, shown
from eout.table.columns import infer_columns
from eout.table.keys import group_hashes, time_axis
from eout.table.limits import MAX_CLASSES, file_changed
from eout.table.readers.source import TableSource, join_batches
from eout.table.spool import Kept, Spool
from eout.table.table import Table
from eout.table.target import infer_target

UNUSED, TRAINING, SEALED, TRAINING_DUPLICATE, SEALED_DUPLICATE = range(5)
TIGHT_BYTES = 4 * 10**8
CONTEXT_ROWS = 10_000
RARE_CLASS_ROWS = 20  # The sample gets at least so many rows of each class that has them.
NAMING_ROWS = 256  # More than `api.looks` reads, of the first rows and of the sealed positions.


class Marked(NamedTuple):
    """What is known of one batch's rows."""

    positions: Array
    sides: Array
    keys: Array  # Their times, or else their groups' hashes, or else their positions.


Choose = Callable[[Marked], Array]


def is_training(rows: Marked) -> Array:
    return rows.sides == TRAINING


def is_sealed(rows: Marked) -> Array:
    return rows.sides == SEALED


@dataclass
class Chosen(TableSource):
    """Some rows of each batch."""

    source: TableSource
    masks: Callable[[], Iterable[Array]]
    n_rows: int

    def batches(self) -> Iterator[Table]:
        for batch, mask in itertools.zip_longest(_numbered(self.source), self.masks()):
            if batch is None or mask is None or len(mask) != batch.n_rows:
                raise file_changed("The table")
            if mask.any():
                yield batch.take(mask)

    def expected_rows(self) -> int:
        return self.n_rows


class LongTable:
    """Takes two passes: one for a pilot sample, which says what the cells mean, and one to mark every row."""

    def __init__(
        self, source: TableSource, n_pilot_rows: int, roles: Roles, options: Options, context: Context
    ) -> None:
        self.source, self.roles, self.notes = source, roles, list[str]()
        self._spool, self._sides, self._keys = Spool(), list[Kept](), list[Kept]()
        rate = n_pilot_rows / source.expected_rows()
        pilot = _gathered(source, lambda _, positions: drawn(positions, rate), n_pilot_rows)
        self.title, self.first_rows = pilot.title, _first_rows(source)
        context.report("Sealing the test rows")
        firsts = self._mark(pilot, options, context)
        share = DEFAULT_TEST_SIZE if options.test_size is None else options.test_size
        self.how = "time" if roles.time else "group" if roles.group else "random"
        if share == 0 or options.test_data is not None:
            self.how, share = "none", 0.0
        self._seal(firsts, share)
        self.counts = self._count()
        if share and (self.counts[SEALED] < LEAST_SEALED_ROWS or self._has_too_few_groups()):
            for sides in self._sides:
                sides()[:] = np.array([UNUSED, *2 * [TRAINING], *2 * [TRAINING_DUPLICATE]])[sides()]
            self.how, self.counts = "too-few", self._count()
        if not self.counts[TRAINING]:
            raise InputError(f"--test-size {share:g} leaves too few rows to train on.")
        if unused := int(self.counts[UNUSED]):
            lacking = [shown(roles.target), *["of the classes asked for"] * (options.classes is not None)]
            lacking += ["or no weight"] * (roles.weight is not None)
            self.notes.append(f"Left out {counted(unused, 'row')} with no {' '.join(lacking)}.")
        if repeated := int(self.counts[TRAINING_DUPLICATE] + self.counts[SEALED_DUPLICATE]):
            self.notes.append(f"Each record counts once, so {counted(repeated, 'duplicate')} did not count.")

    def marks(self) -> Iterator[Marked]:
        start = 0
        for sides, keys in zip(self._sides, self._keys, strict=True):
            positions = np.arange(start, start := start + len(sides()))
            yield Marked(positions, sides(), keys() if self.roles.time or self.roles.group else positions)

    def chosen(self, choose: Choose) -> TableSource:
        n_rows = sum(np.count_nonzero(choose(rows)) for rows in self.marks())
        return Chosen(self.source, lambda: map(choose, self.marks()), int(n_rows))

    def sample(self, n_rows: int) -> tuple[Table, Marked]:
        """Return about so many of the training rows, among them some of every class."""
        rate, marks, picked = n_rows / self.counts[TRAINING], self.marks(), list[Marked]()
        seen = Counter[int]()

        def choose(batch: Table, positions: Array) -> Array:
            rows = next(marks)
            mask = is_training(rows) & drawn(positions, rate)
            if self._common_classes is not None:
                labels = group_hashes(batch, self.roles.target)
                is_rare = is_training(rows) & ~np.isin(labels, self._common_classes)
                for label in np.unique(labels[is_rare])[: 2 * MAX_CLASSES].tolist():
                    own = np.flatnonzero(is_rare & (labels == label))[: RARE_CLASS_ROWS - seen[label]]
                    mask[own], seen[label] = True, seen[label] + len(own)
            picked.append(Marked(*(values[mask] for values in rows)))
            return mask

        table = _gathered(self.source, choose, n_rows)
        return table, Marked(*map(np.concatenate, zip(*picked, strict=True)))

    def sealed_outline(self) -> Table | None:
        """Return as much of the sealed rows as names them in the log of looks, and says how many they are."""
        least = np.empty(0, np.int64)
        for rows in self.marks():
            least = np.append(least, rows.positions[np.isin(rows.sides, (SEALED, SEALED_DUPLICATE))])
            least = least[np.argsort(scramble(scramble(least)))[:NAMING_ROWS]]
        n_rows = int(self.counts[SEALED] + self.counts[SEALED_DUPLICATE])
        return replace(self.first_rows, rows=least, n_rows=n_rows) if n_rows else None

    def _mark(self, pilot: Table, options: Options, context: Context) -> Iterator[Array]:
        """Keep which rows can be used, and their keys. Return the first row of each row's record."""
        roles = self.roles
        judged = [name for name in (roles.target, roles.weight) if name is not None]
        beside = _columns_of(pilot.take(evenly_spaced(pilot.n_rows, CONTEXT_ROWS)), judged)
        pilot = pilot.take(usable_rows(pilot, roles.target, roles.weight, options.classes)[0])
        if not pilot.n_rows:
            raise InputError(f"Too few rows of {pilot.title} have a target.")
        names = record_columns(pilot, roles)
        finder = DuplicateFinder(hashed_columns(pilot, names), Spool().keep)
        time_column = None if roles.time is None else infer_columns(pilot, [roles.time], {})[0]
        labels, counts = np.unique_counts(group_hashes(pilot, roles.target))
        has_classes = bool(infer_target(pilot, roles.target, options.task).classes)
        self._common_classes = labels[counts >= RARE_CLASS_ROWS] if has_classes else None
        self._sealable_groups, n_usable = list[Kept](), 0
        for batch in _numbered(self.source):
            context.untimed().check()
            self.notes += batch.notes
            # A batch alone may have no target at all, or too few rows to show a code for missing.
            both = join_batches(lambda batch=batch: [beside, _columns_of(batch, judged)], batch.n_rows)  # type: ignore[misc]
            rows = usable_rows(both, roles.target, roles.weight, options.classes)[0] - beside.n_rows
            sides, keys = np.zeros(batch.n_rows, np.uint8), np.zeros(batch.n_rows, np.uint64)
            records = scramble(finder.n_rows + np.arange(batch.n_rows))  # An unused row equals no other.
            keys, groups = keys.astype(np.float64) if roles.time else keys, keys.copy()
            if len(rows := rows[rows >= 0]):
                usable, sides[rows] = batch if len(rows) == batch.n_rows else batch.take(rows), TRAINING
                records[rows] = reduce(add, (column() for column in hashed_columns(usable, names)))
                if roles.group is not None:
                    groups[rows] = group_hashes(usable, roles.group)
                if roles.time is not None:
                    keys[rows] = time_axis(usable, roles.time, time_column)
            finder.add([records.copy])
            n_usable += len(rows)
            self._sides.append(self._spool.keep(sides))
            self._sealable_groups.append(self._spool.keep(groups if roles.group else groups[:0].copy()))
            self._keys.append(self._spool.keep(keys) if roles.time else self._sealable_groups[-1])
        finder.chance *= (n_usable / finder.n_rows) ** 2
        return finder.first_occurrences()

    def _seal(self, firsts: Iterable[Array], share: float) -> None:
        def times() -> Iterator[Array]:
            return (rows.keys[rows.sides != UNUSED] for rows in self.marks())

        cut = first_sealed_time(times, share) if self.how == "time" else math.inf
        for rows, first in zip(self.marks(), firsts, strict=True):
            if self.how == "time":
                sealed = rows.keys >= cut
            else:
                sealed = uniform_hash(rows.keys if self.how == "group" else first) < share
            sides = np.where(sealed, SEALED, TRAINING) + 2 * (first != rows.positions)
            rows.sides[:] = np.where(rows.sides == UNUSED, UNUSED, sides)

    def _count(self) -> Array:
        return np.sum([np.bincount(rows.sides, minlength=5) for rows in self.marks()], axis=0)

    def _has_too_few_groups(self) -> bool:
        found = np.empty(0, np.uint64)
        for rows, groups in zip(self.marks(), self._sealable_groups, strict=True):
            if self.roles.group is None or len(found) >= LEAST_SEALED_GROUPS:
                return False
            found = np.union1d(found, groups()[is_sealed(rows)])
        return len(found) < LEAST_SEALED_GROUPS


def first_sealed_time(times: Callable[[], Iterable[Array]], share: float) -> float:
    """Return the time from which on about `share` of the rows follow, with two other times before it."""

    def after(time: float) -> float:
        return min(float(part[part > time].min(initial=math.inf)) for part in times())

    def count_from(time: float) -> int:
        return sum(int(np.count_nonzero(part >= time)) for part in times())

    if (third := after(after(after(-math.inf)))) == math.inf:
        raise InputError("--time needs at least three different times: two to train on and one to test on.")
    wanted = share * (n_rows := count_from(-math.inf))
    low, high = -math.inf, math.inf  # At least `wanted` rows follow from `low` on, and fewer from `high`.
    while True:
        inside = (part[(part > low) & (part < high)] for part in times())
        if not len(
            edges := np.unique(np.concatenate([part[:: len(part) // 8 + 1].copy() for part in inside]))
        ):
            break
        following = n_rows - sum(np.sort(part).searchsorted(edges) for part in times())
        low, high = edges[following >= wanted].max(initial=low), edges[following < wanted].min(initial=high)
    is_nearer = high < math.inf and wanted - count_from(high) < count_from(low) - wanted
    return max(third, high if is_nearer else low)


def _numbered(source: TableSource) -> Iterator[Table]:
    """Yield batches that know their rows' places, which a part of one could not count for itself."""
    start = 1
    for batch in source.batches():
        if free_memory() < TIGHT_BYTES:
            give_back_memory()
        lines = np.arange(start, start := start + batch.n_rows)
        yield replace(batch, lines=lines) if batch.lines is None and batch.rows is None else batch


def drawn(positions: Array, rate: float, seed: int = 0) -> Array:
    """Draw rows independently of the seal, which hashes the positions themselves."""
    return uniform_hash(~scramble(positions) + np.uint64(seed)) < rate


def _gathered(source: TableSource, choose: Callable[[Table, Array], Array], n_rows: int) -> Table:
    """Join the rows that `choose` marks, given each batch and its rows' positions."""
    picks: list[tuple[int, Array]] = []

    def first_pass() -> Iterator[Table]:
        start = 0
        for batch in _numbered(source):
            mask = choose(batch, np.arange(start, start := start + batch.n_rows))
            picks.append((len(mask), np.flatnonzero(mask)))
            if mask.any():
                yield replace(batch.take(mask), notes=[])

    def masks() -> Iterator[Array]:
        return (np.bincount(rows, minlength=length) > 0 for length, rows in picks)

    return join_batches(Chosen(source, masks, n_rows).batches, int(1.05 * n_rows), first_pass())


def _first_rows(source: TableSource) -> Table:
    first = next(source.batches())
    return _columns_of(first.take(np.arange(min(first.n_rows, NAMING_ROWS))), first.names, spelled=False)


def _columns_of(table: Table, names: list[str], spelled: bool = True) -> Table:
    """Return a copy of some columns. Finding how their numbers were spelled may read a file, so it is done once."""
    columns = {name: table.column(name) for name in names}
    for name, cells in columns.items():
        if isinstance(cells, Numbers) and cells.spelling:
            columns[name] = replace(cells, spelling=cache(cells.spelling) if spelled else None)
    lines = table.lines if table.lines is None or table.rows is None else table.lines[table.rows]
    return replace(table, columns=columns, lines=lines, rows=None, notes=[], memo={})
