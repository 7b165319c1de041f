"""Matrices that stand for the rows to come. Arithmetic on them is recorded by a backend, and not done."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from eout.core.arrays import Array
from eout.core.errors import InputError
from eout.learners.additive.predictor import AdditivePredictor
from eout.learners.trees.predict.predictor import TreePredictor
from eout.table.columns import Column


class Unsuited(InputError):
    """This model does not suit the format, but a simpler one would."""


class TooLong(Unsuited):
    """Its query has too many bytes."""


class TooWide(Unsuited):
    """Its query has too many columns."""


class Matrix(NDArrayOperatorsMixin):
    """Rows x `width`. NumPy's operators and elementwise functions work on it, with constants for each column."""

    def __init__(self, backend: "Backend", value: Any, width: int) -> None:
        self.backend, self.value, self.width = backend, value, width

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **_: Any) -> Any:
        match ufunc.__name__:
            case "matmul":
                return self.backend.matmul(self, np.asarray(arguments[1], np.float64))
            case "negative":
                return 0.0 - self
            case "arcsinh":
                size = abs(self)
                return np.log(size + np.sqrt(size * size + 1)) * where(self < 0, -1, 1)
        return self.backend.apply(ufunc.__name__, *arguments)

    def __getitem__(self, columns: Any) -> "Matrix":
        return self.backend.take(self, np.atleast_1d(np.arange(self.width)[columns]))

    def clip(self, low: Any, high: Any) -> "Matrix":
        return self.backend.apply("clip", self, low, high)

    def sum(self) -> "Matrix":
        return self @ np.ones((self.width, 1))

    def named(self, *names: str) -> "Matrix":
        """Give the columns names for people, where the format has room for them."""
        return self.backend.name(self, names)


def where(condition: Matrix, chosen: Any, otherwise: Any) -> Matrix:
    return condition.backend.apply("where", condition, chosen, otherwise)


def maximum(values: Matrix, bound: Any) -> Matrix:
    """A missing value must stay missing, which engines' own functions do not promise."""
    return where(values < bound, bound, values)


def minimum(values: Matrix, bound: Any) -> Matrix:
    return where(values > bound, bound, values)


def joined(matrices: Sequence[Matrix]) -> Matrix:
    some = [matrix for matrix in matrices if matrix.width]
    return matrices[0].backend.join(some) if len(some) > 1 else (some or matrices)[0]


def width_of(arguments: Sequence[Any]) -> int:
    widths = [each.width if isinstance(each, Matrix) else np.size(each) for each in arguments]
    return max(widths) if min(widths) else 0


class Backend(ABC):
    """What a format must be able to spell. Values are float64, or truths that only `where` and `&` read."""

    @abstractmethod
    def number(self, column: Column) -> Matrix: ...

    @abstractmethod
    def date(self, column: Column) -> dict[str, Matrix]:
        """Read a date's "month", "day of month" and "day of year", and under "" its seconds since 1970."""

    @abstractmethod
    def category(self, column: Column, spellings: dict[str, int]) -> Matrix:
        """Read a label as its code. Any other spelling is unseen."""

    @abstractmethod
    def constant(self, values: Array) -> Matrix: ...

    @abstractmethod
    def apply(self, function: str, *arguments: Any) -> Matrix:
        """Apply "float32", or the elementwise NumPy function, where or clip, of this name."""

    @abstractmethod
    def take(self, matrix: Matrix, columns: Array) -> Matrix: ...

    @abstractmethod
    def join(self, matrices: Sequence[Matrix]) -> Matrix: ...

    @abstractmethod
    def matmul(self, matrix: Matrix, weights: Array) -> Matrix: ...

    @abstractmethod
    def largest(self, matrix: Matrix) -> Matrix: ...

    @abstractmethod
    def look_up(self, table: Array, positions: Matrix) -> Matrix:
        """Return `table[positions]`, for positions that follow from categories. A table's rows lie end to end."""

    @abstractmethod
    def match(self, matrix: Matrix, keys: Array, values: Array) -> Matrix:
        """Return the row of `values` whose row of `keys` equals the matrix's, and else zeros. NaN equals NaN."""

    @abstractmethod
    def interpolate(self, values: Matrix, knots: Array, heights: Array) -> Matrix:
        """As `np.interp`, for one column of values."""

    @abstractmethod
    def best_label(self, merits: Matrix, labels: Sequence[Any]) -> Matrix:
        """Return the first label of the highest merit."""

    @abstractmethod
    def trees(self, predictor: TreePredictor, X: Matrix) -> Matrix: ...

    @abstractmethod
    def additive(self, predictor: AdditivePredictor, X: Matrix) -> Matrix: ...

    def name(self, matrix: Matrix, names: Sequence[str]) -> Matrix:
        return matrix
