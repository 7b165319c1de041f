"""Which new rows can be scored. The model knows the classes, so the rows need not reveal them."""

from dataclasses import dataclass, field

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.study.data.roles import Roles, given_weights, no_weight
from eout.table.cells import Cell, shown
from eout.table.inference.labels import MISSING, label_text
from eout.table.inference.missing import na_is_a_code
from eout.table.inference.numbers import parse_numbers
from eout.table.notes import Notes
from eout.table.table import Table
from eout.table.target import Target, labelled_rows, parse_target, refuse_unread_numbers


@dataclass
class Labelled:
    """Picks rows from one table or from each of its batches, and counts those that it leaves out."""

    target: Target
    roles: Roles
    only_known_classes: bool
    notes: Notes = field(default_factory=Notes)
    n_labelled: int = 0
    n_weighed: int = 0
    n_known: int = 0

    def pick(self, table: Table) -> tuple[Table, Array]:
        """Return the rows that have a target and some weight, and their weights as they were given."""
        table = _only(table, self._has_target(table))
        self.n_labelled += table.n_rows
        weights = np.ones(table.n_rows)
        if self.roles.weight is not None and table.n_rows:
            weights = given_weights(table, self.roles.weight)
            self.notes.count((3,), np.count_nonzero(weights == 0), "row", "Left out {} of weight zero.")
            table, weights = _only(table, weights > 0), weights[weights > 0]
        self.n_weighed += table.n_rows
        is_known = np.ones(table.n_rows, bool)
        if self.target.classes and table.n_rows:
            is_known = parse_target(table, self.target) >= 0
        self.n_known += int(is_known.sum())
        return (_only(table, is_known), weights[is_known]) if self.only_known_classes else (table, weights)

    def refuse_if_none(self, title: str) -> None:
        if not self.n_labelled:
            raise InputError(f"The target {shown(self.roles.target)} is empty in every row of {title}.")
        if not self.n_weighed:
            raise no_weight(self.roles.weight)
        if not self.n_known:
            raise InputError(f"No row of {title} has one of the model's classes as its target.")

    def _has_target(self, table: Table) -> Array:
        name, words = self.roles.target, np.zeros(table.n_rows, bool)
        if self.target.classes and isinstance(self.target.classes[0], str | bool):
            cells = table.column(name).coded()
            missing = cells.spread(list(map(self._is_missing, cells.distinct)), bool)
        else:
            reading = parse_numbers(table, name, self.target.numbers)
            missing = np.isnan(reading.values)
            if reading.unparseable is not None:
                missing, words = missing & ~reading.unparseable, reading.unparseable.copy()
                if self.target.classes:
                    words[labelled_rows(table, name)[0]] = (
                        False  # Too many to be unparseable: they are labels.
                    )
                else:
                    refuse_unread_numbers(table, name, words)
        if words.any():
            sentence = f"Left out {{}} whose {shown(name)} is not a number ({table.example(name, words)})."
            self.notes.count((1,), words.sum(), "row", sentence)
        first = table.where(int(missing.argmax()))
        self.notes.count(
            (2,), missing.sum(), "row", f"Left out {{}} with no {shown(name)} (first on {first})."
        )
        return ~(missing | words)

    def _is_missing(self, cell: Cell) -> bool:
        """Some marks of a missing value could as well be a class that training never saw."""
        label, levels = label_text(cell), self.target.lookup
        may_be_class = label.lower() in ("unknown", "none") or (label == "NA" and na_is_a_code(levels.labels))
        return levels.position(cell) == MISSING and not may_be_class


def _only(table: Table, chosen: Array) -> Table:
    return table if chosen.all() else table.take(chosen)
