"""exp and log without branches or library calls, so that the loops around them vectorise."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from eout.core.jit import kernel

LOG2_E = 1.4426950408889634
LN2 = 0.6931471805599453
# ln 2 in two parts; the first has so few bits that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469057e-4


def _reinterpreter(source: Any, target: Any) -> Any:
    """Return a kernel-callable function that reads the bits of a `source` scalar as a `target`."""
    if numba.config.DISABLE_JIT:
        return lambda value: np.dtype(source.name).type(value).view(target.name)

    @intrinsic
    def reinterpret(typing_context: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(target))

        return target(source), generate

    return reinterpret


float64_from_bits = _reinterpreter(numba.int64, numba.float64)
bits_of_float64 = _reinterpreter(numba.float64, numba.int64)
float32_from_bits = _reinterpreter(numba.int32, numba.float32)
bits_of_float32 = _reinterpreter(numba.float32, numba.int32)


@kernel(fuse=True, inline=True)
def exp64(x: float) -> float:
    """Return exp(x) to a few units in the last place, with finite x clamped to [-708, 709]."""
    x = min(max(x, -708.0), 709.0)
    k = np.floor(x * LOG2_E + 0.5)
    r = (x - k * LN2_HIGH) - k * LN2_LOW
    r2 = r * r
    r4 = r2 * r2
    # The Taylor series in groups of four terms, which do not wait for one another.
    low = r + r2 * (1 / 2 + r * (1 / 6))
    middle = 1 / 24 + r * (1 / 120) + r2 * (1 / 720 + r * (1 / 5040))
    high = 1 / 40320 + r * (1 / 362880) + r2 * (1 / 3628800 + r * (1 / 39916800)) + r4 * (1 / 479001600)
    return (1.0 + (low + r4 * (middle + r4 * high))) * float64_from_bits((np.int64(k) + 1023) << 52)


@kernel(fuse=True, inline=True)
def exp32(x: Any) -> Any:
    """Return exp(x) in float32 to a few units in the last place, with finite x clamped to [-87, 88]."""
    f = np.float32
    x = min(max(x, f(-87.0)), f(88.0))
    k = np.floor(x * f(LOG2_E) + f(0.5))
    r = (x - k * f(LN2_HIGH)) - k * f(LN2_LOW)
    r2 = r * r
    tail = f(1 / 2) + r * f(1 / 6) + r2 * (f(1 / 24) + r * f(1 / 120) + r2 * f(1 / 720))
    return (f(1.0) + (r + r2 * tail)) * float32_from_bits(np.int32((np.int32(k) + 127) << 23))


@kernel(fuse=True, inline=True)
def log64(x: float) -> float:
    """Return log(x) to a few units in the last place, for a positive, normal x."""
    # Counting from the bits of sqrt(1/2) leaves a mantissa in [sqrt(1/2), sqrt(2)).
    bits = bits_of_float64(x)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = float64_from_bits(bits - (exponent << 52))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    z = s * s
    z2 = z * z
    z4 = z2 * z2
    low = 1 / 3 + z * (1 / 5) + z2 * (1 / 7 + z * (1 / 9))
    high = 1 / 11 + z * (1 / 13) + z2 * (1 / 15 + z * (1 / 17)) + z4 * (1 / 19)
    return exponent * LN2 + 2.0 * (s + s * z * (low + z4 * high))
