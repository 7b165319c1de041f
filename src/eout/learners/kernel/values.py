"""The compiled loops that turn products of rows into kernel values."""

from eout.core.arrays import Array
from eout.core.jit import kernel
from eout.core.vecmath import exp64

UNDERFLOW = -708.0


@kernel(inline=True)
def decay(exponent: float) -> float:
    """Return exp(exponent) for an exponent that is at most 0 but for rounding."""
    return exp64(min(exponent, 0.0)) if exponent > UNDERFLOW else 0.0


@kernel
def decay_all(exponents: Array) -> None:
    for i in range(len(exponents)):
        exponents[i] = decay(exponents[i])
