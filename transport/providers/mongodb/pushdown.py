"""A scan as a MongoDB query, which may match too many documents but never too few."""

import datetime as dt
from contextlib import suppress
from decimal import Decimal, DecimalException
from typing import Any

from bson import Decimal128

from transport.contract import Scan
from transport.providers.mongodb.bson_values import object_id
from transport.providers.mongodb.server import Document

_TYPES = (
    "double", "string", "object", "array", "binData", "objectId", "bool", "date", "regex", "int",
    "timestamp", "long", "decimal",
)  # fmt: skip
# Bounds are inclusive because the driver cuts a time to milliseconds.
_BOUNDS = {"<": "$lte", "<=": "$lte", ">": "$gte", ">=": "$gte"}


def is_plain_name(name: str) -> bool:
    """MongoDB reads a dot as a path, and a leading dollar as an operator."""
    return bool(name) and "." not in name and not name.startswith("$")


def projection(scan: Scan) -> Document | None:
    if scan.columns and all(map(is_plain_name, scan.columns)):
        return dict.fromkeys(scan.columns, 1)
    return {name: 0 for name in scan.exclude if is_plain_name(name) and name != "_id"} or None


def query(scan: Scan, *, collated: bool) -> Document:
    """In a `collated` collection the server orders text in its own way, so it is not asked to."""
    groups = [_alternatives(*each, collated=collated) for each in scan.filters]
    if scan.cursor is not None and scan.since is not None:
        newer = _alternatives(scan.cursor, ">=", scan.since, collated=collated)
        groups.append(newer and [*newer, {scan.cursor: None}])
    clauses = [{"$or": group} for group in groups if group]
    return {"$and": clauses} if clauses else {}


def _alternatives(name: str, operator: str, value: Any, *, collated: bool) -> list[Document]:
    """MongoDB compares only within a type, so values of other types are left to the engine."""
    if not is_plain_name(name):
        return []
    if value is None:
        return [{name: None if operator == "==" else {"$exists": True}}]
    readings = [_readings(item) for item in (value if operator.endswith("in") else [value])]
    if not readings:
        return []
    judged = [t for t in _TYPES if all(t in found for found in readings)]
    judged = [t for t in judged if not (collated and t == "string")]
    negated = operator in {"!=", "not in"}
    judged = [t for t in judged if not (negated and t == "date")]
    operands = list({repr(f[t]): f[t] for f in readings for t in judged}.values())
    if not operands:
        return []
    conditions: list[Document] = (
        [{_BOUNDS[operator]: operand} for operand in operands]
        if operator in _BOUNDS
        else [{"$nin" if negated else "$in": operands}]
    )
    conditions.append({"$type": [t for t in _TYPES if t not in judged]})
    return [{name: condition} for condition in conditions]


def _readings(value: Any) -> Document:
    """For each BSON type that the server compares as the engine would, the operand to use."""
    found: Document = {}
    match value:
        case bool():
            found["bool"] = value
        case int() if abs(value) < 2**63:
            found = dict.fromkeys(["int", "long", "double", "decimal"], value)
        case float():
            found = dict.fromkeys(["int", "long", "double"], value)
        case Decimal():
            with suppress(DecimalException):
                found = dict.fromkeys(["int", "long", "decimal"], Decimal128(value))
        case dt.date():
            found["date"] = dt.datetime.fromisoformat(value.isoformat())
        case str():
            found["string"] = value
            if (identifier := object_id(value)) is not None:
                found["objectId"] = identifier
            with suppress(ValueError):
                found["date"] = dt.datetime.fromisoformat(value)
    return found
