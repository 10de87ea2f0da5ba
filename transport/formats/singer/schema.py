"""JSON Schema as column types, read leniently, and column types as strict JSON Schema."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.errors import SettingsError
from transport.values.kinds import (
    ANY_DECIMAL,
    JSON,
    Column,
    kind,
    parse_type,
    storage,
    type_name,
)

type Schema = Mapping[str, Any]
type Layout = dict[str, pa.DataType]
"""A stream's declared columns. The null type means that the values decide."""

DELETED_AT = "_sdc_deleted_at"
_EXACT_TYPE = "x-transport-type"
_MOST_ALTERNATIVES = 100
_FORMATS = {
    "date-time": pa.timestamp("us", "UTC"),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "singer.decimal": ANY_DECIMAL,
    "x-singer.decimal": ANY_DECIMAL,
}
_TYPES = {
    ("string",): pa.string(),
    ("integer",): pa.int64(),
    ("number",): pa.float64(),
    ("integer", "number"): pa.float64(),
    ("boolean",): pa.bool_(),
}
_WRITTEN: dict[str, dict[str, Any]] = {
    "boolean": {"type": ["boolean"]},
    "integer": {"type": ["integer"]},
    "float": {"type": ["number"]},
    "decimal": {"type": ["number"]},
    "date": {"type": ["string"], "format": "date"},
    "timestamp": {"type": ["string"], "format": "date-time"},
    "timestamptz": {"type": ["string"], "format": "date-time"},
    "time": {"type": ["string"], "format": "time"},
    "bytes": {"type": ["string"], "contentEncoding": "base64"},
}
_BY_FIRST_LETTER = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean"}
_JSON_TYPES = ("object", "array", "string", "number", "boolean")


def layout_of(schema: Schema) -> Layout:
    return {name: type_of(field, schema) for name, field in properties_of(schema, schema).items()}


def properties_of(node: Any, root: Schema) -> dict[str, Any]:
    """The members of an object, from all of its alternatives."""
    found: dict[str, Any] = {}
    for alternative in _alternatives(node, root):
        if isinstance(members := alternative.get("properties"), dict):
            found |= members
    return found


def required_of(schema: Schema) -> list[str]:
    """The fields that every record must have, and that cannot be null."""
    required, fields = schema.get("required"), properties_of(schema, schema)
    return [
        name
        for name, field in fields.items()
        if isinstance(required, list) and name in required
        if (names := _type_names(_alternatives(field, schema))) and "null" not in names
    ]


def type_of(node: Any, root: Schema) -> pa.DataType:
    alternatives = list(_alternatives(node, root))
    names = _type_names(alternatives) - {"null"}
    for alternative in alternatives:
        if _EXACT_TYPE in alternative:
            with suppress(SettingsError, ValueError, OverflowError):
                return parse_type(alternative[_EXACT_TYPE])
        formatted = _FORMATS.get(str(alternative.get("format")))
        if formatted is not None and (names == {"string"} or formatted == ANY_DECIMAL):
            return formatted
    if names & {"object", "array"}:
        return JSON
    return _TYPES.get(tuple(sorted(names)), pa.null())


def _type_names(alternatives: Iterable[Schema]) -> set[str]:
    names: set[str] = set()
    for alternative in alternatives:
        given = alternative.get("type", "object" if "properties" in alternative else [])
        names.update(map(str, given if isinstance(given, list) else [given]))
    return names


def _alternatives(node: Any, root: Schema) -> Iterator[Schema]:
    """The node, what it refers to and its branches. The bound ends a reference to itself."""
    waiting = [node]
    for _ in range(_MOST_ALTERNATIVES):
        if not waiting:
            return
        if not isinstance(node := waiting.pop(0), dict):
            continue
        yield node
        if isinstance(reference := node.get("$ref"), str):
            waiting.append(_referred(reference, root))
        for keyword in ("anyOf", "oneOf", "allOf"):
            if isinstance(branches := node.get(keyword), list):
                waiting += branches


def _referred(reference: str, root: Schema) -> Any:
    """Only references within the schema are followed: nothing is fetched."""
    start, *steps = reference.split("/")
    node: Any = root if start == "#" else None
    for step in steps:
        name = step.replace("~1", "/").replace("~0", "~")
        node = node.get(name) if isinstance(node, dict) else None
    return node


def property_for(data_type: pa.DataType, *, nullable: bool = True) -> dict[str, Any]:
    """A column's JSON Schema. It names the exact type where JSON Schema has no word for it."""
    null = ["null"] if nullable else []
    name = kind(data_type)
    if name in {"json", "nested"}:
        return _documents(_JSON_TYPES)
    written = _WRITTEN.get(name, {"type": ["string"]})
    written = {**written, "type": [*written["type"], *null]}
    if name in {"decimal", "timestamp", "duration", "bytes"}:
        written[_EXACT_TYPE] = "decimal" if data_type == ANY_DECIMAL else type_name(data_type)
    return written


def property_for_documents(column: Column, earlier: Schema | None) -> dict[str, Any]:
    """The JSON Schema of a JSON column: the types that it holds, and those that it has held."""
    letters = pc.unique(pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(storage(column)), 0, 1))
    found = {_BY_FIRST_LETTER.get(c, "number") for c in letters.to_pylist() if c not in {None, "n"}}
    found.update(earlier["type"] if earlier else ())
    return _documents(tuple(name for name in _JSON_TYPES if name in found) or _JSON_TYPES)


def _documents(names: tuple[str, ...]) -> dict[str, Any]:
    written: dict[str, Any] = {"type": [*names, "null"]}
    if "object" in names:
        written["additionalProperties"] = True
    if "array" in names:
        written["items"] = {"type": [*_JSON_TYPES, "null"]}
    return written
