"""A cursor's bookmark in the form that Singer states give it."""

import re
from dataclasses import asdict
from typing import Any

from transport.engine.cursor import Bookmark
from transport.engine.cursor_values import ordered
from transport.errors import SettingsError
from transport.values.json_values import decode
from transport.values.kinds import NUMBERS, kind
from transport.values.objects import column_from_objects
from transport.values.text import to_text

_DELIVERED = "delivered"
_VERSION = 1
_UTC_TIME = re.compile(r"(\d{4}-\d\d-\d\d)([T ][\d:.]+)?(?:Z|\+00(?::?00)?)?")


def bookmark_from(saved: Any, cursor: str, cursor_type: str | None) -> Bookmark:
    """A bookmark that was kept for another replication key is no bookmark."""
    if not isinstance(saved, dict) or saved.get("replication_key", cursor) != cursor:
        return Bookmark(cursor)
    value, delivered = saved.get("replication_key_value"), saved.get(_DELIVERED)
    if isinstance(delivered, dict):
        if delivered.get("version") != _VERSION:
            raise SettingsError("The state was written by another release. Upgrade transport.")
        remembered = Bookmark(**delivered["bookmark"])
        if _value_of(remembered) == value:
            return remembered
    if value is None:
        return Bookmark(cursor)
    column = ordered(column_from_objects([_zoned_like(cursor_type, value)], cursor), cursor)
    spelling = value if cursor_type == "text" and isinstance(value, str) else None
    return Bookmark(cursor, kind(column.type), to_text(column)[0].as_py(), spelling)


def _zoned_like(cursor_type: str | None, value: Any) -> Any:
    """Singer takes a time with no zone to be in UTC, so a state may have it either way."""
    if not (isinstance(value, str) and (found := _UTC_TIME.fullmatch(value))):
        return value
    day, time = found[1], found[2] or "T00:00:00"
    match cursor_type:
        case "timestamptz":
            return f"{day}{time}Z"
        case "timestamp" | "date":
            return f"{day}{time}" if found[2] else day
    return value


def as_state(bookmark: Bookmark, *, with_rows: bool) -> dict[str, Any]:
    """With no key to upsert on, a target would double the rows at the bookmark if they came again.

    So `with_rows` keeps their digests, by which the next run leaves them out.
    """
    state = {"replication_key": bookmark.column, "replication_key_value": _value_of(bookmark)}
    if with_rows:
        state[_DELIVERED] = {"version": _VERSION, "bookmark": asdict(bookmark)}
    return state


def _value_of(bookmark: Bookmark) -> Any:
    if bookmark.spelling is not None or bookmark.value is None:
        return bookmark.spelling
    return decode(bookmark.value) if bookmark.kind in NUMBERS else bookmark.value
