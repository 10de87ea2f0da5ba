"""Gives every piece of a drifting stream the schema that the whole of it would have."""

import time
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from transport.values.casting import cast_exact, try_cast
from transport.values.kinds import NUMBERS, Column, kind
from transport.values.numbers import exact_floats, fitting_decimal
from transport.values.spool import Spool
from transport.values.text import to_json, to_text
from transport.values.unify import unify_columns

_ENDLESS_ROWS = 1_000_000
_ENDLESS_SECONDS = 5


def settled(tables: Iterable[pa.Table], *, endless: bool = False) -> Iterator[pa.Table]:
    """Read every table into a spool, then yield each in the common schema.

    Of an `endless` stream only the start is spooled, and the schema may still widen after it.
    """
    tables = iter(tables)
    with Spool() as spool:
        for table in _start_of(tables) if endless else tables:
            spool.add(table)
        schema = common_schema(spool)
        for table in spool:
            yield in_schema(table, schema)
    for table in tables:
        schema = _widened(schema, table)
        yield in_schema(table, schema)


def _widened(schema: pa.Schema, table: pa.Table) -> pa.Schema:
    types = dict(zip(schema.names, schema.types, strict=True))
    for name, column in zip(table.column_names, table.columns, strict=True):
        known = types.setdefault(name, column.type)
        if column.null_count < len(column):
            same_family = (
                kind(known) == kind(column.type) or {kind(known), kind(column.type)} <= NUMBERS
            )
            if not (kind(known) == "json" or (same_family and try_cast(column, known) is not None)):
                types[name] = column.type
    return pa.schema(types.items())


def _start_of(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    rows, deadline = 0, None
    for table in tables:
        yield table
        rows += len(table)
        deadline = deadline or time.monotonic() + _ENDLESS_SECONDS
        if rows >= _ENDLESS_ROWS or (rows and time.monotonic() > deadline):
            return


def common_schema(tables: Iterable[pa.Table]) -> pa.Schema:
    """The schema that `concat` would give. `tables` is walked twice if their types differ."""
    types: dict[str, set[pa.DataType]] = {}
    for table in tables:
        for column in table.schema:
            types.setdefault(column.name, set()).add(column.type)
    witnesses: dict[str, list[Column]] = {name: [] for name in types if len(types[name]) > 1}
    for table in tables if witnesses else ():
        for name in witnesses.keys() & set(table.column_names):
            witnesses[name] += _witnesses(table[name])
    return pa.schema(
        (name, unify_columns(witnesses[name]).type if name in witnesses else found.pop())
        for name, found in types.items()
    )


def _witnesses(column: Column) -> list[Column]:
    """A few values that need as wide a type as the whole column does."""
    values = column.drop_null()
    if not len(values) or kind(column.type) not in {*NUMBERS, "date", "timestamp", "timestamptz"}:
        return [values[:1]]
    chosen = [values.take([pc.index(values, end).as_py()]) for end in _ends(values)]
    if kind(column.type) in {"float", "decimal"}:
        text = to_text(values)
        chosen.append(_deciding(values, text))
    return chosen or [values[:1]]


def _ends(values: Column) -> list[pa.Scalar]:
    return [end for end in pc.min_max(values).values() if end.is_valid and end.equals(end)]


def _deciding(values: Column, text: Column) -> Column:
    """One value that has the column's longest fraction, or that a float cannot hold."""

    def need(part: Column) -> object:
        decimals = fitting_decimal(part)
        if kind(values.type) == "decimal":
            return exact_floats(part) is None
        return None if decimals is None else decimals.scale

    whole = need(text)
    while len(values) > 1:
        half = len(values) // 2
        part = slice(half) if need(text[:half]) == whole else slice(half, None)
        values, text = values[part], text[part]
    return values


def in_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table in a schema that `common_schema` or `concat` chose for it and others."""
    if table.schema == schema:
        return table
    given = dict(zip(table.column_names, table.columns, strict=True))
    columns = []
    for field in schema:
        column = given.get(field.name, pa.chunked_array([pa.nulls(len(table))]))
        if kind(field.type) == "json":
            column = to_json(column)
        elif kind(field.type) == "text":
            column = to_text(column)
        columns.append(cast_exact(column, field.type, field.name))
    return pa.table(columns, schema=schema)
