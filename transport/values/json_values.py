"""JSON that keeps every digit."""

import base64
import datetime as dt
from collections.abc import Iterable
from typing import Any

import msgspec
import pyarrow as pa

from transport.values.kinds import JSON, Column, kind, storage
from transport.values.numbers import parse_number


def _encodable(value: object) -> object:
    if isinstance(value, dt.datetime):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


encode = msgspec.json.Encoder(enc_hook=_encodable, decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=parse_number).decode


def json_column(values: Iterable[Any]) -> Column:
    """A JSON column of these values. None is null."""
    documents = pa.array([None if value is None else encode(value) for value in values], "string")
    chunks = documents.chunks if isinstance(documents, pa.ChunkedArray) else [documents]
    return pa.chunked_array(map(JSON.wrap_array, chunks), JSON)


def python_values(column: Column) -> list[Any]:
    """A column's values as Python objects, with JSON parsed and maps as dicts."""
    if kind(column.type) != "json":
        # Arrow is several times slower with this option, even where there is no map.
        maps = "strict" if "map<" in str(column.type) else None
        values: list[Any] = column.to_pylist(maps_as_pydicts=maps)
        return values
    documents = storage(column).fill_null("null").to_pylist()
    parsed: list[Any] = decode(f"[{','.join(documents)}]")
    return parsed


def base64_text(column: Column) -> Column:
    """Bytes as JSON and CSV carry them."""
    encoded = [None if raw is None else base64.b64encode(raw) for raw in column.to_pylist()]
    return pa.chunked_array([encoded], pa.string())
