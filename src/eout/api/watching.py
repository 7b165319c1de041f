"""The part of `eout.evaluate` that needs no labels: drift and the error to expect, in all and by period."""

import contextlib
from collections.abc import Iterator

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.text import listed
from eout.model.model import Model
from eout.study.data.duplicates import first_occurrences
from eout.study.data.roles import Roles, given_weights, record_columns
from eout.study.evaluation.assess import Json
from eout.study.evaluation.cuts import LEAST_ROWS, MISSING, OTHERS, Cut, column_values
from eout.study.evaluation.drift import FALSE_ALARM
from eout.study.evaluation.monitoring import Monitor, Watched
from eout.table.columns import Column, holds_dates, infer_columns
from eout.table.keys import group_hashes
from eout.table.table import Table

PERIODS_FALSE_ALARM = 0.005  # Over all the periods together.


class Watch:
    """Holds some of the new rows, labelled or not, each record once."""

    def __init__(self, model: Model, table: Table, roles: Roles, time: str | None, context: Context) -> None:
        reference = model.result.get("reference") or {}
        importance = {each["column"]: each["share"] for each in model.result.get("importance", [])}
        table = self.table = _without_duplicates(table, roles)
        known = {column.name: column for column in model.schema.columns}
        self.monitor = Monitor(
            model, reference, importance, frozenset(known.keys() - table.match(list(known)))
        )
        inputs, self.notes = model.parse(table)
        weights = np.ones(table.n_rows) if roles.weight is None else given_weights(table, roles.weight)
        groups = None if roles.group is None else group_hashes(table, roles.group)
        seasons = column_values(table, known[reference["time"]]) if reference.get("time") in known else None
        predicted = model.ensemble.predict(inputs, context)
        self.rows = Watched(
            inputs, predicted, np.maximum(weights / (weights.max() or 1), 1e-100), groups, seasons
        )
        column = _period_column(table, time or roles.time or reference.get("time"), known)
        self.periods = None if column is None else Cut.of(column, column_values(table, column))

    def summary(self) -> Json:
        parts = [part for part in self._parts(self.periods) if part[0] not in (OTHERS, MISSING)]
        periods = [
            {"period": name, **self.monitor.report(rows, PERIODS_FALSE_ALARM / len(parts)), "test": None}
            for name, rows in (parts if len(parts) > 1 else [])
        ]
        time = self.periods.column.name if self.periods and periods else None
        return {**self.monitor.report(self.rows, FALSE_ALARM), "period_column": time, "periods": periods}

    def segments(self, cuts: list[Cut]) -> list[Json]:
        return [
            {
                "column": cut.column.name,
                "segment": name,
                "rows": len(rows.weights),
                **self.monitor.outlook(rows),
            }
            for cut in cuts
            for name, rows in self._parts(cut)
        ]

    def _parts(self, cut: Cut | None) -> Iterator[tuple[str, Watched]]:
        if cut is not None:
            codes = cut.read(self.table)
            for code in np.flatnonzero(np.bincount(codes) >= LEAST_ROWS):
                yield cut.names[code], self.rows.take(np.flatnonzero(codes == code))


def _without_duplicates(table: Table, roles: Roles) -> Table:
    # Without a target, any column can stand last.
    names = record_columns(
        table, roles if roles.target in table.names else _with_target(roles, table.names[-1])
    )
    is_first: Array = first_occurrences(table, names) == np.arange(table.n_rows)
    return table if is_first.all() else table.take(is_first)


def _with_target(roles: Roles, name: str) -> Roles:
    return Roles(name, roles.group, roles.time, roles.weight, (), (), {})


def _period_column(table: Table, name: str | None, known: dict[str, Column]) -> Column | None:
    """Return the column that was named, or else the first that holds dates."""
    if name is None:
        for each in (each for each in table.names if holds_dates(table, each)):
            with contextlib.suppress(InputError):
                if (column := known.get(each) or infer_columns(table, [each], {})[0]).kind == "date":
                    return column
        return None
    column = known.get(name) or infer_columns(table, [name := table.find(name, "--time")], {})[0]
    if column.kind == "id":
        column = infer_columns(table, [name], {name: "number"})[0]
    if column.kind in ("category", "text"):
        raise InputError(f"--time needs a column of dates or numbers, and {name!r} holds labels. Try --by.")
    return None if column.kind == "constant" else column


def alert_reasons(summary: Json) -> list[str]:
    """The latest period counts too, since a long quiet past would hide it."""
    reasons = ["the score is worse than promised"] * (summary["verdict"] == "worse") + _drift_reasons(summary)
    if summary["periods"] and not reasons:
        latest = summary["periods"][-1]
        return [f"{reason} in the latest period ({latest['period']})" for reason in _drift_reasons(latest)]
    return reasons


def _drift_reasons(report: Json) -> list[str]:
    names = [repr(column["column"]) for column in report["drift"] if column["matters"]]
    has_moved = all((report["prediction_drift"] or {}).get(key) for key in ("drifted", "matters"))
    return [f"{listed(names)} drifted"] * bool(names) + ["the predictions drifted"] * bool(has_moved)
