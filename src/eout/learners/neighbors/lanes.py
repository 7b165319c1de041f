"""Steps on float64 keys that compilers do not vectorise by themselves."""

import math
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

SHORT = 16
CHUNK = 32

_INT = ir.IntType(32)


def _data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return context.make_array(kind)(context, builder, array).data


def _as_vector(builder: Any, cells: Any, offset: Any, width: int) -> Any:
    return builder.bitcast(
        builder.gep(cells, [offset]), ir.VectorType(cells.type.pointee, width).as_pointer()
    )


def load_spread(builder: Any, cells: Any, offset: Any, width: int) -> Any:
    """Emit a vector of copies of one cell."""
    value = builder.load(builder.gep(cells, [offset]))
    first = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, width)(None))


def call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


@intrinsic
def fill_chunk(
    typing_context: Any, points: Any, first: Any, query: Any, weights: Any, power: Any, out: Any
) -> Any:
    """Do what `add_gap` does, over all columns, for CHUNK points that are stored column by column."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, values, scales, keys = (
            _data(context, builder, signature.args[i], arguments[i]) for i in (0, 2, 3, 5)
        )
        shape = context.make_array(points)(context, builder, arguments[0]).shape
        n_columns, length = cgutils.unpack_tuple(builder, shape)
        kind = ir.VectorType(ir.DoubleType(), CHUNK)
        slot = cgutils.alloca_once_value(builder, kind(None))
        for case in 2.0, 1.0, math.inf:
            chosen = builder.fcmp_ordered("==", arguments[4], arguments[4].type(case))
            with builder.if_then(chosen), cgutils.for_range(builder, n_columns) as loop:
                column = _as_vector(
                    builder, cells, builder.add(builder.mul(loop.index, length), arguments[1]), CHUNK
                )
                gap = builder.fsub(
                    builder.load(column, align=8), load_spread(builder, values, loop.index, CHUNK)
                )
                size = (
                    builder.fmul(gap, gap)
                    if case == 2
                    else call(builder, f"llvm.fabs.v{CHUNK}f64", kind, gap)
                )
                term, total = (
                    builder.fmul(load_spread(builder, scales, loop.index, CHUNK), size),
                    builder.load(slot),
                )
                builder.store(larger(builder, total, term) if case > 2 else builder.fadd(total, term), slot)
        builder.store(builder.load(slot), _as_vector(builder, keys, _INT(0), CHUNK), align=8)

    return numba.void(points, numba.int64, query, weights, numba.float64, out), generate


@intrinsic
def mask_within(typing_context: Any, keys: Any, limits: Any) -> Any:
    """Return a bit for each of the first CHUNK keys that is at most the first of `limits`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cells, limit = (
            _data(context, builder, *given) for given in zip(signature.args, arguments, strict=True)
        )
        values = builder.load(_as_vector(builder, cells, _INT(0), CHUNK), align=8)
        within = builder.fcmp_ordered("<=", values, load_spread(builder, limit, _INT(0), CHUNK))
        return builder.zext(builder.bitcast(within, ir.IntType(CHUNK)), ir.IntType(64))

    return numba.int64(keys, limits), generate


@intrinsic
def count_bits(typing_context: Any, mask: Any) -> Any:
    return numba.int64(numba.int64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )


@intrinsic
def insert_short(typing_context: Any, keys: Any, rows: Any, count: Any, start: Any) -> Any:
    """Insert the first `count` keys and rows into the SHORT sorted ones at `start`.

    Each is replaced by the one that it pushed off the end, or stays if it did not get in.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = [_data(context, builder, *given) for given in zip((keys, rows), arguments, strict=False)]
        homes = [_as_vector(builder, cells, arguments[3], SHORT) for cells in arrays]
        lists = [cgutils.alloca_once_value(builder, builder.load(home, align=8)) for home in homes]
        one_back = ir.VectorType(_INT, SHORT)([SHORT, *range(SHORT - 1)])
        with cgutils.for_range(builder, arguments[2]) as loop:
            new = [load_spread(builder, cells, loop.index, SHORT) for cells in arrays]
            old = [builder.load(slot) for slot in lists]
            # Each place behind the newcomer's takes what stood before it.
            before = [builder.shuffle_vector(a, b, one_back) for a, b in zip(old, new, strict=True)]
            changes, shifts = _precedes(builder, new, old), _precedes(builder, new, before)
            for cells, slot, incoming, shifted, kept in zip(arrays, lists, new, before, old, strict=True):
                builder.store(builder.select(changes, builder.select(shifts, shifted, incoming), kept), slot)
                loser = builder.extract_element(builder.select(changes, kept, incoming), _INT(SHORT - 1))
                builder.store(loser, builder.gep(cells, [loop.index]))
        for slot, home in zip(lists, homes, strict=True):
            builder.store(builder.load(slot), home, align=8)

    return numba.void(keys, rows, numba.int64, numba.int64), generate


def _precedes(builder: Any, first: list[Any], second: list[Any]) -> Any:
    tied = builder.and_(
        builder.fcmp_ordered("==", first[0], second[0]), builder.icmp_signed("<", first[1], second[1])
    )
    return builder.or_(builder.fcmp_ordered("<", first[0], second[0]), tied)
