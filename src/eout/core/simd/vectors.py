"""Short vectors for kernels. LLVM maps them onto whatever registers the CPU has.

Operators work lane by lane, and a scalar operand stands for a vector of its copies. Indices count
the elements of a contiguous array and never wrap around.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.width)
        )


def _shuffle(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(INT32, len(lanes)), list(lanes)))


def _spread(context: Any, builder: Any, value: Any, kind: Any, target: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    blank = ir.Constant(context.get_value_type(target), None)
    first = builder.insert_element(blank, context.cast(builder, value, kind, target.dtype), INT32(0))
    return _shuffle(builder, first, [0] * target.width)


def _vector_among(*kinds: Any) -> Any:
    vectors = {kind for kind in kinds if isinstance(kind, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _define_operator(function: Any, on_integers: str, on_floats: str = "") -> None:
    compares = on_integers[:1] in ("<", ">", "=")

    @type_callable(function)
    def declare(typing_context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            kind = _vector_among(left, right)
            return Vector(types.boolean, kind.width) if kind and compares else kind

        return result

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _vector_among(*signature.args)
        operands = [
            _spread(context, builder, *given, kind) for given in zip(arguments, signature.args, strict=True)
        ]
        floats = isinstance(kind.dtype, types.Float)
        if not compares:
            return getattr(builder, on_floats if floats else on_integers)(*operands)
        if floats:
            return builder.fcmp_ordered(on_integers, *operands)
        return (builder.icmp_signed if kind.dtype.signed else builder.icmp_unsigned)(on_integers, *operands)

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *kinds)(generate)


_define_operator(operator.add, "add", "fadd")
_define_operator(operator.sub, "sub", "fsub")
_define_operator(operator.mul, "mul", "fmul")
_define_operator(operator.truediv, "", "fdiv")
_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.lshift, "shl")
_define_operator(operator.rshift, "ashr")
_define_operator(operator.lt, "<")
_define_operator(operator.le, "<=")
_define_operator(operator.gt, ">")
_define_operator(operator.ge, ">=")
_define_operator(operator.eq, "==")


def address(context: Any, builder: Any, kind: Any, array: Any, index: Any, width: int = 0) -> Any:
    """Emit a pointer to an element. If Numba checks bounds, check `width` elements from there."""
    fields = context.make_array(kind)(context, builder, array)
    if width and context.enable_boundscheck:
        for end in index, builder.add(index, index.type(width - 1)):
            cgutils.do_boundscheck(context, builder, end, fields.nitems)
    return builder.gep(fields.data, [index])


@intrinsic(prefer_literal=True)
def load(typing_context: Any, array: Any, index: Any, width: Any) -> Any:
    """Return `width` elements from `index` on. The width must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    kind = Vector(array.dtype, width.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, array, arguments[0], arguments[1], kind.width)
        return builder.load(builder.bitcast(pointer, context.get_value_type(kind).as_pointer()), align=1)

    return kind(array, types.intp, width), generate


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, array, arguments[0], arguments[1], vector.width)
        builder.store(arguments[2], builder.bitcast(pointer, arguments[2].type.as_pointer()), align=1)

    return (types.void(array, types.intp, vector), generate) if vector.dtype == array.dtype else None


@intrinsic
def item(typing_context: Any, array: Any, index: Any) -> Any:
    """Return one element, without the test for a negative index that `array[index]` makes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        element = builder.load(address(context, builder, array, arguments[0], arguments[1], 1))
        return context.cast(builder, element, array.dtype, signature.return_type)

    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype
    return result(array, types.intp), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start bringing an element into the cache. Any index is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.bitcast(address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, INT32(0), INT32(3), INT32(1)])

    return types.void(array, types.intp), generate


@intrinsic
def vector_of(typing_context: Any, values: Any) -> Any:
    """Return the vector that holds a tuple of numbers of one type."""
    kind = Vector(types.unliteral(values[0]), len(values))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(context.get_value_type(kind), None)
        for position, value in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            vector = builder.insert_element(vector, value, INT32(position))
        return vector

    return kind(types.UniTuple(kind.dtype, kind.width)), generate


@intrinsic
def lane(typing_context: Any, vector: Any, position: Any) -> Any:
    return vector.dtype(vector, types.intp), lambda context, builder, _, given: builder.extract_element(
        *given
    )


@intrinsic
def running_sums(typing_context: Any, vector: Any) -> Any:
    """Return the sum of each integer lane with those before it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, width, reach = arguments[0], vector.width, 1
        while reach < width:
            lanes = ir.Constant(ir.VectorType(INT32, width), list(range(width - reach, 2 * width - reach)))
            sums = builder.add(sums, builder.shuffle_vector(ir.Constant(sums.type, None), sums, lanes))
            reach *= 2
        return sums

    return vector(vector), generate


@intrinsic
def choose(typing_context: Any, condition: Any, chosen: Any, other: Any) -> Any:
    """Return one of two integers. Unlike a conditional expression, it never compiles to a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), generate


@intrinsic
def where(typing_context: Any, mask: Any, chosen: Any, other: Any) -> Any:
    kind = _vector_among(chosen, other)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        options = [_spread(context, builder, arguments[i], signature.args[i], kind) for i in (1, 2)]
        return builder.select(arguments[0], *options)

    return kind(mask, chosen, other), generate


def converter(instruction: str, dtype: Any) -> Any:
    @intrinsic
    def convert(typing_context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(arguments[0], context.get_value_type(signature.return_type))

        return Vector(dtype, vector.width)(vector), generate

    return convert


as_floats = converter("sitofp", types.float64)
bits_of = converter("bitcast", types.int64)


@intrinsic
def count_true(typing_context: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(arguments[0], ir.IntType(mask.width))
        return builder.ctpop(builder.zext(bits, ir.IntType(64)))

    return types.int64(mask), generate


def _reducer(combine: Any) -> Any:
    @intrinsic
    def reduce(typing_context: Any, vector: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            rest, width = arguments[0], vector.width
            while width := width // 2:
                halves = [_shuffle(builder, rest, range(first, first + width)) for first in (0, width)]
                rest = combine(builder, *halves)
            return builder.extract_element(rest, INT32(0))

        return vector.dtype(vector), generate

    return reduce


sum_of_floats = _reducer(lambda builder, a, b: builder.fadd(a, b))
largest_integer = _reducer(lambda builder, a, b: builder.select(builder.icmp_signed(">", a, b), a, b))


@intrinsic
def trailing_zeros(typing_context: Any, mask: Any) -> Any:
    """Return the position of an integer's lowest set bit, or its width if it has none."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return (mask(mask), generate) if isinstance(mask, types.Integer) else None
