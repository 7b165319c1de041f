"""The search for a few columns that nearly settle the target. It fits no model, so it is cheap."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.text import percent
from eout.study.checks.association import MOST_LEVELS, Response
from eout.study.checks.exact_leaks import whole_columns
from eout.study.data.problem import Problem

# A score is too good when no more than this share of a blind guess's error is left.
TOO_GOOD_FOR_NUMBERS = 0.06
TOO_GOOD_FOR_CLASSES = 0.12
LUCKY_ROWS = 6  # The best of many tries sorts a few more rows into their classes than it deserves to.
SHARP = 0.01  # Measurements that are made apart from each other leave more.
# A yes-or-no fact gives a class away at this odds ratio, which a copy with 8% of its values flipped has.
TELLING_ODDS = 120
TELLING_AUC = 0.96  # The same for a number: how often a marked row lies beyond an unmarked one.
LEAST_ROWS = 8  # Of a class, and of a fact.
SHORTLIST = 8  # The columns of which all pairs are tried.
MOST_SHORTLISTED_FROM = 400
OPERATIONS = {"-": np.subtract, "+": np.add, "*": np.multiply, "/": np.divide}


class Suspect(NamedTuple):
    columns: tuple[str, ...]
    evidence: str  # A sentence, less its full stop.
    share_left: float
    is_fact: bool = False  # Whether a yes-or-no fact tells, rather than a value.
    is_blank: bool = False  # Whether the fact is that a cell is empty, or an amount is 0.
    label: int | None = None  # The class that the fact marks.
    word: int | None = None  # The fact's position among the words.


class Formula(NamedTuple):
    columns: tuple[str, ...]
    text: str
    values: Array
    share_left: float
    left_by_parts: float = 1.0  # The share that its parts leave when they are not joined.


@dataclass(frozen=True)
class Search:
    problem: Problem  # A sample, in random order.
    target: str
    labels: tuple[object, ...]
    clocks: set[str]
    context: Context

    @cached_property
    def response(self) -> Response:
        return Response.of(self.problem.y, is_ordered=not self.problem.n_classes)

    @cached_property
    def is_ordered(self) -> dict[str, bool]:
        return {name: is_ordered for name, _, is_ordered in whole_columns(self.problem)}

    @cached_property
    def columns(self) -> dict[str, Formula]:
        return {
            name: Formula((name,), repr(name), values, self._share_left(values))
            for name, values, _ in whole_columns(self.problem)
        }

    def suspects(self) -> list[Suspect]:
        """Return each column, formula and fact that is too good, the strongest first."""
        singles = [column for name, column in self.columns.items() if name not in self.clocks]
        formulas = list(self._formulas())
        found = [
            Suspect(
                formula.columns,
                f"{formula.text} alone removes {percent(1 - formula.share_left)} of the error in guessing "
                f"{self.target!r}",
                formula.share_left,
            )
            for formula in (*singles, *formulas)
            if self._is_too_good(formula)
        ]
        return sorted([*found, *self._telling_facts(formulas)], key=lambda suspect: suspect.share_left)

    def stand_ins(self, name: str) -> list[str]:
        """Return the columns that restate this one, as a grade does a sub-grade, and so would hide its loss."""
        found = []
        for other, column in self.columns.items():
            if other != name and other not in self.clocks and column.share_left < 0.5:
                own = Response.of(column.values, self.is_ordered[other])
                if own.share_left(self.columns[name].values) < max(SHARP, own.share_left(self.problem.y) / 4):
                    found.append(other)
        return found

    def _is_too_good(self, formula: Formula) -> bool:
        """Judge a column against a blind guess, and a formula against its own parts."""
        if not self.problem.n_classes:
            return formula.share_left <= TOO_GOOD_FOR_NUMBERS * formula.left_by_parts
        luck = LUCKY_ROWS / len(self.problem)
        return formula.share_left + luck <= TOO_GOOD_FOR_CLASSES * formula.left_by_parts

    def _share_left(self, values: Array) -> float:
        self.context.check()
        known = ~np.isnan(values)
        if len(values) / 2 <= known.sum() < len(values) and not self.problem.n_classes:
            return self.response.take(known).share_left(values[known])
        return self.response.share_left(values)

    def _formulas(self) -> Iterator[Formula]:
        """Yield two columns joined by each operation, and then the most promising joined to a third."""
        names, pairs = self._shortlist()
        formulas = [
            self._joined(self.columns[first], sign, self.columns[second])
            for first, second in pairs
            for sign in ("-" if {first, second} & self._dates else OPERATIONS)
            if (first in self._dates) == (second in self._dates)
        ]
        yield from formulas
        if any(map(self._is_too_good, formulas)):
            return
        formulas.sort(key=lambda formula: formula.share_left)
        for pair in (formula for formula in formulas[:3] if formula.share_left < 0.5):
            bracketed = pair._replace(text=f"({pair.text})")
            for name, sign in itertools.product(names, OPERATIONS):
                if name not in pair.columns and name not in self._dates:
                    yield self._joined(bracketed, sign, self.columns[name])

    @cached_property
    def _dates(self) -> set[str]:
        return {column.name for column in self.problem.schema.columns if column.kind == "date"}

    @np.errstate(all="ignore")
    def _joined(self, first: Formula, sign: str, second: Formula) -> Formula:
        values = OPERATIONS[sign](first.values, second.values)
        left, parts = self._share_left(values), np.minimum([first.share_left, second.share_left], 1)
        # Two honest measurements of a class multiply their evidence, with no formula behind it.
        apart = parts.prod() if self.problem.n_classes else parts.min()
        text = f"{first.text} {sign} {second.text}"
        return Formula(first.columns + second.columns, text, values, left, float(apart))

    def _shortlist(self) -> tuple[list[str], list[tuple[str, str]]]:
        """Return the numbers that a line leans on most, and the pairs to try.

        A sum or difference shows in a line through the values, and a product or ratio in one through their
        logarithms. Columns that follow each other closely are tried too: only their gap may tell.
        """
        names = [
            name
            for name, column in self.columns.items()
            if self.is_ordered[name] and len(np.unique(column.values)) > 2
        ][:MOST_SHORTLISTED_FROM]
        if len(names) <= SHORTLIST:
            return names, list(itertools.combinations(names, 2))
        X, y = np.column_stack([self.columns[name].values for name in names]), self.problem.y
        Y = np.eye(self.problem.n_classes)[y] if self.problem.n_classes else y[:, None]
        places = []
        for scale in _standardised, _standardised_logs:
            Z = scale(X)
            gram = Z.T @ Z
            inverse = np.linalg.inv(gram + 1e-6 * np.eye(len(names)))
            loss_without = ((inverse @ (Z.T @ scale(Y))) ** 2).sum(axis=1) / inverse.diagonal()
            places.append(np.argsort(np.argsort(-loss_without)))
        best = np.sort(np.argsort(np.min(places, axis=0), kind="stable")[:SHORTLIST])
        closest = np.unravel_index(np.argsort(-np.triu(gram, 1), axis=None)[:SHORTLIST], gram.shape)
        pairs = sorted({*itertools.combinations(best, 2), *zip(*closest, strict=True)})
        return [names[i] for i in best], [(names[i], names[j]) for i, j in pairs if i < j]

    def _telling_facts(self, formulas: list[Formula]) -> Iterator[Suspect]:
        """Yield the yes-or-no facts about a row that all but mark out a class, or the high or low values."""
        schema, words = self.problem.schema, self.problem.inputs.words
        for name in dict.fromkeys(source.column for source in schema.words):
            is_empty = ~words[:, schema.comes_from({name})[2]].any(axis=1)
            yield from self._if_telling((name,), f"{name!r} is empty", np.asarray(is_empty), is_gap=True)
        for position, (name, word) in enumerate(schema.words):
            for suspect in self._if_telling((name,), f"{name!r} has the word {word!r}", words[:, position]):
                yield suspect._replace(word=position)
        for name, column in self.columns.items():
            yield from self._if_telling((name,), f"{name!r} is empty", np.isnan(column.values), is_gap=True)
            if self.problem.n_classes and name not in self.clocks:
                yield from self._telling_values(name)
        for formula in formulas if self.problem.n_classes else []:
            is_difference = formula.text == " - ".join(map(repr, formula.columns))
            if is_difference and formula.left_by_parts > max(0.5, formula.share_left):
                for text, marks in ("is 0", formula.values == 0), ("is above 0", formula.values > 0):
                    yield from self._if_telling(formula.columns, f"{formula.text} {text}", marks)

    def _telling_values(self, name: str) -> Iterator[Suspect]:
        values, y = self.columns[name].values, self.problem.y
        distinct, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
        usual = distinct[sizes.argmax()]
        if not np.isnan(usual):
            text = f"is {usual:g}" if self.is_ordered[name] else "has its commonest value"
            is_zero = bool(self.is_ordered[name] and usual == 0 and len(distinct) > 2)
            for suspect in self._if_telling((name,), f"{name!r} {text}", values == usual):
                yield suspect._replace(is_blank=is_zero)
        if not self.is_ordered[name] and 2 < len(distinct) <= MOST_LEVELS:
            half = np.arange(len(y)) % 2  # Each half of the rows says which levels count in the other.
            for label in self._main_classes:
                votes = np.bincount(2 * levels + half, np.where(y == label, 1, -1), 2 * len(distinct))
                marks = votes[2 * levels + 1 - half] > 0
                yield from self._if_telling((name,), f"{name!r} has one of certain values", marks)

    @cached_property
    def _class_sizes(self) -> Array:
        return np.bincount(self.problem.y, minlength=self.problem.n_classes)

    @cached_property
    def _counted_classes(self) -> Array:
        return np.flatnonzero(
            np.minimum(self._class_sizes, len(self.problem) - self._class_sizes) >= LEAST_ROWS
        )

    @cached_property
    def _main_classes(self) -> Array:
        """The classes on which much of the score rests. One of many often has a mark of its own."""
        errors = self._class_sizes * (len(self.problem) - self._class_sizes)
        return np.intersect1d(self._counted_classes, np.flatnonzero(errors >= errors.sum() / 5))

    def _if_telling(
        self, columns: tuple[str, ...], fact: str, marks: Array, is_gap: bool = False
    ) -> Iterator[Suspect]:
        y, n_marked = self.response.y, np.count_nonzero(marks)
        if min(n_marked, len(y) - n_marked) < LEAST_ROWS:
            return
        if not self.problem.n_classes:
            auc = 0.5 + abs(float(y[marks].mean() - y[~marks].mean()))
            if auc >= TELLING_AUC and (is_gap or n_marked >= len(y) / 10):
                evidence = f"Whether {fact} all but parts the high values of {self.target!r} from the low"
                yield Suspect(
                    columns, evidence, self.response.share_left(marks), is_fact=True, is_blank=is_gap
                )
            return
        labels = self._counted_classes if is_gap else self._main_classes
        sizes, marked = (
            self._class_sizes[labels],
            np.bincount(self.problem.y[marks], minlength=len(self.labels)),
        )
        rest = len(y) - sizes
        for hits, n_side, holds in (
            (marked[labels], n_marked, True),
            (sizes - marked[labels], len(y) - n_marked, False),
        ):
            strays = n_side - hits
            covered, astray = hits / sizes, strays / rest
            odds = (hits + 0.5) * (rest - strays + 0.5) / ((strays + 0.5) * (sizes - hits + 0.5))
            # A date of leaving is filled in for many who left, and for nobody else. But it is no news that
            # some fact rules out a rare class, so the class that is marked must not be nearly everyone.
            is_one_sided = (covered >= (0.3 if is_gap else 0.5)) & (sizes <= 0.75 * len(y)) & (astray < 0.1)
            for i in np.flatnonzero((odds >= TELLING_ODDS) & (is_one_sided | (covered - astray >= 0.85))):
                shares = (covered[i], astray[i]) if holds else (1 - covered[i], 1 - astray[i])
                evidence = (
                    f"{fact} in {percent(shares[0])} of the rows where {self.target!r} is "
                    f"{self.labels[labels[i]]!r}, and in {percent(shares[1])} of the others"
                )
                left = Response.of(self.problem.y == labels[i], is_ordered=False).share_left(marks)
                yield Suspect(columns, evidence, left, is_fact=True, is_blank=is_gap, label=int(labels[i]))


@np.errstate(all="ignore")
def _standardised(X: Array) -> Array:
    """Return columns of mean 0 and length 1, with missing values at the mean."""
    known = np.isfinite(X)
    X = np.where(known, X, 0)
    centred = np.where(known, X - X.sum(axis=0) / known.sum(axis=0), 0)
    return np.nan_to_num(centred / np.linalg.norm(centred, axis=0), posinf=0, neginf=0)


@np.errstate(all="ignore")
def _standardised_logs(X: Array) -> Array:
    sizes = np.abs(X)
    return _standardised(np.log(sizes + 0.01 * np.nan_to_num(sizes).mean(axis=0)))
