"""The types of MySQL and MariaDB. Every value travels as text."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import MAX_LENGTH
from transport.errors import DataError
from transport.providers.sql.decoding import Conversion, Decoder, cast_to, clock_duration
from transport.providers.sql.encoding import sql_text
from transport.providers.sql.relations import fact, native_type, stored_field
from transport.providers.sql.session import UNTYPED
from transport.providers.sql.storing import unit_for, usual_type
from transport.values.casting import cast_exact, try_cast
from transport.values.kinds import JSON, Column, decimal_type, kind

# Comments say what a column holds where the database has no type for it. TIMESTAMP starts in
# 1970, and TIME stops at 35 days.
COMMENTS = {
    "null": UNTYPED,
    "boolean": "transport: boolean",
    "time": "transport: time of day",
    "timestamptz": "transport: UTC",
    "duration": "transport: microseconds",
}
_COMMENTED = {
    ("tinyint", COMMENTS["boolean"]): pa.bool_(),
    ("time", COMMENTS["time"]): pa.time64("us"),
    ("datetime", COMMENTS["timestamptz"]): pa.timestamp("us", "UTC"),
    ("bigint", COMMENTS["duration"]): pa.duration("us"),
}
_DECLARED = {
    "boolean": "boolean",
    "float": "double",
    "bytes": "longblob",
    "date": "date",
    "time": "time(6)",
    "timestamp": "datetime(6)",
    "timestamptz": "datetime(6)",
    "duration": "bigint",
    "json": "json",
}
_INTEGER_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 32, "int": 32, "bigint": 64, "year": 16}
_TYPES = {"float": pa.float32(), "double": pa.float64(), "date": pa.date32(), "json": JSON}
_BYTES = re.compile("blob|binary|geom|point|line|polygon|vector")
_CLOCK = r"^(?P<sign>-?)(?P<hours>\d+):(?P<minutes>\d+):(?P<seconds>\d+)(?:\.(?P<fraction>\d+))?$"
_BY_CODE = {1: "tinyint", 2: "smallint", 3: "int", 4: "double", 5: "double", 7: "timestamp"}
_BY_CODE |= {8: "bigint", 9: "mediumint", 10: "date", 11: "time", 12: "datetime", 13: "year"}
_BY_CODE |= {16: "bit", 245: "json", 255: "geometry"}
_DECIMAL_CODES, _NULL_CODE, _UNSIGNED_FLAG, _BINARY_CHARSET = (0, 246), 6, 32, 63


def field(
    name: str, declared: str, comment: str = "", *, writing: bool = False, required: bool = False
) -> pa.Field:
    base = re.split(r"\W", declared)[0]
    size = [] if base in {"enum", "set"} else [int(n) for n in re.findall(r"\d+", declared)]
    facts: dict[str, Any] = {"base": base}
    if base in {"time", "datetime", "timestamp"}:
        facts["digits"] = sum(size[:1])
    if base == "timestamp" and writing and required:
        facts["stamps_nulls"] = True
    if (data_type := _COMMENTED.get((base, comment))) is not None:
        facts["commented"] = True
    elif declared == "tinyint(1)":
        # It is what BOOLEAN declares, and it holds small integers too.
        data_type, facts["any_type"] = pa.int8(), True
    elif base in _INTEGER_BITS:
        data_type = pa.type_for_alias(f"{'u' * ('unsigned' in declared)}int{_INTEGER_BITS[base]}")
    elif base == "decimal":
        data_type = decimal_type(size[0], size[1])
    elif base in {"datetime", "timestamp"}:
        unit = unit_for(facts["digits"]) if writing else "us"
        data_type = pa.timestamp(unit, "UTC" if base == "timestamp" else None)
    elif base == "time":
        # It serves for times of day and for durations alike.
        data_type, facts["any_type"] = pa.duration("us"), True
    elif base == "bit":
        data_type = pa.bool_() if size == [1] else pa.uint64()
    else:
        data_type = _TYPES.get(
            base, pa.large_binary() if _BYTES.search(base) else pa.large_string()
        )
        facts["max_length"] = size[0] if base in {"char", "varchar"} and size else None
        facts["scale"] = size[1] if base in {"float", "double"} and len(size) == 2 else None
        if writing and facts["scale"] is not None:
            data_type = decimal_type(*size)
    return stored_field(name, data_type, declared, **facts)


def result_field(
    name: str, code: int, length: int, scale: int, flags: int, charset: int
) -> pa.Field:
    """A query's column, from what the protocol says of it."""
    unsigned = flags & _UNSIGNED_FLAG
    if code in _DECIMAL_CODES:
        digits = length - (scale > 0) - (not unsigned)
        return field(name, f"decimal({min(max(digits, scale), 76)},{scale})")
    binary = charset == _BINARY_CHARSET and code != _NULL_CODE
    base = _BY_CODE.get(code, "blob" if binary else "text")
    if base in _INTEGER_BITS and not (base == "tinyint" and length == 1):
        # The declared width of an expression is no promise about its values.
        return field(name, "bigint" + " unsigned" * bool(unsigned and base == "bigint"))
    return field(name, f"{base}({length})" if base in {"tinyint", "bit"} else base)


def storable(column: pa.Field) -> pa.Field:
    data_type = column.type if column.type == pa.uint64() else usual_type(column.type)
    too_long = kind(data_type) == "decimal" and (data_type.precision > 65 or data_type.scale > 30)
    return column.with_type(pa.large_string() if too_long else data_type)


def declared_type(column: pa.Field, collation: str) -> str:
    data_type, length = column.type, int((column.metadata or {}).get(MAX_LENGTH, 0))
    match kind(data_type):
        case "integer":
            return (
                "int"
                if data_type == pa.int32()
                else "bigint" + " unsigned" * (data_type == pa.uint64())
            )
        case "decimal":
            return f"decimal({data_type.precision},{data_type.scale})"
        case "text" | "null":
            return (
                f"{f'varchar({length})' if 0 < length <= 4000 else 'longtext'} collate {collation}"
            )
        case "bytes" if length:
            return f"varbinary({length})"
    return _DECLARED[kind(data_type)]


def decoder(column: pa.Field, name: str, *, as_text: bool) -> Decoder:
    base, data_type, text = fact(column, "base"), column.type, cast_to(pa.large_string())
    if base == "bit":
        return Decoder(name, (_bits, cast_to(data_type)))
    if kind(data_type) == "bytes":
        return Decoder(name, (cast_to(data_type),))
    if as_text or kind(data_type) == "text":
        return Decoder(name, (text,))
    if fact(column, "commented") and base in {"tinyint", "bigint"}:
        return Decoder(
            name, (_booleans if base == "tinyint" else cast_to(pa.int64()), cast_to(data_type))
        )
    if native_type(column) == "tinyint(1)":
        return Decoder(name, (_booleans, cast_to(pa.int8())), loose=True)
    if fact(column, "any_type"):
        clocks = (cast_to(pa.time64("us")), clock_duration(_CLOCK))
        return Decoder(name, tuple(map(_of_text, clocks)), loose=True)
    if base == "float":
        # The server prints a FLOAT to six digits only.
        return Decoder(f"{name} + 0e0", (cast_to(pa.float64()), cast_to(data_type)))
    return Decoder(name, (_of_text(cast_to(data_type)),))


def _of_text(conversion: Conversion) -> Conversion:
    return lambda raw: conversion(raw.cast(pa.large_string()))


def _booleans(raw: Column) -> Column | None:
    numbers = raw.cast(pa.int8())
    truths = numbers.cast(pa.bool_())
    return truths if truths.cast(pa.int8()).equals(numbers) else None


def _bits(raw: Column) -> Column:
    numbers = [None if bits is None else int.from_bytes(bits) for bits in raw.to_pylist()]
    return pa.chunked_array([numbers], pa.uint64())


def wire_column(values: Sequence[Any], name: str) -> Column:
    """What another driver made of a column, as the text that the server sent."""

    def sent(value: Any) -> bytes | None:
        if value is None or isinstance(value, bytes | bytearray):
            return None if value is None else bytes(value)
        if hasattr(value, "total_seconds"):
            return _clock(
                (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
            ).encode()
        return (f"{value:f}" if hasattr(value, "as_tuple") else str(value)).encode()

    return pa.chunked_array([list(map(sent, values))], pa.large_binary())


def _clock(microseconds: int) -> str:
    seconds, fraction = divmod(abs(microseconds), 10**6)
    sign = "-" * (microseconds < 0)
    return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"


def as_text(column: Column, stored: pa.Field) -> Column:
    """The text from which the server makes the same values. Bytes stay as they are."""
    own = kind(column.type)
    if fact(stored, "any_type") and fact(stored, "base") == "tinyint":
        fitted = try_cast(column, pa.int8())
        column = cast_exact(column, pa.bool_(), stored.name) if fitted is None else fitted
        return sql_text(column.cast(pa.int8()))
    if fact(stored, "any_type") and own not in {"time", "duration", "text", "null"}:
        raise DataError(f"Column {stored.name!r} is time, and the values are {own}. Convert them.")
    _refuse_what_the_server_would_change(column, stored)
    if fact(stored, "base") == "year":
        # '0' is the year 2000.
        return pc.utf8_lpad(sql_text(column), 4, "0")
    match own:
        case "bytes":
            return column
        case "boolean":
            column = column.cast(pa.int8())
        case "float" if pc.all(pc.is_finite(column)).as_py() is False:
            raise DataError(
                f"Column {stored.name!r} holds NaN or infinity, which this database cannot store. "
                f"Make it null, or give types={{{stored.name!r}: 'text'}}."
            )
        case "float":
            column = column.cast(pa.float64())
        case "duration":
            column = cast_exact(column, pa.duration("us"), stored.name).cast(pa.int64())
            if fact(stored, "any_type"):
                clocks = [None if m is None else _clock(m) for m in column.to_pylist()]
                return pa.chunked_array([clocks], pa.string())
        case "time":
            return column.cast(pa.string())
    return sql_text(column)


def _refuse_what_the_server_would_change(column: Column, stored: pa.Field) -> None:
    """Even in strict mode it takes these values for others, with no warning."""
    if fact(stored, "base") == "enum":
        members = [
            m.replace("''", "'") for m in re.findall(r"'((?:[^']|'')*)'", native_type(stored))
        ]
        # The server would take 'A' for 'a', and '1' for the first member.
        if not set(pc.unique(column).to_pylist()) <= {None, *members}:
            raise DataError(
                f"Column {stored.name!r} is {native_type(stored)}, and a text value is none of "
                "these. Correct it."
            )
    if fact(stored, "base") == "year" and set(pc.unique(column).to_pylist()) & {*range(1, 100)}:
        raise DataError(f"Column {stored.name!r} is year. Give each year all four digits.")
    if fact(stored, "stamps_nulls") and column.null_count:
        raise DataError(
            f"Column {stored.name!r} is a timestamp that takes no null, and the server would store "
            "the present time instead. Fill the nulls, or leave the column out."
        )
