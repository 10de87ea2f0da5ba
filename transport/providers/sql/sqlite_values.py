"""How values live in SQLite, which has five types and lets any column hold any of them."""

import datetime as dt
import functools
import re
import uuid
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import MAX_LENGTH
from transport.errors import DataError
from transport.providers.sql import sqlite_moments
from transport.providers.sql.decoding import Conversion, any_decimal, mixed
from transport.providers.sql.encoding import sql_text
from transport.providers.sql.relations import fact, native_type, stored_field
from transport.providers.sql.storing import usual_type
from transport.values.casting import try_cast
from transport.values.json_values import decode, encode
from transport.values.kinds import ANY_DECIMAL, JSON, Column, as_json, decimal_type, kind
from transport.values.numbers import FLOAT_DIGITS, float_keeps
from transport.values.objects import column_from_objects
from transport.values.text import to_json

# A name that holds TEXT stops SQLite from turning long decimals and JSON numbers into floats.
_DECLARED = {
    "null": "",
    "integer": "BIGINT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "text": "TEXT",
    "bytes": "BLOB",
    "date": "DATE",
    "timestamp": "TIMESTAMP",
    "timestamptz": "TIMESTAMPTZ",
    "time": "TIME",
    "duration": "DURATION",
    "json": "JSON_TEXT",
}
_NAMED = {
    name: data_type
    for names, data_type in {
        "BOOLEAN,BOOL": pa.bool_(),
        "DATE": pa.date32(),
        "TIMESTAMP,DATETIME,TIMESTAMP WITHOUT TIME ZONE": pa.timestamp("us"),
        "TIMESTAMPTZ,TIMESTAMP WITH TIME ZONE": pa.timestamp("us", "UTC"),
        "TIMESTAMP_NS": pa.timestamp("ns"),
        "TIMESTAMPTZ_NS": pa.timestamp("ns", "UTC"),
        "TIME": pa.time64("us"),
        "DURATION": pa.duration("us"),
        "JSON,JSON_TEXT": JSON,
        "BLOB": pa.large_binary(),
    }.items()
    for name in names.split(",")
}
_BY_AFFINITY = {"integer": pa.int64(), "text": pa.large_string(), "real": pa.float64()}
_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"


@functools.lru_cache
def affinity(declared: str) -> str:
    """SQLite's own rule for what a column converts its values to."""
    rules = {
        "integer": "INT",
        "text": "CHAR|CLOB|TEXT",
        "none": "BLOB|^$",
        "real": "REAL|FLOA|DOUB",
    }
    return next(
        (name for name, rule in rules.items() if re.search(rule, declared.upper())), "numeric"
    )


def field(name: str, declared: str, *, collated: bool = False) -> pa.Field:
    base, _, size = declared.upper().partition("(")
    base, digits = base.strip(), [int(number) for number in re.findall(r"\d+", size)]
    if base in {"DECIMAL", "NUMERIC", "DECIMAL_TEXT"}:
        if digits and digits[0] <= ANY_DECIMAL.precision:
            return stored_field(name, decimal_type(digits[0], sum(digits[1:2])), declared)
        if base == "DECIMAL_TEXT":
            return stored_field(name, ANY_DECIMAL, declared)
    if (data_type := _NAMED.get(base, _BY_AFFINITY.get(affinity(declared)))) is None:
        return stored_field(name, pa.large_string(), declared, any_type=True)
    return stored_field(name, data_type, declared, collated=collated or None)


def storable(column: pa.Field) -> pa.Field:
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return column.with_type(pa.timestamp("ns", column.type.tz and "UTC"))
    data_type = usual_type(column.type)
    return column.with_type(pa.int64() if kind(data_type) == "integer" else data_type)


def declared_type(column: pa.Field) -> str:
    data_type = column.type
    if kind(data_type) == "decimal":
        size = f"({data_type.precision},{data_type.scale})"
        if data_type.precision <= FLOAT_DIGITS:
            # A float keeps these digits, and SQL can then compare them as numbers.
            return f"DECIMAL{size}"
        return "DECIMAL_TEXT" + ("" if data_type == ANY_DECIMAL else size)
    if length := (column.metadata or {}).get(MAX_LENGTH):
        return f"VARCHAR({int(length)})"
    return _DECLARED[kind(data_type)] + ("_NS" if getattr(data_type, "unit", "") == "ns" else "")


def column(values: Sequence[Any], name: str) -> Column:
    """Stored values, each in its own type."""
    try:
        return column_from_objects(values, name)
    except DataError:
        return mixed(values)


def conversions(stored: pa.Field) -> tuple[Conversion, ...]:
    """The declared type is taken only if every value is stored the way that type would be."""
    data_type = stored.type

    def when(kinds: set[str], target: pa.DataType) -> Conversion:
        def convert(values: Column) -> Column | None:
            return try_cast(values, target) if kind(values.type) in {"null", *kinds} else None

        return convert

    match kind(data_type):
        case _ if fact(stored, "any_type"):
            return ()
        case "boolean" | "float":
            return (when({"integer"}, data_type),)
        case "decimal" if affinity(native_type(stored)) == "text":
            sized = () if data_type == ANY_DECIMAL else (when({"text"}, data_type),)
            return (*sized, any_decimal)
        case "decimal":
            return (lambda values: _decimals(values, data_type),)
        case "json":
            return (_documents,)
        case "date" | "timestamp" | "timestamptz":
            zones = (None, "UTC")
            others = [pa.timestamp(unit, zone) for zone in zones for unit in ("us", "ns")]
            return tuple(when({"text"}, target) for target in dict.fromkeys([data_type, *others]))
        case "time" | "duration" | "text":
            return (when({"text"}, data_type),)
    return (when(set(), data_type),)


def _decimals(values: Column, target: pa.DataType) -> Column | None:
    if kind(values.type) not in {"null", "integer", "float"}:
        return None
    return values.cast(pa.string()).cast(target)


def _documents(values: Column) -> Column | None:
    if kind(values.type) == "json":
        # Numbers beside documents, in a column that turned their text into numbers.
        texts = [v if isinstance(v, str | None) else encode(v) for v in _parsed(values)]
        values = pa.chunked_array([texts], pa.string())
    if kind(values.type) != "text":
        return to_json(values) if kind(values.type) in {"null", "integer", "float"} else None
    check = msgspec.json.Decoder(msgspec.Raw).decode
    try:
        for document in values.drop_null().to_pylist():
            check(document)
    except msgspec.DecodeError:
        return None
    return as_json(values)


def _parsed(values: Column) -> list[Any]:
    return [document and decode(document) for document in sql_text(values).to_pylist()]


def bindable(values: Column, stored: pa.Field) -> list[Any]:
    """A column as Python values that SQLite keeps unchanged."""
    match kind(values.type):
        case "boolean":
            values = values.cast(pa.int8())
        case "float" if pc.any(pc.is_nan(values)).as_py():
            raise DataError(
                f"Column {stored.name!r} holds NaN, which SQLite would store as null. "
                f"Make it null, or give types={{{stored.name!r}: 'text'}}."
            )
        case "integer" | "float" | "bytes" | "null":
            pass
        case "timestamp" | "timestamptz":
            values = sqlite_moments.spelled(values, stored)
        case "date" | "time" | "duration":
            values = sql_text(values)
        case "decimal" if values.type.precision <= FLOAT_DIGITS and not _holds_text(stored):
            values = values.cast(pa.string()).cast(pa.float64())
        case _:
            exact_number = kind(values.type) == "decimal"
            values = sql_text(to_json(values) if kind(values.type) == "nested" else values)
            if not _holds_text(stored):
                _require_surviving(values, stored, exact_number)
    if kind(values.type) in {"integer", "float"} and not values.null_count:
        values = values.to_numpy()
    result: list[Any] = values.tolist() if hasattr(values, "tolist") else values.to_pylist()
    return result


def _holds_text(stored: pa.Field) -> bool:
    return affinity(native_type(stored) or declared_type(stored)) in {"text", "none"}


def _require_surviving(text: Column, stored: pa.Field, exact_number: bool) -> None:
    """A column of numeric affinity turns any text that looks like a number into one."""
    for number in pc.unique(text.filter(pc.match_substring_regex(text, _NUMBER))).to_pylist():
        integer = re.fullmatch(r"0|-?[1-9]\d*", number) and abs(int(number)) < 2**63
        kept = float_keeps(number) if exact_number else repr(float(number)) == number
        if not (integer or kept):
            raise DataError(
                f"Column {stored.name!r} is {native_type(stored)}, where SQLite would turn a value "
                "into a number and lose some of its digits. Store it in a TEXT column."
            )


def parameter(value: Any) -> Any:
    match value:
        case dt.datetime():
            return (value.astimezone(dt.UTC) if value.tzinfo else value).isoformat(" ")
        case dt.date() | dt.time():
            return value.isoformat()
        case dt.timedelta():
            return msgspec.to_builtins(value)
        case Decimal() if value == value.to_integral() and abs(value) < 2**63:
            return int(value)
        case Decimal():
            return float(value) if float_keeps(str(value)) else f"{value:f}"
        case uuid.UUID():
            return str(value)
        case dict():
            return encode(value).decode()
    return value


def retyping(old: pa.Field, new: pa.Field) -> Callable[[Any], Any]:
    """What becomes of a stored value when its column changes type."""

    def convert(value: Any) -> Any:
        values = column([value], old.name)
        typed = (attempt(values) for attempt in conversions(old))
        fitted = try_cast(next((t for t in typed if t is not None), values), new.type)
        return value if fitted is None else bindable(fitted, new)[0]

    def convert_quickly(value: Any) -> Any:
        if value is None:
            return None
        if type(value) is int and kind(old.type) == "integer":
            return float(value) if kind(new.type) == "float" else str(value)
        if type(value) is float and kind(new.type) == "text":
            return repr(value)
        if type(value) is str and (kind(new.type), kind(old.type)) in _SAME_TEXT:
            return value
        return convert(value)

    return convert_quickly


_SAME_TEXT = {("decimal", "decimal"), ("text", "decimal"), ("text", "date"), ("text", "text")}
