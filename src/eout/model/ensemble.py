"""Members pooled by weight. A single learner is an ensemble of one."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from eout.core.arrays import Array
from eout.core.context import Context
from eout.core.threads import run_blocks, serial_blas
from eout.learners.links import softmax
from eout.model.inputs import Inputs
from eout.model.member import CLASS_LINKS, Features, Member

BLOCK_ROWS = 4096


def pool(weights: Iterable[float], outputs: Iterable[Array], lowest: float | None) -> Array:
    """Return the weighted sum of members' outputs: as values of at least `lowest`, or as probabilities.

    Class outputs are log probabilities, so weights that add up to more than 1 sharpen them.
    """
    terms = (weight * output for weight, output in zip(weights, outputs, strict=True))
    total = sum(terms, start=next(terms))
    if total.shape[1] > 1:
        return softmax(total)
    return total[:, 0] if lowest is None else np.maximum(total[:, 0], lowest)


@dataclass(frozen=True)
class Ensemble:
    weights: tuple[float, ...]
    members: tuple[Member, ...]
    lowest: float | None  # No value is predicted below this.

    def predict(self, inputs: Inputs, context: Context) -> Array:
        """Return class probabilities, or values. Features exist for only a block of rows at a time."""
        n_rows = len(inputs.numbers)
        inner = context if n_rows <= BLOCK_ROWS else context.serial()

        def predict_block(start: int, stop: int) -> Array:
            features = Features(inputs.take(slice(start, stop)), inner)
            if self.weights == (1.0,) and (only := self.members[0]).link.name in CLASS_LINKS:
                return only.link.probabilities(only.scores(features))  # Pooling would only undo a log.
            return pool(self.weights, (member.predict(features) for member in self.members), self.lowest)

        with serial_blas():
            return np.concatenate(
                run_blocks(predict_block, max(n_rows, 1), block_rows=BLOCK_ROWS, context=context)
            )
