"""Votes and averages of neighbours, for many k at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.jit import kernel_entry
from eout.core.threads import run_blocks
from eout.learners.neighbors.search.index import Neighbors

WEIGHTINGS = ("uniform", "distance")


class Targets(NamedTuple):
    """What each row stands for: its `values`, placed from its `offset` on among `n_outputs` zeros."""

    values: Array
    offsets: Array
    n_outputs: int
    weights: Array  # Positive.


def make_targets(y: Array, n_classes: int = 0, weights: Array | None = None) -> Targets:
    """Describe class codes, or without `n_classes`, one or more columns of numbers.

    Weights are relative. A row that weighs nothing counts only among neighbours that all weigh nothing.
    """
    weights = as_input(np.ones(len(y)) if weights is None else np.maximum(weights / weights.mean(), 1e-100))
    if n_classes:
        return Targets(as_input(np.ones((len(y), 1))), as_input(y, np.int64), n_classes, weights)
    values = as_input(y).reshape(len(y), -1)
    return Targets(values, as_input(np.zeros(len(y)), np.int64), values.shape[1], weights)


def vote(
    neighbors: Neighbors,
    targets: Targets,
    ks: Sequence[int] | Array,
    context: Context,
    weightings: Sequence[str] = WEIGHTINGS,
) -> Array:
    """Return class probabilities or means, as weightings x ks x queries x outputs. The ks must rise.

    By "distance", a neighbour counts as 1 / distance, and exact matches share the whole vote.
    """
    counts = as_input(ks, np.int64)
    n_queries, found = neighbors.rows.shape
    if counts[0] < 1 or counts[-1] > found or (counts[1:] < counts[:-1]).any():
        raise InputError(f"The numbers of neighbours must rise, from 1 to at most {found}.")
    scores = np.empty((len(weightings), len(counts), n_queries, targets.n_outputs))
    inputs = as_input(neighbors.distances), as_input(neighbors.rows, np.int64), counts
    arrays = as_input(targets.values), as_input(targets.offsets, np.int64), as_input(targets.weights)
    size = 2**18 // (found + len(counts) * targets.n_outputs) + 1
    for weighting, out in zip(weightings, scores, strict=True):
        by_distance = weighting == "distance"
        run_blocks(_vote, n_queries, *inputs, *arrays, by_distance, out, block_rows=size, context=context)
    return scores


@kernel_entry
def _vote(
    start: int,
    stop: int,
    distances: Array,
    rows: Array,
    ks: Array,
    values: Array,
    offsets: Array,
    weights: Array,
    by_distance: bool,
    out: Array,
) -> None:
    for q in range(start, stop):
        sums = out[-1, q]  # The running sums stay where the last result goes.
        for c in range(len(sums)):
            sums[c] = 0.0
        total, i = 0.0, 0
        for step in range(len(ks)):
            while i < ks[step]:
                row = rows[q, i]
                weight = weights[row]
                if by_distance and distances[q, i] > distances[q, 0]:
                    weight *= distances[q, 0] / distances[q, i]
                for c in range(values.shape[1]):
                    sums[offsets[row] + c] += weight * values[row, c]
                total += weight
                i += 1
            for c in range(len(sums)):
                out[step, q, c] = sums[c] / total
