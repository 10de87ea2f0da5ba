"""Tables and states as Singer messages, in the strict form that every target takes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from transport.contract import StateDocument
from transport.errors import DataError
from transport.formats.json_records import json_line_blocks
from transport.formats.singer.schema import property_for, property_for_documents
from transport.values.json_values import encode
from transport.values.kinds import Column, kind, plain
from transport.values.text import to_json

_SLICE_BYTES = 32 << 20


class Encoder:
    """Writes one stream of messages. A SCHEMA is sent again whenever the rows outgrow it."""

    def __init__(self) -> None:
        self._properties: dict[str, dict[str, Any]] = {}
        self._guessed: set[tuple[str, str]] = set()
        self._rows: Counter[str] = Counter()

    def schema(
        self, stream: str, table: pa.Table, key: Sequence[str], cursor: str | None = None
    ) -> bytes:
        """The SCHEMA that these rows need, or nothing if it has been sent."""
        earlier = self._properties.get(stream)
        properties = dict(earlier or {})
        for name, column in zip(table.column_names, table.columns, strict=True):
            if column.null_count < len(column):
                known = None if (stream, name) in self._guessed else properties.get(name)
                self._guessed.discard((stream, name))
                properties[name] = _property(column, known, nullable=name not in key)
            elif name not in properties:
                self._guessed.add((stream, name))
                properties[name] = property_for(column.type, nullable=name not in key)
        if properties == earlier:
            return b""
        self._properties[stream] = properties
        schema = {"type": "object", "properties": properties}
        message = {"type": "SCHEMA", "stream": stream, "schema": schema, "key_properties": key}
        return _line(message | ({"bookmark_properties": [cursor]} if cursor else {}))

    def records(
        self, stream: str, table: pa.Table, version: int | None = None
    ) -> Iterator[bytes | memoryview]:
        """RECORD lines, some megabytes at a time."""
        _refuse_infinities(table, stream, self._rows[stream])
        self._rows[stream] += len(table)
        prefix = b'{"type":"RECORD","stream":%b,"record":' % encode(stream)
        suffix = b"}" if version is None else b',"version":%d}' % version
        names = sum(map(len, table.column_names)) + 8 * table.num_columns + len(prefix)
        rows = max(_SLICE_BYTES // (table.nbytes // max(len(table), 1) + names), 1)
        for start in range(0, len(table), rows):
            yield from json_line_blocks(table.slice(start, rows), prefix, suffix)

    def activation(self, stream: str, version: int) -> bytes:
        return _line({"type": "ACTIVATE_VERSION", "stream": stream, "version": version})

    def state(self, value: StateDocument) -> bytes:
        return _line({"type": "STATE", "value": value})


def _refuse_infinities(table: pa.Table, stream: str, first_row: int) -> None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if kind(column.type) == "float" and pc.any(found := pc.is_inf(plain(column))).as_py():
            row = first_row + pc.index(found, True).as_py() + 1
            raise DataError(
                f"Column {name!r} of {stream!r}, row {row}: a Singer message has no infinity. "
                f"Replace it, or send the column as text with types={{{name!r}: 'text'}}."
            )


def _property(column: Column, known: dict[str, Any] | None, *, nullable: bool) -> dict[str, Any]:
    if kind(column.type) in {"json", "nested"}:
        return property_for_documents(to_json(column), known)
    return property_for(column.type, nullable=nullable)


def _line(message: dict[str, Any]) -> bytes:
    return encode(message) + b"\n"
