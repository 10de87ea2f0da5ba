"""Reads an endpoint: a download, the pages of a collection, or the children of a parent."""

import datetime as dt
import io
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

import pyarrow as pa

from transport.catalog import Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import DataError, NotFoundError, TransportError, suggestion
from transport.formats import documents
from transport.formats.base import Document
from transport.formats.flattening import flatten
from transport.formats.json_records import tables_from_records
from transport.providers.http import children
from transport.providers.http.body import Body
from transport.providers.http.client import Client
from transport.providers.http.options import HttpOptions
from transport.providers.http.overlap import overlapped
from transport.providers.http.pages import Call, Endpoint, Page
from transport.providers.http.paging import pages_of
from transport.providers.http.urls import as_text, shown, with_params
from transport.values.describing import stream_of
from transport.values.filters import matching
from transport.values.json_values import python_values
from transport.values.settling import settled

_WORKBOOKS = {"xlsx", "xlsm", "xlsb", "xls", "ods", "excel"}


def stream_name(url: str) -> str:
    """The last part of the path that is no placeholder, without its extensions."""
    parts = [part for part in PurePosixPath(urlsplit(url).path).parts[1:] if "{" not in part]
    return (unquote(parts[-1]).replace("/", "_").partition(".")[0] if parts else "") or "data"


class HttpSource(Source):
    def __init__(self, options: HttpOptions) -> None:
        self._options, self._name = options, stream_name(options.url)
        self._parent = children.parent_options(options)
        self._clients: set[Client] = set()

    def names(self) -> list[str]:
        """Only a workbook or an archive is fetched to list its tables."""
        suffix = PurePosixPath(urlsplit(self._options.url).path).suffix[1:].lower()
        if not {self._options.format, suffix} & {*_WORKBOOKS, "zip"}:
            return [self._name]
        with Client(self._options) as client:
            endpoint = Endpoint(client, self._options, self._name, Notes())
            page = endpoint.fetch(self._call(self._options.url, Scan(self._name)))
        return documents.streams(page.document, page.options)

    def describe(self, stream: str) -> Stream:
        with closing(self._tables(Scan(stream, limit=1), Notes())) as tables:
            return stream_of(stream, next(tables).schema)

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        for scan in scans:
            with closing(self._tables(scan, notes)) as tables:
                for table in tables:
                    yield Batch(scan.stream, table)

    def cancel(self) -> None:
        for client in self._clients.copy():
            client.close()

    def _tables(self, scan: Scan, notes: Notes) -> Generator[pa.Table]:
        if not (levels := self._options.flatten):
            yield from self._nested_tables(scan, notes)
            return
        nested = self._nested_tables(replace(scan, columns=None, exclude=()), notes)
        with closing(nested):
            yield from settled(flatten(t, None if levels is True else levels) for t in nested)

    def _nested_tables(self, scan: Scan, notes: Notes) -> Generator[pa.Table]:
        options = self._options
        if options.verify is False:
            notes.warn("verify=False: the server is not identified. Give its CA's file instead.")
        self._clients.add(client := Client(options))
        try:
            endpoint = Endpoint(client, options, self._name, notes)
            if options.parent is not None:
                with closing(self._child_records(endpoint, scan)) as records:
                    yield from self._from_records(records, scan, notes)
                return
            limit = None if scan.filters else scan.limit
            with closing(pages_of(endpoint, self._call(options.url, scan), limit)) as pages:
                first = next(pages)
                every = itertools.chain([first], pages)
                if first.records is None:
                    yield from self._from_documents(first, pages, scan, notes)
                else:
                    yield from self._from_records(map(_records_of, every), scan, notes)
        finally:
            self._clients.discard(client)
            client.close()

    def _call(self, url: str, scan: Scan) -> Call:
        options = self._options
        method = options.method or ("GET" if options.body is None else "POST")
        call = Call(
            method, with_params(url, {**(options.params or {}), **scan.params}), options.body
        )
        if options.cursor_param is None or scan.since is None:
            return call
        bookmark = _bookmark(scan.since, options.cursor_format)
        return call.with_values({options.cursor_param: bookmark}, None)

    def _from_records(
        self, pages: Iterable[list[Any]], scan: Scan, notes: Notes
    ) -> Iterator[pa.Table]:
        options = self._options.model_copy(update={"records": None})
        unbounded = replace(scan, limit=None)

        def wanted_in(records: list[Any]) -> int:
            if not scan.filters:
                return len(records)
            with suppress(TransportError, KeyError):
                tables = tables_from_records([records], options, Scan(scan.stream), Notes())
                return sum(len(matching(table, scan.filters)) for table in tables)
            return 0

        def until_limit(limit: int) -> Iterator[list[Any]]:
            for records in pages:
                yield records
                if (limit := limit - wanted_in(records)) <= 0:
                    return

        limited = pages if scan.limit is None or scan.since is not None else until_limit(scan.limit)
        return tables_from_records(limited, options, unbounded, notes)

    def _from_documents(
        self, first: Page, rest: Iterator[Page], scan: Scan, notes: Notes
    ) -> Iterator[pa.Table]:
        options = first.options
        streams = documents.streams(first.document, options)
        if scan.stream not in streams:
            if len(streams) > 1 or (first.format in _WORKBOOKS and scan.stream != self._name):
                hint = suggestion(scan.stream, streams)
                raise NotFoundError(f"Say which sheet or table to read with table=. {hint}")
            scan = replace(scan, stream=streams[0])
        pages = _documents_until(first, rest, None if scan.filters else scan.limit)
        if not (later := _kept(pages)):
            return documents.read(first.document, options, scan, notes)
        together = documents.read_together([first.document, *later], options, scan, notes)
        return (table for _, table in together)

    def _child_records(self, endpoint: Endpoint, scan: Scan) -> Generator[list[Any]]:
        def fetched(child: tuple[str, dict[str, Any]]) -> list[Any]:
            pages = pages_of(endpoint, self._call(child[0], scan), scan.limit)
            rows = [record for page in pages for record in _records_of(page)]
            return children.with_parent(rows, child[1])

        addresses = children.child_addresses(self._options.url, self._parents(endpoint.notes))
        # The first child settles where the rows are, before any other is asked for.
        yield from map(fetched, itertools.islice(addresses, 1))
        workers = self._options.concurrency
        yield from overlapped(fetched, addresses, workers, 2 * workers)

    def _parents(self, notes: Notes) -> Iterator[Any]:
        if self._parent is None:
            yield from self._options.parent
            return
        parent = HttpSource(self._parent)
        with Client(self._parent) as client:
            endpoint, scan = Endpoint(client, self._parent, parent._name, notes), Scan(parent._name)
            if self._parent.parent is None:
                pages = pages_of(endpoint, parent._call(self._parent.url, scan))
                groups: Iterator[list[Any]] = map(_records_of, pages)
            else:
                groups = parent._child_records(endpoint, scan)
            # Read whole first, so that the parent's pages and the children share no rate limit.
            rows = [row for group in groups for row in group]
        yield from rows


def _records_of(page: Page) -> list[Any]:
    """A page's rows as dicts, whatever its format."""
    if page.records is not None:
        return page.records
    scan = Scan(documents.streams(page.document, page.options)[0])
    return [
        dict(zip(table.column_names, row, strict=True))
        for table in documents.read(page.document, page.options, scan, Notes())
        for row in zip(*map(python_values, table.columns), strict=True)
    ]


def _documents_until(first: Page, rest: Iterator[Page], limit: int | None) -> Iterator[Page]:
    """The pages after the first that hold rows, until there are enough."""
    rows = 0 if limit is None else first.count
    while (limit is None or rows < limit) and (page := next(rest, None)) is not None:
        if page.count:
            if page.format != first.format:
                raise DataError(f"The pages of {shown(first.response.url)} differ in format.")
            rows += page.count
            yield page


def _kept(pages: Iterable[Page]) -> list[Document]:
    """The pages as documents that share one spool, so that memory does not grow with them."""
    spool, kept = Body(), []
    for page in pages:
        start = spool.size
        spool.extend(page.document.open())
        kept.append(Document(page.name, partial(_part, spool, start, spool.size - start)))
    return kept


def _part(spool: Body, start: int, size: int) -> BinaryIO:
    return io.BytesIO(spool.read(size, start))


def _bookmark(since: Any, pattern: str) -> Any:
    if isinstance(since, dt.date):
        if pattern in {"unix", "unix_ms"}:
            moment = dt.datetime.fromisoformat(since.isoformat())
            moment = moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)
            return int(moment.timestamp() * (1000 if pattern == "unix_ms" else 1))
        pattern = since.strftime(pattern)
    elif type(since) in {int, float} and pattern in {"{}", "unix", "unix_ms"}:
        return since
    elif "{}" not in pattern:
        raise DataError(f"cursor_format={pattern!r} is for times, and the bookmark is not one.")
    return pattern.replace("{}", as_text(since))
