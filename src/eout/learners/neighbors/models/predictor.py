"""Fitted models that keep their training rows and look up the nearest, by Euclidean distance."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.stored import require, stored_array
from eout.learners.neighbors.models.local import Shape, fit_locally
from eout.learners.neighbors.models.votes import WEIGHTINGS, Targets, vote
from eout.learners.neighbors.search.index import Index, Neighbors, batches

MAX_OUTPUTS = 2**16


@dataclass(frozen=True)
class _Lookup:
    index: Index
    targets: Targets
    k: int

    @property
    def n_outputs(self) -> int:
        return self.targets.n_outputs

    def scores(self, X: Array, context: Context) -> Array:
        scores = np.empty((X.shape[0], self.n_outputs))
        for batch in batches(len(scores), self.k):
            scores[batch] = self.combine(X[batch], self.index.search(X[batch], self.k, context), context)
        return scores

    def combine(self, queries: Array, neighbors: Neighbors, context: Context) -> Array:
        raise NotImplementedError

    def size(self) -> dict[str, int]:
        return {"neighbour": self.k, "training row": len(self.index.X)}

    def to_arrays(self) -> dict[str, Array]:
        counts = {"k": np.array(self.k, np.int64), "n_outputs": np.array(self.n_outputs, np.int64)}
        return {"X": self.index.X, **self.targets._asdict(), **counts}


def _read_lookup(arrays: Mapping[str, Array], n_features: int) -> tuple[Index, Targets, int]:
    single = "X" in arrays and arrays["X"].dtype == np.float32
    X = stored_array(arrays, "X", np.float32 if single else np.float64, (None, n_features))
    k = int(stored_array(arrays, "k", np.int64, (), within=(1, len(X))))
    n_outputs = int(stored_array(arrays, "n_outputs", np.int64, (), within=(1, MAX_OUTPUTS)))
    values = stored_array(arrays, "values", np.float64, (len(X), None))
    offsets = stored_array(arrays, "offsets", np.int64, (len(X),), within=(0, n_outputs - values.shape[1]))
    weights = stored_array(arrays, "weights", np.float64, (len(X),))
    require(X.size and values.size and weights.min() > 0, "the neighbours have no columns or no weight")
    return Index(X), Targets(values, offsets, n_outputs, weights), k


@dataclass(frozen=True)
class NeighborsPredictor(_Lookup):
    """Scores are the class probabilities or the means among the k nearest rows."""

    kind: ClassVar[str] = "neighbors"
    weighting: str = "uniform"

    def combine(self, queries: Array, neighbors: Neighbors, context: Context) -> Array:
        return vote(neighbors, self.targets, [self.k], context, [self.weighting])[0, 0]

    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | {"weighting": np.array(WEIGHTINGS.index(self.weighting), np.int64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        weighting = int(stored_array(arrays, "weighting", np.int64, (), within=(0, 1)))
        return cls(*_read_lookup(arrays, n_features), WEIGHTINGS[weighting])


@dataclass(frozen=True)
class LocalPredictor(_Lookup):
    """Scores are local fits over the k nearest rows. For classes, they add up to 1 but may be negative."""

    kind: ClassVar[str] = "local"
    shape: Shape

    def combine(self, queries: Array, neighbors: Neighbors, context: Context) -> Array:
        return fit_locally(self.index.X, self.targets, queries, neighbors, [self.k], self.shape, context)[0]

    def to_arrays(self) -> dict[str, Array]:
        return super().to_arrays() | {"shape": np.array(self.shape, np.float64)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], n_features: int) -> Self:
        degree, gaussian, ridge = stored_array(arrays, "shape", np.float64, (3,))
        require(degree in (0, 1, 2) and ridge >= 0, "the local fit has an unknown degree or penalty")
        shape = Shape(int(degree), bool(gaussian), float(ridge))
        shape.count_terms(n_features)
        return cls(*_read_lookup(arrays, n_features), shape)
