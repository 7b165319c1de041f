"""Predictions that were made elsewhere: which columns hold them, and whether as labels, probabilities or values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.text import listed
from eout.study.data.prepare import LARGEST_TARGET
from eout.table.cells import shown
from eout.table.columns import Column
from eout.table.inference.labels import MISSING, label_text
from eout.table.inference.numbers import learn_numbers, parse_numbers
from eout.table.keys import group_hashes
from eout.table.limits import MAX_CLASSES
from eout.table.table import Table
from eout.table.target import Target, infer_target, parse_target

ROUNDING = 0.02  # By which a row's probabilities may miss 1.
MOST_CODES = 100  # More whole numbers than this are amounts.
COMMON_SHARE, LEAST_COMMON_ROWS = 0.05, 10
_P = "(?:p|prob|proba|probability)"
_OF_A_CLASS = re.compile(rf"(?i){_P}\((.+)\)|{_P}[_. ](?:class[_. ])?(.+)|(.+)[_. ]{_P}|(.+)")


@dataclass(frozen=True)
class Given:
    """One model's predictions."""

    name: str
    kind: str  # "labels", "probabilities", "values", or "scores" that only rank the rows.
    columns: tuple[Column, ...]
    classes: tuple[Any, ...] = ()  # The class that each column speaks of, where the names say so.
    scale: tuple[float, float] = (0.0, 1.0)  # Of scores: their middle and their spread.

    def read(self, table: Table, target: Target) -> Array:
        """Return values, or rows x classes of probabilities. A row without a prediction is NaN."""
        if self.kind == "labels":
            return self._one_hot(table, target)
        values = np.column_stack([self._numbers(table, column) for column in self.columns])
        if self.kind == "values":
            return values[:, 0]
        predicted = np.zeros((table.n_rows, len(target.classes)))
        positions = [target.classes.index(label) for label in self.classes]
        predicted[:, positions] = self.as_probability(values)
        if len(positions) == 1:
            predicted[:, 1 - positions[0]] = 1 - predicted[:, positions[0]]
        return predicted

    def as_probability(self, values: Array) -> Array:
        """Scores are squeezed between 0 and 1, which keeps their order."""
        if self.kind != "scores":
            return values.clip(0, 1)
        return 1 / (1 + np.exp(-np.arcsinh((values - self.scale[0]) / self.scale[1])))

    def _numbers(self, table: Table, column: Column) -> Array:
        reading = parse_numbers(table, column.name, column.numbers)
        is_bad, wanted = reading.unparseable, "a number"
        if is_bad is None and self.kind == "probabilities":
            is_bad, wanted = np.abs(reading.values - 0.5) > 0.5 + 1e-6, "a probability like the others"
        elif is_bad is None:
            is_bad, wanted = (
                np.abs(reading.values) > LARGEST_TARGET,
                f"within the limit of {LARGEST_TARGET:g}",
            )
        if is_bad.any():
            raise _bad_cell(table, column.name, is_bad, wanted)
        return reading.values

    def _one_hot(self, table: Table, target: Target) -> Array:
        positions = _positions(table, name := self.columns[0].name, target)
        if (is_bad := positions < MISSING).any():
            raise _bad_cell(table, name, is_bad, f"a class of {shown(target.name)}")
        return np.where(
            positions[:, None] == MISSING, np.nan, positions[:, None] == np.arange(len(target.classes))
        )


def _bad_cell(table: Table, name: str, is_bad: Array, wanted: str) -> InputError:
    return InputError(
        f"The predictions in {shown(name)} have {table.example(name, is_bad)} of {table.title}, which is not {wanted}."
    )


def _positions(table: Table, name: str, target: Target) -> Array:
    return target.lookup.encode(table.column(name).coded())


def prediction_columns(table: Table, wanted: Sequence[str]) -> list[str]:
    """Take "p_*" as every column that starts so, and "a,b" as two names, unless a column has that very name."""
    names: list[str] = []
    for typed in wanted:
        starting = [name for name in table.names if typed.endswith("*") and name.startswith(typed[:-1])]
        if typed not in table.names and starting:
            names += starting
        else:
            parts = [typed] if table.match([typed]) else typed.split(",")
            names += [table.find(part.strip(), "--prediction") for part in parts]
    return list(dict.fromkeys(names))


def understand(
    table: Table, target_name: str, names: list[str], task: str | None
) -> tuple[Target, list[Given]]:
    """Say from some labelled rows what the target is, and what each model's columns hold.

    A class that is predicted and never occurs is among the target's classes too.
    """
    readings = {name: learn_numbers(table, name) for name in names}
    numbers = {name: each.values for name, (_, each) in readings.items() if each.unparseable is None}
    for name in (name for name, values in numbers.items() if np.isnan(values).all()):
        raise InputError(f"The column {shown(name)} has no prediction in any row that has a target.")
    columns = {name: Column(name, "number", numbers=rule) for name, (rule, _) in readings.items()}
    if (n_values := len(np.unique(group_hashes(table, target_name)))) < 2:
        raise InputError(
            f"The target {shown(target_name)} is the same in every row, so no score would mean anything."
        )
    may_be_classes = task == "classification" or (task is None and n_values <= 2 * len(names))
    models = list(_by_model(names, numbers if may_be_classes else {}))
    target = _target(table, target_name, models, numbers, task)
    givens = []
    for model in models:
        own, name, values = tuple(columns[name] for name in model), model[0], numbers.get(model[0])
        if not target.classes:
            givens.append(Given(name, "values", own))
        elif len(model) > 1:
            target, classes = _classes_of(model, target)
            stem = _stem(model)
            givens.append(Given(f"{stem}*" if stem else ",".join(model), "probabilities", own, classes))
        elif _are_labels(table, name, values, target):
            _refuse_other_spelling(table, name, target)
            unknown = table.take(_positions(table, name, target) < MISSING).column(name).coded().distinct
            target = _with_classes(target, list(map(label_text, unknown)), name)
            givens.append(Given(name, "labels", own))
        else:
            givens.append(_of_one_class(own[0], values, target))
    return target, givens


def _by_model(names: list[str], numbers: dict[str, Array]) -> Iterator[list[str]]:
    """Neighbouring columns that add up to 1 in every row are one model's probabilities."""
    while names:
        n_taken, total = 1, np.zeros(1)
        for count, name in enumerate(names, 1):
            if name not in numbers or np.nanmin(numbers[name]) < -1e-6:
                break
            total = total + numbers[name]
            misses = np.abs(total[~np.isnan(total)] - 1)
            n_taken = count if len(misses) and misses.max() <= ROUNDING * count**0.5 else n_taken
        if n_taken == 2 and not np.nansum(numbers[names[0]] % 1):
            n_taken = 1  # These are the labels of two models that never agree.
        yield names[:n_taken]
        names = names[n_taken:]


def _target(
    table: Table, name: str, models: list[list[str]], numbers: dict[str, Array], task: str | None
) -> Target:
    """Whole numbers may be classes or amounts, and the predictions say which the model took them for."""
    if task is None and any(len(model) > 1 for model in models):
        return replace(
            infer_target(table, name, "classification"), reason="there is a probability for each class"
        )
    target = infer_target(table, name, task)
    if task is not None or len(target.classes) == 2 or not all(model[0] in numbers for model in models):
        return target
    if target.classes and isinstance(target.classes[0], str):
        return target
    distinct = np.unique(
        amounts := parse_target(table, as_amounts := infer_target(table, name, "regression"))
    )
    known = np.concatenate([values[~np.isnan(values)] for values in numbers.values()])
    if not ((known % 1 == 0) | np.isin(known, distinct)).all():
        if target.classes and known.min() >= 0 and known.max() <= 1 < abs(np.median(distinct) - known.mean()):
            return target  # These are the probabilities of just one of the classes.
        return replace(as_amounts, reason="it and the predictions hold numbers")
    is_mostly_hit = all(np.mean(values == amounts) >= 0.5 for values in numbers.values())
    if (
        not target.classes
        and len(distinct) <= (MOST_CODES if is_mostly_hit else 0)
        and not (distinct % 1).any()
    ):
        return replace(
            infer_target(table, name, "classification"), reason="most predictions equal its whole numbers"
        )
    return target if target.classes else replace(as_amounts, reason=target.reason)


def _are_labels(table: Table, name: str, values: Array | None, target: Target) -> bool:
    if values is not None and len(np.unique(values)) > max(2 * len(target.classes), 3):
        return False
    positions = _positions(table, name, target)
    is_known = positions[positions != MISSING] >= 0
    if values is None and not is_known.any():
        classes = listed([shown(label) for label in target.classes])
        is_bad = learn_numbers(table, name)[1].unparseable
        assert is_bad is not None
        raise _bad_cell(table, name, is_bad, f"a number or a class of {shown(target.name)} ({classes})")
    is_whole = values is None or not np.nansum(values % 1)
    return bool(
        is_known.all() or (is_known.any() and is_whole and (values is None or len(target.classes) > 2))
    )


def _refuse_other_spelling(table: Table, name: str, target: Target) -> None:
    """A model may predict a class that these rows lack, but not often and in place of one of their common ones."""
    positions, y = _positions(table, name, target), parse_target(table, target)
    if (is_unknown := positions < MISSING).sum() < max(LEAST_COMMON_ROWS, COMMON_SHARE * len(y)):
        return
    counts = np.bincount(y[(y >= 0) & ~np.isin(y, positions)], minlength=1)
    if counts.max() >= max(LEAST_COMMON_ROWS, COMMON_SHARE * len(y)):
        raise InputError(
            f"The predictions in {shown(name)} have {table.example(name, is_unknown)}, which {shown(target.name)} "
            f"never has, and never {shown(target.classes[counts.argmax()])}. Spell the classes alike in both columns."
        )


def _of_one_class(column: Column, values: Array | None, target: Target) -> Given:
    assert values is not None
    if len(target.classes) != 2:
        raise InputError(
            f"{shown(target.name)} has {len(target.classes)} classes, and {shown(column.name)} holds neither their "
            "labels nor a probability for each. Name one column for each class, as with --prediction 'p_*', "
            "or add --task regression."
        )
    named = _OF_A_CLASS.fullmatch(column.name)
    # A bare name must be the class's very spelling, or else "y" would be read as "yes".
    is_named = named and (named[4] is None or named[4] in target.lookup.by_spelling)
    at = target.lookup.position(next(filter(None, named.groups()))) if named and is_named else MISSING
    classes = (target.classes[at],) if at >= 0 else ()
    if np.nanmax(np.abs(values - 0.5)) <= 0.5 + 1e-6:
        return Given(column.name, "probabilities", (column,), classes)
    low, middle, high = np.nanquantile(values, [0.1, 0.5, 0.9]).tolist()
    return Given(column.name, "scores", (column,), classes, (middle, high - low or abs(middle) or 1.0))


def _stem(names: list[str]) -> str:
    return next(
        names[0][:n]
        for n in range(len(names[0]), -1, -1)
        if all(name.startswith(names[0][:n]) for name in names)
    )


def _classes_of(names: list[str], target: Target) -> tuple[Target, tuple[Any, ...]]:
    """Match columns with classes by what differs in their names, or else in sorted order, as scikit-learn has them."""
    n_before, n_after = len(_stem(names)), len(_stem([name[::-1] for name in names]))
    for after, before in product(range(n_after + 1), range(n_before, -1, -1)):
        ends = [name[before : len(name) - after] for name in names]
        unknown = [end for end in ends if target.lookup.position(end) < 0]
        if len(names) - len(unknown) == min(len(names), len(target.classes)):
            target = _with_classes(target, unknown, names[0])
            return target, tuple(target.classes[target.lookup.position(end)] for end in ends)
    if len(names) != len(target.classes):
        raise InputError(
            f"{listed([shown(name) for name in names])} are {len(names)} probabilities, but {shown(target.name)} has "
            f"{len(target.classes)} classes. End each column's name with its class, as in 'p_{target.classes[0]}'."
        )
    pairs = [f"{shown(name)} for {shown(label)}" for name, label in zip(names, target.classes, strict=True)]
    note = f"The probabilities' names give no classes, so they were taken in sorted order: {listed(pairs)}."
    return replace(target, notes=(*target.notes, note)), target.classes


def _with_classes(target: Target, labels: list[str], column: str) -> Target:
    kind: Any = type(target.classes[0])
    try:
        if labels and (kind is bool or len(labels) + len(target.classes) > MAX_CLASSES):
            raise ValueError
        return replace(target, classes=tuple(sorted({*target.classes, *map(kind, labels)})))
    except ValueError:
        raise InputError(
            f"{shown(column)} predicts {shown(labels[0])}, which is no class of {shown(target.name)}."
        ) from None


def favoured_class(given: Given, table: Table, target: Target) -> int:
    """Return the class, of two, whose rows have the higher numbers in a column that does not name its class."""
    values, y = (
        replace(given, classes=target.classes[1:]).read(table, target)[:, 1],
        parse_target(table, target),
    )
    known = ~np.isnan(values) & (y >= 0)
    return int(np.dot(values[known] - values[known].mean(), y[known]) >= 0)
