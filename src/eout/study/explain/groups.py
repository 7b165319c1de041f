"""Columns that move together. Shuffling one of them alone makes rows that cannot occur, and splits their credit."""

import numpy as np

from eout.core.arrays import Array
from eout.model.coarse import LEAST_SHOWN_ROWS
from eout.model.inputs import Inputs
from eout.model.shapley import Owners
from eout.tasks.metrics import ranks

LEAST_SHARED_VARIANCE = 0.7
MOST_LEVELS = 20


def moving_together(inputs: Inputs, owners: Owners, columns: list[int]) -> list[list[int]]:
    """Part the columns into groups in which every two are closely associated.

    The measure is Spearman's rho, the correlation ratio or Cramer's V, as their types require: all are one formula.
    """
    bases = [_basis(inputs, owners, column) for column in columns]
    widths = np.array([basis.shape[1] for basis in bases])
    membership, every = np.repeat(np.eye(len(bases)), widths, axis=0), np.hstack(bases)
    shared = (
        membership.T @ np.square(every.T @ every) @ membership / np.minimum.outer(widths, widths).clip(min=1)
    )
    groups: list[list[int]] = []
    for position in range(len(columns)):
        home = next(
            (group for group in groups if shared[position, group].min() >= LEAST_SHARED_VARIANCE), None
        )
        if home is None:
            groups.append(home := [])
        home.append(position)
    return [[columns[position] for position in group] for group in groups]


def _basis(inputs: Inputs, owners: Owners, column: int) -> Array:
    """Return orthonormal, centred vectors that span a column's ranks or its common levels. A text has none."""
    vectors = np.zeros((len(inputs.numbers), 1))
    if len(own := np.flatnonzero(owners.numbers == column)):
        values = inputs.numbers[:, own[0]]
        if (is_known := ~np.isnan(values)).any():
            vectors[is_known, 0] = ranks(values[is_known]) - ranks(values[is_known]).mean()
    elif len(own := np.flatnonzero(owners.codes == column)):
        codes = inputs.codes[:, own[0]] + 2
        counts = np.bincount(codes)
        commonest = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        vectors = 1.0 * (codes[:, None] == np.append(-1, commonest[counts[commonest] >= LEAST_SHOWN_ROWS]))
    vectors -= vectors.mean(axis=0)
    sizes, directions = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (directions[:, sizes > 1e-6] / np.sqrt(sizes[sizes > 1e-6]))
