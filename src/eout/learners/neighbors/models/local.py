"""Local regression: a weighted polynomial fit over each query's nearest rows (Cleveland and Devlin, 1988)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks
from eout.learners.neighbors.models.local_kernels import fit_neighbors
from eout.learners.neighbors.models.votes import Targets
from eout.learners.neighbors.search.index import Neighbors, as_floats

MAX_TERMS = 1000  # One query takes a time that grows with the cube of this.


class Shape(NamedTuple):
    """What is fitted in each neighbourhood."""

    degree: int = 1
    gaussian: bool = False  # Otherwise tricube.
    ridge: float = 0.0  # The penalty on every coefficient but the constant; the nearest rows weigh about 1.

    def count_terms(self, n_features: int) -> int:
        terms = math.comb(n_features + self.degree, self.degree)
        if terms > MAX_TERMS:
            size = f"{terms:,} terms, and the limit is {MAX_TERMS:,}"
            raise InputError(f"Each local fit would have {size}. Use a lower degree or fewer columns.")
        return terms


def fit_locally(
    X: Array,
    targets: Targets,
    queries: Array,
    neighbors: Neighbors,
    ks: Sequence[int] | Array,
    shape: Shape,
    context: Context,
) -> Array:
    """Return the fitted values at the queries, as ks x queries x outputs, from their neighbours in `X`."""
    counts, found = as_input(ks, np.int64), neighbors.rows.shape[1]
    if counts.min() < 1 or counts.max() > found:
        raise InputError(f"The numbers of neighbours must be from 1 to {found}.")
    n_terms, X = shape.count_terms(X.shape[1]), as_floats(X)
    arrays = as_input(targets.values), as_input(targets.offsets, np.int64), as_input(targets.weights)
    settings = int(shape.degree), bool(shape.gaussian), float(shape.ridge)
    fitted = np.empty((len(counts), len(queries), targets.n_outputs))

    def fit_block(start: int, stop: int) -> None:
        terms, gram = np.empty((n_terms, found)), np.empty((n_terms, n_terms))
        scratch = terms, gram, np.empty(n_terms), np.empty(found), np.empty(found)
        near = as_input(neighbors.distances[start:stop]), as_input(neighbors.rows[start:stop], np.int64)
        out = np.zeros((len(counts), stop - start, targets.n_outputs))
        fit_neighbors(X, arrays, as_input(queries[start:stop]), near, counts, settings, scratch, out)
        fitted[:, start:stop] = out

    size = 2**24 // int((counts + n_terms).sum() * (n_terms + 8) ** 2) + 1
    run_blocks(fit_block, len(queries), block_rows=size, context=context)
    return fitted
