"""Works out the `paginate=` for an endpoint, by guessing from its first page and trying."""

import itertools
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from transport.errors import TransportError
from transport.providers.http.client import StatusError
from transport.providers.http.links import header_link, is_address
from transport.providers.http.pages import Call, Endpoint, Page
from transport.providers.http.signs import Sign, Signs, is_count

_MOST_TRIES = 10
_UNDERSTOOD_AND_REFUSED = {400, 404, 416, 422}
_OFFSET = r"(vid)?offset|skip|start|startat|startindex|from"
_PAGE_NUMBER = r"page|currentpage|pagenumber|pageno|number"
_PARAMETER_OF = {
    "endCursor": "after",
    "nextPageToken": "pageToken",
    "NextToken": "NextToken",
    "nextToken": "nextToken",
    "LastEvaluatedKey": "ExclusiveStartKey",
    "continuationtoken": "continuationToken",
}


@dataclass(frozen=True)
class Suggestion:
    paginate: dict[str, Any]
    works: bool = False
    """It gave rows that the first page lacks."""
    found_nothing: bool = False
    """The likeliest way to a second page gave an empty one that leads no further."""
    ignored: bool = False
    """Every way was tried, and the server took no notice."""


@dataclass(frozen=True)
class _Guess:
    paginate: dict[str, Any]
    second: Any
    """The address of the second page, or the parameter's value for it."""


def suggestion_for(endpoint: Endpoint, call: Call, first: Page) -> Suggestion:
    """Only a GET is tried, since any other request might change something."""
    if header_link(first):
        return Suggestion({"type": "link"})
    guesses = list(_guesses(first, Signs(first, endpoint.path), call, endpoint.path))
    ignored = True
    for guess in guesses[: _MOST_TRIES if call.method == "GET" else 0]:
        if param := guess.paginate.get("param"):
            following = call.with_values({param: guess.second}, None)
        else:
            following = Call("GET", urljoin(first.response.url, guess.second))
        try:
            second = endpoint.fetch(following)
        except TransportError as error:
            if isinstance(error, StatusError) and error.status in _UNDERSTOOD_AND_REFUSED:
                continue
            return Suggestion(guesses[0].paginate)
        ignored &= bool(second.count)
        if _is_new(second, first):
            return Suggestion(_with_true_start(guess.paginate, endpoint, call, first), works=True)
        if first.count and not second.count and guess is guesses[0]:
            signs = Signs(second, endpoint.path)
            token = signs.token(doubtful=True)
            goes_on = signs.more or (token and token.value != guess.second)
            return Suggestion(guess.paginate, found_nothing=not goes_on)
    return Suggestion(guesses[0].paginate, ignored=ignored)


def _is_new(second: Page, first: Page) -> bool:
    if first.records and second.records:
        return second.records[0] not in first.records
    return bool(second.count) and not second.repeats(first)


def _with_true_start(
    paginate: dict[str, Any], endpoint: Endpoint, call: Call, first: Page
) -> dict[str, Any]:
    """Page 2 has new rows on a server that counts from 0 too, but there so has page 1."""
    if (paginate["type"], paginate.get("start")) == ("page", 1):
        with suppress(TransportError):
            if _is_new(endpoint.fetch(call.with_values({paginate["param"]: 1}, None)), first):
                return {**paginate, "start": 0}
    return paginate


def _guesses(page: Page, signs: Signs, call: Call, path: str | None) -> Iterator[_Guess]:
    """The likeliest first. There is always one."""
    link = signs.token(doubtful=False, test=is_address)
    if link and not link.in_header:
        yield _Guess({"type": "next_url", "path": link.place}, link.value)
    token = signs.token(doubtful=True, test=lambda value: value and not is_address(value))
    if token and not (re.search("page$|offset|start$", token.name) and is_count(token.value)):
        origin = {"type": "cursor", "header" if token.in_header else "path": token.place}
        # A number may as well be a page or an offset, so tries are left for those.
        params = list(dict.fromkeys(_cursor_parameters(token, page, call)))
        for param in params[: 2 if is_count(token.value) else None]:
            yield _Guess({**origin, "param": param}, token.value)
    by_id, numbered = _by_last_id(page, path), _by_number(page, signs, call)
    like_stripe = isinstance(page.payload, dict) and page.payload.keys() & {"object", "last_id"}
    yield from itertools.chain(by_id, numbered) if like_stripe else itertools.chain(numbered, by_id)


def _cursor_parameters(token: Sign, page: Page, call: Call) -> Iterator[str]:
    query = call.body.get("query") if isinstance(call.body, dict) else None
    if isinstance(query, str):
        variable = re.search(r"after\s*:\s*\$(\w+)", query)
        yield f"variables.{variable[1] if variable else 'after'}"
    if call.body is not None and isinstance(page.payload, dict) and "object" in page.payload:
        yield "start_cursor"
    bare = re.sub(r"(?i)^next[-_]?", "", token.key) or "cursor"
    yield _PARAMETER_OF.get(token.key) or bare[:1].lower() + bare[1:]
    yield from (token.key, "cursor", "after", "page_token", "pagination_token", "start_cursor")


def _by_last_id(page: Page, path: str | None) -> Iterator[_Guess]:
    if page.records and (last := page.records[-1].get("id")):
        place = "[-1].id" if path == "@" else f"{path} | [-1].id"
        for param in ("starting_after", "after", "after_id"):
            yield _Guess({"type": "cursor", "path": place, "param": param}, last)


def _by_number(page: Page, signs: Signs, call: Call) -> Iterator[_Guess]:
    total = signs.total(doubtful=True)
    stated = total and not total.in_header and int(total.value) > page.count
    counted = {"total": total.place} if total and stated else {}

    def offset(param: str, start: int = 0) -> _Guess:
        settings = {"type": "offset", "param": param, **({"start": 1} if start else {})}
        return _Guess(settings | counted, start + page.count)

    def numbered(param: str, start: int) -> _Guess:
        return _Guess({"type": "page", "param": param, "start": start, **counted}, start + 1)

    if signs.from_socrata:
        yield offset("$offset")
    if signs.find("exceededtransferlimit", bool):
        yield offset("resultOffset")
    if total and total.place.startswith("hits."):
        yield offset("from")
    if echo := signs.find("vidoffset", is_count):
        yield _Guess({"type": "cursor", "path": echo.place, "param": "vidOffset"}, echo.value)
    elif echo := signs.find(_OFFSET, is_count):
        yield offset(echo.key, int(echo.name == "startindex" and int(echo.value) == 1))
    number = signs.find(_PAGE_NUMBER, is_count)
    start = 0 if number and int(number.value) == 0 else 1
    names = dict.fromkeys(["page", *([number.key] if number else []), "pageNumber"])
    pages = [numbered(name, start) for name in names]
    offsets = [offset(name) for name in ("offset", "skip", "start")]
    by_page = number or signs.pages or call.value_of("page") or signs.find("next(page)?", is_count)
    yield from pages + offsets if by_page else offsets + pages
