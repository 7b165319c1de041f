"""Comparing entries row by row, and choosing the simplest that is as good as the best."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from eout.study.objective import Objective
from eout.study.options import Options
from eout.study.selection.results import RoundResults, ScoredModel
from eout.study.split import spread_of
from eout.tasks.decision import Decision
from eout.tasks.metrics import Outcomes, Score, Undefined, mean_of, ranks

SIMPLE_MARGIN = 0.01  # Of the best loss, as a log loss or a squared error.
GAIN_MARGIN = 0.02  # Of what the best gains on the baseline, which on a noisy table is little of the loss.
NEGLIGIBLE_MARGIN = 0.002  # A gap this small is not worth complexity, however well it is measured.
BASELINE_ERRORS = 2.0
RANK_ERRORS = 3.0
ROUNDING = 1e-5  # Of the baseline's loss. Features are float32, so exact fits differ by this much.
# These are hardly easier to read than a blend.
OPAQUE = ("ebm", "neighbors", "local", "kernel", "forest", "adaboost", "boosting", "network")


class Gap(NamedTuple):
    size: float
    standard_error: float


@dataclass(frozen=True, eq=False)
class Leaderboard:
    """The models of a round, scored by the ladder's metric."""

    results: RoundResults
    objective: Objective

    def outcomes(self, entry: ScoredModel) -> Outcomes:
        """Return the model's predictions of the rows that each fold held back."""
        problem, rows = self.results.problem, self.results.rows
        return self.objective.outcomes(*problem.observed(rows, entry.predicted))

    @cached_property
    def _scored(self) -> tuple[str, dict[ScoredModel, Score]]:
        outcomes = {entry: self.outcomes(entry) for entry in self.results.entries}

        def by(metric: str) -> tuple[str, dict[ScoredModel, Score]]:
            return metric, {
                entry: self.results.problem.task.metric(metric).score(scored)
                for entry, scored in outcomes.items()
            }

        try:
            return by(self.objective.ladder_metric)
        except Undefined:  # The assessed rows hold none of the positive class.
            return by(self.results.problem.task.loss_metric)

    @property
    def metric(self) -> str:
        return self._scored[0]

    @cached_property
    def losses(self) -> dict[ScoredModel, float]:
        return {
            entry: self.results.problem.task.metric(self.metric).as_loss(score.value)
            for entry, score in self._scored[1].items()
        }

    @property
    def baseline(self) -> ScoredModel:
        return self.results.entries[0]

    @cached_property
    def best(self) -> ScoredModel:
        """The entry with the least loss, leaving the baseline aside while there is another."""
        return min(self.results.entries[1:] or [self.baseline], key=self.losses.__getitem__)

    def gap(self, entry: ScoredModel, rival: ScoredModel | None = None) -> Gap:
        """Return how much more `entry` loses than `rival`, or than the best, on the same rows."""
        rival = rival or self.best
        scores, split, rows = self._scored[1], self.results.problem.split, self.results.rows
        influence = scores[entry].influence - scores[rival].influence
        spread = spread_of(influence, split.weights[rows], split.units[rows])
        return Gap(self.losses[entry] - self.losses[rival], spread.standard_error)

    def margin(self, share: float) -> float:
        """Return a share of the best loss. A root changes by half the share that its square does."""
        return share * self.losses[self.best] * self.results.problem.task.metric(self.metric).power

    @property
    def negligible(self) -> float:
        return max(self.margin(NEGLIGIBLE_MARGIN), ROUNDING * self.losses[self.baseline])

    def is_as_good(self, entry: ScoredModel) -> bool:
        gap, gain = self.gap(entry), self.losses[self.baseline] - self.losses[self.best]
        excused = min(gap.standard_error, self.margin(SIMPLE_MARGIN), GAIN_MARGIN * gain)
        return gap.size <= max(excused, self.negligible)

    @cached_property
    def found_pattern(self) -> bool:
        gap = self.gap(self.baseline)
        if gap.size > BASELINE_ERRORS * gap.standard_error:
            return True
        return gap.size > 0 and self.metric in ("rmse", "mae", "r2", "wape") and self._ranks_agree()

    def _ranks_agree(self) -> bool:
        """Say whether the best predictions clearly put the rows in order.

        A few huge targets can swamp the squared errors, however plain the pattern in the other rows.
        """
        problem, rows = self.results.problem, self.results.rows
        products = (ranks(problem.y[rows]) - 0.5) * (ranks(self.best.predicted) - 0.5)
        agreement = mean_of(products, problem.weights[rows])
        spread = spread_of(agreement.influence, agreement.weights, problem.split.units[rows])
        return agreement.value > RANK_ERRORS * spread.standard_error


class Choice(NamedTuple):
    entry: ScoredModel
    reason: str
    leaderboard: Leaderboard  # That it was chosen from.

    @property
    def decision(self) -> Decision | None:
        return self.leaderboard.outcomes(self.entry).decision


def choose(leaderboard: Leaderboard, options: Options) -> Choice:
    may_be_baseline = options.models is None or not {"constant", "blend"}.isdisjoint(options.models)
    return Choice(*_apply_rule(leaderboard, options.prefer, may_be_baseline), leaderboard)


def _apply_rule(leaderboard: Leaderboard, prefer: str, may_be_baseline: bool) -> tuple[ScoredModel, str]:
    best = leaderboard.best
    if best is leaderboard.baseline:
        return (best, "no other model finished")
    if may_be_baseline and not leaderboard.found_pattern:
        return (leaderboard.baseline, "no model did clearly better in validation")
    if leaderboard.losses[leaderboard.baseline] < leaderboard.losses[best]:
        return (best, "it was the best of the models asked for, though the baseline did better")
    if leaderboard.metric == "auc" and leaderboard.results.problem.n_classes == 2:
        # Log loss is far less noisy, and its choice has the better AUC on new rows.
        by_log_loss = replace(leaderboard.objective, ladder_metric="log_loss")
        entry, reason = _simplest(Leaderboard(leaderboard.results, by_log_loss), prefer)
        return entry, f"by log loss, {reason}"
    return _simplest(leaderboard, prefer)


def _simplest(leaderboard: Leaderboard, prefer: str) -> tuple[ScoredModel, str]:
    best, (_, *entries) = leaderboard.best, leaderboard.results.entries
    blend = entries[-1] if entries[-1].family == "blend" else None

    def will_do(entry: ScoredModel) -> bool:
        if blend is None or (prefer != "accurate" and entry.family not in OPAQUE):
            return leaderboard.is_as_good(entry) if prefer != "accurate" else entry is best
        # The best of several models is often just the luckiest, and a blend then does better on new rows.
        gap = leaderboard.gap(entry, blend)
        if prefer == "accurate":
            return entry is blend or (entry is best and gap.size + gap.standard_error <= 0)
        return leaderboard.is_as_good(entry) and gap.size + gap.standard_error <= leaderboard.negligible

    chosen = next(filter(will_do, entries), blend or best)
    if chosen is best:
        is_unmatched = prefer != "accurate" and not any(
            map(leaderboard.is_as_good, entries[: entries.index(best)])
        )
        unmatched = ", and no simpler model was as good" if is_unmatched and best is not entries[0] else ""
        return best, f"it had the lowest validation loss{unmatched}"
    if chosen is blend:
        return chosen, f"it is steadier than one model, and was not clearly behind the best, {best.name}"
    return chosen, f"it is the simplest model that did as well in validation as the best, {best.name}"
