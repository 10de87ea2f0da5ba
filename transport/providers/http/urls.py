"""Origins and query strings. A server's own spelling of a query is kept wherever it can be."""

import datetime as dt
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode, urlsplit

_PORTS = {"http": 80, "https": 443}


def shown(url: str) -> str:
    """The address without its user and its query, where a key may be under any name."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _origin(url: str) -> tuple[str, str | None, int | None]:
    parts = urlsplit(url)
    # urlsplit and urllib3 disagree on where a host with a backslash ends.
    host = None if "\\" in parts.netloc else parts.hostname
    return parts.scheme, host, parts.port or _PORTS.get(parts.scheme)


def shares_origin(home: str, url: str) -> bool:
    """Whether credentials meant for `home` may go to `url`. A plain upgrade to TLS counts."""
    ours, theirs = _origin(home), _origin(url)
    return ours == theirs or (ours, theirs) == (("http", ours[1], 80), ("https", ours[1], 443))


def query_of(url: str) -> list[tuple[str, str]]:
    return parse_qsl(urlsplit(url).query, keep_blank_values=True)


def without_params(url: str, unwanted: Callable[[str, str], bool]) -> str:
    parts = urlsplit(url)
    kept = [
        pair
        for pair in parts.query.split("&")
        if not unwanted(*map(unquote_plus, pair.partition("=")[::2]))
    ]
    return parts._replace(query="&".join(kept)).geturl()


def with_params(url: str, params: Mapping[str, Any]) -> str:
    """The address with these parameters, in place of any of the same name. None removes one."""
    if not params:
        return url
    pairs = [
        (name, as_text(value))
        for name, given in params.items()
        for value in (given if isinstance(given, list | tuple | set | range) else [given])
        if value is not None
    ]
    parts = urlsplit(without_params(url, lambda name, _: name in params))
    query = "&".join(filter(None, [parts.query, urlencode(pairs, quote_via=quote)]))
    return parts._replace(query=query).geturl()


def as_text(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case dt.date():
            return value.isoformat().replace("+00:00", "Z")
    return str(value)
