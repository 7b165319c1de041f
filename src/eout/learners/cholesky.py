"""LAPACK's Cholesky factorisation, without the checks and copies that `scipy.linalg` adds."""

from typing import NamedTuple

from scipy.linalg.lapack import dpocon, dpotrf, dpotrs, dtrtri

from eout.core.arrays import Array


class Cholesky(NamedTuple):
    """The triangular factor of a positive definite matrix."""

    triangle: Array
    lower: bool = True

    @classmethod
    def of(cls, matrix: Array, *, lower: bool = True, overwrite: bool = True) -> "Cholesky | None":
        """Factorise a matrix, in place if it is stored by columns. Return None if it is not positive definite."""
        triangle, failed = dpotrf(matrix, lower=lower, overwrite_a=overwrite)
        return None if failed else cls(triangle, lower)

    def solve(self, columns: Array) -> Array:
        return dpotrs(self.triangle, columns, lower=self.lower)[0]

    def inverse_triangle(self) -> Array:
        return dtrtri(self.triangle, lower=self.lower)[0]

    def inverse_norm(self) -> float:
        """Estimate the 1-norm of the matrix's inverse."""
        return 1 / max(dpocon(self.triangle, 1.0, uplo="L" if self.lower else "U")[0], 1e-300)
