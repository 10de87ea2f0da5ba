"""Reads CouchDB databases."""

from collections.abc import Generator, Iterator, Sequence

from transport.catalog import Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import NotFoundError
from transport.formats.base import FormatOptions
from transport.formats.json_records import tables_from_records
from transport.providers.couchdb import CouchOptions
from transport.providers.couchdb.server import Database, Document, connection_of
from transport.providers.http.client import Client, Request
from transport.values.describing import stream_of

_SAMPLE_DOCUMENTS = 1000


class CouchSource(Source):
    def __init__(self, options: CouchOptions) -> None:
        self._options, self._connection = options, connection_of(options)

    def names(self) -> list[str]:
        if self._options.dbname:
            return [self._options.dbname]
        with Client(self._connection) as client:
            names = client.send(Request("GET", f"{self._options.url.rstrip('/')}/_all_dbs")).json()
        return sorted(name for name in names if not name.startswith("_"))

    def describe(self, stream: str) -> Stream:
        first, *_ = self._batches(Scan(stream, limit=_SAMPLE_DOCUMENTS), Notes())
        return stream_of(stream, first.data.schema, ["_id"] if first.data.num_columns else [])

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        for scan in scans:
            yield from self._batches(scan, notes)

    def _batches(self, scan: Scan, notes: Notes) -> Iterator[Batch]:
        with Client(self._connection) as client:
            database = Database(client, self._options, scan.stream)
            if database.info() is None:
                raise NotFoundError(f"There is no database {scan.stream!r}. Check dbname=.")
            limit = scan.limit if not scan.filters and scan.since is None else None
            pages = _until(database.pages(limit), limit)
            for table in tables_from_records(pages, FormatOptions(), Scan(scan.stream), notes):
                yield Batch(scan.stream, table)


def _until(pages: Iterator[list[Document]], limit: int | None) -> Iterator[list[Document]]:
    rows = 0
    for page in pages:
        yield page
        rows += len(page)
        if limit is not None and rows >= limit:
            return
