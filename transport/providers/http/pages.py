"""Fetches one page of an endpoint, and finds its rows."""

import codecs
import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from transport.contract import Notes, Scan
from transport.errors import DataError, SettingsError, StoreError
from transport.formats import documents
from transport.formats.base import Document
from transport.formats.compression import decompressed, is_compressed
from transport.formats.json_blocks import Block
from transport.formats.json_parsing import Decoder
from transport.providers.http import content, records
from transport.providers.http.body import IN_MEMORY
from transport.providers.http.client import Client, Request, Response
from transport.providers.http.options import HttpOptions
from transport.providers.http.urls import query_of, shown, with_params
from transport.values.json_values import encode


@dataclass(frozen=True, repr=False)
class Call:
    """What is asked of an endpoint, before it is encoded."""

    method: str
    url: str
    body: Any = None

    def with_values(self, values: Mapping[str, Any], sent_in: str | None) -> Call:
        """With parameters set: by default in any body, unless the query has them already."""
        call = self
        for name, value in values.items():
            queried = self.body is None or name in dict(query_of(self.url))
            if sent_in == "query" or (sent_in is None and queried):
                call = replace(call, url=with_params(call.url, {name: value}))
            else:
                method = "POST" if call.method == "GET" else call.method
                call = Call(method, call.url, placed(call.body, name, value))
        return call

    def value_of(self, name: str) -> Any:
        value = self.body
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return dict(query_of(self.url)).get(name, value)


def placed(body: Any, path: str, value: Any) -> dict[str, Any]:
    """A copy of a JSON object, with the value at a dotted path."""
    if not isinstance(body, dict | None):
        raise SettingsError(f"json= must be an object, so that {path!r} can be set in it.")
    result: dict[str, Any] = copy.copy(body or {})
    key, _, rest = path.partition(".")
    result[key] = placed(result.get(key), rest, value) if rest else value
    return result


@dataclass(frozen=True, repr=False)
class Page:
    response: Response
    name: str
    format: str
    options: HttpOptions
    """The reader's settings, with the encoding that the server declared."""
    payload: Any = None
    records: list[Any] | None = None
    """The rows of a JSON page. Any other page is left to its format, as a `document`."""
    sent: int = 0

    @property
    def document(self) -> Document:
        return Document(self.name, self.response.body.open)

    @cached_property
    def count(self) -> int:
        """The rows that the server put in this page."""
        if self.records is not None or not self.response.body.size:
            return self.sent
        options = self.options.model_copy(update={"types": "text"})
        scan = Scan(documents.streams(self.document, options)[0])
        return sum(map(len, documents.read(self.document, options, scan, Notes())))

    def repeats(self, other: Page) -> bool:
        if self.records is not None:
            return bool(self.records) and self.records == other.records
        return self.response.body.read() == other.response.body.read()


class Endpoint:
    """Fetches pages. The first decides where the rows are in all of them."""

    def __init__(self, client: Client, options: HttpOptions, stem: str, notes: Notes) -> None:
        self.client, self.options, self.notes, self._stem = client, options, notes, stem
        self.path = options.records
        self.ignores_paging = False
        """Hints of more rows proved idle for one child of a parent, so the others are not tried."""
        self._first_keys: set[str] | None = None

    def fetch(self, call: Call) -> Page:
        wanted = content.MEDIA_TYPES.get(self.options.format or "json")
        headers = {"Accept": f"{wanted}, */*;q=0.8" if wanted else "*/*"}
        if "accept" in getattr(self.options.session, "headers", {}):
            own = self.options.session.headers["accept"]
            headers = headers if own == "*/*" else {}
        data = None if call.body is None else encode(call.body)
        headers |= {} if data is None else {"Content-Type": "application/json"}
        response = self.client.send(Request(call.method, call.url, data, headers))
        name = content.document_name(response, self.options, self._stem)
        encoding = content.encoding_of(response, self.options)
        options = self.options.model_copy(update={"encoding": encoding})
        page = Page(
            response, name, self.options.format or documents.format_named_by(name) or "", options
        )
        if response.status == 204:
            return replace(page, records=[])
        if page.format != "json":
            return page
        large = response.body.size > IN_MEMORY or is_compressed(name)
        if large and not (options.records or options.paginate):
            with decompressed(page.document).open() as file:
                if file.read(1024).lstrip().startswith(b"["):
                    return page
        return self._with_records(page)

    def _with_records(self, page: Page) -> Page:
        where = shown(page.response.url)
        try:
            values = Decoder(where, lines=False, skips_bad_lines=False).records(
                Block(_utf8(page), 1)
            )
        except UnicodeError:
            raise DataError(f"{where} sent text that is not in its encoding=.") from None
        if len(values) > 1 and not self.options.format:
            return replace(page, name=page.name.replace(".json", ".jsonl"), format="jsonl")
        if len(values) != 1:
            raise DataError(f"{where} did not send one valid JSON document. Check format=.")
        payload = values[0]
        if self.options.records != records.ITSELF and records.reports_failure(payload):
            raise StoreError(
                f"{where} answered {page.response.status}, but its body reports an error"
                f"{self.client.quoted(page.response)}. To read that body, give records='@'."
            )
        if self.path is None and records.is_empty_page(payload):
            return replace(page, payload=payload, records=[])
        if self.path is None:
            self.path = records.obvious_path(payload, where)
            if self.path != records.ITSELF:
                self.notes.add(f"Took the rows at {self.path!r}. records= chooses others.")
        found = records.records_at(self.path, payload, where)
        keys = set(payload) if isinstance(payload, dict) else None
        if self._is_misshapen(payload, found, keys):
            lists = ", ".join(records.lists_in(payload)[:20]) or "none"
            raise DataError(
                f"{where} has no rows at {self.path!r}. Check records=. Its lists are: {lists}."
            )
        if self._first_keys is None:
            self._first_keys = keys or set()
        rows, sent = found or ([], 0)
        return replace(page, payload=payload, records=rows, sent=sent)

    def _is_misshapen(self, payload: Any, found: object, keys: set[str] | None) -> bool:
        if found is not None:
            # After pages that were bare lists, an object is a complaint and not a row.
            return self.path == records.ITSELF and bool(keys) and self._first_keys == set()
        # Some servers leave out a list that is empty.
        known = self._first_keys
        if records.is_empty_page(payload):
            return known is None and bool(keys)
        return keys is None or bool(records.lists_in(payload)) or not keys <= (known or set())


def _utf8(page: Page) -> bytes:
    with decompressed(page.document).open() as file:
        data, encoding = file.read(), page.options.encoding
    if codecs.lookup(encoding).name != "utf-8":
        data = data.decode(encoding).encode()
    return data.removeprefix(codecs.BOM_UTF8)
