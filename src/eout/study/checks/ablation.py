"""Quick models that test a suspicion: does the score survive without this column, or with these folds?"""

from dataclasses import dataclass, field, replace

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.study.data.problem import Problem, SharedWork
from eout.study.findings import Doubt
from eout.study.objective import Objective
from eout.study.selection.choose import Leaderboard
from eout.study.selection.probe import probe
from eout.tasks import METRICS
from eout.tasks.metrics import Undefined, ranks


@dataclass
class Ablation:
    problem: Problem  # A sample of the training rows.
    objective: Objective
    context: Context
    probes: dict[tuple[frozenset[str], frozenset[int]], Leaderboard] = field(default_factory=dict)

    def without(self, names: set[str], words: frozenset[int] = frozenset()) -> Leaderboard:
        """Return the quick models' scores without these columns, and without the words at these positions."""
        if (key := (frozenset(names), words)) not in self.probes:
            problem = self.problem
            if words:
                blanked = problem.inputs.words.copy()
                blanked[:, list(words)] = False
                problem = replace(problem, inputs=problem.inputs._replace(words=blanked), shared=SharedWork())
            self.probes[key] = probe(problem.without(names), self.context)
        return self.probes[key]

    def share_left(
        self, names: set[str], words: frozenset[int] = frozenset(), label: int | None = None
    ) -> float:
        """Return the share of a blind guess's error that the best quick model leaves without these inputs.

        The error is the Brier score, of one class if `label` is given, or the squared error in ranks.
        """
        leaderboard = self.without(names, words)
        rows = leaderboard.results.rows
        y, weights = self.problem.y[rows], self.problem.weights[rows]

        def error(predicted: Array) -> float:
            if not self.problem.n_classes:
                return float(np.mean((ranks(y) - ranks(predicted)) ** 2))
            errors = (np.eye(self.problem.n_classes)[y] - predicted) ** 2
            return float(weights @ (errors.sum(axis=1) if label is None else errors[:, label]))

        blind = error(leaderboard.baseline.predicted if self.problem.n_classes else np.zeros(len(y)))
        return min(error(entry.predicted) for entry in leaderboard.results.entries) / max(blind, 1e-300)

    def doubt(self, leaderboard: Leaderboard) -> Doubt:
        """Return the best quick model's validation score, by the metric that the test reports."""
        problem, rows = leaderboard.results.problem, leaderboard.results.rows
        predicted = min(leaderboard.best, leaderboard.baseline, key=leaderboard.losses.__getitem__).predicted
        outcomes = self.objective.outcomes(problem.y[rows], predicted, problem.weights[rows])
        try:
            return Doubt(METRICS[self.objective.metric].score(outcomes).value)
        except Undefined:
            return Doubt(None)
