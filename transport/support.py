"""What each provider can do, and its settings."""

from typing import Any

import pandas as pd
from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo

from transport.providers import registry
from transport.redaction import is_secret_name


def supported() -> pd.DataFrame:
    """The providers, what each can do, and whether its driver is installed."""
    return pd.DataFrame(
        {
            "provider": provider.name,
            "read": provider.source is not None,
            "write": ", ".join(provider.modes),
            "atomic": provider.atomic if provider.sink else "",
            "sql": provider.runs_sql,
            "read_only_enforced": provider.read_only,
            "installed": not registry.missing_packages(provider),
            "tested": provider.tested,
            "about": provider.about,
        }
        for provider in map(registry.find, registry.names())
    )


def settings_of(model: type[BaseModel]) -> pd.DataFrame:
    """A row for each setting of an options model."""
    return pd.DataFrame(
        [
            (field.alias or name, _default(field), " ".join((field.description or "").split()))
            for name, field in model.model_fields.items()
        ],
        columns=["setting", "default", "about"],
    )


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True, validated_data={})
    return "" if default is None or default in ((), {}, []) else repr(default)


def auth_template(name: str) -> dict[str, Any]:
    """An auth file to fill in: the settings that say where a store is and who may use it."""
    provider = registry.find(name)
    template: dict[str, Any] = {"provider": provider.name}
    usual = {
        "host",
        "port",
        "database",
        "db",
        "dbname",
        "username",
        "uid",
        "bucket",
        "queue",
        "tap",
    }
    fields = provider.options.model_fields
    for setting, field in fields.items():
        if setting != "url" and (
            SecretStr.__name__ in str(field.annotation) or is_secret_name(setting)
        ):
            template[setting] = f"${{{provider.name}_{setting}}}".upper()
        elif field.is_required() or setting in usual:
            template[setting] = (
                "" if field.is_required() or field.default is None else field.default
            )
    return template
