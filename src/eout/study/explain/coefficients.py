"""The weights of a linear model, in the units of the user's own columns."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from eout.learners.linear.predictor import LinearPredictor
from eout.model.encoder import Encoder, Indicators, MissingFlags, Scaled
from eout.model.inputs import DAY, Schema
from eout.model.member import Member
from eout.study.evaluation.assess import Json

MOST_CELLS = 5000


def coefficients(member: Member, schema: Schema, positive: int | None) -> Json | None:
    """Return the intercept and a weight for each feature: one of each, or one per class if there are over two."""
    [(_, encoder, predictor)] = member.parts
    coef, intercept = cast(LinearPredictor, predictor).coef, cast(LinearPredictor, predictor).intercept
    if coef.size > MOST_CELLS:
        return None
    if len(coef) == 1 and positive == 0:  # The single score is the log odds of the second class.
        coef, intercept = -coef, -intercept
    terms = []
    for weights, (column, meaning, scale, center) in zip(coef.T, _features(encoder, schema), strict=True):
        terms.append({"column": column, "term": meaning, "weights": (weights * scale).tolist()})
        intercept = intercept - weights * scale * center
    link = member.link
    if link.name == "log":
        intercept = intercept + np.log(link.scale)
    scale_name = {"identity": "target", "log": "log", "logit": "log odds"}[link.name]
    offset = link.offset if link.name == "log" else 0.0
    return {"scale": scale_name, "log_offset": offset, "intercept": intercept.tolist(), "terms": terms}


def _features(encoder: Encoder, schema: Schema) -> Iterator[tuple[str, str, float, float]]:
    """Yield each feature's column and meaning, and the scale and centre that turn the user's units into it."""
    dates = {column.name for column in schema.columns if column.kind == "date"}
    for term in encoder.terms:
        for position, source in enumerate(term.columns):
            if isinstance(term, Scaled):
                name = schema.numbers[source].column
                meaning, unit = ("per day since 1970", DAY) if name in dates else ("per unit", 1.0)
                yield name, meaning, term.scale[position] * unit, term.center[position] / unit
            elif isinstance(term, MissingFlags):
                yield schema.numbers[source].column, "is missing (and taken at its mean)", 1.0, 0.0
            elif isinstance(term, Indicators):
                column, level = schema.categories[source], term.levels[position]
                yield column.name, f"is {column.levels[level]}" if level >= 0 else "is missing", 1.0, 0.0
            else:
                yield schema.words[source].column, f"has the word {schema.words[source].part}", 1.0, 0.0
