"""Support vector machines for any number of classes: one contest for each pair."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import map_tasks, serial_blas
from eout.learners.kernel.gram import ComputedGram, Gram
from eout.learners.kernel.margin import Limits, fit_margin
from eout.learners.kernel.newton import Margin
from eout.learners.kernel.probability import fit_sigmoid, held_out_scores

HARD_COST = 1e12  # Stands for an infinite C, against kernel values near 1.


@dataclass(frozen=True)
class OneVsOne:
    """The machines of the pairs (0, 1), (0, 2), ..., (1, 2), ...; a positive score favours the first."""

    support: Array  # Row numbers, class by class.
    starts: Array  # classes + 1: where each class begins in `support`
    coef: Array  # support x (classes - 1): label * alpha against each other class
    outputs: Array  # classes x (classes - 1): the pair that each of those columns belongs to
    intercept: Array  # pairs
    n_steps: Array  # pairs
    converged: bool
    weights: Array | None  # pairs x features, for a linear kernel
    sigmoids: Array | None  # pairs x 2: the slope and offset that turn a score into log odds

    def spread_coef(self) -> Array:
        """Return the coefficients with one column for each pair."""
        coef = np.zeros((len(self.support), len(self.intercept)))
        for start, stop, pairs in zip(self.starts, self.starts[1:], self.outputs, strict=False):
            coef[start:stop, pairs] = self.coef[start:stop]
        return coef


def fit_one_vs_one(
    gram: Gram,
    codes: Array,
    n_classes: int,
    costs: Array,
    limits: Limits,
    context: Context,
    calibration: tuple[Array, int] | None = None,
) -> OneVsOne:
    """Fit a machine to each pair of classes. `costs` holds each row's C; rows with 0 are left out.

    To learn probabilities too, pass as `calibration` the rows' weights and a seed for the folds.
    """
    n_pairs = n_classes * (n_classes - 1) // 2
    context.require_memory(
        24 * len(gram) * (n_classes - 1) + 1000 * n_pairs,
        f"A support vector machine for each of the {n_pairs:,} pairs of {n_classes:,} classes",
        "Merge rare classes, or use KNeighborsClassifier. If the target is a number, use KernelRidge.",
    )
    members = [np.flatnonzero((codes == code) & (costs > 0)) for code in range(n_classes)]
    if sum(len(rows) > 0 for rows in members) < 2:
        raise InputError("The rows of non-zero weight hold only one class; at least two are needed.")
    scale = float(np.abs(gram.diagonal).mean())
    if not scale < 1e140:
        raise InputError("The kernel's values overflow. Scale the columns, or lower gamma or degree.")
    hard = np.isinf(costs).any()
    costs = np.minimum(costs, HARD_COST / min(scale or 1.0, 1.0)) if hard else costs

    def contest(pair: tuple[Array, Array]) -> tuple[Margin, Array | None]:
        rows, labels = np.concatenate(pair), np.repeat([1.0, -1.0], [len(pair[0]), len(pair[1])])
        part = gram[rows]
        margin = _fit_pair(part, labels, costs[rows], limits, context)
        if hard and (np.abs(margin.coef) >= costs[rows]).any():
            raise InputError("This kernel cannot separate the classes, so C must be finite.")
        if calibration is None:
            return margin, None
        weights, seed = calibration

        def fit(fold: Array) -> Margin:
            return _fit_pair(part[fold], labels[fold], costs[rows[fold]], limits, context)

        return margin, fit_sigmoid(held_out_scores(fit, part, labels, seed, context), labels, weights[rows])

    with serial_blas():
        margins, sigmoids = zip(*map_tasks(contest, combinations(members, 2), context), strict=True)
    return _gather(margins, members, None if calibration is None else np.array(sigmoids))


def _fit_pair(gram: Gram, labels: Array, costs: Array, limits: Limits, context: Context) -> Margin:
    if abs(lean := labels.sum()) == len(labels):  # A class without weight loses every contest.
        margin = Margin(np.zeros(len(labels)), np.sign(lean), 0, True)
    else:
        margin = fit_margin(gram, labels, costs, limits, context)
    if margin.weights is None and isinstance(gram, ComputedGram) and gram.points.kernel.name == "linear":
        margin = margin._replace(weights=gram.points.X.T @ margin.coef)
    if not (np.isfinite(margin.coef).all() and np.isfinite(margin.intercept)):
        raise InputError("The fit overflowed. Scale the columns, or lower C, gamma or degree.")
    return margin


def _gather(margins: tuple[Margin, ...], members: list[Array], sigmoids: Array | None) -> OneVsOne:
    n_classes = len(members)
    coefs = [np.empty((len(rows), n_classes - 1)) for rows in members]
    outputs = np.empty((n_classes, n_classes - 1), np.int64)
    for pair, (first, second) in enumerate(combinations(range(n_classes), 2)):
        coef, split = margins[pair].coef, len(members[first])
        coefs[first][:, second - 1], coefs[second][:, first] = coef[:split], coef[split:]
        outputs[first, second - 1] = outputs[second, first] = pair
    used = [coef.any(axis=1) for coef in coefs]
    kept = np.concatenate(used)
    return OneVsOne(
        support=np.concatenate(members)[kept],
        starts=np.cumsum([0, *map(np.count_nonzero, used)]),
        coef=np.concatenate(coefs)[kept],
        outputs=outputs,
        intercept=np.array([margin.intercept for margin in margins]),
        n_steps=np.array([margin.n_steps for margin in margins]),
        converged=all(margin.converged for margin in margins),
        weights=None if margins[0].weights is None else np.array([margin.weights for margin in margins]),
        sigmoids=sigmoids,
    )


def count_votes(scores: Array, outputs: Array) -> tuple[Array, Array]:
    """Return, for each row and class, the contests won and the sum of the scores in its favour."""
    wins, totals = np.empty((2, len(outputs), len(scores)))
    by_pair = np.ascontiguousarray(scores.T)
    for code, pairs in enumerate(outputs):
        as_second, as_first = by_pair[pairs[:code]], by_pair[pairs[code:]]
        wins[code] = (as_first > 0).sum(axis=0) + (as_second <= 0).sum(axis=0)
        totals[code] = as_first.sum(axis=0) - as_second.sum(axis=0)
    return wins.T, totals.T
