"""What is kept in the user's folder under the name of a job or of a reader's state."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import msgspec

from transport import home
from transport.errors import SettingsError, StoreError
from transport.values.json_values import decode, encode

_VERSION = 1
_LONGEST_FILE_NAME = 200


def load(name: str, folder: str = "state") -> dict[str, Any]:
    """The document, or an empty one."""
    path = home.own().root / folder / f"{file_name(name)}.json"
    return _content(path.read_bytes(), str(path))["state"] if path.exists() else {}


def save(name: str, document: dict[str, Any], folder: str = "state") -> None:
    content = encode({"version": _VERSION, "name": name, "state": document})
    home.own().write(f"{folder}/{file_name(name)}.json", content)


@contextmanager
def changing(name: str) -> Iterator[dict[str, Any]]:
    """The document, which is saved when the block ends well."""
    with home.own().lock(f"state-{file_name(name)}"):
        document = load(name)
        yield document
        save(name, document)


def names(folder: str = "state") -> list[str]:
    paths = (home.own().root / folder).glob("*.json")
    return sorted(_content(path.read_bytes(), str(path))["name"] for path in paths)


def file_name(name: str) -> str:
    """Distinct for distinct names, even where the file system ignores case."""
    quoted = quote(name, safe="")
    if len(quoted) <= _LONGEST_FILE_NAME and name == name.lower():
        return quoted
    return f"{quoted[:_LONGEST_FILE_NAME]}+{hashlib.sha256(name.encode()).hexdigest()[:12]}"


def _content(raw: bytes, path: str) -> dict[str, Any]:
    try:
        content: dict[str, Any] = decode(raw)
        later = content["version"] > _VERSION
    except msgspec.DecodeError, KeyError, TypeError:
        raise StoreError(f"{path} is damaged. Restore it, or delete it to start afresh.") from None
    if later:
        raise SettingsError(f"{path} was saved by a later release. Upgrade transport.")
    return content
