"""BSON documents to Arrow and back.

Inside objects and arrays, a value that JSON lacks is spelt in MongoDB's Extended JSON.
"""

import datetime as dt
import decimal
import itertools
import math
import re
import uuid
from collections.abc import Mapping, Sequence
from types import NoneType
from typing import Any

import pyarrow as pa
from bson import Decimal128, Int64, ObjectId, json_util

from transport.errors import DataError
from transport.providers.mongodb.server import Document
from transport.values.json_values import json_column, python_values
from transport.values.kinds import Column, kind
from transport.values.objects import column_from_objects

_PLAIN = {NoneType, bool, int, float, str, bytes, dt.datetime}
_OBJECT_ID = re.compile(r"[0-9a-f]{24}")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_EXTENDED = {"$oid", "$date", "$binary", "$numberDouble", "$numberDecimal", "$timestamp"}
_EXTENDED |= {"$regularExpression", "$minKey", "$maxKey", "$code"}
_RELAXED = json_util.RELAXED_JSON_OPTIONS.with_options(
    uuid_representation=4, tz_aware=True, tzinfo=dt.UTC, datetime_conversion=4
)

# What text that looks like an identifier was, as `Batch.native` says it.
OBJECT_ID, UUID, TEXT, MIXED = "bson objectId", "bson uuid", "bson string", "bson mixed"


def table_of(documents: Sequence[Document]) -> pa.Table:
    """A column for every field that any document has."""
    names = dict.fromkeys(itertools.chain.from_iterable(documents))
    return pa.table({name: _column([d.get(name) for d in documents], name) for name in names})


def native_types(
    documents: Sequence[Document], table: pa.Table, known: Mapping[str, str]
) -> dict[str, str]:
    """`known`, and for each further column that holds identifiers, the type that they have."""
    native = dict(known)
    for name, data_type in zip(table.column_names, table.schema.types, strict=True):
        if kind(data_type) not in {"text", "json"}:
            continue
        values = [document.get(name) for document in documents]
        types = set(map(type, values))
        found = {word for cls, word in ((ObjectId, OBJECT_ID), (uuid.UUID, UUID)) if cls in types}
        found |= {native[name]} if name in native else set()
        # Only _id is taken for an ObjectId unasked, so other text matters only beside real ones.
        if str in types and (name == "_id" or found):
            spelling = _UUID if UUID in found else _OBJECT_ID
            if any(type(value) is str and spelling.fullmatch(value) for value in values):
                found.add(TEXT)
        if found:
            native[name] = found.pop() if len(found) == 1 else MIXED
    return native


def _column(values: list[Any], name: str) -> Column:
    plain = values if set(map(type, values)) <= _PLAIN else list(map(_cell, values))
    try:
        return column_from_objects(plain, name)
    except DataError:
        return json_column(map(_as_json, values))


def _cell(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, Decimal128):
        return value.to_decimal()
    return str(value) if isinstance(value, ObjectId | uuid.UUID) else _as_json(value)


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            return {key: _as_json(item) for key, item in value.items()}
        case list():
            return [_as_json(item) for item in value]
        case Int64():
            return int(value)
        case Decimal128() if value.to_decimal().is_finite():
            return value.to_decimal()
    if type(value) in {NoneType, bool, int, str} or (type(value) is float and math.isfinite(value)):
        return value
    return _as_json(json_util.default(value, _RELAXED))


def object_id(value: Any) -> ObjectId | None:
    """The ObjectId that this text spells, if it spells one."""
    return ObjectId(value) if isinstance(value, str) and _OBJECT_ID.fullmatch(value) else None


def documents_of(table: pa.Table, native: Mapping[str, str]) -> list[Document]:
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = python_values(column)
        if kind(column.type) in {"decimal", "json", "nested"} or column.type == pa.uint64():
            try:
                values = list(map(as_bson, values))
            except Exception:
                raise DataError(
                    f"Column {name!r} holds a value that MongoDB would change, such as a number "
                    f"of more than 34 digits. Give types={{{name!r}: 'text'}}."
                ) from None
        if native.get(name) == OBJECT_ID:
            values = [object_id(value) or value for value in values]
        elif native.get(name) == UUID:
            values = [uuid.UUID(v) if type(v) is str and _UUID.fullmatch(v) else v for v in values]
        elif native.get(name) == MIXED:
            raise DataError(
                f"Column {name!r} holds identifiers of several BSON types that read as the same "
                "kind of text. Give the target object_ids=, with the column or without it."
            )
        columns.append(values)
    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*columns, strict=True)]


def as_bson(value: Any) -> Any:
    match value:
        case dict() if len(value) == 1 and value.keys() <= _EXTENDED:
            return json_util.object_hook(value, _RELAXED)
        case dict():
            return {key: as_bson(item) for key, item in value.items()}
        case list():
            return [as_bson(item) for item in value]
        case decimal.Decimal():
            return Decimal128(value)
        case int() if not -(2**63) <= value < 2**63:
            return Decimal128(str(value))
        case dt.datetime() if value.tzinfo and not value.microsecond % 1000:
            return value
        case dt.date() | dt.time():
            return value.isoformat()
    return value
