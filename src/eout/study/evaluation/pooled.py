"""Scored rows that are too many to hold, so that only sums over their batches are ever in memory.

Estimates are those of all the rows. For intervals, the rows' units are dealt into a fixed number of pools.
Pools of independent units are independent, and so many of them measure a spread to within 0.3%.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.table.spool import Kept
from eout.tasks.decision import Decision
from eout.tasks.metrics import Metric, Outcomes, guesses
from eout.tasks.ranking import weight_by_rank

N_POOLS = 2**16
SORTED_ROWS = 2**19  # At once, to rank all the rows.
SAMPLE_STEP = 101


class ScoredBatch(NamedTuple):
    y: Kept
    predicted: Kept
    decided: Kept | None
    weights: Kept
    pools: Kept
    exposures: Kept | None


@dataclass(frozen=True)
class Pooled:
    batches: list[ScoredBatch]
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
            terms = (sums(rows, *arguments) for rows in self._each())
            self.totals[key] = sum(terms, start=next(terms))
        return self.totals[key]

    def once(self, work: Callable[..., Array], *arguments: Any) -> Array:
        """Return `work(first batch, *arguments)`, which is the same for every batch."""
        if (key := (work, *arguments)) not in self.totals:
            self.totals[key] = work(self.first(), *arguments)
        return self.totals[key]

    def ranked(self, label: int) -> Iterator[Array]:
        """Yield `weight_by_rank` for exact ranks, a range of the class's probabilities at a time, from the top."""
        sample = np.sort(
            np.concatenate([rows.predicted[::SAMPLE_STEP, label].copy() for rows in self._each()])
        )
        step, above = SORTED_ROWS // SAMPLE_STEP + 1, np.inf
        for edge in [*np.unique(sample[step // 2 :: step])[::-1], -np.inf]:
            parts, tied = [], np.zeros((2, 1))  # Rows on the edge may be too many to gather.
            for rows in self._each():
                scores, actual = rows.predicted[:, label], rows.y == label
                inside, on_edge = np.flatnonzero((edge < scores) & (scores < above)), scores == edge
                parts.append((scores[inside], actual[inside], rows.weights[inside]))
                tied[:, 0] += np.bincount(actual[on_edge], rows.weights[on_edge], 2)
            scores, actual, weights = map(np.concatenate, zip(*parts, strict=True))
            yield np.hstack(
                [tied, weight_by_rank(np.unique(scores, return_inverse=True)[1], actual, weights)]
            )
            above = edge

    def influence(self, metric: Metric) -> Array:
        """Return each pool's influence on a metric, and its weight in it."""
        if metric in self.totals:
            return self.totals[metric]
        pooled = np.zeros((2, N_POOLS))
        for batch in self.batches:
            score, pools = metric.score(self._outcomes(batch)), batch.pools().astype(np.intp)
            pooled += [np.bincount(pools, values, N_POOLS) for values in (score.influence, score.weights)]
        return (
            self.totals.setdefault(metric, pooled) if metric.label else pooled
        )  # Others are asked for once.

    def _each(self) -> Iterator[Outcomes]:
        return map(self._outcomes, self.batches)

    @cached_property
    def weights(self) -> Array:
        return sum(
            (np.bincount(batch.pools(), batch.weights(), N_POOLS) for batch in self.batches),
            np.zeros(N_POOLS),
        )

    def _outcomes(self, batch: ScoredBatch) -> Outcomes:
        predicted, decided = batch.predicted(), batch.decided and batch.decided()
        exposures = batch.exposures and batch.exposures()
        if self.constant is not None:
            predicted = guesses(self.constant, predicted.shape, exposures)
            if self.decision is not None:
                decided = np.broadcast_to(self.decision.decide(predicted[:1]), len(predicted))
        outcomes = Outcomes(batch.y(), predicted, batch.weights(), self.decision, self.costs, self)
        vars(outcomes)["decided"] = decided  # Deciding again would read every class's probability.
        return outcomes
