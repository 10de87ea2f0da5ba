"""The records of one stream as a table.

Records that keep to their SCHEMA are parsed a column at a time. Any others go row by row, and
the three ways give the same values.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.formats.singer.columns import as_declared, in_layout, number_column
from transport.formats.singer.grid import holds_strings, scalars, value_columns
from transport.formats.singer.messages import parse_leniently, with_infinities
from transport.formats.singer.runs import Run
from transport.formats.singer.schema import Layout
from transport.values.json_values import decode, json_column
from transport.values.kinds import Column, as_json, kind
from transport.values.numbers import parse_number
from transport.values.objects import column_from_objects

type Record = msgspec.Raw | bytes | Run | dict[str, Any]
"""A record's JSON text, many as a run, or its fields if only Python's parser takes it."""

_MISFITS = (pa.ArrowException, ValueError, TypeError, ArithmeticError, RecursionError)
_NULL = msgspec.Raw(b"null")
# Below this many rows, starting a columnar parser costs more than it saves.
_FEW_ROWS = 20


def table_of(records: Sequence[Record], layout: Layout, stream: str) -> pa.Table:
    if layout and (len(records) > _FEW_ROWS or Run in map(type, records)):
        for parse in (by_grid, by_struct):
            with suppress(*_MISFITS):
                if (table := parse(records, layout)) is not None:
                    return table
    return by_row(records, layout, stream)


def by_grid(records: Sequence[Record], layout: Layout) -> pa.Table | None:
    """For flat records that all have the same keys. It leaves the interpreter mostly free."""
    if any(kind(declared) in {"json", "null"} for declared in layout.values()):
        return None
    runs: list[Any] = []
    for form, group in _by_form(records):
        if form is dict:
            return None
        runs += group if form is Run else [Run.of(group)]
    given = value_columns(runs)
    if not given.keys() <= layout.keys():
        return None
    columns = {}
    for name, declared in layout.items():
        values = given.get(name)
        if values is None:
            column = as_declared(pa.chunked_array([pa.nulls(sum(map(len, runs)))]), declared)
        elif kind(declared) in {"float", "decimal"} and not holds_strings(values):
            column = _numbers(pa.chunked_array([scalars(values, declared)]), declared)
        else:
            typed = pa.chunked_array([scalars(values, _scalar_type(declared))])
            column = as_declared(typed, declared)
        if column is None:
            return None
        columns[name] = column
    return pa.table(columns)


def _scalar_type(declared: pa.DataType) -> pa.DataType:
    return declared if kind(declared) in {"integer", "boolean"} else pa.string()


def by_struct(records: Sequence[Record], layout: Layout) -> pa.Table | None:
    """For any records that keep to the layout. Numbers and documents stay as they were written."""
    rows = list(map(_struct_decoder(tuple(layout.items())).decode, _singly(records)))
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
                column = as_declared(pa.chunked_array([values], _scalar_type(declared)), declared)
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
    if tokens.type == declared or tokens.null_count == len(tokens):
        return as_declared(tokens, declared)
    return number_column(tokens, declared)


def by_row(records: Sequence[Record], layout: Layout, stream: str) -> pa.Table:
    try:
        rows = list(map(_row, _singly(records)))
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


def _by_form(records: Sequence[Record]) -> Iterator[tuple[type, list[Any]]]:
    return ((form, list(group)) for form, group in itertools.groupby(records, type))


def _singly(records: Sequence[Record]) -> Iterator[Any]:
    parts = (group if form is Run else [group] for form, group in _by_form(records))
    return itertools.chain.from_iterable(itertools.chain.from_iterable(parts))


def _row(record: Any) -> Any:
    if isinstance(record, dict):
        return record
    try:
        return decode(record)
    except msgspec.DecodeError:
        # What followed the record in its message may have come along with it.
        message = parse_leniently(b'{"record":%b}' % bytes(record))
        if message.keys() & {"type", "stream", "version"}:
            raise
        return with_infinities(message["record"])
