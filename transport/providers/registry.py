"""Finds providers through the `transport.providers` entry points."""

import functools
import importlib.util
import pkgutil
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from transport.contract import Provider, Sink, Source
from transport.errors import SettingsError, suggestion
from transport.options import Options

_OTHER_NAMES = {
    "files": "file",
    "https": "http",
    "sqlite3": "sqlite",
    "postgres": "postgresql",
    "mssql": "sqlserver",
    "mongo": "mongodb",
    "amqp": "rabbitmq",
    "amqps": "rabbitmq",
}


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="transport.providers")}


def names() -> list[str]:
    return sorted(_entry_points())


def canonical(name: str) -> str | None:
    """The provider that goes by this name or URL scheme, if there is one."""
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    return name if name in _entry_points() else None


def find(name: str) -> Provider:
    known = canonical(str(name))
    if known is None:
        raise SettingsError(f"There is no provider {name!r}. {suggestion(str(name), names())}")
    provider: Provider = _entry_points()[known].load()
    return provider


def missing_packages(provider: Provider) -> list[str]:
    drivers = provider.drivers.items()
    return [package for module, package in drivers if not _importable(module)]


def _importable(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


def make_source(provider: Provider, options: Options) -> Source:
    source: Source = _implementation(provider, provider.source, "read")(options)
    return source


def make_sink(provider: Provider, options: Options) -> Sink:
    sink: Sink = _implementation(provider, provider.sink, "write")(options)
    return sink


def _implementation(provider: Provider, path: str | None, verb: str) -> Any:
    if path is None:
        raise SettingsError(f"The {provider.name} provider cannot {verb}.")
    if missing := missing_packages(provider):
        raise SettingsError(
            f"The {provider.name} provider needs a driver. Run: pip install {' '.join(missing)}"
        )
    return pkgutil.resolve_name(path)
