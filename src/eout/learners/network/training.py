"""Trains a network's members side by side on the same batches. It can be paused and read after any step."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import serial_blas
from eout.learners.network.layers import backward, forward, initial_weights
from eout.learners.network.layout import NetworkLayout
from eout.learners.network.losses import LOSSES
from eout.learners.network.optimizers import Adam, Soap
from eout.learners.network.predictor import NetworkPredictor

WARM_UP_STEPS = 10
DECAYING_SHARE = 0.5  # Over this last share of the steps, the learning rate falls to 0.
AVERAGED_SHARE = 0.2  # The predictor's weights are a running mean over about this share of the steps so far.
OUTER_RATE = 0.5  # Of the learning rate, for the embeddings and the first layer,
LAST_RATE = 0.3  # and for the last.


@dataclass(frozen=True)
class NetworkSettings:
    loss: str
    n_steps: int
    widths: tuple[int, ...] = (64, 64, 64)
    n_members: int = 1
    batch_rows: int = 256
    learning_rate: float = 0.03
    weight_decay: float = 0.05
    number_size: int = 4  # Of a number's embedding.
    level_size: int = 6


class Trainer:
    """Learns from `X[rows]`, which is float32. Every sum is made by one thread, in one order."""

    def __init__(
        self,
        X: Array,
        y: Array,
        layout: NetworkLayout,
        settings: NetworkSettings,
        *,
        n_classes: int = 0,
        weights: Array | None = None,
        rows: Array | None = None,
        seed: int = 0,
    ) -> None:
        self.X, self.layout, self.settings = X, layout, settings
        rows = np.arange(len(X)) if rows is None else rows
        self.rows = rows if weights is None else rows[weights[rows] > 0]
        weights = np.ones(len(self.rows)) if weights is None else weights[self.rows]
        weights = weights / weights.mean()
        self.loss = LOSSES[settings.loss]
        self.targets = self.loss.standardise(y[self.rows], weights, n_classes)
        self.batch_rows = min(settings.batch_rows, len(self.rows))
        self.shares = (weights / self.batch_rows).astype(np.float32)

        self.rng = np.random.default_rng(seed)
        widths = (*settings.widths, len(self.targets.offset))
        self.weights = initial_weights(
            layout, settings.n_members, settings.number_size, settings.level_size, widths, self.rng
        )
        self.averages = [array.copy() for array in self.weights]
        self.optimizers: list[Adam | Soap] = [*map(Adam, self.weights[:2]), *map(Soap, self.weights[2:])]
        self.rates = [OUTER_RATE] * 3 + [1.0] * (len(settings.widths) - 1) + [LAST_RATE]
        self.n_steps = 0
        self.unseen = np.arange(0)  # What is left of this epoch, as positions among the rows.

    def advance(self, n_steps: int, context: Context) -> None:
        """Train until `n_steps` of the settings' steps have been taken in all."""
        with serial_blas():
            while self.n_steps < n_steps:
                context.check()
                self._step()

    def predictor(self) -> NetworkPredictor:
        n_members = self.settings.n_members
        scales = np.full(n_members, self.targets.scale / n_members)
        weights = tuple(array.copy() for array in self.averages)
        return NetworkPredictor(self.layout, weights, scales, self.targets.offset)

    def _step(self) -> None:
        if len(self.unseen) < self.batch_rows:
            self.unseen = np.concatenate([self.unseen, self.rng.permutation(len(self.rows))])
        chosen, self.unseen = self.unseen[: self.batch_rows], self.unseen[self.batch_rows :]
        batch = self.layout.batch(self.X[self.rows[chosen]])
        *inputs, outputs = forward(self.weights, batch)
        gradient = self.loss.gradient(outputs, self.targets.values[chosen], self.targets.offset)
        self._update(backward(self.weights, batch, inputs, gradient * self.shares[chosen]))

    def _update(self, gradients: list[Array]) -> None:
        settings, remaining = self.settings, 1 - self.n_steps / self.settings.n_steps
        self.n_steps += 1
        rate = settings.learning_rate * min(1, self.n_steps / WARM_UP_STEPS, remaining / DECAYING_SHARE)
        novelty = min(1, 1 / (AVERAGED_SHARE * self.n_steps))
        arrays = zip(self.weights, self.averages, gradients, self.optimizers, self.rates, strict=True)
        for weights, average, gradient, optimizer, share in arrays:
            if weights.size:
                weights *= 1 - share * rate * settings.weight_decay
                weights -= share * rate * optimizer.direction(gradient)
                average += novelty * (weights - average)
