"""The records of one stream as a table.

Records that keep to their SCHEMA are parsed a column at a time. Any others go row by row, and
the three ways give the same values.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from transport.errors import DataError
from transport.formats.singer.columns import as_declared, in_layout, number_column
from transport.formats.singer.long_numbers import floats_keep_digits, may_underflow
from transport.formats.singer.messages import parse_leniently, with_infinities
from transport.formats.singer.schema import Layout
from transport.values.json_values import decode, json_column
from transport.values.kinds import ANY_DECIMAL, Column, as_json, kind
from transport.values.numbers import parse_number
from transport.values.objects import column_from_objects

type Record = msgspec.Raw | bytes | dict[str, Any]
"""A record's JSON text, or its fields if it holds what only Python's parser takes.

As `bytes`, it is any number of records, one to a line, that have not been checked.
"""

_MISFITS = (pa.ArrowException, ValueError, TypeError, ArithmeticError, RecursionError)
_NULL = msgspec.Raw(b"null")
_ARROW_BLOCK = pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 19)
_SMALLEST_SURE_FLOAT = 1e-300
# Below this many rows, starting a columnar parser costs more than it saves.
_FEW_ROWS = 20


def table_of(records: Sequence[Record], layout: Layout, stream: str) -> pa.Table:
    if layout and (len(records) > _FEW_ROWS or bytes in map(type, records)):
        for parse in (by_arrow, by_struct):
            try:
                if (table := parse(b"\n".join(records), layout)) is not None:  # type: ignore[arg-type]
                    return table
            except _MISFITS:
                continue
    return by_row(records, layout, stream)


def by_arrow(objects: bytes, layout: Layout) -> pa.Table | None:
    """For flat records. Arrow's parser makes no Python object and leaves the interpreter free."""
    parsed_as = {name: _arrow_type(declared) for name, declared in layout.items()}
    floats = [name for name, data_type in parsed_as.items() if data_type == pa.float64()]
    if None in parsed_as.values() or (floats and not floats_keep_digits(objects)):
        return None
    options = pyarrow.json.ParseOptions(pa.schema(parsed_as), unexpected_field_behavior="error")
    table = pyarrow.json.read_json(pa.BufferReader(objects), _ARROW_BLOCK, options)
    smallest = [pc.min(pc.abs(table[name])).as_py() for name in floats]
    if any(n is not None and n < _SMALLEST_SURE_FLOAT for n in smallest) and may_underflow(objects):
        return None
    return in_layout(table, layout)


def _arrow_type(declared: pa.DataType) -> pa.DataType | None:
    match kind(declared):
        case "integer" | "boolean":
            return declared
        case "float":
            return pa.float64()
        case "decimal" if declared != ANY_DECIMAL:
            return None
        case "json" | "null":
            return None
    return pa.string()


def by_struct(objects: bytes, layout: Layout) -> pa.Table | None:
    """For any records that keep to the layout. Numbers and documents stay as they were written."""
    rows = _struct_decoder(tuple(layout.items())).decode_lines(objects)
    columns = {}
    for position, (name, declared) in enumerate(layout.items()):
        values = list(map(attrgetter(f"f{position}"), rows))
        match kind(declared):
            case "json":
                column = as_json(_tokens(values))
            case "float" | "decimal":
                column = _numbers(_tokens(values), declared)
            case "null":
                column = column_from_objects(values, name)
            case _:
                column = as_declared(pa.chunked_array([values], _arrow_type(declared)), declared)
        if column is None:
            return None
        columns[name] = column
    return pa.table(columns)


@functools.lru_cache(maxsize=256)
def _struct_decoder(fields: tuple[tuple[str, pa.DataType], ...]) -> msgspec.json.Decoder[Any]:
    raw = (msgspec.Raw, _NULL)
    parsed_as: dict[str, tuple[Any, Any]] = {"json": raw, "float": raw, "decimal": raw}
    parsed_as |= {"null": (Any, None), "integer": (int | None, None)}
    parsed_as |= {"boolean": (bool | None, None)}
    struct = msgspec.defstruct(
        "Record",
        [(f"f{n}", *parsed_as.get(kind(t), (str | None, None))) for n, (_, t) in enumerate(fields)],
        rename={f"f{n}": name for n, (name, _) in enumerate(fields)},
        forbid_unknown_fields=True,
        gc=False,
    )
    return msgspec.json.Decoder(struct, float_hook=parse_number)


def _tokens(values: list[msgspec.Raw]) -> Column:
    joined = pa.array([b"\0".join(values)], pa.string())
    tokens = pc.split_pattern(joined, "\0").flatten()
    return pa.chunked_array([pc.if_else(pc.equal(tokens, "null"), None, tokens)])


def _numbers(tokens: Column, declared: pa.DataType) -> Column | None:
    if tokens.null_count == len(tokens):
        return as_declared(tokens, declared)
    return number_column(tokens, declared)


def by_row(records: Sequence[Record], layout: Layout, stream: str) -> pa.Table:
    try:
        rows = list(_rows(records))
        if not all(isinstance(row, dict) for row in rows):
            raise DataError(
                f"A RECORD of {stream!r} holds no object. Report it to the tap's maker."
            )
        columns = {}
        for name in dict.fromkeys(itertools.chain(layout, *rows)):
            values = [row.get(name) for row in rows]
            is_document = name in layout and kind(layout[name]) == "json"
            columns[name] = (
                json_column(values) if is_document else column_from_objects(values, name)
            )
        return in_layout(pa.table(columns), layout)
    except RecursionError:
        raise DataError(f"A RECORD of {stream!r} is nested too deeply to read.") from None
    except ValueError, ArithmeticError:
        raise DataError(
            f"A RECORD of {stream!r} is not valid JSON in UTF-8, or holds a number of "
            "thousands of digits. Check the tap's output."
        ) from None


def _rows(records: Sequence[Record]) -> Iterator[Any]:
    for record in records:
        if not isinstance(record, bytes):
            yield record if isinstance(record, dict) else decode(record)
            continue
        for line in record.split(b"\n"):
            try:
                yield decode(line)
            except msgspec.DecodeError:
                # What followed the record in its message may have come along with it.
                message = parse_leniently(b'{"record":%b}' % line)
                if message.keys() & {"type", "stream", "version"}:
                    raise
                yield with_infinities(message["record"])
