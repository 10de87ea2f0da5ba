"""Drops deselected fields from a stream's rows, and flattens its objects."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from transport.formats.flattening import SEPARATOR, flatten
from transport.formats.singer.columns import empty_table, in_layout
from transport.formats.singer.schema import Layout, Schema, properties_of, type_of
from transport.values.json_values import json_column, python_values
from transport.values.kinds import JSON, kind

type FieldPath = tuple[str, ...]

# A schema that refers to itself twice doubles its columns with every level.
_MOST_DECLARED_COLUMNS = 10_000
_JOINS = re.compile(f"(?={SEPARATOR})")


def pruned(table: pa.Table, dropped: Collection[FieldPath]) -> pa.Table:
    """The table without these columns, and without these members of its objects."""
    if not dropped:
        return table
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        paths = [path[1:] for path in dropped if path[0] == name]
        if () in paths:
            continue
        if paths and kind(column.type) in {"json", "nested"}:
            values = python_values(column)
            for path in paths:
                _remove(values, path)
            column = json_column(values)
        columns[name] = column
    return pa.table(columns)


def _remove(value: Any, path: FieldPath) -> None:
    if isinstance(value, list):
        for item in value:
            _remove(item, path)
    elif isinstance(value, dict) and len(path) == 1:
        value.pop(path[0], None)
    elif isinstance(value, dict):
        _remove(value.get(path[0]), path[1:])


def flat_layout(schema: Schema, levels: int, dropped: Collection[FieldPath] = ()) -> Layout:
    """The columns that a schema declares, once its objects are opened this many levels."""
    layout: Layout = {}

    def add(path: FieldPath, node: Any, parents: tuple[Any, ...]) -> None:
        opens = len(path) <= levels and len(layout) < _MOST_DECLARED_COLUMNS
        members = properties_of(node, schema) if opens and node not in parents else {}
        for name, member in members.items():
            if (*path, name) not in dropped:
                add((*path, name), member, (*parents, node))
        if path and not members:
            layout[SEPARATOR.join(path)] = type_of(node, schema)

    add((), schema, ())
    return layout


def flattened(table: pa.Table, layout: Layout, levels: int) -> pa.Table:
    """The table opened into the columns of its `flat_layout`, and any others that it has."""
    if not len(table):
        return empty_table(layout)
    flat = flatten(table, levels)
    columns = dict(zip(flat.column_names, flat.columns, strict=True))
    parents = {
        name[: found.start()] for name in (*columns, *layout) for found in _JOINS.finditer(name)
    }
    # An object that was opened leaves a column of its own only for values that are no objects.
    hollow = {
        name
        for name in parents & {*columns, *layout}
        if kind(layout.get(name, JSON)) in {"json", "null"}
        if name not in columns or all(v in (None, {}) for v in python_values(columns[name]))
    }
    kept = {name: pa.nulls(len(table)) for name in layout} | columns
    return in_layout(
        pa.table({name: column for name, column in kept.items() if name not in hollow}),
        {name: declared for name, declared in layout.items() if name not in hollow},
    )
