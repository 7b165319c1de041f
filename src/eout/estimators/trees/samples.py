"""The rows and columns of each member of a bag. They are drawn again on demand, and not stored."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array


@dataclass(frozen=True)
class Sampling:
    """With replacement, weights set each row's chance of being drawn. Without, they go to the member."""

    n_rows: int
    n_drawn: int
    weights: Array | None
    replace: bool
    disjoint: bool
    n_features: int
    n_columns: int
    replace_features: bool

    def plan(self, seeds: list[int]) -> list["Sample"]:
        if not self.disjoint:
            return [Sample(self, seed) for seed in seeds]
        deck = np.random.default_rng(seeds[0]).permutation(self.live_rows())[: self.n_drawn * len(seeds)]
        return [
            Sample(self, seed, hand)
            for seed, hand in zip(seeds, np.array_split(deck, len(seeds)), strict=True)
        ]

    def live_rows(self) -> Array:
        return np.arange(self.n_rows) if self.weights is None else np.flatnonzero(self.weights)


@dataclass(frozen=True)
class Sample:
    sampling: Sampling
    seed: int
    dealt: Array | None = None

    def rows(self) -> Array:
        if self.dealt is not None:
            return self.dealt
        plan, rng = self.sampling, np.random.default_rng([self.seed, 1])
        if not plan.replace:
            return rng.choice(plan.live_rows(), plan.n_drawn, replace=False)
        return rng.choice(
            plan.n_rows, plan.n_drawn, p=None if plan.weights is None else plan.weights / plan.weights.sum()
        )

    def weights(self) -> Array:
        """Return the weight of every row in this sample, which is 0 if it was not drawn."""
        plan = self.sampling
        counts = np.bincount(self.rows(), minlength=plan.n_rows).astype(np.float64)
        return counts if plan.replace or plan.weights is None else counts * plan.weights

    def features(self) -> Array:
        plan = self.sampling
        if plan.n_columns == plan.n_features and not plan.replace_features:
            return np.arange(plan.n_features)
        rng = np.random.default_rng([self.seed, 2])
        return np.sort(rng.choice(plan.n_features, plan.n_columns, replace=plan.replace_features))
