"""Neural networks. The path holds shares of a schedule of steps, so following it is early stopping."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eout.core.context import Context
from eout.learners.network.training import NetworkSettings, Trainer
from eout.model.member import Member, Part
from eout.study.data.problem import Problem
from eout.study.data.subsampling import rows_for_matrix
from eout.study.families.candidate import Candidate, Step
from eout.study.families.family import Family, effective_width
from eout.study.families.targets import log_link
from eout.study.features.network import EMBEDDING_WIDTH, network_design, network_encoder
from eout.study.features.summary import shared, shared_matrix
from eout.study.split import Fold

SHARES = (0.1, 0.16, 0.25, 0.36, 0.5, 0.7, 1.0)
MANY_ROWS = 10_000  # From here one deep network does better than several small ones.
LEAST_ROWS = 300
MOST_WIDTH = 300


class Size(NamedTuple):
    width: int
    n_members: int = 1
    length: float = 1.0  # Of the schedule, against the usual.


@dataclass(frozen=True, kw_only=True)
class Network(Candidate):
    family: str = "network"
    path: tuple[float, ...] = SHARES
    cost: float = 20
    loss: str
    sizes: tuple[Size, Size]  # For few rows, and for many.
    embeds_numbers: bool = True
    number_size: int = 4
    rate: float = 0.2  # The learning rate, times the root of the width.
    weight_decay: float | None = None

    @property
    def averages_folds(self) -> bool:
        return True

    def most_rows(self, problem: Problem, context: Context) -> int:
        return rows_for_matrix(shared(network_encoder, problem, context).width)

    def fit_path(
        self, problem: Problem, fold: Fold, path: Sequence[float], seed: int, context: Context
    ) -> Iterator[Step]:
        encoder, X, layout = shared_matrix(network_design, problem, context, self.embeds_numbers)
        settings = self._settings(len(problem), len(fold.analysis), len(layout.number_columns))
        trainer = Trainer(
            X,
            problem.y,
            layout,
            settings,
            n_classes=problem.n_classes,
            weights=problem.uneven_weights,
            rows=fold.analysis,
            seed=seed,
        )
        is_log = self.loss == "poisson"
        link = log_link(problem, fold.analysis, None, 0.0) if is_log else problem.task.raw_link(len(problem))
        assessed = X[fold.assessment]
        for share in path:
            trainer.advance(round(share * settings.n_steps), context)
            predictor = trainer.predictor()
            yield Step(Member((Part(1.0, encoder, predictor),), link), predictor.scores(assessed, context))

    def describe(self, hyperparameter: float) -> str:
        return f"trained for {hyperparameter:.0%} of its steps"

    def _settings(self, n_rows: int, n_fitted: int, n_numbers: int) -> NetworkSettings:
        if n_rows < MANY_ROWS:
            size, depth, batch_rows, n_steps = self.sizes[0], 3, 128, min(max(n_rows, 100), 400)
        else:
            size, depth, batch_rows, n_steps = self.sizes[1], 4, 512, min(max(n_rows // 50, 300), 4000)
            n_steps = min(n_steps, max(n_fitted // 25, 300))  # A small part of the rows needs fewer.
        return NetworkSettings(
            self.loss,
            round(n_steps * size.length),
            (size.width,) * depth,
            size.n_members,
            batch_rows,
            learning_rate=self.rate / size.width**0.5,
            weight_decay=self.weight_decay or (0.15 if self.loss == "log_loss" else 0.05),
            number_size=min(self.number_size, EMBEDDING_WIDTH // max(1, n_numbers)),
        )


def suits_a_network(problem: Problem) -> bool:
    return len(problem) >= LEAST_ROWS and effective_width(problem) <= MOST_WIDTH


def _candidates(problem: Problem, thorough: bool) -> Iterator[Candidate]:
    loss = "poisson" if problem.task.power else problem.task.boosting_loss["loss"]
    if not thorough:
        yield Network(name="network", loss=loss, sizes=(Size(48, 2), Size(80)))
        return
    length = 1 if problem.n_classes else 2  # Labels are noisier than amounts, and are overfitted sooner.
    yield Network(
        name="network",
        loss=loss,
        sizes=(Size(64, 4, length), Size(96, 1, length)),
        number_size=8,
        rate=0.25,
        weight_decay=0.45 if problem.n_classes else 0.15,
    )
    yield Network(
        name="network, plain numbers",
        loss=loss,
        sizes=(Size(96, 2, 1.5 * length), Size(112, 1, 1.5 * length)),
        embeds_numbers=False,
        weight_decay=0.4,
    )


NETWORK = Family("network", _candidates, has_log_link=True)
