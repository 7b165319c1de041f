"""A fitted linear model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.stored import stored_array


@dataclass(frozen=True)
class LinearPredictor:
    """Scores are `X @ coef.T + intercept`."""

    kind: ClassVar[str] = "linear"
    coef: Array  # outputs x features
    intercept: Array  # outputs

    @property
    def n_outputs(self) -> int:
        return len(self.intercept)

    def scores(self, X: Any, context: Context) -> Array:
        return X @ self.coef.T + self.intercept

    def to_arrays(self) -> dict[str, Array]:
        return {"coef": self.coef, "intercept": self.intercept}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        coef = stored_array(arrays, "coef", np.float64, (None, n_features))
        return cls(coef, stored_array(arrays, "intercept", np.float64, (len(coef),)))
