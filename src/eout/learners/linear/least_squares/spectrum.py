"""The directions along which the columns vary, found safely also when they are badly scaled or redundant."""

from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.rows import Block, Rows
from eout.learners.linear.gram import CELL_NOISE, Moments, far_means, shifted

PLAIN_SPREAD = 1e-9  # An eigenvalue this far below the largest still has about seven digits.
TRUSTED_SPREAD = 1e-6
GRAM_NOISE = 1e-13  # Below this share of the largest, an eigenvalue of a Gram matrix is rounding.
PIVOT = 1e-7


class Spectrum(NamedTuple):
    """Orthonormal `vectors` (features x directions) that make X'X the diagonal matrix of `values`."""

    vectors: Array
    values: Array

    def path(self, moments: Moments, penalties: Array) -> tuple[Array, Array]:
        """Return ridge regression's coefficients (penalties x targets x features) and intercepts."""
        along = (moments.xy.T @ self.vectors) / (self.values + penalties[:, None, None])
        coef = np.tensordot(along, self.vectors, axes=(2, 1))
        return coef, moments.intercepts(coef)


class Whitening(NamedTuple):
    """X @ `basis` has orthonormal columns. The basis lies in X's row space: answers are of least norm."""

    basis: Array
    redundant: Array  # The columns that are combinations of earlier ones.
    condition: float  # About that of the other columns' correlation matrix.

    def spectrum(self) -> Spectrum:
        # The basis is the inverse of X's triangular factor: the small directions are its accurate ones.
        _, lengths, turn = np.linalg.svd(self.basis, full_matrices=False)
        lengths = np.maximum(lengths, lengths[:1] * 1e-20)
        return Spectrum(self.basis @ turn.T / lengths, lengths**-2.0)


def spectrum_of(
    moments: Moments, least_penalty: float, context: Context, rows: Rows | None = None
) -> Spectrum:
    """Return a factorisation that serves every penalty from `least_penalty` up."""
    values, vectors = np.linalg.eigh(moments.xx)
    if values[0] + least_penalty > PLAIN_SPREAD * values[-1]:
        return Spectrum(vectors, np.maximum(values, 0.0))
    return whiten(moments, context, rows).spectrum()


def whiten(moments: Moments, context: Context, rows: Rows | None = None) -> Whitening:
    """Split the directions into those that the columns span and those that are only rounding.

    Squaring the columns hides directions below 1e-8 of the largest. Given the `rows`, each doubtful
    direction is measured again on them, which is as accurate as QR and far cheaper when few are in doubt.
    """
    squares = np.maximum(moments.xx.diagonal(), 0.0)
    cell_noise = CELL_NOISE if rows is None else noise_of(rows.X)
    noise = cell_noise * np.sqrt(squares + moments.weight * moments.x_mean**2)
    varies = np.sqrt(squares) > noise
    scale = np.sqrt(np.where(varies, squares, 1.0))
    doubtful = np.diag(1 / scale)[:, varies]
    products = moments.xx[np.ix_(varies, varies)] / np.outer(scale[varies], scale[varies])
    basis, null = doubtful[:, :0], doubtful[:, :0]
    while doubtful.size:
        values, turn = np.linalg.eigh(products)
        doubtful = doubtful @ turn
        floor = np.square(noise) @ np.square(doubtful)
        least = (GRAM_NOISE if rows is None else TRUSTED_SPREAD) * abs(values[-1])
        is_real = values > np.maximum(floor, least)
        is_null = ~is_real & (~(floor < least) | (rows is None))  # So that NaN, too, ends the loop.
        basis = np.hstack([basis, doubtful[:, is_real] / np.sqrt(values[is_real])])
        null = np.hstack([null, doubtful[:, is_null]])
        doubtful = doubtful[:, ~(is_real | is_null)]
        if rows is not None and doubtful.size:
            shift = far_means(moments)[: moments.n_features]
            cross, products = rows.reduce(_measure, shift, moments.x_mean - shift, doubtful, context=context)
            overlap = basis.T @ cross
            doubtful -= basis @ overlap
            products -= overlap.T @ overlap
    return _without_null_space(basis, null, scale, ~varies, cell_noise)


def noise_of(X: Any) -> float:
    """Return the relative error to expect of a cell that was computed from other cells."""
    return 2.0**-24 if X.dtype == np.float32 else CELL_NOISE


def first_independent(vectors: Array, count: int, noise: float) -> Array:
    """Return the first `count` rows, of unit length at most, that are not combinations of earlier ones."""
    least = max(PIVOT, min(1e3 * noise, 1e-4))
    span = np.empty((count, vectors.shape[1]))
    found: list[int] = []
    for start in range(0, len(vectors), 64):
        known = len(found)
        batch = vectors[start : start + 64]
        for _ in range(2):  # Once leaves rounding errors as large as what is left of a dependent row.
            batch = batch - (batch @ span[:known].T) @ span[:known]
        for position in np.flatnonzero(np.linalg.norm(batch, axis=1) > least):
            fresh, rest = span[known : len(found)], batch[position]
            for _ in range(2):
                rest = rest - (fresh @ rest) @ fresh
            if (length := np.sqrt(rest @ rest)) > least and len(found) < count:
                span[len(found)] = rest / length
                found.append(start + int(position))
        if len(found) == count:
            break
    return np.array(found, dtype=np.intp)


def _without_null_space(basis: Array, null: Array, scale: Array, constant: Array, noise: float) -> Whitening:
    redundant, condition = constant.copy(), np.square(basis * scale[:, None]).sum(axis=0).max(initial=1.0)
    if null.size:
        null = np.linalg.qr(null * scale[:, None])[0]
        pivots = len(null) - 1 - first_independent(null[::-1], null.shape[1], noise)
        redundant[pivots] = True
        # Write each redundant column in terms of the others, and clear the terms that are rounding.
        # Left in, they would outweigh the true terms once columns of very different scales are restored.
        null = np.linalg.solve(null[pivots].T, null.T).T
        null[np.abs(null) < 32 * noise] = 0.0
        null /= scale[:, None]
        null /= np.linalg.norm(null, axis=0)
        for _ in range(2):
            basis = basis - null @ np.linalg.lstsq(null.T @ null, null.T @ basis)[0]
    return Whitening(basis, np.flatnonzero(redundant), condition)


def _measure(block: Block, shift: Array, offset: Array, directions: Array) -> tuple[Array, Array]:
    """Return X'WZ and Z'WZ, where X is centred and Z = X @ directions."""
    X = shifted(block.X, shift)
    Z = X @ directions - offset @ directions
    weighted = Z if block.weights is None else Z * block.weights[:, None]
    return X.T @ weighted - np.outer(offset, weighted.sum(axis=0)), Z.T @ weighted
