"""Steps on float64 keys that compilers do not vectorise by themselves."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from eout.core.arrays import Array
from eout.core.jit import kernel_part
from eout.core.simd.vectors import INT32, item, lane, load, store, vector_of, where

SHORT = 16
CHUNK = 32
ZEROS = (0.0,) * CHUNK


def padded(n_rows: int) -> int:
    return -(-n_rows // CHUNK) * CHUNK


@intrinsic
def count_bits(typing_context: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, given: builder.ctpop(given[0])


@intrinsic
def _as_bits(typing_context: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.int64(mask), generate


@intrinsic
def _behind(typing_context: Any, first: Any, vector: Any) -> Any:
    """Return `first`, and then all the lanes but the last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, lanes = arguments
        one_back = ir.VectorType(INT32, vector.width)([vector.width, *range(vector.width - 1)])
        return builder.shuffle_vector(lanes, builder.insert_element(lanes, value, INT32(0)), one_back)

    return vector(vector.dtype, vector), generate


@kernel_part(inline=True)
def precedes(key: Any, row: Any, other_key: Any, other_row: Any) -> Any:
    """Order by key and then by row. Either side may be a vector."""
    return (key < other_key) | ((key == other_key) & (row < other_row))


@kernel_part(inline=True)
def fill_chunk(points: Array, first: int, query: Array, weights: Array, power: float, out: Array) -> None:
    """Do what `add_difference` does, over all columns, for CHUNK points that are stored column by column."""
    keys = vector_of(ZEROS)
    for j in range(len(points)):
        gap, weight = load(points, j * points.shape[1] + first, CHUNK) - item(query, j), item(weights, j)
        if power == 2:
            keys = keys + weight * (gap * gap)
        else:
            negated = 0.0 - gap
            term = weight * where(gap > negated, gap, negated)
            keys = keys + term if power == 1 else where(keys > term, keys, term)
    store(out, 0, keys)


@kernel_part(inline=True)
def mask_within(keys: Array, limit: float) -> int:
    """Return a bit for each of the first CHUNK keys that is at most `limit`."""
    return _as_bits(load(keys, 0, CHUNK) <= limit)


@kernel_part(inline=True)
def mask_beyond(keys: Array, limit: float) -> int:
    """The opposite of `mask_within`, but for NaN, which is in neither."""
    return _as_bits(load(keys, 0, CHUNK) > limit)


@kernel_part(inline=True)
def insert_short(keys: Array, rows: Array, count: int, start: int) -> None:
    """Insert the first `count` keys and rows into the SHORT sorted ones at `start`.

    Each is replaced by the one that it pushed off the end, or stays if it did not get in.
    """
    kept_keys, kept_rows = load(keys, start, SHORT), load(rows, start, SHORT)
    for i in range(count):
        key, row = item(keys, i), item(rows, i)
        # Each place behind the newcomer's takes what stood before it.
        keys_before, rows_before = _behind(key, kept_keys), _behind(row, kept_rows)
        changes, shifts = (
            precedes(key, row, kept_keys, kept_rows),
            precedes(key, row, keys_before, rows_before),
        )
        keys[i] = lane(where(changes, kept_keys, key), SHORT - 1)
        rows[i] = lane(where(changes, kept_rows, row), SHORT - 1)
        kept_keys = where(changes, where(shifts, keys_before, key), kept_keys)
        kept_rows = where(changes, where(shifts, rows_before, row), kept_rows)
    store(keys, start, kept_keys)
    store(rows, start, kept_rows)
