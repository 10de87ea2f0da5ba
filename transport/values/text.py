"""Any column as text that loses nothing, and as JSON."""

import datetime as dt
import math
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from transport.values.json_values import base64_text, decode, json_column, python_values
from transport.values.kinds import Column, as_json, kind, plain, storage


def to_text(column: Column) -> Column:
    """Times are ISO 8601 (zoned ones in UTC), bytes are base64 and nested values are JSON."""
    column = plain(column)
    match kind(column.type):
        case "text":
            return column
        case "timestamp":
            return _iso(column)
        case "timestamptz":
            in_utc = _iso(column.cast(pa.timestamp(column.type.unit)))
            return pc.binary_join_element_wise(in_utc, "Z", "")
        case "time":
            return _without_empty_fraction(column.cast(pa.string()))
        case "duration":
            return _texts([_iso_duration(value) for value in column.to_pylist()])
        case "bytes":
            return base64_text(column)
        case "decimal":
            text = column.cast(pa.string())
            if not pc.any(pc.match_substring(text, "E")).as_py():
                return text
            return _texts([None if v is None else f"{v:f}" for v in column.to_pylist()])
        case "json":
            return _texts([_unquoted(document) for document in storage(column).to_pylist()])
        case "nested" | "other":
            return to_text(to_json(column))
    return column.cast(pa.string())


def to_json(column: Column) -> Column:
    """Each value as a JSON value of its own kind, or as its text where JSON has no such kind."""
    column = plain(column)
    match kind(column.type):
        case "json":
            return column
        case "boolean" | "integer" | "decimal" | "null":
            return as_json(to_text(column))
        case "float" | "text" | "nested" | "other":
            values = python_values(column)
            infinite = any(map(_holds_infinity, column.chunks))
            return json_column(map(with_infinity_spelled, values) if infinite else values)
    return to_json(to_text(column))


def with_infinity_spelled(value: Any) -> Any:
    """JSON has no such number, and encoders write null for it."""
    match value:
        case float() if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        case list():
            return [with_infinity_spelled(item) for item in value]
        case dict():
            return {key: with_infinity_spelled(item) for key, item in value.items()}
    return value


def _holds_infinity(values: pa.Array) -> bool:
    if pa.types.is_struct(values.type):
        return any(map(_holds_infinity, values.flatten()))
    if pa.types.is_nested(values.type) and hasattr(values, "values"):
        return _holds_infinity(values.values)
    is_float = pa.types.is_floating(values.type)
    return is_float and bool(pc.any(pc.is_inf(values.cast(pa.float64()))).as_py())


def _texts(values: list[str | None]) -> Column:
    return pa.chunked_array([values], pa.string())


def _iso(moments: Column) -> Column:
    text = pc.replace_substring(moments.cast(pa.string()), " ", "T", max_replacements=1)
    return _without_empty_fraction(text)


def _without_empty_fraction(text: Column) -> Column:
    return pc.replace_substring_regex(text, r"\.0+$", "")


def _iso_duration(value: dt.timedelta | None) -> str | None:
    if value is None:
        return None
    if getattr(value, "nanoseconds", 0):
        seconds, fraction = divmod(abs(value).value, 10**9)  # type: ignore[attr-defined]
        return f"{'-' if value.days < 0 else ''}PT{seconds}.{fraction:09}S"
    return str(msgspec.to_builtins(dt.timedelta(value.days, value.seconds, value.microseconds)))


def _unquoted(document: str | None) -> str | None:
    return str(decode(document)) if document and document.startswith('"') else document
