"""Comparing entries row by row, and choosing the simplest that is as good as the best."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from eout.study.metrics import METRICS, Score, Undefined, mean_of, ranks, spread_of
from eout.study.question import Question
from eout.study.selection.heat import Entry, Heat

SIMPLE_MARGIN = 0.01  # Of the best loss, as a log loss or a squared error.
NEGLIGIBLE_MARGIN = 0.002  # A gap this small is not worth complexity, however well it is measured.
CONSTANT_ERRORS = 2.0
RANK_ERRORS = 3.0
ROUNDING = 1e-5  # Of the constant's loss. Features are float32, so exact fits differ by this much.


class Gap(NamedTuple):
    size: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class Standings:
    """The entries of a heat, scored by the ladder's metric."""

    heat: Heat
    question: Question

    @cached_property
    def _scored(self) -> tuple[str, dict[Entry, Score]]:
        problem, rows = self.heat.problem, self.heat.rows
        y, weights = problem.y[rows], problem.weights[rows]
        outcomes = {entry: self.question.outcomes(y, entry.predicted, weights) for entry in self.heat.entries}

        def by(metric: str) -> tuple[str, dict[Entry, Score]]:
            return metric, {entry: METRICS[metric].score(scored) for entry, scored in outcomes.items()}

        try:
            return by(self.question.ladder_metric)
        except Undefined:  # The assessed rows hold none of the positive class.
            return by("log_loss")

    @property
    def metric(self) -> str:
        return self._scored[0]

    @cached_property
    def losses(self) -> dict[Entry, float]:
        return {entry: METRICS[self.metric].as_loss(score.value) for entry, score in self._scored[1].items()}

    @property
    def constant(self) -> Entry:
        return self.heat.entries[0]

    @cached_property
    def best(self) -> Entry:
        """The entry with the least loss, leaving the constant aside while there is another."""
        return min(self.heat.entries[1:] or [self.constant], key=self.losses.__getitem__)

    def gap(self, entry: Entry) -> Gap:
        """Return how much more `entry` loses than the best on the same rows."""
        scores, split, rows = self._scored[1], self.heat.problem.split, self.heat.rows
        influence = scores[entry].influence - scores[self.best].influence
        spread = spread_of(influence, split.weights[rows], split.units[rows])
        return Gap(self.losses[entry] - self.losses[self.best], spread.standard_error)

    def margin(self, share: float) -> float:
        """Return a share of the best loss. A root changes by half the share that its square does."""
        return share * self.losses[self.best] * (0.5 if self.metric == "rmse" else 1.0)

    def is_as_good(self, entry: Entry) -> bool:
        gap = self.gap(entry)
        negligible = max(self.margin(NEGLIGIBLE_MARGIN), ROUNDING * self.losses[self.constant])
        return gap.size <= max(min(gap.standard_error, self.margin(SIMPLE_MARGIN)), negligible)

    @cached_property
    def found_pattern(self) -> bool:
        gap = self.gap(self.constant)
        if gap.size > CONSTANT_ERRORS * gap.standard_error:
            return True
        return gap.size > 0 and not self.heat.problem.n_classes and self._ranks_agree()

    def _ranks_agree(self) -> bool:
        """Say whether the best predictions clearly put the rows in order.

        A few huge targets can swamp the squared errors, however plain the pattern in the other rows.
        """
        problem, rows = self.heat.problem, self.heat.rows
        products = (ranks(problem.y[rows]) - 0.5) * (ranks(self.best.predicted) - 0.5)
        agreement = mean_of(products, problem.weights[rows])
        spread = spread_of(agreement.influence, agreement.weights, problem.split.units[rows])
        return agreement.value > RANK_ERRORS * spread.standard_error


class Choice(NamedTuple):
    entry: Entry
    reason: str


def choose(standings: Standings, prefer: str, may_be_constant: bool) -> Choice:
    best = standings.best
    if best is standings.constant:
        return Choice(best, "no other model finished")
    if may_be_constant and not standings.found_pattern:
        return Choice(standings.constant, "no model did clearly better in validation")
    if standings.losses[standings.constant] < standings.losses[best]:
        return Choice(best, "it was the best of the models asked for, though the constant did better")
    simplest = next(entry for entry in standings.heat.entries[1:] if standings.is_as_good(entry))
    if prefer == "simple" and simplest is not best:
        return Choice(
            simplest, f"it is the simplest model that did as well in validation as the best, {best.name}"
        )
    unmatched = (
        ", and no simpler model was as good" if simplest is best is not standings.heat.entries[1] else ""
    )
    return Choice(best, f"it had the lowest validation loss{unmatched}")
