"""Finds the files of a folder or a glob, and the streams that a folder holds."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from urllib.parse import unquote

from transport.formats import archive, documents
from transport.formats.base import FormatOptions
from transport.providers.files import publishing
from transport.providers.files.storage import Storage

_PART_NAME = re.compile(r"part[-.]\d+[-.]|data_\d{1,3}\.parquet|[0-9a-f]{32}-\d+\.")
_ESCAPED = re.compile(r'^[._~]|[%/\\:*?"<>|\x00-\x1f=]')


@dataclass(frozen=True)
class Part:
    """One file of a table."""

    path: str
    name: str
    """Its path from the table's folder."""
    stored_at: str
    """Differs from `path` while a commit that brings the file is unfinished."""

    @property
    def is_numbered(self) -> bool:
        """Whether it has a name that programs give to the pieces of one table."""
        top, is_inside, _ = self.name.partition("/")
        return "=" in top if is_inside else bool(_PART_NAME.match(top))


def is_glob(path: str) -> bool:
    return any(mark in path for mark in "*?[")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """`day2` comes before `day10`, on every file system."""
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def file_name_for(stream: str) -> str:
    """A name that stays inside its folder and is listed. `unquote` gives the stream back."""
    name = _ESCAPED.sub(lambda found: f"%{ord(found[0]):02X}", stream)
    return f"%{ord(name[0]):02X}{name[1:]}" if _PART_NAME.match(f"{name}.parquet") else name


def files_in(storage: Storage, folder: str, pattern: tuple[str, ...] = ("**",)) -> list[Part]:
    """The visible files at any depth. `pattern` spares the folders that a glob cannot match."""
    found = _walk(storage, folder, pattern) if storage.entry(folder) == "folder" else {}
    parts = [Part(path, path.removeprefix(folder).lstrip("/"), at) for path, at in found.items()]
    return sorted(parts, key=lambda part: natural_order(part.name))


def _walk(storage: Storage, folder: str, pattern: tuple[str, ...]) -> dict[str, str]:
    children, found = storage.children(folder), {}
    here, below = pattern[0], pattern if pattern[0] == "**" else pattern[1:]
    for name, entry in children.items():
        is_partition = entry == "folder" and "=" in name
        if archive.is_hidden(name) and not is_partition and name[0] != here[0]:
            continue
        path = posixpath.join(folder, name)
        if entry == "file":
            found[path] = path
        elif below and fnmatchcase(name, here):
            found |= _walk(storage, path, below)
    for journal in publishing.journals(folder, children):
        change = publishing.pending(storage, journal)
        found |= {path: at if storage.entry(at) else path for path, at in change.moves.items()}
        for path in change.removals:
            found.pop(path, None)
    return found


def matching_glob(storage: Storage, glob: str) -> tuple[str, list[Part]]:
    """The folder that a glob starts from, and the files that it matches."""
    pieces = glob.rstrip("/").split("/")
    plain = 0
    while plain < len(pieces) - 1 and (
        not is_glob(pieces[plain]) or storage.entry("/".join(pieces[: plain + 1]))
    ):
        plain += 1
    folder = "/".join(pieces[:plain]) or ("/" if glob.startswith("/") else "")
    pattern = (*pieces[plain:], *(["**"] if glob.endswith("/") else []))
    wanted = "/".join(pattern)
    parts = files_in(storage, folder, pattern)
    return folder, [part for part in parts if PurePosixPath(part.name).full_match(wanted)]


def with_data(parts: Iterable[Part], options: FormatOptions) -> list[Part]:
    by_name = {part.name: part for part in parts}
    return [by_name[name] for name in archive.holding_data(by_name, options)]


@dataclass(frozen=True)
class Child:
    """A file or a subfolder that is a stream of its folder."""

    path: str
    parts: list[Part]
    is_folder: bool


def children_of(folder: str, parts: list[Part]) -> dict[str, Child]:
    """The streams among a folder's files. The pieces of one table are none."""
    if all(part.is_numbered for part in parts):
        return {}
    grouped: dict[str, list[Part]] = {}
    for part in parts:
        grouped.setdefault(part.name.partition("/")[0], []).append(part)
    children = {}
    for top, members in grouped.items():
        is_folder = members[0].name != top
        inside = [Part(p.path, p.name.removeprefix(f"{top}/"), p.stored_at) for p in members]
        children[top] = Child(posixpath.join(folder, top), inside, is_folder)
    names = archive.distinct_names(
        {top: top if child.is_folder else documents.stem(top) for top, child in children.items()}
    )
    return {unquote(name): children[top] for name, top in names.items()}
