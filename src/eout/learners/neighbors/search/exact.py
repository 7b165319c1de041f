"""The keys of eight rows at once, with the bits that adding their columns in order gives.

A sum in order cannot be spread over a register's lanes. So eight columns of eight rows are turned on
their side, and each lane adds up one row.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from eout.core.simd.registers import EIGHT, transposed

_INT, _WORD = ir.IntType(32), ir.IntType(64)
_KEYS = ir.VectorType(ir.DoubleType(), EIGHT)


def _spread(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, EIGHT)(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, EIGHT)(None))


def _load(builder: Any, cells: Any, column: Any, mask: Any) -> Any:
    """Return eight cells as float64. Those that a `mask` leaves out are 0, and are not read."""
    kind = ir.VectorType(cells.type.pointee, EIGHT)
    pointer = builder.bitcast(builder.gep(cells, [column]), kind.as_pointer())
    if mask is None:
        values = builder.load(pointer, align=1)
    else:
        operands = pointer, _INT(1), mask, kind(None)
        name = f"llvm.masked.load.v8{kind.element.intrinsic_name}.p0"
        signature = ir.FunctionType(kind, [operand.type for operand in operands])
        values = builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)
    return values if kind == _KEYS else builder.fpext(values, _KEYS)


def _add_columns(
    builder: Any, lines: list[Any], power: Any, totals: Any, column: Any, mask: Any = None
) -> None:
    """Do what `add_difference` does for eight columns. `lines` are the query, the weights and the rows."""
    query, weights, *rows = (_load(builder, cells, column, mask) for cells in lines)
    is_square = builder.fcmp_ordered("==", power, power.type(2))
    size = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_KEYS, [_KEYS]), "llvm.fabs.v8f64")
    gaps = [builder.fsub(row, query) for row in rows]
    sizes = [builder.select(is_square, builder.fmul(gap, gap), builder.call(size, [gap])) for gap in gaps]
    added, largest = map(builder.load, totals)
    for terms in transposed(builder, [builder.fmul(weights, each) for each in sizes]):
        added = builder.fadd(added, terms)
        largest = builder.select(builder.fcmp_ordered(">", largest, terms), largest, terms)
    builder.store(added, totals[0])
    builder.store(largest, totals[1])


@intrinsic
def measure_eight(
    typing_context: Any, X: Any, found: Any, query: Any, weights: Any, power: Any, out: Any
) -> Any:
    """Write to `out` the keys of the first eight rows of X that `found` lists. If there are fewer, the last repeats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        X, found, query, weights, out = (
            context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 1, 2, 3, 5)
        )
        lines, width, power = [query.data, weights.data], query.nitems, arguments[4]
        last = builder.sub(found.nitems, _WORD(1))
        for i in map(_WORD, range(EIGHT)):
            place = builder.select(builder.icmp_signed("<", i, last), i, last)
            row = builder.sext(builder.load(builder.gep(found.data, [place])), _WORD)
            lines.append(builder.gep(X.data, [builder.mul(row, width)]))
        totals = [cgutils.alloca_once_value(builder, _KEYS(None)) for _ in range(2)]
        whole = builder.and_(width, _WORD(-EIGHT))
        with cgutils.for_range_slice(builder, _WORD(0), whole, _WORD(EIGHT)) as (column, _):
            _add_columns(builder, lines, power, totals, column)
        lanes = ir.VectorType(_WORD, EIGHT)(list(range(EIGHT)))
        rest = builder.icmp_signed("<", lanes, _spread(builder, builder.sub(width, whole)))
        _add_columns(builder, lines, power, totals, whole, rest)
        keys = builder.select(builder.fcmp_ordered("<=", power, power.type(2)), *map(builder.load, totals))
        builder.store(keys, builder.bitcast(out.data, _KEYS.as_pointer()), align=1)

    return numba.void(X, found, query, weights, numba.float64, out), generate
