"""A `plugins=` list as a form edits it: each entry a dict, and each parameter some text."""

import ast
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from transport import TransportError
from transport.redaction import secrets_in
from transport_jupyter.host import Host
from transport_jupyter.writing_code import Secrets, is_plain

type Entry = dict[str, Any]

GIVEN = "(as given)"
"""Shown for a hidden value that no variable holds."""


@dataclass(frozen=True)
class Field:
    """A parameter. One that is `hidden` is chosen by a variable's name, and never typed."""

    name: str
    text: str
    placeholder: str
    hidden: bool
    is_list: bool


def entries(plugins: Any) -> list[Entry]:
    from transport.plugins.pipeline import as_specs

    return [dict(p) if isinstance(p, Mapping) else {"use": p} for p in as_specs(plugins)]


def specs(chain: list[Entry]) -> list[Any]:
    """The shortest spelling of each entry."""
    return [entry["use"] if len(entry) == 1 else dict(entry) for entry in chain]


def title(entry: Entry) -> str:
    use = entry["use"]
    return use if isinstance(use, str) else getattr(use, "__name__", type(use).__name__)


def plugin_names() -> list[str]:
    from transport.plugins.inventory import inventory

    found = inventory()
    pairs = zip(found["plugin"], found["origin"], strict=True)
    return [name for name, origin in pairs if origin == "built-in" or "@" in name]


def fields(
    entry: Entry, host: Host, *, scoped: bool, drafts: Mapping[str, Path] | None = None
) -> list[Field]:
    """The plugin's parameters, and any others that the entry gives."""
    from transport.plugins.registry import Modules
    from transport.plugins.steps import find

    try:
        parameters = find(entry["use"], Modules(drafts)).parameters()
    except TransportError:
        parameters = []
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    names = dict.fromkeys([*named, *entry, *(["only_tables"] if scoped else [])])
    return [_field(name, named.get(name), entry, host) for name in names if name != "use"]


def assign(entry: Entry, field: Field, text: str, host: Host) -> None:
    """Text is a Python literal, `$variable` or plain words. None of it leaves the default."""
    text = text.strip()
    if not text:
        entry.pop(field.name, None)
    elif text.startswith("$") and text[1:].isidentifier():
        entry[field.name] = host.value(text[1:])
    else:
        try:
            entry[field.name] = ast.literal_eval(text)
        except ValueError, SyntaxError, TypeError:
            entry[field.name] = [p.strip() for p in text.split(",")] if field.is_list else text


def secret_holders(host: Host) -> list[str]:
    """The variables that could hold a secret, as `$name`."""
    return [f"${name}" for name in host.names() if isinstance(host.variables[name], str | bytes)]


def _field(name: str, parameter: inspect.Parameter | None, entry: Entry, host: Host) -> Field:
    value = entry.get(name)
    by_name = any(secrets_in({"use": "", name: "secret"}))
    hidden = by_name or Secrets(entry).within(value) or not is_plain(value)
    is_list = name in {"columns", "only_tables"}
    if name not in entry:
        text = ""
    elif hidden:
        variable = host.name_of(value)
        text = f"${variable}" if variable else GIVEN
    elif is_list and isinstance(value, list) and all(str(v).isidentifier() for v in value):
        text = ", ".join(map(str, value))
    else:
        text = value if isinstance(value, str) and value.isidentifier() else repr(value)
    if parameter is None:
        placeholder = "all" if name == "only_tables" else ""
    elif parameter.default is parameter.empty:
        placeholder = "required"
    else:
        placeholder = "default" if hidden else repr(parameter.default)[:40]
    return Field(name, text, placeholder, hidden, is_list)
