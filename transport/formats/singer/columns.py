"""Gives a column the type that its SCHEMA declares, unless a value would change by it."""

import base64
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from transport.formats.singer.schema import Layout
from transport.values.casting import try_cast
from transport.values.kinds import ANY_DECIMAL, MOMENTS, NUMBERS, Column, kind
from transport.values.numbers import exact_floats
from transport.values.text import to_json, to_text

_DECIMAL_WITHOUT_VALUES = pa.decimal128(38, 9)
_MANY_ROWS, _ROWS_TRIED_FIRST = 2000, 16
_QUOTED_DECIMAL = ("text", "decimal")
_TIMESTAMPS = [pa.timestamp(unit, zone) for unit in ("us", "ns") for zone in ("UTC", None)]


def empty_table(layout: Layout) -> pa.Table:
    return pa.schema(
        (name, pa.string() if kind(declared) == "null" else _concrete(declared))
        for name, declared in layout.items()
    ).empty_table()


def in_layout(table: pa.Table, layout: Layout) -> pa.Table:
    """The declared columns, null where the table lacks them, and then its others."""
    given = dict(zip(table.column_names, table.columns, strict=True))
    blank = pa.chunked_array([pa.nulls(len(table))])
    declared = {name: as_declared(given.get(name, blank), layout[name]) for name in layout}
    return pa.table(declared | {name: given[name] for name in given if name not in layout})


def as_declared(column: Column, declared: pa.DataType) -> Column:
    """Records break their own schema, and a column that does so keeps the type of its values."""
    source, goal = kind(column.type), kind(declared)
    if goal == "null" or column.type == declared:
        return column
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), _concrete(declared))])
    typed = None
    if goal == "json":
        typed = to_json(column)
    elif goal in {"float", "decimal"} and (source in NUMBERS or (source, goal) == _QUOTED_DECIMAL):
        typed = number_column(to_text(column), declared)
    elif goal == "integer" and source in NUMBERS:
        typed = try_cast(to_text(column), declared)
    elif source == "text":
        typed = _parsed(column, declared)
    return column if typed is None else typed


def number_column(text: Column, declared: pa.DataType) -> Column | None:
    """Numbers in the declared type, or as decimals if that would lose a digit."""
    if kind(declared) != "float":
        typed = try_cast(text, declared)
    elif len(text) > _MANY_ROWS and exact_floats(text[:_ROWS_TRIED_FIRST]) is None:
        typed = None
    else:
        typed = exact_floats(text)
    return try_cast(text, ANY_DECIMAL) if typed is None else typed


def _parsed(text: Column, declared: pa.DataType) -> Column | None:
    goal = kind(declared)
    if goal in MOMENTS:
        # Arrow's parser refuses a lost digit, and a zone that is missing or unexpected.
        for data_type in (declared, *_TIMESTAMPS):
            with suppress(pa.ArrowInvalid):
                text.drop_null()[:1].cast(data_type)
                return text.cast(data_type)
    elif goal == "bytes":
        with suppress(ValueError):
            values = [
                v if v is None else base64.b64decode(v, validate=True) for v in text.to_pylist()
            ]
            return pa.chunked_array([values], pa.binary())
    elif goal in {"time", "duration"} and pc.all(pc.greater(pc.binary_length(text), 2)).as_py():
        return try_cast(text, declared)
    return None


def _concrete(declared: pa.DataType) -> pa.DataType:
    return _DECIMAL_WITHOUT_VALUES if declared == ANY_DECIMAL else declared
