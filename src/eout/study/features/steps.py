"""Features for additive tables, and those tables in the columns' own terms."""

from collections.abc import Mapping
from typing import NamedTuple, cast

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.learners.additive.axes import LEVELS, Axis
from eout.learners.additive.booster import Binned, bin_features
from eout.learners.additive.predictor import Term
from eout.model.encoder import Encoder, Lookup, Scaled, Words
from eout.model.inputs import Schema, Source
from eout.study.data.packed import FLOAT32_RANGE
from eout.study.data.problem import Problem
from eout.study.features.summary import shared, summarise_numbers
from eout.study.features.trees import MOST_WORDS

Directions = tuple[tuple[str, int], ...]  # Columns, each with 1 if the score may only rise, or -1.


class StepDesign(NamedTuple):
    encoder: Encoder
    is_category: Array
    directions: Array
    binned: Binned


def step_design(problem: Problem, context: Context, directions: Directions, pair_bins: int) -> StepDesign:
    schema, ways = problem.schema, dict(directions)
    numbers = _round_scale(problem, context, ways)
    # An unseen level is NaN, a missing one -1, and the others their positions.
    runs = [np.append(np.nan, np.arange(-1, len(column.levels))) for column in schema.categories]
    words = np.argsort(-problem.inputs.words.sum(axis=0), kind="stable")[:MOST_WORDS]
    encoder = Encoder((numbers, Lookup.of(list(range(len(runs))), runs), Words(np.sort(words))))
    is_category = np.arange(encoder.width) >= len(numbers.columns)
    signs = np.zeros(encoder.width, dtype=np.int64)
    signs[~is_category] = [ways.get(schema.numbers[column].column, 0) for column in numbers.columns]
    X = encoder.transform(problem.inputs, context)
    return StepDesign(encoder, is_category, signs, bin_features(X, is_category, signs, pair_bins))


class Side(NamedTuple):
    """One side of a printed table. Its cell 0 is for a missing number, or for any level that is not listed."""

    source: Source
    kind: int  # STEPS, LINES or LEVELS.
    points: list[float]  # A number's cuts or bends, in the column's units.
    groups: list[
        list[str | bool | None]
    ]  # The levels in cell 1 and on. None is missing; a word is there or not.


def sides_of(term: Term, encoder: Encoder, schema: Schema) -> list[Side]:
    """Say what the rows and columns of a term's table stand for. The encoder is that of `step_design`."""
    numbers, categories, words = cast(tuple[Scaled, Lookup, Words], encoder.terms)

    def side(axis: Axis) -> Side:
        if axis.kind != LEVELS:
            shortest = np.array([float(str(point)) for point in axis.points.astype(np.float32)])
            points = shortest / numbers.scale[axis.feature] + numbers.center[axis.feature]
            source = schema.numbers[numbers.columns[axis.feature]]
            return Side(source, axis.kind, [float(f"{point:.15g}") for point in points], [])
        position = axis.feature - len(numbers.columns)
        names: list[str | bool | None] = [False, True]
        if position < len(categories.columns):
            column = schema.categories[position]
            source, names = Source(column.name), [*column.levels, None]
        else:
            source = schema.words[words.columns[position - len(categories.columns)]]
        codes = axis.points.astype(int)
        return Side(
            source, LEVELS, [], [[names[c] for c in codes[axis.cells == n]] for n in range(1, axis.size)]
        )

    return [side(axis) for axis in term.axes]


def _round_scale(problem: Problem, context: Context, ways: Mapping[str, int]) -> Scaled:
    """Leave numbers as they are. Those that float32 would blur are shifted or scaled by a round number."""
    summary, sources = shared(summarise_numbers, problem, context), problem.schema.numbers
    center, scale = np.zeros(len(sources)), np.ones(len(sources))
    unit = 10 ** np.minimum(np.ceil(np.log10(summary.high / 2 - summary.low / 2)) + 1, 308)
    center[summary.columns] = np.trunc(np.clip(0.0, summary.low, summary.high) / unit) * unit
    scale[summary.columns] = np.where((unit > FLOAT32_RANGE) | (unit < 1 / FLOAT32_RANGE), 1 / unit, 1.0)
    used = np.union1d(summary.columns, summary.with_missing)
    # A date's month and weekday come round again, so they would break a direction.
    columns = np.array(
        [j for j in used if not (sources[j].part and sources[j].column in ways)], dtype=np.int64
    )
    center, scale = center[columns], scale[columns]
    reach = np.minimum(1 / scale, 1e270) * 1e37
    with np.errstate(over="ignore"):
        low, high = np.nan_to_num(center - reach), np.nan_to_num(center + reach)
    return Scaled(columns, low, high, center, scale, np.full(len(columns), np.nan))
