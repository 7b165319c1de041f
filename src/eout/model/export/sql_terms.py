"""The SQL backend. A matrix's value is a list of terms, one for each column, which `sql_query` then spells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.learners.additive.axes import LINES, STEPS, Axis
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.trees.flat import CATEGORY, MISSING_RIGHT
from eout.learners.trees.predict.predictor import TreePredictor
from eout.model.export.reading import without_trailing_zeros
from eout.model.export.splits import ScalarTrees, rightward_codes, scalar_trees
from eout.model.export.symbols import Backend, Matrix, width_of
from eout.table.columns import Column
from eout.table.inference.labels import MISSING, UNSEEN

# x * this - (x * this - x) is x rounded to float32 (Veltkamp), which several engines have no type for.
SPLITTER = 2.0**29 + 1
HUGE = 1e30
NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
FUNCTIONS = {"float32": lambda values: np.float32(values).astype(np.float64)}


@dataclass(eq=False, slots=True)
class SqlTerm:
    """An operator and its arguments: other terms, floats, or labels. A "case" has conditions and values in turn."""

    operator: str
    arguments: tuple[Any, ...]
    name: str = ""  # With one, it becomes a column of its own.
    about: str = ""  # The name of the input that it follows from.
    span: tuple[float, float] = (-HUGE, HUGE)  # Bounds beyond these need not be spelled.


class ByLevel(SqlTerm):
    """A function of one category: its arguments are the label's term, its labels, and a value for each."""


def term(operator: str, *arguments: Any) -> Any:
    """Return the term, or its value where that follows from constants and a single category."""
    terms = [each for each in arguments if isinstance(each, SqlTerm)]
    if all(isinstance(each, ByLevel) and each.arguments[0] is terms[0].arguments[0] for each in terms):
        with np.errstate(all="ignore"):
            given = (each.arguments[2] if isinstance(each, SqlTerm) else each for each in arguments)
            values: Any = (FUNCTIONS.get(operator) or getattr(np, operator))(*given)
        return _by_level(terms[0], values) if terms else values.item()
    first, last = arguments[0], arguments[-1]
    if operator == "where":
        chosen = case([(first, arguments[1])], last)
        if isinstance(arguments[1], SqlTerm) and isinstance(last, float) and np.isnan(last):
            chosen.span = arguments[1].span
        return chosen
    if operator == "clip":
        low, high = max(arguments[1], first.span[0]), min(last, first.span[1])
        beyond = ("less", low, first.span[0]), ("greater", high, first.span[1])
        clipped = case(
            [(term(side, first, bound), bound) for side, bound, own in beyond if bound != own], first
        )
        clipped.span = low, high
        return clipped
    if operator in NEUTRAL and isinstance(last, float) and last == NEUTRAL[operator]:
        return first
    if operator in ("add", "multiply") and isinstance(first, float) and first == NEUTRAL[operator]:
        return last
    if operator == "subtract" and isinstance(last, float) and last < 0:
        return term("add", first, -last)
    if operator == "float32":
        rounded = term(
            "subtract",
            term("multiply", first, SPLITTER),
            SqlTerm("subtract", (term("multiply", first, SPLITTER), first)),
        )
        rounded.name = f"{first.about} float32"
        return rounded
    return SqlTerm(operator, arguments, about=terms[0].about)


def _by_level(like: SqlTerm, values: Array) -> Any:
    is_constant = len(np.unique(values)) == 1
    return (
        values[0].item() if is_constant else ByLevel("level", (*like.arguments[:2], values), about=like.about)
    )


def case(branches: Sequence[tuple[Any, Any]], otherwise: Any) -> Any:
    arguments: list[Any] = []
    for condition, value in branches:
        if condition is True:
            otherwise = value
            break
        arguments += [] if condition is False else [condition, value]
    if not arguments:
        return otherwise
    is_chain = isinstance(otherwise, SqlTerm) and otherwise.operator == "case" and not otherwise.name
    return SqlTerm(
        "case", (*arguments, *(otherwise.arguments if is_chain else [otherwise])), about=arguments[0].about
    )


def total(terms: Sequence[Any]) -> Any:
    """Add terms up. Those that follow from one category become one."""
    merged: dict[Any, Any] = {}
    for each in terms:
        key = (
            None
            if isinstance(each, float)
            else id(each.arguments[0] if type(each) is ByLevel and not each.name else each)
        )
        merged[key] = term("add", merged[key], each) if key in merged else each
    summands = [each for each in merged.values() if isinstance(each, SqlTerm) or each]
    return SqlTerm("sum", tuple(summands)) if len(summands) > 1 else (summands or [0.0])[0]


def at_least(values: Any, cut: float) -> Any:
    """Compare float32 values with the shortest number that parts them as `cut` does."""
    high = np.float32(cut)
    high = high if float(high) >= cut else np.nextafter(high, np.float32(np.inf))
    low = float(np.nextafter(high, np.float32(-np.inf)))
    tries = (
        float(f"{near:.{digits}g}")
        for digits in range(1, 18)
        for near in (float(high), (low + float(high)) / 2)
    )
    return term("greater_equal", values, next((each for each in tries if low < each <= float(high)), cut))


class Terms(Backend):
    def _matrix(self, terms: Sequence[Any]) -> Matrix:
        return Matrix(self, list(terms), len(terms))

    def number(self, column: Column) -> Matrix:
        return self._matrix([SqlTerm("number", (column.name,), f"{column.name} given", column.name)])

    def date(self, column: Column) -> dict[str, Matrix]:
        parts = ("", "month", "day of month", "day of year")
        return {
            part: self._matrix([SqlTerm("date", (column.name, part), f"{column.name} {part}", column.name)])
            for part in parts
        }

    def category(self, column: Column, spellings: dict[str, int]) -> Matrix:
        labels, text = (
            ("", *column.levels),
            SqlTerm("text", (column.name,), f"{column.name} given", column.name),
        )
        numerals = {without_trailing_zeros(label) for label in column.levels if NUMERAL.fullmatch(label)}
        if len(numerals) == len(column.levels):  # A decimal column spells 2 as 2.00.
            text = SqlTerm("numeral", (text,), f"{column.name} trimmed", column.name)
            spellings = {without_trailing_zeros(spelling): code for spelling, code in spellings.items()}
        others: dict[str, list[str]] = {}
        for spelling, code in spellings.items():
            if spelling != labels[code + 1] and spelling == spelling.strip():
                others.setdefault(labels[code + 1], []).append(spelling)
        label = case(
            [(SqlTerm("in", (text, *each), about=column.name), usual) for usual, each in others.items()], text
        )
        label.name, codes = column.name, np.array([UNSEEN, MISSING, *range(len(column.levels))], float)
        return self._matrix([ByLevel("level", (label, labels, codes), about=column.name)])

    def constant(self, values: Array) -> Matrix:
        return self._matrix(values.tolist())

    def apply(self, function: str, *arguments: Any) -> Matrix:
        width = width_of(arguments)
        columns = (
            each.value if isinstance(each, Matrix) else np.ravel(each).astype(float).tolist()
            for each in arguments
        )
        widened = (each * width if len(each) == 1 else each for each in columns)
        return self._matrix(list(map(partial(term, function), *widened)))

    def take(self, matrix: Matrix, columns: Array) -> Matrix:
        return self._matrix([matrix.value[column] for column in columns])

    def join(self, matrices: Sequence[Matrix]) -> Matrix:
        return self._matrix([each for matrix in matrices for each in matrix.value])

    def matmul(self, matrix: Matrix, weights: Array) -> Matrix:
        return self._matrix(
            [
                total(
                    [
                        term("multiply", weight, each)
                        for weight, each in zip(column, matrix.value, strict=True)
                        if weight
                    ]
                )
                for column in weights.T.tolist()
            ]
        )

    def largest(self, matrix: Matrix) -> Matrix:
        return self._matrix([SqlTerm("greatest", tuple(matrix.value))]) if matrix.width > 1 else matrix

    def look_up(self, table: Array, positions: Matrix) -> Matrix:
        return self._matrix(
            [
                _by_level(each, table[each.arguments[2].astype(int)])
                if isinstance(each, SqlTerm)
                else float(table[int(each)])
                for each in positions.value
            ]
        )

    def match(self, matrix: Matrix, keys: Array, values: Array) -> Matrix:
        found = [_keyed(matrix.value, keys, column) for column in values.T]
        return self.name(
            self._matrix(found),
            [" by ".join(["statistic", *(each.about for each in matrix.value)])] * len(found),
        )

    def interpolate(self, values: Matrix, knots: Array, heights: Array) -> Matrix:
        return self._matrix([_lines(values.value[0], knots.tolist(), heights.tolist())])

    def best_label(self, merits: Matrix, labels: Sequence[Any]) -> Matrix:
        best = merits[1] if merits.width == 2 else self.largest(merits)
        *names, last = (SqlTerm("label", (label,)) for label in labels)
        return self._matrix([case(list(zip((merits >= best).value, names, strict=False)), last)])

    def name(self, matrix: Matrix, names: Sequence[str]) -> Matrix:
        for each, name in zip(matrix.value, names, strict=True):
            if isinstance(each, SqlTerm):
                each.name = each.about = name
        return matrix

    def trees(self, predictor: TreePredictor, X: Matrix) -> Matrix:
        return self._matrix(
            [
                total(
                    [forest.baseline, *(_tree(predictor, forest, root, X.value)[0] for root in forest.roots)]
                )
                for forest in scalar_trees(predictor)
            ]
        )

    def additive(self, predictor: AdditivePredictor, X: Matrix) -> Matrix:
        scores = []
        for output, intercept in enumerate(predictor.intercept.tolist()):
            points = [_entry(table[..., output], axes, X.value) for axes, table in predictor.terms]
            for each, (axes, _) in zip(points, predictor.terms, strict=True):
                if isinstance(each, SqlTerm):
                    each.name = "points for " + " and ".join(
                        getattr(X.value[axis.feature], "about", "") for axis in axes
                    )
            scores.append(total([intercept, *points]))
        return self._matrix(scores)


def _tree(predictor: TreePredictor, forest: ScalarTrees, at: int, X: Sequence[Any]) -> tuple[Any, int]:
    """Return a subtree and its number of leaves. The larger side goes under ELSE, which needs no nesting."""
    if at < 0:
        return float(f"{forest.leaves[~at]:.12g}"), 1
    (left, n_left), (right, n_right) = (
        _tree(predictor, forest, side[at], X) for side in (forest.left, forest.right)
    )
    split, asks_right = forest.splits[at], n_right <= n_left
    values = X[split["feature"]]
    if split["rule"] == CATEGORY:
        others_go_right, codes = rightward_codes(predictor, split)
        condition = _among(values, codes, is_inverted=others_go_right == asks_right)
    else:
        condition = at_least(values, np.nextafter(split["threshold"], np.inf))
        if not asks_right:
            condition = (
                term("less", *condition.arguments)
                if type(condition) is SqlTerm
                else term("logical_not", condition)
            )
        takes_missing = (split["rule"] == MISSING_RIGHT) == asks_right
        if type(condition) is SqlTerm:
            condition = (
                SqlTerm("logical_or", (term("isnan", values), condition), about=values.about)
                if takes_missing
                else condition
            )
        else:
            condition = term("where", term("isnan", values), bool(takes_missing), condition)
    return case([(condition, right if asks_right else left)], left if asks_right else right), n_left + n_right


def _keyed(inputs: Sequence[Any], keys: Array, values: Array) -> Any:
    if not inputs or not len(keys):
        return float(values.sum())
    first, branches = inputs[0], []
    for key in np.unique(keys[:, 0]).tolist():
        own = np.isnan(keys[:, 0]) if key != key else keys[:, 0] == key
        condition = term("isnan", first) if key != key else term("equal", first, key)
        branches.append((condition, _keyed(inputs[1:], keys[own, 1:], values[own])))
    return case(branches, 0.0)


def _among(values: Any, codes: Array, is_inverted: bool = False) -> Any:
    if isinstance(values, float):
        return (values in codes) != is_inverted
    return _by_level(values, np.isin(values.arguments[2], codes) != is_inverted)


def _entry(table: Array, axes: Sequence[Axis], X: Sequence[Any]) -> Any:
    """Return the entry of an additive model's table."""
    if not axes:
        return float(table)
    axis, values = axes[0], X[axes[0].feature]

    def entry(cell: int) -> Any:
        return _entry(table[cell], axes[1:], X)

    if axis.kind in (STEPS, LINES):
        if axis.kind == LINES:
            known = _lines(values, axis.points.tolist(), list(map(entry, axis.cells)))
        else:
            changes = [n for n in range(len(axis.points)) if not np.array_equal(table[n + 1], table[n + 2])]
            known = case(
                [(at_least(values, axis.points[n]), entry(n + 2)) for n in reversed(changes)], entry(1)
            )
        return case([(term("isnan", values), entry(0))], known)
    if len(axes) == 1 and isinstance(values, SqlTerm):
        return _by_level(values, table[axis.locate(values.arguments[2])[0]])
    return case(
        [(_among(values, axis.points[axis.cells == cell]), entry(cell)) for cell in np.unique(axis.cells)],
        entry(0),
    )


def _lines(values: Any, knots: Sequence[float], heights: Sequence[Any]) -> Any:
    branches = [(term("less", values, knots[0]), heights[0])]
    for start, end, low, high in zip(knots, knots[1:], heights, heights[1:], strict=False):
        if end > start:
            slope = term("divide", term("subtract", high, low), end - start)
            slope = float(f"{slope:.12g}") if isinstance(slope, float) else slope
            rise = term("multiply", slope, term("subtract", values, start)) if slope else 0.0
            branches.append((term("less", values, end), term("add", low, rise)))
    return case(branches, heights[-1])
