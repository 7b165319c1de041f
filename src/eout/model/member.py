"""One voice in a model: encoders and predictors, and the link from their scores to the target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.stored import require
from eout.learners.predictor import Predictor
from eout.model.encoder import Encoder
from eout.model.inputs import Inputs
from eout.tasks.link import Link


class Part(NamedTuple):
    weight: float
    encoder: Encoder
    predictor: Predictor


class Features(dict[Encoder, Array]):
    """The features of one batch of rows, computed once for each encoder that asks."""

    def __init__(self, inputs: Inputs, context: Context) -> None:
        self.inputs, self.context = inputs, context

    def __missing__(self, encoder: Encoder) -> Array:
        # Predictors then work in float64, so a row's scores barely depend on its batch.
        self[encoder] = encoder.transform(self.inputs, self.context).astype(np.float64)
        return self[encoder]


@dataclass(frozen=True)
class Member:
    """The weighted sum of its parts' scores, through a link."""

    parts: tuple[Part, ...]
    link: Link

    def __post_init__(self) -> None:
        suits = all(part.predictor.kind == "linear" for part in self.parts if part.encoder.is_sparse)
        require(suits, "only a linear predictor reads n-grams")

    def predict(self, features: Features) -> Array:
        return self.link.apply(self.scores(features))

    def scores(self, features: Features) -> Array:
        predictors = self._for_one_row if len(features.inputs.numbers) == 1 else self._predictors
        scores = (
            part.weight * predictor.scores(features[part.encoder], features.context)
            for part, predictor in zip(self.parts, predictors, strict=True)
        )
        return sum(scores, start=next(scores))

    @property
    def _predictors(self) -> list[Any]:
        return [part.predictor for part in self.parts]

    @cached_property
    def _for_one_row(self) -> list[Any]:
        if all(predictor.kind != "trees" for predictor in self._predictors):
            return self._predictors
        from eout.learners.trees.predict.single_row import plan_single_row

        return [(each.kind == "trees" and plan_single_row(each)) or each for each in self._predictors]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.parts, self.link)  # Without the second layout.
