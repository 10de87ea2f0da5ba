"""What a project's files may hold. A setting that has no effect here is named in a warning."""

import difflib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, model_validator

from transport.call_settings import Names
from transport.contract import Notes
from transport.errors import SettingsError, suggestion
from transport.options import Options, validate
from transport.pipelinewise import rendering
from transport.redaction import remember, secrets_in

type Method = Literal["FULL_TABLE", "INCREMENTAL", "LOG_BASED"]


class _Part(Options):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """`transformations:` with its entries commented out is as good as absent."""
        if not isinstance(given, dict):
            return given
        for name in given.keys() - cls.model_fields.keys():
            raise ValueError(f"{name!r} is not known. {suggestion(str(name), cls.model_fields)}")
        return {name: value for name, value in given.items() if value is not None}


class Table(_Part):
    table_name: str
    replication_method: Annotated[Method | None, BeforeValidator(lambda m: str(m).upper())] = None
    replication_key: str | None = None
    transformations: list[dict[str, Any]] = Field(default_factory=list)
    indices: Names = ()
    s3_csv_mapping: dict[str, Any] | None = None
    sync_start_from: Any = None
    data_diff: Any = None


class Schema(_Part):
    source_schema: str | None = None
    target_schema: str | None = None
    target_schema_select_permissions: Names = ()
    tables: list[Table]


class Target(_Part):
    id: str
    name: str = ""
    type: str
    db_conn: dict[str, Any]


class Tap(_Part):
    id: str
    name: str = ""
    type: str
    owner: str = ""
    db_conn: dict[str, Any]
    target: str
    hard_delete: bool = True
    add_metadata_columns: bool = False
    default_target_schema: str | None = None
    default_target_schema_select_permissions: Names = ()
    data_flattening_max_level: NonNegativeInt | None = None
    schemas: list[Schema]


def files(folder: Path, prefix: str) -> list[Path]:
    return sorted(p for p in folder.glob(f"{prefix}_*") if p.suffix in {".yml", ".yaml"})


def read[Part: _Part](model: type[Part], path: Path, password: bytes | None, notes: Notes) -> Part:
    settings = rendering.load(path, password)
    for secret in secrets_in(settings.get("db_conn")):
        remember(secret)
    others = [name for name in settings if name not in model.model_fields]
    for name in others:
        if difflib.get_close_matches(str(name), ["transformations"], cutoff=0.8):
            raise SettingsError(f"{path}: {name!r} would not run. Put it under its table.")
    part = validate(model, {n: v for n, v in settings.items() if n not in others}, str(path))
    warn_of_unused(notes, path, others)
    return part


def warn_of_unused(notes: Notes, where: object, names: Iterable[object]) -> None:
    if listed := ", ".join(map(repr, dict.fromkeys(names))):
        notes.warn(f"{where}: these settings have no effect here: {listed}.")
