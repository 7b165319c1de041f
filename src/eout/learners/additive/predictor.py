"""A fitted additive model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.stored import require, stored_array
from eout.learners.additive.axes import LEVELS, LINES, MOST_BINS, STEPS, Axis

Place = tuple[Array, Array | None]


class Term(NamedTuple):
    """A table of scores, with a side for each of one or two axes, and last a side for the outputs."""

    axes: tuple[Axis, ...]
    table: Array


@dataclass(frozen=True, eq=False)
class AdditivePredictor:
    """Scores are the intercept plus an entry from each term's table. Terms average about 0 on the training rows."""

    kind: ClassVar[str] = "additive"
    terms: tuple[Term, ...]
    intercept: Array  # outputs

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def scores(self, X: Array, context: Context) -> Array:
        return sum(self.entries(X), start=np.tile(self.intercept, (len(X), 1)))

    def entries(self, X: Array) -> Iterator[Array]:
        """Yield each term's part of the scores."""
        places = {axis: axis.locate(X[:, axis.feature]) for axis in self._axes()}
        for axes, table in self.terms:
            yield _look_up(table, [places[axis] for axis in axes])

    def contributions(self, X: Array) -> Array:
        """Return rows x terms x outputs. With the intercept, they add up to the scores."""
        contributions = np.empty((len(X), len(self.terms), self.n_outputs))
        for position, entries in enumerate(self.entries(X)):
            contributions[:, position] = entries
        return contributions

    def size(self) -> dict[str, int]:
        n_pairs = sum(len(term.axes) == 2 for term in self.terms)
        return {"term": len(self.terms), "pair": n_pairs, "score": sum(t.table.size for t in self.terms)}

    @classmethod
    def average(cls, predictors: Sequence[Self]) -> "AdditivePredictor":
        """Return the predictor of the mean scores. Terms with the same axes become one."""
        tables: dict[tuple[Axis, ...], Array] = {}
        for predictor in predictors:
            for axes, table in predictor.terms:
                tables[axes] = tables.get(axes, 0.0) + table / len(predictors)
        intercept = np.mean([predictor.intercept for predictor in predictors], axis=0)
        return AdditivePredictor(tuple(Term(*item) for item in tables.items()), intercept)

    def without_unused(self, n_features: int) -> tuple["AdditivePredictor", Array]:
        """Return the predictor that is given only the features that it reads, and which those are."""
        used = np.isin(np.arange(n_features), [axis.feature for axis in self._axes()])
        terms = (
            Term(tuple(replace(axis, feature=int(used[: axis.feature].sum())) for axis in axes), table)
            for axes, table in self.terms
        )
        return AdditivePredictor(tuple(terms), self.intercept), used

    def _axes(self) -> list[Axis]:
        return list(dict.fromkeys(axis for term in self.terms for axis in term.axes))

    def to_arrays(self) -> dict[str, Array]:
        numbers = {axis: number for number, axis in enumerate(self._axes())}
        axes = [(axis.feature, axis.kind, len(axis.points)) for axis in numbers]
        terms = [[*(numbers[axis] for axis in term.axes), -1][:2] for term in self.terms]
        return {
            "axes": np.array(axes, dtype=np.int64).reshape(-1, 3),
            "points": np.concatenate([[], *(axis.points for axis in numbers)]),
            "cells": np.concatenate([[], *(axis.cells for axis in numbers)]).astype(np.int64),
            "terms": np.array(terms, dtype=np.int64).reshape(-1, 2),
            "tables": np.concatenate([[], *(term.table.ravel() for term in self.terms)]),
            "intercept": self.intercept,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        axes = _stored_axes(arrays, n_features)
        intercept = stored_array(arrays, "intercept", np.float64, (None,))
        numbers = stored_array(arrays, "terms", np.int64, (None, 2), within=(-1, len(axes) - 1))
        require(len(intercept) and (numbers[:, 0] >= 0).all(), "a term has no feature or no output")
        sides = [tuple(axes[number] for number in row if number >= 0) for row in numbers]
        shapes = [(*(axis.size for axis in own), len(intercept)) for own in sides]
        ends = np.cumsum([0, *map(np.prod, shapes)])
        tables = np.split(stored_array(arrays, "tables", np.float64, (ends[-1],)), ends[1:])
        return cls(tuple(map(Term, sides, map(np.reshape, tables, shapes))), intercept)


def _look_up(table: Array, places: Sequence[Place], first: Array | int = 0, depth: int = 0) -> Array:
    """Return the table's entry for each row, given the rows' places along each of its axes."""
    if depth == len(places):
        return table.reshape(-1, table.shape[-1]).take(first, axis=0)
    (cells, fractions), size = places[depth], table.shape[depth]
    low = _look_up(table, places, first * size + cells, depth + 1)
    if fractions is None:
        return low
    high = _look_up(table, places, first * size + np.minimum(cells + 1, size - 1), depth + 1)
    # Rounding must not carry a score past its neighbour, or a rising table could fall.
    return np.clip(low + fractions[:, None] * (high - low), np.minimum(low, high), np.maximum(low, high))


def _stored_axes(arrays: Mapping[str, Array], n_features: int) -> list[Axis]:
    points = stored_array(arrays, "points", np.float64, (None,))
    cells = stored_array(arrays, "cells", np.int64, points.shape, within=(1, MOST_BINS))
    axes, start = [], 0
    for feature, kind, length in stored_array(arrays, "axes", np.int64, (None, 3)).tolist():
        require(0 <= feature < n_features and kind in (STEPS, LINES, LEVELS), "a term's feature is unknown")
        require((kind != STEPS) <= length <= min(MOST_BINS, len(points) - start), "a term lacks its points")
        own, start = slice(start, start + length), start + length
        require((points[own][1:] > points[own][:-1]).all(), "a term's points do not rise")
        axes.append(
            Axis(feature, kind, points[own], cells[own])
            if kind == LEVELS
            else Axis.of_numbers(feature, kind, points[own])
        )
    return axes
