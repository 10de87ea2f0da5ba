"""Keeps secrets out of text.

Every secret that passes through a setting is remembered for the life of the process, so a driver
that echoes it, in any of its usual encodings, cannot carry it into a message.
"""

import base64
import logging
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

MASK = "***"

# A short secret such as "test" is hidden only as a whole word, or messages would be unreadable.
_SHORTEST_HIDDEN_INSIDE_WORDS = 12
_SHORTEST_HIDDEN = 3
_SECRET_NAME = re.compile(
    r"passw|passphrase|pwd|secret|token(?!_?(url|uri|type|path|param))|credential|authorization"
    r"|cookie|(?<![a-z])(salt|pepper)(?![a-z])|signature|(api|access|private|account|subscription|auth)[-_]?key"
    r"|^x-(.+-)?(?<!idempotency-)(key|auth)$",
    re.IGNORECASE,
)
URL_PASSWORD = re.compile(r"(://[^\s:/@\[]*:)([^\s/]+|(?!\d*[/?#])[^\s@]+)(@)")
# Where the whole text is one URL, its password may also hold spaces and any mix of `@` and `/`.
_TYPED_PASSWORD = re.compile(r"[\w+.-]+://[^:/@\[]*:(?!\d+[/?#])([^?]+|[^@]+)@")
_DSN_PASSWORD = re.compile(r"(?:^|[; ])(?:password|pwd)=([^;\s]+)", re.IGNORECASE)
_QUERY_VALUE = re.compile(r"([?&][^\s=&?\"<>]+=)((?:[^&\s'\"<>]|'(?=[\w%]))+)")

_spellings: set[str] = set()


def remember(secret: str) -> None:
    """Hide this value from every later message."""
    if len(secret.strip()) >= _SHORTEST_HIDDEN:
        _spellings.update(spellings(secret))


def remember_all(settings: object) -> None:
    """Hide every secret in nested settings, and a password as it was typed into a URL."""
    for secret in secrets_in(settings):
        remember(secret)
    for value in settings.values() if isinstance(settings, Mapping) else ():
        if isinstance(value, str) and (typed := _TYPED_PASSWORD.match(value)):
            # A URL parser takes its start for a port, and its end for a path.
            pieces = re.split("[/?#]", typed[1])
            for piece in (typed[1], pieces[0].partition("@")[0], pieces[-1]):
                remember(piece)


def spellings(secret: str) -> set[str]:
    """The forms in which programs print a secret."""
    raw = secret.encode(errors="replace")
    encoded = base64.b64encode(raw).decode().rstrip("=")
    return {secret, repr(secret)[1:-1], quote(raw, safe=""), quote(raw), quote_plus(raw), encoded}


def is_secret_name(name: str) -> bool:
    """Whether a setting, header or parameter of this name usually holds a secret."""
    return _SECRET_NAME.search(name) is not None


def secrets_in(settings: object, *, _secret: bool = False) -> Iterator[str]:
    """The values in nested settings that are secret by their name, and passwords inside URLs."""
    match settings:
        case Mapping():
            for name, value in settings.items():
                plugin_key = name == "key" and "use" in settings
                api_key = name == "value" and settings.get("type") == "api_key"
                secret = _secret or plugin_key or api_key or is_secret_name(str(name))
                if name == "auth" and isinstance(value, list | tuple):
                    yield from secrets_in(value[1:], _secret=True)
                if name == "params" and isinstance(value, Mapping) and "url" in settings:
                    yield from secrets_in(value.get("key"), _secret=True)
                yield from secrets_in(value, _secret=secret)
        case list() | tuple():
            for value in settings:
                yield from secrets_in(value, _secret=_secret)
        case bool():
            pass
        case str() | int() if _secret:
            yield str(settings)
        case bytes() if _secret:
            yield repr(settings)[2:-1]
        case str() if "://" not in settings:
            yield from _DSN_PASSWORD.findall(settings)
        case str():
            yield from (unquote(found[2]) for found in URL_PASSWORD.finditer(settings))
            for name, value in _QUERY_VALUE.findall(settings):
                if is_secret_name(name) or name[1:] == "key=":
                    yield unquote(value)


def scrub(text: str) -> str:
    """The text without remembered secrets, passwords in URLs or values in query strings."""
    for secret in sorted(_spellings.copy(), key=len, reverse=True):
        if secret not in text:
            continue
        if len(secret) >= _SHORTEST_HIDDEN_INSIDE_WORDS:
            text = text.replace(secret, MASK)
        else:
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text)
    text = URL_PASSWORD.sub(rf"\1{MASK}\3", text)
    return _QUERY_VALUE.sub(rf"\1{MASK}", text)


class _ScrubbingFilter(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = scrub(record.getMessage()), None
        return True


_FILTER = _ScrubbingFilter()


def scrubbed_logger(name: str) -> logging.Logger:
    """The logger of this name, ours or a library's, with its lines scrubbed."""
    logger = logging.getLogger(name)
    logger.addFilter(_FILTER)
    return logger
