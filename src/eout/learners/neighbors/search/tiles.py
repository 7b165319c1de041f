"""Approximate distances from a few queries to a panel of rows, computed in vector registers.

Both sides are packed column by column into 32-bit cells: one float32, or two int16. The queries are
negated. A result is a "level", an int32 that grows with the distance: the bits of a float32, or
a whole number.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from eout.core.simd.cpu import FEATURES

# The lanes of a register, and the instruction that multiplies int16 and adds them in pairs.
_LANES, _PAIRED_PRODUCT = 8, ""
if "+avx512bw" in FEATURES:
    _LANES, _PAIRED_PRODUCT = 16, "llvm.x86.avx512.pmaddw.d.512"
elif "+avx2" in FEATURES:
    _PAIRED_PRODUCT = "llvm.x86.avx2.pmadd.wd"

HAS_WHOLE_PRODUCTS = bool(_PAIRED_PRODUCT)
# A tile takes three quarters of the registers, and its operands take the rest.
TILE_QUERIES = 6
PANEL_ROWS = 64 if _LANES == 16 else 16

# What a level is: half the squared distance (float32 or int16), or the sum or the largest of the gaps.
PRODUCTS, WHOLE_PRODUCTS, GAP_SUM, GAP_MAX = range(4)

_INT = ir.IntType(32)
_CELLS = ir.VectorType(_INT, _LANES)
_FLOATS = ir.VectorType(ir.FloatType(), _LANES)
_SHORTS = ir.VectorType(ir.IntType(16), 2 * _LANES)
_PARTS = range(0, PANEL_ROWS, _LANES)


def _at(builder: Any, cells: Any, offset: int) -> Any:
    return builder.gep(cells, [_INT(offset)])


def _register_at(builder: Any, cells: Any, offset: int) -> Any:
    return builder.bitcast(_at(builder, cells, offset), _CELLS.as_pointer())


def _load_panel(builder: Any, cells: Any) -> list[Any]:
    return [builder.load(_register_at(builder, cells, part), align=4) for part in _PARTS]


def _load_spread(builder: Any, cells: Any, offset: int) -> Any:
    first = builder.insert_element(_CELLS(None), builder.load(_at(builder, cells, offset)), _INT(0))
    return builder.shuffle_vector(first, first, _CELLS(None))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _start(builder: Any, mode: int, row_norms: Any, query_norm: Any) -> Any:
    if mode == WHOLE_PRODUCTS:
        return builder.add(row_norms, query_norm)
    if mode == PRODUCTS:
        norms = (builder.bitcast(cells, _FLOATS) for cells in (row_norms, query_norm))
        return builder.bitcast(builder.fadd(*norms), _CELLS)
    return _CELLS(None)


def _step(builder: Any, mode: int, total: Any, rows: Any, query: Any) -> Any:
    if mode == WHOLE_PRODUCTS:
        pairs = (builder.bitcast(cells, _SHORTS) for cells in (rows, query))
        return builder.add(total, _call(builder, _PAIRED_PRODUCT, _CELLS, *pairs))
    total, rows, query = (builder.bitcast(cells, _FLOATS) for cells in (total, rows, query))
    if mode == PRODUCTS:
        total = _call(builder, f"llvm.fmuladd.v{_LANES}f32", _FLOATS, rows, query, total)
    else:
        gap = _call(builder, f"llvm.fabs.v{_LANES}f32", _FLOATS, builder.fadd(rows, query))
        if mode == GAP_SUM:
            total = builder.fadd(total, gap)
        else:
            total = builder.select(builder.fcmp_ordered(">", total, gap), total, gap)
    return builder.bitcast(total, _CELLS)


def _emit_tile(builder: Any, mode: int, depth: Any, totals: list[list[Any]], *cells: Any) -> None:
    panel, row_norms, tile, query_norms = cells
    for query, slots in enumerate(totals):
        for slot, norms in zip(slots, _load_panel(builder, row_norms), strict=True):
            builder.store(_start(builder, mode, norms, _load_spread(builder, query_norms, query)), slot)
    with cgutils.for_range(builder, depth) as loop:
        column = _load_panel(builder, builder.gep(panel, [builder.mul(loop.index, depth.type(PANEL_ROWS))]))
        values = builder.gep(tile, [builder.mul(loop.index, depth.type(TILE_QUERIES))])
        for query, slots in enumerate(totals):
            value = _load_spread(builder, values, query)
            for slot, rows in zip(slots, column, strict=True):
                builder.store(_step(builder, mode, builder.load(slot), rows, value), slot)


def _emit_test(builder: Any, totals: list[list[Any]], limits: Any, levels: Any, masks: Any) -> Any:
    word = ir.IntType(64)
    hits = word(0)
    for query, slots in enumerate(totals):
        limit, mask = _load_spread(builder, limits, query), word(0)
        for part, slot in zip(_PARTS, slots, strict=True):
            total = builder.load(slot)
            builder.store(total, _register_at(builder, levels, query * PANEL_ROWS + part), align=4)
            bits = builder.bitcast(builder.icmp_signed("<=", total, limit), ir.IntType(_LANES))
            mask = builder.or_(mask, builder.shl(builder.zext(bits, word), word(part)))
        builder.store(mask, _at(builder, masks, query))
        hit = builder.zext(builder.icmp_unsigned("!=", mask, word(0)), word)
        hits = builder.or_(hits, builder.shl(hit, word(query)))
    return hits


@intrinsic
def measure_tile(
    typing_context: Any, mode: Any, panel: Any, tile: Any, limits: Any, levels: Any, masks: Any
) -> Any:
    """Fill `levels` (queries x rows), and set a bit of `masks[query]` for each row within its limit.

    `panel` is (1 + depth) x PANEL_ROWS and `tile` is (1 + depth) x TILE_QUERIES; the first line of each
    holds half the squared norms. Returns a bit for each query whose mask is not empty.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(signature.args[1:], arguments[1:], strict=True)
        arrays = [context.make_array(kind)(context, builder, value) for kind, value in given]
        rows, queries, *outputs = (array.data for array in arrays)
        lines = builder.extract_value(arrays[0].shape, 0)
        depth = builder.sub(lines, lines.type(1))
        cells = _at(builder, rows, PANEL_ROWS), rows, _at(builder, queries, TILE_QUERIES), queries
        totals = [[cgutils.alloca_once(builder, _CELLS) for _ in _PARTS] for _ in range(TILE_QUERIES)]
        for code in (PRODUCTS, GAP_SUM, GAP_MAX, *[WHOLE_PRODUCTS] * HAS_WHOLE_PRODUCTS):
            with builder.if_then(builder.icmp_signed("==", arguments[0], arguments[0].type(code))):
                _emit_tile(builder, code, depth, totals, *cells)
        return _emit_test(builder, totals, *outputs)

    return numba.int64(numba.int64, panel, tile, limits, levels, masks), generate
