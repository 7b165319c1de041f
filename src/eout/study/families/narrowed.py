"""Fitting a candidate without some columns, so that its members still read the whole table's inputs."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from eout.core.context import Context
from eout.model.encoder import Contrasts, Encoder, Indicators, Lookup, Ngrams, Term, Words
from eout.model.generated import Arithmetic, Crosses
from eout.model.inputs import Schema
from eout.model.member import Member
from eout.study.data.problem import Problem
from eout.study.families.candidate import Candidate, Step
from eout.study.split import Fold


def fit_without(
    left_out: set[str],
    candidate: Candidate,
    problem: Problem,
    fold: Fold,
    path: Sequence[Any],
    seed: int,
    context: Context,
) -> Iterator[Step]:
    schema = problem.schema
    is_kept = np.array([name not in left_out for name in input_columns(schema)], dtype=bool)

    def moved(term: Term) -> Term:
        fields, span = _positions(term, schema)
        places = np.append(np.flatnonzero(is_kept[span]), -1)  # Padding stays padding.
        return dataclasses.replace(term, **{field: places[getattr(term, field)] for field in fields})

    @cache
    def widened(encoder: Encoder) -> Encoder:
        return Encoder(tuple(map(moved, encoder.terms)), encoder.products)

    for member, scores in candidate.fit_path(problem.without(left_out), fold, path, seed, context):
        parts = tuple(part._replace(encoder=widened(part.encoder)) for part in member.parts)
        yield Step(Member(parts, member.link), scores)


def columns_read(members: Sequence[Member], schema: Schema) -> set[str]:
    names, found = np.array(input_columns(schema), dtype=object), set[str]()
    for term in (term for member in members for part in member.parts for term in part.encoder.terms):
        fields, span = _positions(term, schema)
        positions = np.concatenate([getattr(term, field).ravel() for field in fields])
        found.update(names[span][positions[positions >= 0]])
    return found


def input_columns(schema: Schema) -> list[str]:
    """Return the column behind each number, category, word and text."""
    return [*schema.sources, *schema.texts]


def _positions(term: Term, schema: Schema) -> tuple[tuple[str, ...], slice]:
    """Return the term's fields that hold positions, and the run of `input_columns` in which they count."""
    codes, words, texts = np.cumsum([len(schema.numbers), len(schema.categories), len(schema.words)])
    match term:
        case Contrasts() | Arithmetic():
            return ("columns", "others"), slice(codes)
        case Crosses():
            return ("columns",), slice(words)
        case Indicators() | Lookup():
            return ("columns",), slice(codes, words)
        case Words():
            return ("columns",), slice(words, texts)
        case Ngrams():
            return ("columns",), slice(texts, None)
    return ("columns",), slice(codes)
