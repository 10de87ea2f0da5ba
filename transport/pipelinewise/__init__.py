"""Runs a PipelineWise project folder as jobs."""

import os
from pathlib import Path
from typing import Any

from transport.contract import Notes
from transport.errors import NotFoundError, SettingsError, TransportError, suggestion
from transport.pipelinewise import project, rendering, vault
from transport.pipelinewise.planning import planned
from transport.pipelinewise.project import Tap, Target, warn_of_unused


def is_project(folder: str | os.PathLike[str]) -> bool:
    path = Path(folder).expanduser()
    return bool(project.files(path, "tap") and project.files(path, "target"))


def jobs(
    folder: str | os.PathLike[str], secret_file: str | os.PathLike[str] | None = None
) -> dict[str, dict[str, Any] | TransportError]:
    """Each job's arguments for `transport.get.etl`, by its name. They hold opened secrets.

    A tap that cannot run has its error in place of the arguments, so that the others still do.
    """
    path, notes = Path(folder).expanduser(), Notes()
    if not is_project(path):
        raise NotFoundError(f"{path} is not a PipelineWise project: no tap_*.yml or target_*.yml.")
    password = None if secret_file is None else vault.read_password(secret_file)
    if (shared := path / "config.yml").exists():
        warn_of_unused(notes, shared, rendering.load(shared, password))
    targets: dict[str, Target] = {}
    for file in project.files(path, "target"):
        target = project.read(Target, file, password, notes)
        if targets.setdefault(target.id, target) is not target:
            raise SettingsError(f"{file}: another target has the id {target.id!r}. Change one.")

    found: dict[str, dict[str, Any] | TransportError] = {}
    taps: dict[str, tuple[Path, Tap]] = {}
    for file in project.files(path, "tap"):
        try:
            tap = project.read(Tap, file, password, notes)
        except TransportError as error:
            found[file.name] = error
            continue
        if taps.setdefault(tap.id, (file, tap))[1] is not tap:
            raise SettingsError(f"{file}: another tap has the id {tap.id!r}. Change one.")
    for file, tap in taps.values():
        try:
            if tap.target not in targets:
                hint = suggestion(tap.target, targets)
                raise NotFoundError(f"there is no target {tap.target!r}. {hint}")
            found |= planned(tap, targets[tap.target], notes)
        except TransportError as error:
            found[tap.id] = type(error)(f"{file}: {error}")
    _refuse_shared_tables(found)
    return {name: _literal(job) for name, job in found.items()}


def _refuse_shared_tables(found: dict[str, dict[str, Any] | TransportError]) -> None:
    """A full copy of one table would replace the rows of the other."""
    writers: dict[tuple[Any, ...], str] = {}
    for name, job in found.items():
        if isinstance(job, TransportError) or job["target"]["provider"] != "postgresql":
            continue
        target = job["target"]
        for table in target.get("tables", {name: target}).values():
            place = (*map(target.get, ("host", "port", "database")), table["table"])
            if (other := writers.setdefault(place, name)) != name:
                raise SettingsError(
                    f"{other!r} and {name!r} both load {table['table']!r}. "
                    "Give one another 'target_schema'."
                )


def _literal(value: Any) -> Any:
    """A job resolves `${NAME}`, which in a project is only text, perhaps of a password."""
    match value:
        case str():
            return value.replace("${", "$${")
        case dict():
            return {name: _literal(item) for name, item in value.items()}
        case list():
            return [_literal(item) for item in value]
    return value
