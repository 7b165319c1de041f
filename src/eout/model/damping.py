"""A trend is not followed for ever: far past the training rows, the members' clock slows to a stop."""

from dataclasses import dataclass

import numpy as np

from eout.model.ensemble import Ensemble
from eout.model.inputs import Inputs, Schema, Source

UNDAMPED_SHARE = 0.25  # Of the training rows' span: as far as validation looked.


@dataclass(frozen=True, kw_only=True)
class Damped(Ensemble):
    position: int  # Of the time among the numbers. Its date parts run on.
    start: float
    span: float  # The clock never gets further than this past `start`.

    def as_read(self, inputs: Inputs) -> Inputs:
        times = inputs.numbers[:, self.position]
        if (times > self.start).any():
            past, inputs = np.maximum(times - self.start, 0), inputs._replace(numbers=inputs.numbers.copy())
            inputs.numbers[:, self.position] = np.minimum(times, self.start) + past / (1 + past / self.span)
        return inputs


def damped(ensemble: Ensemble, schema: Schema, inputs: Inputs, time: str) -> Ensemble:
    if Source(time) not in schema.numbers:
        return ensemble
    times = inputs.numbers[:, (position := schema.numbers.index(Source(time)))]
    if not (span := float(np.ptp(times))) > 0:
        return ensemble
    return Damped(
        **vars(ensemble), position=position, start=float(times.max()) + UNDAMPED_SHARE * span, span=span
    )
