"""Members pooled by weight. A single learner is an ensemble of one."""

from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.errors import InputError
from eout.core.threads import run_blocks, serial_blas
from eout.model.inputs import Inputs
from eout.model.member import Features, Member
from eout.tasks import Task

BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Ensemble:
    weights: tuple[float, ...]
    members: tuple[Member, ...]
    task: Task
    exposure: int | None = None  # The position of the number by which the pooled rate is multiplied.

    def predict(self, inputs: Inputs, context: Context) -> Array:
        """Return class probabilities, or values. Features exist for only a block of rows at a time."""
        n_rows = len(inputs.numbers)
        inner = context if n_rows <= BLOCK_ROWS else context.serial()

        def predict_block(start: int, stop: int) -> Array:
            features = Features(self.as_read(inputs.take(slice(start, stop))), inner)
            if self.weights == (1.0,) and self.task.n_classes:
                only = self.members[0]
                return only.link.probabilities(only.scores(features))  # Pooling would only undo a log.
            return self.task.pool(self.weights, (member.predict(features) for member in self.members))

        with serial_blas():
            blocks = run_blocks(predict_block, max(n_rows, 1), block_rows=BLOCK_ROWS, context=context)
        predicted = np.concatenate(blocks)
        return predicted if (exposures := self.exposures(inputs)) is None else predicted * exposures

    def as_read(self, inputs: Inputs) -> Inputs:
        """Return the inputs as the members see them."""
        return inputs

    def exposures(self, inputs: Inputs) -> Array | None:
        if self.exposure is None:
            return None
        if not ((exposures := inputs.numbers[:, self.exposure]) >= 0).all():
            raise InputError(
                "The --exposure column is empty or negative in some row, which can then have no prediction."
            )
        return exposures
