"""Finds the rows in a JSON response."""

import json
import re
from collections.abc import Iterator
from typing import Any

import jmespath

from transport.errors import DataError, SettingsError

_DEEPEST = 4
_NEVER_ROWS = {"links", "_links", "link", "meta", "metadata", "errors", "warnings", "messages"}
_FHIR_ROWS = "entry[?search.mode != 'outcome'].resource"
_PLAIN_START = re.compile(r"""(?:\w+|"[^"]+")(?:\.(?:\w+|"[^"]+"))*(?![\w(])""")
ITSELF = "@"


def path_of(keys: tuple[str, ...]) -> str:
    """The JMESPath expression for these nested keys."""
    return ".".join(k if k.isidentifier() and k.isascii() else json.dumps(k) for k in keys)


def is_bundle(payload: Any) -> bool:
    return isinstance(payload, dict) and payload.get("resourceType") == "Bundle"


def lists_in(payload: Any) -> list[str]:
    """The paths of the lists that could be the rows. Lists of objects come before any other."""
    found = dict(_lists(payload, ()))
    of_objects = [path for path, items in found.items() if not items or isinstance(items[0], dict)]
    return of_objects or list(found)


def _lists(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, list[Any]]]:
    if isinstance(value, list):
        yield path_of(keys), value
    elif isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, item in value.items():
            if key not in _NEVER_ROWS:
                yield from _lists(item, (*keys, key))


def obvious_path(payload: Any, where: str) -> str:
    """The one list that must be the rows. A document without one is a single row."""
    if not isinstance(payload, dict):
        return ITSELF
    if is_bundle(payload):
        return _FHIR_ROWS
    if "resourceType" in payload:
        return ITSELF
    if isinstance(payload.get("value"), list) and any("odata." in key for key in payload):
        return "value"
    if isinstance(payload.get("data"), list) and payload.keys() & {"included", "jsonapi"}:
        return "data"
    paths = lists_in(payload)
    if len(paths) > 1:
        raise SettingsError(
            f"{where} holds several lists: {', '.join(paths[:20])}. Say which has the rows, as in "
            f"records={paths[0]!r}, or give records='@' for the whole document as one row."
        )
    if not paths:
        return ITSELF
    first = jmespath.search(f"{paths[0]}[0]", payload)
    # A record with a list of tags is one row, and not a row for each tag.
    return ITSELF if "id" in payload and not isinstance(first, dict) else paths[0]


def records_at(path: str, payload: Any, where: str) -> tuple[list[Any], int] | None:
    """The rows, and how many the server sent before `path` filtered or unnested them."""
    try:
        found = jmespath.search(path, payload)
        start = _PLAIN_START.match(path)
        sent = jmespath.search(start[0] if start else ITSELF, payload)
    except jmespath.exceptions.JMESPathError as error:
        raise SettingsError(f"records= does not suit {where}: {type(error).__name__}.") from None
    if found is None:
        return ([], 0) if is_bundle(payload) or _is_null(path, payload) else None
    if isinstance(found, dict):
        found = [found]
    if not isinstance(found, list):
        raise DataError(f"In {where}, {path!r} is a single value, not rows. Check records=.")
    if set(map(type, found)) - {dict}:
        found = [item if isinstance(item, dict) else {"value": item} for item in found]
    return found, len(sent if isinstance(sent, list) else found)


def _is_null(path: str, payload: Any) -> bool:
    """Whether the path exists and holds null, as some servers write an empty list."""
    *outer, last = path.split(".")
    for key in outer:
        payload = payload.get(key) if isinstance(payload, dict) else None
    return isinstance(payload, dict) and last in payload


def reports_failure(payload: Any) -> bool:
    """Whether a document that came with a good status says that the request failed."""
    if not isinstance(payload, dict) or "id" in payload:
        return False
    return (
        bool(payload.get("error") or payload.get("errors"))
        or payload.get("ok") is False
        or payload.get("success") is False
        or payload.get("status") in ("error", "fail")
        or payload.get("resourceType") == "OperationOutcome"
    )
