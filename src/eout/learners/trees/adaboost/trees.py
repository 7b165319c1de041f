"""AdaBoost over trees that are grown on columns binned once, and the trees' weighted vote."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.learners.trees.adaboost.rounds import boost
from eout.learners.trees.binning.binned import Binned
from eout.learners.trees.cart.grow import Statistics, TreeGrower, TreeSettings
from eout.learners.trees.flat import Trees
from eout.learners.trees.predict.predictor import TreePredictor


class GrownTree(NamedTuple):
    tree: Trees  # Its leaves hold class probabilities.
    statistics: Statistics
    ballot: Trees  # The same tree, in which each leaf gives 1 to its likeliest class.


class WeakTrees(TreeGrower):
    """Grows the trees of successive rounds. Its `learn` is what `boost` takes."""

    def __init__(
        self,
        binned: Binned,
        codes: Array,
        n_classes: int,
        settings: TreeSettings,
        seed: int,
        context: Context,
    ) -> None:
        super().__init__(binned, codes, settings, n_classes)
        self.seeds, self.context = itertools.count(seed), context

    def learn(self, distribution: Array) -> tuple[GrownTree, Array]:
        tree, statistics = self.grow(distribution, next(self.seeds), self.context)
        nodes = tree.nodes.copy()
        shares = np.zeros((len(nodes), self.n_outputs))
        shares[np.arange(len(nodes)).repeat(nodes["n_entries"]), tree.outputs] = tree.values
        nodes["n_entries"] = nodes["left"] == 0
        leaves = nodes["n_entries"].nonzero()[0]
        classes = shares[leaves].argmax(axis=1).astype(np.uint16)
        ballot = Trees(tree.sizes, nodes, tree.sets, classes, np.ones(len(classes)))
        # Growing left the rows that have weight grouped by leaf.
        in_order = self._job.tree.nodes["start"][leaves].argsort()
        grouped = classes[in_order].repeat(statistics.counts[leaves[in_order]])
        predicted = np.zeros(len(distribution), np.uint16)
        predicted[self._job.order[: len(grouped)]] = grouped
        return GrownTree(tree, statistics, ballot), predicted


def weighted_vote(
    ballots: Sequence[Trees], weights: Sequence[float] | Array, n_classes: int
) -> TreePredictor:
    """Return the predictor whose scores are the total weight of the trees that choose each class."""
    trees = Trees.join(ballots)
    values = np.repeat(weights, [len(ballot.values) for ballot in ballots]).astype(np.float64)
    return TreePredictor(trees._replace(values=values), np.zeros(n_classes))


@dataclass(frozen=True)
class BoostedVote:
    """Scores are the totals of the votes. Their softmax is the probability that exponential loss implies."""

    ballots: list[Trees]
    weights: Array
    n_classes: int

    def predictor(self, n_rounds: int | None = None, first: int = 0) -> TreePredictor:
        """Return the vote of the rounds from `first` to `n_rounds`. Two classes share one score."""
        rounds = slice(first, n_rounds)
        vote = weighted_vote(self.ballots[rounds], self.weights[rounds], self.n_classes)
        if self.n_classes != 2:
            return vote
        outputs, values = vote.trees.outputs, vote.trees.values
        odds = vote.trees._replace(outputs=np.zeros_like(outputs), values=np.where(outputs, values, -values))
        return TreePredictor(odds, np.zeros(1))

    def staged_scores(self, X: Any, counts: Sequence[int], context: Context) -> Iterator[Array]:
        """Yield the scores of `predictor(n)` for each of the rising `counts`, walking each tree once."""
        scores: Any = 0.0
        for first, stop in itertools.pairwise([0, *counts]):
            scores = scores + self.predictor(stop, first).scores(X, context)
            yield scores


def fit_adaboost(
    binned: Binned,
    codes: Array,
    n_classes: int,
    context: Context,
    *,
    n_rounds: int,
    max_depth: int = 1,
    rate: float = 1.0,
    weights: Array | None = None,
    training: Array | None = None,
    seed: int = 0,
) -> BoostedVote:
    """Boost Gini trees. `codes` and `weights` have a row for each binned row; `training` picks some."""
    rows = binned.weighted_rows(training, weights)
    if not len(rows):
        raise InputError("No training row has any weight.")
    spread = np.zeros(binned.n_rows)
    spread[rows] = 1.0 if weights is None else weights[rows]
    codes = codes.astype(np.intp)
    trees = WeakTrees(binned, codes, n_classes, TreeSettings(max_depth=max_depth), seed, context)
    rounds = boost(trees.learn, codes, spread, n_rounds, rate, context)
    # A perfect tree is trusted as if it had got half a row wrong.
    votes = rounds.weights + (rounds.errors == 0) * math.log(2 * len(rows) * n_classes)
    return BoostedVote([grown.ballot for grown in rounds.hypotheses], votes, n_classes)
