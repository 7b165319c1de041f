"""A candidate is plain data that fits a path of hyperparameters. Fitting it on one fold is a pure task."""

import math
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import Stopped
from eout.core.threads import run_blocks
from eout.model.ensemble import BLOCK_ROWS
from eout.model.inputs import Schema
from eout.model.member import Features, Member
from eout.study.data.memory import has_large_outputs
from eout.study.data.problem import Problem
from eout.study.data.subsampling import subsampled
from eout.study.split import Fold


class Step(NamedTuple):
    """One step of a path: the fitted member, and its raw scores on the assessment rows."""

    member: Member
    scores: Array


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """One way to learn, with a path of hyperparameters from simple to complex that one fit serves."""

    name: str
    family: str
    path: tuple[Any, ...] = (None,)
    cost: float = 0.0  # Roughly the seconds for one fold; the costliest tasks start first.

    patience: ClassVar[int] = 2  # A path ends after this many steps without a gain,
    least_gain: ClassVar[float] = 2e-4  # counting only gains of this share of the loss.
    # Whether each step only adds to the one before, as rounds of boosting do. Then the last member holds
    # all the others.
    is_cumulative: ClassVar[bool] = False
    needs_calibration: ClassVar[bool] = False  # Vote shares are not yet probabilities.
    gains_most_from_rows: ClassVar[bool] = False  # The best such candidate of a sample is never dropped.

    @property
    def averages_folds(self) -> bool:
        """Whether the mean of the fold models does as well as a refit."""
        return self.is_cumulative

    def most_rows(self, problem: Problem, context: Context) -> int:
        """Return how many rows of a large problem are worth fitting on."""
        return len(problem)

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[Any], seed: int, context: Context
    ) -> Iterator[Step]:
        """Fit on the fold's analysis rows, and yield a step for each hyperparameter of `path` in turn."""
        raise NotImplementedError

    def truncate(self, member: Member, hyperparameter: Any) -> Member:
        """Return a cumulative member as it was at an earlier step."""
        raise NotImplementedError

    def describe(self, hyperparameter: Any) -> str:
        """Say in a few words what this hyperparameter means."""
        return ""

    def describe_features(self, members: Sequence[Member], schema: Schema) -> str:
        """Continue that description with the features that these fold models made for themselves."""
        return ""


@dataclass(frozen=True)
class FoldFit:
    """What one fit of a path found. It may have ended early."""

    first: int  # The position in the path of its first step.
    losses: list[float]
    outputs: list[Array]
    members: list[Member]
    n_rows: int  # That it was fitted on.
    seconds: float
    cut_short: bool  # By the deadline.

    def index(self, position: int) -> int:
        """Return the step that is nearest to this position in the path."""
        return min(max(position - self.first, 0), len(self.losses) - 1)


def fit_fold(
    problem: Problem,
    candidate: Candidate,
    fold: Fold,
    positions: range,
    context: Context,
    most_rows: int | None = None,
    bar: float = math.inf,
) -> FoldFit:
    """Fit these positions of the path until the assessment loss stops falling or time runs out.

    On a large problem a fold's own rows settle its best step, so only that is kept, and `most_rows` may
    stand in for the number of rows that the candidate finds worthwhile. A path also ends once it can no
    longer bring its loss down to `bar`.
    """
    started = time.perf_counter()
    fewer, its_fold = _worthwhile(problem, candidate, fold, context, most_rows)
    keeps_best = problem.is_large or has_large_outputs(problem)
    losses: list[float] = []
    outputs: list[Array] = []
    members: list[Member] = []
    cut_short = False
    try:
        for member, scores in _fit_path(candidate, fewer, its_fold, positions, context):
            output = member.link.apply(scores)
            losses.append(fewer.loss(its_fold.assessment, problem.task.pool([1.0], [output])))
            if not np.isfinite(losses[-1]):
                raise FloatingPointError("its predictions were not finite")
            if not keeps_best:
                outputs.append(output)
                members = [member] if candidate.is_cumulative else [*members, member]
            elif np.argmin(losses) == len(losses) - 1:
                outputs, members = [output], [member]
            if _has_levelled_off(losses, candidate, problem) or _is_hopeless(losses, len(positions), bar):
                break
    except Stopped:
        if not losses or context.cancelled.is_set():
            raise
        cut_short = True
    first = positions.start
    if keeps_best:
        first += int(np.argmin(losses))
        if fewer is not problem:
            outputs = [_outputs(members[0], problem, fold.assessment, context.untimed())]
        losses = [problem.loss(fold.assessment, problem.task.pool([1.0], outputs))]
    return FoldFit(
        first, losses, outputs, members, len(its_fold.analysis), time.perf_counter() - started, cut_short
    )


def refit(problem: Problem, candidate: Candidate, position: int, context: Context) -> Member:
    """Fit one position of the path, holding no row back."""
    problem, fold = _worthwhile(problem, candidate, Fold(np.arange(len(problem)), np.arange(0)), context)
    return next(_fit_path(candidate, problem, fold, range(position, position + 1), context)).member


def _worthwhile(
    problem: Problem, candidate: Candidate, fold: Fold, context: Context, most_rows: int | None = None
) -> tuple[Problem, Fold]:
    return (
        subsampled(problem, fold, most_rows or candidate.most_rows(problem, context))
        if problem.is_large
        else (problem, fold)
    )


def _outputs(member: Member, problem: Problem, rows: Array, context: Context) -> Array:
    def predict(start: int, stop: int) -> Array:
        return member.predict(Features(problem.inputs.take(rows[start:stop]), context.serial()))

    return np.concatenate(run_blocks(predict, len(rows), block_rows=BLOCK_ROWS, context=context))


def _fit_path(
    candidate: Candidate, problem: Problem, fold: Fold, positions: range, context: Context
) -> Iterator[Step]:
    seed = zlib.crc32(f"{problem.seed} {candidate.name} {fold.assessment[:1].tolist()}".encode())
    return candidate.fit_path(problem, fold, candidate.path[positions.start : positions.stop], seed, context)


def _has_levelled_off(losses: Sequence[float], candidate: Candidate, problem: Problem) -> bool:
    earlier, latest = losses[: -candidate.patience], losses[-candidate.patience :]
    floor = losses[0] * problem.task.negligible_loss
    return bool(earlier) and min(earlier) - min(latest) < candidate.least_gain * max(min(earlier), floor)


def _is_hopeless(losses: Sequence[float], n_steps: int, bar: float) -> bool:
    """Say whether gains have begun to shrink, and would fall short even if they shrank no more."""
    gains = -np.diff(losses[-4:])
    is_slowing = len(gains) == 3 and gains[0] > gains[1] > gains[2] and 2 * len(losses) > n_steps
    return bool(is_slowing and losses[-1] - max(0.0, gains[2]) * (n_steps - len(losses)) > bar)
