"""From terms to one SELECT. A term that is named, or used twice, becomes a column of an earlier step."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from eout.core.errors import InputError
from eout.model.export.dialects import DIALECTS, SqlDialect
from eout.model.export.pipeline import Pipeline
from eout.model.export.sql_terms import NEUTRAL, ByLevel, SqlTerm, Terms
from eout.model.export.symbols import TooLong, TooWide, Unsuited
from eout.model.model import Model

DENSE_KINDS = {"network": "a neural network", "kernel": "a kernel machine"}
LEAST_SPLIT_BYTES = 30
SUMMANDS = 40  # Longer sums are bracketed in groups, since parsers limit an expression's depth.
BINARY: dict[str, Any] = {
    "add": exp.Add,
    "subtract": exp.Sub,
    "multiply": exp.Mul,
    "divide": exp.Div,
    "less": exp.LT,
    "greater": exp.GT,
    "greater_equal": exp.GTE,
    "equal": exp.EQ,
    "not_equal": exp.NEQ,
    "bitwise_and": exp.And,
    "logical_or": exp.Or,
}
UNARY: dict[str, Any] = {
    "absolute": exp.Abs,
    "exp": exp.Exp,
    "log": exp.Ln,
    "sqrt": exp.Sqrt,
    "floor": exp.Floor,
    "ceil": exp.Ceil,
}
BINDING = {exp.Add: 1, exp.Sub: 1, exp.Mul: 2, exp.Div: 2}


def output_terms(model: Model, level: float, dialect: SqlDialect) -> dict[str, Any]:
    """Return a term for each column that `eout predict` writes after those that it copies."""
    predictors = [part.predictor for member in model.ensemble.members for part in member.parts]
    for kind in sorted({predictor.kind for predictor in predictors} & DENSE_KINDS.keys()):
        raise Unsuited(f"This model holds {DENSE_KINDS[kind]}, whose matrix products do not suit SQL.")
    _require_room(LEAST_SPLIT_BYTES * sum(each.size().get("node", 0) for each in predictors) // 2, dialect)
    outputs = {name: matrix.value for name, matrix in Pipeline(model, Terms()).outputs(level).items()}
    probabilities = zip(model.target.classes, outputs.pop("probabilities", []), strict=True)
    return {name: each for name, (each,) in outputs.items()} | {
        f"p_{label}": each for label, each in probabilities
    }


def _require_room(n_bytes: int, dialect: SqlDialect) -> None:
    if n_bytes > dialect.most_bytes:
        limit = f"the limit for {dialect.title} is {dialect.most_bytes // 10**6} MB"
        raise TooLong(f"This model's query would take {n_bytes / 1e6:,.1f} MB or more, and {limit}.")


def _may_be_decimal(term: SqlTerm) -> bool:
    """Say whether an engine could give a column of nothing but short constants another type than double."""
    values = (*term.arguments[1::2], term.arguments[-1]) if term.operator == "case" else term.arguments
    return term.operator in ("level", "sum") or (
        term.operator == "case" and all(isinstance(each, float) for each in values)
    )


def _inner(term: SqlTerm) -> Iterator[SqlTerm]:
    return (each for each in term.arguments if isinstance(each, SqlTerm))


class Query:
    """`copied` maps the table's columns that are passed through to their names in the output."""

    def __init__(self, outputs: dict[str, Any], copied: dict[str, str]) -> None:
        passed = {name: SqlTerm("column", (column,), column) for column, name in copied.items()}
        self.outputs = passed | outputs
        self.uses: Counter[SqlTerm] = Counter()
        self.step_of: dict[SqlTerm, int] = {}  # Of the terms that become columns.
        self.last_step: dict[SqlTerm, int] = {}
        roots = [each for each in self.outputs.values() if isinstance(each, SqlTerm)]
        self._count(roots)
        self.n_steps = max(map(self._place, roots))
        for root in roots:
            self._mark_uses(root, self.n_steps + 1, is_defined=False)
        for column, step in self.step_of.items():
            self._mark_uses(column, step, is_defined=True)
        self.names, taken = {}, Counter[str]()
        for column in self.step_of:
            stem = (
                re.sub("[^a-z0-9]+", "_", (column.name or f"{column.about} part").lower()).strip("_")[:50]
                or "column"
            )
            taken[stem] += 1
            self.names[column] = (
                ("_" if stem[0].isdigit() else "") + stem + (f"__{taken[stem]}" if taken[stem] > 1 else "")
            )

    def _count(self, waiting: list[SqlTerm]) -> None:
        waiting = list(waiting)
        while waiting:
            self.uses[term := waiting.pop()] += 1
            if self.uses[term] == 1:
                waiting += _inner(term)

    def _is_column(self, term: SqlTerm) -> bool:
        is_truth = term.operator in ("isnan", "label") or (
            term.operator in BINARY and term.operator not in NEUTRAL
        )
        is_truth |= type(term) is ByLevel and term.arguments[2].dtype == bool
        return bool(term.name) or (self.uses[term] > 1 and not is_truth)

    def _place(self, term: SqlTerm) -> int:
        """Return the step after which the term can be worked out, or is itself a column."""
        if term not in self.step_of:
            after = max(map(self._place, _inner(term)), default=0)
            if not self._is_column(term):
                return after
            self.step_of[term] = after + 1
        return self.step_of[term]

    def _mark_uses(self, term: SqlTerm, step: int, is_defined: bool) -> None:
        if term in self.step_of and not is_defined:
            self.last_step[term] = max(step, self.last_step.get(term, 0))
        else:
            for inner in _inner(term):
                self._mark_uses(inner, step, is_defined=False)

    def text(self, table: str, dialect_name: str, renamed: Mapping[str, str] | None = None) -> str:
        """`renamed` gives the columns that this table has under other names."""
        dialect, spell = DIALECTS[dialect_name], _Speller(self.names, dialect_name, table, renamed or {})
        source = ".".join(_quoted(part).sql(dialect_name) for part in table.split("."))
        prefix, steps = "step" + "_" * (1 + table.lower().startswith("step_") * len(table)), []

        def select(columns: list[str], source: str) -> str:
            if len(columns) > dialect.most_columns:
                raise TooWide(
                    f"This model needs {len(columns):,} columns at once, too many for {dialect.title}."
                )
            return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"

        for step in range(1, self.n_steps + 1):
            passed = [
                spell.sql(spell.use(each))
                for each, first in self.step_of.items()
                if first < step < self.last_step[each]
            ]
            columns = [
                spell.column(spell.spell(each), self.names[each], _may_be_decimal(each))
                for each, first in self.step_of.items()
                if first == step
            ]
            query = select(
                [", ".join(passed)] * bool(passed) + columns if len(passed) < SUMMANDS else passed + columns,
                source,
            )
            source = f"{prefix}{step}"
            steps.append(f"{source} AS {'MATERIALIZED ' * dialect.materializes}(\n{query}\n)")
        columns = [
            spell.column(
                spell.use(each),
                name,
                isinstance(each, float) or (each.operator in BINARY and each not in self.names),
            )
            for name, each in self.outputs.items()
        ]
        text = f"WITH {', '.join(steps)}\n" * bool(steps) + f"{select(columns, source)}\n"
        _require_room(len(text.encode()), dialect)
        return text


def _quoted(name: str) -> exp.Identifier:
    if not name or "\0" in name:
        raise InputError(f"SQL cannot hold the name {name!r}.")
    return exp.Identifier(this=name, quoted=True)


def _cast(value: exp.Expression, kind: str) -> exp.Expression:
    return exp.Cast(this=value, to=exp.DataType.build(kind))


class _Speller:
    def __init__(
        self, names: dict[SqlTerm, str], dialect: str, table: str, renamed: Mapping[str, str]
    ) -> None:
        self.names, self.dialect, self.table, self.renamed = names, dialect, table, renamed
        self.sql = partial(sqlglot.Dialect.get_or_raise(dialect).generator().generate, copy=False)

    def column(self, value: Any, name: str, is_cast: bool) -> str:
        """Lay a column out for people: each of its cases, or of its summands, on a line of its own."""
        if isinstance(value, exp.Case):
            lines = [
                f"WHEN {self.sql(each.this)} THEN {self.sql(each.args['true'])}" for each in value.args["ifs"]
            ]
            lines += [f"ELSE {self.sql(value.args['default'])}"] if value.args.get("default") else []
            text = "\n    ".join(["CASE", *lines]) + "\n  END"
        else:
            lines = []
            while isinstance(value, exp.Add):
                value, lines = value.this, [self.sql(value.expression), *lines]
            text = ("\n    + " if len(lines) > 1 else " + ").join([self.sql(value), *lines])
        text = f"CAST({text} AS {self.sql(exp.DataType.build('DOUBLE'))})" if is_cast else text
        return text if text == (alias := self.sql(_quoted(name))) else f"{text} AS {alias}"

    def use(self, value: Any) -> Any:
        if isinstance(value, SqlTerm):
            return exp.Column(this=_quoted(self.names[value])) if value in self.names else self.spell(value)
        if isinstance(value, str | bool):
            return exp.Literal.string(value) if isinstance(value, str) else exp.Boolean(this=value)
        if value != value:
            return exp.Null()
        digits = repr(max(-1e308, min(value, 1e308)))
        # Without an exponent, several engines would read a decimal, whose products can overflow.
        return exp.Literal(this=digits + "e0" * (len(digits) > 8 and "e" not in digits), is_string=False)

    def spell(self, term: SqlTerm) -> Any:
        operator, arguments = term.operator, term.arguments
        if operator in BINARY:
            return self._binary(BINARY[operator], *map(self.use, arguments))
        if operator in UNARY:
            return UNARY[operator](this=self.use(arguments[0]))
        match operator:
            case "case":
                *branches, otherwise = map(self.use, arguments)
                return self._case(list(zip(branches[::2], branches[1::2], strict=True)), otherwise)
            case "level":
                return self._by_level(*arguments)
            case "isnan":
                return exp.Is(this=_bracketed(self.use(arguments[0])), expression=exp.Null())
            case "in":
                return self._among(arguments[0], arguments[1:])
            case "sum":
                return self._in_groups(
                    list(map(self.use, arguments)), lambda terms: reduce(self._plus, terms)
                )
            case "greatest":
                return self._in_groups(list(map(self.use, arguments)), _greatest)
            case "label":
                return exp.convert(arguments[0])
            case "numeral":
                trimmed = self.use(arguments[0])
                for character in "0.":
                    trimmed = exp.Trim(this=trimmed, expression=self.use(character), position="TRAILING")
                has_point = exp.Like(this=self.use(arguments[0]), expression=self.use("%.%"))
                return self._case([(has_point, trimmed)], self.use(arguments[0]))
        # SQLite takes a quoted name that no column has for a string, unless it is qualified.
        table = _quoted(self.table.rpartition(".")[2]) if self.dialect == "sqlite" else None
        column = exp.Column(this=_quoted(self.renamed.get(arguments[0], arguments[0])), table=table)
        return self._read(operator, column, *arguments[1:])

    def _read(self, kind: str, column: exp.Column, part: str = "") -> Any:
        if kind == "text":
            return exp.Trim(this=exp.Coalesce(this=_cast(column, "TEXT"), expressions=[self.use("")]))
        if kind == "date":
            dialect = DIALECTS[self.dialect]
            field = dict(zip(("month", "day of month", "day of year"), dialect.fields, strict=True)).get(part)
            read: Any = sqlglot.parse_one(
                dialect.extract.format(field) if field else dialect.seconds, self.dialect
            )
            for each in [each for each in read.find_all(exp.Column) if each.name == "x"]:
                each.replace(column.copy())
            return _cast(read, "DOUBLE")
        if kind == "number" and self.dialect == "sqlite":  # It would read an empty or any other text as 0.
            return self._case(
                [
                    (
                        exp.EQ(this=_cast(column.copy(), "DOUBLE"), expression=column.copy()),
                        _cast(column, "DOUBLE"),
                    )
                ],
                exp.Null(),
            )
        return _cast(column, "DOUBLE") if kind == "number" else column

    def _binary(self, kind: Any, left: Any, right: Any) -> Any:
        binding = BINDING.get(kind, 0)
        left = exp.Paren(this=left) if BINDING.get(type(left), 3) < binding else left
        right = exp.Paren(this=right) if BINDING.get(type(right), 3) <= binding else right
        return kind(this=left, expression=right)

    def _plus(self, left: Any, right: Any) -> Any:
        return self._binary(exp.Add, left, right)

    def _in_groups(self, terms: list[Any], combine: Any) -> Any:
        while len(terms) > SUMMANDS:
            terms = [_bracketed(combine(terms[at : at + SUMMANDS])) for at in range(0, len(terms), SUMMANDS)]
        return combine(terms)

    def _case(self, branches: Sequence[tuple[Any, Any]], otherwise: Any) -> Any:
        ifs = [exp.If(this=condition, true=value) for condition, value in branches]
        return exp.Case(ifs=ifs, default=None if isinstance(otherwise, exp.Null) else otherwise)

    def _among(self, label: SqlTerm, labels: Sequence[str]) -> Any:
        if len(labels) == 1:
            return exp.EQ(this=self.use(label), expression=self.use(labels[0]))
        return exp.In(this=self.use(label), expressions=list(map(self.use, labels)))

    def _by_level(self, label: SqlTerm, labels: Sequence[str], values: Any) -> Any:
        """The first value is that of unseen labels."""
        groups: dict[Any, list[str]] = {}
        for text, value in zip(labels, values[1:].tolist(), strict=True):
            if not np.array_equal(value, values[0], equal_nan=True):
                groups.setdefault(value if value == value else np.nan, []).append(text)
        if values.dtype == bool:
            among = self._among(label, *groups.values())
            return exp.Not(this=exp.Paren(this=among)) if values[0] else among
        return self._case(
            [(self._among(label, each), self.use(value)) for value, each in groups.items()],
            self.use(float(values[0])),
        )


def _bracketed(value: Any) -> Any:
    return exp.Paren(this=value) if type(value) in BINDING else value


def _greatest(values: list[Any]) -> Any:
    return exp.Greatest(this=values[0], expressions=values[1:]) if values[1:] else values[0]
