"""Writes CouchDB databases in bulk, at the commit."""

import uuid
from decimal import Decimal
from typing import Any

import pyarrow as pa

from transport.contract import Batch, Mode, Plan, Sink, State
from transport.errors import DataError, StoreError, TransportError
from transport.formats.json_records import json_lines
from transport.providers.couchdb import CouchOptions
from transport.providers.couchdb.server import Database, Document, connection_of
from transport.providers.http.client import Client
from transport.providers.staging import Staging
from transport.values.json_values import decode, encode, python_values
from transport.values.kinds import kind
from transport.values.numbers import LARGEST_FLOAT_INTEGER
from transport.values.text import to_json

type Ids = dict[bytes, list[str]]
"""The ids of the documents that have each key."""


class CouchSink(Sink):
    schemaless = True

    def __init__(self, options: CouchOptions) -> None:
        self._options, self._connection = options, connection_of(options)
        self._staging = Staging()
        self._modes: dict[str, Mode] = {}
        self._accepted = 0

    def default_stream(self) -> str | None:
        return self._options.dbname

    def describe(self, stream: str) -> pa.Schema | None:
        with Client(self._connection) as client:
            exists = stream in self._modes or Database(client, self._options, stream).info()
        return pa.schema([]) if exists else None

    def has_rows(self, stream: str) -> bool:
        with Client(self._connection) as client:
            database = Database(client, self._options, stream)
            return self._staging.holds(stream) or bool(database.info() and any(database.pages(20)))

    def storable(self, column: pa.Field) -> pa.Field:
        return column.with_type(pa.string()) if column.name == "_id" else column

    def prepare(self, plan: Plan) -> None:
        self._modes[plan.stream] = plan.mode
        self._staging.prepare(plan)

    def write(self, batch: Batch) -> None:
        # A revision belongs to the database that it was read from.
        table = batch.data.drop_columns({"_rev"} & set(batch.data.column_names))
        for name, column in zip(table.column_names, table.columns, strict=True):
            _require_storable(name, column)
        key = batch.key if self._modes[batch.stream] == "upsert" else ()
        self._staging.write(Batch(batch.stream, table, key))

    def commit(self, state: State | None) -> None:
        known: dict[tuple[str, tuple[str, ...]], Ids] = {}
        with Client(self._connection) as client:
            try:
                for step in self._staging:
                    database = Database(client, self._options, step.stream)
                    if isinstance(step, Plan):
                        known.clear()
                        if database.info() is None:
                            database.create()
                        continue
                    if step.key not in {(), ("_id",)} and (step.stream, step.key) not in known:
                        known[step.stream, step.key] = _ids_by_key(database, step.key)
                    self._send(database, step, known.get((step.stream, step.key)))
            except TransportError as error:
                raise StoreError(f"{error} {self._accepted} rows were accepted.") from None
        self._staging.clear()

    def _send(self, database: Database, batch: Batch, ids: Ids | None) -> None:
        for start in range(0, len(batch.data), self._options.batch_size):
            lines = json_lines(batch.data.slice(start, self._options.batch_size), prefix=b",")
            rows: list[Document] = decode(b"[%s]" % lines[1:])
            for row in rows:
                row["_id"] = row.get("_id") or uuid.uuid4().hex
                if ids is not None:
                    row["_id"], *others = ids.setdefault(_key_of(row, batch.key), [row["_id"]])
                    if others:
                        raise DataError(f"Several stored documents share a key {batch.key}.")
            if batch.key:
                stored = database.current([row["_id"] for row in rows])
                rows = [stored.get(row["_id"], {}) | row for row in rows]
            refusals = [reason for reason in database.store(rows) if reason]
            self._accepted += len(rows) - len(refusals)
            if refusals:
                raise StoreError(
                    f"CouchDB refused {len(refusals)} of a batch of {len(rows)} documents "
                    f"({', '.join(sorted(set(refusals)))}). A conflict is an _id that exists, or "
                    "a document that changed meanwhile: write again with if_exists='upsert'."
                )

    def close(self) -> None:
        self._staging.clear()
        self._modes.clear()
        self._accepted = 0


def _ids_by_key(database: Database, key: tuple[str, ...]) -> Ids:
    ids: Ids = {}
    for page in database.pages():
        for document in page:
            if all(document.get(name) is not None for name in key):
                ids.setdefault(_key_of(document, key), []).append(document["_id"])
    return ids


def _key_of(document: Document, key: tuple[str, ...]) -> bytes:
    values = [document[name] for name in key]
    return encode([int(v) if isinstance(v, float) and v.is_integer() else v for v in values])


def _require_storable(name: str, column: pa.ChunkedArray) -> None:
    if name == "_id":
        if any(value is not None and value[:1] in {"", "_"} for value in column.to_pylist()):
            raise DataError("An _id is empty or starts with _, which CouchDB reserves. Change it.")
    elif name.startswith("_"):
        raise DataError(f"CouchDB reserves names that start with _. Rename or drop {name!r}.")
    if kind(column.type) in {"integer", "decimal", "json", "nested"}:
        for row, value in enumerate(python_values(to_json(column)), 1):
            if _outgrows_a_float(value):
                raise DataError(
                    f"Column {name!r}, row {row} of a batch: CouchDB and its views hold numbers "
                    f"as floats, which would change this one. Give types={{{name!r}: 'text'}}."
                )


def _outgrows_a_float(value: Any) -> bool:
    match value:
        case dict():
            return any(map(_outgrows_a_float, value.values()))
        case list():
            return any(map(_outgrows_a_float, value))
        case int():
            return abs(value) > LARGEST_FLOAT_INTEGER
    return isinstance(value, Decimal)
