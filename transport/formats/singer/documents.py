"""Catalog and state files."""

import os
from typing import Any

from transport.documents import read_text
from transport.errors import SettingsError
from transport.values.json_values import decode


def document_from(
    given: dict[str, Any] | str | os.PathLike[str] | None, setting: str
) -> dict[str, Any] | None:
    """The object that was given, or that its file holds. An empty file is an empty object."""
    if given is None or isinstance(given, dict):
        return given
    try:
        document = decode(read_text(given).strip() or "{}")
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise SettingsError(f"{os.fspath(given)}, given as {setting}, does not hold a JSON object.")
    if document.get("type") == "STATE" and isinstance(document.get("value"), dict):
        return dict(document["value"])
    return document
