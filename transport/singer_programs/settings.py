"""The two programs' settings, and how `--config` layers them."""

import os
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, Literal

from pydantic import BaseModel, NonNegativeFloat, NonNegativeInt, SecretStr
from pydantic.fields import FieldInfo

from transport import documents
from transport.call_settings import Names, ReadSettings, WriteSettings
from transport.errors import SettingsError
from transport.options import Options, validate
from transport.providers import registry
from transport.providers.singer import Replication
from transport.redaction import is_secret_name

_JSON_TYPES: dict[Any, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    SecretStr: "string",
    PurePath: "string",
    Mapping: "object",
    BaseModel: "object",
    list: "array",
    tuple: "array",
}
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _General(Options):
    provider: str | None = None
    """The provider, unless a label, an auth file, a `path` or a `url` tells it."""
    label: str | None = None
    """A saved connection."""
    auth_file: str | None = None
    """A JSON or YAML file of further settings."""
    plugins: list[Any] | None = None
    """Plugins to run on the rows, in order."""
    saved_plugins: bool = True
    """Also run the plugins of the label and the auth file."""


class _Flattening(Options):
    flattening_enabled: bool = False
    """Make a column, named `parent__child`, of each member of an object."""
    flattening_max_depth: NonNegativeInt = 10
    """How many levels of objects are flattened. Deeper ones, and arrays, stay JSON."""

    @property
    def levels(self) -> int:
        return self.flattening_max_depth if self.flattening_enabled else 0


class TapSettings(_Flattening):
    key: Names | None = None
    """The columns that identify a row after plugins, in place of the source's own key."""
    replication: dict[str, Replication] | None = None
    """A `method` and a `key` for each named stream, where the catalog names none."""


class TargetSettings(_Flattening):
    add_record_metadata: bool = False
    """Add the columns `_sdc_extracted_at`, `_sdc_batched_at` and `_sdc_deleted_at`."""
    hard_delete: bool = True
    """Remove a row when it arrives with `_sdc_deleted_at` set. Otherwise it is kept, so marked."""
    validate_records: bool = True
    """Refuse a record that comes before its SCHEMA, or that lacks a field which it requires."""
    commit_seconds: NonNegativeFloat = 5
    """How often to commit and print a state, while messages keep coming."""


@dataclass(frozen=True)
class Role:
    name: Literal["tap", "target"]
    own: type[Options]
    call: type[Options]

    @property
    def program(self) -> str:
        return f"{self.name}-transport"

    @cached_property
    def providers(self) -> dict[str, type[Options]]:
        return {
            provider.name: provider.options
            for provider in map(registry.find, registry.names())
            if (provider.source if self.name == "tap" else provider.sink)
        }

    @cached_property
    def properties(self) -> dict[str, dict[str, Any]]:
        """Every setting's JSON Schema. One that providers share has the types of them all."""
        found: dict[str, dict[str, Any]] = {}
        models: list[type[Options]] = [_General, self.own, self.call, *self.providers.values()]
        for model in models:
            for name, given in properties_of(model).items():
                merged = found.setdefault(name, given)
                merged["type"] = list(dict.fromkeys([*merged["type"], *given["type"]]))
                if given.get("secret"):
                    merged |= {"secret": True, "writeOnly": True}
                if merged.get("default") != given.get("default"):
                    merged.pop("default", None)
        return found

    def configured(self, sources: Sequence[str]) -> tuple[Any, dict[str, Any]]:
        """The program's own settings, and those for its reader or writer."""
        settings: dict[str, Any] = {}
        files = [source for source in sources if source.lstrip("=") != "ENV"]
        for path in files:
            settings |= documents.load_settings(path)
        if len(files) < len(sources):
            settings |= self._from_environment()
        names = settings.keys() & self.own.model_fields.keys()
        own = {name: value for name in names if (value := settings.pop(name)) is not None}
        return validate(self.own, own, self.program), settings

    def _from_environment(self) -> dict[str, Any]:
        from dotenv import dotenv_values

        variables = {**dotenv_values(".env", encoding="utf-8-sig"), **os.environ}
        return {
            name: _cast(text, schema["type"], variable)
            for name, schema in self.properties.items()
            if (text := variables.get(variable := f"{self.name}_transport_{name}".upper()))
        }


TAP = Role("tap", TapSettings, ReadSettings)
TARGET = Role("target", TargetSettings, WriteSettings)


def properties_of(model: type[BaseModel]) -> dict[str, dict[str, Any]]:
    """The settings that JSON can give, which leaves out those that take only Python objects."""
    properties = {field.alias or n: _property(n, field) for n, field in model.model_fields.items()}
    return {name: schema for name, schema in properties.items() if schema["type"] != ["null"]}


def _property(name: str, field: FieldInfo) -> dict[str, Any]:
    classes = list(_classes(field.annotation))
    types = [next((t for c, t in _JSON_TYPES.items() if issubclass(k, c)), None) for k in classes]
    schema: dict[str, Any] = {
        "type": list(dict.fromkeys([*filter(None, types), "null"])),
        "description": " ".join((field.description or "").split()),
    }
    if isinstance(field.default, str | int | float):
        schema["default"] = field.default
    if SecretStr in classes or is_secret_name(name) or name in {"auth", "config"}:
        schema |= {"secret": True, "writeOnly": True}
    return schema


def _classes(annotation: Any) -> Iterator[type]:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        yield from (str, dict, list, bool)
    elif isinstance(annotation, typing.TypeAliasType):
        yield from _classes(annotation.__value__)
    elif origin is Literal:
        yield from map(type, arguments)
    elif origin in (typing.Union, typing.Annotated):
        for argument in arguments if origin is typing.Union else arguments[:1]:
            yield from _classes(argument)
    elif isinstance(origin or annotation, type):
        yield origin or annotation


def _cast(text: str, types: Sequence[str], variable: str) -> Any:
    from transport.values.json_values import decode

    if {"[": "array", "{": "object"}.get(text.lstrip()[:1]) in types:
        with suppress(ValueError):
            return decode(text)
        if "string" not in types:
            raise SettingsError(f"{variable} is not valid JSON. Check its quotes.")
    if "boolean" in types and text.lower() in _TRUTH:
        return _TRUTH[text.lower()]
    if "integer" in types and text.isdecimal() and str(int(text)) == text:
        return int(text)
    return text
