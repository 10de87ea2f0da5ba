"""Turns nested records into columns."""

import hashlib
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import DataError
from transport.values.json_values import json_column, python_values
from transport.values.kinds import Column, kind
from transport.values.objects import column_from_objects
from transport.values.text import to_json

SEPARATOR = "__"
_LONGEST_NAME = 63


def flatten(table: pa.Table, max_level: int | None = None, separator: str = SEPARATOR) -> pa.Table:
    """A column for each key of the objects in JSON, struct and map columns, named `parent__key`.

    `max_level` is how many levels are opened; None is all of them. Deeper objects, and arrays
    inside objects, are JSON. A value that is no object, among objects, stays under the parent's
    name. The keys of a JSON column are those that its rows have, so two batches may differ.
    """
    columns: dict[str, Column] = {}
    for parent, values in zip(table.column_names, table.columns, strict=True):
        for name, column in _opened(parent, values, max_level, separator):
            name = name if name == parent else _shortened(name)
            if name in columns:
                raise DataError(
                    f"Flattening gives two columns the name {name!r}. "
                    "Rename one, or flatten fewer levels."
                )
            columns[name] = column
    return pa.table(columns) if columns else table


def _shortened(name: str) -> str:
    """A name that databases take whole. It depends on nothing but the full name."""
    if len(encoded := name.encode()) <= _LONGEST_NAME:
        return name
    digest = hashlib.sha256(encoded).hexdigest()[:8]
    return f"{encoded[: _LONGEST_NAME - len(digest) - 1].decode(errors='ignore')}_{digest}"


def _opened(
    name: str, column: Column, levels: int | None, separator: str
) -> Iterator[tuple[str, Column]]:
    children, rest = ({}, column) if levels == 0 else _members(name, column)
    if rest is not None:
        yield name, rest
    below = None if levels is None else levels - 1
    for key, child in children.items():
        for path, leaf in _opened(f"{name}{separator}{key}", child, below, separator):
            yield path, to_json(leaf) if kind(leaf.type) == "nested" else leaf


def _members(name: str, column: Column) -> tuple[dict[str, Column], Column | None]:
    """A column for each key, and what remains of the parent, if anything does."""
    if pa.types.is_struct(column.type) and column.type.num_fields:
        fields = enumerate(column.type)
        return {field.name: pc.struct_field(column, [index]) for index, field in fields}, None
    if kind(column.type) != "json" and not pa.types.is_map(column.type):
        return {}, column
    values = python_values(column)
    objects = [value if isinstance(value, dict) else {} for value in values]
    keys = dict.fromkeys(key for found in objects for key in found)
    if not keys:
        return {}, column
    children = {
        str(key): column_from_objects([found.get(key) for found in objects], name) for key in keys
    }
    others = [None if isinstance(value, dict) else value for value in values]
    return children, json_column(others) if any(v is not None for v in others) else None
