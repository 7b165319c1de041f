"""The compiled loops that turn products of rows into kernel values."""

import numpy as np

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.simd.vecmath import exp32, exp64

UNDERFLOW = -708.0
NEGLIGIBLE32 = np.float32(-40.0)  # Keeps products clear of subnormal numbers, which are slow.


@kernel(inline=True)
def decay(exponent: float) -> float:
    """Return exp(exponent) for an exponent that is at most 0 but for rounding."""
    return exp64(min(exponent, 0.0)) if exponent > UNDERFLOW else 0.0


@kernel
def decay_all(exponents: Array) -> None:
    for i in range(len(exponents)):
        exponents[i] = decay(exponents[i])


@kernel
def decay_all32(exponents: Array) -> None:
    for i in range(len(exponents)):
        exponents[i] = exp32(max(exponents[i], NEGLIGIBLE32))
