"""Signals in blocks that stay in the cache while they are rotated, bent and multiplied back."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import map_tasks, run_blocks
from eout.learners.small_matmul import Offset, multiply

BLOCK_CELLS = 2**16
LEAST_BLOCK_ROWS = 512
# BLAS multiplies so few samples of so few channels without first copying them, which is twice as fast.
SLAB_SAMPLES, SLAB_CHANNELS = 240, range(8, 56)

# Takes sources x samples, which it may overwrite. Returns g of them, and each source's mean of g'.
Bend = Callable[[Array], tuple[Array, Array]]


def logcosh(Y: Array, alpha: float = 1.0) -> tuple[Array, Array]:
    if alpha != 1:
        Y *= alpha
    np.tanh(Y, out=Y)
    return Y, alpha * (1 - np.vecdot(Y, Y) / Y.shape[1])


def exp(Y: Array) -> tuple[Array, Array]:
    bell = np.exp(np.maximum(Y * Y * -0.5, -60))  # Subnormal numbers are slow.
    bent = Y * bell
    return bent, (bell.sum(axis=1) - np.vecdot(bent, Y)) / Y.shape[1]


def cube(Y: Array) -> tuple[Array, Array]:
    return Y * Y * Y, 3 * np.vecdot(Y, Y) / Y.shape[1]


def block_rows(width: int) -> int:
    return max(LEAST_BLOCK_ROWS, BLOCK_CELLS // width) // SLAB_SAMPLES * SLAB_SAMPLES


def _in_slabs(Z: Array) -> bool:
    return len(Z) in SLAB_CHANNELS and Z.shape[1] % SLAB_SAMPLES == 0


def _slabs(Z: Array) -> Array:
    return Z.reshape(len(Z), -1, SLAB_SAMPLES).swapaxes(0, 1)


def _rotate(W: Array, Z: Array) -> Array:
    if not _in_slabs(Z):
        return W @ Z
    Y = np.empty((len(W), Z.shape[1]), Z.dtype)
    np.matmul(W, _slabs(Z), out=_slabs(Y))
    return Y


def cross(Y: Array, Z: Array) -> Array:
    """Return `Y @ Z.T`."""
    return (_slabs(Y) @ _slabs(Z).mT).sum(axis=0) if _in_slabs(Z) else Y @ Z.T


def project(X: Array, before: Array | float, matrix: Array, after: Array | float, context: Context) -> Array:
    """Return `(X - before) @ matrix.T + after`, in the type of X."""
    out, weights = np.empty((len(X), len(matrix)), X.dtype), np.ascontiguousarray(matrix.T)
    size = max(2 * BLOCK_CELLS // X.shape[1], min(len(matrix), LEAST_BLOCK_ROWS))
    if len(X) <= size:
        np.matmul(X - before, weights, out=out)
        return np.add(out, after, out=out) if np.ndim(after) else out
    centring, shift, dtype = Offset(-before), Offset(after), np.result_type(X, before)

    def run(start: int, stop: int) -> None:
        rows, result = X[start:stop], out[start:stop]
        multiply(centring.add(rows, np.empty_like(rows, dtype)), weights, result)
        if np.ndim(after):
            shift.add(result, result)

    n_blocks = -(-len(X) // (2 * size)) * 2  # An even number, which threads share better.
    run_blocks(run, len(X), block_rows=-(-len(X) // n_blocks), context=context)
    return out


class Signals:
    """Blocks of channels x samples."""

    def __init__(self, blocks: list[Array], context: Context) -> None:
        self.blocks, self.context = blocks, context
        self.width, self.n_samples = len(blocks[0]), sum(block.shape[1] for block in blocks)

    @classmethod
    def of(cls, X: Array, mean: Array, matrix: Array, dtype: Any, context: Context) -> Self:
        """Return `matrix` times the centred rows of X."""
        cells, width = np.empty(len(X) * len(matrix), dtype), len(matrix)

        def run(start: int, stop: int) -> Array:
            block = cells[start * width : stop * width].reshape(width, -1)
            block[:] = matrix @ (X[start:stop] - mean).T
            return block

        return cls(run_blocks(run, len(X), block_rows=block_rows(width), context=context), context)

    def mean_of(self, W: Array, function: Callable[[Array, Array], tuple[Array, ...]]) -> list[Array]:
        """Return the sums that `function(sources, block)` takes over each block, divided by the samples."""
        W = W.astype(self.blocks[0].dtype)
        totals: list[Any] = []
        for first in range(0, len(self.blocks), 128):  # So that few results wait in memory.
            for parts in map_tasks(
                lambda Z: function(_rotate(W, Z), Z), self.blocks[first : first + 128], self.context
            ):
                if not totals:
                    totals.extend(np.zeros(np.shape(part)) for part in parts)
                for total, part in zip(totals, parts, strict=True):
                    total += part
        return [total / self.n_samples for total in totals]

    def newton_step(self, W: Array, bend: Bend) -> Array:
        """Return E[g(y) z'] - E[g'(y)] W for y = W z."""

        def sums(Y: Array, Z: Array) -> tuple[Array, Array]:
            bent, derivatives = bend(Y)
            return cross(bent, Z), derivatives * Z.shape[1]

        products, derivatives = self.mean_of(W, sums)
        return products - derivatives[:, None] * W

    def sample(self, n_samples: int) -> "Signals":
        """Return about this many samples, whitened anew. They are drawn at random, as signals may be periodic."""
        length = self.blocks[0].shape[1]
        order = np.random.default_rng(0).permutation(length)[: -(-n_samples * length // self.n_samples)]
        parts = [block.take((order + 7 * i) % length, axis=1) for i, block in enumerate(self.blocks[:-1])]
        X = np.concatenate(parts, axis=1).T
        variances, axes = np.linalg.eigh((X.T @ X).astype(np.float64) / len(X))
        matrix = (axes / np.sqrt(np.maximum(variances, 0.1))) @ axes.T
        return Signals.of(X, X.mean(axis=0), matrix.astype(X.dtype), X.dtype, self.context)
