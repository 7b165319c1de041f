"""What a model of rows in time adds to the manifest: its series and their states, or its damping."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from eout.core.arrays import Array
from eout.core.stored import require
from eout.model.damping import Damped
from eout.model.ensemble import Ensemble
from eout.model.forecaster import Forecaster
from eout.model.inputs import Schema
from eout.model.output import Widening
from eout.model.panel import Panel
from eout.model.states import States

Json = dict[str, Any]


def pack_time(ensemble: Ensemble, keep: Callable[[Mapping[str, Any]], dict[str, int]]) -> Json | None:
    if isinstance(ensemble, Forecaster):
        arrays = keep({"ids": ensemble.panel.ids, **vars(ensemble.states)})
        return {
            "kind": "series",
            "layout": ensemble.panel.to_json(),
            "growth": ensemble.growth,
            "direct": list(ensemble.direct),
            "arrays": arrays,
        }
    if isinstance(ensemble, Damped):
        return {
            "kind": "damped",
            "position": ensemble.position,
            "start": ensemble.start,
            "span": ensemble.span,
        }
    return None


class StoredTime:
    """Reads what `pack_time` wrote, trusting nothing."""

    def __init__(
        self, stored: Json | None, schema: Schema, fetch: Callable[[Json], dict[str, Array]]
    ) -> None:
        self.kind: type[Ensemble] = Ensemble
        self.fields: Json = {}
        self.member_schema = schema
        if stored is None:
            return
        require(stored["kind"] in ("series", "damped"), "it handles time in an unknown way")
        if stored["kind"] == "damped":
            position, start, span = _on_time(
                schema, *(stored[name] for name in ("position", "start", "span"))
            )
            self.kind, self.fields = Damped, {"position": position, "start": start, "span": span}
            return
        panel = Panel.from_stored(stored["layout"], arrays := fetch(stored["arrays"]), schema)
        calendar = panel.layout.calendar
        states = States.from_arrays(arrays, len(panel.ids), calendar.season, calendar.year, panel.n_drivers)
        require(abs(stored["growth"]) <= 1, "its errors grow too fast")
        growth, direct = float(stored["growth"]), tuple(map(int, stored.get("direct", ())))
        self.kind = Forecaster
        self.fields = {"panel": panel, "states": states, "growth": growth, "direct": direct}
        self.member_schema = panel.feature_schema

    def around(self, ensemble: Ensemble) -> Ensemble:
        require(not (self.kind is Forecaster and ensemble.task.n_classes), "only numbers are forecast")
        require(set(self.fields.get("direct", ())) <= set(range(len(ensemble.members))), "it lacks a member")
        return self.kind(**vars(ensemble), **self.fields)


def unpack_widening(stored: Json | None, schema: Schema) -> Widening | None:
    if stored is None:
        return None
    require(
        0 <= stored["drift"] <= 1 <= stored["caution"] < math.inf, "its intervals' widening is out of range"
    )
    time = _on_time(schema, *(stored[name] for name in ("position", "last", "reach")))
    return Widening(*time, float(stored["drift"]), float(stored["caution"]))


def _on_time(schema: Schema, position: int, moment: float, length: float) -> tuple[int, float, float]:
    is_valid = position in range(len(schema.numbers)) and math.isfinite(moment) and 0 < length < math.inf
    require(is_valid, "its time is not valid")
    return int(position), float(moment), float(length)
