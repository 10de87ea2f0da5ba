"""Works out the provider from a path, a URL, or the settings that are given."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from transport.errors import SettingsError
from transport.providers import registry

_DATABASE_FILES = {
    ".db": "sqlite",
    ".sqlite": "sqlite",
    ".sqlite3": "sqlite",
    ".duckdb": "duckdb",
    ".ddb": "duckdb",
}
_TELLING_SETTINGS = {
    "path": "file",
    "tap": "singer",
    "target": "singer",
    "engine": "sql",
    "callback": "callback",
}


def provider_of(location: str) -> str:
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        return _DATABASE_FILES.get(PurePath(location).suffix.lower(), "file")
    # These two providers are named settings over `file`, which takes their URLs itself.
    if scheme not in {"s3", "nextcloud"} and (named := registry.canonical(scheme.split("+")[0])):
        return named
    from fsspec import available_protocols

    return "file" if scheme in available_protocols() else "sql"


def setting_for(location: str, provider: str) -> str:
    """The provider's setting that takes a path or URL."""
    fields = registry.find(provider).options.model_fields
    choices = ("url", "path", "database") if "://" in location else ("path", "database", "url")
    for name in choices:
        if name in fields:
            return name
    raise SettingsError(f"The {provider} provider takes no path or URL. Give its settings by name.")


def implied_provider(settings: Mapping[str, Any]) -> str | None:
    for name in ("url", "database"):
        if name in settings and (provider := provider_of(str(settings[name]))) != "file":
            return provider
    return next((p for name, p in _TELLING_SETTINGS.items() if name in settings), None)
