"""One type for columns, and one schema for tables, that arrived differently."""

import functools
from collections.abc import Sequence

import pyarrow as pa

from transport.values.casting import try_cast
from transport.values.kinds import (
    JSON,
    MAX_DECIMAL_DIGITS,
    NUMBERS,
    Column,
    decimal_type,
    kind,
    plain,
)
from transport.values.names import require_distinct
from transport.values.numbers import fitting_decimal
from transport.values.text import to_json, to_text

_UNITS = ["s", "ms", "us", "ns"]
_JSON_KINDS = {*NUMBERS, "boolean", "text", "json", "nested"}


def wider_type(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    """A type of the same family that holds any value of either, or None."""
    kinds = {kind(first), kind(second)}
    if first == second or kind(second) == "null":
        return first
    if kind(first) == "null":
        return second
    if kinds <= {"integer", "decimal"}:
        return _wider_exact_number(first, second)
    if kinds <= {"integer", "float"}:
        narrow = all(kind(t) == "float" or t.bit_width < 64 for t in (first, second))
        return pa.float64() if narrow else None
    if kinds in ({"timestamp"}, {"timestamptz"}, {"date", "timestamp"}):
        zone = None if "timestamp" in kinds else first.tz if first.tz == second.tz else "UTC"
        return pa.timestamp(_finer_unit(first, second), zone)
    if kinds == {"duration"}:
        return pa.duration(_finer_unit(first, second))
    if kinds == {"time"}:
        return pa.time64("ns" if _finer_unit(first, second) == "ns" else "us")
    if kinds <= {"json", "nested"}:
        return JSON
    same = {"text": pa.large_string(), "bytes": pa.large_binary(), "date": pa.date32()}
    return same.get(kinds.pop()) if len(kinds) == 1 else None


def _wider_exact_number(first: pa.DataType, second: pa.DataType) -> pa.DataType | None:
    if kind(first) == kind(second) == "integer" and pa.uint64() not in (first, second):
        return pa.int64()
    whole, scale = 0, 0
    for number in (first, second):
        if kind(number) == "integer":
            whole = max(whole, len(str(2**number.bit_width)))
        else:
            whole, scale = max(whole, number.precision - number.scale), max(scale, number.scale)
    return decimal_type(whole + scale, scale) if whole + scale <= MAX_DECIMAL_DIGITS else None


def _finer_unit(*types: pa.DataType) -> str:
    return max((getattr(data_type, "unit", "s") for data_type in types), key=_UNITS.index)


def unify_columns(columns: Sequence[Column]) -> Column:
    """The columns end to end, in the plainest type that changes no value."""
    if len({column.type for column in columns}) > 1:
        columns = _in_one_type([plain(column) for column in columns])
    return pa.chunked_array([c for column in columns for c in column.chunks], columns[0].type)


def _in_one_type(columns: list[Column]) -> list[Column]:
    filled = [column for column in columns if column.null_count < len(column)]
    types = [column.type for column in filled or columns]
    kinds = {kind(data_type) for data_type in types} - {"null"}
    candidates = [functools.reduce(lambda a, b: None if a is None else wider_type(a, b), types)]
    if kinds <= NUMBERS and "float" in kinds:
        candidates += [pa.float64()]
    for candidate in candidates:
        if candidate is not None and (converted := _all_cast(columns, candidate)):
            return converted
    texts = [to_text(column).cast(pa.string()) for column in columns]
    if kinds <= NUMBERS:
        decimals = fitting_decimal(unify_columns(texts))
        return texts if decimals is None else [text.cast(decimals) for text in texts]
    return [to_json(column) for column in columns] if kinds <= _JSON_KINDS else texts


def _all_cast(columns: list[Column], target: pa.DataType) -> list[Column]:
    converted = [try_cast(column, target) for column in columns]
    return [] if any(column is None for column in converted) else converted


def concat(tables: Sequence[pa.Table]) -> pa.Table:
    """The tables end to end, matching columns by name. A column that one lacks is null there."""
    if all(table.schema == tables[0].schema for table in tables):
        return pa.concat_tables(tables)
    for table in tables:
        require_distinct(table.column_names)
    by_name = [dict(zip(table.column_names, table.columns, strict=True)) for table in tables]
    blanks = [pa.chunked_array([pa.nulls(len(table))]) for table in tables]
    names = dict.fromkeys(name for table in tables for name in table.column_names)
    return pa.table(
        {
            name: unify_columns(
                [t.get(name, blank) for t, blank in zip(by_name, blanks, strict=True)]
            )
            for name in names
        }
    )
