"""PostgreSQL's types. Those on a short list travel as they are, and the rest as text."""

import pyarrow as pa

from transport.contract import MAX_LENGTH
from transport.providers.sql.decoding import Decoder, any_decimal, cast_to, clock_duration
from transport.providers.sql.relations import fact, stored_field
from transport.providers.sql.storing import unit_for
from transport.values.kinds import ANY_DECIMAL, JSON, decimal_type, kind

TEXTS = {"text", "varchar", "bpchar", "name"}
BINARY = {
    "bool": pa.bool_(),
    "int2": pa.int16(),
    "int4": pa.int32(),
    "int8": pa.int64(),
    "float4": pa.float32(),
    "float8": pa.float64(),
    "bytea": pa.large_binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
    **dict.fromkeys(TEXTS, pa.large_string()),
}
_THROUGH_TEXT = {
    "json": JSON,
    "jsonb": JSON,
    "oid": pa.int64(),
    "interval": pa.duration("us"),
    "numeric": ANY_DECIMAL,
    "money": pa.decimal128(19, 2),
}
_BASES = {data_type: name for name, data_type in BINARY.items() if name not in TEXTS}
_BY_KIND = {"json": "jsonb", "duration": "interval", "decimal": "numeric"}
_INTERVAL = (
    r"^P(?:(?P<days>-?\d+)D)?(?:T(?:(?P<hours>-?\d+)H)?(?:(?P<minutes>-?\d+)M)?"
    r"(?:(?P<seconds_sign>-?)(?P<seconds>\d+)(?:\.(?P<fraction>\d+))?S)?)?$"
)
_HEADER = 4


def field(name: str, base: str, modifier: int, native: str, *, writing: bool) -> pa.Field:
    """`base` is the type's name in pg_type, under any domains. An array's is `array`."""
    data_type = JSON if base == "array" else BINARY.get(base, _THROUGH_TEXT.get(base))
    length = digits = None
    if base == "numeric" and modifier >= _HEADER:
        precision, packed = divmod(modifier - _HEADER, 1 << 16)
        scale = (packed ^ 1024) - 1024
        if max(precision, scale) <= ANY_DECIMAL.precision and (scale >= 0 or writing):
            data_type = decimal_type(max(precision, scale), scale)
    elif base in TEXTS and modifier >= _HEADER:
        length = modifier - _HEADER
    elif base in {"time", "timestamp", "timestamptz", "interval"} and modifier >= 0:
        digits = min(modifier & 0xFFFF, 6)
        if writing and base.startswith("timestamp"):
            data_type = pa.timestamp(unit_for(digits), "UTC" if base == "timestamptz" else None)
    data_type = pa.large_string() if data_type is None else data_type
    # An interval takes durations, and the text in which one with months is read.
    return stored_field(
        name,
        data_type,
        native,
        base=base,
        max_length=length,
        digits=digits,
        any_type=base == "interval" or None,
    )


def base_of(column: pa.Field) -> str:
    """The type's name in pg_type, for a stored column or a `storable` one."""
    if (base := fact(column, "base")) is not None:
        return base
    return _BASES.get(column.type) or _BY_KIND.get(kind(column.type), "text")


def declared_type(column: pa.Field) -> str:
    data_type = column.type
    if length := (column.metadata or {}).get(MAX_LENGTH):
        return f"varchar({int(length)})"
    if kind(data_type) == "decimal" and data_type != ANY_DECIMAL:
        return f"numeric({data_type.precision}, {data_type.scale})"
    return base_of(column)


def decoder(column: pa.Field, name: str, *, binary: bool, as_text: bool) -> Decoder:
    """`binary` says that the driver reads the listed types exactly by itself."""
    base, text = base_of(column), (cast_to(pa.large_string()),)
    if base == "inet":
        # Its cast to text adds a mask.
        return Decoder(f"textin(inet_out({name}))", text)
    if as_text or (kind(column.type) == "text" and base not in TEXTS):
        return Decoder(f"{name}::text", text)
    convert = (cast_to(column.type),)
    match base:
        case "array":
            return Decoder(f"to_json({name})::text", convert)
        case "interval":
            return Decoder(f"{name}::text", (clock_duration(_INTERVAL),), loose=True)
        case "numeric" if column.type == ANY_DECIMAL:
            return Decoder(f"{name}::text", (any_decimal,), loose=True)
        case "money":
            return Decoder(f"{name}::numeric::text", convert)
        case _ if base in TEXTS or (base in BINARY and (binary or base == "bytea")):
            return Decoder(name, convert)
        case "timestamptz":
            return Decoder(f"({name} at time zone 'UTC')::text", convert)
    return Decoder(f"{name}::text", convert)


def converted(name: str, old: pa.Field, new: pa.Field) -> str:
    """The expression that is cast when a column changes its type."""
    match kind(old.type), kind(new.type):
        case _ if base_of(old) == "array":
            return f"to_jsonb({name})"
        case "bytes", "text":
            return f"translate(encode({name}, 'base64'), chr(10), '')"
        case (("json" | "timestamp"), "text"):
            return f"to_jsonb({name}) #>> '{{}}'"
        case "timestamptz", "text":
            return f"(to_jsonb({name} at time zone 'UTC') #>> '{{}}') || 'Z'"
    return name
