"""Arrow columns as cells."""

import numpy as np
import pyarrow as pa

from eout.core.arrays import Array
from eout.table.binary import binary_text
from eout.table.cells import EXACT_INTEGERS, Cells, Coded, Numbers, from_array, from_objects, plain_cell


def from_arrow(column: pa.Array) -> Cells:
    """Hold a column. Numbers with none missing are not copied."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return from_arrow(column.dictionary.cast(_takeable(kind.value_type)).take(column.indices))
    if pa.types.is_decimal(kind) and kind.scale:  # Through text, which rounds correctly.
        return from_arrow(column.cast(pa.string()).cast(pa.float64()))
    if pa.types.is_date(kind):
        return from_arrow(column.cast(pa.timestamp("ms"), safe=False))
    if pa.types.is_floating(kind):
        return from_array(_values(column, f"f{kind.byte_width}", np.nan))
    if pa.types.is_timestamp(kind) and kind.tz is None:
        return from_array(_values(column, f"M8[{kind.unit}]", np.datetime64("NaT")))
    if pa.types.is_duration(kind):
        return from_array(_values(column, f"m8[{kind.unit}]", np.timedelta64("NaT")))
    if pa.types.is_integer(kind):
        dtype = f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}"
        values = _values(column, dtype, np.nan)
        if not column.null_count:
            return from_array(values)
        if not (np.abs(values) >= EXACT_INTEGERS).any():
            return Numbers(values, "int")
    return _coded(column)


def is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(kind) and (
        not pa.types.is_nested(kind) and not isinstance(kind, pa.BaseExtensionType)
    )


def _takeable(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_binary_view(kind):
        return pa.large_binary()
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _values(column: pa.Array, dtype: str, missing: object) -> Array:
    """Read the buffers themselves, since Arrow's own conversion imports pandas."""
    present, data = column.buffers()[:2]
    rows = slice(column.offset, column.offset + len(column))
    values = np.frombuffer(data or b"", dtype, rows.stop)[rows]
    if not column.null_count:
        return values
    bits = np.frombuffer(present, np.uint8)[rows.start // 8 :]
    is_present = np.unpackbits(bits, count=rows.start % 8 + len(column), bitorder="little")[rows.start % 8 :]
    return np.where(is_present, values, missing)  # type: ignore[call-overload]


def _coded(column: pa.Array) -> Cells:
    kind = column.type
    if pa.types.is_timestamp(kind):  # Python's times have no nanoseconds.
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)
    elif pa.types.is_time64(kind):
        column = column.cast(pa.time64("us"), safe=False)
    elif pa.types.is_nested(kind) or pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return from_objects(column.to_pylist())
    encoded = column.cast(_takeable(column.type)).dictionary_encode("encode")
    cells = encoded.dictionary.to_pylist()
    distinct = [binary_text(cell) if type(cell) is bytes else plain_cell(cell) for cell in cells]
    return Coded(_values(encoded.indices, "i4", 0), distinct)
