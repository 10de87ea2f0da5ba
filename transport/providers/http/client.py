"""Sends requests: retries, redirects, and credentials that stay with their own origin."""

import datetime as dt
import email.utils
import http
import random
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self
from urllib.parse import unquote, urlencode, urljoin, urlsplit

import msgspec
import requests
import urllib3

from transport.errors import NotFoundError, SettingsError, StoreError, TransportError
from transport.providers.http import auth
from transport.providers.http.adapter import InterruptibleAdapter
from transport.providers.http.body import DAMAGE, Body, received
from transport.providers.http.options import ApiKey, Connection, OAuth2
from transport.providers.http.throttle import Throttle
from transport.providers.http.urls import query_of, shares_origin, shown, without_params
from transport.redaction import MASK, is_secret_name, scrubbed_logger, spellings
from transport.values.json_values import decode

for _module in ("connection", "connectionpool", "poolmanager", "response", "util.retry"):
    scrubbed_logger(f"urllib3.{_module}")

_MOST_REDIRECTS = 10
_MOST_TOKENS = 3
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.25, 30
_REDIRECTS = {301, 302, 303, 307, 308}
_BROKEN = (requests.ConnectionError, requests.Timeout, urllib3.exceptions.HTTPError, *DAMAGE)
_ADVICE = {
    206: "That is a part of the document, and no Range header asked for one.",
    401: "Check auth=.",
    403: "Check auth=, and what the account may do.",
    404: "Check url=.",
    405: "Check method=.",
    413: "Give a smaller batch_size=.",
    429: "Give a lower rate_limit=, or more retries=.",
}


@dataclass(frozen=True, repr=False)
class Request:
    method: str
    url: str
    data: bytes | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    writes: bool = False
    """It carries rows, so it is not turned into a GET and the server's words are not quoted."""
    repeatable: bool = True
    """It may be sent again although the server may have received it."""


@dataclass(frozen=True, repr=False)
class Response:
    url: str
    status: int
    headers: Mapping[str, str]
    body: Body

    def json(self) -> Any:
        """The decoded body, or None if it is not JSON."""
        with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
            return decode(self.body.read())
        return None


class StatusError(StoreError):
    """The server answered, and refused."""

    status = 0


class MissingError(StatusError, NotFoundError):
    """The server answered 404."""


class Client:
    """Serves one read or write, from any number of threads."""

    def __init__(self, settings: Connection) -> None:
        self._settings = settings
        self._throttle = Throttle(settings.concurrency, settings.rate_limit)
        self._own = settings.session or self._new_session()
        # Other origins get a session that has none of the user's headers, cookies or certificate.
        self._abroad = self._new_session()
        _trust_as(self._own, self._abroad)
        self._tokens = auth.tokens_of(settings.auth) if isinstance(settings.auth, OAuth2) else None
        self._signer = auth.signer_of(settings.auth) or self._implied_signer()
        self._sent_values: set[str] = set(settings.headers.values())
        self._keys: set[str] = set()
        if isinstance(settings.auth, ApiKey):
            self._keys.add(settings.auth.value.get_secret_value().strip())

    def _new_session(self) -> requests.Session:
        session = requests.Session()
        session.headers["User-Agent"] = "transport-toolkit"
        session.headers["Accept-Encoding"] = "gzip"
        for scheme in ("http://", "https://"):
            session.mount(scheme, InterruptibleAdapter(self._settings.concurrency + 1))
        return session

    def _implied_signer(self) -> auth.Signer | None:
        parts = urlsplit(self._settings.url)
        if parts.username is not None:
            return auth.basic_signer(unquote(parts.username), unquote(parts.password or ""))
        headers = {name.lower() for name in (*self._settings.headers, *self._own.headers)}
        return auth.unsigned if "authorization" in headers and not self._own.auth else None

    def send(self, request: Request, *, also: Collection[int] = ()) -> Response:
        """A whole, successful response, or one whose status is among `also`."""
        for _ in range(_MOST_REDIRECTS):
            response = self._persist(request)
            if response.status not in _REDIRECTS or "Location" not in response.headers:
                break
            request = self._redirected(request, response)
        else:
            raise StoreError(f"{shown(request.url)} redirects without end. Check url= and auth=.")
        ranged = "range" in map(str.lower, self._settings.headers)
        if response.status in {200, 201, 202, 203, 204, *also} or (
            response.status == 206 and ranged
        ):
            return response
        raise self._refusal(request, response)

    def _redirected(self, request: Request, response: Response) -> Request:
        url = urljoin(request.url, response.headers["Location"])
        moved = replace(request, url=url)
        keeps_body = response.status in {307, 308}
        if request.data is None or (keeps_body and self._is_home(url)):
            return moved
        if response.status == 303 and not request.writes:
            return replace(moved, method="GET", data=None)
        raise StoreError(
            f"{shown(request.url)} answered {response.status} and redirects to {shown(url)}, "
            "where the request's body is not sent. If that address is right, give it as url=."
        )

    def _is_home(self, url: str) -> bool:
        return shares_origin(self._settings.url, url)

    def _persist(self, request: Request) -> Response:
        """The first response that trying again would not improve on."""
        failures = 0
        while True:
            last = failures >= self._settings.retries
            backoff = min(_FIRST_BACKOFF_SECONDS * 2 ** min(failures, 10), _LONGEST_BACKOFF_SECONDS)
            wait = backoff * random.uniform(0.5, 1)
            failures += 1
            try:
                response = self._signed_exchange(request)
            except _BROKEN as error:
                safe = request.repeatable or _never_connected(error)
                if last or not safe or isinstance(error, requests.exceptions.SSLError):
                    raise self._breakage(request, error, failures) from None
                self._throttle.pause(wait)
                continue
            # A body that ends with its connection looks whole when a cancel has cut it.
            self._throttle.pause(0)
            status = response.status
            passing = status == 408 or (status >= 500 and status not in {501, 505})
            if not (status == 429 or (passing and request.repeatable)):
                return response
            asked = self._retry_after(response)
            if last:
                return response
            if status == 429 or asked is not None:
                self._throttle.back_off(asked or wait)
            else:
                self._throttle.pause(wait)

    def _signed_exchange(self, request: Request) -> Response:
        with self._throttle.turn():
            if self._tokens is None or not self._is_home(request.url):
                return self._exchange(request, self._signer)
            # With other requests in flight, a new token may be spent before this one's turn.
            for _ in range(_MOST_TOKENS):
                token = self._tokens.current(self._post_form)
                signer = auth.header_signer("Authorization", f"Bearer {token}")
                response = self._exchange(request, signer)
                if response.status != 401:
                    break
                self._tokens.reject(token)
            return response

    def _exchange(self, request: Request, signer: auth.Signer | None) -> Response:
        settings, parts = self._settings, urlsplit(request.url)
        if parts.scheme not in {"http", "https"}:
            raise StoreError(f"{shown(settings.url)} links to an address that is not HTTP.")
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        headers = dict(request.headers)
        if home := self._is_home(url):
            self._note_query(url)
            headers |= settings.headers
        else:
            url = without_params(url, lambda _, value: value in self._keys)
        session = self._own if home else self._abroad
        try:
            with session.request(
                request.method,
                url,
                data=request.data,
                headers=headers,
                auth=signer if home else auth.unsigned,
                cert=settings.cert if home else None,
                verify=session.verify if settings.verify is True else settings.verify,
                proxies={**session.proxies, **settings.proxies},
                timeout=settings.timeout,
                allow_redirects=False,
                stream=True,
            ) as response:
                return Response(
                    request.url, response.status_code, response.headers, received(response)
                )
        except requests.exceptions.InvalidHeader, UnicodeEncodeError:
            raise SettingsError(
                "A header holds a line break, a leading space or a character outside Latin-1. "
                "Check headers= and auth=."
            ) from None

    def _note_query(self, url: str) -> None:
        for name, value in query_of(url):
            secret = name.lower() == "key" or is_secret_name(name)
            if value and secret and not re.search("(?i)page|next|continu|skip", name):
                self._keys.add(value)

    def _post_form(self, url: str, form: dict[str, str], signer: auth.Signer) -> tuple[int, Any]:
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        headers["Accept"] = "application/json"
        changes = {"url": url, "auth": signer, "headers": {}, "session": None}
        with Client(self._settings.model_copy(update=changes)) as issuer:
            _trust_as(self._own, issuer._own)
            response = issuer._persist(Request("POST", url, urlencode(form).encode(), headers))
        return response.status, response.json()

    def _retry_after(self, response: Response) -> float | None:
        given, now = response.headers.get("Retry-After", "").strip(), dt.datetime.now(dt.UTC)
        if re.fullmatch(r"\d{1,10}(\.\d+)?", given):
            seconds = float(given)
        elif parsed := email.utils.parsedate_tz(given):
            seconds = max(0, email.utils.mktime_tz(parsed) - now.timestamp())
        else:
            return None
        if seconds > self._settings.max_wait:
            raise StoreError(
                f"{shown(response.url)} answered {response.status} and asks for a wait of "
                f"{seconds:.0f} seconds. Retry after "
                f"{now + dt.timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S} UTC, or raise max_wait=."
            )
        return seconds

    def _breakage(self, request: Request, error: Exception, tries: int) -> TransportError:
        cause: BaseException = error
        while (deeper := cause.__cause__ or cause.__context__) is not None:
            cause = deeper
        detail = getattr(cause, "strerror", None) or type(cause).__name__
        if isinstance(error, requests.exceptions.SSLError):
            problem = f"failed TLS ({detail}). Give a private CA as verify=, a client's as cert="
        elif isinstance(cause, TimeoutError):
            problem = f"timed out after {self._settings.timeout:g} seconds. Raise timeout="
        elif _never_connected(error):
            problem = f"could not connect ({detail}). Check the server, then url= and proxies="
        else:
            problem = f"got a response that was cut off or damaged ({detail}). Try again later"
        times = f", tried {tries} times," if tries > 1 else ""
        return StoreError(f"{request.method} {shown(request.url)}{times} {problem}.")

    def _refusal(self, request: Request, response: Response) -> StatusError:
        status, phrase = response.status, ""
        with suppress(ValueError):
            phrase = f" {http.HTTPStatus(status).phrase}"
        advice = _ADVICE.get(status, "Try again later." if status >= 500 else "Check the request.")
        if not self._is_home(request.url):
            advice = "That is another origin than url=, so no credentials were sent to it."
        words = "" if request.writes else self.quoted(response)
        error = (MissingError if status == 404 else StatusError)(
            f"{request.method} {shown(request.url)} answered {status}{phrase}{words}. {advice}"
        )
        error.status = status
        return error

    def quoted(self, response: Response) -> str:
        """The server's own explanation in brackets, less anything that the request told it."""
        words = response.json() if response.body.size < 2**16 else None
        while words and isinstance(words, dict | list):
            keys = ("message", "detail", "reason", "diagnostics", "error", "errors", "issue")
            found = words if isinstance(words, list) else [words.get(key) for key in keys]
            words = next((item for item in found if item and item is not True), None)
        if not isinstance(words, str):
            return ""
        sent = [*self._sent_values, *self._keys, *(value for _, value in query_of(response.url))]
        own_params: Any = self._own.params
        sent += [*self._own.headers.values(), *dict(own_params).values()]
        parts = {part for value in map(str, sent) for part in (value, *value.split())}
        for part in sorted(parts, key=len, reverse=True):
            for spelling in spellings(part) if len(part) > 3 else ():
                words = words.replace(spelling, MASK)
        return f" ({words[:300]!r})"

    def close(self) -> None:
        """Also makes requests that are waiting give up."""
        self._throttle.stop()
        self._abroad.close()
        if self._settings.session is None:
            self._own.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _trust_as(model: requests.Session, session: requests.Session) -> None:
    for name in ("verify", "proxies", "trust_env"):
        setattr(session, name, getattr(model, name))


def _never_connected(error: Exception) -> bool:
    reason = getattr(error.args[0], "reason", None) if error.args else None
    if isinstance(reason, urllib3.exceptions.ProxyError):
        reason = reason.original_error
    return isinstance(reason, urllib3.exceptions.ConnectTimeoutError)
