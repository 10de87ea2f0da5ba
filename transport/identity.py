"""Digests that tell whether settings still point at the same data, whatever the credentials."""

import hashlib
import os
import re
from collections.abc import Mapping
from typing import Any

from transport.call_settings import ReadSettings
from transport.contract import Scan
from transport.endpoint import Endpoint
from transport.redaction import is_secret_name, secrets_in

_USER = re.compile(r"(^|://)[^/\s]*@")
_BODIES = ("pipeline", "json")
_NARROWING_SETTINGS = ("schema", "records", "tap", "target", *_BODIES)
_PLACE_IN_CONFIG = re.compile(
    r"(^|_)(host|port|database|dbname|db|schema|url|uri|path|files?|folder|dir|bucket|account"
    r"|repository|project|dataset|domain|subdomain)$"
)
_VALUE_IN_SQL = re.compile(r"'(?:[^']|'')*'|\b\d+\b")
_VALUE_IN_URL = re.compile(r"(?<=[^/]/)(?!v\d+(?:/|$))[^/?]*\d[^/?]*|(?<==)[^&]*")


def store_identity(endpoint: Endpoint[Any]) -> str:
    return digest(_store(endpoint))


def _store(endpoint: Endpoint[Any]) -> Any:
    settings, location = endpoint.settings, endpoint.options.location()
    paths = [settings.get(name) for name in ("path", "database")]
    if "://" not in location and location in [os.fspath(path) for path in paths if path]:
        location = os.path.realpath(os.path.expanduser(location))  # noqa: PTH111
    config = settings.get("config")
    places = {
        name: value
        for name, value in (config.items() if isinstance(config, Mapping) else ())
        if _PLACE_IN_CONFIG.search(name)
    }
    narrowing = {name: settings.get(name) for name in _NARROWING_SETTINGS}
    url = settings.get("url") if not endpoint.provider.runs_sql else None
    return _public([endpoint.provider.name, location, url, narrowing, places])


def scan_identity(endpoint: Endpoint[ReadSettings], scan: Scan) -> str:
    """The store, and which of its rows the scan asks for."""
    query = scan.query and [" ".join(scan.query.text.split()), sorted(scan.query.params.items())]
    return digest(
        [store_identity(endpoint), scan.stream, query, _public([scan.params, scan.filters])]
    )


def scan_outline(endpoint: Endpoint[ReadSettings], scan: Scan) -> tuple[str, bool]:
    """Like `scan_identity`, less the values in a filter, query or URL, which may name a patient.

    The second part says whether there were any.
    """
    provider, location, url, narrowing, places = _store(endpoint)
    query = " ".join(scan.query.text.split()) if scan.query else ""
    texts = [location, url, query]
    bare = [_VALUE_IN_URL.sub("", text) if "://" in str(text) else text for text in texts[:2]]
    bare.append(_VALUE_IN_SQL.sub("", query))
    bodies = [value for name, value in narrowing if name in _BODIES]
    narrowing = [pair for pair in narrowing if pair[0] not in _BODIES]
    values = [scan.params, scan.filters, scan.query and scan.query.params, *bodies]
    stream = None if bare[:2] != texts[:2] else scan.stream
    outline = [provider, bare, narrowing, places, stream, [bool(value) for value in values]]
    return digest(outline), bare != texts or any(values)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _public(value: Any) -> Any:
    """The value in a stable order, without secrets, which may be rotated."""
    match value:
        case Mapping():
            kept = (name for name in value if not is_secret_name(str(name)) and name != "key")
            return [(name, _public(value[name])) for name in sorted(kept, key=str)]
        case list() | tuple() | set():
            items = [_public(item) for item in value]
            return items if isinstance(value, list) else sorted(items, key=repr)
        case str() if "://" in value:
            for secret in secrets_in(value := _USER.sub(r"\1", value)):
                value = value.replace(secret, "")
    return value
