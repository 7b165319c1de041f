"""The one pass over a wide table that screening repeats."""

from eout.core.arrays import Array
from eout.core.jit import kernel


@kernel
def add_by_bin(bins: Array, values: Array, sums: Array) -> None:
    """Add each row's value to sums[column, its bin]. `bins` is columns x rows."""
    for column in range(bins.shape[0]):
        for row in range(bins.shape[1]):
            sums[column, bins[column, row]] += values[row]
