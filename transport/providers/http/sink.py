"""Sends rows in batches. Nothing is sent before the commit."""

import io
import uuid
from collections.abc import Iterator

import msgspec
import pyarrow as pa

from transport.contract import State
from transport.errors import SettingsError, StoreError, TransportError
from transport.formats import documents
from transport.formats.json_records import json_lines
from transport.providers.http import content
from transport.providers.http.client import Client, Request, StatusError
from transport.providers.http.options import HttpOptions
from transport.providers.http.pages import placed
from transport.providers.http.records import ITSELF, reports_failure
from transport.providers.http.source import stream_name
from transport.providers.http.urls import shown, with_params
from transport.providers.staging import SendingSink
from transport.values.json_values import encode
from transport.values.unify import concat

_BATCH_ROWS = 1000


class HttpSink(SendingSink):
    def __init__(self, options: HttpOptions) -> None:
        if options.method == "GET":
            raise SettingsError("A writer sends rows with method= 'POST', 'PUT' or 'PATCH'.")
        if options.body is not None and options.records in {None, ITSELF}:
            raise SettingsError("With json=, give records= to say where in it the rows go.")
        # A server drops a request whose key it has seen, so each batch needs one of its own.
        given = [name for name in options.headers if "idempoten" in name.lower()]
        self._key_header = options.idempotency_header or next(iter(given), None)
        self._key = options.headers.get(self._key_header or "")
        headers = {n: v for n, v in options.headers.items() if n != self._key_header}
        self._options = options.model_copy(update={"headers": headers})
        self._method, self._format = options.method or "POST", options.format or "json"
        # A second PUT to an address replaces the first.
        self.commits_midway = self._method != "PUT" or options.batch_size is not None
        super().__init__()
        self._accepted = self._batches_accepted = 0

    def default_stream(self) -> str:
        return stream_name(self._options.url)

    def commit(self, state: State | None) -> None:
        total = self._accepted + self._staging.rows
        with Client(self._options) as client:
            for table in self._batches():
                try:
                    self._send(client, table)
                except TransportError as error:
                    refused = isinstance(error, StatusError) and 400 <= error.status < 500
                    fate = "was refused" if refused else "may or may not have arrived"
                    retry = (
                        ""
                        if refused or self._key_header or self._method == "PUT"
                        else " With idempotency_header=, such a batch is sent again."
                    )
                    raise StoreError(
                        f"{error} {self._accepted} rows were accepted, of {total}. "
                        f"The next batch, of {len(table)}, {fate}.{retry}"
                    ) from None
                self._accepted += len(table)
                self._batches_accepted += 1
        self._staging.clear()

    def close(self) -> None:
        self._staging.clear()
        self._accepted = 0

    def _batches(self) -> Iterator[pa.Table]:
        tables = (batch.data for batch in self._staging.batches())
        if not self.commits_midway:
            yield from [concat(list(tables))] if self._staging.rows else []
            return
        size = 1 if self._options.records == ITSELF else self._options.batch_size or _BATCH_ROWS
        for table in tables:
            yield from (table.slice(start, size) for start in range(0, len(table), size))

    def _send(self, client: Client, table: pa.Table) -> None:
        options = self._options
        media_type = content.MEDIA_TYPES.get(self._format, "application/octet-stream")
        charset = f"; charset={options.encoding}" if media_type.startswith("text/") else ""
        headers = {"Content-Type": media_type + charset}
        if self._key_header:
            suffix = f"-{self._batches_accepted + 1}" if self._batches_accepted else ""
            headers[self._key_header] = self._key + suffix if self._key else str(uuid.uuid4())
        url = with_params(options.url, options.params or {})
        repeatable = self._method == "PUT" or self._key_header is not None
        response = client.send(
            Request(self._method, url, self._encoded(table), headers, True, repeatable)
        )
        if content.is_web_page(response) and b"<?xml" not in response.body.read(64):
            raise StoreError(f"{shown(url)} answered with a web page, perhaps to sign in.")
        if reports_failure(response.json()):
            raise StoreError(f"{shown(url)} answered {response.status}, but reports an error.")

    def _encoded(self, table: pa.Table) -> bytes:
        options = self._options
        if self._format != "json":
            file = io.BytesIO()
            encoder = documents.encoder("batch", file, table.schema, options)
            encoder.write(table)
            encoder.close()
            return file.getvalue()
        if options.records == ITSELF:
            return json_lines(table)
        rows = b"[%s]" % json_lines(table, prefix=b",")[1:]
        if options.records is None:
            return rows
        return encode(placed(options.body, options.records, msgspec.Raw(rows)))
