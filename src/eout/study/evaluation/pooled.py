"""Scored rows that are too many to hold, so that only sums over their batches are ever in memory.

Estimates are those of all the rows. For intervals, the rows' units are dealt into a fixed number of pools.
Pools of independent units are independent, and so many of them measure a spread to within 0.3%.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.table.spool import Kept
from eout.tasks.decision import Decision
from eout.tasks.metrics import Metric, Outcomes, guesses

N_POOLS = 2**16


class Batch(NamedTuple):
    y: Kept
    predicted: Kept
    decided: Kept | None
    weights: Kept
    pools: Kept
    exposures: Kept | None


@dataclass(frozen=True)
class Pooled:
    batches: list[Batch]
    decision: Decision | None
    costs: tuple[float, float] | None
    constant: Array | None = None  # Stands in for every prediction.
    totals: dict[Any, Array] = field(default_factory=dict)

    def first(self) -> Outcomes:
        """Return the first batch, through which every metric reaches all the others."""
        return self._outcomes(self.batches[0])

    def guessing(self, constant: Array, decision: Decision | None) -> Outcomes:
        return replace(self, constant=constant, decision=decision, totals={}).first()

    def total(self, sums: Callable[..., Array], *arguments: Any) -> Array:
        if (key := (sums, *arguments)) not in self.totals:
            terms = (sums(self._outcomes(batch), *arguments) for batch in self.batches)
            self.totals[key] = sum(terms, start=next(terms))
        return self.totals[key]

    def influence(self, metric: Metric) -> Array:
        """Return each pool's influence on a metric, and its weight in it."""
        pooled = np.zeros((2, N_POOLS))
        for batch in self.batches:
            score, pools = metric.score(self._outcomes(batch)), batch.pools().astype(np.intp)
            pooled += [np.bincount(pools, values, N_POOLS) for values in (score.influence, score.weights)]
        return pooled

    @cached_property
    def weights(self) -> Array:
        return sum(
            (np.bincount(batch.pools(), batch.weights(), N_POOLS) for batch in self.batches),
            np.zeros(N_POOLS),
        )

    def _outcomes(self, batch: Batch) -> Outcomes:
        predicted, decided = batch.predicted(), batch.decided and batch.decided()
        exposures = batch.exposures and batch.exposures()
        if self.constant is not None:
            predicted = guesses(self.constant, predicted.shape, exposures)
            if self.decision is not None:
                decided = np.broadcast_to(self.decision.decide(predicted[:1]), len(predicted))
        outcomes = Outcomes(batch.y(), predicted, batch.weights(), self.decision, self.costs, self)
        vars(outcomes)["decided"] = decided  # Deciding again would read every class's probability.
        return outcomes
