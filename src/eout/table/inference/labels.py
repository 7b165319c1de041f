"""A column as labels: merging spellings of one label, and finding a cell among the known ones."""

import datetime
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property

import numpy as np

from eout.core.arrays import Array
from eout.core.text import listed
from eout.table.cells import Cell, Coded, shown
from eout.table.inference.missing import is_missing, is_missing_number, na_is_a_code
from eout.table.inference.moments import read_moment
from eout.table.inference.numerals import read_numeral
from eout.table.names import tidy

MISSING, UNSEEN = -1, -2
TRUTH_WORDS = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
_WHOLE_WITH_ZEROS = re.compile(r"(-?[0-9]+)\.0{1,2}")


def label_text(cell: Cell) -> str:
    """Return a cell as a label, the same from every file format; "" if it is missing."""
    if isinstance(cell, str):
        if is_missing(cell):
            return ""
        text = tidy(cell)
        whole = text.endswith("0") and _WHOLE_WITH_ZEROS.fullmatch(text)
        return whole[1] if whole else text
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e22:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return "" if cell is None else str(cell)


def label_key(label: str) -> str:
    """Return what all spellings of a label share. One letter keeps its case, as codes such as m and M do."""
    label = unicodedata.normalize("NFKC", label)
    return label.casefold() if len(label) > 1 else label


def learn_labels(cells: Coded) -> tuple[dict[str, int], list[str]]:
    """Return how many rows have each label, under its commonest spelling and in order, and any notes."""
    spellings: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for cell, count in zip(cells.distinct, cells.counts().tolist(), strict=True):
        if label := label_text(cell):
            group = spellings[label_key(label)]
            spelling = cell if isinstance(cell, str) and tidy(cell) == label else label
            group[spelling] = group.get(spelling, 0) + count
    groups = [spellings[key] for key in sorted(spellings)]
    rows, merged = {}, []
    for group in _split_by_case(groups):
        commonest, *others = sorted(group, key=lambda spelling: (-group[spelling], spelling))
        rows[tidy(commonest)] = sum(group.values())
        merged += [f"{other[:60]!r} as {shown(commonest)}" for other in others]
    return rows, [f"spellings were merged, reading {listed(merged, 3)}"] if merged else []


def _split_by_case(groups: list[dict[str, int]]) -> Iterator[dict[str, int]]:
    """Yield each label's spellings. Those of one key are different labels if two are common, as AA and Aa are."""
    common = {
        index: forms for index, group in enumerate(groups) if len(group) > 1 and (forms := _common(group))
    }
    words = {index for index, forms in common.items() if _are_one_word(forms)}
    for index, group in enumerate(groups):
        # Male and male beside Female and female are two ways of typing, not four labels.
        if index not in common or (index in words and len(words) > 1):
            yield group
            continue
        for form in sorted(set(map(_cased, group))):
            yield {spelling: count for spelling, count in group.items() if _cased(spelling) == form}


def _cased(spelling: str) -> str:
    return unicodedata.normalize("NFKC", tidy(spelling))


def _common(group: dict[str, int]) -> list[str]:
    """Return the letter cases in which a label is common, if there are several."""
    rows: Counter[str] = Counter()
    for spelling, count in group.items():
        rows[_cased(spelling)] += count
    forms = [form for form, count in rows.items() if count >= max(5, 0.1 * rows.total())]
    return forms if len(forms) > 1 and forms[0].lower() not in TRUTH_WORDS else []


def _are_one_word(forms: list[str]) -> bool:
    text = forms[0].lower()
    usual = {text, text.upper(), text.title(), text.capitalize()}
    return len(set(text)) > 2 and not any(map(str.isdigit, text)) and usual.issuperset(forms)


class Levels:
    """The labels that training saw, ready to be looked up by spelling or by meaning."""

    def __init__(self, labels: Sequence[str], *, had_gaps: bool = True) -> None:
        self.labels = labels
        self.by_spelling = {label: index for index, label in enumerate(labels)}
        # Where "NA" was the only sign of a missing value, an empty cell is that value as another program saves it.
        na_was_missing = not had_gaps and "NA" in self.by_spelling and not na_is_a_code(labels)
        self.missing = self.by_spelling["NA"] if na_was_missing else MISSING

    @cached_property
    def by_key(self) -> dict[str, int]:
        """Labels that differ only in letter case are found only as they are spelled."""
        found: dict[str, int] = {}
        for index, label in enumerate(self.labels):
            key = label_key(label)
            found[key] = UNSEEN if key in found else index
        return found

    @cached_property
    def by_case(self) -> dict[str, int]:
        return {_cased(label): index for index, label in enumerate(self.labels)}

    @cached_property
    def by_meaning(self) -> dict[Hashable, int]:
        meanings = [self._meaning(label) for label in self.labels]
        counts = Counter(meanings)
        return {meaning: index for index, meaning in enumerate(meanings) if counts[meaning] == 1}

    @cached_property
    def are_truths(self) -> bool:
        truths = {
            TRUTH_WORDS.get(label.lower(), {"0": 0.0, "1": 1.0}.get(label)) for label in self.labels[:3]
        }
        return truths == {0.0, 1.0} and len(self.labels) == 2

    def encode(self, cells: Coded) -> Array:
        return cells.spread([self.position(cell) for cell in cells.distinct], np.int32)

    def position(self, cell: Cell) -> int:
        if cell in self.by_spelling:
            return self.by_spelling[cell]  # type: ignore[index]
        label = label_text(cell)
        if not label:
            return self.missing
        if (index := self.by_key.get(label_key(label))) is not None:
            return self.by_case.get(_cased(label), UNSEEN) if index == UNSEEN else index
        return self.missing if is_missing_number(label) else self.by_meaning.get(self._meaning(label), UNSEEN)

    def _meaning(self, label: str) -> Hashable:
        """Return what survives when a spreadsheet saves 007 as 7, True as 1, or a date in its own way."""
        if self.are_truths and label.lower() in TRUTH_WORDS:
            return TRUTH_WORDS[label.lower()]
        if (numeral := read_numeral(label)) and not numeral.unit and abs(numeral.value(".")) < 2**53:
            return numeral.value(".")
        if moment := read_moment(label):
            readings = {seconds for seconds in moment[:2] if seconds == seconds}
            if len(readings) == 1:
                return ("date", readings.pop())
        return label_key(label.removesuffix("."))
