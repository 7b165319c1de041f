"""Steps that turn and convert floats in vector registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from eout.core.simd.vectors import INT32, address, converter

EIGHT = 8


def transposed(builder: Any, lines: list[Any]) -> list[Any]:
    for step in 1, 2, 4:
        low = [lane + EIGHT - step if lane & step else lane for lane in range(EIGHT)]
        picks = [ir.VectorType(INT32, EIGHT)([lane + shift for lane in low]) for shift in (0, step)]
        lines = [
            builder.shuffle_vector(lines[i & ~step], lines[i | step], picks[bool(i & step)])
            for i in range(EIGHT)
        ]
    return lines


@intrinsic
def transpose_eight(
    typing_context: Any, cells: Any, first: Any, step: Any, out: Any, place: Any, out_step: Any
) -> Any:
    """Write the columns of eight lines, `step` apart from `cells[first]` on, as lines of `out`.

    Gathering them would be several times slower.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = ir.VectorType(context.get_value_type(cells.dtype), EIGHT)

        def lines_of(kind: Any, array: Any, start: Any, gap: Any) -> list[Any]:
            starts = [builder.add(start, builder.mul(gap, gap.type(i))) for i in range(EIGHT)]
            pointers = [address(context, builder, kind, array, at, EIGHT) for at in starts]
            return [builder.bitcast(pointer, line.as_pointer()) for pointer in pointers]

        columns = transposed(builder, [builder.load(at, align=1) for at in lines_of(cells, *arguments[:3])])
        for column, at in zip(columns, lines_of(out, *arguments[3:]), strict=True):
            builder.store(column, at, align=1)

    signature = types.void(cells, types.intp, types.intp, out, types.intp, types.intp)
    return (signature, generate) if cells.dtype == out.dtype else None


# From a vector of float32 or float64 to one of float64, and back to float32.
widened = converter("fpext", types.float64)
narrowed = converter("fptrunc", types.float32)
