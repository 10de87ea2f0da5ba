"""Turns the `auth` setting into something that signs a request."""

import base64
import functools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote_plus

from requests import PreparedRequest

from transport.errors import StoreError
from transport.providers.http.options import ApiKey, Basic, Bearer, OAuth2
from transport.providers.http.urls import shown, with_params
from transport.redaction import remember

type Signer = Callable[[PreparedRequest], PreparedRequest]
type PostForm = Callable[[str, dict[str, str], Signer], tuple[int, Any]]

_RENEW_EARLY_SECONDS = 30
_STANDARD_REFUSALS = (
    "invalid_request", "invalid_client", "invalid_grant", "invalid_scope", "unauthorized_client",
    "unsupported_grant_type",
)  # fmt: skip


def unsigned(request: PreparedRequest) -> PreparedRequest:
    """Stands in for no auth, where requests would otherwise apply `.netrc`."""
    return request


def header_signer(name: str, value: str) -> Signer:
    def sign(request: PreparedRequest) -> PreparedRequest:
        # A token read from a file usually ends in a line break, which no header may hold.
        request.headers[name] = value.strip()
        return request

    return sign


def basic_signer(username: str, password: str) -> Signer:
    pair = base64.b64encode(f"{username}:{password}".encode()).decode()
    remember(pair)
    return header_signer("Authorization", f"Basic {pair}")


def signer_of(auth: Any) -> Signer | None:
    """The signer for any `auth` but OAuth2, whose token changes."""
    match auth:
        case Bearer():
            remember(token := auth.token.get_secret_value().strip())
            return header_signer("Authorization", f"Bearer {token}")
        case Basic():
            return basic_signer(auth.username, auth.password.get_secret_value())
        case ApiKey():
            remember(key := auth.value.get_secret_value().strip())
            if auth.sent_in == "header":
                return header_signer(auth.name, key)
            return functools.partial(_with_key, auth, key)
    return auth if callable(auth) else None


def _with_key(auth: ApiKey, key: str, request: PreparedRequest) -> PreparedRequest:
    if auth.sent_in == "query":
        request.url = with_params(request.url or "", {auth.name: key})
    else:
        cookies = [request.headers.get("Cookie"), f"{auth.name}={key}"]
        request.headers["Cookie"] = "; ".join(map(str, filter(None, cookies)))
    return request


@dataclass(repr=False)
class Tokens:
    """One client's OAuth2 tokens."""

    settings: OAuth2
    _access: str | None = None
    _refresh: str | None = None
    _good_until: float = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def current(self, post: PostForm) -> str:
        with self._lock:
            if self._access is None or time.time() >= self._good_until:
                self._access = self._issued(post)
            return self._access

    def reject(self, token: str) -> None:
        """The API refused this token. Another thread may have replaced it already."""
        with self._lock:
            if token == self._access:
                self._access = None

    def _issued(self, post: PostForm) -> str:
        settings = self.settings
        status, answer = self._ask(post, settings.client_auth or "body")
        if status in {400, 401} and settings.client_auth is None and settings.client_secret:
            second = self._ask(post, "basic")
            status, answer = second if second[0] == 200 else (status, answer)
        answer = answer if isinstance(answer, dict) else {}
        if status != 200 or not answer.get("access_token"):
            reason = f", {answer['error']}" if answer.get("error") in _STANDARD_REFUSALS else ""
            raise StoreError(
                f"{shown(settings.token_url)} issued no token (status {status}{reason}). "
                "Check token_url, client_id, client_secret, scope and any refresh_token."
            )
        self._refresh = answer.get("refresh_token") or self._refresh
        remember(token := str(answer["access_token"]))
        remember(self._refresh or "")
        lifetime = float(answer.get("expires_in") or math.inf)
        self._good_until = time.time() + lifetime - min(_RENEW_EARLY_SECONDS, lifetime / 10)
        return token

    def _ask(self, post: PostForm, style: str) -> tuple[int, Any]:
        settings = self.settings
        secret = settings.client_secret.get_secret_value() if settings.client_secret else ""
        scope = settings.scope if isinstance(settings.scope, str) else " ".join(settings.scope)
        form = {"grant_type": "client_credentials", "scope": scope, "audience": settings.audience}
        if settings.refresh_token:
            refresh = self._refresh or settings.refresh_token.get_secret_value()
            form |= {"grant_type": "refresh_token", "refresh_token": refresh}
        signer: Signer = unsigned
        if style == "basic":
            signer = basic_signer(quote_plus(settings.client_id), quote_plus(secret))
        else:
            form |= {"client_id": settings.client_id, "client_secret": secret}
        return post(settings.token_url, {k: v for k, v in form.items() if v}, signer)


@functools.cache
def tokens_of(settings: OAuth2) -> Tokens:
    """Kept for the life of the process: an issuer may replace a refresh token at each use."""
    return Tokens(settings)
