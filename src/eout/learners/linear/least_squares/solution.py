"""What the solvers of least squares and ridge regression return, and the factorisation they try first."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtrtri

from eout.core.arrays import Array


class Analysis(NamedTuple):
    """What a factorisation shows of the (weighted, centred) columns."""

    rank: int
    singular_values: Array
    redundant: Array  # The columns that are combinations of earlier ones.
    coef_variance: Array  # For a noise variance of one.
    intercept_variance: float
    squared_error: Array  # One sum per target.


class Solution(NamedTuple):
    coef: Array  # targets x features
    intercept: Array
    analysis: Analysis | None = None
    steps: Array | None = None  # Per target, if the solver was iterative.
    converged: bool = True


class Cholesky(NamedTuple):
    """The factor of a symmetric matrix whose diagonal has been scaled to one."""

    lower: Array
    scale: Array
    condition: float  # The norm of the scaled matrix's inverse; infinite if it has no factor.

    @classmethod
    def of(cls, matrix: Array, penalty: float) -> "Cholesky":
        """Factorise `matrix` with `penalty` added to its diagonal."""
        diagonal = matrix.diagonal() + penalty
        if not diagonal.min() > 0:
            return cls(matrix, diagonal, np.inf)
        scale = diagonal[:, None] ** -0.5
        scaled = matrix * scale
        scaled *= scale.T
        scaled.flat[:: len(scaled) + 1] = 1.0
        lower, failed = dpotrf(scaled.T, lower=True, overwrite_a=True)
        return cls(lower, scale, np.inf if failed else 1 / max(dpocon(lower, 1.0, uplo="L")[0], 1e-300))

    def solve(self, columns: Array) -> Array:
        return self.scale * dpotrs(self.lower, self.scale * columns, lower=True)[0]

    def basis(self) -> Array:
        """Return B such that B @ B.T is the inverse."""
        return self.scale * dtrtri(self.lower, lower=True)[0].T
