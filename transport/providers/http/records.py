"""Finds the rows in a JSON response."""

import json
import re
from collections.abc import Iterator
from typing import Any

import jmespath

from transport.errors import DataError, SettingsError

_DEEPEST = 4
_NEVER_ROWS = {"_links", "meta", "metadata", "errors", "warnings"}
_USUAL_NAMES = {"data", "items", "results", "result", "records", "rows", "values", "value", "ids"}
_USUAL_NAMES |= {"features", "resources"}
_IDENTITY = {"id", "_id", "uuid", "name", "title", "type"}
_LINK_PARTS = {"rel", "relation", "href", "label"}
_LEFT_OF_EMPTY_PAGES: tuple[set[str], ...] = (set(), {"_links", "page"}, {"resultSizeEstimate"})
_FHIR_ROWS = "entry[?search.mode != 'outcome'].resource"
_KEY = r"""(?:\w+|"[^"]+")"""
_PLAIN_START = re.compile(rf"(?:{_KEY}|\[\d+\])(?:\.{_KEY}|\[\d+\](?=\.))*(?![\w(])")
ITSELF = "@"
AFTER_HEADING = "[1]"
"""The World Bank's pages are a list of two: an object about the page, then the rows."""


def path_of(keys: tuple[str, ...]) -> str:
    """The JMESPath expression for these nested keys."""
    return ".".join(k if k.isidentifier() and k.isascii() else json.dumps(k) for k in keys)


def is_bundle(payload: Any) -> bool:
    return isinstance(payload, dict) and payload.get("resourceType") == "Bundle"


def is_empty_page(payload: Any) -> bool:
    """Whether this is what remains of a page when its server leaves out an empty list."""
    return isinstance(payload, dict) and set(payload) in _LEFT_OF_EMPTY_PAGES


def lists_in(payload: Any) -> list[str]:
    """The paths of the lists that could be the rows."""
    return list(map(path_of, _candidates(payload)))


def _candidates(payload: Any) -> dict[tuple[str, ...], list[Any]]:
    every = dict(_lists(payload, ()))
    remarks = {k for k, items in every.items() if k[-1] in {"messages", "links"} and not items}
    found = {keys: items for keys, items in every.items() if keys not in remarks} or every
    usual = {keys: items for keys, items in found.items() if keys[-1].lower() in _USUAL_NAMES}
    if not any(items and isinstance(items[0], dict) for items in found.values()):
        return usual if len(usual) == 1 and not any(usual.values()) else found
    # Beside the rows, "fields" describes them.
    return {
        keys: items
        for keys, items in found.items()
        if (not items or isinstance(items[0], dict)) and not (keys[-1] == "fields" and usual)
    }


def _lists(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
    if isinstance(value, list) and keys:
        holds_links = value and (not isinstance(value[0], dict) or value[0].keys() & _LINK_PARTS)
        if not (keys[-1] in {"links", "link"} and holds_links):
            yield keys, value
    elif isinstance(value, dict) and len(keys) < _DEEPEST:
        for key, item in value.items():
            if key not in _NEVER_ROWS:
                yield from _lists(item, (*keys, key))


def _is_one_record(payload: dict[str, Any], lists: dict[tuple[str, ...], list[Any]]) -> bool:
    """A record with a list of tags is one row, and not a row for each tag."""
    if any(items and isinstance(items[0], dict) for items in lists.values()):
        return False
    if any(keys[-1].lower() in _USUAL_NAMES for keys in lists):
        nested = "jsonrpc" not in payload and all(len(keys) > 1 for keys in lists)
        return "id" in payload and (nested or any(lists.values()))
    holders = [payload, *(jmespath.search(path_of(k[:-1]) or ITSELF, payload) for k in lists)]
    marks = _IDENTITY if any(lists.values()) else {"id"}
    return not lists or any(holder.keys() & marks for holder in holders)


def obvious_path(payload: Any, where: str) -> str:
    """The one list that must be the rows. A document without one is a single row."""
    match payload:
        case [{"page": _, "pages": _}, list() | None]:
            return AFTER_HEADING
    if not isinstance(payload, dict):
        return ITSELF
    if is_bundle(payload):
        return _FHIR_ROWS
    if "resourceType" in payload:
        return ITSELF
    if isinstance(payload.get("value"), list) and any("odata." in key for key in payload):
        return "value"
    if isinstance(payload.get("data"), list | dict) and payload.keys() & {"included", "jsonapi"}:
        return "data"
    if _is_one_record(payload, lists := _candidates(payload)):
        return ITSELF
    paths = list(map(path_of, lists))
    if len(paths) > 1:
        likeliest = max(lists, key=lambda keys: (keys[-1] in _USUAL_NAMES, len(lists[keys])))
        raise SettingsError(
            f"{where} holds several lists: {', '.join(paths[:20])}. Say which has the rows, as in "
            f"records={path_of(likeliest)!r}, or give records='@' for the document as one row."
        )
    return paths[0]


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
    if path == AFTER_HEADING:
        return isinstance(payload, list) and len(payload) == 2
    *outer, last = path.split(".")
    for key in outer:
        payload = payload.get(key) if isinstance(payload, dict) else None
    return isinstance(payload, dict) and last in payload


def reports_failure(payload: Any) -> bool:
    """Whether a document that came with a good status says that the request failed."""
    if not isinstance(payload, dict) or "id" in payload:
        return False
    return (
        bool(payload.get("error") or (type(errors := payload.get("errors")) is not int and errors))
        or payload.get("ok") is False
        or payload.get("success") is False
        or payload.get("status") in ("error", "fail")
        or payload.get("resourceType") == "OperationOutcome"
    )
