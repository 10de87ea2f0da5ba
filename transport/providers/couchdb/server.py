"""The calls of CouchDB's API that readers and writers share."""

from collections.abc import Collection, Iterator
from typing import Any
from urllib.parse import quote

from transport.errors import StoreError
from transport.options import validate
from transport.providers.couchdb import CouchOptions
from transport.providers.http.client import Client, Request
from transport.providers.http.options import Connection
from transport.providers.http.urls import shown, with_params
from transport.values.json_values import encode

type Document = dict[str, Any]

_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}


def connection_of(options: CouchOptions) -> Connection:
    password = options.password.get_secret_value() if options.password else ""
    settings = {"url": options.url, "timeout": options.timeout, "verify": options.verify}
    auth = None if options.username is None else (options.username, password)
    return validate(Connection, {**settings, "auth": auth}, "The couchdb provider")


class Database:
    def __init__(self, client: Client, options: CouchOptions, name: str) -> None:
        self._client, self._page_size = client, options.batch_size
        self._url = f"{options.url.rstrip('/')}/{quote(name, safe='')}"

    def _ask(self, request: Request, also: Collection[int] = ()) -> Any:
        response = self._client.send(request, also=also)
        if response.status in also:
            return None
        if (answer := response.json()) is None:
            raise StoreError(f"{shown(request.url)} did not answer as CouchDB does. Check url=.")
        return answer

    def info(self) -> Any:
        """None if the database does not exist."""
        return self._ask(Request("GET", self._url, headers=_HEADERS), also=[404])

    def create(self) -> None:
        self._ask(Request("PUT", self._url, headers=_HEADERS), also=[412])

    def pages(self, size: int | None = None) -> Iterator[list[Document]]:
        """Documents in the order of their ids, without design documents.

        Each page asks for one row more, where the next starts, since `skip` is slow and misses
        rows when documents are deleted meanwhile.
        """
        size, start = min(size or self._page_size, self._page_size), None
        while True:
            params = {"include_docs": True, "limit": size + 1, "startkey": start}
            url = with_params(f"{self._url}/_all_docs", params)
            rows = self._ask(Request("GET", url, headers=_HEADERS))["rows"]
            yield [row["doc"] for row in rows[:size] if row["doc"] and row["id"][:1] != "_"]
            if len(rows) <= size:
                return
            start = encode(rows[size]["id"]).decode()

    def current(self, ids: list[str]) -> dict[str, Document]:
        """Those of these documents that exist."""
        url = f"{self._url}/_all_docs?include_docs=true"
        rows = self._ask(Request("POST", url, encode({"keys": ids}), _HEADERS))["rows"]
        return {row["id"]: row["doc"] for row in rows if row.get("doc")}

    def store(self, documents: list[Document]) -> list[str | None]:
        """For each document, None or why it was refused. The response is a success either way."""
        body, url = encode({"docs": documents}), f"{self._url}/_bulk_docs"
        results = self._ask(Request("POST", url, body, _HEADERS, writes=True, repeatable=False))
        if len(results) != len(documents):
            raise StoreError(f"{shown(url)} did not account for every document.")
        return [
            result.get("error") and str(result.get("name", result["error"])) for result in results
        ]
