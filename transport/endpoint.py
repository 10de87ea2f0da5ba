"""Merges a label, an auth file and arguments into one provider's checked settings."""

import difflib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from transport import connections, documents, home, locations
from transport.call_settings import TABLE_SYNONYMS, ReadSettings, WriteSettings
from transport.contract import Provider
from transport.errors import NotFoundError, SettingsError, suggestion
from transport.options import Options, setting_names, validate
from transport.plugins.pipeline import as_specs
from transport.plugins.steps import PluginSpec
from transport.providers import registry
from transport.redaction import remember_all, scrub

type Location = str | os.PathLike[str]

_CALL_SETTINGS = {*ReadSettings.model_fields, *WriteSettings.model_fields}
_GENERAL_SETTINGS = ("provider", "label", "auth_file", "plugins", "saved_plugins")


@dataclass(frozen=True, repr=False)
class Endpoint[Call: Options]:
    """A store, and the read or write settings that go with it."""

    provider: Provider
    options: Options
    call: Call
    plugins: list[PluginSpec]
    label: str | None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What `options` and `call` were made from. It holds secrets."""

    def __str__(self) -> str:
        place = scrub(self.options.location())
        label = f"({self.label})" if self.label else ""
        return " ".join(filter(None, [self.provider.name, place, label]))

    def overridden(self, given: Mapping[str, Any]) -> Self:
        """With one call's arguments on top. `options` stays the same object if they leave it."""
        given = _given(given)
        if not given:
            return self
        for name in given.keys() & _GENERAL_SETTINGS:
            raise SettingsError(f"Give {name}= when the reader or writer is made, not to a call.")
        settings = dict(self.settings)
        if "sql" in given or "table" in given:
            settings = {name: v for name, v in settings.items() if name not in {"sql", "table"}}
        settings = _merged(settings, given)
        options, call = _validated(self.provider, type(self.call), settings)
        own = self.provider.options.model_fields
        untouched = all(name in _CALL_SETTINGS and name not in own for name in given)
        return replace(
            self, options=self.options if untouched else options, call=call, settings=settings
        )


def resolve[Call: Options](
    call_model: type[Call], location: Location | None, arguments: Mapping[str, Any]
) -> Endpoint[Call]:
    """Arguments override the auth file, which overrides the label. Plugins accumulate."""
    given = _given(arguments)
    location = given.pop("location", location)
    if not isinstance(location, str | os.PathLike | None):
        raise SettingsError(
            f"A store is a label, path or URL, not a {type(location).__name__}. "
            "Give other settings by name."
        )
    place = None if location is None else os.fspath(location)
    remember_all({"place": place, "label": given.get("label")})
    if isinstance(location, str) and "provider" not in given and "://" not in location:
        if "label" not in given and location in connections.saved():
            given["label"], place = location, None
        elif _is_connector(location):
            given["tap" if call_model is ReadSettings else "target"], place = location, None
        elif not given.keys() & {"format", "label", "auth_file"}:
            _refuse_slips(location)
    label, auth_file = given.pop("label", None), given.pop("auth_file", None)
    if not (
        place or label or auth_file or "provider" in given or locations.implied_provider(given)
    ):
        label = _default_label()
    layers = [connections.find(label).settings] if label else []
    layers += [documents.load_settings(auth_file)] if auth_file else []

    settings: dict[str, Any] = {}
    plugins: list[PluginSpec] = []
    keep_saved_plugins = given.pop("saved_plugins", True)
    for layer in layers:
        saved = _normal(layer)
        saved_plugins = as_specs(saved.pop("plugins", None))
        plugins += documents.resolve(saved_plugins) if keep_saved_plugins else []
        # A saved connection serves readers and writers alike. `context` is data-transport's.
        unused = {"context", *_CALL_SETTINGS.difference(call_model.model_fields, {"params"})}
        settings = _merged(settings, {n: v for n, v in saved.items() if n not in unused})
    overridden = {name for name in given if name != "params"}
    overridden |= {"sql", "table"} if overridden & {"sql", "table"} else set()
    settings = documents.resolve({n: v for n, v in settings.items() if n not in overridden})
    plugins += as_specs(given.pop("plugins", None))
    saved_params = "params" not in given
    settings = _merged(settings, given)

    name = settings.pop("provider", None)
    name = name or (locations.provider_of(place) if place else locations.implied_provider(settings))
    if name is None:
        raise SettingsError("The settings name no provider. `transport providers` lists them.")
    provider = registry.find(name)
    if place:
        settings[locations.setting_for(place, provider.name)] = place
    if saved_params and "params" not in {*call_model.model_fields, *provider.options.model_fields}:
        settings.pop("params", None)
    options, call = _validated(provider, call_model, settings)
    return Endpoint(provider, options, call, plugins, label, settings)


def check_saved(settings: Mapping[str, Any]) -> None:
    """Refuse a misspelt provider or setting. Values may be references, or be given later."""
    name = settings.get("provider") or locations.implied_provider(settings)
    if name is None:
        raise SettingsError("The settings name no provider. `transport providers` lists them.")
    provider = registry.find(name)
    known = [*setting_names(provider.options), *_CALL_SETTINGS, "provider", "plugins", "context"]
    for setting in _normal(settings).keys() - set(known):
        hint = suggestion(setting, known)
        raise SettingsError(f"The {provider.name} provider has no setting {setting!r}. {hint}")


def _refuse_slips(location: str) -> None:
    """An auth file or a misspelt label would be taken for a file of data."""
    if location.endswith((".yaml", ".yml")):
        raise SettingsError(
            f"{location!r} looks like an auth file. Give it as auth_file=, or save it: "
            f"transport connection-add LABEL {location}"
        )
    if re.fullmatch(r"[\w-]+", location) and not Path(location).exists():
        for label in difflib.get_close_matches(location, connections.saved(), n=1):
            raise NotFoundError(
                f"There is no saved connection or file {location!r}. Did you mean {label!r}? "
                "See: transport connection-list"
            )


def _default_label() -> str:
    if "default" not in connections.saved():
        raise NotFoundError(
            "Say which store to use: give a path or URL, provider=, label= or auth_file=. "
            "With none of them the connection 'default' is used, and none is saved."
        )
    return "default"


def _is_connector(name: str) -> bool:
    return (
        Path(name).name == name.strip(".") != ""
        and (home.own().root / "connectors" / name).is_dir()
    )


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """None means that a setting is not given, except in `header=None`, as in pandas."""
    return _normal({n: v for n, v in arguments.items() if v is not None or n == "header"})


def _normal(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {"table" if name in TABLE_SYNONYMS else name: v for name, v in settings.items()}


def _merged(settings: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The newer settings come last, so that they also win under another spelling."""
    merged = {name: value for name, value in settings.items() if name not in given} | dict(given)
    if settings.get("params") and given.get("params"):
        merged["params"] = {**settings["params"], **given["params"]}
    return merged


def _validated[Call: Options](
    provider: Provider, call_model: type[Call], settings: Mapping[str, Any]
) -> tuple[Options, Call]:
    """A setting that both the provider and the call know goes to both."""
    remember_all({n: v for n, v in settings.items() if n != "params" or "sql" not in settings})
    own, shared = provider.options.model_fields, call_model.model_fields
    options = validate(
        provider.options,
        {name: value for name, value in settings.items() if name in own or name not in shared},
        f"The {provider.name} provider",
        (*shared, *_GENERAL_SETTINGS),
    )
    call = {name: value for name, value in settings.items() if name in shared}
    return options, validate(
        call_model, call, "A read" if call_model is ReadSettings else "A write"
    )
