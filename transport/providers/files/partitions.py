"""Hive-style partitions: columns whose values are in folder names, such as `year=2024`."""

import base64
from collections.abc import Iterator, Sequence
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa

from transport.contract import Notes
from transport.formats.base import FormatOptions
from transport.formats.inference import typed_table
from transport.providers.files.listing import Part
from transport.values.casting import try_cast
from transport.values.text import to_text

NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_SCHEMA = b"transport.partitioned.v1"


def values_of(part: Part) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in part.name.split("/")[:-1])
    return {unquote(k): None if v == NULL else unquote(v) for k, is_pair, v in pairs if is_pair}


def folder_of(names: Sequence[str], values: Sequence[str | None]) -> str:
    def spelled(value: str | None) -> str:
        return NULL if value is None else quote(value, safe="").replace(NULL, f"%5F{NULL[1:]}")

    pairs = zip(names, values, strict=True)
    return "/".join(f"{quote(name, safe='')}={spelled(value)}" for name, value in pairs)


def schema_of_parts(whole: pa.Schema, names: Sequence[str]) -> pa.Schema:
    """The other columns. The metadata keeps the types and places that folder names cannot."""
    stored = pa.schema(column for column in whole if column.name not in names)
    if not names:
        return stored
    return stored.with_metadata({_WHOLE_SCHEMA: base64.b64encode(whole.serialize())})


def whole_schema(of_part: pa.Schema) -> pa.Schema | None:
    encoded = (of_part.metadata or {}).get(_WHOLE_SCHEMA)
    return encoded and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))


def columns_of(
    parts: Sequence[Part], written: pa.Schema | None, options: FormatOptions, notes: Notes
) -> pa.Table:
    """A row for each part. Types are those given, those written, or those that lose nothing."""
    rows = [values_of(part) for part in parts]
    given = options.types if isinstance(options.types, dict) else {}
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        text = pa.chunked_array([[row.get(name) for row in rows]], pa.string())
        column = None
        if options.types == "text":
            column = text
        elif written is not None and name in written.names and name not in given:
            column = try_cast(text, written.field(name).type)
        if column is None:
            types = {name: given[name]} if name in given else None
            own = FormatOptions(types=types, null_values=[], dayfirst=options.dayfirst)
            column = typed_table(pa.table({name: text}), own, notes)[name]
        columns[name] = column
    return pa.table(columns)


def split(table: pa.Table, names: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each partition's folder, and its rows without the partition's columns."""
    rest = table.drop_columns(list(names))
    if not names:
        yield "", rest
        return
    labels = [str(position) for position in range(len(names))]
    keys = [to_text(table[name]) for name in names]
    numbered = pa.table([*keys, np.arange(len(table))], [*labels, "row"])
    groups = numbered.group_by(labels, use_threads=False).aggregate([("row", "list")])
    ordered, start = rest.take(groups["row_list"].combine_chunks().flatten()), 0
    values = zip(*(groups[label].to_pylist() for label in labels), strict=True)
    for value, rows in zip(values, groups["row_list"], strict=True):
        yield folder_of(names, value), ordered.slice(start, len(rows))
        start += len(rows)
