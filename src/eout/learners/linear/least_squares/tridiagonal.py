"""One factorisation that serves every penalty, in half the time that eigenvectors take."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dorgqr, dpttrf, dpttrs, dsytrd

from eout.core.arrays import Array

LAPACK_BLOCK = 64


class Tridiagonal(NamedTuple):
    """The symmetric matrix B'TB, where `basis` has orthonormal rows and T is tridiagonal.

    Products use SciPy's BLAS, as the factorisation does: NumPy's own threads would compete with those.
    """

    basis: Array
    diagonal: Array
    beside: Array

    @classmethod
    def of(cls, matrix: Array) -> "Tridiagonal":
        n = len(matrix)
        if n == 1:
            return cls(np.ones((1, 1)), matrix[0].copy(), np.empty(0))
        mirrors, diagonal, beside, scales, _ = dsytrd(matrix.T, lower=True, lwork=LAPACK_BLOCK * n)
        # Each reflection begins a row below the diagonal. One column on, they are those of a QR factorisation.
        for column in range(n - 2, 0, -1):
            mirrors[column:, column] = mirrors[column:, column - 1]
        mirrors[1:, 0] = 0.0
        vectors = dorgqr(mirrors, np.append(0.0, scales), lwork=LAPACK_BLOCK * n, overwrite_a=True)[0]
        return cls(vectors.T, diagonal, beside)

    def is_within(self, spread: float, penalty: float) -> bool:
        """Tell whether the least eigenvalue, with the penalty, exceeds about `spread` of the largest."""
        largest = self.diagonal.max() + np.abs(self.beside).max(initial=0)  # Right within a factor of 2.
        return not self._factor(penalty - spread * largest)[2]

    def solve(self, y: Array, penalties: Array) -> Array:
        """Return the penalised matrix's inverse times y: rows x targets x penalties."""
        along = dgemm(1.0, self.basis.T, y, trans_a=True)
        solved = np.stack([self._solve(along, penalty) for penalty in penalties], axis=2)
        return dgemm(1.0, self.basis.T, solved.reshape(len(solved), -1)).reshape(-1, *solved.shape[1:])

    def inverse_diagonals(self, penalties: Array) -> Array:
        """Return the diagonal of each penalised matrix's inverse: rows x penalties.

        With T + penalty = LDL', that is the column sums of (B / L)^2 / D, so no digits cancel.
        """
        factors = [self._factor(penalty) for penalty in penalties]
        gains = 1 / np.array([pivots for pivots, _, _ in factors]).T
        steps = np.array([np.append(0.0, below)[: len(gains)] for _, below, _ in factors]).T[:, :, None]
        lines = np.zeros((LAPACK_BLOCK // 4, len(penalties), self.basis.shape[1]))
        total, last = np.zeros(lines.shape[1:]), lines[-1]
        for start in range(0, len(gains), len(lines)):
            part = slice(start, start + len(lines))
            for line, row, step in zip(lines, self.basis[part], steps[part], strict=False):
                last = np.subtract(row, np.multiply(step, last, out=line), out=line)
            done = lines[: len(gains[part])]
            total += np.einsum("jp,jpi,jpi->pi", gains[part], done, done)
        return total.T

    def _factor(self, penalty: float) -> tuple[Array, Array, int]:
        # SciPy's wrapper takes no empty array.
        return dpttrf(self.diagonal + penalty, self.beside if len(self.beside) else np.zeros(1))

    def _solve(self, columns: Array, penalty: float) -> Array:
        pivots, below, _ = self._factor(penalty)
        return dpttrs(pivots, below, columns)[0]
