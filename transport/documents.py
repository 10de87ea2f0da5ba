"""Reads settings from JSON and YAML, and resolves their `${…}` references."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml

from transport.errors import NotFoundError, SettingsError

REFERENCE = re.compile(r"\$\$\{|\$\{(?:file:(?P<file>[^}]+)|(?P<name>[A-Za-z_]\w*))\}")


class PlainLoader(yaml.SafeLoader):
    """YAML in which `007`, `no`, `1.10` and `12:30` stay text, as a password or a code must."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "bool": r"true|True|TRUE|false|False|FALSE",
    "null": r"~|null|Null|NULL|",
    "int": r"0|-?[1-9]\d*",
    "float": r"-?(0|[1-9]\d*)\.(0|\d{0,9}[1-9])",
    "merge": r"<<",
}.items():
    PlainLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None
    )


class _RepeatedNameError(Exception):
    """Parsers keep the last of two, so a second `plugins:` would drop the first one's masks."""


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in pairs:
        if name in named:
            raise _RepeatedNameError(repr(name))
        named[name] = value
    return named


class _StrictLoader(PlainLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _without_repeats((str(key.value), None) for key, _ in node.value if key.value != "<<")
        return node


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise NotFoundError(f"There is no file {os.fspath(path)!r}. Check the path.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{os.fspath(path)} is not UTF-8 text. Save it as UTF-8.") from None


def load(path: str | os.PathLike[str]) -> Any:
    return parse(read_text(path), os.fspath(path))


def parse(text: str, origin: str) -> Any:
    """YAML, or JSON if `origin` is so named. An error gives the line and never quotes it."""
    try:
        if origin.lower().endswith(".json"):
            return json.loads(text, object_pairs_hook=_without_repeats)
        return yaml.load(text, _StrictLoader)
    except _RepeatedNameError as error:
        problem = f"{error} is given twice, and one would be ignored. Join or remove them"
    except json.JSONDecodeError as error:
        problem = f"line {error.lineno}: not valid JSON ({error.msg})"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"line {line}: not valid YAML. Check the indentation, and quote the value"
        if "${" in "".join(text.splitlines()[line - 1 : line]):
            problem += '. Inside { } or [ ], a reference needs quotes: "${NAME}"'
    raise SettingsError(f"{origin}, {problem}.")


def load_settings(path: str | os.PathLike[str]) -> dict[str, Any]:
    settings = load(path)
    if not isinstance(settings, dict):
        raise SettingsError(f"{os.fspath(path)} must hold an object of setting names and values.")
    return settings


def resolve(value: Any) -> Any:
    """The value with each reference in it, at any depth, replaced."""
    match value:
        case str():
            return REFERENCE.sub(_referenced, value)
        case Mapping():
            return {name: resolve(item) for name, item in value.items()}
        case list():
            return [resolve(item) for item in value]
    return value


def refers(text: str) -> bool:
    """Whether the text holds a reference, and not only an escaped one."""
    return any(found.lastgroup for found in REFERENCE.finditer(text))


def _referenced(reference: re.Match[str]) -> str:
    if path := reference["file"]:
        return read_text(path).removesuffix("\n")
    if name := reference["name"]:
        if name not in os.environ:
            raise SettingsError(f"The settings use ${{{name}}}. Set that environment variable.")
        return os.environ[name]
    return "${"
