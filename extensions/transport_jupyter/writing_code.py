"""Writes settings as Python or YAML, with a reference in the place of each secret."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from transport import SettingsError
from transport.redaction import scrub, secrets_in, spellings
from transport_jupyter.host import Host

_LINE = 88
_FOREIGN = {"config", "headers"}
_SUSPECT_NAME = re.compile(
    r"(^|[-_])(pass|pw|pat|pin|sas|jwt|dsn|auth|(?<!primary_)(?<!replication_)key)$", re.IGNORECASE
)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}")
# Names that the picker itself wrote. One of them may be spelt like a weak password.
_NEVER_SECRET = {"select", "table", "replication", "cursor", "use", "label", "provider"}


class Secrets:
    """Tells which values in some settings are secret, or have a secret inside them."""

    def __init__(self, settings: object) -> None:
        found = [*secrets_in(settings), *_suspects(settings)]
        self._spellings = {form for secret in found if secret for form in spellings(secret)}

    def within(self, value: object) -> bool:
        match value:
            case Mapping():
                return any(map(self.within, value.values()))
            case list() | tuple():
                return any(map(self.within, value))
            case bytes():
                return True
            case bool() | None:
                return False
            case str() if "://" in value:
                # `scrub` hides every value in a query string, so each part is tried alone.
                parts = re.split(r"[?&]", value)
                return any(secrets_in(value)) or any(scrub(part) != part for part in parts)
            case str() | int():
                return str(value) in self._spellings or scrub(str(value)) != str(value)
        return hasattr(value, "get_secret_value")


def _suspects(value: object, name: str = "", foreign: bool = False) -> Iterator[str]:
    """A tap or an API names its own settings, so there a secret is also told by its look."""
    if isinstance(value, Mapping):
        for inner, item in value.items():
            yield from _suspects(item, str(inner), foreign or name in _FOREIGN)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _suspects(item, name, foreign)
    elif (
        foreign
        and isinstance(value, str)
        and (_SUSPECT_NAME.search(name) or _TOKEN.fullmatch(value))
    ):
        yield value


class _Variables:
    """Names an environment variable for each secret: one that holds it already, or a new one."""

    def __init__(self) -> None:
        self.new: dict[str, object] = {}

    def name(self, secret: object, setting: str) -> str:
        for name, value in sorted(os.environ.items()):
            if value == secret and name.isidentifier():
                return name
        name = stem = "TRANSPORT_" + re.sub(r"[^A-Z0-9]+", "_", setting.upper())
        while self.new.setdefault(name, secret) != secret:
            name = f"{stem}_{len(self.new) + 1}"
        return name


class PythonWriter:
    def __init__(self, settings: object, host: Host) -> None:
        self.imports: set[str] = set()
        self._secrets, self._host, self._variables = Secrets(settings), host, _Variables()

    def call(self, start: str, location: object, settings: Mapping[str, Any]) -> str:
        arguments = [] if location is None else [self.expression(location, "url", 1)]
        arguments += [f"{name}={self.expression(v, name, 1)}" for name, v in settings.items()]
        return _bracketed(f"{start}(", arguments, ")", 0)

    def expression(self, value: Any, setting: str, depth: int = 0) -> str:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        secret = setting not in _NEVER_SECRET and self._secrets.within(value)
        nested = isinstance(value, Mapping | list | tuple)
        if (secret or not (nested or is_plain(value))) and (name := self._host.name_of(value)):
            return name
        if isinstance(value, Mapping):
            pairs = [
                f"{_literal(name)}: {self.expression(item, _inner(setting, name), depth + 1)}"
                for name, item in value.items()
            ]
            return _bracketed("{", pairs, "}", depth)
        if nested:
            items = [self.expression(item, setting, depth + 1) for item in value]
            return _bracketed("[", items, "]", depth)
        if secret:
            self.imports |= {"import os", "from getpass import getpass"}
            name = self._variables.name(value, setting)
            return f'os.getenv("{name}") or getpass("{name}: ")'
        if is_plain(value):
            return _literal(value)
        if type(value).__module__ == "datetime":
            self.imports.add("import datetime")
            return repr(value)
        if str(getattr(value, "__name__", "")).isidentifier():
            return str(value.__name__)
        raise SettingsError(f"Put the value of {setting} in a variable, so that code can name it.")


def _inner(setting: str, name: object) -> str:
    return setting if setting == "replication" else str(name)


def as_yaml(document: Mapping[str, Any]) -> str:
    secrets, variables = Secrets(document), _Variables()

    def hidden(value: Any, setting: str) -> Any:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if isinstance(value, Mapping):
            return {name: hidden(item, _inner(setting, name)) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [hidden(item, setting) for item in value]
        if setting not in _NEVER_SECRET and secrets.within(value):
            return f"${{{variables.name(value, 'url' if setting == 'location' else setting)}}}"
        if not is_plain(value):
            advice = "Store it with plugin-add" if callable(value) else "Give it as text"
            raise SettingsError(f"A job file cannot hold the Python object in {setting}. {advice}.")
        return value.replace("${", "$${") if isinstance(value, str) else value

    text = yaml.safe_dump(
        hidden(document, ""), sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    needed = f"# Set in the environment: {', '.join(variables.new)}\n" if variables.new else ""
    return needed + text


def is_plain(value: object) -> bool:
    """Whether a value can be written as a literal."""
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, Mapping):
        return all(map(is_plain, [*value, *value.values()]))
    if type(value) is float:
        return math.isfinite(value)
    return value is None or isinstance(value, str) or type(value) in (int, bool)


def _literal(value: object) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False) if value.isprintable() else repr(str(value))
    return repr(value)


def _bracketed(opening: str, items: list[str], closing: str, depth: int) -> str:
    line = f"{opening}{', '.join(items)}{closing}"
    if "\n" not in line and len(line) + 12 * depth <= _LINE:
        return line
    indent = "    " * depth
    return "".join([f"{opening}\n", *(f"{indent}    {item},\n" for item in items), indent, closing])
