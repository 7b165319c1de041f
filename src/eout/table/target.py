"""The column to predict: which rows have it, whether it holds classes or amounts, and its values."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.core.stored import require
from eout.core.text import counted, listed
from eout.table.cells import EXACT_INTEGERS, Coded, Numbers, shown
from eout.table.columns import about, check_number_rule, date_spelling, holds_dates
from eout.table.inference.amounts import read_amount
from eout.table.inference.codes import holds_codes
from eout.table.inference.dates import learn_dates
from eout.table.inference.ids import named_as_id, whole_number_id
from eout.table.inference.labels import TRUTH_WORDS, Levels, label_key, label_text, learn_labels
from eout.table.inference.missing import is_missing, is_missing_number, missing_codes, na_is_a_code
from eout.table.inference.numbers import Reading, all_whole, codes_note, learn_numbers, parse_numbers
from eout.table.inference.numerals import FULL_CLOCK, SHORT_CLOCK
from eout.table.inference.units import NumberRule
from eout.table.inference.unparseable import FEW_VALUES, are_brackets, mostly_parsed, worth_reading
from eout.table.limits import MAX_CLASSES
from eout.table.names import words_of
from eout.table.stored import from_plain, to_plain
from eout.table.table import Table

Label = bool | int | float | str

TASKS = ("classification", "regression", "count")
_FEW_CLASSES = 10
_CLASS_WORDS = {"class", "label", "category", "type", "digit", "species", "cluster", "letter"}
_PAIRS = (
    "1/0 +1/-1 01/00 +/- pos/neg positive/negative on/off ja/nein ja/nee oui/non si/no sí/no sì/no sim/não"
)
_POSITIVE = TRUTH_WORDS | {
    word: truth
    for pair in f"{_PAIRS} wahr/falsch vrai/faux verdadero/falso".split()
    for word, truth in zip(pair.split("/"), (1.0, 0.0), strict=True)
}
_SCALE_WORDS = {"rating", "stars", "grade", "stage", "level", "severity", "code", "status"}
_COUNT_WORD = re.compile(r"counts?|cnt|n|num(ber)?|n(um)?claims|claims|visits|qty|quantity|units")
_INFINITY = re.compile(r"[+\-\u2212]?(inf|infinity|∞|[0-9.]+e\+?[0-9]{3,})", re.IGNORECASE)


@dataclass(frozen=True)
class Target:
    """What is to be predicted. `classes` holds the labels as they were given, and is empty for regression."""

    name: str
    task: str
    reason: str = ""
    classes: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    numbers: NumberRule = NumberRule()  # noqa: RUF009

    @cached_property
    def lookup(self) -> Levels:
        return Levels([label_text(label) for label in self.classes])

    @property
    def natural_positive(self) -> int | None:
        """The position of 1, yes or true, if the classes are such a pair in any spelling."""
        truths = [_POSITIVE.get(label_text(label).casefold()) for label in self.classes]
        return truths.index(1) if len(truths) == 2 and set(truths) == {0, 1} else None

    def to_json(self) -> dict[str, Any]:
        return to_plain(self)

    @classmethod
    def from_json(cls, stored: Any) -> "Target":
        target = from_plain(cls, stored)
        classes, fault = target.classes, "the description of the target is not valid"
        require(target.task in TASKS and len(set(classes)) == len(classes), fault)
        require(2 <= len(classes) <= MAX_CLASSES if target.task == "classification" else not classes, fault)
        require(len(set(map(type, classes))) <= 1, fault)
        require(all(isinstance(label, str) or abs(label) < math.inf for label in classes), fault)
        require(list(classes) == sorted(classes), fault)
        require(all(type(label) is not int or abs(label) < 2**63 for label in classes), fault)
        check_number_rule(target.numbers, fault)
        return target


def labelled_rows(table: Table, name: str, classes: Sequence[Any] | None = None) -> tuple[Array, list[str]]:
    """Return the rows that have a target, and one of `classes` if those are given, with notes on the rest."""
    notes = []
    _refuse_dates(table, name)
    if numeric := _as_numbers(table, name):
        rule, reading = numeric
        labelled = ~np.isnan(reading.values)
        missing = ~labelled if reading.unparseable is None else ~labelled & ~reading.unparseable
        if reading.unparseable is not None:
            labelled |= _rare_classes(table, name, reading)
            if classes is None:
                refuse_unread_numbers(table, name, reading.unparseable & ~labelled)
            else:  # They are among the classes that are not wanted.
                labelled |= reading.unparseable
        if classes is None and (codes := _missing_codes(reading.values)):
            labelled &= ~(coded := np.isin(reading.values, codes))
            count, note = counted(int(coded.sum()), "row"), codes_note(replace(rule, missing=codes))
            notes.append(f"Left out {count} with no {shown(name)}: {note}.")
    else:
        missing = _unlabelled(table.column(name).coded(), keep_na="NA" in (classes or ()))
        labelled = ~missing
    if not labelled.any():
        raise InputError(f"The target {shown(name)} is empty in every row of {table.title}.")
    if missing.any():
        first = table.where(int(missing.argmax()))
        notes.append(
            f"Left out {counted(int(missing.sum()), 'row')} with no {shown(name)} (first on {first})."
        )
    rows = np.flatnonzero(labelled)
    if classes is None:
        return rows, notes
    kept = rows[_in_classes(table.take(rows), name, classes)]
    wanted = listed([shown(label) for label in classes])
    return kept, [
        *notes,
        f"Kept the {counted(len(kept), 'row')} of the classes {wanted}, out of {len(rows):,}.",
    ]


def infer_target(table: Table, name: str, task: str | None) -> Target:
    """Describe the target from the training rows. `task` is the user's choice, if there is one."""
    if task not in (None, *TASKS):
        raise InputError(f"The task must be {listed(TASKS)}, not {shown(task)}.")
    _refuse_dates(table, name)
    numeric = _as_numbers(table, name)
    if task in ("regression", "count"):
        rule, reading = numeric or learn_numbers(table, name)
        _refuse_words(table, name, reading)
        return _numeric_target(table, name, task, rule, reading)
    if numeric and numeric[1].unparseable is None and not _needs_spelling(table, name, *numeric):
        if not task and name in table.categorical:
            return replace(infer_target(table, name, "classification"), reason="its type is categorical")
        target = _numeric_target(table, name, task, *numeric)
        if not target.classes or str not in _given_types(table, name):
            return target
    labels, notes = learn_labels(table.column(name).coded())
    _check_class_count(table, name, list(labels))
    classes: list[Any] = sorted(labels)
    if classes == ["False", "True"] and str not in _given_types(table, name):
        classes = [False, True]
    reason = "you asked for it" if task else f"it holds {len(classes)} different labels"
    return Target(name, "classification", reason, tuple(classes), about(name, notes))


def parse_target(table: Table, target: Target) -> Array:
    """Return each row's value, or its position among the classes; -1 is a class that training never saw."""
    name = table.match([target.name]).get(target.name)
    if name is None:
        raise InputError(f"There is no column {shown(target.name)}, the target, in {table.title}.")
    if not target.classes:
        reading = parse_numbers(table, name, target.numbers)
        _refuse_words(table, name, reading)
        return reading.values
    if isinstance(target.classes[0], str | bool):
        return np.maximum(target.lookup.encode(table.column(name).coded()), -1).astype(np.int64)
    classes = np.array(target.classes, np.float64)
    values = parse_numbers(table, name, target.numbers).values
    positions = np.searchsorted(classes, values).clip(max=len(classes) - 1)
    return np.where(classes[positions] == values, positions, -1).astype(np.int64)


def _as_numbers(table: Table, name: str) -> tuple[NumberRule, Reading] | None:
    if isinstance(table.columns[name], Coded) and not worth_reading(table, name, read_amount):
        return None
    rule, reading = learn_numbers(table, name)
    if reading.unparseable is not None and not np.isnan(reading.values).all():
        refuse_infinite(table, name, reading.unparseable)
    return (rule, reading) if mostly_parsed(table, name, reading) else None


def _refuse_dates(table: Table, name: str) -> None:
    if holds_dates(table, name) and mostly_parsed(table, name, reading := learn_dates(table, name)[1]):
        raise _is_a_date(table, name, reading.values)


def _is_a_date(table: Table, name: str, values: Array) -> InputError:
    return InputError(
        f"The target {shown(name)} holds dates ({table.example(name, values == values)}), which are neither "
        "classes nor amounts. Predict a number instead, such as the days from another date to this one."
    )


def _rare_classes(table: Table, name: str, reading: Reading) -> Array:
    """Mark the unparseable cells that are classes beside a few numbers, as "3a" or a repeated word is."""
    assert reading.unparseable is not None
    if len(np.unique(reading.values)) > FEW_VALUES:
        return np.zeros(table.n_rows, bool)
    cells = table.column(name).coded()
    have_digits = np.array([re.search(r"\d", str(cell)) is not None for cell in cells.distinct], bool)
    return reading.unparseable & cells.spread(have_digits | (cells.counts() >= 5), bool)


def _missing_codes(values: Array) -> tuple[float, ...]:
    """Among a few numbers, 99 may be a class like any other."""
    codes = missing_codes(values)
    few = codes and len(np.unique(values)) <= FEW_VALUES
    return tuple(code for code in codes if code <= -99 or not few)


def _left_out_codes(table: Table, name: str, values: Array) -> tuple[float, ...]:
    """Return the codes for which `labelled_rows` left rows out of this view, so that new rows are treated alike."""
    n_rows = len(cells.values if isinstance(cells := table.columns[name], Numbers) else cells.codes)
    if table.rows is None or n_rows == table.n_rows:
        return ()
    whole_table = replace(table, rows=None, n_rows=n_rows, memo={})
    return tuple(
        code for code in _missing_codes(learn_numbers(whole_table, name)[1].values) if code not in values
    )


def _needs_spelling(table: Table, name: str, rule: NumberRule, reading: Reading) -> bool:
    """Say whether floats would spoil the labels, by losing part of their spelling or merging two long ones."""
    values = reading.values
    if np.nanmax(np.abs(values)) < EXACT_INTEGERS:
        return are_brackets(reading) or holds_codes(table, name, values, whole=rule.whole)
    few = len(np.unique(values)) <= _FEW_CLASSES
    return few and all(str(cell).strip().isdigit() for cell in table.column(name).coded().distinct)


def _unlabelled(cells: Coded, *, keep_na: bool) -> Array:
    """Mark the rows without a label. "NA" is a class only among similar codes, or as a common one of many."""
    labels, _ = learn_labels(cells)
    others = [label for label in labels if label != "NA" and label.lower() not in TRUTH_WORDS]
    common = len(others) > 1 and labels.get("NA", 0) >= 0.5 * sum(labels.values()) / len(labels)
    keep_na = keep_na or common or na_is_a_code(labels) or len(labels) == 2
    two_truths = sum(label.lower() in TRUTH_WORDS for label in labels) == 2
    missing = [
        is_missing(cell)
        or (not keep_na and label_text(cell) == "NA")
        or (
            two_truths
            and is_missing_number(cell)
            and label_text(cell).lower() not in ("unknown", "none", "na")
        )
        for cell in cells.distinct
    ]
    return cells.spread(missing, bool)


def _in_classes(table: Table, name: str, classes: Sequence[Any]) -> Array:
    cells = table.column(name).coded()
    wanted = Levels([label_text(label if isinstance(label, Label) else str(label)) for label in classes])
    present = list(learn_labels(cells)[0])
    positions = wanted.encode(cells)
    # Labels such as 7 and 007, or AA and Aa, share a meaning, so a class spelled as in the table means only itself.
    if set(wanted.labels) <= set(present):
        values = learn_numbers(table, name)[1].values
        if len(set(map(label_key, present))) < len(present) or holds_codes(
            table, name, values, whole=all_whole(values)
        ):
            is_wanted = np.array([*(label in wanted.labels for label in present), False, False])
            positions[~is_wanted[Levels(present).encode(cells)]] = -1
    found = set(np.unique(positions).tolist())
    absent = [shown(label) for label in wanted.labels if wanted.position(label) not in found]
    if absent and not table.training_names:  # Test rows need not hold every class.
        raise InputError(
            f"No row has {listed(absent)} as its {shown(name)}. "
            f"The classes are {listed([shown(label) for label in present], 12)}."
        )
    return positions >= 0


def _given_types(table: Table, name: str) -> set[type]:
    """Return the types of a column's cells, if its source tells them apart."""
    if table.untyped:
        return set()
    if isinstance(cells := table.column(name), Numbers):
        return {int if cells.given_as == "int" else float}
    return {type(cell) for cell in cells.distinct if not is_missing_number(cell)}


def _numeric_target(table: Table, name: str, task: str | None, rule: NumberRule, reading: Reading) -> Target:
    values, counts = np.unique(reading.values[~np.isnan(reading.values)], return_counts=True)
    as_floats = float in _given_types(table, name) or np.abs(values).max(initial=0) >= EXACT_INTEGERS
    as_integers = rule.whole and not as_floats
    classes = (values.astype(np.int64) if as_integers else values + 0.0)[: MAX_CLASSES + 1].tolist()
    guess, reason = _guess_task(name, rule, values, counts)
    notes = about(name, reading.notes)
    rule = replace(rule, missing=_left_out_codes(table, name, values))
    if rule.whole and task in (None, "classification") and date_spelling(values):
        raise _is_a_date(table, name, reading.values)
    if task:
        reason = "you asked for it"
    if (task or guess) == "classification" or len(values) < 2:
        _check_class_count(table, name, classes, len(values))
        return Target(name, "classification", reason, tuple(classes), notes, rule)
    if not task and rule.whole and named_as_id(name) and whole_number_id(table, name, reading.values):
        raise InputError(
            f"The target {shown(name)} looks like an id: it is different in every row. "
            "Choose another column, or use --task regression if it is an amount."
        )
    if task == "count" and values[0] < 0:
        where = table.example(name, reading.values < 0)
        raise InputError(f"A count cannot be negative, but {shown(name)} has {where}.")
    return Target(name, task or guess, reason, (), notes, rule)


def _why_a_count(name: str, values: Array, counts: Array) -> str:
    """Return why these whole numbers count something, or "". Ratings and codes do not thin out at the top."""
    words = set(words_of(name))
    if len(values) < 3 or values[0] < 0 or words & (_CLASS_WORDS | _SCALE_WORDS):
        return ""
    if any(map(_COUNT_WORD.fullmatch, words)):
        return "it holds whole numbers, and is named as a count"
    shares = counts / counts.sum()
    starts_low = (
        values[1] == 1 and shares[0] >= 0.1 and shares.argmax() <= 2 and shares[1] >= 0.05 * (1 - shares[0])
    )
    is_dispersed = shares @ (values - shares @ values) ** 2 >= 0.75 * (
        shares @ values
    )  # As Poisson counts are.
    thins_out = shares[-1] <= max(0.02, 2 / counts.sum()) and shares[-1] <= shares[1] / 4
    return (
        "it holds whole numbers from 0, with many zeros" if starts_low and thins_out and is_dispersed else ""
    )


def _guess_task(name: str, rule: NumberRule, values: Array, counts: Array) -> tuple[str, str]:
    if not (values % 1).any() and (reason := _why_a_count(name, values, counts)):
        return "count", reason
    n_values, n_rows = len(values), counts.sum()
    if n_values <= 2:
        return "classification", "it holds only two values"
    if rule.unit in (SHORT_CLOCK, FULL_CLOCK, "h"):
        return "regression", "it holds times or durations, which are read and predicted in hours"
    if not rule.whole:
        return "regression", "it holds numbers with fractions"
    if not rule.unit and n_rows >= 2 * n_values:
        if n_values <= _FEW_CLASSES:
            return "classification", f"it holds only {n_values} different whole numbers"
        if n_values <= MAX_CLASSES and _CLASS_WORDS.intersection(words_of(name)[-1:]):
            return "classification", f"it is named like a class, and holds {n_values} different whole numbers"
    return "regression", f"it holds {n_values:,} different numbers"


def _check_class_count(table: Table, name: str, classes: list[Any], n_classes: int | None = None) -> None:
    n_classes = len(classes) if n_classes is None else n_classes
    if n_classes < 2:
        only = f"is {shown(classes[0])}" if classes else "is empty"
        raise InputError(
            f"The target {shown(name)} {only} in every training row, so there is nothing to learn."
        )
    advice = "use --task regression" if not isinstance(classes[0], str) else "choose another column"
    if n_classes > max(_FEW_CLASSES, 0.8 * table.n_rows):
        raise InputError(
            f"The target {shown(name)} is different in nearly every row ({n_classes:,} values in "
            f"{table.n_rows:,} rows), like an id, so it has no classes to learn. Please {advice}."
        )
    if n_classes > MAX_CLASSES:
        raise InputError(
            f"The target {shown(name)} has {n_classes:,} classes; the limit is {MAX_CLASSES:,}. "
            f"Keep some with --classes, or {advice}."
        )


def refuse_infinite(table: Table, name: str, unparseable: Array) -> None:
    suspects = table.take(unparseable)
    cells = suspects.column(name).coded()
    infinite = cells.spread([bool(_INFINITY.fullmatch(str(cell).strip())) for cell in cells.distinct], bool)
    if infinite.any():
        raise InputError(
            f"The target {shown(name)} is infinite: it has {suspects.example(name, infinite)}. "
            "Correct that row or leave its target empty."
        )


def refuse_unread_numbers(table: Table, name: str, unparseable: Array) -> None:
    """Refuse targets such as "10-20" and "five". Leaving their rows out would hide the most unusual values."""
    if unparseable.any():
        refuse_infinite(table, name, unparseable)
        raise InputError(
            f"The target {shown(name)} holds numbers, but {table.example(name, unparseable)} of {table.title} "
            "cannot be read as one of them. Correct it, or leave its row out with --missing."
        )


def _refuse_words(table: Table, name: str, reading: Reading) -> None:
    if reading.unparseable is not None:
        refuse_infinite(table, name, reading.unparseable)
    if (unusable := np.isnan(reading.values)).any():
        raise InputError(
            f"Regression needs numbers, but the target {shown(name)} has {table.example(name, unusable)} "
            f"of {table.title}."
        )
