"""Reads MongoDB collections."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pymongo.collection import Collection
from pymongo.database import Database

from transport.catalog import Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import NotFoundError, suggestion
from transport.providers.mongodb import MongoOptions, pushdown
from transport.providers.mongodb.bson_values import native_types, table_of
from transport.providers.mongodb.server import Document, collection_info, connect
from transport.providers.mongodb.sink import STAGED_PREFIX
from transport.values.describing import stream_of

_BATCH_DOCUMENTS = 10_000
_SAMPLE_DOCUMENTS = 1000


class MongoSource(Source):
    drifts = True

    def __init__(self, options: MongoOptions) -> None:
        self._options = options

    @contextmanager
    def _database(self) -> Iterator[Database[Any]]:
        database = connect(self._options)
        with database.client:
            yield database

    def names(self) -> list[str]:
        with self._database() as database:
            names = database.list_collection_names(authorizedCollections=True)
        return sorted(name for name in names if not name.startswith(("system.", STAGED_PREFIX)))

    def describe(self, stream: str) -> Stream:
        with self._database() as database:
            self._info(database, stream)
            schema = self._sample(database[stream]).schema
            if self._options.pipeline:
                return stream_of(stream, schema)
            key = ["_id"] if "_id" in schema.names else []
            return stream_of(stream, schema, key, database[stream].estimated_document_count())

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        with self._database() as database:
            for scan in scans:
                yield from self._batches(database, scan)

    def _info(self, database: Database[Any], name: str) -> Document:
        if (info := collection_info(database, name)) is None:
            raise NotFoundError(
                f"There is no collection {name!r}. {suggestion(name, self.names())}"
            )
        return info

    def _through_pipeline(self, collection: Collection[Any], *stages: Document) -> Any:
        pipeline = [*(self._options.pipeline or ()), *stages]
        return collection.aggregate(pipeline, allowDiskUse=True, batchSize=_BATCH_DOCUMENTS)

    def _sample(self, collection: Collection[Any]) -> pa.Table:
        return table_of(list(self._through_pipeline(collection, {"$limit": _SAMPLE_DOCUMENTS})))

    def _batches(self, database: Database[Any], scan: Scan) -> Iterator[Batch]:
        collection, info = database[scan.stream], self._info(database, scan.stream)
        query = pushdown.query(scan, collated="collation" in info.get("options", {}))
        stages: list[Document] = [{"$match": query}] if query else []
        if scan.limit is not None and not scan.filters and scan.since is None:
            stages.append({"$limit": max(scan.limit, 1)})
        if projection := pushdown.projection(scan):
            stages.append({"$project": projection})
        with self._through_pipeline(collection, *stages) as cursor:
            pieces = itertools.batched(cursor, _BATCH_DOCUMENTS, strict=False)
            documents = next(pieces, ())
            first = table_of(documents) if documents else self._sample(collection).slice(0, 0)
            native = native_types(documents, first, {})
            yield Batch(scan.stream, self._with_rare_fields(first, collection, scan), native=native)
            for documents in pieces:
                native = native_types(documents, table := table_of(documents), native)
                yield Batch(scan.stream, table, native=native)

    def _with_rare_fields(
        self, table: pa.Table, collection: Collection[Any], scan: Scan
    ) -> pa.Table:
        """A field that was asked for is a column, even if only unread documents have it."""
        wanted = dict.fromkeys([*(scan.columns or ()), *(name for name, _, _ in scan.filters)])
        for name in wanted:
            if name in table.column_names or not pushdown.is_plain_name(name):
                continue
            having = {"$match": {name: {"$exists": True}}}
            if list(self._through_pipeline(collection, having, {"$limit": 1})):
                table = table.append_column(name, pa.nulls(len(table)))
            elif known := self._sample(collection).column_names:
                hint = suggestion(name, known)
                raise NotFoundError(f"{scan.stream!r} has no column {name!r}. {hint}")
        return table
