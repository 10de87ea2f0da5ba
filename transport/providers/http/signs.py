"""What a response says about other pages: next links, totals, and signs that there is more."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jmespath

from transport.providers.http.pages import Call, Page
from transport.providers.http.records import ITSELF, path_of

_QUOTED = r'"(?:[^"\\]|\\.)*"'
_LINK = re.compile(rf'<([^>]*)>((?:{_QUOTED}|[^,<"])*)')
_LINK_PARAMETER = re.compile(rf";\s*([\w*-]+)\s*=\s*({_QUOTED}|[^;]*)")
_STANDARD_LINKS = (
    "links.{0}.href", "links.{0}", "_links.{0}.href", "_links.{0}[0].href", "_links.{0}",
    '"@odata.{0}Link"', '"odata.{0}Link"', '"@{0}Link"', "{0}Link", "d.__{0}",
    "link[?relation=='{0}'].url | [0]", "links[?rel=='{0}'].href | [0]", "{0}",
)  # fmt: skip


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Names are compared in lower case, without punctuation. Earlier ones are preferred.
_ENVELOPES = _names(
    "meta metadata pagination paging page pageinfo info links responsemetadata cursor cursors "
    "next nextpage total summary"
)
_MORE = _names(
    "hasmore hasnext hasnextpage hasmorepages hasmoreresults hasmoreitems more moreresults "
    "morerecords moreavailable"
)
_NO_MORE = _names("islast islastpage lastpage last")
# These can only say that there is more. The opposite value does not promise the end.
_CUT_SHORT = _names("truncated istruncated exceededtransferlimit")
_NEXT = _names(
    "nexturl nexturi nextlink nextpageurl nextpageuri nextrecordsurl nextcursor nextpagetoken "
    "nexttoken nextpagecursor nextcursormark continuationtoken continuation nextmarker nextkey "
    "nextoffset nextpage next"
)
_PERHAPS_NEXT = _names("endcursor cursor after scrollid bookmark offset")
_TOTALS = _names(
    "totalcount totalresults totalitems totalrecords totalelements totalrows totalsize "
    "totalentries totalhits odatacount numfound nbhits numbermatched recordstotal total"
)
_PERHAPS_TOTALS = _names("count recordcount resultcount")
_PAGES = _names("totalpages pagecount numpages nbpages pages lastpage")
_PAGE_NUMBERS = _names("page currentpage pagenumber pageno")
_OFFSETS = _names("offset skip startat start startindex from")
_CURSOR_PARAMETERS = {"nextpagetoken": "pageToken", "endcursor": "after", "after": "after"}


def header_link(page: Page, relation: str = "next") -> str | None:
    """A target of the Link header. Commas and semicolons inside an address are part of it."""
    for target, parameters in _LINK.findall(page.response.headers.get("Link", "")):
        for name, value in _LINK_PARAMETER.findall(parameters):
            if name.lower() == "rel" and relation in value.strip('" ').lower().split():
                return str(target).strip()
    return None


def standard_link(page: Page, path: str | None, relation: str = "next") -> str | None:
    """The link that the Link header, JSON:API, HAL, OData, FHIR or a top-level key gives."""
    if link := header_link(page, relation):
        return link
    if isinstance(page.payload, dict) and path != ITSELF:
        for place in _STANDARD_LINKS:
            link = jmespath.search(place.format(relation), page.payload)
            if link and isinstance(link, str) and (place != "{0}" or _is_address(link)):
                return link
    return None


def _is_address(value: Any) -> bool:
    return isinstance(value, str) and bool(re.match(r"https?://|[/?]|[\w./-]*\?\w", value))


@dataclass(frozen=True)
class Sign:
    name: str
    """Without case or punctuation."""
    place: str
    """A JMESPath expression, or the name of a header."""
    value: Any
    in_header: bool = False


class Signs:
    """The values that stand beside a page's rows, in its body and its headers."""

    def __init__(self, page: Page, path: str | None) -> None:
        self._signs = [
            Sign(_folded(name.lower().removeprefix("x-").removeprefix("wp-")), name, value, True)
            for name, value in page.response.headers.items()
            if re.search("(?i)total|next|has-more|continuation", name)
        ]
        if span := re.search(
            r"^(items )?\d+-\d+/(\d+)", page.response.headers.get("Content-Range", "")
        ):
            self._signs.append(Sign("total", "Content-Range", span[2], True))
        if isinstance(page.payload, dict):
            beside = _beside_rows(page.payload, (), re.findall(r"\w+", path or ""))
            # In a document that is one row, a total or a cursor is likelier to be a column.
            self._signs += (sign for sign in beside if path != ITSELF or sign.name == "hasmore")

    def _find(self, names: tuple[str, ...], test: Any) -> Sign | None:
        found = (s for name in names for s in self._signs if s.name == name and test(s.value))
        return next(found, None)

    @property
    def more(self) -> bool | None:
        """What a flag such as `has_more` says, if there is one."""
        cut_short = self._find(_CUT_SHORT, lambda value: value is True)
        if cut_short or self._find(("done",), lambda value: value is False):
            return True
        for names, meaning in ((_MORE, True), (_NO_MORE, False)):
            if flag := self._find(names, lambda value: str(value).lower() in {"true", "false"}):
                return (str(flag.value).lower() == "true") == meaning
        return None

    def token(self, *, doubtful: bool) -> Sign | None:
        """A value that leads to another page. A `doubtful` one may only echo this page's."""
        sure = self._find(_NEXT, lambda value: value and str(value) not in {"0", "-1"})
        if sure or not doubtful:
            return sure
        return self._find(_PERHAPS_NEXT, lambda v: v and isinstance(v, str) and not v.isdigit())

    def total(self, *, doubtful: bool) -> Sign | None:
        """The number of rows in all. A `doubtful` one may only count this page's."""
        return self._find(_TOTALS + _PERHAPS_TOTALS if doubtful else _TOTALS, is_count)

    @property
    def pages(self) -> int:
        found = self._find(_PAGES, is_count)
        return int(found.value) if found else 0

    def suggested_paging(self, page: Page, call: Call) -> dict[str, Any]:
        """The `paginate=` that would probably work."""
        if header_link(page):
            return {"type": "link"}
        token, total = self.token(doubtful=True), self.total(doubtful=True)
        if token and _is_address(token.value) and not token.in_header:
            return {"type": "next_url", "path": token.place}
        if token and not (token.name in {"nextpage", "nextoffset"} and is_count(token.value)):
            key = re.sub(r"(?i)^(x-)?(next[-_]?)?", "", token.place.rpartition(".")[2].strip('"'))
            key = key.lower().replace("-", "_") if token.in_header else key[:1].lower() + key[1:]
            usual = _CURSOR_PARAMETERS.get(token.name) if "_" not in key else None
            origin = "header" if token.in_header else "path"
            return {"type": "cursor", origin: token.place, "param": usual or key or "cursor"}
        counted = {"total": total.place} if total and not total.in_header else {}
        offset, number = self._find(_OFFSETS, is_count), self._find(_PAGE_NUMBERS, is_count)
        numbered = number or self.pages or call.value_of("page") or token
        if numbered and not offset and not (token and token.name == "nextoffset"):
            start = 0 if number and int(number.value) == 0 else 1
            return {"type": "page", "param": "page", "start": start, **counted}
        name = offset.place.rpartition(".")[2] if offset else "offset"
        return {"type": "offset", "param": name, **counted}


def is_count(value: Any) -> bool:
    return type(value) in {int, str} and str(value).isdecimal()


def _folded(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def _beside_rows(value: dict[str, Any], keys: tuple[str, ...], route: list[str]) -> Iterator[Sign]:
    for key, item in value.items():
        name = _folded(key)
        if isinstance(item, dict):
            if len(keys) < 5 and (name in _ENVELOPES or key in route):
                yield from _beside_rows(item, (*keys, key), route)
        elif not isinstance(item, list):
            outer = _folded(keys[-1]) if keys else ""
            wrapped = outer in {"next", "nextpage", "total"} and name in {"value", "href", "uri"}
            yield Sign(outer if wrapped else name, path_of((*keys, key)), item)
