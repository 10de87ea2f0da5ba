"""Saved connections: settings under a label, so that a notebook need not hold them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from transport import documents, home
from transport.errors import NotFoundError, SettingsError, suggestion
from transport.redaction import remember_all, scrub, secrets_in

_FILE = "transport-registry.json"
_LABEL = re.compile(r"\w[\w.-]*")
_PLACE_SETTINGS = ("url", "path", "host", "database", "db", "bucket", "tap", "target", "table")
_WRITTEN_BY_OTHER_TOOLS = ("email", "version")


@dataclass(frozen=True)
class Connection:
    """A saved connection, with its references unresolved."""

    label: str
    settings: Mapping[str, Any] = field(repr=False)
    shared: bool

    @property
    def place(self) -> str:
        """Where it points, with nothing secret."""
        remember_all(self.settings)
        given = [self.settings.get(name) for name in _PLACE_SETTINGS]
        return scrub(" ".join(part for part in given if isinstance(part, str)))


def saved() -> dict[str, Connection]:
    """Every connection that this user can see. Their own hide shared ones of the same label."""
    return {
        label: Connection(label, settings, folder.shared)
        for folder in reversed(home.searched())
        for label, settings in _read(folder).items()
        if isinstance(settings, dict)
    }


def find(label: str) -> Connection:
    connections = saved()
    if label not in connections:
        raise NotFoundError(
            f"There is no saved connection {label!r}. {suggestion(label, connections)} "
            "Save one with: transport connection-add LABEL AUTH_FILE"
        )
    return connections[label]


def add(label: str, settings: Mapping[str, Any], *, shared: bool = False) -> None:
    if not _LABEL.fullmatch(label) or label in _WRITTEN_BY_OTHER_TOOLS:
        raise SettingsError(
            f"{label!r} cannot be a label. Use letters, digits, '_', '.' and '-', "
            "and neither 'email' nor 'version'."
        )
    if shared and not all(map(documents.refers, filter(None, secrets_in(settings)))):
        raise SettingsError(
            "A shared connection may hold secrets only as references. "
            "Write each as ${NAME} or ${file:PATH}."
        )
    folder = home.writable(shared=shared)
    with folder.lock("connections"):
        _write(folder, {**_read(folder), label: dict(settings)})


def remove(label: str, *, shared: bool = False) -> None:
    folder = home.writable(shared=shared)
    with folder.lock("connections"):
        registry = _read(folder)
        if not isinstance(registry.pop(label, None), dict):
            is_shared = find(label).shared
            advice = "shared. Add --shared" if is_shared else "your own. Leave out --shared"
            raise SettingsError(f"The connection {label!r} is {advice} to remove it.")
        _write(folder, registry)


def _read(folder: home.Home) -> dict[str, Any]:
    path = folder.root / _FILE
    return documents.load_settings(path) if path.exists() else {}


def _write(folder: home.Home, registry: dict[str, Any]) -> None:
    folder.write(_FILE, json.dumps(registry, indent=2).encode())
