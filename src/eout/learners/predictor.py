"""What every learner returns: a kind and its arrays."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Protocol, Self

from eout.core.arrays import Array
from eout.core.context import Context


class Predictor(Protocol):
    """A fitted function from rows of features to rows of scores.

    The estimators and the study's models wrap the same predictors. A row's scores do not depend on
    the rest of its batch, beyond rounding.
    """

    kind: ClassVar[str]  # Its name in a model file, fixed for good.

    @property
    def n_outputs(self) -> int: ...

    def scores(self, X: Array, context: Context) -> Array:
        """Return float64 scores, one row per row of `X` and `n_outputs` wide, before any link function."""
        ...

    def size(self) -> dict[str, int]:
        """Count what it is made of, by singular nouns such as "tree"."""
        ...

    def to_arrays(self) -> dict[str, Array]:
        """Return the whole state as numeric arrays."""
        ...

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        """Rebuild a predictor, raising `InputError` for any size or index that a kernel could trip on."""
        ...


class Averageable(Predictor, Protocol):
    """A predictor whose fold models can stand in for a refit."""

    @classmethod
    def average(cls, predictors: Sequence[Self]) -> Self:
        """Return the predictor whose scores are the mean of these predictors' scores."""
        ...
