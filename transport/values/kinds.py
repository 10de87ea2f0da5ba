"""The kinds of column, and the names that users know them by."""

import re
from collections.abc import Callable
from typing import Literal

import pyarrow as pa

from transport.errors import SettingsError, suggestion

type Column = pa.ChunkedArray
type Kind = Literal[
    "null", "boolean", "integer", "float", "decimal", "text", "bytes", "date", "timestamp",
    "timestamptz", "time", "duration", "json", "nested", "other",
]  # fmt: skip

JSON = pa.json_()
"""Holds any JSON value as text: objects, lists, and columns whose values differ in type."""
NUMBERS = frozenset({"integer", "float", "decimal"})
MOMENTS = frozenset({"date", "timestamp", "timestamptz"})
MAX_DECIMAL_DIGITS = 76

_TESTS: dict[Kind, tuple[Callable[[pa.DataType], bool], ...]] = {
    "integer": (pa.types.is_integer,),
    "text": (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view),
    "float": (pa.types.is_floating,),
    "boolean": (pa.types.is_boolean,),
    "decimal": (pa.types.is_decimal,),
    "date": (pa.types.is_date,),
    "null": (pa.types.is_null,),
    "time": (pa.types.is_time,),
    "duration": (pa.types.is_duration,),
    "bytes": (
        pa.types.is_binary,
        pa.types.is_large_binary,
        pa.types.is_binary_view,
        pa.types.is_fixed_size_binary,
    ),
    "nested": (pa.types.is_nested,),
}
_KIND_OF_TYPE_ID: dict[int, Kind] = {}
_BY_NAME = {
    name: data_type
    for names, data_type in {
        "text str string varchar": pa.string(),
        "integer int bigint": pa.int64(),
        "float double number": pa.float64(),
        "boolean bool": pa.bool_(),
        "date": pa.date32(),
        "timestamp datetime datetime64": pa.timestamp("us"),
        "timestamptz": pa.timestamp("us", "UTC"),
        "time": pa.time64("us"),
        "duration timedelta": pa.duration("us"),
        "bytes binary": pa.binary(),
        "json dict list": JSON,
    }.items()
    for name in names.split()
}
ANY_DECIMAL = pa.decimal256(MAX_DECIMAL_DIGITS, 38)
"""What the bare name `decimal` means: as many digits as the values need."""


def kind(data_type: pa.DataType) -> Kind:
    if pa.types.is_timestamp(data_type):
        return "timestamptz" if data_type.tz else "timestamp"
    if isinstance(data_type, pa.JsonType):
        return "json"
    if pa.types.is_dictionary(data_type):
        return kind(data_type.value_type)
    if data_type.id not in _KIND_OF_TYPE_ID:
        found = (k for k, tests in _TESTS.items() if any(test(data_type) for test in tests))
        _KIND_OF_TYPE_ID[data_type.id] = next(found, "other")
    return _KIND_OF_TYPE_ID[data_type.id]


def type_name(data_type: pa.DataType) -> str:
    """The name shown in catalogs and messages."""
    match kind(data_type):
        case "decimal" if pa.types.is_decimal(data_type):
            return f"decimal({data_type.precision},{data_type.scale})"
        case "nested" | "other":
            return str(data_type)
        case name:
            return name


def parse_type(given: object) -> pa.DataType:
    """The type that a `types=` entry means: one of our names, Arrow's, a dtype or a class."""
    if isinstance(given, pa.DataType):
        return given
    name = (given.__name__ if isinstance(given, type) else str(given)).strip().lower()
    if name in _BY_NAME:
        return _BY_NAME[name]
    if name in {"decimal", "numeric"}:
        return ANY_DECIMAL
    if digits := re.fullmatch(r"(?:decimal|numeric)\((\d+)(?:, *(\d+))?\)", name):
        if int(digits[1]) > MAX_DECIMAL_DIGITS:
            raise SettingsError(f"A decimal holds {MAX_DECIMAL_DIGITS} digits. Use fewer, or text.")
        return decimal_type(int(digits[1]), int(digits[2] or 0))
    if dtype := re.fullmatch(r"datetime64\[([mun]?s)(, utc)?\]", name):
        return pa.timestamp(dtype[1], dtype[2] and "UTC")
    try:
        return pa.type_for_alias(name)
    except ValueError:
        hint = suggestion(name, [*_BY_NAME, "decimal"])
        raise SettingsError(f"{name!r} is not a column type. {hint}") from None


def decimal_type(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(max(precision, 1), scale)


def plain(column: Column) -> Column:
    """The column without encodings that few libraries take: dictionaries, views and UUIDs."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        chunks = [chunk.dictionary_decode() for chunk in column.chunks]
        return plain(pa.chunked_array(chunks, data_type.value_type))
    if pa.types.is_string_view(data_type):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(data_type):
        return column.cast(pa.large_binary())
    if pa.types.is_float16(data_type):
        return column.cast(pa.float32())
    if isinstance(data_type, pa.UuidType):
        return pa.chunked_array([[value and str(value) for value in column.to_pylist()]], "string")
    return column


def storage(column: Column) -> Column:
    """The text of a JSON column."""
    return pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)


def as_json(documents: Column) -> Column:
    """Mark text that is known to be JSON as such."""
    return pa.chunked_array(map(JSON.wrap_array, documents.cast(pa.string()).chunks), JSON)
