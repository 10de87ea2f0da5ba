"""Bookmarks that are kept in the user's folder."""

from urllib.parse import quote

from transport import home
from transport.contract import StateDocument
from transport.errors import SettingsError
from transport.values.json_values import decode, encode

_VERSION = 1


def load(name: str) -> StateDocument | None:
    path = home.own().root / _file(name)
    if not path.exists():
        return None
    stored = decode(path.read_bytes())
    if stored["version"] > _VERSION:
        raise SettingsError(f"The state {name!r} was saved by a later release. Upgrade transport.")
    document: StateDocument = stored["state"]
    return document


def save(name: str, document: StateDocument) -> None:
    home.own().write(_file(name), encode({"version": _VERSION, "state": document}))


def _file(name: str) -> str:
    return f"state/{quote(name, safe='')}.json"
