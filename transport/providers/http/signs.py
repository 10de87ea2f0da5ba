"""What a response says about other pages: totals, cursors, and signs that there is more."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from transport.providers.http.pages import Page
from transport.providers.http.records import AFTER_HEADING, ITSELF, is_bundle, path_of
from transport.providers.http.urls import query_of
from transport.values.json_values import decode

# Names are matched whole, in lower case and without punctuation.
_ENVELOPE = (
    r".*(meta|metadata|pagination|paging|info)|pager?|pages|pageable|links|cursors?|continue"
)
_MORE = r"(has)?more(pages|results?|items.*|records|rows|data|available)?|hasnext(page)?"
_NO_MORE = r"(is)?last(page)?|endofstream"
# These can only say that there is more. The opposite value does not promise the end.
_CUT_SHORT = r"(is)?truncated|exceededtransferlimit"
_NEXT = (
    r"next(page|records|results?|batch)?(ur[li]|link|href|cursor|cursormark|token|marker|key|start"
    r"|offset|number)?|.*continu(e|ation|ationtoken)|pagination(key|token)|lastevaluatedkey|locator"
)
_PERHAPS_NEXT = r"(end|after)?cursor|after|scrollid|bookmark|offset|marker|pagetoken"
_TOTAL = (
    r"(hydra)?total(count|results|items|records|elements|rows|size|entries|hits|docs"
    r"|(result|record|item|row)s?count)?|odatacount|numfound|nbhits|hitcount|numbermatched"
    r"|recordstotal"
)
_PERHAPS_TOTAL = r"(record|result)?count"
_PAGES = r"totalpages|pagecount|numpages|nbpages|pages|lastpage"
_SIZE = r"limit|perpage|pagesize|maxresults|itemsperpage"
_SURELY_PAGING = r"hasmore.*|hasnext.*|next(page.*|cursor|token)|continuationtoken|totalpages"
"""No record is likely to have a field of these names, so they count wherever they are."""
_ALSO_FIELDS = r"total|count|pages|done|last"
_ONLY_IN_PAGES = {"data", "results", "records", "rows", "value", "values"}
_PARTS_OF_NEXT = r"href|ur[li]|link|after|startingafter|cursor|token|offset"
_PAGING_HEADER = re.compile(r"(?i)total|next|more|continuation|pagination|pages|locator")
_HEADER_PREFIX = re.compile(r"(?i)^(x-)?(wp-|ms-|sforce-)?(pagination-)?")
_SOCRATA_DEFAULT_ROWS = 1000
_DEEPEST = 5


@dataclass(frozen=True)
class Sign:
    name: str
    """Without case or punctuation."""
    key: str
    place: str
    """A JMESPath expression, or the name of a header."""
    value: Any
    in_header: bool = False


class Signs:
    """The values that stand beside a page's rows, in its body and its headers."""

    def __init__(self, page: Page, path: str | None) -> None:
        self._page, payload = page, page.payload
        self._signs = list(_in_headers(page))
        self._fields: list[Sign] = []
        if path == AFTER_HEADING and isinstance(payload, list) and isinstance(payload[0], dict):
            self._signs += (Sign(_folded(k), k, f"[0].{k}", v) for k, v in payload[0].items())
        if not isinstance(payload, dict):
            return
        is_record = "id" in payload and not is_bundle(payload) and path not in _ONLY_IN_PAGES
        for sign in _beside_rows(payload, (), re.findall(r"\w+", path or ""), path != ITSELF):
            # An invoice has a total and a book has pages, beside a list of their own.
            is_field = (
                is_record and sign.place == sign.key and re.fullmatch(_ALSO_FIELDS, sign.name)
            )
            (self._fields if is_field else self._signs).append(sign)

    def find(self, names: str, test: Callable[[Any], Any]) -> Sign | None:
        """The matching sign with the longest name, which is the least likely to mean otherwise."""
        found = (s for s in self._signs if re.fullmatch(names, s.name) and test(s.value))
        return max(found, key=lambda sign: len(sign.name), default=None)

    @property
    def more(self) -> bool | None:
        """What a flag such as `has_more` says, if there is one."""
        if self.find(_CUT_SHORT, lambda v: v is True) or self.find("done", lambda v: v is False):
            return True
        for names, meaning in ((_MORE, True), (_NO_MORE, False)):
            if flag := self.find(names, lambda value: str(value).lower() in {"true", "false"}):
                return (str(flag.value).lower() == "true") == meaning
        return True if self.find(_MORE, lambda value: str(value) == "1") else None

    @property
    def gave_up(self) -> bool:
        """The server says that it stopped searching before the end."""
        return self.find("incompleteresults|timedout", lambda value: value is True) is not None

    def token(self, *, doubtful: bool, test: Callable[[Any], Any] = bool) -> Sign | None:
        """A value that leads to another page. A `doubtful` one may only echo this page's."""
        sure = self.find(_NEXT, lambda v: test(v) and str(v) not in {"0", "-1", "null"})
        if sure or not doubtful:
            return sure
        return self.find(_PERHAPS_NEXT, lambda v: test(v) and type(v) is str and not v.isdigit())

    def total(self, *, doubtful: bool) -> Sign | None:
        """The number of rows in all. A `doubtful` one may only count this page's."""
        sure = self.find(_TOTAL, is_count)
        return sure or (self.find(_PERHAPS_TOTAL, is_count) if doubtful else None)

    @property
    def pages(self) -> int:
        found = self.find(_PAGES, is_count)
        return int(found.value) if found else 0

    @property
    def from_socrata(self) -> bool:
        return any(name.lower().startswith("x-soda2-") for name in self._page.response.headers)

    @property
    def may_be_more(self) -> bool:
        """The page is as long as it can be, or has a field that might be a total."""
        page = self._page
        if any(s.value is False or is_count(s.value) for s in self._fields):
            return True
        if self.find(r"remaining.*", lambda value: is_count(value) and int(value)):
            return True
        if self.from_socrata:
            chosen = any("limit" in f"{n}{v}".lower() for n, v in query_of(page.response.url))
            return not chosen and page.count == _SOCRATA_DEFAULT_ROWS
        size = self.find(_SIZE, is_count)
        return size is not None and 0 < int(size.value) <= page.count


def is_count(value: Any) -> bool:
    whole = isinstance(value, float) and value.is_integer() and value >= 0
    return whole or (type(value) in {int, str} and str(value).isdecimal())


def _folded(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def _in_headers(page: Page) -> Iterator[Sign]:
    headers = page.response.headers
    for name in filter(_PAGING_HEADER.search, headers):
        key = _HEADER_PREFIX.sub("", name)
        yield Sign(_folded(key), key.lower().replace("-", "_"), name, headers[name], True)
    if span := re.match(r"(items )?\d+-\d+/(\d+)", headers.get("Content-Range", "")):
        yield Sign("total", "total", "Content-Range", span[2], True)
    if headers.get("X-Pagination", "").startswith("{"):
        with suppress(msgspec.DecodeError):
            for key, value in decode(headers["X-Pagination"].encode()).items():
                if not re.fullmatch(_NEXT, _folded(key)):
                    yield Sign(_folded(key), key, "X-Pagination", value, True)


def _beside_rows(
    value: dict[str, Any], keys: tuple[str, ...], route: list[str], about_rows: bool
) -> Iterator[Sign]:
    """An object is `about_rows` if it leads to them, or has a name such as `pagination`."""
    outer = _folded(keys[-1]) if keys else ""
    for key, item in value.items():
        name, place = _folded(key), (*keys, key)
        if isinstance(item, dict) and name != "lastevaluatedkey":
            named = key in route or (bool(route) and re.fullmatch(_ENVELOPE, name))
            part = about_rows and name in {"next", "nextpage", "total"}
            # An object with a list of its own speaks of that list.
            other = bool(route) and any(isinstance(each, list) for each in item.values())
            if len(keys) < _DEEPEST and (named or part or not other):
                inner = _beside_rows(item, place, route, bool(named or part))
                yield from inner if named or part else _sure_of_more(inner)
        elif isinstance(item, list):
            continue
        elif about_rows and outer in {"next", "nextpage"}:
            if re.fullmatch(_PARTS_OF_NEXT, name):
                yield Sign("next", key, path_of(place), item)
        elif about_rows or re.fullmatch(_SURELY_PAGING, name):
            is_total = (outer, name) == ("total", "value")
            yield Sign("total" if is_total else name, key, path_of(place), item)
        elif route and name != "total" and re.fullmatch(_TOTAL, name):
            yield Sign("count", key, path_of(place), item)


def _sure_of_more(signs: Iterator[Sign]) -> Iterator[Sign]:
    """From an object that may be about something else, nothing that could end the read."""
    return (sign for sign in signs if sign.value and not re.fullmatch(_NO_MORE, sign.name))
