"""The types in which most databases store a new column."""

import pyarrow as pa

from transport.values.kinds import JSON, kind

UNSIGNED = pa.decimal128(20, 0)

_BY_KIND = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "float": pa.float64(),
    "bytes": pa.large_binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    "time": pa.time64("us"),
    "duration": pa.duration("us"),
    "json": JSON,
    "nested": JSON,
}


def usual_type(data_type: pa.DataType) -> pa.DataType:
    """Signed integers of 32 or 64 bits, times to the microsecond, and nested values as JSON."""
    match kind(data_type):
        case "integer" if data_type == pa.uint64():
            return UNSIGNED
        case "integer":
            return pa.int32() if data_type.bit_width < 32 or data_type == pa.int32() else pa.int64()
        case "decimal" if data_type.scale < 0:
            return pa.decimal256(data_type.precision - data_type.scale, 0)
        case "decimal":
            return data_type
        case name:
            return _BY_KIND.get(name, pa.large_string())


def unit_for(digits: int) -> str:
    """The coarsest unit that holds this many digits of a second."""
    return "s" if digits == 0 else "ms" if digits <= 3 else "us"
