"""Large predictions in one pass, where NumPy and SciPy would spend much of the time between their steps."""

import math
from typing import Any

import numpy as np

from eout.core.arrays import Array, as_input
from eout.core.context import Context
from eout.core.jit import kernel, kernel_entry
from eout.core.rows import BLOCK_CELLS
from eout.core.simd.cpu import HAS_AVX512
from eout.core.simd.registers import EIGHT, transpose_eight
from eout.core.simd.vectors import item, load, store, sum_of_floats, vector_of, where
from eout.core.threads import run_blocks
from eout.learners.linear.sparse_row import MOST_FETCHED, sparse_dot, sparse_fetch

LANES = 32 if HAS_AVX512 else 8  # Rows.
FIRST = (0,) * LANES
TILE = 4  # Classes scored at once. Their vectors must fit in registers.
CELL_PRODUCTS = 8  # So many multiply-adds take as long as reading a cell.


def best_classes(X: Array, coef: Array, intercept: Array, context: Context) -> Array | None:
    """Return the position of each row's highest score, or None if a score is not finite.

    X is stored row by row, in the type that the scores should have.
    """
    (n, d), k = X.shape, len(coef)
    weights = np.zeros((d + 1, k + -k % TILE), X.dtype)
    weights[:d, :k], weights[d, :k], weights[d, k:] = coef.T, intercept, -math.inf
    places = np.empty(n + LANES, np.int64)
    size = _block_rows(n, X.size * (k + CELL_PRODUCTS) // CELL_PRODUCTS)
    arguments = as_input(X, X.dtype), weights, places
    is_finite = run_blocks(_rank, n, *arguments, block_rows=size + -size % LANES, context=context)
    return places[:n] if all(is_finite) else None


def sparse_scores(X: Any, coef: Array, intercept: float, context: Context) -> Array:
    """Return `X @ coef + intercept` for a CSR matrix of float64."""
    cells = as_input(X.data), as_input(X.indices, X.indices.dtype), as_input(X.indptr, X.indices.dtype)
    out = np.empty(X.shape[0])
    size = _block_rows(len(out), 2 * X.nnz)
    run_blocks(_dot_rows, len(out), *cells, as_input(coef), intercept, out, block_rows=size, context=context)
    return out


def _block_rows(n_rows: int, work: int) -> int:
    """Return the size of one block, or of an even number, which threads share better."""
    return -(-n_rows // ((work // BLOCK_CELLS + 1) // 2 * 2 or 1))


@kernel_entry
def _dot_rows(
    start: int, stop: int, values: Array, columns: Array, starts: Array, w: Array, level: float, out: Array
) -> None:
    usual = len(values) // len(out)
    for i in range(start, stop):
        sparse_fetch(values, columns, item(starts, i) + MOST_FETCHED, usual)
        out[np.uintp(i)] = sparse_dot(values, columns, item(starts, i), item(starts, i + 1), w, 0) + level


@kernel(inline=True)
def _keep_higher(score: Any, place: int, kept: Any) -> Any:
    wins = score > kept[0]
    return where(wins, score, kept[0]), where(wins, place, kept[1])


@kernel(fuse=True)
def _rank(start: int, stop: int, X: Array, weights: Array, places: Array) -> bool:
    """Give each row a vector lane, so that finding its best class never looks across lanes."""
    (n, d), k = X.shape, weights.shape[1]
    columns = np.zeros((d + EIGHT) * LANES, X.dtype)
    zeros = spoiled = load(columns, 0, LANES)
    for first in range(start, stop, LANES):
        if (
            first + LANES
        ) * d + EIGHT <= n * d:  # Past the end of a row lies the next one, which goes unused.
            for lane in range(0, LANES, EIGHT):
                for j in range(0, d, EIGHT):
                    transpose_eight(X, (first + lane) * d + j, d, columns, j * LANES + lane, LANES)
        else:
            for lane in range(LANES):
                for j in range(d):
                    columns[np.uintp(j * LANES + lane)] = item(X, min(first + lane, n - 1) * d + j)
        kept = zeros - math.inf, vector_of(FIRST)
        for c in range(0, k, TILE):
            s0 = s1 = s2 = s3 = zeros
            for j in range(d):
                x, at = load(columns, j * LANES, LANES), j * k + c
                s0, s1 = s0 + x * item(weights, at), s1 + x * item(weights, at + 1)
                s2, s3 = s2 + x * item(weights, at + 2), s3 + x * item(weights, at + 3)
            spoiled, at = spoiled + s0 * 0.0, d * k + c
            kept = _keep_higher(s0 + item(weights, at), c, kept)
            kept = _keep_higher(s1 + item(weights, at + 1), c + 1, kept)
            kept = _keep_higher(s2 + item(weights, at + 2), c + 2, kept)
            kept = _keep_higher(s3 + item(weights, at + 3), c + 3, kept)
        store(places, first, kept[1])
    return sum_of_floats(spoiled) == 0
