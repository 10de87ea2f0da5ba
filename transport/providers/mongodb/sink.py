"""Writes MongoDB collections. Documents are encoded as they come, and sent at the commit."""

import uuid
from collections.abc import Iterator
from typing import Any

import bson
import pyarrow as pa
from bson.raw_bson import RawBSONDocument
from pymongo import UpdateOne
from pymongo.collection import Collection
from pymongo.database import Database
from pymongo.errors import BulkWriteError, PyMongoError

from transport.contract import Batch, Mode, Plan, Sink, State
from transport.errors import DataError, SettingsError, StoreError
from transport.providers.mongodb import MongoOptions
from transport.providers.mongodb.bson_values import MIXED, OBJECT_ID, documents_of
from transport.providers.mongodb.pushdown import is_plain_name
from transport.providers.mongodb.server import Document, collection_info, connect
from transport.providers.staging import Staging
from transport.values.kinds import kind

STAGED_PREFIX = "transport_staged_"
_LARGEST_DOCUMENT = 16 * 2**20
_DOCUMENTS_AT_ONCE = 10_000
_REFUSALS = {11000: "its _id or another unique field is taken", 121: "it fails the validator"}


class MongoSink(Sink):
    schemaless = True

    def __init__(self, options: MongoOptions) -> None:
        if options.pipeline:
            raise SettingsError("pipeline= is for readers. Leave it out of a writer.")
        self._options = options
        self._staging = Staging()
        self._modes: dict[str, Mode] = {}
        self._connected: Database[Any] | None = None
        self._applied = 0

    @property
    def _database(self) -> Database[Any]:
        if self._connected is None:
            self._connected = connect(self._options)
        return self._connected

    def describe(self, stream: str) -> pa.Schema | None:
        exists = stream in self._modes or collection_info(self._database, stream) is not None
        return pa.schema([]) if exists else None

    def has_rows(self, stream: str) -> bool:
        return self._staging.holds(stream) or self._database[stream].find_one({}, []) is not None

    def storable(self, column: pa.Field) -> pa.Field:
        match kind(column.type):
            case "timestamp" | "timestamptz":
                return column.with_type(pa.timestamp("ms", "UTC"))
            case "date" | "time" | "duration" | "other":
                return column.with_type(pa.string())
        return column

    def prepare(self, plan: Plan) -> None:
        self._modes[plan.stream] = plan.mode
        self._staging.prepare(plan)

    def write(self, batch: Batch) -> None:
        upsert = self._modes[batch.stream] == "upsert"
        for name in batch.data.column_names:
            if "\0" in name or (upsert and not is_plain_name(name)):
                raise DataError(
                    f"MongoDB would take column {name!r} for a path or an operator. Rename it."
                )
        for start in range(0, len(batch.data), _DOCUMENTS_AT_ONCE):
            part = batch.data.slice(start, _DOCUMENTS_AT_ONCE)
            documents = documents_of(part, self._native_types(batch))
            for document in documents:
                if document.get("_id") is None:
                    document["_id"] = bson.ObjectId()
            encoded = [
                bson.encode(d, codec_options=self._database.codec_options) for d in documents
            ]
            if (largest := max(map(len, encoded))) > _LARGEST_DOCUMENT:
                row = start + list(map(len, encoded)).index(largest) + 1
                raise DataError(f"Row {row} of a batch is over MongoDB's 16 MB for a document.")
            staged = pa.table({"document": pa.array(encoded, pa.large_binary())})
            self._staging.write(Batch(batch.stream, staged, batch.key if upsert else ()))

    def _native_types(self, batch: Batch) -> dict[str, str]:
        if (chosen := self._options.object_ids) is None:
            return {"_id": OBJECT_ID, **batch.native}
        plain = {
            name: word for name, word in batch.native.items() if word not in {MIXED, OBJECT_ID}
        }
        return plain | dict.fromkeys(chosen, OBJECT_ID)

    def commit(self, state: State | None) -> None:
        swaps: dict[str, Collection[Any]] = {}
        self._applied = 0
        try:
            for step in self._staging:
                target = swaps.get(step.stream, self._database[step.stream])
                if isinstance(step, Batch):
                    self._send(target, step)
                elif step.mode == "replace":
                    if step.stream in swaps:
                        target.drop()
                    swaps[step.stream] = self._database[STAGED_PREFIX + uuid.uuid4().hex]
                    self._create_like(step.stream, swaps[step.stream])
                else:
                    self._create_for(step, target)
            for name, staged in swaps.items():
                staged.rename(name, dropTarget=True)
        except BulkWriteError as error:
            raise self._refusal(error, replacing=bool(swaps)) from None
        except PyMongoError as error:
            if swaps or not self._applied:
                raise
            raise StoreError(
                f"MongoDB failed ({type(error).__name__}) after taking at least {self._applied} "
                "rows, which stay. Write again with if_exists='upsert'."
            ) from None
        finally:
            for staged in swaps.values():
                staged.drop()
        self._staging.clear()

    def _create_for(self, plan: Plan, target: Collection[Any]) -> None:
        if collection_info(self._database, target.name) is None:
            self._database.create_collection(target.name, check_exists=False)
        if plan.mode == "upsert" and "_id" not in plan.key:
            # Without an index, each upserted row is a scan of the collection.
            indexed = (set(list(i["key"])[: len(plan.key)]) for i in target.list_indexes())
            if set(plan.key) not in indexed:
                target.create_index(list(plan.key))

    def _create_like(self, name: str, staged: Collection[Any]) -> None:
        info = collection_info(self._database, name) or {}
        if info.get("type", "collection") != "collection":
            raise SettingsError(f"{name!r} is a {info['type']}, which MongoDB cannot swap.")
        self._database.command({"create": staged.name, **info.get("options", {})})
        indexes = [i for i in self._database[name].list_indexes() if list(i["key"]) != ["_id"]]
        if indexes:
            self._database.command({"createIndexes": staged.name, "indexes": indexes})

    def _send(self, target: Collection[Any], batch: Batch) -> None:
        if batch.key:
            target.bulk_write([_upsert(document, batch.key) for document in self._decoded(batch)])
        else:
            target.insert_many(list(map(RawBSONDocument, batch.data["document"].to_pylist())))
        self._applied += len(batch.data)

    def _decoded(self, batch: Batch) -> Iterator[Document]:
        for encoded in batch.data["document"].to_pylist():
            yield bson.decode(encoded, self._database.codec_options)

    def _refusal(self, error: BulkWriteError, *, replacing: bool) -> StoreError:
        """The server's own message quotes the row, so only its code is used."""
        if not error.details["writeErrors"]:
            return StoreError("MongoDB took the rows but could not confirm that they are durable.")
        first = error.details["writeErrors"][0]
        taken = self._applied + first["index"]
        outcome = f"The {taken} rows before it were accepted"
        if set(self._modes.values()) == {"replace"}:
            outcome = "Nothing was changed"
        elif not replacing and not any(batch.key for batch in self._staging.batches()):
            self._take_back(taken)
            outcome = "The rows before it were taken back"
        reason = _REFUSALS.get(first["code"], f"error {first['code']}")
        return StoreError(f"MongoDB refused row {taken + 1}: {reason}. {outcome}. Correct the row.")

    def _take_back(self, count: int) -> None:
        for batch in self._staging.batches():
            if count > 0:
                inserted = [document["_id"] for document in self._decoded(batch)][:count]
                self._database[batch.stream].delete_many({"_id": {"$in": inserted}})
                count -= len(inserted)

    def close(self) -> None:
        self._staging.clear()
        self._modes.clear()
        if self._connected is not None:
            self._connected.client.close()
            self._connected = None


def _upsert(document: Document, key: tuple[str, ...]) -> UpdateOne:
    """Fields that the row lacks keep their stored values, and so does `_id`."""
    same = {name: _equal_to(document[name]) for name in key}
    changes = {"$setOnInsert": {"_id": document.pop("_id")}, "$set": document}
    return UpdateOne(same, {name: v for name, v in changes.items() if v}, upsert=True)


def _equal_to(value: Any) -> Document:
    # Text that looks like an ObjectId may have been stored as text. `$eq` keeps an object a value.
    return {"$in": [value, str(value)]} if isinstance(value, bson.ObjectId) else {"$eq": value}
