"""Finds the jobs in YAML, JSON and folders, and says on which line a fault is."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any

import yaml

from transport import documents
from transport.call_settings import WriteSettings
from transport.errors import Boundary, NotFoundError, SettingsError, TransportError, suggestion
from transport.jobs.job import Job
from transport.jobs.settings import JobSettings

_SUFFIXES = (".yml", ".yaml", ".json")
_SETTINGS = ("source", "target", *JobSettings.model_fields)
_SHAPE = "A job file has `jobs:`, and under it each job's name with its source and target."
_QUOTED = re.compile(r"'([^']+)'|\$\{([^}]+)\}")


@dataclass(frozen=True)
class Definition:
    """A job as it is written. It holds secrets."""

    name: str
    origin: str
    settings: Any = field(repr=False)
    """The arguments of `get.etl`, or the error that reading them gave."""
    node: yaml.Node | None = field(default=None, repr=False)

    def job(self, scheduler: str | None = None) -> Job:
        if isinstance(self.settings, TransportError):
            raise self.settings
        try:
            with Boundary("make a job"):
                return Job(**self._arguments() | ({"scheduler": scheduler} if scheduler else {}))
        except TransportError as error:
            line = f", line {_line_of(self.node, str(error))}" if self.node else ""
            raise type(error)(f"{self.origin}{line}: {error}") from error.__cause__

    @property
    def own_name(self) -> str | None:
        """None if the job leaves it to be derived."""
        name = self.settings.get("name") if isinstance(self.settings, Mapping) else None
        return name if isinstance(name, str) else None

    def _arguments(self) -> dict[str, Any]:
        settings = self.settings
        if not isinstance(settings, Mapping):
            raise SettingsError(f"The job {self.name!r} needs a source and a target.")
        for name in map(str, settings):
            if name in WriteSettings.model_fields and name not in _SETTINGS:
                raise SettingsError(f"A job has no setting {name!r}. Put it under its target.")
            if name not in _SETTINGS:
                raise SettingsError(f"A job has no setting {name!r}. {suggestion(name, _SETTINGS)}")
        for name in ("source", "target"):
            if not settings.get(name):
                raise SettingsError(f"The job {self.name!r} needs a {name}.")
        resolved: dict[str, Any] = documents.resolve(settings)
        return resolved


def in_path(path: str | Path, secret_file: str | Path | None = None) -> list[Definition]:
    """The jobs of a file, of a folder of job files, or of a PipelineWise project."""
    path = Path(path).expanduser()
    if not path.is_dir():
        return _in_file(path, required=True)
    from transport import pipelinewise

    if pipelinewise.is_project(path):
        found = pipelinewise.jobs(path, secret_file)
        return [Definition(name, str(path), _named(job, name)) for name, job in found.items()]
    definitions = []
    for file in sorted(path.iterdir()):
        if file.suffix.lower() in _SUFFIXES and not file.name.startswith("."):
            try:
                definitions += _in_file(file, required=False)
            except TransportError as error:
                definitions.append(Definition(file.name, str(file), error))
    if not definitions:
        raise NotFoundError(f"There is no job file in {path}. {_SHAPE}")
    return _distinct(definitions)


def in_text(text: str, origin: str) -> list[Definition]:
    return _definitions(text, origin, required=True)


def _in_file(path: Path, *, required: bool) -> list[Definition]:
    return _definitions(documents.read_text(path), str(path), required=required)


def _definitions(text: str, origin: str, *, required: bool) -> list[Definition]:
    """Unless `required`, a file that is not about jobs, such as an auth file, has none."""
    root = _composed(text)
    _refuse_repeats(root, origin)
    content = documents.parse(text, origin)
    jobs, node = content, root
    if isinstance(content, Mapping) and "source" in content:
        jobs, node = [content], root and yaml.SequenceNode("", [root])
    elif isinstance(content, Mapping):
        if not (required or get_close_matches("jobs", [str(name).lower() for name in content])):
            return []
        for name in map(str, content):
            # Other names may hold YAML anchors.
            if name != "jobs" and not (name.startswith("x-") or _is_anchored(root, name, text)):
                line = _line_of(root, repr(name)) if root else 1
                raise SettingsError(
                    f"{origin}, line {line}: a job file has no setting {name!r}. "
                    f"{suggestion(name, ['jobs'])}"
                )
        jobs, node = content.get("jobs"), _child(root, "jobs")
    elif not required and not _lists_jobs(content):
        return []
    if not jobs or not isinstance(jobs, Mapping | list):
        raise SettingsError(f"{origin} holds no jobs. {_SHAPE}")
    if isinstance(jobs, Mapping):
        return [
            Definition(str(name), origin, _named(job, str(name)), _child(node, str(name)))
            for name, job in jobs.items()
        ]
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [None] * len(jobs)
    return _distinct(
        [_listed(job, n, origin, at) for at, (job, n) in enumerate(zip(jobs, nodes), start=1)]  # noqa: B905
    )


def _lists_jobs(content: Any) -> bool:
    return isinstance(content, list) and any(
        isinstance(item, Mapping) and {"source", "target"} & item.keys() for item in content
    )


def _named(job: Any, name: str) -> Any:
    return {"name": name, **job} if isinstance(job, Mapping) else job


def _listed(job: Any, node: yaml.Node | None, origin: str, position: int) -> Definition:
    """A position is no name to keep a bookmark under, since the list may be reordered."""
    name = None
    if isinstance(job, Mapping):
        name = job.get("name", job.get("id"))
        job = {key: value for key, value in job.items() if key != "id"} | {"name": name}
    shown = f"{Path(origin).name}#{position}" if name is None else str(name)
    return Definition(shown, origin, job, node)


def _distinct(definitions: list[Definition]) -> list[Definition]:
    first: dict[str, Definition] = {}
    for definition in definitions:
        if (other := first.setdefault(definition.name, definition)) is not definition:
            raise SettingsError(
                f"{other.origin} and {definition.origin} both have a job {definition.name!r}, "
                "and would share its bookmarks. Rename one."
            )
    return definitions


def _composed(text: str) -> yaml.Node | None:
    """Where each setting stands. JSON is YAML too, but for tabs and a few escapes."""
    try:
        root: yaml.Node | None = yaml.compose(text.replace("\t", " "), documents.PlainLoader)
    except yaml.YAMLError:
        return None
    return root


def _child(node: yaml.Node | None, name: str) -> yaml.Node | None:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return next((value for key, value in pairs if key.value == name), None)


def _is_anchored(root: yaml.Node | None, name: str, text: str) -> bool:
    node = _child(root, name)
    return node is not None and "&" in text[node.start_mark.index : node.end_mark.index]


def _walk(node: yaml.Node, seen: set[int]) -> Iterator[yaml.Node]:
    if id(node) in seen:
        return
    seen.add(id(node))
    yield node
    for item in node.value if isinstance(node, yaml.CollectionNode) else ():
        for child in item if isinstance(item, tuple) else [item]:
            yield from _walk(child, seen)


def _refuse_repeats(root: yaml.Node | None, origin: str) -> None:
    """`documents.parse` refuses a repeated name too, but cannot give its line."""
    for node in _walk(root, set()) if root else ():
        names: set[str] = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
            if (name := str(key.value)) in names and name != "<<":
                line = key.start_mark.line + 1
                raise SettingsError(f"{origin}, line {line}: {name!r} is given twice. Keep one.")
            names.add(name)


def _line_of(node: yaml.Node, message: str) -> int:
    """The line of the setting or value that a message names, or else the job's first."""
    scalars = [found for found in _walk(node, set()) if isinstance(found, yaml.ScalarNode)]
    for quoted, reference in _QUOTED.findall(message.partition("Did you mean")[0])[::-1]:
        for part, scalar in product([quoted, *quoted.split(".")[::-1]], scalars):
            if (part and scalar.value == part) or (
                reference and f"${{{reference}}}" in scalar.value
            ):
                return int(scalar.start_mark.line) + 1
    return int(node.start_mark.line) + 1
