"""The settings of the HTTP provider: the connection, the sign-in and the paging."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import jmespath
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from transport.errors import suggestion
from transport.formats.base import FormatOptions
from transport.options import Options, Secret, validate
from transport.providers.http.urls import shown

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


def _compiles(path: str) -> str:
    try:
        jmespath.compile(path)
    except jmespath.exceptions.JMESPathError:
        raise ValueError(
            'this is not a JMESPath expression. Put a name with punctuation in quotes: "page-info"'
        ) from None
    return path


def _is_address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in {"http", "https"} or not parts.hostname:
        raise ValueError("this is not an address that starts with http:// or https://")
    if "{" in parts.netloc:
        raise ValueError("a {placeholder} belongs in the path or the query, not in the host")
    return url


JsonPath = Annotated[str, AfterValidator(_compiles)]
Address = Annotated[str, BeforeValidator(lambda url: str(url).strip()), AfterValidator(_is_address)]
FilePath = Annotated[
    str, BeforeValidator(lambda path: os.fspath(path) if isinstance(path, os.PathLike) else path)
]


class Bearer(Options):
    token: Secret
    """Sent as `Authorization: Bearer`."""


class Basic(Options):
    username: str
    """The user's name."""
    password: Secret
    """The user's password."""


class ApiKey(Options):
    name: str = "X-API-Key"
    """The name of the header, query parameter or cookie."""
    value: Secret
    """The key."""
    sent_in: Literal["header", "query", "cookie"] = Field("header", alias="location")
    """Where the key is sent."""


class OAuth2(Options):
    token_url: Address
    """Where tokens are issued."""
    client_id: str
    """The client's name."""
    client_secret: Secret | None = None
    """The client's secret. A public client with a refresh token has none."""
    refresh_token: Secret | None = None
    """With it, the grant is `refresh_token`. Without it, `client_credentials`."""
    scope: str | tuple[str, ...] = ()
    """The scopes to ask for."""
    audience: str | None = None
    """The API that the token is for, where the issuer asks."""
    client_auth: Literal["body", "basic"] | None = None
    """How the client proves itself. By default in the form, and if that is refused, as basic."""


class Paging(Options):
    total: JsonPath | None = None
    """Where a response says how many rows there are in all."""
    size_param: str | None = None
    """The parameter that takes `size`."""
    size: PositiveInt | None = None
    """The rows to ask for in a page. The server may give fewer."""
    sent_in: Literal["query", "body"] | None = Field(None, alias="location")
    """Where paging parameters go. By default the JSON body if there is one, else the query."""


class LinkPaging(Paging):
    pass


class NextUrlPaging(Paging):
    path: JsonPath = "next"
    """Where a response holds the next page's address."""


class CursorPaging(Paging):
    param: str = "cursor"
    """The parameter that takes the cursor. In a body, dots lead into objects."""
    path: JsonPath | None = None
    """Where a response's body holds the next cursor."""
    header: str | None = None
    """The response header that holds the next cursor, in place of `path`."""

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if (self.path is None) == (self.header is None):
            raise ValueError("give either path or header, to say where the next cursor is")
        return self


class OffsetPaging(Paging):
    param: str = "offset"
    """The parameter that takes the number of rows to skip."""
    start: NonNegativeInt | None = None
    """The first offset: by default the one in the request, or 0."""


class PagePaging(Paging):
    param: str = "page"
    """The parameter that takes the page's number."""
    start: NonNegativeInt | None = None
    """The first page: by default the one in the request, or 1."""


_AUTH: dict[str, type[Options]] = {
    "bearer": Bearer,
    "basic": Basic,
    "api_key": ApiKey,
    "oauth2": OAuth2,
}
_PAGING: dict[str, type[Options]] = {
    "link": LinkPaging,
    "next_url": NextUrlPaging,
    "cursor": CursorPaging,
    "offset": OffsetPaging,
    "page": PagePaging,
}


def _by_type(given: Any, models: Mapping[str, type[Options]], setting: str) -> Options:
    settings = {"type": given} if isinstance(given, str) else given
    if not isinstance(settings, Mapping) or settings.get("type") not in models:
        named = str(settings.get("type")) if isinstance(given, Mapping) else ""
        raise ValueError(f"give a dict with a known 'type'. {suggestion(named, models)}")
    rest = {name: value for name, value in settings.items() if name != "type"}
    return validate(models[settings["type"]], rest, f"{setting}= of type {settings['type']!r}")


def _auth(given: Any) -> Any:
    if given is None or callable(given) or type(given) in _AUTH.values():
        return given
    if isinstance(given, tuple | list) and len(given) == 2:
        given = {"type": "basic", "username": given[0], "password": given[1]}
    return _by_type(given, _AUTH, "auth")


def _paging(given: Any) -> Any:
    if isinstance(given, bool | Paging | None):
        return None if given is True else given
    return _by_type(given, _PAGING, "paginate")


def _parent(given: Any) -> Any:
    if given is None or isinstance(given, str | Mapping):
        return given
    if hasattr(given, "to_dict") and hasattr(given, "columns"):
        return given.to_dict("records")
    if not isinstance(given, Iterable):
        raise ValueError("give an address, a dict of settings, a DataFrame, or a list")
    # An iterator would be empty at the second read.
    return list(given)


class Connection(Options):
    url: Address
    """The address. With `parent`, each `{name}` in it is filled from a row of the parent."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Headers to send. They go to the origin of `url` only."""
    auth: Annotated[Any, PlainValidator(_auth)] = None
    """A dict with `type` `bearer`, `basic`, `api_key` or `oauth2`, or a requests auth object."""
    session: Any = None
    """A `requests.Session` to send through."""
    verify: bool | FilePath = True
    """A private certificate authority to trust, as a PEM file or a folder of them."""
    cert: FilePath | tuple[FilePath, FilePath] | None = None
    """A client certificate: one PEM file, or the certificate's and the key's."""
    proxies: dict[str, str] = Field(default_factory=dict)
    """A proxy for each scheme, in place of those that the environment names."""
    timeout: PositiveFloat = 60
    """Seconds to wait for a connection, and for each part of a response."""
    retries: NonNegativeInt = 5
    """How often to try again after a connection error, a 429 or a 5xx."""
    max_wait: PositiveFloat = 300
    """The longest `Retry-After` to wait out, in seconds. A longer one fails at once."""
    rate_limit: PositiveFloat | None = None
    """The most requests in a second."""
    concurrency: Annotated[int, Field(ge=1, le=64)] = 4
    """Requests in flight, for offset and page paging and for the children of a `parent`."""

    def location(self) -> str:
        return shown(self.url)


class HttpOptions(Connection, FormatOptions):
    method: Annotated[
        Literal["GET", "POST", "PUT", "PATCH"] | None,
        BeforeValidator(lambda name: name.upper() if isinstance(name, str) else name),
    ] = None
    """By default GET, and POST for a writer or a request with `json`."""
    params: dict[str, Any] | None = None
    """The query string. A list repeats its parameter."""
    body: Any = Field(None, alias="json")
    """The request's JSON body. A writer puts its rows in it, at `records`."""
    records: JsonPath | None = None
    """Where the rows are in a JSON document, as a JMESPath expression."""
    flatten: bool | PositiveInt = False
    """Open nested objects into columns named `parent__key`: all levels, or this many."""
    paginate: Annotated[Any, PlainValidator(_paging)] = None
    """A dict with `type` `link`, `next_url`, `cursor`, `offset` or `page`, or False for one page.
    By default, the next links that standards define are followed."""
    cursor_param: str | None = None
    """The parameter in which an incremental read sends its bookmark."""
    cursor_format: str = "{}"
    """How the bookmark is written: text round `{}`, a strftime pattern, `unix` or `unix_ms`."""
    parent: Annotated[Any, PlainValidator(_parent)] = None
    """An endpoint's address or settings, or rows. `url` is read once for each of its rows."""
    batch_size: PositiveInt | None = None
    """The rows that a writer sends in one request: by default 1,000, and all of them in a PUT."""
    idempotency_header: str | None = None
    """A header in which a writer sends a new key with each batch, so that it may be sent again."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.parent is not None and not PLACEHOLDER.search(self.url):
            raise ValueError("with parent=, url needs a placeholder, as in /users/{id}/orders")
        if self.method == "GET" and self.body is not None:
            raise ValueError("a GET has no body. Give params= in place of json=, or method='POST'")
        return self
