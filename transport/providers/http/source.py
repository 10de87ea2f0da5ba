"""Reads a document with a GET."""

import io
from collections.abc import Generator, Sequence
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import requests

from transport.catalog import Stream
from transport.contract import Batch, Event, Notes, Scan, Source, StateDocument
from transport.errors import StoreError
from transport.formats import documents
from transport.formats.base import Document
from transport.providers.http import HttpOptions
from transport.values.describing import stream_of


class HttpSource(Source):
    def __init__(self, options: HttpOptions) -> None:
        self._options, self._path = options, PurePosixPath(urlsplit(options.url).path)

    def names(self) -> list[str]:
        return [self._path.stem or "data"]

    def describe(self, stream: str) -> Stream:
        first = next(
            documents.read(self._download(Scan(stream)), self._options, Scan(stream), Notes())
        )
        return stream_of(stream, first.schema)

    def read(
        self, scans: Sequence[Scan], state: StateDocument | None, notes: Notes
    ) -> Generator[Event]:
        for scan in scans:
            for table in documents.read(self._download(scan), self._options, scan, notes):
                yield Batch(scan.stream, table)

    def _download(self, scan: Scan) -> Document:
        response = requests.get(self._options.url, dict(scan.params), timeout=self._options.timeout)
        if response.status_code != 200:
            raise StoreError(f"{self._options.url} answered {response.status_code}.")
        is_json = "json" in response.headers.get("content-type", "")
        return Document(
            "page.json" if is_json else self._path.name, lambda: io.BytesIO(response.content)
        )
