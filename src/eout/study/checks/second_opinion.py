"""Quick models that test a suspicion: does the score survive without this column, or with these folds?"""

from dataclasses import dataclass, field

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.study.findings import Doubt
from eout.study.metrics import METRICS, Undefined, mean_of, row_losses, spread_of
from eout.study.question import Question
from eout.study.rows.problem import Problem
from eout.study.selection.choose import Standings
from eout.study.selection.probe import PROBE_FOLDS, probe
from eout.study.split import Split

CLEARLY_WORSE = 1.1  # Times the log loss or the squared error,
CLEAR_ERRORS = 2.5  # and by this many standard errors.


@dataclass
class SecondOpinion:
    problem: Problem  # A sample of the training rows.
    question: Question
    context: Context
    probes: dict[frozenset[str], Standings] = field(default_factory=dict)

    def without(self, names: set[str]) -> Standings:
        key = frozenset(names)
        if key not in self.probes:
            self.probes[key] = probe(self.problem.without(names), self.context)
        return self.probes[key]

    def times_worse_without(self, names: set[str]) -> float:
        """Return the loss without these columns over the loss with them, counting a tiny loss as small."""
        usual = self.without(set())
        floor = 0.04 * _losses(usual, constant=True).mean()
        return float(_losses(self.without(names)).mean() / max(_losses(usual).mean(), floor, 1e-300))

    def share_left_without(self, names: set[str]) -> float:
        """Return the loss without these columns over the constant's."""
        standings = self.without(names)
        return float(_losses(standings).mean() / max(_losses(standings, constant=True).mean(), 1e-300))

    def if_clearly_worse(self, split: Split, unused: set[str]) -> Standings | None:
        """Return the standings on folds cut by `split`, if the usual folds flatter the same rows."""
        problem = self.problem.without(unused)
        if not problem.schema.columns:
            return None
        strict, usual = probe(problem.refolded(split, PROBE_FOLDS), self.context), self.without(set())
        usual_losses = np.full(len(problem), np.nan)
        usual_losses[usual.heat.rows] = _losses(usual)
        rows = strict.heat.rows
        shared = ~np.isnan(usual_losses[rows])
        before, after, rows = usual_losses[rows][shared], _losses(strict)[shared], rows[shared]
        if not len(rows) or after.mean() < CLEARLY_WORSE * before.mean():
            return None
        gap = mean_of(after - before, split.weights[rows])
        spread = spread_of(gap.influence, gap.weights, split.units[rows])
        return strict if gap.value > CLEAR_ERRORS * spread.standard_error else None

    def doubt(self, standings: Standings) -> Doubt:
        """Return the best quick model's validation score, by the metric that the test reports."""
        problem, rows = standings.heat.problem, standings.heat.rows
        predicted = min(standings.best, standings.constant, key=standings.losses.__getitem__).predicted
        outcomes = self.question.outcomes(problem.y[rows], predicted, problem.weights[rows])
        try:
            return Doubt(METRICS[self.question.metric].score(outcomes).value)
        except Undefined:
            return Doubt(None)


def _losses(standings: Standings, constant: bool = False) -> Array:
    entry = standings.constant if constant else min(standings.heat.entries, key=standings.losses.__getitem__)
    return row_losses(standings.heat.problem.y[standings.heat.rows], entry.predicted)
