"""Quick models that test a suspicion: does the score survive without this column, or with these folds?"""

from dataclasses import dataclass, field, replace

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.study.data.problem import Problem
from eout.study.findings import Doubt
from eout.study.objective import Objective
from eout.study.selection.choose import Leaderboard
from eout.study.selection.probe import PROBE_FOLDS, probe
from eout.study.split import Split, spread_of
from eout.tasks import METRICS
from eout.tasks.metrics import Undefined, mean_of

CLEARLY_WORSE = 1.1  # Times the log loss or the squared error,
CLEAR_ERRORS = 2.5  # and by this many standard errors.


@dataclass
class Ablation:
    problem: Problem  # A sample of the training rows.
    objective: Objective
    context: Context
    probes: dict[frozenset[str], Leaderboard] = field(default_factory=dict)

    def without(self, names: set[str]) -> Leaderboard:
        key = frozenset(names)
        if key not in self.probes:
            self.probes[key] = probe(self.problem.without(names), self.context)
        return self.probes[key]

    def times_worse_without(self, names: set[str]) -> float:
        """Return the loss without these columns over the loss with them, counting a tiny loss as small."""
        usual = self.without(set())
        floor = 0.04 * _losses(usual, baseline=True).mean()
        return float(_losses(self.without(names)).mean() / max(_losses(usual).mean(), floor, 1e-300))

    def share_left_without(self, names: set[str]) -> float:
        """Return the loss without these columns over the baseline's."""
        leaderboard = self.without(names)
        return float(_losses(leaderboard).mean() / max(_losses(leaderboard, baseline=True).mean(), 1e-300))

    def if_clearly_worse(self, split: Split, unused: set[str]) -> Leaderboard | None:
        """Return the leaderboard on folds cut by `split`, if the usual folds flatter the same rows."""
        problem = self.problem.without(unused)
        if not problem.schema.columns:
            return None
        strict, usual = probe(problem.refolded(split, PROBE_FOLDS), self.context), self.without(set())
        usual_losses = np.full(len(problem), np.nan)
        usual_losses[usual.results.rows] = _losses(usual)
        rows = strict.results.rows
        shared = ~np.isnan(usual_losses[rows])
        before, after, rows = usual_losses[rows][shared], _losses(strict)[shared], rows[shared]
        if not len(rows) or after.mean() < CLEARLY_WORSE * before.mean():
            return None
        gap = mean_of(after - before, split.weights[rows])
        spread = spread_of(gap.influence, gap.weights, split.units[rows])
        return strict if gap.value > CLEAR_ERRORS * spread.standard_error else None

    def doubt(self, leaderboard: Leaderboard) -> Doubt:
        """Return the best quick model's validation score, by the metric that the test reports."""
        problem, rows = leaderboard.results.problem, leaderboard.results.rows
        predicted = min(leaderboard.best, leaderboard.baseline, key=leaderboard.losses.__getitem__).predicted
        outcomes = self.objective.outcomes(problem.y[rows], predicted, problem.weights[rows])
        try:
            return Doubt(METRICS[self.objective.metric].score(outcomes).value)
        except Undefined:
            return Doubt(None)


def _losses(leaderboard: Leaderboard, baseline: bool = False) -> Array:
    task = replace(leaderboard.results.problem.task, absolute=False)
    entry = (
        leaderboard.baseline
        if baseline
        else min(leaderboard.results.entries, key=leaderboard.losses.__getitem__)
    )
    return task.row_losses(leaderboard.results.problem.y[leaderboard.results.rows], entry.predicted)
