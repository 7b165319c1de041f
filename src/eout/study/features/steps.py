"""Features for additive tables and small trees: numbers as they are, and a code for each level."""

from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.additive.booster import BinnedAxes, bin_features
from eout.model.encoder import Encoder, Lookup, Scaled, Term, Words
from eout.model.inputs import DAY, Schema
from eout.study.data.packed import FLOAT32_RANGE
from eout.study.data.problem import Problem
from eout.study.features.summary import count_levels, shared, summarise_numbers
from eout.study.features.trees import MOST_LEVELS, MOST_WORDS

Directions = tuple[tuple[str, int], ...]  # Columns, each with 1 if the score may only rise, or -1.

LEAST_DAYS = 30  # Dates that span more are counted in days, so that a round number is a midnight.


class StepDesign(NamedTuple):
    encoder: Encoder
    is_category: Array
    directions: Array
    binned: BinnedAxes


def step_design(
    problem: Problem, context: Context, directions: Directions, pair_bins: int, least_rows: int = 1
) -> StepDesign:
    encoder = step_encoder(problem, context, directions, least_rows)
    is_category = np.arange(encoder.width) >= len(encoder.terms[0].columns)
    signs, X = signs_of(encoder, problem.schema, directions), encoder.transform(problem.inputs, context)
    return StepDesign(encoder, is_category, signs, bin_features(X, is_category, signs, pair_bins))


def step_encoder(problem: Problem, context: Context, directions: Directions, least_rows: int) -> Encoder:
    """Levels are numbered from the commonest. Those with under `least_rows` rows count as unseen, and are NaN."""
    runs = []
    for counts in shared(count_levels, problem, context):
        ranks = np.argsort(np.argsort(-counts[1:], kind="stable"))
        runs.append(
            np.append(np.nan, np.where((counts[1:] >= least_rows) & (ranks < MOST_LEVELS), ranks, np.nan))
        )
    words = np.argsort(-problem.inputs.words.sum(axis=0), kind="stable")[:MOST_WORDS]
    numbers = _round_scale(problem, context, dict(directions))
    return Encoder((numbers, Lookup.of(list(range(len(runs))), runs), Words(np.sort(words))))


def signs_of(encoder: Encoder, schema: Schema, directions: Directions) -> Array:
    """Return the direction of the column behind each scaled number, and 0 for every other feature."""
    signs, ways, start = np.zeros(encoder.width, dtype=np.int64), dict(directions), 0
    for term in encoder.terms:
        if isinstance(term, Scaled):
            signs[start : start + len(term.columns)] = [
                ways.get(schema.numbers[j].column, 0) for j in term.columns
            ]
        start += Encoder((term,)).width
    return signs


def only_features(encoder: Encoder, used: Array) -> Encoder:
    """Return the encoder of the marked features, where each term has a feature for each of its columns."""

    def only(term: Term, own: Array) -> Term:
        if isinstance(term, Lookup):
            runs = np.split(term.values, term.starts[1:])
            return Lookup.of(term.columns[own].tolist(), [runs[k] for k in np.flatnonzero(own)])
        return type(term)(*(array[own] for array in vars(term).values()))

    marks = np.split(used, list(accumulate(len(term.columns) for term in encoder.terms))[:-1])
    return Encoder(tuple(map(only, encoder.terms, marks)))


def _round_scale(problem: Problem, context: Context, held: Collection[str]) -> Scaled:
    """Leave numbers as they are. Those that float32 would blur are shifted or scaled by a round number."""
    summary, sources = shared(summarise_numbers, problem, context), problem.schema.numbers
    center, scale = np.zeros(len(sources)), np.ones(len(sources))
    half_range = summary.high / 2 - summary.low / 2
    unit = 10 ** np.minimum(np.ceil(np.log10(half_range)) + 1, 308)
    center[summary.columns] = np.trunc(np.clip(0.0, summary.low, summary.high) / unit) * unit
    scale[summary.columns] = np.where((unit > FLOAT32_RANGE) | (unit < 1 / FLOAT32_RANGE), 1 / unit, 1.0)
    dates = {column.name for column in problem.schema.columns if column.kind == "date"}
    for j, low, reach in zip(summary.columns, summary.low, half_range, strict=True):
        if sources[j].column in dates and 2 * reach > LEAST_DAYS * DAY:
            center[j], scale[j] = low // DAY * DAY, 1 / DAY
    used = np.union1d(summary.columns, summary.with_missing)
    # A date's month and weekday come round again, so they would break a direction.
    columns = np.array(
        [j for j in used if not (sources[j].part and sources[j].column in held)], dtype=np.int64
    )
    center, scale = center[columns], scale[columns]
    reach = np.minimum(1 / scale, 1e270) * 1e37
    with np.errstate(over="ignore"):
        low, high = np.nan_to_num(center - reach), np.nan_to_num(center + reach)
    return Scaled(columns, low, high, center, scale, np.full(len(columns), np.nan))
