"""Keeps the settings that a connector rewrites in its config file, such as a rotated token."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from transport import documents, home
from transport.redaction import remember, secrets_in
from transport.values.json_values import decode, encode

_VERSION = 1


class Rotation:
    """The changes made to one config. They hold while the user's own values stay as they were."""

    def __init__(self, program: str, config: dict[str, Any]) -> None:
        self._config = config
        # The secrets identify the account, so another start date still finds its token.
        account = sorted(secrets_in(config)) or config
        self._file = f"credentials/{_digest([program, account])}.json"

    def current(self) -> dict[str, Any]:
        changed = {
            name: change["value"]
            for name, change in self._saved().items()
            if change["replaces"] == _digest(self._config.get(name))
        }
        for secret in secrets_in(changed):
            remember(secret)
        return self._config | changed

    def keep(self, changed: dict[str, Any]) -> None:
        for secret in secrets_in(changed):
            remember(secret)
        changes = {
            name: {"replaces": _digest(self._config.get(name)), "value": value}
            for name, value in changed.items()
        }
        with home.own().lock("credentials"):
            document = {"version": _VERSION, "changes": self._saved() | changes}
            home.own().write(self._file, encode(document))

    def _saved(self) -> dict[str, Any]:
        path = home.own().root / self._file
        return decode(path.read_bytes())["changes"] if path.exists() else {}


def write_back(path: Path, changed: dict[str, Any]) -> bool:
    """Put the changes in the user's own file, unless that would spoil its form or a reference."""
    path = path.expanduser().resolve()
    if path.suffix.lower() != ".json" or documents.REFERENCE.search(documents.read_text(path)):
        return False
    text = json.dumps(documents.load_settings(path) | changed, indent=2)
    try:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete_on_close=False) as staged:
            staged.write(text + "\n")
            staged.close()
            Path(staged.name).chmod(path.stat().st_mode)
            Path(staged.name).replace(path)
    except OSError:
        return False
    return True


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
