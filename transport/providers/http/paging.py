"""Walks an endpoint's pages, and fails rather than stop short of the last."""

import itertools
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any
from urllib.parse import urljoin, urlsplit

import jmespath

from transport.errors import DataError, SettingsError, StoreError
from transport.providers.http.client import StatusError
from transport.providers.http.links import header_link, standard_link
from transport.providers.http.options import (
    CursorPaging,
    LinkPaging,
    NextUrlPaging,
    OffsetPaging,
    PagePaging,
    Paging,
)
from transport.providers.http.overlap import overlapped
from transport.providers.http.pages import Call, Endpoint, Page
from transport.providers.http.records import is_bundle
from transport.providers.http.signs import Signs, is_count
from transport.providers.http.suggestions import suggestion_for
from transport.providers.http.urls import shares_origin, shown

_MOST_EMPTY_PAGES = 1000
_PAST_THE_END = {400, 404, 416}
_POINTS_ON = "points to another page"


def pages_of(endpoint: Endpoint, call: Call, limit: int | None = None) -> Generator[Page]:
    """Every page in order. `limit` only keeps requests from running ahead of the rows wanted."""
    paging = endpoint.options.paginate
    if paging is False:
        yield endpoint.fetch(call)
        return
    walk = _Walk(endpoint, call, paging or Paging())
    numbered = isinstance(paging, OffsetPaging | PagePaging)
    yield from walk.by_number(paging, limit) if numbered else walk.by_chain()
    walk.require_complete()


class _Walk:
    def __init__(self, endpoint: Endpoint, call: Call, paging: Paging) -> None:
        self._endpoint, self._paging, self._where = endpoint, paging, shown(call.url)
        usual = "per_page" if isinstance(paging, PagePaging) else "limit"
        self._size_param = paging.size_param or usual
        sized = {self._size_param: paging.size} if paging.size else {}
        self._call = call.with_values(sized, paging.sent_in)
        self._pages = 0
        self._skipped: int | None = 0
        """The rows before the first page, or None if there are some and we cannot count them."""
        self._totals: list[int] = []
        self._rows_before_last = 0
        self._last: Page

    @property
    def _rows(self) -> int:
        # Counting the rows of a file is a pass over it, so a lone download is never counted.
        return self._rows_before_last + self._last.count

    def _take(self, page: Page) -> Page:
        self._rows_before_last = self._rows if self._pages else 0
        self._last, self._signs = page, Signs(page, self._endpoint.path)
        self._pages += 1
        if self._signs.gave_up:
            raise DataError(
                f"{self._where} says that it ran out of time, so rows may be missing. Try again or "
                "ask for less. For one page as it is, give paginate=False."
            )
        total = self._total_in(page)
        # An empty page past the end often claims a total of nothing.
        if total is not None and (self._pages == 1 or page.count):
            self._totals.append(total)
        return page

    def _total_in(self, page: Page) -> int | None:
        if self._paging.total is None:
            sign = self._signs.total(doubtful=True)
            return int(sign.value) if sign else None
        total: Any = jmespath.search(self._paging.total, page.payload)
        total = page.response.headers.get(self._paging.total.strip('"')) if total is None else total
        if self._pages == 1 and not is_count(total) and page.count:
            raise SettingsError(
                f"{self._where} has no number at {self._paging.total!r}. Check total in paginate=."
            )
        return int(total) if is_count(total) else None

    def _reached_total(self) -> bool:
        if not self._totals or self._skipped is None:
            return False
        return self._skipped + self._rows >= self._totals[-1]

    def by_chain(self) -> Generator[Page]:
        """Pages of which each names the next."""
        paging, call, empty = self._paging, self._call, 0
        seen = {(call.url, repr(call.body))}
        page = self._take(self._endpoint.fetch(call))
        resumed = isinstance(paging, CursorPaging) and call.value_of(paging.param)
        if resumed or any(
            standard_link(page, self._endpoint.path, r) for r in ("prev", "previous")
        ):
            self._skipped = None
        yield page
        while (following := self._after(page)) is not None:
            empty = 0 if page.count else empty + 1
            # CKAN points on from every page, even an empty one.
            if empty and self._rows and self._reached_total() and self._totals[0] >= self._rows:
                return
            if (following.url, repr(following.body)) in seen or empty > _MOST_EMPTY_PAGES:
                # Solr and CouchDB mark the end with an empty page that keeps its cursor.
                if empty == 1 and isinstance(paging, CursorPaging):
                    return
                raise StoreError(
                    f"After {self._pages} pages, {self._where} repeats a next link or cursor, or "
                    "gives only empty pages, so the read would never end. Check paginate=."
                )
            seen.add((following.url, repr(following.body)))
            page = self._take(self._endpoint.fetch(following))
            yield page

    def _after(self, page: Page) -> Call | None:
        link: Any
        match paging := self._paging:
            case CursorPaging():
                if paging.header:
                    cursor = page.response.headers.get(paging.header)
                else:
                    cursor = jmespath.search(paging.path or "", page.payload)
                if not cursor or cursor == "null" or self._signs.more is False:
                    return None
                return self._call.with_values({paging.param: cursor}, paging.sent_in)
            case LinkPaging():
                link = header_link(page)
            case NextUrlPaging():
                link = jmespath.search(paging.path, page.payload)
            case _:
                link = standard_link(page, self._endpoint.path)
        if not link:
            return None
        if not isinstance(link, str):
            raise SettingsError(f"The next link of {self._where} is not text. Check paginate=.")
        url, first = urljoin(page.response.url, link), self._call
        # A search that was posted goes on at the same address. Any other link is a plain one.
        same = shares_origin(first.url, url) and urlsplit(url).path == urlsplit(first.url).path
        return Call(first.method, url, first.body) if same else Call("GET", url)

    def by_number(self, paging: OffsetPaging | PagePaging, limit: int | None) -> Generator[Page]:
        """Pages whose addresses are known beforehand, so that their requests can overlap."""
        by_offset = isinstance(paging, OffsetPaging)
        given = self._call.value_of(paging.param)
        position = paging.start
        if position is None:
            position = int(given) if is_count(given) else 0 if by_offset else 1
        if position > 1:
            self._skipped = position if by_offset else None
        call = self._call

        def fetch(at: int) -> Page:
            return self._endpoint.fetch(call.with_values({paging.param: at}, paging.sent_in))

        yield self._take(fetch(position))
        full = self._last.count
        short = paging.size is not None and full < paging.size
        if short and full and not by_offset:
            # A server that caps the size may still skip by the size that it was asked for.
            call = call.with_values({self._size_param: full}, paging.sent_in)
        while not self._at_end(full):
            position += self._last.count if by_offset else 1
            with closing(self._ahead(fetch, position, full if by_offset else 1, limit)) as ahead:
                while not self._at_end(full):
                    try:
                        position, page = next(ahead)
                    except StopIteration:
                        break
                    except StatusError as error:
                        if error.status in _PAST_THE_END and (short or self._reached_total()):
                            return
                        raise
                    if page.count and page.repeats(self._last):
                        if self._last.count < full or self._reached_total():
                            return
                        raise StoreError(
                            f"{self._where} repeats a page, so it seems to ignore "
                            f"{paging.param!r}. Check param and start in paginate=."
                        )
                    yield self._take(page)
                    short = page.count < full
                    if by_offset and page.count != full:
                        break

    def _ahead(
        self, fetch: Callable[[int], Page], start: int, step: int, limit: int | None
    ) -> Generator[tuple[int, Page]]:
        """Pages from `start`, but no more of them than the total or the limit calls for."""
        size, workers = self._last.count, self._endpoint.options.concurrency
        wanted = [] if limit is None else [limit - self._rows]
        if self._totals and self._totals[-1] > self._rows and self._skipped is not None:
            wanted.append(self._totals[-1] - self._skipped - self._rows)
        count = max(1, -(-min(wanted) // max(size, 1))) if wanted else None
        if self._pages > 1 and size < step:
            count = 1
        positions = itertools.islice(itertools.count(start, step), count)
        window = workers * (4 if count else 1)
        return overlapped(lambda at: (at, fetch(at)), positions, workers, window)

    def _at_end(self, full: int) -> bool:
        if not self._last.count or self._signs.more is False:
            return True
        # A total that equals the first page's rows may be a count of each page.
        stated = self._signs.total(doubtful=False) and self._totals and self._totals[0] > full
        trusted = self._paging.total or stated
        return bool(trusted) and self._reached_total() and not self._signs.more

    def require_complete(self) -> None:
        evidence, alone = self._evidence_of_more(), self._pages == 1
        if alone and (evidence or self._may_be_more()):
            self._require_single_page(evidence)
        elif evidence:
            raise self._incomplete(
                evidence, "Read again if the data was changing. Otherwise check paginate="
            )
        self._check_surplus()

    def _evidence_of_more(self) -> str | None:
        signs, totals, alone = self._signs, self._totals, self._pages == 1
        if signs.more:
            return "says that there are more"
        if totals and self._skipped is not None and self._skipped + self._rows < min(totals):
            return f"says that there are {min(totals):,}"
        if alone and signs.pages > 1 and self._skipped == 0:
            return f"says that there are {signs.pages:,} pages"
        doubtful = alone and not signs.total(doubtful=False)
        token = signs.token(doubtful=doubtful) if signs.more is None else None
        # After a first page, a server may point on from an empty page or from the last row.
        heeded = alone or (self._last.count and not self._reached_total())
        return _POINTS_ON if heeded and (token or header_link(self._last)) else None

    def _may_be_more(self) -> bool:
        settled = self._signs.more is False or self._signs.total(doubtful=False)
        unasked = type(self._paging) is Paging and not self._endpoint.ignores_paging
        return unasked and not settled and self._signs.may_be_more

    def _require_single_page(self, evidence: str | None) -> None:
        """A hint counts if rows turn up behind it. A pointer counts unless it leads to none."""
        if evidence == _POINTS_ON and not self._last.count and self._totals == [0]:
            return
        found = suggestion_for(self._endpoint, self._call, self._last)
        self._endpoint.ignores_paging = found.ignored
        counted = self._signs.total(doubtful=False) and self._reached_total()
        idle = found.found_nothing or (counted and not found.works and self._call.method == "GET")
        if found.works or (evidence and not (evidence == _POINTS_ON and idle)):
            advice = f"{'Give' if found.works else 'Try'} paginate={found.paginate!r}"
            raise self._incomplete(evidence or "has more", advice)

    def _check_surplus(self) -> None:
        totals, notes = self._totals, self._endpoint.notes
        if not totals or is_bundle(self._last.payload):
            return
        if self._paging.total and self._rows > max(totals):
            raise DataError(
                f"{self._where} gave {self._rows:,} rows, and says that there are "
                f"{max(totals):,}, so some came twice. Check paginate=, or ask for a stable order."
            )
        stated = self._paging.total or self._signs.total(doubtful=False)
        if stated and min(totals) != max(totals):
            notes.add(
                f"The total of {self._where} moved between {min(totals):,} and {max(totals):,} "
                "during the read. Rows that moved between pages may be missing or doubled."
            )

    def _incomplete(self, evidence: str, advice: str) -> DataError:
        return DataError(
            f"{self._where} gave {self._rows:,} rows and {evidence}, with no known way to the "
            f"next page. {advice}. For the first page alone, give paginate=False."
        )
