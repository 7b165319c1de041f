"""What the solvers of least squares and ridge regression return, and the factorisation they try first."""

from typing import NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.learners.cholesky import Cholesky


class Analysis(NamedTuple):
    """What a factorisation shows of the (weighted, centred) columns."""

    rank: int
    singular_values: Array
    redundant: Array  # The columns that are combinations of earlier ones.
    coef_variance: Array  # For a noise variance of one.
    intercept_variance: float
    squared_error: Array  # One sum per target.
    coef_unit: Array | float = (
        1.0  # `coef_variance` counts in its square, which may be too large for a float.
    )


class LeastSquaresSolution(NamedTuple):
    """A fitted linear model, and what its solver learned on the way."""

    coef: Array  # targets x features
    intercept: Array
    analysis: Analysis | None = None
    steps: Array | None = None  # Per target, if the solver was iterative.
    converged: bool = True


class ScaledCholesky(NamedTuple):
    """The factor of a symmetric matrix whose diagonal has been scaled to one."""

    factor: Cholesky
    scale: Array
    condition: float  # The norm of the scaled matrix's inverse; infinite if it has no factor.

    @classmethod
    def of(cls, matrix: Array, penalty: float) -> "ScaledCholesky":
        """Factorise `matrix` with `penalty` added to its diagonal."""
        diagonal = matrix.diagonal() + penalty
        if not diagonal.min() > 0:
            return cls(Cholesky(matrix), diagonal, np.inf)
        scale = diagonal[:, None] ** -0.5
        scaled = matrix * scale
        scaled *= scale.T
        scaled.flat[:: len(scaled) + 1] = 1.0
        factor = Cholesky.of(scaled.T)
        return cls(factor, scale, factor.inverse_norm()) if factor else cls(Cholesky(scaled), scale, np.inf)

    def solve(self, columns: Array) -> Array:
        return self.scale * self.factor.solve(self.scale * columns)

    def basis(self) -> Array:
        """Return B such that B @ B.T is the inverse."""
        return self.scale * self.factor.inverse_triangle().T
