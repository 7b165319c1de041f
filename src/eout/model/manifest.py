"""A model as JSON and numbered arrays, and back. docs/model-file.md describes the layout."""

import dataclasses
import hashlib
import importlib
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eout.core.arrays import Array
from eout.core.stored import require, stored_array
from eout.model.encoder import TERMS, Encoder
from eout.model.ensemble import Ensemble
from eout.model.inputs import Schema
from eout.model.member import Member, Part
from eout.model.model import Model
from eout.model.output import ConformalInterval, QuantileModel
from eout.model.profile import Profile
from eout.model.stored_time import StoredTime, pack_time, unpack_widening
from eout.table.target import Target
from eout.tasks import TASKS, Task
from eout.tasks.count import Count
from eout.tasks.decision import Decision
from eout.tasks.link import Link
from eout.tasks.regression import Regression

# Where each kind of predictor lives today. A file holds only the kind, and only those it holds are imported.
PREDICTORS = {
    "linear": ("eout.learners.linear.predictor", "LinearPredictor"),
    "trees": ("eout.learners.trees.predict.predictor", "TreePredictor"),
    "neighbors": ("eout.learners.neighbors.models.predictor", "NeighborsPredictor"),
    "local": ("eout.learners.neighbors.models.predictor", "LocalPredictor"),
    "kernel": ("eout.learners.kernel.predictor", "KernelPredictor"),
    "additive": ("eout.learners.additive.predictor", "AdditivePredictor"),
    "network": ("eout.learners.network.predictor", "NetworkPredictor"),
}

Json = dict[str, Any]


def model_id(description: Json, arrays: Sequence[Array]) -> str:
    """Return a hash of a model: equal models have equal ids."""
    digest = hashlib.sha256(json.dumps(description).encode())
    for array in arrays:
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()[:16]


class Packer:
    """Describes a model as JSON, collecting its arrays on the way."""

    def __init__(self, model: Model) -> None:
        self.arrays: list[Array] = []
        self.encoders: dict[Encoder, int] = {}
        interval = model.conformal_interval
        self.description: Json = {
            "schema": model.schema.to_json(),
            "target": model.target.to_json(),
            "table_names": model.table_names,
            "id_columns": model.id_columns,
            "missing": model.missing,
            "ensemble": self._ensemble(model.ensemble),
            "time": pack_time(model.ensemble, self._keep),
            "decision": model.decision and dataclasses.asdict(model.decision),
            "band": interval
            and {
                "arrays": self._keep(vars(interval)),
                "stretch": self._ensemble(interval.scale_model),
                "tails": interval.tails,
                "spread": interval.spread,
                "widening": interval.widening and interval.widening._asdict(),
            },
            "quantiles": [
                {"level": each.level, "correction": self._ensemble(each.correction)}
                for each in model.quantile_models
            ],
            "profile": self._keep(model.profile.to_arrays()),
        }
        self.description["encoders"] = [self._encoder(encoder) for encoder in self.encoders]

    def digest(self) -> str:
        return model_id(self.description, self.arrays)

    def _keep(self, fields: Mapping[str, Any]) -> dict[str, int]:
        arrays = {name: value for name, value in fields.items() if isinstance(value, np.ndarray)}
        first = len(self.arrays)
        self.arrays += [np.asarray(array, order="C") for array in arrays.values()]
        return {name: first + offset for offset, name in enumerate(arrays)}

    def _encoder(self, encoder: Encoder) -> Json:
        terms = [{"kind": term.kind, "arrays": self._keep(vars(term))} for term in encoder.terms]
        return {"terms": terms, "arrays": self._keep(vars(encoder))}

    def _ensemble(self, ensemble: Ensemble | None) -> Json | None:
        if ensemble is None:
            return None
        members = [self._member(member) for member in ensemble.members]
        return {
            "weights": ensemble.weights,
            "members": members,
            "exposure": ensemble.exposure,
            **ensemble.task.to_stored(),
        }

    def _member(self, member: Member) -> Json:
        parts = [
            {
                "weight": weight,
                "encoder": self.encoders.setdefault(encoder, len(self.encoders)),
                "kind": predictor.kind,
                "size": predictor.size(),
                "arrays": self._keep(predictor.to_arrays()),
            }
            for weight, encoder, predictor in member.parts
        ]
        return {"link": member.link._asdict(), "parts": parts}


class Unpacker:
    """Rebuilds a model, trusting nothing that it is given."""

    def __init__(self, description: Json, arrays: Sequence[Array]) -> None:
        self.description, self.arrays = description, arrays
        self.schema = Schema.from_json(description["schema"])
        self.time = StoredTime(description.get("time"), self.schema, self._fetch)
        self.encoders = [self._encoder(encoder) for encoder in description["encoders"]]

    def model(self, result: Json) -> Model:
        stored = self.description
        target = Target.from_json(stored["target"])
        n_classes = len(target.classes)
        return Model(
            schema=self.schema,
            target=target,
            table_names=tuple(map(str, stored["table_names"])),
            id_columns=tuple(map(str, stored["id_columns"])),
            ensemble=self.time.around(self._ensemble(stored["ensemble"], TASKS[target.task], n_classes)),
            decision=_decision(stored["decision"], n_classes) if n_classes else None,
            conformal_interval=None if n_classes else self._interval(stored["band"]),
            profile=Profile.from_arrays(self._fetch(stored["profile"]), self.schema),
            quantile_models=tuple(map(self._quantile_model, stored["quantiles"])),
            missing=tuple(map(str, stored["missing"])),
            result=result,
        )

    def _fetch(self, numbers: Mapping[str, int]) -> dict[str, Array]:
        return {name: self.arrays[number] for name, number in numbers.items()}

    def _encoder(self, stored: Json) -> Encoder:
        terms = tuple(
            TERMS[term["kind"]].from_arrays(self._fetch(term["arrays"]), self.time.member_schema)
            for term in stored["terms"]
        )
        if not (arrays := self._fetch(stored["arrays"])):
            return Encoder(terms)
        products = stored_array(
            arrays, "products", np.int64, (None, None), within=(-1, Encoder(terms).width - 1)
        )
        require(products.size and products[:, 0].min() >= 0, "a product has no factor")
        return Encoder(terms, products)

    def _ensemble(self, stored: Json, kind: type[Task], n_classes: int = 0) -> Ensemble:
        task = (Count if "power" in stored and not n_classes else kind).from_stored(n_classes, stored)
        _numbers([task.lowest or 0])
        members = tuple(self._member(member, task) for member in stored["members"])
        weights = _numbers(stored["weights"])
        require(len(members) == len(weights) > 0, "its members and their weights do not match")
        exposure = stored["exposure"]
        require(exposure is None or exposure in range(len(self.schema.numbers)), "its exposure is no input")
        return Ensemble(weights, members, task, None if exposure is None else int(exposure))

    def _member(self, stored: Json, task: Task) -> Member:
        fields = stored["link"]
        link = Link(fields["name"], *_numbers([fields[name] for name in Link._fields[1:]]))
        require(link.name in task.links, "a link does not suit the task")
        parts = tuple(self._part(part) for part in stored["parts"])
        require(
            {part.predictor.n_outputs for part in parts} == {task.n_outputs(link)},
            "a predictor has the wrong width",
        )
        return Member(parts, link)

    def _part(self, stored: Json) -> Part:
        encoder = self.encoders[stored["encoder"]]
        module, name = PREDICTORS[stored["kind"]]
        kind = getattr(importlib.import_module(module), name)
        predictor = kind.from_arrays(self._fetch(stored["arrays"]), encoder.width)
        return Part(_numbers([stored["weight"]])[0], encoder, predictor)

    def _interval(self, stored: Json) -> ConformalInterval:
        arrays = self._fetch(stored["arrays"])
        knots = stored_array(arrays, "knots", np.float64, (None,))
        require(len(knots), "its prediction interval is empty")
        tails = np.array(_numbers(stored["tails"]))
        require(
            len(tails) and (np.diff([0.501, *tails, 0]) < 0).all(), "its interval's levels are out of order"
        )
        below, above = (
            stored_array(
                {name: arrays[name].reshape(len(knots), -1)}, name, np.float64, (len(knots), len(tails))
            )
            for name in ("below", "above")
        )
        scale_model = None if stored["stretch"] is None else self._ensemble(stored["stretch"], Regression)
        [spread], widening = (
            _numbers([stored["spread"]]),
            unpack_widening(stored.get("widening"), self.schema),
        )
        return ConformalInterval(knots, tuple(tails.tolist()), below, above, scale_model, spread, widening)

    def _quantile_model(self, stored: Json) -> QuantileModel:
        require(0 < stored["level"] < 1, "a quantile's level is not a share")
        return QuantileModel(
            stored["level"], stored["correction"] and self._ensemble(stored["correction"], Regression)
        )


def _numbers(values: Sequence[Any]) -> tuple[float, ...]:
    numbers = tuple(map(float, values))
    require(all(map(math.isfinite, numbers)), "a number is not finite")
    return numbers


def _decision(stored: Json, n_classes: int) -> Decision:
    positive = int(stored["positive"])
    threshold = None if stored["threshold"] is None else _numbers([stored["threshold"]])[0]
    boosts = None if stored["boosts"] is None else _numbers(stored["boosts"])
    fits = 0 <= positive < n_classes and (boosts is None or len(boosts) == n_classes)
    require(fits, "its decision rule does not fit its classes")
    return Decision(positive, threshold, boosts)
