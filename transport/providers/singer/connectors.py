"""The record of the connectors that are installed, each in a folder of its own."""

import os
import re
import shutil
from pathlib import Path
from typing import Literal

from pydantic import Field

from transport import documents, home
from transport.errors import NotFoundError, SettingsError, suggestion
from transport.options import validate
from transport.providers.singer.properties import Properties

RECORD = "connector.yaml"
VERSION = 1
_NAME = re.compile(r"\w[\w.-]{0,99}")


class Connector(Properties):
    """What `connector.yaml` holds."""

    version: int = VERSION
    name: str
    requirement: str
    python: str
    program: str
    role: Literal["tap", "target"]
    package: str
    packages: dict[str, str]
    """The version of everything in the environment."""
    catalog_flags: list[str] = Field(default_factory=list)
    """What its `--help` calls for."""
    capabilities: list[str] = Field(default_factory=list)
    settings: list[str] = Field(default_factory=list)
    secret_settings: list[str] = Field(default_factory=list)

    @property
    def command(self) -> list[str]:
        return [str(folder_of(self.name) / "env" / "bin" / self.program)]


def isolated_environment() -> dict[str, str]:
    """Our variables, less those that would put our packages on a connector's path."""
    return {n: v for n, v in os.environ.items() if n not in {"PYTHONPATH", "PYTHONHOME"}}


def folder_of(name: str) -> Path:
    if not _NAME.fullmatch(name):
        raise SettingsError(
            f"{name!r} cannot name a connector. Use letters, digits, '_', '.', '-'."
        )
    return home.own().root / "connectors" / name


def names() -> list[str]:
    found = (home.own().root / "connectors").glob(f"*/{RECORD}")
    return sorted(path.parent.name for path in found if _NAME.fullmatch(path.parent.name))


def find(name: str) -> Connector:
    _require(name)
    path = folder_of(name) / RECORD
    record = documents.load_settings(path)
    if record.get("version") != VERSION:
        raise SettingsError(f"{path} was written by another release. Add the connector again.")
    return validate(Connector, {**record, "name": name}, str(path))


def remove(name: str) -> None:
    _require(name)
    with home.own().lock(f"connector-{name}"):
        shutil.rmtree(folder_of(name))


def _require(name: str) -> None:
    if name not in (known := names()):
        raise NotFoundError(
            f"There is no connector {name!r}. {suggestion(name, known)} "
            "Add one with: transport connector-add NAME REQUIREMENT"
        )
